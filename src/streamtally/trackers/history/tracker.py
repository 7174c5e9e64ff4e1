"""The tracker that counts by period, for a store to take or to keep in memory."""

from __future__ import annotations

import copy
import time
from typing import Self

import msgspec
import numpy as np

from streamtally._core import Ints
from streamtally._errors import FormatError
from streamtally.events.calendar import DAY_MINUTES, MINUTE_NANOS
from streamtally.events.prepare import Events
from streamtally.report import Report
from streamtally.spec import Spec
from streamtally.trackers.history import counting, holes, rows
from streamtally.trackers.history.cells import MAX_CELLS, Cells, Pile
from streamtally.trackers.history.holes import Hole, Holes
from streamtally.trackers.history.layout import ALWAYS, Layout
from streamtally.trackers.span import NO_TIME, SpanTracker, latest_credible, nanos_of
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker

MAX_LEVEL_CELLS = MAX_CELLS // 4  # in memory, for each of minutes, hours and days


class _Note(msgspec.Struct):
    holes: dict[str, Hole]
    open_ended: bool = False
    layout: Layout | None = None
    cells: bytes = b""


class HistoryTracker(Tracker):
    """With a store, `pile` has only the minutes that are not yet written, and `layout` is None.

    In memory, `pile` is the whole history. Each event is in the shortest period that is kept.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.pile = Pile()
        self.holes: Holes = {}
        self.layout = None if spec.history == "store" else Layout(spec.zone)
        self._open_ended = False  # nothing has shown yet when the earlier events ended
        self._latest = self._settled_at = ALWAYS

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return spec.history != "none" and spec.retention != 0

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        if (own := peers.get(cls)) is not None:
            own.spec = peers.spec
        return own or (cls.after(peers, peers.spec) if cls.wanted(peers.spec) else None)

    @classmethod
    def after(cls, peers: Peers, spec: Spec) -> Self:
        """A history that lacks all the events that `peers` has."""
        own, span = cls(spec), SpanTracker.of(peers)
        if span.whole and span.first is not None and span.last is not None:
            own.holes = holes.added({}, {holes.EARLIER: Hole(peers.events, span.first, span.last)})
        elif peers.events:
            own.holes = {holes.EARLIER: Hole(peers.events, NO_TIME, time.time_ns())}
            own._open_ended = True
        return own

    def begin_with(self, events: int, whole_from: int) -> None:
        """So many earlier events are in periods after all: all those from `whole_from` on."""
        missing = self.holes[holes.EARLIER].events - events
        self.holes = holes.added({}, {holes.EARLIER: Hole(missing, NO_TIME, whole_from - 1)})
        self._open_ended = False

    def update(self, events: Events) -> None:
        pass

    def remember(self, events: Events) -> None:
        nanos = np.full(len(events), NO_TIME) if events.time is None else nanos_of(events.time)
        if not self.wanted(self.spec):
            self._lacks(holes.OFF, nanos)
            return
        if nanos.min() == NO_TIME or nanos.max() > latest_credible():
            untimed, future = nanos == NO_TIME, nanos > latest_credible()
            self._lacks(holes.UNTIMED, nanos[untimed])
            self._lacks(holes.FUTURE, nanos[future])
            events, nanos = events.take(~(untimed | future)), nanos[~(untimed | future)]
        if not len(nanos):
            return
        if self._open_ended:  # A stream is in order but for its late events.
            hole, self._open_ended = self.holes[holes.EARLIER], False
            last = min(hole.last, int(nanos[0]))
            self.holes = {**self.holes, holes.EARLIER: hole._replace(last=last)}
        minutes = nanos // MINUTE_NANOS
        if self.layout is not None:
            self._latest = max(self._latest, int(minutes.max()))
            self.layout = self.layout.aged(self._latest, self.spec.retention)
            minutes = self.layout.shortest(minutes)
        self.pile.add(counting.count(events, minutes, self.spec))
        due = self._latest > self._settled_at + 7 * DAY_MINUTES
        if self.layout is not None and (due or self.pile.size > 4 * MAX_LEVEL_CELLS):
            self._settle()

    def _lacks(self, reason: str, nanos: Ints) -> None:
        if len(nanos):
            last = time.time_ns() if nanos.max() == NO_TIME else int(nanos.max())
            self.holes = holes.added(self.holes, {reason: Hole(len(nanos), int(nanos.min()), last)})

    def _settle(self) -> Cells:
        """Folds what has aged into longer periods, and sooner where a level has too many cells."""
        layout, cells = self.layout, self.pile.cells()
        assert layout is not None

        def folded(cells: Cells, layout: Layout) -> Cells:
            cells = cells.take(cells.start >= layout.days_from)
            return Pile([cells.at(layout.shortest(cells.start))]).cells()

        def newest_too_many(starts: Ints) -> int:
            extra = len(starts) - MAX_LEVEL_CELLS
            return ALWAYS if extra <= 0 else int(np.partition(starts, extra)[extra])

        minutes = newest_too_many(cells.start[cells.start >= layout.minutes_from])
        cells = folded(cells, layout := layout.raised(minutes + 60, ALWAYS, ALWAYS))
        by_hour = (layout.hours_from <= cells.start) & (cells.start < layout.minutes_from)
        if (hours := newest_too_many(cells.start[by_hour])) > ALWAYS:
            cells = folded(cells, layout := layout.raised(ALWAYS, hours + DAY_MINUTES, ALWAYS))
        days = cells.start < layout.hours_from
        if days.sum() > MAX_LEVEL_CELLS:
            cells = Pile([cells.take(~days), cells.take(days).within(MAX_LEVEL_CELLS)]).cells()
        self.layout, self.pile, self._settled_at = layout, Pile([cells]), self._latest
        return cells

    def in_memory(self) -> tuple[Layout, Cells]:
        """The whole history, where there is no store."""
        twin = copy.copy(self)  # Readers may share this tracker.
        twin.pile = Pile(self.pile.parts)
        cells = twin._settle()
        assert twin.layout is not None
        return twin.layout, cells

    def merge(self, other: Self) -> None:
        parts = other.pile.parts
        if other.layout is not None:
            theirs, cells = other.in_memory()
            parts = [cells]
            if self.layout is not None and self.layout.zone == theirs.zone:
                horizons = theirs.minutes_from, theirs.hours_from, theirs.days_from
                self.layout = self.layout.raised(*horizons)
            elif len(folded := cells.take(cells.start < theirs.minutes_from)):
                # Its hours and days need not be ours, and cannot be cut up.
                ends = int(folded.start.min()) * MINUTE_NANOS, theirs.minutes_from * MINUTE_NANOS
                self.holes = holes.added(self.holes, {holes.EARLIER: Hole(folded.events(), *ends)})
                parts = [cells.take(cells.start >= theirs.minutes_from)]
        self.pile = Pile([*self.pile.parts, *parts])
        self.holes = holes.added(self.holes, other.holes)
        self._latest = max(self._latest, other._latest)
        self._open_ended = self._open_ended and not other.pile.size

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self | None:
        mine, theirs = first.get(cls), second.get(cls)
        if (either := mine or theirs) is None:
            return None
        both = copy.deepcopy(mine) or cls.after(first, either.spec)
        if mine is None:
            both.layout = either.layout and Layout(either.layout.zone)
        both.merge(theirs or cls.after(second, either.spec))
        return both

    def save(self) -> Saved:
        note = _Note(dict(self.holes), self._open_ended)
        if self.layout is not None:
            note.layout, cells = self.in_memory()
            cells = cells.take(np.lexsort((cells.cell, cells.start)))
            note.cells = rows.encode(cells, rows.Terms.of(self.spec), with_starts=True)
        return Saved({}, {"history": note})

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        if "history" not in saved.notes:
            return None
        own, note = cls(spec), saved.note("history", _Note, _Note({}))
        own.holes, own.layout = note.holes, note.layout
        own._open_ended = note.open_ended and holes.EARLIER in note.holes
        if note.layout is not None:
            cells, terms = rows.decode(note.cells)
            if terms != rows.Terms.of(spec) or not note.layout.is_sound():
                raise FormatError("Its history does not belong to its tallies. Save it again.")
            own.pile, own._latest = Pile([cells]), int(cells.start.max(initial=ALWAYS))
        return own

    def section(self, peers: Peers, report: Report) -> Section:
        return {}  # It is read only when a report is asked about a range.
