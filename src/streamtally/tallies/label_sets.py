"""The forms in which an event's several labels come, brought to one."""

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
from streamtally.tallies.columns import as_column, factorize, is_column, plain_scalar, to_floats
from streamtally.tallies.tables import dense

Where = Callable[[int], str]


class Entries(NamedTuple):
    """Each mention of a label: its row, the label, and whether it is on."""

    rows: Ints
    labels: Coded
    on: NDArray[np.bool_]


class Indicators:
    """A table of zeros and ones, with the label of each column."""

    def __init__(self, table: Any, labels: list[Any] | None) -> None:
        self.table, self.shape = table, table.shape
        self.labels = list(range(table.shape[1])) if labels is None else labels

    def __getitem__(self, rows: slice) -> Indicators:
        return Indicators(self.table[rows], self.labels)

    def flags(self, name: str, where: Where) -> NDArray[np.bool_]:
        flat = dense(self.table).ravel()
        return _flags(flat, name, lambda at: where(at // self.shape[1])).reshape(self.shape)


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
