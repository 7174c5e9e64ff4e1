"""Tables: outcomes counted by the values of every set of up to three columns.

A cell's number packs five fields, from the highest bits down:

    table (16 bits) | a value's code in each of its three columns (14 each) | outcome (3)

Code 0 stands for a value that is not known: its column was dropped, or was not being counted.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints, native
from streamtally._errors import FormatError
from streamtally.events import grid
from streamtally.events.question import Filter
from streamtally.tallies.coded import Coded
from streamtally.trackers import outcomes
from streamtally.trackers.history import counting, rows

MAX_VALUES = 1000  # of a column, beside its numbers on the grid
MAX_CELLS = 2_000_000  # past which the sets get one column fewer
EXACT, ON_GRID, DROPPED = range(3)
_TABLE, _SHIFTS, _CODE = 45, (31, 17, 3), 2**14 - 1


class Column(msgspec.Struct, frozen=True):
    """Code 1 is the first of its `values`. On the grid, every number is a float."""

    name: str
    values: list[int | float | str | None] = []
    form: int = EXACT


def united(columns: Sequence[Column]) -> tuple[Column, list[Ints]]:
    """One column with the values of all, and for each of them the new code of every old one.

    Its form depends only on the values that there are, so the order of merging does not matter.
    """
    found = list(dict.fromkeys(value for column in columns for value in column.values))
    numbers = [value for value in found if type(value) in (int, float)]
    form = max(column.form for column in columns)
    if len(numbers) > MAX_VALUES or any(type(number) is float for number in numbers):
        form = max(form, ON_GRID)
    points = grid.floor(np.array(numbers, float)).tolist() if form == ON_GRID else numbers
    moved = dict(zip(numbers, points, strict=True))
    codes: dict[Any, int] = {}
    code_of = {value: codes.setdefault(moved.get(value, value), len(codes) + 1) for value in found}
    if form == DROPPED or len(found) - len(numbers) > MAX_VALUES or len(codes) > _CODE:
        unknown = [np.zeros(len(column.values) + 1, np.int64) for column in columns]
        return Column(columns[0].name, [], DROPPED), unknown
    maps = [np.array([0, *map(code_of.__getitem__, column.values)]) for column in columns]
    return Column(columns[0].name, list(codes), form), maps


def _packed(table: Any, codes: Sequence[Ints], outcome: Ints) -> Ints:
    cell: Ints = table << _TABLE | outcome
    for own, shift in zip(codes, _SHIFTS, strict=False):
        cell |= own << shift
    return cell


@dataclass(frozen=True)
class Tables:
    """Columns are in order of name. Every table has every event once."""

    columns: Sequence[Column] = ()
    order: int = 3  # the most columns in a set
    positive: str = "1"
    start: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    cell: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    sums: Floats = field(default_factory=lambda: np.zeros((0, 2)))  # weight, and squared weight

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def sets(self) -> list[tuple[int, ...]]:
        """The places of each table's columns."""
        return list(combinations(range(len(self.columns)), min(self.order, len(self.columns))))

    @property
    def table(self) -> Ints:
        return self.cell >> _TABLE

    @property
    def outcome(self) -> Ints:
        return self.cell & 7

    def codes(self, position: int) -> Ints:
        return self.cell >> _SHIFTS[position] & _CODE

    @property
    def weight(self) -> float:
        return float(self.sums[self.table == 0, 0].sum())

    @classmethod
    def count(
        cls, given: Mapping[str, Coded], outcome: Ints, w: Floats | None, starts: Ints, like: Tables
    ) -> Tables:
        """`like` has the order and the positive label."""
        columns, fields = [], []
        for name in sorted(given):
            values = list(map(grid.as_number, given[name].values))
            on_grid = any(type(value) is float for value in values)
            column, [codes] = united([Column(name, values, ON_GRID if on_grid else EXACT)])
            columns.append(column)
            fields.append(
                (codes[1:].astype(np.int32).take(given[name].codes), len(column.values) + 1)
            )
        period, firsts = native.factorize_bits(starts.view(np.uint64))
        first = period * outcomes.KINDS + outcome.astype(np.int32), len(firsts) * outcomes.KINDS
        parts, like = [], replace(like, columns=columns)
        for table, places in enumerate(like.sets):
            (both, *keys), sums = counting.sums_by([first, *(fields[at] for at in places)], w)
            periods, kinds = np.divmod(both, outcomes.KINDS)
            sums = sums[:, [0, 0]] if w is None else sums[:, 1:]
            parts.append((starts[firsts][periods], _packed(table, keys, kinds), sums))
        start, cell, sums = map(np.concatenate, zip(*parts, strict=True))
        return replace(like, start=start, cell=cell, sums=sums)

    def take(self, cells: NDArray[Any]) -> Tables:
        return replace(self, start=self.start[cells], cell=self.cell[cells], sums=self.sums[cells])

    def at(self, start: int | Ints) -> Tables:
        return replace(self, start=np.zeros_like(self.start) + start)

    def over(self, names: Sequence[str], order: int) -> Tables:
        """The tables of these columns, and of no higher order. A cell may come more than once."""
        return self._from_tables(sorted(names), min(order, self.order))

    def where(self, wanted: Filter) -> Tables | None:
        """The tables of the events that pass. Each column of the filter lowers `order` by one."""
        tables = self
        for name, values in wanted.items():
            column = next((c for c in tables.columns if c.name == name and c.form == EXACT), None)
            if column is None or len(tables.sets[0]) < 2:
                return None
            passes = np.array([False, *(value in values for value in column.values)])
            others = [other for other in tables.names if other != name]
            tables = tables._from_tables(others, tables.order - 1, (name, passes))
        return tables

    def _from_tables(
        self, names: list[str], order: int, only: tuple[str, NDArray[np.bool_]] | None = None
    ) -> Tables:
        if (names, order) == (self.names, self.order):
            return self
        known = {column.name: column for column in self.columns}
        new = Tables([known.get(name, Column(name)) for name in names], order, self.positive)
        sets, table, parts = [[self.names[at] for at in own] for own in self.sets], self.table, []
        for number, places in enumerate(new.sets):
            wanted = [names[at] for at in places]
            needed = known.keys() & {*wanted, *(only[:1] if only else ())}
            source = next(at for at, own in enumerate(sets) if needed.issubset(own))
            cells, own = self.take(table == source), sets[source]
            if only:
                cells = cells.take(only[1][cells.codes(own.index(only[0]))])
            codes = [cells.codes(own.index(n)) if n in known else 0 * cells.cell for n in wanted]
            parts.append((cells.start, _packed(number, codes, cells.outcome), cells.sums))
        start, cell, sums = map(np.concatenate, zip(*parts, strict=True))
        return replace(new, start=start, cell=cell, sums=sums)

    @classmethod
    def combined(cls, parts: Sequence[Tables]) -> Tables:
        """Their sum, with each cell once. Parts with another positive label than the last's go."""
        parts = [part for part in parts if len(part.cell)]
        if not parts:
            return cls()
        parts = [part for part in parts if part.positive == parts[-1].positive]
        names = sorted({name for part in parts for name in part.names})
        parts = [part.over(names, min(p.order for p in parts)) for part in parts]
        unions = [united([part.columns[at] for part in parts]) for at in range(len(names))]
        recoded = [part._recoded([maps[i] for _, maps in unions]) for i, part in enumerate(parts)]
        cell, start = np.concatenate(recoded), np.concatenate([part.start for part in parts])
        places, firsts = native.factorize_bits(cell.view(np.uint64))
        if start.min() != start.max():
            both = native.factorize_bits(start.view(np.uint64))[0].astype(np.int64) * len(firsts)
            places, firsts = native.factorize_bits((both + places).view(np.uint64))
        sums = np.concatenate([part.sums for part in parts])
        sums = np.stack([np.bincount(places, column) for column in sums.T], axis=1, dtype=float)
        columns = [column for column, _ in unions]
        whole = replace(
            parts[0], columns=columns, start=start[firsts], cell=cell[firsts], sums=sums
        )
        if len(firsts) > MAX_CELLS and whole.order > 1 and start.min() == start.max():
            return cls.combined([whole.over(names, whole.order - 1)])
        return whole

    def _recoded(self, maps: Sequence[Ints]) -> Ints:
        """The cells, with code `i` of column `at` turned into `maps[at][i]`."""
        if all(np.array_equal(codes, np.arange(len(codes))) for codes in maps):
            return self.cell
        flat, offsets = np.concatenate(maps), np.cumsum([0, *map(len, maps)])
        starts, table = offsets[np.array(self.sets)], self.table
        codes = [flat[starts[table, at] + self.codes(at)] for at in range(starts.shape[1])]
        return _packed(table, codes, self.outcome)

    def to_bytes(self) -> bytes:
        own = self.take(np.lexsort((self.cell, self.start)))
        arrays = [rows.steps(own.start), rows.steps(own.cell), *own.sums.astype("<f8").T.copy()]
        saved = _Saved(
            list(self.columns), self.order, self.positive, list(map(rows.planes, arrays))
        )
        return zlib.compress(msgspec.msgpack.encode(saved), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Tables:
        try:
            saved = msgspec.msgpack.decode(rows.inflated(data), type=_Saved)
            start, cell = (rows.numbers(own, "<i8").cumsum() for own in saved.arrays[:2])
            sums = np.stack([rows.numbers(own, "<f8") for own in saved.arrays[2:]], axis=1)
            tables = cls(saved.columns, saved.order, saved.positive, start, cell, sums)
            if tables._is_sound():
                return tables
        except (zlib.error, ValueError, IndexError, msgspec.DecodeError):
            pass
        raise FormatError("The counts for `explain` are damaged. Restore a copy.")

    def _is_sound(self) -> bool:
        size, names = len(self.cell), self.names
        if not (1 <= self.order <= 3 and len(names) <= 64 and names == sorted(set(names))):
            return False
        if self.sums.shape != (size, 2) or len(self.start) != size or (size and not names):
            return False
        if not all(math.isfinite(x) for c in self.columns for x in c.values if type(x) is float):
            return False
        limits = np.array([len(column.values) for column in self.columns], int)
        limits = limits[np.array(self.sets, int)][self.table]
        fits = all((self.codes(at) <= limits[:, at]).all() for at in range(limits.shape[1]))
        known = (self.cell >= 0) & (self.outcome < outcomes.KINDS)
        return bool(fits and known.all() and ((self.sums >= 0) & (self.sums < np.inf)).all())


class _Saved(msgspec.Struct):
    columns: list[Column]
    order: int
    positive: str
    arrays: list[bytes]  # as the history saves them: start, cell, weight and squared weight
