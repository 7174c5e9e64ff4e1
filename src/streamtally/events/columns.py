"""Applies the meanings in `values` and `times` to whole columns.

The fast paths here take only values that they read exactly as those two modules would, and
leave every other value to them, once for each distinct one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamtally._core import native
from streamtally.events import arrays, times, values
from streamtally.events.arrays import Raw
from streamtally.events.calendar import calendar_of
from streamtally.events.limits import MAX_VALUE_CHARS
from streamtally.events.values import Fault
from streamtally.tallies.coded import Coded

# For each row the value of its Fault, or 0. None says that no row has one.
Faults = NDArray[np.uint8] | None
Converted = tuple[NDArray[Any], Faults]
# A regular expression, and the conversion of a column of texts that match it.
_Form = tuple[str, Callable[[pa.Array], Converted]]

_TICKS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_ISO_DAY = r"(?:19|20|21)\d\d-\d\d-\d\d"
_ISO_CLOCK = r"[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?"


def coded(
    column: Raw, meaning: Callable[[Any], Any], as_labels: bool = False
) -> tuple[Coded, Faults]:
    """The column with `meaning` applied to each distinct value."""
    raw = arrays.distinct(column, as_labels)
    result = Coded(raw.codes, list(map(meaning, raw.values)))
    if Fault not in set(map(type, result.values)):
        return result, None
    faults = [value.value if isinstance(value, Fault) else 0 for value in result.values]
    return result, np.array(faults, np.uint8)[raw.codes]


def numbers(column: Raw, doubtful: str = "", thousands: str = "") -> Converted:
    """Finite floats; float32 stays float32. See `values.number` for the marks."""
    column = _typed(column)
    meaning = partial(values.number, doubtful=doubtful, thousands=thousands)
    doubtful += thousands  # The fast paths must leave both kinds of mark alone.
    if isinstance(column, list):
        return _each(column, meaning, np.float64)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return _finite(column)
    if pa.types.is_decimal(column.type):
        return _point_numbers(column.cast(pa.string()))  # The direct cast is not rounded right.
    if not arrays.is_text(column.type):
        return _each(column, meaning, np.float64)
    if "." not in doubtful and (amounts := _plain_amounts(column)) is not None:
        return _finite(amounts)
    if "." not in doubtful and (result := _attempt(column, _point_numbers)):
        return result
    # A mark that may be one for thousands has three digits after it and no lone 0 before it.
    safe = r"[+-]?(?:0M\d+|\d+M(?:\d\d?|\d{4,})|\d+)(?:[eE][+-]?\d+)?"
    forms = [
        (safe.replace("M", r"\.") if "." in doubtful else values.NUMBER, _point_numbers),
        (safe.replace("M", ","), _comma_numbers),
    ]
    return _by_form(column, forms, meaning, np.float64)


def instants(column: Raw, style: times.TimeStyle) -> Converted:
    """Nanoseconds since the epoch, as int64."""
    column = _typed(column)
    meaning = partial(times.time, style=style)
    if isinstance(column, list):
        return _each(column, meaning, np.int64)
    kind = column.type
    if pa.types.is_timestamp(kind):
        return _ticks(column, "UTC" if kind.tz else style.zone)
    if style.digit_dates or style.years:
        return _each(column, meaning, np.int64)
    if pa.types.is_floating(kind) or pa.types.is_integer(kind):
        return _epochs(column)
    if pa.types.is_decimal(kind):
        column = column.cast(pa.string())
    if not arrays.is_text(column.type):
        return _each(column, meaning, np.int64)
    if (amounts := _plain_amounts(column)) is not None:
        return _epochs(amounts)
    forms: list[_Form] = [
        (r"-?\d{1,19}", lambda text: _epochs(text.cast(pa.int64()))),
        (_ISO_DAY + _ISO_CLOCK + r"(?:Z|[+-]\d\d(?::?\d\d)?)", _iso_with_offset),
        (f"{_ISO_DAY}(?:{_ISO_CLOCK})?", partial(_iso, zone=style.zone)),
        (f"{_ISO_DAY}{_ISO_CLOCK} UTC", _named_utc),
        (r"-?\d+\.\d+(?:[eE][+-]?\d+)?", lambda text: _epochs(text.cast(pa.float64()))),
    ]
    return _by_form(column, forms, meaning, np.int64)


def _plain_amounts(text: pa.Array) -> pa.Array | None:
    """The texts as numbers, if each is digits with at most a point inside. It needs no pattern."""
    if not len(text) or text.null_count:
        return None
    if (found := native.read_amounts(*arrays.text_buffers(text))) is None:
        return None
    kinds, short = found
    points = kinds & native.KIND_FRACTION
    if not kinds & native.KIND_OTHER:
        return arrays.from_numpy(short if points else short.astype(np.int64))
    try:
        amounts = text.cast(pa.float64() if points else pa.int64())
    except pa.ArrowInvalid:
        return None
    # Beside fractions, a long whole number would be rounded.
    return None if points and arrays.to_numpy(amounts).max() >= 2**53 else amounts


def identifiers(column: Raw) -> tuple[pa.Array, Faults]:
    """Ids as an Arrow string array."""
    column = _typed(column)
    if not isinstance(column, list):
        if pa.types.is_integer(column.type):
            return column.cast(pa.string()), _faults(column)
        if arrays.is_text(column.type) and _are_plain_ids(column):
            short = column.type in (pa.binary(), pa.string())  # They are ASCII, so a view will do.
            return column.view(pa.string()) if short else column.cast(pa.string()), None
    result, faults = coded(column, values.identifier)
    if not isinstance(column, list) and pa.types.is_float32(column.type):
        rounded = np.abs(arrays.to_numpy(column)) >= 2**24
        faults = np.where(rounded, Fault.BAD.value, 0 if faults is None else faults)
        faults = faults.astype(np.uint8)
    texts = arrays.from_strings([text if isinstance(text, str) else "" for text in result.values])
    return texts.take(arrays.from_numpy(result.codes)), faults


def one_id(parts: Sequence[pa.Array]) -> pa.Array | None:
    """The columns of an id as one text, with commas between them. Unequal ids stay unequal."""
    if len(parts) < 2:
        return parts[0] if parts else None
    import pyarrow.compute as pc

    for mark in "\\,":
        parts = [pc.replace_substring(part, mark, "\\" + mark) for part in parts]
    return pc.binary_join_element_wise(*parts, arrays.from_strings([","])[0])


def _are_plain_ids(column: pa.Array) -> bool:
    """Whether `values.identifier` would leave each of these texts as it is."""
    if not len(column) or column.null_count:
        return False
    data, ends = arrays.text_buffers(column)
    lengths = np.diff(ends)
    shortest, longest = lengths.min(), lengths.max()
    if not shortest or longest > MAX_VALUE_CHARS:
        return False
    if (lowest := data.min()) < ord("!") or data.max() > ord("~"):
        return False
    may_be_floats = lowest <= ord(".") and ((data == ord(".")) | (data == ord("+"))).any()
    if may_be_floats and _matches(column, r".*(?:\.0+|\+\d+)").any():
        return False
    if shortest > max(map(len, values.NA_WORDS)):
        return True
    import pyarrow.compute as pc

    words = arrays.from_strings(sorted(values.NA_WORDS)).cast(column.type)
    return not arrays.to_numpy(pc.is_in(column, value_set=words)).any()


def _typed(column: Raw) -> Raw:
    """Python values as an Arrow array, if one type holds them all without loss."""
    if not isinstance(column, list):
        return arrays.decoded(column)
    kinds = set(map(type, column))
    if kinds == {str}:
        return arrays.from_strings(column)
    if kinds == {float}:
        return arrays.from_numpy(np.fromiter(column, np.float64, len(column)))
    try:
        if kinds == {int}:
            return arrays.from_numpy(np.fromiter(column, np.int64, len(column)))
        if float in kinds and kinds <= {float, int, type(None)}:
            floats = np.array(column, np.float64)  # None becomes NaN, which is missing too.
            if int not in kinds or not (np.abs(floats) >= 1e15).any():
                return arrays.from_numpy(floats)
    except OverflowError:
        pass
    return column


def _each(column: Raw, meaning: Callable[[Any], Any], dtype: type) -> Converted:
    result, faults = coded(column, meaning)
    table = [0 if isinstance(value, Fault) else value for value in result.values]
    return np.array(table, dtype)[result.codes], faults


def _by_form(
    text: pa.Array, forms: Sequence[_Form], meaning: Callable[[Any], Any], dtype: type
) -> Converted:
    """Converts in bulk the texts that have one of the forms, and the rest one by one."""
    result: NDArray[Any] = np.zeros(len(text), dtype)
    faults = np.zeros(len(text), np.uint8)
    left = np.arange(len(text))

    def store(rows: NDArray[Any], converted: Converted) -> None:
        result[rows] = converted[0]
        if converted[1] is not None:
            faults[rows] = converted[1]

    # The form of the first rows is tried first, as it is nearly always that of all.
    for pattern, convert in sorted(forms, key=lambda form: -_matches(text[:8], form[0]).sum()):
        found = _matches(text, pattern)
        if found.all() and (converted := _attempt(text, convert)):
            store(left, converted)
            return result, faults
        part = text.take(arrays.from_numpy(np.flatnonzero(found)))
        if len(part) and (converted := _attempt(part, convert)):
            store(left[found], converted)
            text, left = text.take(arrays.from_numpy(np.flatnonzero(~found))), left[~found]
    store(left, _each(text, meaning, dtype))
    return result, faults


def _matches(text: pa.Array, pattern: str) -> arrays.Mask:
    import pyarrow.compute as pc

    found = pc.match_substring_regex(text, f"^(?:{pattern})$")
    return np.where(arrays.nulls(found), False, arrays.to_numpy(found))


def _attempt(text: pa.Array, convert: Callable[[pa.Array], Converted]) -> Converted | None:
    try:
        convert(text[:8])  # Arrow goes through every row before it fails, and slowly.
        return convert(text)
    except pa.ArrowInvalid:
        return None


def _point_numbers(text: pa.Array) -> Converted:
    return _finite(text.cast(pa.float64()))


def _comma_numbers(text: pa.Array) -> Converted:
    import pyarrow.compute as pc

    return _point_numbers(pc.replace_substring(text, ",", "."))


def _finite(column: pa.Array) -> Converted:
    floats = arrays.to_numpy(column)
    if floats.dtype.kind != "f":
        floats = floats.astype(np.float64)
    finite = np.isfinite(floats)
    return floats, _faults(column) if finite.all() else _faults(column, ~finite, np.isnan(floats))


def _epochs(column: pa.Array) -> Converted:
    amounts = arrays.to_numpy(column)
    nanoseconds, bad = times.from_epoch(amounts)
    return nanoseconds, _faults(column, bad, np.isnan(amounts) if bad.any() else None)


def _iso(text: pa.Array, zone: str) -> Converted:
    return _ticks(text.cast(pa.string()).cast(pa.timestamp("ns")), zone)


def _iso_with_offset(text: pa.Array) -> Converted:
    return _ticks(text.cast(pa.string()).cast(pa.timestamp("ns", "UTC")), "UTC")


def _named_utc(text: pa.Array) -> Converted:
    import pyarrow.compute as pc

    return _iso(pc.replace_substring(text, " UTC", ""), "UTC")


def _ticks(column: pa.Array, zone: str) -> Converted:
    """Timestamps that show the wall clock of `zone`."""
    ticks = arrays.to_numpy(column.view(pa.int64()))
    nanoseconds, bad = times.from_ticks(ticks, _TICKS[column.type.unit])
    return calendar_of(zone).from_wall_clock(nanoseconds), _faults(column, bad)


def _faults(
    column: pa.Array, bad: arrays.Mask | None = None, missing: arrays.Mask | None = None
) -> Faults:
    if not column.null_count and (bad is None or not bad.any()):
        return None
    faults = np.zeros(len(column), np.uint8)
    for mask, fault in (bad, Fault.BAD), (missing, Fault.MISSING):
        if mask is not None:
            faults[mask] = fault.value
    faults[arrays.nulls(column)] = Fault.MISSING.value
    return faults
