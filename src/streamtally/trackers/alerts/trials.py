"""Turns new counts into the hits and misses of one metric, for the whole and for each group."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints
from streamtally.metrics.sequential import Trials

Flags: TypeAlias = NDArray[np.bool_]

METRICS = ("precision", "recall", "f1", "accuracy", "specificity")

# The half-life, in trials, of what is known of the usual weight and of each class's share. Without
# one, a single huge weight would deafen an alert for good, and a shift in the shares would bias it.
_MEMORY = 1000
_FORGOTTEN, _SETTLED = 1e-6, 20  # the recent events of a class


class Increments(NamedTuple):
    """Counts that are new: of single events, or of many alike. Series 0 is the whole."""

    series: Ints
    truth: Ints
    guess: Ints
    w: Floats
    w2: Floats

    def part(self, rows: slice | Ints) -> Increments:
        return Increments._make(column[rows] for column in self)

    def with_whole(self) -> tuple[Increments, Ints]:
        """Each cell in series 0 and again in its group's, sorted by series; and where each was."""
        grouped = self.series.nonzero()[0]
        order = self.series[grouped].astype(np.uint16).argsort(kind="stable")  # a radix sort
        rows = np.append(np.arange(len(self.series)), grouped[order])
        cells = self.part(rows)
        cells.series[: len(self.series)] = 0
        return cells, rows


class Worth(NamedTuple):
    """What a unit of each cell's weight adds to the hits and misses, in trials of this `size`."""

    hit: Floats
    miss: Floats
    size: Floats | float = 1.0


def outcomes(metric: str, cells: Increments, positive: int) -> tuple[Flags, Flags]:
    """Which cells are hits, and which are trials. F1's are the Jaccard index's, a proportion."""
    true, said = cells.truth == positive, cells.guess == positive
    if metric == "accuracy":
        hit = cells.truth == cells.guess
        trial = np.ones_like(hit)
    elif metric == "specificity":
        hit, trial = ~true & ~said, ~true
    else:
        hit = true & said
        trial = said if metric == "precision" else true if metric == "recall" else true | said
    return hit, trial


def binary(metric: str, cells: Increments, positive: int) -> Worth:
    hit, trial = outcomes(metric, cells, positive)
    return Worth(hit.astype(np.float64), (trial & ~hit).astype(np.float64))


def macro(metric: str, cells: Increments, sums: Floats) -> Worth:
    """A macro average is a proportion once every class weighs the same.

    `sums`, which is updated, has a row for each series and two columns for each class: the weight
    of its recent trials, and the recent events in which it has had any part.
    """
    tried, seen = sums[:, ::2], sums[:, 1::2]
    series, wrong = cells.series, cells.truth != cells.guess

    def by_class(labels: Ints, w: Floats) -> Floats:
        flat = np.bincount(series * seen.shape[1] + labels, w, seen.size)
        return flat.reshape(seen.shape).astype(np.float64)

    true, said = by_class(cells.truth, cells.w), by_class(cells.guess, cells.w)
    total = true.sum(axis=1)
    events = _ratio(total**2, np.bincount(series, cells.w2, len(sums)))
    sums *= 0.5 ** (events / _MEMORY / np.maximum((seen > 0).sum(axis=1), 1))[:, None]
    seen += (true + said) * _ratio(events, total)[:, None]
    if metric == "specificity":
        tried += np.maximum(total[:, None] - true, 0)
    else:
        tried += true if metric == "recall" else said if metric == "precision" else true + said
    tried *= seen >= _FORGOTTEN
    seen *= seen >= _FORGOTTEN

    weights = _ratio(_ratio(tried.sum(axis=1), seen.astype(bool).sum(axis=1))[:, None], tried)
    of_truth, of_guess = weights[series, cells.truth], weights[series, cells.guess]
    if metric == "specificity":
        size, trial = of_guess, np.maximum(weights.sum(axis=1)[series] - of_truth, 0)
    else:
        both = (of_truth + of_guess) / 2
        size = trial = of_truth if metric == "recall" else both if metric == "f1" else of_guess
    # A class with no trial counts as 0, as in the average, once it has had the time to get one.
    share = _ratio((tried > 0).sum(axis=1), ((tried > 0) | (seen >= _SETTLED)).sum(axis=1))[series]
    hit = np.maximum(trial - size * wrong, 0) * share
    return Worth(hit, trial - hit, np.where(size > 0, size, 1))


def weigh(cells: Increments, worth: Worth, sums: Floats, lump: bool) -> tuple[Trials, Ints]:
    """The trials of each cell that has any, and its row; or, as a `lump`, those of each series.

    `sums`, which is updated, has each series' recent weight and squared weight. Their ratio is the
    weight of a usual trial, so that the unit of the weights does not matter.
    """
    series, squares = cells.series, cells.w2 * worth.size
    parts = [cells.w * worth.hit, cells.w * worth.miss, squares * worth.hit, squares * worth.miss]
    totals = [np.bincount(series, part, len(sums)).astype(np.float64) for part in parts]
    w, w2 = totals[0] + totals[1], totals[2] + totals[3]
    sums *= 0.5 ** (_ratio(w, w2) * w / _MEMORY)[:, None]
    sums[:, 0] += w
    sums[:, 1] += w2
    if lump:
        series, parts = np.arange(len(sums)), totals
    rows = (parts[2] + parts[3]).nonzero()[0]
    series, scale = series[rows], _ratio(sums[:, 0], sums[:, 1])[series[rows]]
    hits, misses, hits2, misses2 = (part[rows] for part in parts)
    sizes = (_ratio(a * scale, b, 1) for a, b in ((hits2, hits), (misses2, misses)))
    return Trials(series, hits * scale, misses * scale, *sizes), rows


def _ratio(top: Floats, bottom: Floats | Ints, otherwise: float = 0) -> Floats:
    out = np.full(bottom.shape, otherwise, np.float64)
    np.divide(top, bottom, out=out, where=(bottom > 0) & (top > 0))
    return out
