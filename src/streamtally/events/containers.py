"""Cells that hold a list or a map: as such, or as text that Python, NumPy or a database wrote."""

from __future__ import annotations

import re
from collections.abc import Set
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa

from streamtally.events import arrays, literals, values, walk
from streamtally.events.arrays import Raw
from streamtally.events.limits import MAX_CONTAINER_CHARS
from streamtally.events.objects import PLAIN, Unusable, plain
from streamtally.events.values import Fault
from streamtally.tallies.columns import as_array, is_from, without_bfloat16

Container = list[Any] | dict[Any, Any]

_OPENS = re.compile(r"[\[{(]|(?:set|frozenset|array|tensor)\(")
_UNQUOTED = re.compile(r"""\[[^\[\]{}'"]*\]|\{[^\[\]{}'":]*\}""")  # Spark's and PostgreSQL's


def cells(column: Raw) -> list[Any]:
    """A column as plain values, lists and dicts."""
    if isinstance(column, list):
        return [cell if type(cell) in (list, dict) else copied(cell) for cell in column]
    if pa.types.is_map((column := arrays.decoded(column)).type):
        return [None if pairs is None else dict(pairs) for pairs in column.to_pylist()]
    return list(column.to_pylist())


def copied(value: Any, depth: int = 0) -> Any:
    """A program's list, set, array or dict as a new list or dict; anything else made plain."""
    if type(value) in PLAIN or depth > 2:
        return plain(value)
    inner: Any = None
    with suppress(Exception):  # The methods of a user's object may raise anything.
        if is_from(value, "pandas", "Series") and not is_from(value.index, "pandas", "RangeIndex"):
            inner = dict(zip(value.index, value.to_numpy(), strict=True))
        elif hasattr(value, "__array__") and value.ndim:  # Its items keep their precision.
            inner = list(without_bfloat16(as_array(value, "It")))
        else:
            inner = list(value) if isinstance(value, Set) else walk.listed(value)
    if type(inner) is dict:
        return {plain(key): plain(each) for key, each in inner.items()}
    return [copied(each, depth + 1) for each in inner] if type(inner) is list else plain(value)


def read(cell: Any) -> Container | str | Fault:
    """The list or dict that a cell holds, or else its text."""
    if isinstance(cell, list | dict):
        return cell
    if type(cell) is Unusable:
        return Fault.BAD
    text = values.spell(cell)
    if len(text) > MAX_CONTAINER_CHARS:
        return Fault.TOO_LARGE
    if not _OPENS.match(text):
        return text
    with suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(text)  # type: ignore[no-any-return]
    if (found := literals.parse(text)) is not None:
        return found
    if _UNQUOTED.fullmatch(text) and "..." not in text:  # NumPy shortens a long array so.
        return [item.strip() for item in text[1:-1].split(",")]
    return Fault.BAD
