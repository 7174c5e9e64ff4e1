"""The base of the trackers that follow the window, and that a history keeps by the hour."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamtally._core import Ints
from streamtally.events.calendar import HOUR, MINUTE_NANOS, calendar_of
from streamtally.events.prepare import Events
from streamtally.events.question import Filter
from streamtally.spec import Spec
from streamtally.tallies import read
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.span import NO_TIME, latest_credible, nanos_of
from streamtally.trackers.tracker import Peers, Saved, Tracker
from streamtally.windows.periods import Periods

_MOST_IN_MEMORY = 2_000_000  # cells of the history, past which the older half goes
_SMALL = 20_000


class Counts(Protocol):
    """Cells that add up, each in the period that `start` names. They are never changed."""

    @property
    def start(self) -> Ints: ...

    def take(self, cells: NDArray[Any]) -> Self: ...

    def at(self, start: int | Ints) -> Self:
        """The same cells in other periods."""

    def where(self, wanted: Filter) -> Self | None:
        """Those of the events that pass, or None if that cannot be told."""

    @classmethod
    def combined(cls, parts: Sequence[Self]) -> Self: ...

    def to_bytes(self) -> bytes: ...

    @classmethod
    def from_bytes(cls, data: bytes) -> Self: ...


C = TypeVar("C", bound=Counts)


class LazySum(Generic[C]):
    """Parts that are added often and read seldom. They are summed whenever they have doubled."""

    def __init__(self, kind: type[C], parts: Iterable[C] = ()) -> None:
        self._kind, self.parts = kind, list(parts)
        self.size = self._summed = sum(len(part.start) for part in self.parts)

    def add(self, part: C) -> None:
        self.parts.append(part)
        self.size += len(part.start)
        if self.size > 2 * self._summed + _SMALL or len(self.parts) > 200 + self.size // 500:
            self.set(self.whole())

    def whole(self) -> C:
        return self._kind.combined(self.parts)

    def set(self, whole: C) -> None:
        self.parts, self.size = [whole], len(whole.start)
        self._summed = self.size

    def __deepcopy__(self, memo: object) -> LazySum[C]:
        return LazySum(self._kind, self.parts)


class _Note(msgspec.Struct):
    view: bytes
    baseline: bytes
    hours: bytes = b""


class Hourly(Tracker, Generic[C]):
    """It may start later than the counts, so its section must say what it covers.

    `view` has the events of the headline, by period of the window. `hours` has the history or, with
    a store, what has yet to be written to it. `baseline` has the selection's baseline.
    """

    name: ClassVar[str]  # of its note in a saved file
    levels: ClassVar[tuple[int, int]]  # of its hours and its days in a store. They never change.
    kind: type[C]
    narrowed: Filter | None = None  # if it shows what this filter has left of stored counts

    def __init__(self, spec: Spec, view: Iterable[C] = ()) -> None:
        super().__init__(spec)
        self.view, self.hours, self.baseline = (LazySum(self.kind, own) for own in (view, (), ()))
        self.in_store = spec.history == "store"

    def count(self, events: Events, starts: Ints, lasting: bool) -> C:
        """If `lasting`, the counts are for a store or a history, where they must stay small."""
        raise NotImplementedError

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        if (own := peers.get(cls)) is not None:
            own.spec, in_store = peers.spec, peers.spec.history == "store"
            if own.in_store != in_store:
                own.hours, own.in_store = LazySum(own.kind), in_store
        return own or (cls(peers.spec) if cls.wanted(peers.spec) else None)

    def update(self, events: Events) -> None:
        if not self.wanted(self.spec):
            return
        starts, window = np.zeros(len(events), np.int64), self.spec.window
        if isinstance(window, Periods) and events.time is not None:
            starts = window._epoch(nanos_of(events.time))
        self.view.add(self.count(events, starts, self.in_store or self.spec.state is not None))
        if isinstance(window, Periods) and len(self.view.parts) == 1:
            [whole] = self.view.parts
            self.view.set(whole.take(whole.start > starts.max() - window._shown))

    def remember(self, events: Events) -> None:
        if events.time is None or not self.wanted(self.spec):
            return
        nanos, selection = nanos_of(events.time), self.spec.selection
        if selection and selection.baseline:
            inside = (selection.baseline[0] <= nanos) & (nanos < selection.baseline[1])
            if inside.any():
                starts = np.zeros(inside.sum(), np.int64)
                self.baseline.add(self.count(events.take(inside), starts, False))
        dated = (nanos != NO_TIME) & (nanos <= latest_credible())
        if HistoryTracker.wanted(self.spec) and dated.any():
            hours = calendar_of(self.spec.zone).floor(HOUR, nanos[dated] // MINUTE_NANOS)
            self.hours.add(self.count(events if dated.all() else events.take(dated), hours, True))
            if not self.in_store and self.hours.size > 2 * _MOST_IN_MEMORY:
                whole = self.hours.whole()
                if len(whole.start) > _MOST_IN_MEMORY:
                    whole = whole.take(whole.start > np.median(whole.start))
                self.hours.set(whole)

    def in_view(self, peers: Peers) -> C:
        """The counts of the headline's events, in one period."""
        parts, window = self.view.parts, peers.spec.window
        if isinstance(window, Periods):
            latest = window._epoch(read.clock(CountTracker.of(peers).first))
            parts = [part.take(part.start > latest - window._shown) for part in parts]
        return self.kind.combined([part.at(0) for part in parts])

    def showing(self, spec: Spec, counts: C) -> Self:
        """A tracker for the answer to a question, with only these counts in view."""
        return type(self)(spec, [counts])

    def clear_view(self) -> None:
        """For a change of window, whose periods the counts in view do not fit."""
        self.view = LazySum(self.kind)

    def hours_stored(self) -> None:
        """A store has taken the hours so far."""
        self.hours = LazySum(self.kind)

    def between(self, first: int, end: int) -> C:
        """Of a history in memory: the counts of the hours that begin in these minutes."""
        parts = (p.take((first <= p.start) & (p.start < end)).at(0) for p in self.hours.parts)
        return self.kind.combined(list(parts))

    def merge(self, other: Self) -> None:
        # Hours that a store has yet to take are no history of their own.
        hours = [] if other.in_store and not self.in_store else other.hours.parts
        self.hours = LazySum(self.kind, [*self.hours.parts, *hours])
        self.view = LazySum(self.kind, [*self.view.parts, *other.view.parts])
        self.baseline = LazySum(self.kind, [*self.baseline.parts, *other.baseline.parts])

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self | None:
        if not (found := [own for peers in (first, second) if (own := peers.get(cls))]):
            return None
        both = cls(replace(found[0].spec, history=first.spec.history))
        for own in found:
            both.merge(own)
        return both

    def save(self) -> Saved:
        self.view.set(self.view.whole())
        totals = (self.view, self.baseline) + (self.hours,) * (not self.in_store)
        return Saved(notes={self.name: _Note(*(total.whole().to_bytes() for total in totals))})

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        if cls.name not in saved.notes:
            return None
        own, note = cls(spec), saved.note(cls.name, _Note, _Note(b"", b""))
        own.view.set(own.kind.from_bytes(note.view))
        own.baseline.set(own.kind.from_bytes(note.baseline))
        own.in_store = not note.hours
        if note.hours:
            own.hours.set(own.kind.from_bytes(note.hours))
        return own
