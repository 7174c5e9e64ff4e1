"""The tracker of a monitor that counts only the rows that it was asked about."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

import msgspec
import numpy as np

from streamtally._core import Ints, native, packed
from streamtally._errors import InputError
from streamtally.events.batch import Batch
from streamtally.events.calendar import calendar_of
from streamtally.events.prepare import Events
from streamtally.events.selection import Selection
from streamtally.report import Report
from streamtally.spec import Spec
from streamtally.trackers.history import counting, rows
from streamtally.trackers.history.cells import MAX_CELLS, PAIRS, SCORES, Pile
from streamtally.trackers.span import NO_TIME, latest_credible, nanos_of
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker

_VALUES_KEPT = 12


class _Note(msgspec.Struct):
    passed_over: int
    matched: bool
    future: int
    values: dict[str, list[int | str | None]]
    periods: bytes
    baseline: bytes


class SelectionTracker(Tracker):
    """The shard passes all rows through `rows` and `events`, so the other trackers see no others.

    It keeps what they cannot: each period of `every`, and the baseline's range.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.selection: Selection = spec.selection
        self.periods, self.baseline = Pile(), Pile()
        self.passed_over = 0  # rows that could have been counted
        self.matched = False  # whether any row has passed `where`
        self.future = 0  # rows that were left out only for a time in the future
        self.values: dict[str, list[int | str | None]] = {}  # a few of each column of `where`

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return spec.selection is not None

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        return super().resumed(peers) if cls.wanted(peers.spec) else None

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """`rows` and `events` count before a batch is accepted, and a refused one comes again."""
        before = self.passed_over, self.future, list(self.baseline.parts)
        try:
            yield
        except InputError:
            self.passed_over, self.future, parts = before
            self.baseline = Pile(parts)
            raise

    def rows(self, batch: Batch) -> Batch:
        kept = self.selection.rows_of(batch, self.spec.by)
        self.passed_over += len(batch) - len(kept)
        self.matched |= len(kept) > 0
        if len(batch):
            self._note_values({name: batch.by[name].values for name in self.selection.where})
        return kept

    def _note_values(self, found: Mapping[str, Sequence[Any]]) -> None:
        for name, values in found.items():
            known = dict.fromkeys([*self.values.get(name, ()), *values[:_VALUES_KEPT]])
            self.values[name] = list(known)[:_VALUES_KEPT]

    def events(self, events: Events, labelled: bool = True) -> Events:
        """Those in the range. Labelled ones in the baseline's range are counted here."""
        asked = self.selection
        if not (asked.has_range or asked.baseline):
            return events
        if events.time is None:
            raise InputError(NEEDS_TIMES)
        nanos = nanos_of(events.time)
        if asked.baseline and labelled:
            earlier = events.take(_within(nanos, *asked.baseline))
            starts = np.zeros(len(earlier), np.int64)
            self.baseline.add(counting.count(earlier, starts, self.spec, PAIRS))
        if not asked.has_range:
            return events
        if len(nanos) and in_range(np.array(native.span_of(packed(nanos))), asked).all():
            return events
        inside = _within(nanos, asked.since, asked.until)
        future = inside & (nanos > latest_credible())
        inside &= ~future
        if labelled:
            self.future += int(future.sum())
        self.passed_over += len(events) - int(inside.sum())
        return events.take(inside)

    def update(self, events: Events) -> None:
        if self.selection.every and events.time is not None:
            calendar = calendar_of(self.selection.zone)
            starts = calendar.periods_of(self.selection.every, nanos_of(events.time))
            self.periods.add(counting.count(events, starts, self.spec, SCORES))
            if self.periods.size > 2 * MAX_CELLS:
                self.periods = Pile([self.periods.cells().within(MAX_CELLS)])

    def merge(self, other: Self) -> None:
        self.periods = Pile([*self.periods.parts, *other.periods.parts])
        self.baseline = Pile([*self.baseline.parts, *other.baseline.parts])
        self.passed_over += other.passed_over
        self.matched |= other.matched
        self.future += other.future
        self._note_values(other.values)

    def save(self) -> Saved:
        terms = rows.Terms.of(self.spec)
        piles = (Pile(pile.parts).cells() for pile in (self.periods, self.baseline))
        periods, baseline = (rows.encode(cells, terms, with_starts=True) for cells in piles)
        note = _Note(self.passed_over, self.matched, self.future, self.values, periods, baseline)
        return Saved({}, {"selection": self.selection, "selected": note})

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        if not cls.wanted(spec):
            return None
        own, note = cls(spec), saved.note("selected", _Note, _Note(0, False, 0, {}, b"", b""))
        own.passed_over, own.future, own.values = note.passed_over, note.future, note.values
        own.matched = note.matched
        own.periods = Pile([rows.decode(note.periods)[0]])
        own.baseline = Pile([rows.decode(note.baseline)[0]])
        return own

    def section(self, peers: Peers, report: Report) -> Section:
        return {}  # The monitor's answer to its question reads it.


NEEDS_TIMES = (
    "`since`, `until`, `every` and a `baseline` of times need the time of each row. Name its "
    "column with `time`."
)


def in_range(nanos: Ints, asked: Selection) -> np.ndarray:
    inside: np.ndarray = _within(nanos, asked.since, asked.until) & (nanos <= latest_credible())
    return inside


def _within(nanos: Ints, since: int | None, until: int | None) -> np.ndarray:
    inside = nanos >= (NO_TIME + 1 if since is None else since)
    return inside if until is None else inside & (nanos < until)
