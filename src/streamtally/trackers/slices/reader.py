"""Reads from tables the counts of one slice, or of all the slices on a set of columns."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import combinations, pairwise, product
from typing import NamedTuple, TypeAlias

import numpy as np

from streamtally._core import Floats, Ints
from streamtally.trackers.outcomes import KINDS
from streamtally.trackers.slices import conditions
from streamtally.trackers.slices.conditions import Choices, Condition
from streamtally.trackers.slices.tables import Tables

Slice: TypeAlias = Sequence[Condition]


class Scan(NamedTuple):
    """A row of `sums` for each slice, and the way to its conditions."""

    columns: tuple[int, ...]
    sums: Floats
    slice_at: Callable[[int], Slice]


class Reader:
    """Periods are numbered from 0. Counts are by period, outcome, and power of the weight."""

    def __init__(self, tables: Tables, periods: int = 1) -> None:
        self.columns, self._sets, self._periods = tables.columns, tables.sets, periods
        self.order = len(self._sets[0])
        tables = tables.take(np.argsort(tables.table, kind="stable"))
        cuts = np.searchsorted(tables.table, np.arange(len(self._sets) + 1))
        self._tables = [tables.take(np.arange(a, b)) for a, b in pairwise(cuts)]
        self.choices = cache(self._choices)
        self.total = self.counts(())[0]

    def _cells(self, columns: Sequence[int]) -> tuple[Tables, list[Ints]]:
        """The smallest table that has these columns, and its codes in each."""
        fitting = (at for at, own in enumerate(self._sets) if set(columns).issubset(own))
        at = min(fitting, key=lambda at: len(self._tables[at].cell))
        return self._tables[at], [self._tables[at].codes(self._sets[at].index(c)) for c in columns]

    def _choices(self, column: int, size: int) -> list[Choices]:
        cells, [codes] = self._cells([column])
        w, w2 = (
            np.bincount(codes, own, len(self.columns[column].values) + 1) for own in cells.sums.T
        )
        return conditions.choices(column, self.columns[column], w * w / np.where(w2, w2, 1), size)

    def strata(self, column: int) -> Ints:
        return conditions.strata(self.choices(column, 2), len(self.columns[column].values) + 1)

    def knows(self, slice_: Slice, strata: Sequence[int] = ()) -> bool:
        return len({*(condition.column for condition in slice_), *strata}) <= self.order

    def counts(self, slice_: Slice, strata: Sequence[int] = ()) -> Floats:
        """With a first axis for the strata of these columns together."""
        cells, codes = self._cells([*(condition.column for condition in slice_), *strata])
        passing, index, size = np.ones(len(cells.cell), bool), 0 * cells.cell, 1
        for condition, own in zip(slice_, codes, strict=False):
            passing &= condition.passes[own]
        for column, own in zip(strata, codes[len(slice_) :], strict=True):
            parts = self.strata(column)
            index, size = index * (parts.max() + 1) + parts[own], size * (parts.max() + 1)
        index = ((index * self._periods + cells.start) * KINDS + cells.outcome)[passing]
        shape = size, self._periods, KINDS
        sums = [np.bincount(index, own[passing], math.prod(shape)) for own in cells.sums.T]
        return np.stack(sums, axis=-1, dtype=float).reshape(*shape, 2)

    def weight(self, slice_: Slice) -> float:
        return float(self.counts(slice_)[..., 0].sum())

    def scans(self, measures: Floats) -> Iterator[Scan]:
        """Every slice. `measures` turns counts into the sums that are wanted of each."""
        for size in range(1, self.order + 1):
            for columns in combinations(range(len(self.columns)), size):
                cells, codes = self._cells(columns)
                added = (measures[cells.start, cells.outcome] * cells.sums[:, :, None]).sum(axis=1)
                for chosen in product(*(self.choices(column, size) for column in columns)):
                    yield _scan(chosen, codes, added)


def _scan(chosen: Sequence[Choices], codes: Sequence[Ints], added: Floats) -> Scan:
    """Only the combinations of values that occur are listed, each with every range."""
    bins = [choices.bins[own] for choices, own in zip(chosen, codes, strict=True)]
    inside = np.all([own >= 0 for own in bins], axis=0)
    named = [at for at, choices in enumerate(chosen) if not choices.spans]
    ranged = [at for at, choices in enumerate(chosen) if choices.spans]
    index = np.zeros(inside.sum(), np.int64)
    for at in named:
        index = index * len(chosen[at].labels) + bins[at][inside]
    occurring, index = np.unique(index, return_inverse=True)
    shape = [len(occurring)]
    for at in ranged:
        shape.append(len(chosen[at].labels))
        index = index * shape[-1] + bins[at][inside]
    columns = [np.bincount(index, own, math.prod(shape)) for own in added[inside].T]
    sums = np.stack(columns, dtype=float).reshape(len(columns), *shape)
    for at in ranged:  # Each turn moves its axis to the end.
        sums = np.tensordot(sums, chosen[at].sums_spans, (2, 1))
    locate = partial(_slice_at, [chosen[at] for at in named + ranged], occurring, sums.shape[1:])
    return Scan(tuple(own.column for own in chosen), sums.reshape(len(columns), -1).T, locate)


def _slice_at(
    chosen: Sequence[Choices], occurring: Ints, shape: tuple[int, ...], row: int
) -> Slice:
    first, *spans = np.unravel_index(row, shape)
    sizes = [len(choices.labels) for choices in chosen if not choices.spans]
    picks = [*(np.unravel_index(occurring[first], sizes) if sizes else ()), *spans]
    return [choices.condition(int(pick)) for choices, pick in zip(chosen, picks, strict=True)]
