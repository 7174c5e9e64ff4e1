"""Rows that a program hands over: dataframes, dicts of columns, and dicts of one event each."""

from __future__ import annotations

import enum
import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streamtally._core import Ints
from streamtally._errors import InputError, show
from streamtally.events import arrays, values
from streamtally.events.arrays import Raw
from streamtally.events.batch import Batch, positions
from streamtally.events.clean import Cleaner
from streamtally.events.decisions import COLUMNS, Decisions
from streamtally.events.fields import Fields, fold
from streamtally.events.prepare import Seen
from streamtally.events.skips import Skips
from streamtally.sources.files import refuse_ambiguous
from streamtally.tallies.columns import (
    as_array,
    as_column,
    is_column,
    is_from,
    plain_scalar,
    whole_arrow,
)
from streamtally.tallies.tables import column_names

_BATCH_ROWS = 1 << 17
_PLAIN = {type(None), bool, int, float, str, bytes}
_MAX_DEPTH = 32
_MAX_KEYS = 10_000  # of events' keys that are remembered; a program may use ids as keys


def read(frame: Any, fields: Fields, name: str = "The frame") -> Iterator[Batch]:
    """The rows of a dataframe or of a dict of columns. Dots reach into structs and dicts."""
    if not (own := _columns(frame, name)):  # as in pandas.DataFrame([])
        return
    wanted = [fold(each) for each in fields.wanted()]
    inner: dict[str, Raw] = {}
    for outer, get in own:
        if any(each.startswith(f"{fold(outer)}.") for each in wanted):
            inner |= _members(outer, _raw(get(), outer))
    getters = dict(own)
    available = [*(outer for outer, _ in own), *(each for each in inner if each not in getters)]
    cleaner = Cleaner(fields, fields.find(available, name), learn=True)
    raw = {n: _flat(_raw(getters[n](), n) if n in getters else inner[n]) for n in cleaner.names}
    lengths = {n: len(column) for n, column in raw.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{show(n)} has {length:,}" for n, length in lengths.items())
        raise InputError(f"The columns differ in length: {listed}. Give each the same rows.")
    for start in range(0, size := max(lengths.values()), _BATCH_ROWS):
        part = {n: column[start : start + _BATCH_ROWS] for n, column in raw.items()}
        batch = _clean(cleaner, part, range(start, min(start + _BATCH_ROWS, size)), f"{name}, row")
        refuse_ambiguous(batch)
        yield batch


def _columns(frame: Any, name: str) -> list[tuple[str, Callable[[], Any]]]:
    """Each column's name as text, and a function that fetches the column."""
    names = list(frame) if isinstance(frame, Mapping) else column_names(frame)
    if names is None:
        mend = "Give a dataframe, a dict of columns or a list of dicts; update() takes one event."
        if isinstance(frame, str | os.PathLike):
            mend = "For a file, use read()."
        elif is_from(frame, "polars", "LazyFrame"):
            mend = "Give its collect()."
        raise InputError(f"{name} is a {type(frame).__name__}. {mend}")
    own: list[tuple[str, Callable[[], Any]]]
    own = [(str(each), partial(frame.__getitem__, each)) for each in names]
    if is_from(frame, "pandas", "DataFrame"):  # Saved to a file, a named index is a column too.
        levels = [each for each in frame.index.names if each is not None and each not in names]
        own += [(str(each), partial(frame.index.get_level_values, each)) for each in levels]
    return own


def _raw(given: Any, name: str) -> Raw:
    if not is_column(given):
        raise InputError(
            f"{show(name)} is {show(given)}, not a column. For one event, use update()."
        )
    if is_from(getattr(given, "dtype", None), "pandas", "CategoricalDtype"):
        return _categorical(getattr(given, "array", given), name)
    if is_from(getattr(given, "dtype", None), "pandas", "DatetimeTZDtype"):
        return whole_arrow(pa.array(given))  # NumPy's times would lose that they name a zone.
    column = as_column(given, show(name))
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "iuf" and column.itemsize <= 8:
            return arrays.from_numpy(column.astype(column.dtype.newbyteorder("="), copy=False))
        if column.dtype.kind == "b":
            return pa.array(column)
        if column.dtype.kind == "M":  # Arrow has no unit above seconds, or below nanoseconds.
            return pa.array(column.astype("M8[us]" if np.can_cast(column, "M8[us]") else "M8[ns]"))
        return column.tolist()
    return column if isinstance(column, list) else whole_arrow(column)


def _categorical(column: Any, name: str) -> Raw:
    """The categories keep their own type: as a Python float, a float32 could change its bin."""
    categories = column.categories
    if is_from(categories, "pandas", "IntervalIndex"):  # Arrow would make a struct of each.
        categories = categories.astype(str)
    known = _flat(_raw(categories, name))
    if isinstance(known, list):
        return list(np.fromiter([*known, None], object)[column.codes])
    indices = pa.array(column.codes, mask=column.codes < 0)
    return pa.DictionaryArray.from_arrays(indices, arrays.plain(known))


def _flat(column: Raw) -> Raw:
    """A column of lists or structs as Python values, which `_clean` then skips row by row."""
    if isinstance(column, list) or not pa.types.is_nested(column.type):
        return column
    return list(column.to_pylist())


def _members(name: str, column: Raw) -> dict[str, Raw]:
    """The columns inside a column of structs or of dicts, by their dotted names."""
    if isinstance(column, list):
        rows = [_flattened({name: cell}) for cell in column]
        return {key: [row.get(key) for row in rows] for key in sorted(set().union(*rows))}
    if not pa.types.is_struct(column.type):
        return {name: column}
    members: dict[str, Raw] = {}
    for field, member in zip(column.type, column.flatten(), strict=True):
        members |= _members(f"{name}.{field.name}", member)
    return members


def _flattened(event: Mapping[Any, Any], above: str = "", depth: int = 0) -> dict[str, Any]:
    """A copy of the event in which the members of nested dicts have dotted names."""
    flat: dict[str, Any] = {}
    for key, value in event.items():
        if isinstance(value, Mapping) and depth < _MAX_DEPTH:
            flat = _flattened(value, f"{above}{key}.", depth + 1) | flat
        else:
            flat[f"{above}{key}"] = value
    return flat


@dataclass(frozen=True, slots=True)
class _Unusable:
    """Stands for a list, or for any other object that is not one label, number or time."""

    shown: str


def _clean(cleaner: Cleaner, raw: dict[str, Raw], rows: range, place: str) -> Batch:
    """Python values are first made plain. A row with one that cannot be is skipped."""
    skips, dropped = Skips(), None
    for name, column in raw.items():
        if isinstance(column, list) and not _PLAIN.issuperset(map(type, column)):
            raw[name] = column = [_plain(value, name == cleaner.zoned) for value in column]
            if bad := [i for i, value in enumerate(column) if type(value) is _Unusable]:
                dropped = np.zeros(len(rows), np.bool_) if dropped is None else dropped
                where, value = f"{place} {rows[bad[0]]}", f"{show(name)} is {column[bad[0]].shown}"
                skips.add("wrong_type", int((~dropped[bad]).sum()), where, value)
                dropped[bad] = True
                raw[name] = [None if type(value) is _Unusable else value for value in column]
    return cleaner.clean(raw, rows, place, skips, dropped)


def _plain(value: Any, with_offset: bool = False) -> Any:
    """The value as a JSON file would hold it, or else an _Unusable. It never raises."""
    if type(value) in _PLAIN or type(value) is _Unusable:
        return value
    try:
        return _as_in_a_file(value, with_offset)
    except Exception:  # The methods of a user's object may raise anything.
        return _Unusable(f"of type {type(value).__name__}")


def _as_in_a_file(value: Any, with_offset: bool) -> Any:
    if isinstance(value, enum.Enum):  # Its name would not match the same label read from a log.
        return _plain(value.value)
    if not isinstance(value, np.generic) and math.prod(getattr(value, "shape", [0])) == 1:
        tensor = is_from(value, "torch", "Tensor")
        value = as_array(value.cpu() if tensor else value, "It").flat[0]  # as in model.predict([x])
    if isinstance(value, np.float32 | np.float16):
        return float(str(value))  # the decimal that it stands for, which keeps its bin
    if type(value := plain_scalar(value)) in _PLAIN:
        return value
    if isinstance(value, datetime | np.datetime64):
        if value != value:  # NaT
            return None
        if isinstance(value, datetime) and value.tzinfo is not None:
            value = value.astimezone(UTC)
            value = value if with_offset else value.replace(tzinfo=None)
    elif is_from(value, "pandas.api.typing", "NAType"):
        return None
    elif is_column(value):
        return _Unusable(" ".join(show(value).split()))
    elif type(value).__hash__ is None or _has_no_text(value):
        return _Unusable(f"of type {type(value).__name__}")
    return values.spell(value)


def _has_no_text(value: Any) -> bool:
    """Whether it prints as its address in memory, which would make each one a class of its own."""
    kind: Any = type(value)
    return bool(kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__)


class DictDecoder:
    """Reads events that are dicts, as a topic's messages are read: a bad one is skipped alone."""

    def __init__(self, fields: Fields, decisions: Decisions) -> None:
        self._fields, self._decisions = fields, decisions
        self._wanted = fields.wanted()
        named = [fields.true, fields.pred, fields.score, fields.weight, fields.time, *fields.by]
        self._named = [name for name in (*named, fields.sample_prob, fields.unit) if name]
        self._nested = any("." in name for name in self._wanted)
        self._columns: dict[Any, str | None] = {}  # for each key so far, the column that it is
        self._zoned = None if fields.zone == "UTC" else fields.time  # its times keep their offset
        self.rows_read = 0
        self._all_found = False
        self.warning: str | None = None  # of a `by` column that the first events lack

    def take(self, event: Mapping[Any, Any]) -> dict[Any, Any]:
        """The event's wanted columns, as values that no later change to the event can reach."""
        if self._nested:
            event = _flattened(event)
        row, columns, zoned = {}, self._columns, self._zoned
        for key, value in event.items():
            name = columns[key] if key in columns else self._column_of(key)
            if name is not None and (name not in row or name == key):
                row[name] = value if type(value) in _PLAIN else _plain(value, name == zoned)
        return row

    def _column_of(self, key: Any) -> str | None:
        """As in a file: an exact name wins, and otherwise case and spaces don't count."""
        text = str(key)
        alike = (name for name in (*self._named, *self._wanted) if fold(name) == fold(text))
        name = text if text in self._named else next(alike, None)
        if len(self._columns) < _MAX_KEYS:
            self._columns[key] = name
        return name

    def __call__(
        self, events: Sequence[dict[Any, Any]], times: Ints | None = None, like: Seen | None = None
    ) -> Batch:
        """The batch of events that have been through `take`.

        `times` has each one's, in nanoseconds, if they have no field for it. `like` is what the
        counts so far have shown, if there are any.
        """
        asked, keys = self._fields, set().union(*events)
        rows = range(self.rows_read + 1, self.rows_read + len(events) + 1)
        self.rows_read += len(events)
        columns = self._decisions.decide(COLUMNS, self._proposal(keys, like))
        fields = asked if columns is None else asked.fixed_to(columns)
        found = fields.find(list(dict.fromkeys(fields.wanted())), "An event")
        raw: dict[str, Raw] = {name: [event.get(name) for event in events] for name in found.names}
        batch = _clean(Cleaner(fields, found), raw, rows, "event")
        for name in keys.intersection(asked.absent(found)).difference(found.names):
            having = (row for row, e in zip(rows, events, strict=True) if e.get(name) is not None)
            if first := next(having, None):
                batch.skipped.unread[name] = f"event {first}"
        if not self._all_found:
            self._explain_absent_column(batch.skipped)
        if times is None:
            return batch
        return replace(batch, time=times[positions(batch.rows) - rows.start].view("M8[ns]"))

    def _proposal(self, keys: set[Any], like: Seen | None) -> dict[str, str] | None:
        """Which of the default columns the stream has, if these events can tell."""
        asked = self._fields
        # These few events may just lack a group or a time that later ones have.
        optional = (asked.weight, asked.sample_prob, asked.unit, asked.time, *asked.by)
        available = [n for n in dict.fromkeys(self._wanted) if n in keys or n in optional]
        if not asked.fits(available):
            return None
        roles = asked.find(available, "An event").roles
        if like is not None:  # One odd event must not undo how all before it were counted.
            if like.default_threshold:
                roles["pred"] = ""
            elif asked.pred != "" and not roles["pred"]:
                return None
            if like.has_scores and asked.score != "" and not roles["score"]:
                return None
        return roles

    def _explain_absent_column(self, skips: Skips) -> None:
        """A column that no event has had is more likely mistyped than empty."""
        keys = [name or str(key) for key, name in list(self._columns.items())]
        try:
            self._fields.find(list(dict.fromkeys(keys)), "The event")
            self._all_found = True
        except InputError as error:
            if example := skips.examples.get(reason := f"missing_{error.setting}"):
                skips.examples[reason] = replace(example, mend=str(error))
            elif error.setting == "by":
                self.warning = self.warning or f"Counting in a group with no value. {error}"
