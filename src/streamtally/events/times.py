"""What one raw value means as a time, in nanoseconds since the Unix epoch."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally.events.calendar import calendar_of
from streamtally.events.limits import MAX_VALUE_CHARS
from streamtally.events.values import NA_WORDS, Fault, number, spell

_SECOND = 10**9
_LIMIT = 9_214_646_400 * _SECOND  # The start of 2262, the year in which int64 runs out.
# An epoch number's size gives its unit: seconds below 1e11, then milli-, micro- and nanoseconds.
_UNIT_EDGES = np.array([1e11, 1e14, 1e17])
_UNIT_SIZES = np.array([_SECOND, 10**6, 10**3, 1])

_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTHS = {name[:n]: i for i, name in enumerate(_MONTH_NAMES, 1) for n in (3, 4, len(name))}
_CLOCK = (
    r"(?:(?:T|,? +)(?P<H>\d\d?)(?::?(?P<M>\d\d)(?::?(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?)?"
    r" ?(?P<half>[AP]M)? ?(?P<utc>Z|UTC|GMT)? ?"
    r"(?:(?P<sign>[+-])(?P<zh>[01]\d|2[0-3])(?::?(?P<zm>[0-5]\d))?(?: UTC|\[[\w/+-]+\])?)?)?"
)
_YEAR = r"(?P<y>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_EITHER_WAY, *_ONE_WAY = (
    re.compile(day + _CLOCK, re.ASCII | re.IGNORECASE)
    for day in (
        r"(?P<d>\d\d?)(?P<mark>[-/.])(?P<m>\d\d?)(?P=mark)" + _YEAR,
        r"(?P<y>\d{4})(?P<mark>[-/.])(?P<m>\d\d?)(?P=mark)(?P<d>\d\d?)",
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)",
        _WEEKDAY + r"(?P<d>\d\d?)\.?[- ](?P<m>[a-z]{3,9})\.?[- ]" + _YEAR,
        _WEEKDAY + r"(?P<m>[a-z]{3,9})\.? (?P<d>\d\d?),? (?P<y>\d{4})",
    )
)
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_YEAR_ALONE = re.compile(r"((?:19|20|21)\d\d|2200)(?:\.0)?")
_DIGITS_DATE = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))(\d{4}|\d{6})?")


@dataclass(frozen=True, slots=True)
class TimeStyle:
    """What the spelling of a time may leave open."""

    order: str | None = None
    digit_dates: bool = False  # Whether 20260131 is a date rather than epoch seconds.
    zone: str = "UTC"  # of a time that names none
    years: bool = False  # Whether 2026 is a year rather than epoch seconds.

    @classmethod
    def of(cls, sample: Iterable[object], order: str | None, zone: str = "UTC") -> TimeStyle:
        """The style that the sample proves. An `order` that is given holds."""
        texts = [text for text in map(spell, sample) if text and text not in NA_WORDS]
        if order is None:
            dates = filter(None, map(_EITHER_WAY.fullmatch, texts))
            pairs = {(int(found["d"]), int(found["m"])) for found in dates}
            proven = {"dmy" if a > b else "mdy" for a, b in pairs if min(a, b) <= 12 < max(a, b)}
            order = proven.pop() if len(proven) == 1 else None
        digit_dates = sum(1 for text in texts if _DIGITS_DATE.fullmatch(text))
        return cls(order, 2 * digit_dates >= len(texts) > 0, zone)


def are_years(sample: Iterable[object]) -> bool:
    """Whether all the values are whole numbers from 1900 to 2200."""
    texts = (text for text in map(spell, sample) if text and text not in NA_WORDS)
    verdicts = (bool(_YEAR_ALONE.fullmatch(text)) for text in texts)
    return next(verdicts, False) and all(verdicts)


def are_spreadsheet_days(sample: Iterable[object]) -> bool:
    """Whether all the values could be dates of 2010 to 2039, as a spreadsheet numbers them."""
    amounts = (x for x in map(number, sample) if x is not Fault.MISSING)
    verdicts = (isinstance(x, float) and 40_179 <= x < 51_136 for x in amounts)
    return next(verdicts, False) and all(verdicts)


def from_epoch(numbers: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Nanoseconds for epoch numbers in any unit, and a mask of those that are no time."""
    unit: Any = np.int64(_SECOND)
    if len(numbers) and numbers.min() >= 0 and float(numbers.max()) < _LIMIT // _SECOND:
        bad = np.zeros(len(numbers), np.bool_)  # All are seconds, as is usual.
    else:
        size = np.abs(numbers.astype(np.float64))
        unit = _UNIT_SIZES[np.searchsorted(_UNIT_EDGES, size, side="right")]
        bad = ~(size * unit < _LIMIT)
        numbers = np.where(bad, 0, numbers)
    if numbers.dtype.kind != "f":
        return numbers.astype(np.int64) * unit, bad
    whole = np.floor(numbers)
    # A float64 of today's seconds is good to a microsecond; finer digits are noise.
    micros = np.rint((numbers - whole) * (unit / 1000)).astype(np.int64)
    return whole.astype(np.int64) * unit + micros * 1000, bad


