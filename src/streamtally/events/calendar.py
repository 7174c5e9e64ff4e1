"""Where a time zone's minutes, hours, days, weeks, months and years begin.

A period's start is a whole minute since the Unix epoch. Its length is a `step`, spelled as the
setting `every` keeps it: "15m", "1h", "day", "week", "month" or "year".
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import Any

import numpy as np

from streamtally._core import Ints, native, packed
from streamtally.tallies.coded import Coded

MINUTE_NANOS = 60 * 10**9
DAY_MINUTES = 1440
MINUTE, HOUR, DAY = "1m", "1h", "day"
_LONGER = {"week": 7, "month": 28, "year": 365}  # the fewest days in each
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_ONE_DAY = timedelta(days=1)


@cache
def minutes_in(step: str) -> int:
    """The usual length of a step; for a month or a year, the shortest."""
    if step == DAY or step in _LONGER:
        return DAY_MINUTES * _LONGER.get(step, 1)
    return int(step[:-1]) * (60 if step.endswith("h") else 1)


def as_time(minute: int) -> datetime:
    return _EPOCH + timedelta(minutes=minute)


def coded_starts(starts: Ints) -> Coded:
    codes, firsts = native.factorize_bits(starts.view(np.uint64))
    return Coded(codes, starts[firsts].tolist())


@cache
def calendar_of(zone: str) -> Calendar:
    return Calendar(zone)


class Calendar:
    """Steps that divide an hour go by elapsed time, so an hour that repeats is two periods.

    Longer ones go by the wall clock, so a day may last 23 or 25 hours.
    """

    def __init__(self, zone: str) -> None:
        self.name = zone
        self.zone: tzinfo = UTC
        if zone != "UTC":
            from zoneinfo import ZoneInfo

            self.zone = ZoneInfo(zone)
        self._cuts_of = lru_cache(4096)(self._cuts_of_day)

    def around(self, step: str, minute: int) -> tuple[int, int]:
        """The start and the end of the period that holds this minute."""
        if self._has_fixed_length(step):
            start = minute - minute % minutes_in(step)
            return start, start + minutes_in(step)
        day = (as_time(minute).astimezone(self.zone) - _ONE_DAY).date()
        while self._cuts_of(DAY, day)[1] <= minute:
            day += _ONE_DAY
        if step in _LONGER:
            first, after = _dates_around(step, day)
            return self._at(first), self._at(after)
        cuts = self._cuts_of(step, day)
        place = bisect_right(cuts, minute)
        return cuts[place - 1], cuts[place]

    def periods(self, step: str, first: int, end: int) -> Iterator[tuple[int, int]]:
        """Each period that overlaps the minutes [first, end), oldest first."""
        while first < end:
            period = self.around(step, first)
            yield period
            first = period[1]

    def floor(self, step: str, minutes: Ints) -> Ints:
        """The start of each minute's period."""
        if step == MINUTE or not len(minutes):
            return minutes
        if self._has_fixed_length(step):
            return minutes // minutes_in(step) * minutes_in(step)
        first, last = int(minutes.min()), int(minutes.max())
        if 50 * (last - first) < minutes_in(step) * max(len(minutes), 1000):
            starts = [start for start, _ in self.periods(step, first, last + 1)]
        else:  # Most periods are empty, so step from one that is in use to the next.
            used, starts, place = np.unique(minutes), [], 0
            while place < len(used):
                start, end = self.around(step, int(used[place]))
                starts.append(start)
                place = int(used.searchsorted(end))
        cuts = np.array(starts, np.int64)
        return cuts[cuts.searchsorted(minutes, "right") - 1]

    def periods_of(self, step: str, nanos: Ints) -> Coded:
        """The start of each time's period. There must be some times."""
        nanos = packed(nanos)
        first, last = (end // MINUTE_NANOS for end in native.span_of(nanos))
        if 50 * (last - first) > minutes_in(step) * len(nanos):  # too many periods to list
            return coded_starts(self.floor(step, nanos // MINUTE_NANOS))
        starts = [start for start, _ in self.periods(step, first, last + 1)]
        cuts = np.array(starts[1:], np.int64) * MINUTE_NANOS
        return Coded(native.place_times(nanos, cuts), starts)

    def from_wall_clock(self, nanos: Any) -> Any:
        """The instants at which the zone's clocks show these times, given as if they were UTC.

        A time that they show twice is the first of the two. Takes an int or an array.
        """
        if self.zone is UTC:
            return nanos
        if isinstance(nanos, int):
            return nanos - self._offset(nanos // MINUTE_NANOS)
        minutes = nanos // MINUTE_NANOS
        days, places = np.unique(minutes // DAY_MINUTES * DAY_MINUTES, return_inverse=True)
        at_start, at_end = (self._offsets(days + minute) for minute in (0, DAY_MINUTES - 1))
        offsets, changing = at_start[places], (at_start != at_end)[places]
        odd, places = np.unique(minutes[changing], return_inverse=True)
        offsets[changing] = self._offsets(odd)[places]
        return nanos - offsets

    def _offsets(self, wall_minutes: Ints) -> Ints:
        return np.array(list(map(self._offset, wall_minutes.tolist())), np.int64)

    def _offset(self, wall_minute: int) -> int:
        offset = self.zone.utcoffset(as_time(wall_minute).replace(tzinfo=None))
        return round((offset or timedelta()).total_seconds()) * 10**9

    def _has_fixed_length(self, step: str) -> bool:
        return step == MINUTE or (self.zone is UTC and step not in _LONGER)

    def _at(self, day: date, minute: int = 0) -> int:
        wall = (day - _EPOCH.date()).days * DAY_MINUTES + minute
        return wall - self._offset(wall) // MINUTE_NANOS

    def _cuts_of_day(self, step: str, day: date) -> list[int]:
        """The starts of the day's periods, and then its end."""
        first, end, length = self._at(day), self._at(day + _ONE_DAY), minutes_in(step)
        if 60 % length == 0:
            return [*range(first, end, length), end]
        inner = {self._at(day, minute) for minute in range(length, DAY_MINUTES, length)}
        return [first, *sorted(cut for cut in inner if first < cut < end), end]


def _dates_around(step: str, day: date) -> tuple[date, date]:
    if step == "week":
        monday = day - timedelta(days=day.weekday())
        return monday, monday + timedelta(days=7)
    if step == "year":
        return date(day.year, 1, 1), date(day.year + 1, 1, 1)
    return day.replace(day=1), date(day.year + day.month // 12, day.month % 12 + 1, 1)
