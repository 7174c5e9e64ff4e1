"""Sums cells of single minutes into the minutes, hours and days that a store keeps."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from streamtally._core import native, packed
from streamtally.trackers.history.cells import Cells
from streamtally.trackers.history.layout import Layout


def by_level(cells: Cells, layout: Layout) -> Iterator[tuple[int, dict[int, Cells]]]:
    """Each level that keeps some of the cells, with its periods by their starts.

    A period has each cell once, in order.
    """
    if not len(cells):
        return
    codes, firsts = native.factorize_bits(cells.cell.view(np.uint64))
    distinct, rank_of = np.unique(cells.cell[firsts], return_inverse=True)
    ranks, weights = rank_of.astype(np.int32).take(codes), packed(cells.sums, np.float64)
    # The cells of one minute mostly stand together, so the periods are found for whole runs.
    edges = np.r_[0, np.flatnonzero(cells.start[1:] != cells.start[:-1]) + 1, len(cells)]
    for level, kept, starts in layout.rows(cells.start[edges[:-1]]):
        if not len(kept):
            continue
        runs = np.column_stack([starts, edges[kept], edges[kept + 1]])
        runs, starts = runs[starts.argsort(kind="stable")], np.unique(starts)
        ends, used, sums = native.sum_by_period(runs, ranks, len(distinct), weights)
        start = starts.repeat(np.diff([0, *ends]))
        summed = Cells(start, distinct.take(used), sums, cells.labels, cells.keys)
        periods = map(summed.take, map(slice, [0, *ends], ends))
        yield level, dict(zip(starts.tolist(), periods, strict=True))
