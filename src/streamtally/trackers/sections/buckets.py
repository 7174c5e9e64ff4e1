"""Confusion counts that are split by buckets of units, and the intervals that they give."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Label, native
from streamtally.metrics import clustered, intervals, rates
from streamtally.metrics.clustered import BUCKETS, Bucketed
from streamtally.metrics.intervals import UNDEFINED, Cells
from streamtally.report.lazy import cached
from streamtally.tallies import Confusion, read
from streamtally.tallies.coded import Coded
from streamtally.tallies.state import HIGH, LOW, half

_MARK = 3  # The length of "07:", which starts a true label of bucket 7. Predictions have "--:".
_LONGEST = 4096 - _MARK


def marked(labels: Coded, units: NDArray[np.uint64] | None = None) -> Coded:
    """True labels with their unit's bucket, or predictions.

    With the bucket in its labels, one tally serves all buckets, so that they share one window.
    """
    names = [str(label)[:_LONGEST] for label in labels.values]
    if units is None:
        return Coded(labels.codes, [f"--:{name}" for name in names])
    pairs = labels.codes.astype(np.uint64) * np.uint64(BUCKETS) + units % np.uint64(BUCKETS)
    codes, firsts = native.factorize_bits(pairs)
    used = (divmod(pair, BUCKETS) for pair in pairs[firsts].tolist())
    return Coded(codes, [f"{bucket:02}:{names[code]}" for code, bucket in used])


def unmarked(label: str) -> tuple[int | None, str]:
    """The bucket of a `marked` label, if it has one, and the label itself."""
    return int(label[:2]) % BUCKETS if label[:2].isdecimal() else None, label[_MARK:]


@dataclass(frozen=True)
class Buckets:
    """The `marked` counts of the same events as `confusion`, if those have been kept."""

    confusion: Confusion
    tally: Confusion | None

    @cached
    def _places(self) -> dict[str, int]:
        return {str(label)[:_LONGEST]: place for place, label in enumerate(self.confusion.labels)}

    @cached
    def cells(self) -> Bucketed | None:
        """The cells by bucket, or None unless they add up to the matrix, as after a late start."""
        if self.tally is None:
            return None
        view = read.in_view(self.tally)
        records, names = view.main.records, list(map(str, view.labels))
        places = np.array([self._places.get(name[_MARK:], -1) for name in names], np.int64)
        buckets = np.array([int(n[:2]) if n[:2].isdecimal() else 0 for n in names], np.int64)
        true, said = half(records["key"], HIGH), half(records["key"], LOW)
        kept = (true >= 0) & (said >= 0) & (records["sums"][:, 0] > 0)
        kept[kept] = (places[true[kept]] >= 0) & (places[said[kept]] >= 0)
        true, said = true[kept], said[kept]
        cells = Cells(places[true], places[said], *records["sums"][kept].T)
        if not len(true) or not self._adds_up(cells, self.tally.total):
            return None
        return Bucketed(cells, buckets[true] % BUCKETS)

    def _adds_up(self, cells: Cells, total: float) -> bool:
        counts, right = read.class_counts(self.confusion)[1], cells.truth == cells.guess
        w = cells.w * (total / cells.w.sum())
        sides = (cells.truth, right), (cells.guess, ~right), (cells.truth, ~right)
        own = np.column_stack([np.bincount(side, w * mask, len(counts)) for side, mask in sides])
        return np.allclose(own, counts[:, :3], rtol=1e-6, atol=1e-9 * total)

    def interval(
        self,
        metric: str,
        level: float = 0.95,
        *,
        average: str = "binary",
        pos_label: Label | None = None,
    ) -> Any:
        """As `Confusion.interval`, for accuracy, one class, or a macro average."""
        if self.cells is None:
            return UNDEFINED
        rate = None if metric == "accuracy" else rates.BY_NAME[metric]
        if rate is not None and average == "macro":
            alone = self.confusion.interval(metric, level, average=average)
            return clustered.for_macro(rate, self.cells, alone, level)
        index = self._places.get(str(pos_label)[:_LONGEST], -1)
        return clustered.for_class(rate, self.cells, index, level)


def why_no_interval(confusion: Confusion, buckets: Buckets | None, macro: bool) -> str:
    """Why a figure that is defined has no interval."""
    classes = len(confusion.labels)
    if macro and (thin := intervals.thin_classes(read.pairs(confusion), classes)):
        return (
            f"{thin:,} of {classes:,} classes have at most one event, which is too few for an "
            "interval of a macro average."
        )
    if buckets is None:
        return "The weights are too extreme for an interval."
    if buckets.cells is None:
        return "There is no interval, since these counts were not all kept by unit."
    return "The events come from too few units for an interval."
