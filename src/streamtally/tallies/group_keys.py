"""Checks and normalises the keys of groups."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import native
from streamtally._errors import InputError, show
from streamtally.tallies.columns import as_column, factorize, plain_scalar
from streamtally.tallies.labels import HIGHEST, LOWEST, as_text, is_missing
from streamtally.tallies.state import Key
from streamtally.tallies.tables import column_names


def as_value(value: Any, name: str, where: str = "") -> int | float | str | None:
    """One part of a key: None if missing, an int if it is a whole number, a date as ISO text."""
    value = plain_scalar(value)
    if isinstance(value, str):
        return as_text(value, f"The group {name}", where)
    if is_missing(value):
        return None
    if type(value) is date or (isinstance(value, np.datetime64) and value.dtype == "M8[D]"):
        return str(value) if value == value else None
    number = isinstance(value, numbers.Real | Decimal) and not isinstance(value, np.timedelta64)
    if number and LOWEST <= value <= HIGHEST:
        return int(value) if value == math.floor(value) else float(value)
    raise InputError(
        f"The group {name} is {show(value)}{where}. "
        "A group value is a string, a number within 64 bits, a date or None: convert it to a "
        "string."
    )


def key_columns(keys: Any, by: list[str]) -> list[Any]:
    """The `by` columns of a dict or a dataframe; with one, a bare column serves too."""
    names = list(keys) if isinstance(keys, Mapping) else column_names(keys)
    if names is None:
        if len(by) == 1:
            return [as_column(keys, "keys")]
        raise InputError(f"The keys must be a dict of columns or a dataframe, with {show(by)}.")
    for name in by:
        if name not in names:
            raise InputError(f"The keys have no column {show(name)}. They have {show(names)}.")
    return [as_column(keys[name], name) for name in by]


def distinct_keys(
    columns: list[Any], by: list[str], where: Callable[[int], str]
) -> tuple[NDArray[np.int32], list[Key]]:
    """The code of each row, and the key of each code, in order of first appearance."""
    first, *others = columns
    if not others and type(first) is np.ndarray and first.dtype.kind in "iu":  # nothing to check
        whole = factorize(first)
        return whole.codes, list(zip(whole.values))
    parts = [factorize(column) for column in columns]
    codes, firsts = native.factorize_bits(parts[0].codes.view(np.uint32))
    for part in parts[1:]:
        joined = codes.astype(np.int64) * (len(part.values) + 1) + np.maximum(part.codes + 1, 0)
        codes, firsts = native.factorize_bits(joined.view(np.uint64))
    values = []
    for part, name in zip(parts, by, strict=True):
        used, earliest, places = np.unique(
            part.codes[firsts], return_index=True, return_inverse=True
        )
        distinct = [None if code < 0 else part.values[code] for code in used.tolist()]
        for index, value in enumerate(distinct):
            if not _is_plain(value):
                distinct[index] = as_value(value, name, where(int(firsts[earliest[index]])))
        values.append(np.array(distinct, object)[places].tolist())
    return codes, list(zip(*values, strict=True))


def _is_plain(value: Any) -> bool:
    """Whether `as_value` would surely return the value unchanged, and so can be skipped."""
    if type(value) is int:
        return LOWEST <= value <= HIGHEST
    return type(value) is str and len(value) < 100 and value.isascii()


def in_order(key: Key) -> list[tuple[bool, bool, Any]]:
    """Sorts numbers before strings before None."""
    return [(value is None, isinstance(value, str), value) for value in key]
