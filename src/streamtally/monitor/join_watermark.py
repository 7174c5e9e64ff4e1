"""The event time up to which both sources of a running join are taken to be complete."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamtally.monitor.run import Input
from streamtally.sources.source import Place

IDLE_SECONDS = 10.0


@dataclass
class Clock:
    """The event time of one partition of one side."""

    latest: int | None = None
    # The earliest time in its last batch, so that rows out of order hold expiry back.
    reached: int | None = None
    heard: float = field(default_factory=time.monotonic)

    @property
    def rows(self) -> int:
        return 1  # Never 0, or its checkpoint would count as blank and could be dropped.

    @property
    def quiet(self) -> bool:
        return time.monotonic() - self.heard > IDLE_SECONDS

    def hear(self, times: NDArray[np.int64]) -> None:
        """Takes the times of a batch's usable rows. A heartbeat is not one of them."""
        self.reached, latest = int(times.min()), int(times.max())
        self.latest = latest if self.latest is None else max(self.latest, latest)
        self.heard = time.monotonic()

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode((self.latest, self.reached))

    @classmethod
    def from_bytes(cls, data: bytes) -> Clock:
        return cls(*msgspec.msgpack.decode(data, type=tuple[int | None, int | None]))


class _Look(NamedTuple):
    """One partition, as it was at the last checkpoint."""

    side: Input
    place: Place
    clock: Clock
    quiet: bool
    end: int | None  # of a quiet partition of a topic

    @property
    def was_idle(self) -> bool:
        """Whether all that it held then has been read since, and had no usable row."""
        partitions = self.side.partitions
        if not self.quiet or partitions.states[self.place].heard != self.clock.heard:
            return False
        cursor = partitions.cursors[self.place]
        return cursor.at_end if self.end is None else max(cursor.offset, 0) >= self.end


class Watermark:
    """The event time of the slowest partition that is not idle, or the latest if all are idle.

    Silence alone does not make a partition idle: this process may have been frozen, or cut off from
    the broker. Nor can it wait for a lag of 0, which steady heartbeats may prevent. So each
    checkpoint notes the end offsets of the quiet partitions. At the next, a partition is idle if it
    has been read up to that offset and had no usable row.
    """

    def __init__(self, sides: Sequence[Input]) -> None:
        self._sides = sides
        self._looks: list[_Look] = []

    def now(self) -> int | None:
        """The watermark, or None while a partition that is not idle has had no row."""
        clocks = [pair for side in self._sides for pair in clocks_of(side)]
        if all(side.source.finished for side in self._sides):
            return _slowest(clocks)
        if all(side.source.unordered for side in self._sides):
            return None
        with_all = _slowest([(clock, False) for clock, _ in clocks])
        earlier = _slowest([(look.clock, look.was_idle) for look in self._looks])
        return max((t for t in (with_all, earlier) if t is not None), default=None)

    def waits_since(self, watermark: int) -> float:
        """The monotonic time of the oldest rows that hold it back; infinite if none do.

        Call it between `now` and `look`.
        """
        clocks = [clock for side in self._sides for clock, _ in clocks_of(side)]
        if all(clock.latest is None or clock.latest <= watermark for clock in clocks):
            return math.inf
        busy = [look.clock.heard for look in self._looks if not look.was_idle]
        return min(busy or [clock.heard for clock in clocks if not self._looks], default=math.inf)

    def look(self) -> None:
        """Call it at each checkpoint, after `now`. In an outage it raises OutageError."""
        self._looks, looks = [], []
        for side in self._sides:
            clocks = side.partitions.states
            quiet = {place for place, clock in clocks.items() if clock.quiet}
            ends = side.source.ends() if quiet else {}
            looks += [
                _Look(side, place, replace(clock), place in quiet, ends.get(place))
                for place, clock in clocks.items()
            ]
        self._looks = looks

    def doubt_silence(self) -> None:
        """Restarts the idle timers after an outage, since producers need time to come back too."""
        for side in self._sides:
            for clock in side.partitions.states.values():
                clock.heard = time.monotonic()


def _slowest(clocks: list[tuple[Clock, bool]]) -> int | None:
    """The time of the slowest partition that is not idle. Each clock comes with its idleness."""
    busy = [clock.reached for clock, idle in clocks if not idle]
    if None in busy:
        return None
    seen = [clock.latest for clock, _ in clocks if clock.latest is not None]
    return min((t for t in busy if t is not None), default=max(seen, default=None))


def clocks_of(side: Input) -> list[tuple[Clock, bool]]:
    """Each partition's clock, with whether the partition has been read to its end."""
    source, partitions = side
    # A topic's partition that was at its end may have had new messages fetched since.
    fetched = source.lag if source.lag_unit == "messages" else lambda place: None
    return [
        (partitions.states[place], (cursor.at_end or source.finished) and not fetched(place))
        for place, cursor in partitions.cursors.items()
    ]
