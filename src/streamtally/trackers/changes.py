"""The changes of settings that a store has accepted."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, Self

import msgspec

from streamtally._errors import show
from streamtally.report import Caution, Report
from streamtally.report.history import SettingChange
from streamtally.report.record import iso
from streamtally.spec import Spec
from streamtally.tallies import read
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.sections import warnings
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker
from streamtally.windows.periods import Periods
from streamtally.windows.times import as_datetime


class Accepted(msgspec.Struct, frozen=True):
    """One changed setting. Times are in nanoseconds."""

    era: int  # of the periods that are written from then on
    time: int
    last_event: int | None
    setting: str
    before: Any
    after: Any
    restarted: bool  # whether the window's counts began again

    def __str__(self) -> str:
        before, after = ("none" if v is None else show(v) for v in (self.before, self.after))
        text = f"`{self.setting}` changed from {before} to {after} at {_second(self.time)}"
        if self.last_event is not None:
            text += f", when the latest event was of {_second(self.last_event)}"
        return text + "."

    def caution(self, consequence: str) -> Caution:
        return Caution(f"{self} {consequence}", f"changed:{self.era}:{self.setting}")

    def record(self) -> SettingChange:
        return SettingChange(
            time=as_datetime(self.time),
            last_event=None if self.last_event is None else as_datetime(self.last_event),
            setting=self.setting,
            before=self.before,
            after=self.after,
        )


def _second(nanos: int) -> str:
    return iso(as_datetime(nanos).replace(microsecond=0))


class ChangeTracker(Tracker):
    def __init__(self, spec: Spec, changes: Iterable[Accepted] = ()) -> None:
        super().__init__(spec)
        self.changes = list(changes)  # oldest first

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return False  # It begins with the first change.

    @classmethod
    def of(cls, peers: Peers) -> list[Accepted]:
        own = peers.get(cls)
        return own.changes if own else []

    def update(self, events: object) -> None:
        pass

    def merge(self, other: Self) -> None:
        both = {(each.time, each.setting): each for each in (*self.changes, *other.changes)}
        self.changes = [both[key] for key in sorted(both)]

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self | None:
        both = cls(first.spec, cls.of(first))
        both.merge(cls(second.spec, cls.of(second)))
        return both if both.changes else None

    def save(self) -> Saved:
        return Saved({}, {"changes": self.changes})

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        changes = saved.note("changes", list[Accepted], [])
        return cls(spec, changes) if changes else None

    def section(self, peers: Peers, report: Report) -> Section:
        return {
            "changes": tuple(change.record() for change in self.changes),
            "warnings": warnings.added(report, lambda: self.in_view(peers)),
        }

    def in_view(self, peers: Peers) -> Iterator[Caution]:
        window, oldest = peers.spec.window, None
        if isinstance(window, Periods):
            oldest = window._kept_from(read.clock(CountTracker.of(peers).first))
        began = max((change.era for change in self.changes if change.restarted), default=0)
        for change in self.changes:
            passed = oldest is not None and (change.last_event or change.time) < oldest
            if change.era >= began and not passed:
                yield change.caution(
                    "These figures count from then on. For earlier events, give `since`."
                    if change.restarted
                    else "These figures may hold events from both sides of the change."
                )
