"""Confusion counts by bucket of units, for intervals that allow for dependent events."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Any, Self

from streamtally._errors import ClassLimitError, FormatError
from streamtally.events.limits import CAP_EVERY, MAX_CELLS
from streamtally.events.prepare import Events
from streamtally.report import Report
from streamtally.spec import Spec
from streamtally.tallies import Confusion, Grouped, Tally, convert, read
from streamtally.tallies.accumulator import MOST_CLASSES
from streamtally.tallies.state import Key
from streamtally.trackers.sections.buckets import marked
from streamtally.trackers.sections.parts import Units
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker
from streamtally.windows import Window


def _same(one: Window | None, other: Window | None) -> bool:
    return one is other if one is None or other is None else one._same_counts(other)


class UnitTracker(Tracker):
    """A tally for the whole and one for the groups, under each of the monitor's windows.

    That a shard has one says that its events are not independent. So it may start late, and is
    never lost in a merge: a part has no interval while its counts here differ from its own.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.tallies: list[Any] = []
        self._unchecked = 0  # events
        for window in (spec.window, *spec.other_windows) if spec.unit else ():
            whole = Confusion(window, max_classes=MOST_CLASSES)
            self.tallies += [whole, Grouped(whole, spec.by)] if spec.by else [whole]

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        old = peers.get(cls)
        if peers.spec.unit is None:
            return old
        own = cls(peers.spec)
        if old is not None:
            own.tallies = [old._like(tally) or tally for tally in own.tallies]
        return own

    def _like(self, tally: Tally) -> Any:
        return self._find(tally.window, read.group_columns(tally))

    def _find(self, window: Window | None, by: tuple[str, ...]) -> Any:
        alike = (t for t in self.tallies if _same(t.window, window) and read.group_columns(t) == by)
        return next(alike, None)

    def under(self, window: Window | None, by: tuple[str, ...]) -> Units:
        return Units(self._find(window, ()), self._find(window, by) if by else None)

    def only_groups(self, passes: Callable[[Key], bool]) -> Self:
        """A copy with just these groups, whose sum then is its whole."""
        twin = copy.copy(self)
        grouped = (tally for tally in self.tallies if isinstance(tally, Grouped))
        twin.tallies = [convert.only_groups(tally, passes) for tally in grouped]
        return twin

    def update(self, events: Events) -> None:
        if events.unit is None:
            return
        sides = marked(events.y_true, events.unit), marked(events.y_pred)
        for place, tally in enumerate(self.tallies):
            keys = (events.by,) if isinstance(tally, Grouped) else ()
            t = None if tally.window is None else events.time
            try:
                tally.update_many(*keys, *sides, w=events.weight, t=t)
            except ClassLimitError:  # Only the first tracker may refuse events.
                self.tallies[place] = tally.clone()
        self._unchecked += len(events)
        if self._unchecked >= CAP_EVERY:
            self._unchecked, self.tallies = 0, list(map(_within_cap, self.tallies))

    def merge(self, other: Self) -> None:
        for theirs in other.tallies:
            if (mine := self._like(theirs)) is None:
                self.tallies.append(copy.copy(theirs))
            else:
                mine.merge(theirs)

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self | None:
        mine, theirs = first.get(cls), second.get(cls)
        return super().merged(first, second) if mine and theirs else copy.deepcopy(mine or theirs)

    def save(self) -> Saved:
        tallies = {f"units{place}": tally for place, tally in enumerate(self.tallies)}
        return Saved(tallies, {"units": len(tallies)})

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        if "units" not in saved.notes:
            return None
        own = cls(spec)
        for place in range(saved.note("units", int, 0)):
            tally = saved.tallies.get(f"units{place}")
            kind = None if tally is None else type(read.pattern(tally))
            if (
                tally is None
                or kind is not Confusion
                or read.group_columns(tally) not in ((), spec.by)
            ):
                raise FormatError("Its counts by unit are damaged. Save it again.")
            own.tallies.append(tally)
        return own

    def windowed(self) -> Iterable[Tally]:
        return self.tallies

    def section(self, peers: Peers, report: Report) -> Section:
        return {}  # The figures of each window read it.


def _within_cap(tally: Tally) -> Tally:
    """Past the cap on cells, the later groups do without intervals."""
    if isinstance(tally, Grouped) and read.cell_count(tally) > MAX_CELLS:
        return convert.with_first_groups(tally, MAX_CELLS // 2)
    return tally