def time(value: object, style: TimeStyle) -> int | Fault:
    """Nanoseconds since the epoch. A time without a zone is in that of `style`."""
    text = spell(value)
    if not text or text in NA_WORDS or text == "NaT":
        return Fault.MISSING
    if len(text) > MAX_VALUE_CHARS or text.lower() in ("true", "false") or text.endswith("%"):
        return Fault.BAD
    if style.years and (year := _YEAR_ALONE.fullmatch(text)):
        text = f"{year[1]}-01-01"
    elif style.years and isinstance(amount := number(text), float) and abs(amount) < 1e7:
        return Fault.BAD  # 0 and 9999 stand for no year.
    elif style.digit_dates and (digits := _DIGITS_DATE.fullmatch(text)):
        text = f"{digits[1]}T{digits[2] or '00'}"
    elif style.digit_dates and _INTEGER.fullmatch(text):
        return Fault.BAD  # 0 and 99999999 stand for no date.
    if _INTEGER.fullmatch(text):
        return _epoch(int(text)) if abs(int(text)) < _LIMIT else Fault.BAD
    for pattern in _ONE_WAY:
        if found := pattern.fullmatch(text):
            month = int(found["m"]) if found["m"].isdigit() else _MONTHS.get(found["m"].lower(), 0)
            return _instant(found, month, int(found["d"]), style.zone)
    if found := _EITHER_WAY.fullmatch(text):
        return _either_way(found, style.order, style.zone)
    amount = number(text)
    return amount if isinstance(amount, Fault) else _epoch(amount)


def _epoch(amount: float) -> int | Fault:
    nanoseconds, bad = from_epoch(np.array([amount]))
    return Fault.BAD if bad[0] else int(nanoseconds[0])


def _either_way(found: re.Match[str], order: str | None, zone: str) -> int | Fault:
    first, second = int(found["d"]), int(found["m"])
    if len(found["y"]) == 2 and found["mark"] == "-":
        return Fault.BAD  # In 26-01-15 even the year could be at either end.
    if order is None:
        if found["mark"] != "." and first != second and max(first, second) <= 12:
            return Fault.AMBIGUOUS
        order = "mdy" if second > 12 else "dmy"
    month, day = (second, first) if order == "dmy" else (first, second)
    return _instant(found, month, day, zone)


def _instant(found: re.Match[str], month: int, day: int, zone: str) -> int | Fault:
    year = int(found["y"])
    if len(found["y"]) == 2:
        year += 2000 if year < 69 else 1900
    hour, minute, second = (int(found[part] or 0) for part in "HMS")
    if found["half"]:
        if not 1 <= hour <= 12:
            return Fault.BAD
        hour = hour % 12 + (12 if found["half"].upper() == "PM" else 0)
    try:
        days = (date(year, month, day) - date(1970, 1, 1)).days
    except ValueError:
        return Fault.BAD
    if hour > 23 or minute > 59 or second > 60:
        return Fault.BAD
    offset = int(found["zh"] or 0) * 60 + int(found["zm"] or 0)
    minute += offset if found["sign"] == "-" else -offset
    seconds = days * 86_400 + hour * 3600 + minute * 60 + second
    nanoseconds = seconds * _SECOND + int((found["f"] or "")[:9].ljust(9, "0"))
    if abs(nanoseconds) >= _LIMIT:
        return Fault.BAD
    named = found["utc"] or found["sign"]
    return nanoseconds if named else int(calendar_of(zone).from_wall_clock(nanoseconds))


def from_ticks(ticks: NDArray[Any], size: int) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Nanoseconds for counts of `size` nanoseconds, and a mask of those out of range."""
    ticks = ticks.astype(np.int64, copy=False)
    bad = (ticks >= _LIMIT // size) | (ticks <= -_LIMIT // size)
    return ticks * size, bad
