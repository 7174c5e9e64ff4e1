"""Turns new counts into the hits and misses of one metric, for the whole and for each group."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints

METRICS = ("precision", "recall", "f1", "accuracy", "specificity")


class Cells(NamedTuple):
    """Counts that are new: of single events, or of many alike. Series 0 is the whole."""

    series: Ints
    truth: Ints
    guess: Ints
    w: Floats
    w2: Floats

    def part(self, rows: slice) -> Cells:
        return Cells(*(column[rows] for column in self))  # type: ignore[arg-type]

    def with_whole(self) -> Cells:
        """Each cell in series 0, and again in its group's, if it has one."""
        grouped = self.series > 0
        if not grouped.any():
            return self
        whole = self._replace(series=np.zeros_like(self.series))
        return Cells(*(np.append(a, b[grouped]) for a, b in zip(whole, self, strict=True)))


def binary(
    metric: str, cells: Cells, positive: int, size: int, sums: Floats
) -> tuple[Floats, Floats]:
    """Hits and misses in effective events. `sums` has each series' weight and squared weight.

    F1's are those of the Jaccard index, which is a plain proportion.
    """
    true, said = cells.truth == positive, cells.guess == positive
    if metric == "accuracy":
        hit = cells.truth == cells.guess
        trial = np.ones_like(hit)
    elif metric == "specificity":
        hit, trial = ~true & ~said, ~true
    else:
        hit = true & said
        trial = said if metric == "precision" else true if metric == "recall" else true | said
    hits, misses, squares = (
        np.bincount(cells.series, w, size)
        for w in (cells.w * hit, cells.w * (trial & ~hit), cells.w2 * trial)
    )
    scale = _events_per_weight(sums, hits + misses, squares)
    return hits * scale, misses * scale


def macro(metric: str, cells: Cells, size: int, sums: Floats) -> tuple[Floats, Floats]:
    """The same for a macro average, which is a proportion once every class weighs the same.

    After its first two, `sums` has two columns for each class: its trials, and its weight at all.
    """
    classes = sums.shape[1] // 2 - 1
    right = cells.truth == cells.guess

    def by_class(labels: Ints, w: Floats) -> Floats:
        flat = np.bincount(cells.series * classes + labels, w, size * classes)
        return flat.reshape(size, classes).astype(np.float64)

    tp, fn = by_class(cells.truth, cells.w * right), by_class(cells.truth, cells.w * ~right)
    fp = by_class(cells.guess, cells.w * ~right)
    total = (tp + fn).sum(axis=1)
    hits = np.maximum(total[:, None] - tp - fn - fp, 0) if metric == "specificity" else tp
    misses = fn if metric == "recall" else (fp + fn) / 2 if metric == "f1" else fp
    tried, seen = sums[:, 2::2], sums[:, 3::2]
    tried += hits + misses
    seen += tp + fp + fn

    # A class that is in view but has had no trial counts as 0, as it does in the average.
    defined, shown = (tried > 0) & (seen > 0), np.maximum((seen > 0).sum(axis=1), 1)
    usual = (tried * defined).sum(axis=1) / shown
    weights = np.divide(usual[:, None], tried, out=np.zeros_like(tried), where=defined)
    share = defined.sum(axis=1) / shown
    good, all_trials = (hits * weights).sum(axis=1), ((hits + misses) * weights).sum(axis=1)
    scale = _events_per_weight(sums, total, np.bincount(cells.series, cells.w2, size))
    scale /= np.maximum(weights.sum(axis=1) / shown, 1)  # Unequal weights are worth fewer events.
    return good * share * scale, (all_trials - good * share) * scale


def _events_per_weight(sums: Floats, w: NDArray[Any], w2: NDArray[Any]) -> Floats:
    """The ratio of the effective sample size to the weight, over all that has been seen."""
    sums[:, 0] += w
    sums[:, 1] += w2
    ratio: Floats = np.divide(sums[:, 0], sums[:, 1], out=np.zeros(len(sums)), where=sums[:, 1] > 0)
    return ratio
