"""Which periods a history has at each age. Times are minutes since the epoch."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec
import numpy as np

from streamtally._core import Ints
from streamtally._errors import InputError
from streamtally.events.calendar import DAY, DAY_MINUTES, HOUR, MINUTE, Calendar, calendar_of
from streamtally.spec import parse

MINUTES, HOURS, DAYS, INHERITED = range(4)  # the levels. They are saved, so they never change.
ALWAYS = -(2**31)  # before any time that can be counted
_STEPS = (MINUTE, HOUR, DAY)
_MINUTES_KEPT, _HOURS_KEPT = 7 * DAY_MINUTES, 100 * DAY_MINUTES


class Layout(msgspec.Struct, frozen=True):
    """Each level is whole from its horizon on. That is a cut of the next level, and only rises.

    Before the `seam` there is one level, of periods that are aligned to the epoch and last `step`.
    They come from the window of a store that was written before it had a history.
    """

    zone: str
    seam: int = ALWAYS
    step: int = 1
    minutes_from: int = ALWAYS
    hours_from: int = ALWAYS
    days_from: int = ALWAYS  # all before this is past the retention

    @property
    def calendar(self) -> Calendar:
        return calendar_of(self.zone)

    def is_sound(self) -> bool:
        """For one that has been read from a file."""
        try:
            parse.zone(self.zone, "zone")
        except InputError:
            return False
        in_order = ALWAYS <= self.days_from <= self.hours_from <= self.minutes_from < 2**28
        return in_order and self.step > 0

    def horizon(self, level: int) -> int:
        return (self.minutes_from, self.hours_from, self.days_from, self.days_from)[level]

    def period(self, minute: int) -> tuple[int, int]:
        """The start and the end of the shortest period that is kept for this minute."""
        level = (minute < self.minutes_from) + (minute < self.hours_from)
        return self._around(level, minute)

    def _around(self, level: int, minute: int) -> tuple[int, int]:
        if minute < self.seam:
            start = minute - minute % self.step
            return start, min(start + self.step, self.seam)
        start, end = self.calendar.around(_STEPS[level], minute)
        return max(start, self.seam), end

    def rows(self, minutes: Ints) -> Iterator[tuple[int, Ints, Ints]]:
        """For each level: which of these minutes it keeps, and the starts of their periods."""
        for level in (MINUTES, HOURS, DAYS):
            kept = np.flatnonzero(minutes >= max(self.horizon(level), self.seam))
            yield level, kept, self.calendar.floor(_STEPS[level], minutes[kept]).clip(self.seam)
        kept = np.flatnonzero((self.days_from <= minutes) & (minutes < self.seam))
        yield INHERITED, kept, minutes[kept] // self.step * self.step

    def shortest(self, minutes: Ints) -> Ints:
        """The start of the shortest period that is kept for each minute, where there is no seam."""
        starts = minutes.copy()
        for step, horizon in (HOUR, self.minutes_from), (DAY, self.hours_from):
            older = minutes < horizon
            starts[older] = self.calendar.floor(step, minutes[older])
        return starts

    def cover(self, first: int, end: int, level: int = DAYS) -> Iterator[tuple[int, int, int]]:
        """The fewest periods that make up [first, end), as runs: a level, a start and an end."""
        if first < min(end, self.seam):
            yield INHERITED, first, min(end, self.seam)
            first = self.seam
        if first >= end:
            return
        start, after = self._around(level, first)
        inner = first if start == first else after, self._around(level, end)[0]
        if inner[0] >= inner[1]:
            yield from self.cover(first, end, level - 1)
            return
        yield from self.cover(first, inner[0], level - 1)
        yield level, *inner
        yield from self.cover(inner[1], end, level - 1)

    def aged(self, watermark: int, retention: float | None) -> Layout:
        """The layout once time has come to `watermark`. `retention` is in seconds."""
        oldest = ALWAYS if retention is None else watermark - int(retention // 60)
        return self.raised(watermark - _MINUTES_KEPT, watermark - _HOURS_KEPT, oldest)

    def raised(self, minutes: int, hours: int, days: int) -> Layout:
        """With the horizons at the start of the hour or the day that holds each of these."""

        def lifted(now: int, level: int, minute: int) -> int:
            # No data is as old as 1680, and the calendar ends soon before.
            return now if minute < -152e6 else max(now, self._around(level, minute)[0])

        days = lifted(self.days_from, DAYS, days)
        hours = max(days, lifted(self.hours_from, DAYS, hours))
        minutes = max(hours, lifted(self.minutes_from, HOURS, minutes))
        return msgspec.structs.replace(self, minutes_from=minutes, hours_from=hours, days_from=days)
