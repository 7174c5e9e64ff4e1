"""Times and durations, as users give them and as integer nanoseconds."""

from __future__ import annotations

import math
import numbers
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Ints, native, packed
from streamtally._errors import InputError, show

Duration: TypeAlias = float | str | timedelta | np.timedelta64
Time: TypeAlias = float | datetime | np.datetime64

SECOND = 10**9
LONGEST = 4 * 10**9  # seconds; about 126 years, so that a time less a duration fits 64 bits
_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_DURATION = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(ms|[smhdw]|)\s*")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def seconds_in(duration: object, name: str) -> float:
    """A duration in seconds, of any sign or size."""
    if isinstance(duration, timedelta):
        return duration.total_seconds()
    if isinstance(duration, np.timedelta64):
        if np.datetime_data(duration.dtype)[0] not in ("Y", "M", "generic"):
            return float(duration / np.timedelta64(1, "s"))
    elif isinstance(duration, str):
        if match := _DURATION.fullmatch(duration):
            return float(match[1]) * _UNITS[match[2] or "s"]
    elif isinstance(duration, numbers.Real) and not isinstance(duration, bool):
        return as_float(duration)
    raise InputError(
        f"{name}={show(duration)} is not a duration. "
        "Give seconds, a timedelta, or text such as '90s', '15m', '1h' or '7d'."
    )


def as_float(number: Any) -> float:
    """`float(number)`, but infinite where that would overflow."""
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf
    except ValueError:  # a signalling NaN
        return math.nan


def length_of(duration: object, name: str) -> int:
    """A positive duration in nanoseconds, rounded to the microsecond."""
    seconds = seconds_in(duration, name)
    if not 1e-6 <= seconds <= LONGEST:
        raise InputError(
            f"{name}={show(duration)} is out of range. Give between a microsecond and 126 years."
        )
    return round(seconds * 1e6) * 1000


def duration_text(seconds: float) -> str:
    """The short way to write a duration: 90s, 15m, 1h, 7d."""
    unit = next((unit for unit in "dhm" if seconds and seconds % _UNITS[unit] == 0), "s")
    return f"{seconds / _UNITS[unit]:.6f}".rstrip("0").rstrip(".") + unit


def nanos(t: object, where: str = "") -> int:
    """One time, in nanoseconds since the epoch."""
    result = native.nanos_of(t)
    if result != native.NO_TIME:
        return result
    plain: Any = t
    if hasattr(t, "to_datetime64"):  # pandas, which keeps nanoseconds
        plain = t.to_datetime64()
    if isinstance(plain, np.datetime64):
        result = int(_from_datetime64(np.array([plain]))[0])
    elif isinstance(t, datetime):
        result = native.nanos_of(datetime.combine(t.date(), t.timetz()))
    elif isinstance(t, date):
        result = native.nanos_of(datetime(t.year, t.month, t.day, tzinfo=UTC))
    elif _is_number(t):
        result = native.nanos_of(as_float(t))
    if result == native.NO_TIME:
        raise _not_a_time(t, where)
    return result


def nanos_column(times: NDArray[Any], first_row: int, room: Ints | None = None) -> Ints:
    """A column of times, in nanoseconds since the epoch. It may be written into `room`."""
    if times.dtype.kind == "M":
        result = _from_datetime64(times)
    elif times.dtype.kind in "iuf":
        result = native.seconds_to_nanos(packed(times, np.float64), room)
    elif times.dtype.kind == "m":  # `tolist` would turn some durations into integers
        raise _not_a_time(times[0], f" in row {first_row}")
    else:
        result = np.fromiter(map(native.nanos_of, times.tolist()), np.int64, len(times))
    if result.min(initial=0) == native.NO_TIME:
        result = result.copy()
        for row in np.flatnonzero(result == native.NO_TIME):
            result[row] = nanos(times[row], f" in row {first_row + row}")
    return result


def _from_datetime64(times: NDArray[Any]) -> Ints:
    if np.datetime_data(times.dtype)[0] not in ("s", "ms", "us", "ns"):
        coarse = np.can_cast(times.dtype, "M8[s]")
        times = times.astype("M8[s]" if coarse else "M8[ns]")
    unit = np.datetime_data(times.dtype)[0]
    ticks = packed(times, f"M8[{unit}]").view(np.int64)
    per_second = int(np.timedelta64(1, "s") // np.timedelta64(1, unit))  # type: ignore[call-overload]
    low, high = (int(limit) * per_second for limit in native.TIME_RANGE)
    result = ticks if unit == "ns" else ticks * (SECOND // per_second)
    if low <= ticks.min(initial=0) and ticks.max(initial=0) <= high:
        return result
    return np.where((low <= ticks) & (ticks <= high), result, native.NO_TIME)


def _is_number(t: object) -> bool:
    return isinstance(t, numbers.Real | Decimal) and not isinstance(t, bool | np.timedelta64)


def _not_a_time(t: object, where: str) -> InputError:
    size = as_float(t) if _is_number(t) else math.nan
    for unit, per_second in (("milli", 1e3), ("micro", 1e6), ("nano", 1e9)):
        if 1e8 < size / per_second < 1e10:
            return InputError(
                f"The time {show(t)}{where} lies far in the future, and looks like {unit}seconds. "
                f"Times are epoch seconds: divide it by {per_second:,.0f}."
            )
    return InputError(
        f"{show(t)}{where} is not a time that can be counted. "
        "Give epoch seconds, a datetime or np.datetime64, from the years 1825 to 2254."
    )


def as_datetime(t: int) -> datetime:
    """The first microsecond that is not before `t`."""
    return _EPOCH + timedelta(microseconds=-(-t // 1000))
