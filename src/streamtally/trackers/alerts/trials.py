"""Turns new counts into the hits and misses of one metric, for the whole and for each group."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints
from streamtally.metrics.sequential import Terms, Trials

Flags: TypeAlias = NDArray[np.bool_]

# The half-life, in trials, of what is known of the usual weight. Without one, a single huge weight
# would deafen an alert for good.
MEMORY = 1000


class Increments(NamedTuple):
    """Counts that are new: of single events, or of many alike. Series 0 is the whole."""

    series: Ints
    truth: Ints
    guess: Ints
    w: Floats
    w2: Floats
    unit: NDArray[np.uint64] | None = None  # rows that share one are not independent

    def part(self, rows: slice | Ints) -> Increments:
        return Increments._make(None if column is None else column[rows] for column in self)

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
    credit: Floats | float = 0.0


def outcomes(metric: str, cells: Increments, positive: int | None) -> tuple[Flags, Flags]:
    """Which cells are hits, and which are trials. F1's are the Jaccard index's, a proportion."""
    true, said = cells.truth == positive, cells.guess == positive
    if metric == "accuracy" or positive is None:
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


def weigh(
    cells: Increments, worth: Worth, sums: Floats, sizes: Floats, steps: Ints | None
) -> tuple[Trials, Ints]:
    """The trials of each cell that has any, and its row; or those of each series in each step.

    Two arrays with a row for each series are updated. `sums` has the recent weight and squared
    weight, whose ratio is the weight of a usual trial, so that the unit of the weights does not
    matter. `sizes` has the same of the hits and of the misses apart.
    """
    series, squares = cells.series, cells.w2 * worth.size
    parts = [cells.w * worth.hit, cells.w * worth.miss, squares * worth.hit, squares * worth.miss]
    totals = np.stack([np.bincount(series, part, len(sums)) for part in parts], 1, dtype=float)
    w, w2 = totals[:, 0] + totals[:, 1], totals[:, 2] + totals[:, 3]
    kept = 0.5 ** (ratio(w, w2) * w / MEMORY)[:, None]
    sums[:] = sums * kept + np.stack([w, w2], axis=1)
    sizes[:] = sizes * kept + totals
    parts.append((parts[0] + parts[1]) * worth.credit)
    origin = np.arange(len(series))
    if steps is not None:
        origin = (np.diff(series, prepend=-1) | np.diff(steps, prepend=-1)).nonzero()[0]
        series, parts = series[origin], [np.add.reduceat(part, origin) for part in parts]
    rows = (parts[2] + parts[3]).nonzero()[0]
    series, scale = series[rows], ratio(sums[:, 0], sums[:, 1])[series[rows]]
    hits, misses, hits2, misses2, credit = (part[rows] for part in parts)
    hit_size, miss_size = (ratio(a * scale, b, 1) for a, b in ((hits2, hits), (misses2, misses)))
    credit /= np.where(hits + misses > 0, hits + misses, 1)
    tried = Trials(series, hits * scale, misses * scale, hit_size, miss_size, credit)
    return tried, origin[rows]


def terms(floors: Floats, sums: Floats, sizes: Floats) -> Terms:
    usual = ratio(sizes[:, 2:], sizes[:, :2]) * ratio(sums[:, 0], sums[:, 1])[:, None]
    return Terms(floors, usual[:, 0], usual[:, 1])


def ratio(top: Floats, bottom: Floats | Ints, otherwise: float = 0) -> Floats:
    out = np.full(bottom.shape, otherwise, np.float64)
    np.divide(top, bottom, out=out, where=(bottom > 0) & (top > 0))
    return out
