"""Rows that a program hands over: dataframes, dicts of columns, and dicts of one event each."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamtally._core import Ints
from streamtally._errors import InputError, show
from streamtally.events import arrays
from streamtally.events.arrays import Raw
from streamtally.events.batch import Batch, positions
from streamtally.events.clean import Cleaner
from streamtally.events.decisions import COLUMNS, Decisions
from streamtally.events.fields import Fields, fold
from streamtally.events.skips import Skips
from streamtally.sources.files import refuse_ambiguous
from streamtally.tallies.coded import Coded
from streamtally.tallies.columns import as_column, is_column, plain_scalar, whole_arrow
from streamtally.tallies.tables import column_names

_BATCH_ROWS = 1 << 17
_PLAIN = {type(None), bool, int, float, str, bytes}
_MAX_DEPTH = 32


def read(frame: Any, fields: Fields, name: str = "The frame") -> Iterator[Batch]:
    """The rows of a dataframe or of a dict of columns. Dots reach into structs and dicts."""
    names = list(frame) if isinstance(frame, Mapping) else column_names(frame)
    if names is None:
        raise InputError(
            f"{name} is a {type(frame).__name__}. Give a dataframe, a dict of columns or a list "
            "of dicts; or use update() for one event."
        )
    wanted = [fold(each) for each in fields.wanted()]
    inner: dict[str, Any] = {}
    for outer in names:
        if any(each.startswith(f"{fold(str(outer))}.") for each in wanted):
            inner |= _members(str(outer), _raw(frame[outer], str(outer)))
    own = dict(zip(map(str, names), names, strict=True))
    available = [*map(str, names), *(each for each in inner if each not in own)]
    cleaner = Cleaner(fields, fields.find(available, name), learn=True)
    raw = {n: _raw(frame[own[n]], n) if n in own else inner[n] for n in cleaner.names}
    lengths = {n: len(column) for n, column in raw.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{show(n)} has {length:,}" for n, length in lengths.items())
        raise InputError(f"The columns differ in length: {listed}. Give each the same rows.")
    for start in range(0, size := max(lengths.values()), _BATCH_ROWS):
        part = {n: column[start : start + _BATCH_ROWS] for n, column in raw.items()}
        batch = _clean(cleaner, part, range(start, min(start + _BATCH_ROWS, size)), f"{name}, row")
        refuse_ambiguous(batch)
        yield batch


def _raw(values: Any, name: str) -> Raw:
    if not is_column(values):
        raise InputError(
            f"{show(name)} is {show(values)}, not a column. For one event, use update()."
        )
    column = as_column(values, show(name))
    if isinstance(column, Coded):
        column = np.fromiter([*column.values, None], object)[column.codes]
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "iuf" and column.dtype.isnative and column.itemsize <= 8:
            return arrays.from_numpy(column)
        if column.dtype.kind == "b":
            return pa.array(column)
        if column.dtype.kind == "M":  # Arrow has no unit above seconds, or below nanoseconds.
            return pa.array(column.astype("M8[us]" if np.can_cast(column, "M8[us]") else "M8[ns]"))
        return column.tolist()
    if isinstance(column, list):
        return column
    return column.to_pylist() if pa.types.is_nested(column.type) else whole_arrow(column)


def _members(name: str, column: Raw) -> dict[str, list[Any]]:
    """The columns inside a column of dicts, by their dotted names."""
    rows = [flattened({name: cell}) for cell in column] if isinstance(column, list) else []
    return {key: [row.get(key) for row in rows] for key in _keys(rows)}


def flattened(event: Mapping[Any, Any], above: str = "", depth: int = 0) -> dict[str, Any]:
    """A copy of the event in which the members of nested dicts have dotted names."""
    flat: dict[str, Any] = {}
    for key, value in event.items():
        if isinstance(value, Mapping) and depth < _MAX_DEPTH:
            flat |= flattened(value, f"{above}{key}.", depth + 1)
        else:
            flat[f"{above}{key}"] = value
    return flat


def _keys(rows: Sequence[dict[Any, Any]]) -> list[str]:
    return sorted(key for key in set().union(*rows) if isinstance(key, str))


def _clean(cleaner: Cleaner, raw: dict[str, Raw], rows: range, place: str) -> Batch:
    """Python values are first made plain. A row that has a list where one value is wanted goes."""
    skips, several = Skips(), None
    for name, column in raw.items():
        if isinstance(column, list) and not _PLAIN.issuperset(map(type, column)):
            column = list(map(_plain, column))
            if bad := [i for i, value in enumerate(column) if is_column(value)]:
                several = np.zeros(len(rows), np.bool_) if several is None else several
                value = f"{show(name)} is {show(column[bad[0]])}"
                skips.add(
                    "wrong_type", int((~several[bad]).sum()), f"{place} {rows[bad[0]]}", value
                )
                several[bad] = True
                column = [None if is_column(value) else value for value in column]
            raw[name] = column
    return cleaner.clean(raw, rows, place, skips, several)


def _plain(value: Any) -> Any:
    if getattr(value, "size", None) == 1 and isinstance(value, np.ndarray):
        value = value.flat[0]  # as in model.predict([x])
    if isinstance(value, np.float32 | np.float16):
        return float(str(value))  # the decimal that it stands for, which keeps its bin
    pandas = sys.modules.get("pandas")
    if pandas is not None and (value is pandas.NA or value is pandas.NaT):
        return None
    return plain_scalar(value)


class DictDecoder:
    """Reads events that are dicts, as a topic's messages are read: a bad one is skipped alone."""

    def __init__(self, fields: Fields, decisions: Decisions) -> None:
        self._fields, self._decisions = fields, decisions
        self._count = 0

    def __call__(self, events: Sequence[dict[Any, Any]], times: Ints | None = None) -> Batch:
        """`times` has each event's, in nanoseconds, if they have no field for it."""
        keys, asked = _keys(events), self._fields
        rows = range(self._count + 1, self._count + len(events) + 1)
        self._count += len(events)
        present = set(map(fold, keys))

        def with_absent(names: Sequence[str | None]) -> list[str]:
            return keys + [n for n in dict.fromkeys(names) if n and fold(n) not in present]

        # These few events may just lack a group or a time that later ones have.
        available = with_absent([asked.weight, asked.time, *asked.by])
        proposal = asked.find(available, "An event").roles if asked.fits(available) else None
        columns = self._decisions.decide(COLUMNS, proposal)
        fields = asked if columns is None else asked.fixed_to(columns)
        found = fields.find(with_absent(fields.wanted()), "An event")
        raw: dict[str, Raw] = {name: [event.get(name) for event in events] for name in found.names}
        batch = _clean(Cleaner(fields, found), raw, rows, "event")
        for name in set(asked.absent(found)).intersection(keys).difference(found.names):
            if late := [
                row for row, e in zip(rows, events, strict=True) if e.get(name) is not None
            ]:
                batch.skipped.unread[name] = f"event {late[0]}"
        if times is None:
            return batch
        return replace(batch, time=times[positions(batch.rows) - rows.start].view("M8[ns]"))
