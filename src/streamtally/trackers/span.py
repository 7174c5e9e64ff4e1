"""The times of the first and the latest event."""

from __future__ import annotations

import copy
import time
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Ints, native, packed
from streamtally.events.prepare import Events
from streamtally.report import Report
from streamtally.spec import Spec
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker
from streamtally.windows.times import SECOND, as_datetime

NO_TIME = np.iinfo(np.int64).min  # NaT, which stands for a message's missing timestamp
_CLOCK_SKEW = 300 * SECOND


def nanos_of(times: NDArray[np.datetime64]) -> Ints:
    return times.astype("M8[ns]", copy=False).view(np.int64)


def latest_credible() -> int:
    """Any later time is from the future: it enters no period, and moves no watermark."""
    return time.time_ns() + _CLOCK_SKEW


class SpanTracker(Tracker):
    """Times are in nanoseconds. Those from the future are left out."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.first: int | None = None
        self.last: int | None = None
        self.whole = True  # whether it has seen all the events of its shard

    def update(self, events: Events) -> None:
        self.note(events.time)

    def note(self, times: NDArray[np.datetime64] | None) -> None:
        if times is not None and len(nanos := nanos_of(times)):
            (first, last), limit = native.span_of(packed(nanos)), latest_credible()
            if first == NO_TIME or last > limit:
                self.note(times[(nanos != NO_TIME) & (nanos <= limit)])
            else:
                self.widen(first, last)

    def widen(self, first: int | None, last: int | None) -> None:
        if first is not None and last is not None:
            self.first = first if self.first is None else min(first, self.first)
            self.last = last if self.last is None else max(last, self.last)

    def merge(self, other: Self) -> None:
        self.widen(other.first, other.last)
        self.whole = self.whole and other.whole

    @classmethod
    def of(cls, peers: Peers) -> Self:
        """The shard's own, or else one that knows of no event."""
        if (own := peers.get(cls)) is None:
            own = cls(peers.spec)
            own.whole = not peers.events
        return own

    @classmethod
    def resumed(cls, peers: Peers) -> Self:
        return cls.of(peers)

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self:
        both = copy.copy(cls.of(first))
        both.merge(cls.of(second))
        return both

    def save(self) -> Saved:
        return Saved({}, {} if self.last is None else {"span": [self.first, self.last, self.whole]})

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        if "span" not in saved.notes:
            return None
        own = cls(spec)
        own.first, own.last, own.whole = saved.note("span", tuple[int, int, bool], (0, 0, True))
        return own

    def section(self, peers: Peers, report: Report) -> Section:
        if self.first is None or self.last is None:
            return {}
        first = as_datetime(self.first) if self.whole else None
        return {"first_event": first, "last_event": as_datetime(self.last)}
