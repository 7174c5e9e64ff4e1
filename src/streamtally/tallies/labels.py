"""What a label is, and how labels get their codes."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from streamtally._core import Floats, Ints, Label, native
from streamtally._errors import InputError, show
from streamtally.tallies.coded import Coded
from streamtally.tallies.columns import is_from, plain_scalar

MAX_LENGTH = 4096  # characters in a label or a group value
LOWEST, HIGHEST = -(2**63), 2**64 - 1


def is_missing(value: Any) -> bool:
    if isinstance(value, Decimal):
        return value.is_nan()
    if isinstance(value, numbers.Real):
        return bool(value != value)
    return value is None or is_from(value, "pandas.api.typing", "NAType", "NaTType")


def as_label(value: Any, name: str, where: str = "") -> Label:
    """The int or str that `value` means."""
    value = plain_scalar(value)
    if is_missing(value):
        raise InputError(
            f"{name} is missing ({show(value)}){where}. Leave out events that have no label."
        )
    if isinstance(value, str):
        return as_text(value, name, where)
    if not isinstance(value, numbers.Real | Decimal) or isinstance(value, np.timedelta64):
        raise InputError(
            f"{name} is {show(value)}{where}, of type {type(value).__name__}. "
            "A label is an integer or a string: convert it, or use MultiLabel for sets of them."
        )
    number: Any = value
    if not LOWEST <= number <= HIGHEST:
        raise InputError(
            f"{name} is {show(value)}{where}, which does not fit 64 bits. Pass it as a string."
        )
    if number != int(number):
        raise InputError(
            f"{name} is {show(value)}{where}, which looks like a score, not a label. "
            "Count scores with Scores, or apply a threshold first."
        )
    return int(number)


def as_text(value: str, name: str, where: str = "") -> str:
    """A plain str that the saved format can hold."""
    if len(value) > MAX_LENGTH:
        raise InputError(
            f"{name} is {show(value)}{where}, of {len(value):,} characters; the limit is "
            f"{MAX_LENGTH:,}. Check that it is the right column."
        )
    try:
        return str.encode(value).decode()
    except UnicodeError:
        raise InputError(
            f"{name} is {show(value)}{where}, which is not valid Unicode. Decode it properly first."
        ) from None


def from_text(label: str) -> Label:
    """Undoes `str` for 0, 1 and -1, which are the labels that `implies_one` looks for."""
    return int(label) if label in ("0", "1", "-1") else label


def implies_one(labels: Iterable[Label]) -> bool:
    """Whether 1 is the positive label without anyone saying so: among 0 and 1, or -1 and 1."""
    distinct = set(labels)
    return distinct <= {0, 1} or distinct <= {-1, 1}


def check_type(label: Label, known: Iterable[Label], name: str, where: str = "") -> None:
    """Refuse a string among numbers, or a number among strings."""
    other = next(iter(known), label)
    if type(other) is not type(label):
        raise InputError(
            f"{name} is {show(label)}{where}, but the labels include {show(other)}: strings and "
            "numbers cannot be mixed. Convert them to one type."
        )


def as_labels(values: Any, known: list[Label]) -> list[Label]:
    """The `labels` argument of a read or a constructor: distinct, and of the known ones' type."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"labels={show(values)} is not a list. Give one, such as [0, 1].")
    labels = [as_label(value, "One of labels") for value in values]
    for label in labels:
        check_type(label, known or labels, "One of labels")
    if len(set(labels)) != len(labels):
        raise InputError(f"labels={show(labels)} repeats a label. Give each once.")
    return labels


class Admission:
    """Gives codes to the labels of some rows, and notes each new label's row, for messages."""

    def __init__(self, book: native.Codebook, first_row: int | None, w: Floats | None) -> None:
        self.book, self.first_row, self.w = book, first_row, w
        self.found: dict[Label, str] = {}

    def where(self, row: int) -> str:
        """Text such as " in row 7" for an error message; empty for a single event."""
        return "" if self.first_row is None else f" in row {self.first_row + row}"

    def codes(self, column: Coded, name: str, rows: Ints | None = None) -> Ints:
        """The code of each of the column's values. `rows` gives each entry's row, if not its place.

        A label that only rows of weight 0 have is checked but not kept; it gets the code 0.
        """
        codes, unknown = self.book.find_all(column.values)
        if not unknown:
            return codes
        firsts = counted = native.first_rows(column.codes, len(codes))
        if self.w is not None:
            w = self.w if rows is None else self.w[rows]
            counted = native.first_rows(column.codes, len(codes), w)
        new = np.flatnonzero((codes < 0) & (firsts >= 0))
        for index in new[np.argsort(firsts[new])].tolist():
            where = self.where(firsts[index] if rows is None else rows[firsts[index]])
            label = as_label(column.values[index], name, where)
            check_type(label, self.book.labels, name, where)
            if counted[index] >= 0:
                codes[index] = self.book.add(label)
                self.found.setdefault(label, where)
        return np.maximum(codes, 0)

    def refuse_missing(self, column: Coded, name: str) -> None:
        if column.codes.min(initial=0) < 0:
            as_label(None, name, self.where(int(np.argmax(column.codes < 0))))
