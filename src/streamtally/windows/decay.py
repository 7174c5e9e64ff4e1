"""Decay: every event counts, the older the less."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, Self

from streamtally._core import Dump, native
from streamtally._errors import InputError, MergeError
from streamtally.windows.base import TimeWindow, whole_number
from streamtally.windows.times import SECOND, Duration, duration_text, length_of


class Decay(TimeWindow):
    """Halves an event's weight every `half_life` of time, or with every `events` later events."""

    _name = "decay"
    _heaviest = 1e140  # Weights are scaled up for a while, and their squares must stay finite.

    def __init__(
        self,
        half_life: Duration | None = None,
        *,
        events: int | None = None,
        max_future: Duration | None = None,
    ) -> None:
        if (half_life is None) == (events is None):
            raise InputError("Give Decay one of the two: Decay('10m') or Decay(events=1000).")
        self._timed = self._uses_time = events is None
        self._ordered = not self._timed
        if self._timed:
            self._half = length_of(half_life, "half_life")
            self._limit_future(max_future, self._half)
        elif max_future is None:
            self._half = whole_number(events, "events", 2**53)
        else:
            raise InputError("Decay(events=) uses no times. Leave max_future out.")

    @property
    def half_life(self) -> float | None:
        """The half-life in seconds, or None if it is in events."""
        return self._half / SECOND if self._timed else None

    @property
    def events(self) -> int | None:
        """The half-life in events, or None if it is in time."""
        return None if self._timed else self._half

    def _shape(self) -> dict[str, int]:
        return {"half_life" if self._timed else "events": self._half}

    @classmethod
    def _from_shape(cls, shape: dict[str, int], max_future: float) -> Self:
        if "events" in shape:
            return cls(events=shape["events"])
        return cls(timedelta(microseconds=shape["half_life"] // 1000), max_future=max_future)

    def _new_store(self, width: int) -> native.Store:
        return native.DecayStore(width, self._half, self._timed)

    def _merge(self, store: native.Store, dump: Dump) -> native.Store:
        if self._timed:
            return super()._merge(store, dump)
        if len(dump.records) == 0:
            return store
        if store.size() == 0:
            return self._restore(store.width, dump)
        raise MergeError(
            f"Cannot merge tallies under {self!r}: their events share no order. "
            "Add their snapshot()s, or decay by time."
        )

    def _accepts(self, dump: Dump) -> bool:
        if dump.clock == native.NO_TIME:
            return super()._accepts(dump)
        if not (super()._accepts(dump) if self._timed else 0 <= dump.clock < 2**62):
            return False
        earliest = int(native.TIME_RANGE[0]) * SECOND // self._half if self._timed else 0
        return len(dump.records) == 0 or earliest <= dump.mark <= dump.clock // self._half

    def _epoch(self, clock: Any) -> Any:
        return clock // self._half if self._timed else 0

    def _halvings(self, t: int, clock: int) -> float:
        return (clock - t) / self._half if self._timed else 0.0

    def __repr__(self) -> str:
        if self._timed:
            return self._call(repr(duration_text(self._half / SECOND)))
        return f"Decay(events={self._half})"

    def __str__(self) -> str:
        length = duration_text(self._half / SECOND) if self._timed else f"{self._half:,} events"
        return f"half-life {length}"
