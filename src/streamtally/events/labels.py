"""Columns of labels: which are in use, their type, and the two classes under a threshold."""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Label
from streamtally._errors import InputError, show
from streamtally.events import values
from streamtally.tallies.coded import Coded
from streamtally.tallies.columns import plain_scalar

Weights = NDArray[np.float64] | None


def of_setting(value: Any, name: str) -> Label | None:
    """Read as a cell is, so that `true` and `1.0` both name the label 1."""
    value = value.value if isinstance(value, enum.Enum) else value
    label = None if value is None else values.label(plain_scalar(value), keep_na=True)
    if isinstance(label, values.Fault):
        raise InputError(f"`{name}` {show(value)} is not a label. Give an integer or a text.")
    return label


def ignored(given: Iterable[Any]) -> tuple[Label, ...]:
    """The labels of `ignore`, each once and in one order."""
    found = {of_setting(value, "ignore") for value in given}
    return tuple(sorted((label for label in found if label is not None), key=repr))


def among(column: Coded, wanted: Collection[Label | None]) -> NDArray[np.bool_]:
    """Marks the rows that have one of these labels."""
    marked: NDArray[np.bool_] = np.array([value in wanted for value in column.values], np.bool_)
    return marked.take(column.codes)


def in_use(column: Coded, weight: Weights = None) -> set[Label]:
    """The labels of the rows that weigh something. Unlike `values`, this reads every row."""
    codes = column.codes if weight is None else column.codes[weight > 0]
    return {column.values[code] for code in np.flatnonzero(np.bincount(codes)).tolist()}


def first_few(labels: Iterable[Label]) -> frozenset[Label]:
    """At most three, which is enough to tell that labels are not binary, or to name some."""
    distinct = frozenset(labels)
    return distinct if len(distinct) <= 3 else frozenset(sorted(distinct, key=repr)[:3])


def which_positive(labels: Iterable[Label]) -> str:
    named = ", ".join(sorted(map(show, labels)))
    return f"The labels include {named}. Say which one the scores are for with `pos_label`. " + (
        "If one stands for no label, leave it out with `ignore`."
    )


def differing_in_case(column: Coded, label: Label | None) -> set[Label]:
    if not isinstance(label, str):
        return set()
    texts = (value for value in column.values if isinstance(value, str) and value != label)
    return {text for text in texts if text.casefold() == label.casefold()}


def has_text(column: Coded, weight: Weights) -> bool:
    """Whether a row that weighs something has a text label."""
    return str in set(map(type, column.values)) and str in set(map(type, in_use(column, weight)))


def typed(column: Coded, text: bool) -> Coded:
    """The column with only strs or, for one without `has_text`, only ints."""
    if text:
        return Coded(column.codes, list(map(str, column.values)))
    # Any text here belongs to rows of weight 0, which add no label.
    return Coded(column.codes, [1 if isinstance(value, str) else value for value in column.values])


def positive(pos_label: Label | None) -> Label:
    """The label that high scores stand for."""
    return 1 if pos_label is None else pos_label


def classes_under_threshold(pos_label: Label | None) -> list[Label]:
    """The rest, then the positive label.

    The rest gets a name of its own, since one batch need not hold the log's other labels.
    """
    label = positive(pos_label)
    return [0, 1] if str(label) == "1" else [f"not {label}", str(label)]
