"""The saved record of open incidents, and of notices that are not yet delivered."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Sequence, Set
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple
from urllib.parse import urlencode

import msgspec

from streamtally._errors import FormatError
from streamtally.report.notice import SILENCE, Notice
from streamtally.tallies import read
from streamtally.tallies.state import Key
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.alerts.records import Firing
from streamtally.trackers.alerts.tracker import AlertTracker
from streamtally.trackers.outcomes import TRIALS
from streamtally.trackers.shard import Shard
from streamtally.trackers.slices.tracker import SliceTracker

MAX_WAITING = 10_000
_LEVEL = 0.999  # so high since a group that has come back is looked at again and again
_LEAD_IN = timedelta(hours=1)
_GONE = "The group has fallen silent, while the rest of the stream goes on."
_DROPPED = "The rule is no longer watched, or its counts began again."


class Alarms(NamedTuple):
    """A stream's alerts as they were last checkpointed."""

    detectors: Sequence[Detector]
    events: int
    silent_since: float | None  # in epoch seconds, if it has been silent for too long
    whole: Callable[[], Shard]  # gives its counts, which may be costly

    def dormant(self) -> Set[Key]:
        whole = self.whole()
        return tracker.dormant(whole) if (tracker := whole.get(AlertTracker)) else frozenset()

    def low_value(self, detector: Detector, key: Key) -> float | None:
        """A group's metric in view, if that is below its floor beyond doubt."""
        whole, floor = self.whole(), detector.floor_of(key)
        parts = whole.counts.parts(whole)
        own = [each for each in parts.keys if list(map(str, each)) == list(map(str, key))]
        if not own or floor is None:
            return None
        tally: Any = (group := parts.group(own[0])).predictions
        average: dict[str, Any] = {"average": "macro"} if detector.macro else {}
        if not detector.macro and detector.metric != "accuracy":
            positive = str(1 if detector.pos_label is None else detector.pos_label)
            labels = [label for label in read.known_labels(tally) if str(label) == positive]
            if not labels:
                return None
            average = {"pos_label": labels[0]}
        high = (group.buckets() or tally).interval(detector.metric, _LEVEL, **average)[1]
        return getattr(tally, detector.metric)(**average) if high < floor else None

    def slices(self, detector: Detector, key: Any) -> list[dict[str, Any]]:
        """The first three bad slices in view by the rule's metric, within any group `key`."""
        if (tracker := (whole := self.whole()).get(SliceTracker)) is None:
            return []
        from streamtally.trackers.slices import bad

        tables = tracker.tables(whole).where({name: (v,) for name, v in (key or {}).items()})
        metric = detector.metric if detector.metric in TRIALS and not detector.macro else "accuracy"
        return [each.to_dict() for each in bad.slices(tables, metric)[:3]] if tables else []

    def firings(self) -> dict[str, tuple[Detector, Firing]]:
        """Every firing, under a name that is the same in every process."""
        return {
            f"{detector.rule} {firing.key!r} {firing.event}": (detector, firing)
            for detector in self.detectors
            for firing in detector.firings
        }


class Sender(NamedTuple):
    name: str
    link: str | None  # the page's address
    has_history: bool

    def url(self, since: datetime, key: dict[str, Any] | None) -> str | None:
        """The page of this monitor and group, from a while before the incident."""
        query = [("monitor", self.name)]
        query += [("since", f"{since - _LEAD_IN:%Y-%m-%dT%H:%M}Z")] * self.has_history
        query += [("where", f"{c}={'' if v is None else v}") for c, v in (key or {}).items()]
        return self.link and f"{self.link}/?{urlencode(query)}"


class Waiting(msgspec.Struct):
    notice: Notice
    taken_by: list[str] = []


