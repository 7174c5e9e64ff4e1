"""What the library's join is given, checked now and made fit to wait on disk."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Set
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np

from streamtally._errors import InputError, show
from streamtally.events.values import identifier
from streamtally.join.joiner import decimals
from streamtally.tallies import ClassScores, MultiLabel, Scores, Tally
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


def labels_of(tally: Tally, values: Any, name: str) -> list[Any]:
    """Labels, or for a MultiLabel label sets, as plain values."""
    if isinstance(tally, MultiLabel):
        return _table(values, name)
    coded = factorize(as_column(values, name))
    used = set(np.unique(coded.codes).tolist())
    plain = [as_label(v, name) if i in used else None for i, v in enumerate(coded.values)]
    return _rows(type(coded)(coded.codes, plain))


def predictions_of(tally: Tally, values: Any) -> list[Any]:
    if isinstance(tally, Scores):
        return decimals(to_floats(as_column(values, "y_score")))
    if isinstance(tally, ClassScores):
        table = tally._columns([], values)["y_score"]
        scores = tally._scores(table, in_row)
        flat = decimals(to_floats(scores))
        classes = len(tally.labels)
        return [flat[at : at + classes] for at in range(0, len(flat), classes)]
    return labels_of(tally, values, "y_pred")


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


def of_length(count: int, columns: list[list[Any]]) -> list[list[Any]]:
    if any(len(column) != count for column in columns):
        raise InputError(
            f"There are {count:,} ids, but a column has other rows. Give each the same."
        )
    return columns
