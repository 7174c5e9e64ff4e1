"""What a report is asked: a range of time, a filter, periods to list, and a baseline."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any, Self

import numpy as np

from streamtally._errors import InputError, show
from streamtally.events import times, values
from streamtally.events.calendar import Calendar, calendar_of
from streamtally.events.paths import fold
from streamtally.spec import Spec
from streamtally.windows.times import length_of

Filter = Mapping[str, tuple[int | str | None, ...]]  # for each column, the values that pass

_DURATION = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(ms|[smhdw])\s*")
_YEAR_OR_MONTH = re.compile(r"\s*(\d{4})(?:-(\d\d))?\s*")
_A_TIME = "a time such as 2026-03-01T09:30, a date, or a duration before the latest event, as 7d"


@dataclass(frozen=True)
class Bound:
    """One end of a range, in nanoseconds: since the epoch or, if `back`, before the last event."""

    nanos: int
    back: bool = False

    def at(self, latest: int) -> int:
        return latest - self.nanos if self.back else self.nanos


@dataclass(frozen=True)
class Baseline:
    """What a range is set against. One of the three is given."""

    earlier_by: int | None = None  # nanoseconds
    fixed: tuple[Bound, Bound] | None = None
    path: str | None = None


@dataclass(frozen=True)
class Question:
    since: Bound | None = None
    until: Bound | None = None
    every: str | None = None
    where: Filter = field(default_factory=dict)
    baseline: Baseline | None = None
    zone: str = "UTC"

    @classmethod
    def of(cls, spec: Spec) -> Self:
        """Raises for a bound or a filter that cannot be read."""
        since, until = (_bound(getattr(spec, name), name, spec) for name in ("since", "until"))
        if since and until and since.back == until.back and since.at(0) >= until.at(0):
            raise InputError(
                f"`since` {show(spec.since)} is not before `until` {show(spec.until)}, so the "
                "range is empty. Give an earlier `since`, or a later `until`."
            )
        where: dict[str, Any] = {}
        for column, value in spec.where:
            if isinstance(meant := values.group(value), values.Fault):
                raise InputError(f"`where` has too long a value for {show(column)}. Shorten it.")
            # Column names are matched whatever their case, as everywhere.
            name = next((n for n in (*spec.by, *where) if fold(n) == fold(column)), column)
            name = column if column in spec.by else name
            where[name] = tuple(dict.fromkeys((*where.get(name, ()), meant)))
        return cls(since, until, spec.every, where, _baseline(spec), spec.zone)

    @property
    def calendar(self) -> Calendar:
        return calendar_of(self.zone)

    @property
    def has_range(self) -> bool:
        """Whether the answer covers a range of time, whatever the window."""
        return bool(self.since or self.until or self.every)

    @property
    def needs_times(self) -> bool:
        return self.has_range or bool(self.baseline and not self.baseline.path)

    @property
    def counts_back(self) -> bool:
        """Whether the answer depends on the time of the latest event."""
        fixed = (self.baseline and self.baseline.fixed) or ()
        repeats = bool(self.baseline and self.baseline.earlier_by) and self.until is None
        return repeats or any(bound and bound.back for bound in (self.since, self.until, *fixed))

    def __bool__(self) -> bool:
        return bool(self.has_range or self.where or self.baseline)


def _bound(value: Any, name: str, spec: Spec) -> Bound | None:
    if value is None:
        return None
    if _is_duration(value):
        try:
            return Bound(length_of(value, name), back=True)
        except InputError:
            pass
    elif (nanos := _time(value, spec)) is values.Fault.AMBIGUOUS:
        raise InputError(
            f"`{name}` {show(value)} could have the day or the month first. Write it as "
            "2026-03-01, or give `date_order`."
        )
    elif isinstance(nanos, int):
        return Bound(nanos)
    raise InputError(f"`{name}` cannot be {show(value)}. Give {_A_TIME}.")


def _is_duration(value: Any) -> bool:
    return bool(
        isinstance(value, timedelta | np.timedelta64)
        or (isinstance(value, str) and _DURATION.fullmatch(value))
    )


def _time(value: Any, spec: Spec) -> int | values.Fault:
    text = value.isoformat() if isinstance(value, date) else values.spell(value)
    if short := _YEAR_OR_MONTH.fullmatch(text):
        text = f"{short[1]}-{short[2] or '01'}-01"
    elif isinstance(amount := values.number(text), float) and 0 < abs(amount) < 1e7:
        return values.Fault.BAD  # 7 is a duration that lacks its unit, not a second of 1970.
    return times.time(text, times.TimeStyle.of([text], spec.date_order, spec.zone))


def _baseline(spec: Spec) -> Baseline | None:
    if (given := spec.baseline) is None:
        return None
    if _is_duration(given):
        bound = _bound(given, "baseline", spec)
        return Baseline(earlier_by=bound.nanos if bound else None)
    ends = given if isinstance(given, tuple) else given.split("/")
    if isinstance(given, tuple) or (
        len(ends) == 2
        and all(_is_duration(end) or isinstance(_time(end, spec), int) for end in ends)
    ):
        start, end = (_bound(each, "baseline", spec) for each in ends)
        if start and end and (start.back != end.back or start.at(0) < end.at(0)):
            return Baseline(fixed=(start, end))
        raise InputError(f"`baseline` {show(given)} is an empty range. Give START/END, in order.")
    return Baseline(path=given)
