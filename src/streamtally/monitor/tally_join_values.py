"""What the library's join is given, checked now and made fit to wait on disk."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Set
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from streamtally._core import native
from streamtally._errors import InputError, show
from streamtally.events.values import identifier
from streamtally.join.rows import decimals
from streamtally.tallies import ClassScores, MultiLabel, Scores, Tally
from streamtally.tallies.coded import Coded
from streamtally.tallies.columns import as_column, factorize, plain_scalar, to_floats
from streamtally.tallies.labels import as_label, as_text, is_missing
from streamtally.tallies.tables import as_table, column_names, dense


def ids_of(ids: Any) -> list[str | None]:
    """Each id as text, so that 7 and "7" are one; None where it is missing."""
    column = as_column(ids, "ids")
    if isinstance(column, np.ndarray | list):
        narrow = isinstance(column, np.ndarray) and column.dtype in (np.float32, np.float16)
        values = list(column) if isinstance(column, list) or narrow else column.tolist()
    else:
        values = _rows(column)
    return [
        str(value)
        if type(value) is int or (type(value) is str and value.isascii() and value)
        else _id(value, row)
        for row, value in enumerate(values)
    ]


def _id(value: Any, row: int) -> str | None:
    if isinstance(value, tuple):
        parts = [_id(part, row) or "" for part in value]
        return ",".join(map(_escaped, parts)) if parts and all(parts) else None
    rounded = isinstance(value, np.float32 | np.float16) and abs(value) >= 2 ** (
        np.finfo(type(value)).nmant + 1
    )
    value = plain_scalar(value)
    if isinstance(value, str):
        return as_text(value, "The id", f" in row {row}") or None
    if is_missing(value):
        return None
    usable = isinstance(value, numbers.Real | Decimal | UUID) and not isinstance(value, bool)
    if usable and not rounded and isinstance(text := identifier(value), str):
        return text
    raise InputError(
        f"The id {show(value)} in row {row} is not an integer or text, and a float may have "
        "lost digits. Keep ids as integers or strings from where they are read."
    )


def _rows(column: Any) -> list[Any]:
    coded = factorize(column)
    values: list[Any] = np.fromiter([*coded.values, None], object)[coded.codes].tolist()
    return values


def _escaped(part: str) -> str:
    return part.replace("\\", "\\\\").replace(",", "\\,")


def _each(rows: list[Any]) -> Coded:
    return Coded(np.arange(len(rows)), rows)


def labels_of(tally: Tally, values: Any, name: str) -> Coded:
    """Labels, or for a MultiLabel label sets, as plain values that are all in use."""
    if isinstance(tally, MultiLabel):
        return _each(_table(values, name))
    coded = factorize(as_column(values, name))
    codes, firsts = native.factorize_bits(coded.codes.view(np.uint32))
    return Coded(codes, [as_label(coded.values[i], name) for i in coded.codes[firsts].tolist()])


def predictions_of(tally: Tally, values: Any) -> tuple[Coded, Any]:
    """The predictions as plain values, and their scores. Only a Scores has the second."""
    if isinstance(tally, Scores):
        scores = to_floats(as_column(values, "y_score"))
        return Coded(np.zeros(len(scores), np.int32), [None]), scores
    if isinstance(tally, ClassScores):
        table = tally._columns([], values)["y_score"]
        flat = decimals(to_floats(tally._scores(table, in_row)))
        return _each(flat.reshape(-1, len(tally.labels)).tolist()), None
    return labels_of(tally, values, "y_pred"), None


def for_tally(column: Coded) -> Any:
    """A column that has waited, as a tally takes it: label sets and rows of scores in a list."""
    if isinstance(column.values[0], dict | list):
        return [column.values[code] for code in column.codes.tolist()]
    return column


def _table(values: Any, name: str) -> list[Any]:
    table, names = as_table(values, name), column_names(values)
    if isinstance(table, list):
        return [_label_set(line) for line in table]
    lines = dense(table).tolist()
    return [dict(zip(names or range(len(line)), line, strict=True)) for line in lines]


def _label_set(line: Any) -> dict[Any, Any]:
    if hasattr(line, "items") and not isinstance(line, Mapping):
        line = dict(line.items())
    if isinstance(line, Mapping):
        return {as_label(label, "A label"): bool(on) for label, on in line.items()}
    items = list(map(plain_scalar, line))
    if isinstance(line, Set) or all(isinstance(item, str) for item in items):
        return {as_label(label, "A label"): True for label in items}
    return {column: bool(on) for column, on in enumerate(items)}


def stand_in(tally: Tally, given: Any, count: int, *, for_truth: bool) -> Any:
    """A column that the tally takes beside `given`, so that `given` can be checked alone."""
    if isinstance(tally, Scores):
        return [tally._positive] * count if for_truth else np.zeros(count)
    if isinstance(tally, ClassScores):
        return [tally.labels[0]] * count if for_truth else np.zeros((count, len(tally.labels)))
    return given


def in_row(row: int) -> str:
    return f" in row {row}"


def check_lengths(count: int, columns: list[Coded]) -> None:
    if any(len(column) != count for column in columns):
        raise InputError(
            f"There are {count:,} ids, but a column has other rows. Give each the same."
        )
