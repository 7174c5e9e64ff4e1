"""Converts MultiLabel's input (sets, dicts, lists, indicator tables) to one form."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from itertools import chain
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Ints
from streamtally._errors import InputError, show
from streamtally.tallies.coded import Coded
from streamtally.tallies.columns import (
    as_column,
    factorize,
    is_column,
    is_from,
    plain_scalar,
    to_floats,
)
from streamtally.tallies.labels import as_labels
from streamtally.tallies.tables import as_table, column_names, dense, is_sparse, unwrapped

Where = Callable[[int], str]


class Entries(NamedTuple):
    """Each mention of a label: its row, the label, and whether it is on."""

    rows: Ints
    labels: Coded
    on: NDArray[np.bool_]


class Indicators:
    """A table of zeros and ones, with the label of each column."""

    def __init__(self, table: Any, labels: list[Any] | None) -> None:
        self.table, self.shape, self.named = table, table.shape, labels is not None
        self.labels = list(range(table.shape[1])) if labels is None else labels

    def __getitem__(self, rows: slice) -> Indicators:
        return Indicators(self.table[rows], self.labels)

    def flags(self, name: str, where: Where) -> NDArray[np.bool_]:
        flat = dense(self.table).ravel()
        return _flags(flat, name, lambda at: where(at // self.shape[1])).reshape(self.shape)


def as_side(values: Any, name: str) -> Any:
    """The truth or the prediction of a batch: Indicators, or a list with each row's labels."""
    values = unwrapped(values)
    table, names = as_table(values, name), column_names(values)
    if not isinstance(table, list):
        return Indicators(table, None if names is None else as_labels(names, []))
    if _only_sets(table):
        return table
    if not set(map(type, table)) <= {list, tuple, np.ndarray}:
        table = [dense(line).ravel() if is_sparse(line) else line for line in table]
        if not all(map(_is_flags, table)):
            return table
        if series := [line for line in table if is_from(line, "pandas", "Series")]:
            index = series[0].index
            if not all(line.index.equals(index) for line in series):
                return table
            names = None if list(index) == list(range(len(index))) else as_labels(index, [])
    if not _is_flags(table[0]):
        return table
    try:
        array = np.asarray(table)
    except ValueError:
        return table
    return Indicators(array, names) if array.ndim == 2 else table


def _only_sets(lines: list[Any]) -> bool:
    return all(issubclass(kind, Set | Mapping) for kind in set(map(type, lines)))


def _is_sequence(line: Any) -> bool:
    plain = type(line) in (list, tuple)
    return plain or (
        is_column(line) and hasattr(line, "__len__") and not isinstance(line, Set | Mapping)
    )


def _is_flags(line: Any) -> bool:
    """Whether one event's labels are a row of indicators: a sequence, and not of strings."""
    if not _is_sequence(line) or len(line) == 0:
        return False
    return not isinstance(plain_scalar(next(iter(line))), str)


def refuse_ragged(*sides: Any) -> None:
    """Raise for lists of numbers of unequal length: they are labels, not indicator rows."""
    lines = [
        line
        for side in sides
        if isinstance(side, list) and not _only_sets(side)
        for line in side
        if _is_sequence(line)
    ]
    widths = {len(line) for line in lines if _is_flags(line)}
    widths |= {side.shape[1] for side in sides if isinstance(side, Indicators) and not side.named}
    if len(widths) > 1 or (widths and not all(map(len, lines))):
        raise InputError(
            "Lists of numbers are read as rows of indicators, but these differ in length. "
            "Give integer labels as sets."
        )


def entries(side: Any, name: str, where: Where) -> Entries:
    if isinstance(side, Indicators):
        count, width = side.shape
        labels = Coded(np.tile(np.arange(width, dtype=np.int32), count), side.labels)
        return Entries(np.repeat(np.arange(count), width), labels, side.flags(name, where).ravel())
    kinds = set(map(type, side))
    sets = all(issubclass(kind, Set) for kind in kinds)
    if not sets and not all(issubclass(kind, Mapping) for kind in kinds):
        side = [_as_mapping(line, name, where(row)) for row, line in enumerate(side)]
    rows = np.repeat(np.arange(len(side)), np.fromiter(map(len, side), np.int64, len(side)))
    labels = factorize(list(chain.from_iterable(side)))
    if sets:
        return Entries(rows, labels, np.ones(len(rows), bool))
    values = list(chain.from_iterable(map(methodcaller("values"), side)))
    return Entries(rows, labels, _flags(values, name, lambda at: where(int(rows[at]))))


def _as_mapping(line: Any, name: str, where: str) -> Mapping[Any, Any]:
    """A list of strings is a set of labels; a list of numbers is always a row of indicators."""
    if isinstance(line, Mapping):
        return line
    if not is_column(line):
        raise InputError(
            f"{name} is {show(line)}{where}, not a set of labels. "
            "Give a set such as {'sport'}, a {label: bool} dict, or a row of zeros and ones."
        )
    items = list(line if isinstance(line, Set) else as_column(line, name))
    if isinstance(line, Set) or all(isinstance(plain_scalar(item), str) for item in items):
        return dict.fromkeys(map(plain_scalar, items), True)
    if is_from(line, "pandas", "Series"):
        return dict(zip(as_labels(line.index, []), items, strict=True))
    return dict(enumerate(items))


def _flags(values: Any, name: str, where: Where) -> NDArray[np.bool_]:
    if getattr(values, "dtype", None) == np.bool_:
        return np.asarray(values)
    numbers = to_floats(values)
    on: NDArray[np.bool_] = numbers == 1
    if not (fine := on | (numbers == 0)).all():
        at = int(np.argmin(fine))
        raise InputError(
            f"{name} holds {show(plain_scalar(values[at]))}{where(at)}, where an indicator must be "
            "0 or 1. Apply a threshold to scores; give integer labels as a set, not a list."
        )
    return on
