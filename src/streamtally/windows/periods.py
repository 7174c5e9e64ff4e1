"""Sliding and Tumbling: time cut into periods that are aligned to the Unix epoch."""

from __future__ import annotations

import math
from datetime import datetime, timedelta
from typing import Any, Self

from streamtally._core import Dump, native
from streamtally._errors import InputError, show
from streamtally.windows.base import TimeWindow, whole_number
from streamtally.windows.times import (
    SECOND,
    Duration,
    as_datetime,
    duration_text,
    length_of,
    seconds_in,
)

MAX_PERIODS = 1_000_000


class Periods(TimeWindow):
    """Keeps the latest `kept` periods. The latest `shown` are in view, and last `span` in all."""

    def __init__(self, span: int, shown: int, kept: int, max_future: Duration | None) -> None:
        self._span, self._shown, self._kept = span, shown, kept
        # A period lasts `_length / _parts` nanoseconds: a sixtieth of a second is no whole number.
        common = math.gcd(span, shown)
        self._length, self._parts = span // common, shown // common
        self._limit_future(max_future, span)

    def _new_store(self, width: int) -> native.Store:
        return native.PeriodStore(width, self._length, self._parts, self._shown, self._kept)

    def _accepts(self, dump: Dump) -> bool:
        return super()._accepts(dump) and dump.mark == 0

    def _epoch(self, clock: Any) -> Any:
        whole, rest = divmod(clock, self._length)
        return whole * self._parts + rest * self._parts // self._length

    def _keeps(self, t: Any, clock: Any) -> Any:
        return self._epoch(t) > self._epoch(clock) - self._kept

    def _start(self, period: int) -> datetime:
        return as_datetime(self._begins(period))

    def _begins(self, period: int) -> int:
        return -(-period * self._length // self._parts)

    def _in_view(self, clock: int) -> tuple[int, int]:
        """The start and the end of what is in view at this time, in nanoseconds."""
        after = self._epoch(clock) + 1
        return self._begins(after - self._shown), self._begins(after)

    def _kept_from(self, clock: int) -> int:
        return self._begins(self._epoch(clock) + 1 - self._kept)


class Sliding(Periods):
    """The last `span` of time, moving in whole steps: by default a sixtieth of the span.

    The step that holds the clock is in view, with as many before it as fill the span.
    """

    _name = "sliding"

    def __init__(
        self, span: Duration, step: Duration | None = None, *, max_future: Duration | None = None
    ) -> None:
        length, steps = length_of(span, "span"), 60
        if step is not None:
            length_of(step, "step")
            ratio = seconds_in(span, "span") / seconds_in(step, "step")
            steps = round(ratio)
            if abs(ratio - steps) > 1e-12 * ratio or (
                length * steps // math.gcd(length, steps) ** 2 >= 2**62
            ):
                raise InputError(
                    f"step={show(step)} does not divide span={show(span)}. "
                    "Choose a step that fits the span a whole number of times."
                )
            if steps > MAX_PERIODS:
                raise InputError(
                    f"span={show(span)} holds {steps:,} steps of {show(step)}, and the limit is "
                    f"{MAX_PERIODS:,}. Choose a longer step."
                )
        super().__init__(length, steps, steps, max_future)

    @property
    def span(self) -> float:
        """The span in seconds."""
        return self._span / SECOND

    @property
    def step(self) -> float:
        """The step in seconds."""
        return self.span / self._shown

    def _shape(self) -> dict[str, int]:
        return {"span": self._span, "steps": self._shown}

    @classmethod
    def _from_shape(cls, shape: dict[str, int], max_future: float) -> Self:
        span = timedelta(microseconds=shape["span"] // 1000)
        steps = whole_number(shape["steps"], "steps", MAX_PERIODS)
        step = None if steps == 60 else span.total_seconds() / steps
        return cls(span, step, max_future=max_future)

    def __repr__(self) -> str:
        step = [] if self._shown == 60 else [f"step={duration_text(self.step)!r}"]
        return self._call(repr(duration_text(self.span)), *step)

    def __str__(self) -> str:
        return f"sliding {duration_text(self.span)} in steps of {duration_text(self.step)}"


class Tumbling(Periods):
    """The period of length `size` that holds the clock. `history()` has the last `keep`."""

    _name = "tumbling"

    def __init__(
        self, size: Duration, keep: int = 1000, *, max_future: Duration | None = None
    ) -> None:
        kept = whole_number(keep, "keep", MAX_PERIODS)
        super().__init__(length_of(size, "size"), 1, kept, max_future)

    @property
    def size(self) -> float:
        """The length of a period in seconds."""
        return self._span / SECOND

    @property
    def keep(self) -> int:
        """How many periods are kept, the current one among them."""
        return self._kept

    def _shape(self) -> dict[str, int]:
        return {"size": self._span, "keep": self._kept}

    @classmethod
    def _from_shape(cls, shape: dict[str, int], max_future: float) -> Self:
        size = timedelta(microseconds=shape["size"] // 1000)
        return cls(size, shape["keep"], max_future=max_future)

    def __repr__(self) -> str:
        keep = [] if self._kept == 1000 else [f"keep={self._kept}"]
        return self._call(repr(duration_text(self.size)), *keep)

    def __str__(self) -> str:
        return f"tumbling {duration_text(self.size)}, keeping {self._kept:,}"
