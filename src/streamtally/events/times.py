"""What one raw value means as a time, in nanoseconds since the Unix epoch."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import native, packed
from streamtally.events.calendar import calendar_of
from streamtally.events.limits import MAX_VALUE_CHARS
from streamtally.events.values import NA_WORDS, Fault, number, spell

_SECOND = 10**9
_EPOCH = datetime(1970, 1, 1)
_LIMIT = 9_214_646_400 * _SECOND  # The start of 2262, the year in which int64 runs out.
# An epoch number's size gives its unit: seconds below 1e11, then milli-, micro- and nanoseconds.
_UNIT_EDGES = np.array([1e11, 1e14, 1e17])
_UNIT_SIZES = np.array([_SECOND, 10**6, 10**3, 1])

_CLOCK = (
    r"(?:(?:T|,? +)(?P<H>\d\d?)(?::?(?P<M>\d\d)(?::?(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?)?"
    r" ?(?P<half>[AP]M)? ?(?P<utc>Z|UTC|GMT)? ?"
    r"(?:(?P<sign>[+-])(?P<zh>[01]\d|2[0-3])(?::?(?P<zm>[0-5]\d))?(?: UTC|\[[\w/+-]+\])?)?)?"
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_SHAPES = (
    r"\d{8}|\d{1,4}(?P<mark>[-/.])\d\d?(?P=mark)\d{1,4}"
    r"|\d\d?\.?[- ][a-z]{3,9}\.?[- ]\d{2,4}|[a-z]{3,9}\.? \d\d?,? \d{4}"
)
# It only parts the date from the clock. What a date means is for `strptime` to say.
_PARTS = re.compile(f"{_WEEKDAY}(?P<date>{_SHAPES}){_CLOCK}", re.ASCII | re.IGNORECASE)
# With a space for the marks between the parts.
_DATES = (
    *("%Y %m %d", "%Y%m%d"),
    *("%d %b %Y", "%d %B %Y", "%d %b %y", "%d %B %y", "%b %d %Y", "%B %d %Y"),
)
_ORDERS = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}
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
            dates = {found["date"] for found in map(_PARTS.fullmatch, texts) if found}
            proven = {next(iter(ways)) for ways in map(_readings, dates) if len(ways) == 1} - {""}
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
    if numbers.dtype == np.float64:
        seconds = native.rounded_seconds(packed(numbers), _LIMIT // _SECOND)
        if seconds is not None:
            return seconds, np.zeros(len(numbers), np.bool_)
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
    if (found := _PARTS.fullmatch(text)) and (ways := _readings(found["date"])):
        if style.order is None and len(set(ways.values())) > 1 and "." not in found["date"]:
            return Fault.AMBIGUOUS
        day = ways.get("", ways.get(style.order or next(iter(ways))))
        return Fault.BAD if day is None else _instant(day, found, style.zone)
    amount = number(text)
    return amount if isinstance(amount, Fault) else _epoch(amount)


def _epoch(amount: float) -> int | Fault:
    nanoseconds, bad = from_epoch(np.array([amount]))
    return Fault.BAD if bad[0] else int(nanoseconds[0])


@lru_cache(maxsize=4096)
def _readings(date: str) -> dict[str, int]:
    """The date in days since the epoch, by each order that fits, or by "" if it needs none."""
    if re.fullmatch(r"\d\d?-\d\d?-\d\d", date):
        return {}  # In 26-01-15 even the year could be at either end.
    words = re.sub(r"[-/., ]+", " ", date.lower()).replace("sept ", "sep ")
    ways = {}
    for order, formats in {"": _DATES, **_ORDERS}.items():
        for pattern in formats:
            with suppress(ValueError):
                ways[order] = (datetime.strptime(words, pattern) - _EPOCH).days
                break
    return ways


def _instant(days: int, found: re.Match[str], zone: str) -> int | Fault:
    hour, minute, second = (int(found[part] or 0) for part in "HMS")
    if found["half"]:
        if not 1 <= hour <= 12:
            return Fault.BAD
        hour = hour % 12 + (12 if found["half"].upper() == "PM" else 0)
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
