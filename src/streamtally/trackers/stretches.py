"""A stream cut into a bounded number of equal stretches, of time or of events, for drawing it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamtally._core import Floats, Ints, native, packed
from streamtally.events.prepare import Events
from streamtally.tallies.coded import Coded
from streamtally.trackers.span import NO_TIME, latest_credible, nanos_of
from streamtally.windows.times import SECOND

_MOST = 150
_MOST_CELLS = 2000  # series times classes. Past it, a column is given up.
_MOST_CODES = 1 << 16  # combinations of the columns' values in one batch
# Each divides the next, so that stretches can be joined. After a day, they double.
_SECONDS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600, 7200, 21600, 43200, 86400)

TP, FP, FN, SQUARES = range(4)  # of each class: three weights, and from SQUARES on their squares

Key = tuple[str | None, ...]  # a series' value in each column, as text


def joined(parts: Sequence[Floats]) -> Floats:
    """The sum of stretches, of which the earlier may know fewer series and classes."""
    sums = np.zeros(np.max([part.shape for part in parts], axis=0))
    for part in parts:
        sums[: part.shape[0], : part.shape[1]] += part
    return sums


@dataclass
class Trend:
    """Stretches of `size` seconds since the epoch or, unless `by_time`, of `size` events.

    Each holds sums by series and class, and is never changed, so copies share it. Whole matrices
    would grow as the square of the classes. Events without a credible time are under None.
    """

    by_time: bool
    columns: tuple[str, ...]  # that tell the series apart; the last are given up first
    first_event: int = 0
    size: int = 0
    events: int = 0
    stretches: dict[int | None, Floats] = field(default_factory=dict)
    series: dict[Key, int] = field(default_factory=dict)
    rows: dict[str, int] = field(default_factory=dict)  # by label, as text
    _row_of: dict[Any, int] = field(default_factory=dict, init=False, compare=False)  # by label

    def __post_init__(self) -> None:
        self.size = self.size or (1 if self.by_time else 100)

    def longer(self, size: int) -> int:
        """The next size, which is a multiple of this one."""
        return next((s for s in _SECONDS if s > size and self.by_time), 2 * size)

    def add(self, batch: Events) -> None:
        truths, guesses = self._rows_of(batch.y_true), self._rows_of(batch.y_pred)
        keys, series = self._series_of(batch)
        for number, part in self._timed(batch) if self.by_time else self._counted(len(batch)):
            sums = np.zeros((len(self.series), len(self.rows), 2 * SQUARES))
            if (old := self.stretches.get(number)) is not None:
                sums[: old.shape[0], : old.shape[1]] = old
            native.add_outcomes(
                sums,
                None if keys is None else packed(keys[part], np.int32),
                series,
                packed(batch.y_true.codes[part], np.int32),
                truths,
                packed(batch.y_pred.codes[part], np.int32),
                guesses,
                None if batch.weight is None else packed(batch.weight[part], np.float64),
            )
            self.stretches[number] = sums
        self.events += len(batch)

    def _counted(self, count: int) -> list[tuple[int | None, Any]]:
        while self.events + count > _MOST * self.size:
            self._lengthen()
        size, done = self.size, self.events
        numbers = range(done // size, (done + count - 1) // size + 1)
        return [(n, slice(max(n * size - done, 0), (n + 1) * size - done)) for n in numbers]

    def _timed(self, batch: Events) -> list[tuple[int | None, Any]]:
        """The rows of each stretch, as a slice or as places."""
        if batch.time is None:
            return [(None, slice(None))]
        nanos, limit, places = nanos_of(batch.time), latest_credible(), None
        parts: list[tuple[int | None, Any]] = []
        if nanos.min() == NO_TIME or nanos.max() > limit:
            credible = (nanos != NO_TIME) & (nanos <= limit)
            parts, places = [(None, ~credible)], np.flatnonzero(credible)
            if not len(nanos := nanos[places]):
                return parts
        numbers = nanos // (self.size * SECOND)
        if (numbers[1:] < numbers[:-1]).any():
            order = np.argsort(numbers)
            numbers, places = numbers[order], order if places is None else places[order]
        starts = _run_starts(numbers)
        numbers = numbers[starts]
        while len(numbers) > _MOST or len(self.stretches.keys() | numbers.tolist()) > _MOST:
            numbers //= self._lengthen()
            kept = _run_starts(numbers)
            numbers, starts = numbers[kept], starts[kept]
        runs = itertools.starmap(slice, itertools.pairwise([*starts.tolist(), None]))
        rows = (run if places is None else places[run] for run in runs)
        return [*parts, *zip(numbers.tolist(), rows, strict=True)]

    def _lengthen(self) -> int:
        """Joins neighbours, and tells how many make one."""
        factor = self.longer(self.size) // self.size
        grouped: dict[int | None, list[Floats]] = {}
        for number, sums in self.stretches.items():
            grouped.setdefault(number and number // factor, []).append(sums)
        self.stretches = {number: joined(parts) for number, parts in grouped.items()}
        self.size *= factor
        return factor

    def _rows_of(self, column: Coded) -> Ints:
        known, labels = self._row_of, column.values
        with suppress(KeyError):
            return np.fromiter(map(known.__getitem__, labels), np.int64, len(labels))
        known.update((x, self.rows.setdefault(str(x), len(self.rows))) for x in labels)
        return self._rows_of(column)

    def _series_of(self, batch: Events) -> tuple[Ints | None, Ints]:
        """A code for each event, or None if all have the first, and each code's series."""
        known = {**batch.details, **batch.by}
        while self.columns:
            if lacking := [name for name in self.columns if name not in known]:
                self._give_up(lacking[0])
            elif (found := self._series_in([known[name] for name in self.columns])) is not None:
                return found
            else:
                spare = [name for name in self.columns if name not in batch.by] or self.columns[-1:]
                self._give_up(max(spare, key=lambda name: len(known[name].values)))
        self.series = {(): 0}
        return None, np.zeros(1, np.int64)

    def _series_in(self, columns: list[Coded]) -> tuple[Ints, Ints] | None:
        """None if there would be too many."""
        columns = list(map(_with_missing, columns))
        shape = [len(column.values) for column in columns]
        if (size := math.prod(shape)) > _MOST_CODES:
            return None
        codes = columns[0].codes
        for column in columns[1:]:
            codes = np.multiply(codes, len(column.values), dtype=np.intp) + column.codes
        used = np.arange(size)
        if size * len(self.rows) > _MOST_CELLS // 10:  # Only then is it worth a pass over events.
            used = np.flatnonzero(np.bincount(codes, minlength=size))
        if len(used) * len(self.rows) > _MOST_CELLS:
            return None
        texts = (
            [
                None if (value := column.values[code]) is None else str(value)
                for code in own.tolist()
            ]
            for column, own in zip(columns, np.unravel_index(used, shape), strict=True)
        )
        keys = list(zip(*texts, strict=True))
        if len(self.series.keys() | keys) * len(self.rows) > _MOST_CELLS:
            return None
        series = np.zeros(size, np.int64)
        series[used] = [self.series.setdefault(key, len(self.series)) for key in keys]
        return codes, series

    def _give_up(self, column: str) -> None:
        """Adds up the series that differ only in this column."""
        at, series = self.columns.index(column), dict[Key, int]()
        places = [series.setdefault(key[:at] + key[at + 1 :], len(series)) for key in self.series]
        for number, old in self.stretches.items():
            new = self.stretches[number] = np.zeros((len(series), *old.shape[1:]))
            np.add.at(new, places[: len(old)], old)
        self.columns, self.series = self.columns[:at] + self.columns[at + 1 :], series

    def __deepcopy__(self, memo: object) -> Trend:
        return replace(
            self, stretches=dict(self.stretches), series=dict(self.series), rows=dict(self.rows)
        )


def _with_missing(column: Coded) -> Coded:
    """The column with None as a value, in place of negative codes."""
    if column.codes.min() >= 0:
        return column
    return Coded(np.maximum(column.codes.astype(np.intp), -1) + 1, [None, *column.values])


def _run_starts(numbers: Ints) -> Ints:
    return np.append(0, np.flatnonzero(numbers[1:] != numbers[:-1]) + 1)
