"""What every window does, and what the time windows share."""

from __future__ import annotations

import math
import numbers
import time
from typing import Any, ClassVar, Self

from streamtally._core import Dump, native
from streamtally._errors import InputError, show
from streamtally.windows import times

_NO_LIMIT = 2**63 - 1


class Window:
    """A rule for which events still count. It holds no counts, so tallies can share one."""

    _name: ClassVar[str]
    _timed = False  # events need a time, and there is a clock
    _ordered = False  # whether an event counts depends on its order of arrival
    _uses_time = False  # times are kept if given: also true of Last, which merges by them
    _max_future = math.inf
    _heaviest = 1e300  # the largest weight allowed, so that sums stay finite

    def _shape(self) -> dict[str, int]:
        """The settings that decide the counts, with durations in nanoseconds."""
        return {}

    @classmethod
    def _from_shape(cls, shape: dict[str, int], max_future: float) -> Self:
        return cls(**shape)

    def _new_store(self, width: int) -> native.Store:
        return native.Store(width)

    def _restore(self, width: int, dump: Dump) -> native.Store:
        return Window._merge(self, self._new_store(width), dump)

    def _merge(self, store: native.Store, dump: Dump) -> native.Store:
        """A store with the counts of both arguments. It may be `store` itself, changed."""
        store.advance(dump.clock)
        store.load(dump.records, dump.mark)
        store.too_old += dump.too_old
        return store

    def _accepts(self, dump: Dump) -> bool:
        """Whether a saved store's clock and mark (see docs/format.md) are possible here."""
        return dump.clock == native.NO_TIME and dump.mark == 0

    def _epoch(self, clock: Any) -> Any:
        """The number of the period or half-life at `clock`. Groups expire only when it changes."""
        return 0

    def _keeps(self, t: Any, clock: Any) -> Any:
        """Whether an event at `t` is kept, rather than too old, under this clock."""
        return True

    def _halvings(self, t: int, clock: int) -> float:
        """How often the weight of an event at `t` has halved by this clock."""
        return 0.0

    def _nanos(self, t: object) -> int:
        return times.nanos(t)

    def _horizon(self) -> int:
        """The latest time that is accepted now."""
        if self._max_future > times.LONGEST:
            return _NO_LIMIT
        return time.time_ns() + round(self._max_future * times.SECOND)

    def _check_future(self, t: int, where: str = "") -> None:
        if t > self._horizon():
            ahead = times.duration_text(round((t - time.time_ns()) / times.SECOND, 1))
            raise InputError(
                f"The time {times.as_datetime(t).isoformat()}{where} is {ahead} in the future, "
                f"past max_future ({times.duration_text(self._max_future)}), and would empty the "
                "window. Check the sender's clock, its time zone (none means UTC) and the unit "
                "(seconds), or raise max_future."
            )

    def _same_counts(self, other: Window) -> bool:
        return (self._name, self._shape()) == (other._name, other._shape())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Window):
            return NotImplemented
        return self._same_counts(other) and self._max_future == other._max_future

    def __hash__(self) -> int:
        return hash((self._name, *self._shape().values()))


class AllTime(Window):
    """What `window=None` means."""

    _name = "all"

    def __repr__(self) -> str:
        return "None"

    def __str__(self) -> str:
        return "no window"


class TimeWindow(Window):
    _timed = _uses_time = True
    _usual_future = math.inf

    def _limit_future(self, max_future: times.Duration | None, length: int) -> None:
        """Set `max_future`: by default a tenth of `length` (nanoseconds), within 1 s to 5 min."""
        self._max_future = self._usual_future = min(max(length / times.SECOND / 10, 1.0), 300.0)
        if max_future is not None:
            self._max_future = times.seconds_in(max_future, "max_future")
            if not self._max_future >= 0:
                raise InputError(
                    f"max_future={show(max_future)} is out of range. "
                    "Give a duration of 0 or more, or math.inf for no limit."
                )

    @property
    def max_future(self) -> float:
        """How many seconds ahead of the wall clock a time may be."""
        return self._max_future

    def _accepts(self, dump: Dump) -> bool:
        if dump.clock == native.NO_TIME:
            return len(dump.records) == 0 and dump.mark == 0
        earliest, latest = native.TIME_RANGE
        return earliest <= dump.clock // times.SECOND <= latest

    def _call(self, *arguments: str) -> str:
        """The constructor call that `repr` shows, with `max_future` unless it is the default."""
        if self._max_future != self._usual_future:
            arguments += (f"max_future={self._max_future}",)
        return f"{type(self).__name__}({', '.join(arguments)})"


def whole_number(value: Any, name: str, most: int) -> int:
    """A setting that counts something, from 1 to `most`."""
    usable = isinstance(value, int | numbers.Real) and not isinstance(value, bool)
    if usable and 1 <= value <= most and value == int(value):
        return int(value)
    raise InputError(f"{name}={show(value)} is out of range. Give a whole number, 1 to {most:,}.")
