"""Sums cells of single minutes into the minutes, hours and days that a store keeps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from streamtally._core import Floats, Ints, native
from streamtally.trackers.history.cells import Cells
from streamtally.trackers.history.layout import Layout


def by_level(cells: Cells, layout: Layout) -> Iterator[tuple[int, dict[int, Cells]]]:
    """Each level that keeps some of the cells, with its periods by their starts.

    A period has each cell once, in order.
    """
    minute, minutes = _ranked(cells.start)
    rank, distinct = _ranked(cells.cell)
    for level, kept, starts in layout.rows(minutes):
        if not len(kept):
            continue
        starts, period = np.unique(starts, return_inverse=True)
        # The minutes that this level does not keep go to one more period, which is left out.
        period_of = np.full(len(minutes), len(starts))
        period_of[kept] = period
        index = (period_of * len(distinct))[minute]
        index += rank
        used, sums = _summed(index, cells.sums)
        edges = used.searchsorted(np.arange(len(starts) + 1) * len(distinct)).tolist()
        periods = {}
        for at, start in enumerate(starts.tolist()):
            own = slice(edges[at], edges[at + 1])
            cell = distinct[used[own] - at * len(distinct)]
            periods[start] = replace(
                cells, start=np.full(len(cell), start), cell=cell, sums=sums[own]
            )
        yield level, periods


def _ranked(values: Ints) -> tuple[Ints, Ints]:
    """The place of each value among the distinct ones, and those in order."""
    codes, firsts = native.factorize_bits(values.view(np.uint64))
    distinct, ranks = np.unique(values[firsts], return_inverse=True)
    return ranks.take(codes), distinct


def _summed(index: Ints, sums: Floats) -> tuple[Ints, Floats]:
    """The indices that occur, in order, and the sum of the rows of each."""
    if index.max() < 2 * len(index):
        totals = [np.bincount(index, column) for column in sums.T]
        used = np.flatnonzero(totals[0] > 0)  # Every cell has an event.
        return used, np.stack([total.take(used) for total in totals], axis=1)
    if int(index.max()) < 1 << 63 - (bits := len(index).bit_length()):
        both = np.sort(index << bits | np.arange(len(index)))  # several times as fast as argsort
        order, index = both & (1 << bits) - 1, both >> bits
    else:
        index = index.take(order := index.argsort())
    is_first = np.append(True, index[1:] != index[:-1])
    places = is_first.cumsum()
    totals = [np.bincount(places, column.take(order))[1:] for column in sums.T]
    return index[is_first], np.stack(totals, axis=1)
