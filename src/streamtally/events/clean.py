"""The one place where a source's raw columns become a batch of clean rows."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from streamtally._errors import InputError, show
from streamtally.events import (
    arrays,
    challenger,
    columns,
    containers,
    costs,
    grid,
    label_sets,
    labels,
    score_table,
    units,
    unpack,
    values,
)
from streamtally.events.arrays import Mask, Raw
from streamtally.events.batch import Batch, Rows
from streamtally.events.columns import Faults
from streamtally.events.fields import Columns, Fields
from streamtally.events.objects import Unusable
from streamtally.events.paths import ROW
from streamtally.events.prepare import DEFAULT_THRESHOLD
from streamtally.events.records import Records
from streamtally.events.skips import REASONS, Example, Skips
from streamtally.events.times import TimeStyle, are_spreadsheet_days, are_years
from streamtally.events.values import Fault
from streamtally.tallies.coded import Coded

_NAMES_YEARS = re.compile(r"(?:^|[^a-z])(?:year|yr)$", re.IGNORECASE)


class Cleaner:
    """Turns raw columns into batches. Once the first batch is done, threads may share it.

    `separator` is that of a delimited file, which tells how its numbers may be written.
    `constants` are columns with one value for the whole source. With `learn`, the first batch
    settles how the source writes dates and numbers; without it, each row is judged alone.
    """

    def __init__(
        self,
        fields: Fields,
        found: Columns,
        *,
        separator: str | None = None,
        constants: Mapping[str, str] | None = None,
        learn: bool = False,
    ) -> None:
        self.columns = found
        self._fields = fields
        self.zoned = None if fields.zone == "UTC" else found.time  # Its offsets must be kept.
        # The column of scores, if a bad value in it costs no row. No other setting may name it.
        spare = fields.spare_score and found.pred and found.score
        self.spare = (
            found.score if spare and spare not in replace(found, score=None).names else None
        )
        self._separator = separator
        self._constants = {k: v for k, v in (constants or {}).items() if k in found.outer}
        self.names = [name for name in found.outer if name not in self._constants]
        lacking = (*fields.optional, found.time if fields.time_optional else None)
        self._unchecked_paths = [path for path in found.paths if learn and path.name not in lacking]
        self._mends = label_sets.MENDS if fields.multilabel else {}
        self._mends = score_table.MENDS if fields.class_scores else self._mends
        self._marks: set[str] | None = None if learn else set()
        years = bool(_NAMES_YEARS.search(found.time or ""))
        self._plain = TimeStyle(fields.date_order, zone=fields.zone, years=years)
        self._style = None if learn else self._plain
        label = partial(values.label, keep_na=fields.keep_na, decimal_comma=separator == ";")
        self._label = _Cached(label).__getitem__
        self._truth = self._label
        if fields.carries == "any" or fields.ignore:
            self._truth = _Cached(partial(_truth, label, fields)).__getitem__
        self._group = _Cached(values.group).__getitem__

    def clean(
        self,
        raw: Mapping[str, Raw],
        rows: Rows,
        place: str,
        skipped: Skips | None = None,
        ignore: Mask | None = None,
        *,
        objects: Collection[str] = (),
    ) -> Batch:
        """The usable rows of `raw`, which has a column for each of `self.names`.

        Every other row is counted once, under its first fault, on top of `skipped`. Rows marked
        in `ignore` are dropped without being counted. `objects` names the Python lists that may
        hold more than plain values. A record that holds a batch gives a row for each event.
        """
        raw = {**raw, **{name: _repeat(text, len(rows)) for name, text in self._constants.items()}}
        skipped = Skips() if skipped is None else skipped
        records = self._unpacked(Records(raw, rows, place, skipped, ignore), objects)
        raw, rows, dropped = records.raw, records.rows, records.dropped

        def read(role: str, name: str | None, convert: Callable[[Raw], tuple[Any, Faults]]) -> Any:
            nonlocal dropped
            if name is None:
                return None
            column, faults = convert(raw[name])
            if faults is not None and faults.any():
                if dropped is not None:
                    faults = np.where(dropped, 0, faults)
                for fault in Fault:
                    if len(hit := np.flatnonzero(faults == fault.value)):
                        where = f"{place} {rows[hit[0]]}"
                        value = f"{show(name)} is {_describe(raw[name], int(hit[0]))}"
                        reason = _reason(role, fault)
                        skipped.add(reason, len(hit), where, value, self._mends.get(reason))
                dropped = faults > 0 if dropped is None else dropped | (faults > 0)
            return column

        found = self.columns
        amounts = [name for name in (found.weight, *found.costs) if name is not None]
        if self._marks is None and len(rows) and (amounts or self._fields.real_scores):
            numeric = [raw[name] for name in (found.score, *amounts) if name is not None]
            self._marks = set().union(*map(_decimal_marks, numeric))
        score_fault = None

        def scores(column: Raw) -> columns.Converted:
            nonlocal score_fault
            score, faults = self._scores(column)
            if faults is None or not (self._fields.spare_score and found.pred):
                return score, faults
            bad = faults > 0
            if len(kept := np.flatnonzero(bad if dropped is None else bad & ~dropped)):
                value = f"{show(found.score)} is {_describe(column, int(kept[0]))}"
                score_fault = Example(f"{place} {rows[kept[0]]}", value, REASONS["bad_score"])
            return np.where(bad, np.nan, score), None

        as_labels = partial(columns.coded, meaning=self._label, as_labels=True)
        truths = partial(as_labels, meaning=self._truth)
        if self._fields.multilabel:
            sets: Any = partial(label_sets.read, label=self._label, classes=self._fields.classes)
            as_labels = truths = sets
        groups = partial(columns.coded, meaning=self._group)
        y_true = read("true", found.true, truths)
        if self._fields.labelled_as is not None:
            y_true = Coded(np.zeros(len(rows), np.int32), [self._fields.labelled_as])
        # An ignored row is not also skipped for a fault. A join ignores its rows after pairing.
        if self._fields.ignore and y_true is not None and self._fields.carries != "truth":
            marked = labels.among(y_true, self._fields.ignore)
            skipped.ignored += int((marked if dropped is None else marked & ~dropped).sum())
            dropped = marked if dropped is None else dropped | marked
        batch = Batch(
            rows,
            y_true,
            read("pred", found.pred, as_labels),
            read("score", found.score, scores),
            read("weight", found.weight, self._weights),
            read("time", found.time, self._times),
            columns.one_id([read("id", name, self._ids) for name in found.id]),
            {
                asked: read("by", name, groups)
                for asked, name in zip(self._fields.by, found.by, strict=True)
            },
            place=place,
            sample_prob=read("sample_prob", found.sample_prob, _chances),
            unit=read("unit", found.unit, units.read),
            score_fault=score_fault,
            costs={
                setting: read("cost", name, lambda column: costs.checked(*self._weights(column)))
                for (setting, _), name in zip(self._fields.costs, found.costs, strict=True)
            },
            details={
                asked: grid.read(raw[name], exact=bool(self._fields.examples))
                for asked, name in zip(self._fields.explain, found.explain, strict=True)
            },
        )
        if found.challenger:
            batch = replace(batch, challenger=self._challenger(raw[found.challenger]))
        if found.class_scores:
            table = self._class_scores(partial(read, "score"))
            y_pred = table.highest() if found.pred is None else batch.y_pred
            batch = replace(batch, class_scores=table, y_pred=y_pred)
        if dropped is not None:
            batch = batch.take(~dropped)

        def tidy(column: Any) -> Any:
            # The values of a delimited block come from its rows, so all are in use at first.
            tight = dropped is None and self._separator is not None and not found.paths
            tight = tight and not found.class_scores
            return column if column is None or tight else arrays.compact(column)

        by: dict[str, Coded] = {name: tidy(column) for name, column in batch.by.items()}
        y_true, y_pred = tidy(batch.y_true), tidy(batch.y_pred)
        return replace(batch, y_true=y_true, y_pred=y_pred, by=by, skipped=skipped)

    def _unpacked(self, records: Records, objects: Collection[str]) -> Records:
        found = self.columns
        numbering = self._fields.numbering if found.numbered else None
        if numbering:
            numbering.check_blanks(records)
        if found.paths:
            if len(records.rows):
                for path in self._unchecked_paths:
                    unpack.refuse_dead_end(path, records)
                self._unchecked_paths = []
            unpack.unpack(records, found)
            objects = {*objects, *(path.name for path in found.paths)}
        if numbering:
            records.raw[ROW] = arrays.from_numpy(numbering.next(records))
        unpack.make_single(records, found, objects, self.zoned, self.spare)
        return records

    def _scores(self, column: Raw) -> columns.Converted:
        if not self._fields.real_scores:
            return columns.numbers(column)
        # In 1,234 the mark is for thousands if other numbers show another decimal mark.
        if len(marks := self._marks or set()) == 1:
            return columns.numbers(column, thousands="," if "." in marks else ".")
        return columns.numbers(column, "" if self._separator == ";" else ",")

    def _class_scores(self, read: Callable[..., Any]) -> score_table.ScoreTable:
        fields, names = self._fields, self.columns.class_scores
        if not self.columns.classes:
            return read(names[0], partial(score_table.read, classes=fields.classes))  # type: ignore[no-any-return]
        scores = (read(name, columns.numbers) for name in names)
        return score_table.of_columns(dict(zip(self.columns.classes, scores, strict=True)))

    def _challenger(self, column: Raw) -> Coded:
        fields = self._fields
        if self.columns.pred or self.columns.class_scores:
            return challenger.of_labels(columns.coded(column, self._label, as_labels=True)[0])
        given = (fields.challenger_threshold, fields.threshold, DEFAULT_THRESHOLD)
        threshold = next(each for each in given if each is not None)
        classes = labels.classes_under_threshold(fields.pos_label)
        return challenger.of_scores(*self._scores(column), threshold, classes, fields.real_scores)

    def _ids(self, column: Raw) -> columns.Converted:
        """Outside a join a row counts without an id."""
        ids, faults = columns.identifiers(column)
        fields = self._fields
        if (fields.examples or fields.pairs_by_id) and fields.carries in ("both", "any"):
            return ids.fill_null("") if ids.null_count else ids, None
        return ids, faults

    def _weights(self, column: Raw) -> columns.Converted:
        # Weights, unlike probabilities, run into the thousands, so 1,234 can be read in two ways.
        # Only the mark that the source shows to be its decimal one is beyond doubt.
        marks = self._marks or set()
        if self._separator == ";" and marks != {"."}:
            marks = marks | {","}
        doubtful = ("." if "," in marks else "") + ("" if marks == {","} else ",")
        weights, faults = columns.numbers(column, doubtful)
        if (negative := weights < 0).any():
            faults = np.zeros(len(weights), np.uint8) if faults is None else faults
            faults[negative & (faults == 0)] = Fault.BAD.value
        return weights.astype(np.float64, copy=False), faults

    def _times(self, column: Raw) -> columns.Converted:
        if self._style is None and len(column):
            # Evenly spread rows tell as much as all of them, at a fraction of the cost.
            every = len(column) // 5000 + 1
            if isinstance(column, list):
                sample = arrays.distinct(column[::every]).values
            else:
                spread = arrays.take(arrays.decoded(column), np.arange(0, len(column), every))
                sample = arrays.distinct(spread).values
            if are_spreadsheet_days(sample) and not self._fields.time_optional:
                raise InputError(
                    f"The times in {show(self.columns.time)}, such as {_describe(column, 0)}, look "
                    "like a spreadsheet's day numbers. Format the column as dates and save it "
                    "again. If they are seconds, write them as ISO 8601 times."
                )
            style = TimeStyle.of(sample, self._fields.date_order, self._fields.zone)
            # Numbers near 2000 may be years, or seconds since a program started. Years repeat.
            repeats = len(sample) < len(range(0, len(column), every))
            likely = self._plain.years or repeats or self._separator is not None
            self._style = replace(style, years=likely and are_years(sample))
        nanoseconds, faults = columns.instants(column, self._style or self._plain)
        if self._fields.time_optional and faults is not None:  # Such rows come last, in order.
            now = time.time_ns() + np.arange(len(faults))
            nanoseconds, faults = np.where(faults, now, nanoseconds), None
        return nanoseconds.view("M8[ns]"), faults


class _Cached(dict[Any, Any]):
    """A function's answers for short texts, which come again in every batch."""

    def __init__(self, meaning: Callable[[Any], Any]) -> None:
        self._meaning = meaning

    def __missing__(self, value: Any) -> Any:
        result = self._meaning(value)
        if isinstance(value, (bytes, str)) and len(value) <= 200 and len(self) < 50_000:
            self[value] = result
        return result