class Ledger(msgspec.Struct):
    """Saved in the store as JSON, so only add fields, each with a default."""

    salt: str = msgspec.field(default_factory=lambda: os.urandom(8).hex())
    open: dict[str, Notice] = {}  # by the name of their firing
    waiting: list[Waiting] = []
    silent_at: int = 0  # the stream's events when it last fell silent
    ended: dict[str, int] = {}  # times each open firing went dormant; a return is a new incident

    @classmethod
    def from_bytes(cls, data: bytes) -> Ledger:
        try:
            return msgspec.json.decode(data, type=cls) if data else cls()
        except msgspec.DecodeError:
            raise FormatError("The saved notices are damaged. Restore a copy.") from None

    def to_bytes(self) -> bytes:
        return msgspec.json.encode(self)

    def name(self, *parts: object, length: int = 16) -> str:
        """A short salted hash, so that the store does not give away a receiver's address."""
        return hashlib.sha256(repr((self.salt, *parts)).encode()).hexdigest()[:length]

    def update(
        self, monitor: Sender, alarms: Alarms, is_news: Callable[[str, Firing], bool]
    ) -> None:
        """Adds a notice for each incident that has begun or ended.

        `is_news` says whether a firing that has no open incident should get one.
        """
        found = alarms.firings()
        going = [firing for _, firing in found.values() if firing.resolved_event is None]
        dormant = alarms.dormant() if any(firing.key for firing in going) else frozenset()
        for name in [name for name in self.open if name != SILENCE]:
            if name not in found:
                self._end(name, _DROPPED)
            elif found[name][1].resolved_event is not None:
                self._end(name, None, found.pop(name)[1].resolved_time)
            elif found[name][1].key in dormant:
                self._end(name, _GONE)
                self.ended[name] = self.ended.get(name, 0) + 1
        self.ended = {name: times for name, times in self.ended.items() if name in found}
        for name, (detector, firing) in found.items():
            if name in self.open or firing.key in dormant or not is_news(name, firing):
                continue
            value: float | None = firing.value
            if name in self.ended and firing.key:  # It has come back, and may have been mended.
                value = alarms.low_value(detector, firing.key)
                if value is None:
                    continue
            key = firing.key and dict(zip(detector.by, firing.key, strict=True))
            notice = self._first(monitor, name, detector.rule, firing.time, key)
            notice = msgspec.structs.replace(
                notice,
                value=value,
                floor=detector.floor_of(firing.key),
                slices=alarms.slices(detector, key),
            )
            self._begin(name, notice)
            if firing.resolved_event is not None:
                self._end(name, None, firing.resolved_time)
        self._note_silence(monitor, alarms)

    def _note_silence(self, monitor: Sender, alarms: Alarms) -> None:
        silent = alarms.silent_since is not None
        if SILENCE in self.open and alarms.events != self.silent_at and not silent:
            self._end(SILENCE, None)
        elif SILENCE not in self.open and silent:
            name = f"{SILENCE} {alarms.events}"
            self._begin(SILENCE, self._first(monitor, name, SILENCE, alarms.silent_since))
        if silent:
            self.silent_at = alarms.events

    def _first(
        self, monitor: Sender, name: str, rule: str, at: float | None, key: Any = None
    ) -> Notice:
        incident, since = self.name(name, self.ended.get(name, 0)), _moment(at)
        return Notice(
            id=f"{incident}-firing",
            incident=incident,
            status="firing",
            monitor=monitor.name,
            url=monitor.url(since, key),
            rule=rule,
            key=key,
            value=None,
            time=since,
            since=since,
        )

    def _begin(self, name: str, notice: Notice) -> None:
        self.open[name] = notice
        self.waiting.append(Waiting(notice))

    def _end(self, name: str, cause: str | None, at: float | None = None) -> None:
        first = self.open.pop(name)
        last = {"id": f"{first.incident}-resolved", "time": max(_moment(at), first.since)}
        notice = msgspec.structs.replace(first, status="resolved", cause=cause, **last)
        self.waiting.append(Waiting(notice))

    def keep_within_limit(self) -> int:
        """Past the limit, drops the oldest notices of ended incidents. Returns how many."""
        going = {notice.id for notice in self.open.values()}
        over = [own.notice.id for own in self.waiting if own.notice.id not in going]
        dropped = set(over[: max(len(over) - MAX_WAITING, 0)])
        self.waiting = [own for own in self.waiting if own.notice.id not in dropped]
        return len(dropped)


def _moment(seconds: float | None) -> datetime:
    """The time as a datetime. A missing or future time becomes now."""
    now = time.time()
    return datetime.fromtimestamp(now if seconds is None else min(seconds, now), UTC)
