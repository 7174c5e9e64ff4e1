"""Rows that a program hands over: dataframes, dicts of columns, and dicts of one event each."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streamtally._core import Ints, native
from streamtally._errors import InputError, show
from streamtally.events import arrays, containers, nested, walk
from streamtally.events.arrays import Raw
from streamtally.events.batch import Batch, Rows, positions
from streamtally.events.clean import Cleaner
from streamtally.events.decisions import COLUMNS, Decisions
from streamtally.events.fields import Fields
from streamtally.events.objects import PLAIN, plain
from streamtally.events.paths import EACH, ROW, Path, fold, readings
from streamtally.events.prepare import Seen
from streamtally.events.skips import Skips
from streamtally.tallies.columns import (
    as_array,
    as_column,
    is_column,
    is_from,
    whole_arrow,
    without_bfloat16,
)
from streamtally.tallies.tables import column_names

_BATCH_ROWS = 1 << 17
_MAX_KEYS = 10_000  # of events' keys that are remembered; a program may use ids as keys


def read(frame: Any, fields: Fields, name: str = "The frame", first: int = 0) -> Iterator[Batch]:
    """The rows of a dataframe or of a dict of columns."""
    if not (own := _columns(frame, name)):  # as in pandas.DataFrame([])
        return
    getters = dict(own)
    cleaner = Cleaner(fields, fields.find([outer for outer, _ in own], name), learn=True)
    raw = {n: _raw(getters[n](), n) for n in cleaner.names}
    lengths = {n: len(column) for n, column in raw.items()}
    if len(set(lengths.values())) > 1:
        listed = ", ".join(f"{show(n)} has {length:,}" for n, length in lengths.items())
        raise InputError(f"The columns differ in length: {listed}. Give each the same rows.")
    for start in range(0, size := max(lengths.values()), _BATCH_ROWS):
        part = {n: column[start : start + _BATCH_ROWS] for n, column in raw.items()}
        rows = range(first + start, first + min(start + _BATCH_ROWS, size))
        batch = cleaner.clean(part, rows, f"{name}, row", objects=part)
        batch.skipped.refuse_ambiguous()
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
    if is_from(given, "torch", "Tensor"):
        given = without_bfloat16(as_array(given, show(name)))
    if isinstance(given, np.ndarray) and given.ndim == 2 and given.shape[1] > 1:
        members = _raw(given.ravel(), name)  # as from predict_proba
        if isinstance(members, list):
            return list(given)
        return pa.FixedSizeListArray.from_arrays(members, given.shape[1])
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
    known = _raw(categories, name)
    if not isinstance(known, list) and pa.types.is_nested(known.type):
        known = nested.as_python(known)
    if isinstance(known, list):
        return list(np.fromiter([*known, None], object)[column.codes])
    indices = pa.array(column.codes, mask=column.codes < 0)
    return pa.DictionaryArray.from_arrays(indices, arrays.plain(known))


class DictDecoder(native.DictTaker):
    """Reads events that are dicts, as a topic's messages are read: a bad one is skipped alone."""

    def __init__(
        self, fields: Fields, decisions: Decisions, objects: set[str] | None = None
    ) -> None:
        """Decoders that share one set of `objects` can read the events that any of them took."""
        self._fields, self._decisions = fields, decisions
        self._wanted = fields.wanted()
        self._named = list(
            filter(None, (fields.true, fields.pred, fields.score, *fields.other_names))
        )
        self._paths = [paths for name in dict.fromkeys(self._wanted) if (paths := readings(name))]
        self._whole = fields.whole
        # The columns that may have held more than plain values.
        self._objects = set() if objects is None else objects
        self._objects.update(own[0].name for own in self._paths)
        self._columns, self._plain = {}, PLAIN
        self._zoned = None if fields.zone == "UTC" else fields.time  # its times keep their offset
        self.rows_read = 0
        self._all_found = False
        self.absent_group: str | None = None  # the error for a `by` column that no event has had

    @property
    def warning(self) -> str | None:
        return self.absent_group and f"Counting in a group with no value. {self.absent_group}"

    def _take_paths(self, event: Mapping[Any, Any], row: dict[Any, Any]) -> None:
        for paths in self._paths:
            if paths[0].name not in row:
                self._take_path(event, paths, row)

    def _take_path(self, event: Mapping[Any, Any], paths: Sequence[Path], row: Any) -> None:
        name = paths[0].name
        path = next((path for path in paths if path.column in event), None)
        if path is None:
            alike = {fold(str(key)): key for key in event}
            spelled = (replace(p, column=alike[k]) for p in paths if (k := fold(p.column)) in alike)
            if (path := next(spelled, None)) is None:
                return
        found = walk.pick(event[path.column], path.steps, partial(self._copy, name))
        if found is not walk.ABSENT:
            row[name], self._columns[name] = found, name

    def _copy(self, name: str, value: Any) -> Any:
        self._objects.add(name)
        if name in self._whole:
            return containers.copied(value)
        return plain(value, name == self._zoned)

    def _column_of(self, key: Any) -> str | None:
        """As in a file: an exact name wins, and otherwise case and spaces don't count."""
        text = str(key)
        alike = (name for name in (*self._named, *self._wanted) if fold(name) == fold(text))
        name = text if text in self._named else next(alike, None)
        name = name or (text if self._fields.is_class_column(text) else None)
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
        rows = range(self.rows_read + 1, self.rows_read + len(events) + 1)
        self.rows_read += len(events)
        batch = self.batch(events, rows, "event", Skips(), like)
        if times is None:
            return batch
        return replace(batch, time=times[positions(batch.rows) - rows.start].view("M8[ns]"))

    def batch(
        self,
        events: Sequence[dict[Any, Any]],
        rows: Rows,
        place: str,
        skips: Skips,
        like: Seen | None = None,
    ) -> Batch:
        """The batch of events that have positions of their own, such as their messages' offsets."""
        asked, keys = self._fields, native.keys_of(events)
        columns = self._decisions.decide(COLUMNS, self._proposal(keys, like))
        fields = asked if columns is None else asked.fixed_to(columns)
        available = [name for name in dict.fromkeys(fields.wanted()) if name != ROW or ROW in keys]
        found = fields.find(available, "An event")
        raw: dict[str, Raw] = native.columns_of(events, found.outer)
        # Of a path's steps, `take` has left only the lists of a batch.
        levels = {own[0].name: own[-1].steps.count(EACH) for own in self._paths}
        batches = (Path(name, name, (EACH,) * levels[name]) for name in raw if levels.get(name))
        cleaner = Cleaner(fields, replace(found, paths=tuple(batches)))
        batch = cleaner.clean(raw, rows, place, skips, objects=self._objects)
        for name in keys.intersection(asked.absent(found)).difference(found.names):
            having = (row for row, e in zip(rows, events, strict=True) if e.get(name) is not None)
            if (first := next(having, None)) is not None:
                batch.skipped.unread[name] = f"{place} {first}"
        if events and not self._all_found:
            self._explain_absent_column(batch.skipped)
        return batch

    def _proposal(self, keys: set[Any], like: Seen | None) -> dict[str, str] | None:
        """Which of the default columns the stream has, if these events can tell."""
        asked = self._fields
        # These few events may just lack a group or a time that later ones have.
        optional = asked.other_names
        available = [n for n in dict.fromkeys(self._wanted) if n in keys or n in optional]
        available += sorted(filter(asked.is_class_column, keys.difference(available)))
        if not asked.fits(available):
            return None
        roles = asked.find(available, "An event").roles
        if like is not None:  # One odd event must not change the columns that are being counted.
            if like.default_threshold:
                roles["pred"] = ""
            elif asked.pred != "" and not (roles["pred"] or asked.class_scores):
                return None
            if like.has_scores and asked.score != "" and not roles["score"]:
                return None
        return roles

    def _explain_absent_column(self, skips: Skips) -> None:
        """A column that no event has had is more likely mistyped than empty."""
        keys = [name or str(key) for key, name in list(self._columns.items())]
        # An object in which a path found nothing must not pass for that path's column.
        outer = {fold(path.column) for own in self._paths for path in own if path.name not in keys}
        keys = [
            f"{key}.*" if fold(key) in outer and key not in self._named else key for key in keys
        ]
        try:
            self._fields.find(list(dict.fromkeys(keys)), "The event")
            self._all_found = True
        except InputError as error:
            if example := skips.examples.get(reason := f"missing_{error.setting}"):
                skips.examples[reason] = replace(example, mend=str(error))
            elif error.setting == "class_scores":
                for reason in skips.examples.keys() & {"missing_pred", "missing_score"}:
                    skips.examples[reason] = replace(skips.examples[reason], mend=str(error))
            elif error.setting == "by":
                self.absent_group = self.absent_group or str(error)