def _chances(column: Raw) -> columns.Converted:
    """The column of `sample_prob`. A missing value is NaN: only a labelled row needs one."""
    chances, faults = columns.numbers(column)
    chances = chances.astype(np.float64)
    if faults is not None:
        missing = faults == Fault.MISSING.value
        chances[missing], faults = np.nan, np.where(missing, 0, faults).astype(np.uint8)
    return chances, faults


def _truth(meaning: Callable[[Any], Any], fields: Fields, value: Any) -> Any:
    """A true label. NA is one if `ignore` names it. Where labels are optional, a gap is None."""
    if (label := meaning(value)) is not Fault.MISSING:
        return label
    if (word := values.spell(value)) in fields.ignore:
        return word
    return None if fields.carries == "any" else label


def _decimal_marks(column: Raw) -> set[str]:
    """The marks that the first texts of the column use, beyond doubt, as decimal marks."""
    sample = arrays.distinct(column[:2000]).values
    texts = (values.spell(value) for value in sample if isinstance(value, (str, bytes)))
    return {mark for text in texts if (mark := values.decimal_mark(text))}


def _repeat(text: str, count: int) -> pa.Array:
    zeros = arrays.from_numpy(np.zeros(count, np.int32))
    return pa.DictionaryArray.from_arrays(zeros, arrays.from_strings([text]))


def _reason(role: str, fault: Fault) -> str:
    if fault is Fault.TOO_LARGE:
        return "too_large"
    if fault is Fault.AMBIGUOUS:
        return "ambiguous_date" if role == "time" else "ambiguous_number"
    return f"missing_{role}" if fault is Fault.MISSING else f"bad_{role}"


def _describe(column: Raw, row: int) -> str:
    one = column[row : row + 1]
    if isinstance(one, list) or pa.types.is_nested(one.type):
        if type(cell := containers.cells(one)[0]) in (list, dict):
            return show(cell)
        if type(cell) is Unusable:
            return cell.shown
        one = [cell]
    single = arrays.distinct(one if isinstance(one, list) else arrays.decoded(one))
    text = values.spell(single.values[single.codes[0]])
    return show(text) if text else "empty"
