"""Columns of labels, brought to the one type that a tally holds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally.monitor.counting import Label
from streamtally.tallies.coded import Coded

Weights = NDArray[np.float64] | None


def implies_one(labels: Iterable[Label]) -> bool:
    """Whether 1 is the positive label without anyone saying so."""
    distinct = set(labels)
    return distinct <= {0, 1} or distinct <= {-1, 1}


def in_use(column: Coded, weight: Weights = None) -> set[Label]:
    """The labels of the rows that weigh something. Unlike `values`, this reads every row."""
    codes = column.codes if weight is None else column.codes[weight > 0]
    return {column.values[code] for code in np.flatnonzero(np.bincount(codes)).tolist()}


def differing_in_case(column: Coded, label: Label | None) -> set[Label]:
    if not isinstance(label, str):
        return set()
    folded = label.casefold()
    return {value for value in column.values if str(value).casefold() == folded} - {label}


def has_text(column: Coded, weight: Weights) -> bool:
    """Whether a row that weighs something has a text label."""
    return _any_text(column.values) and _any_text(in_use(column, weight))


def _any_text(labels: Iterable[Label]) -> bool:
    return str in set(map(type, labels))


def typed(column: Coded, text: bool) -> Coded:
    """The column with only strs or, for one without `has_text`, only ints."""
    if text:
        return Coded(column.codes, list(map(str, column.values)))
    # Any text here belongs to rows of weight 0, which add no label.
    return Coded(column.codes, [1 if isinstance(value, str) else value for value in column.values])


def cut(
    y_true: Coded, score: NDArray[Any], threshold: float, pos_label: Label | None
) -> tuple[Coded, Coded]:
    """Truth and prediction as the positive label against the rest.

    The rest gets a name of its own, since a batch need not hold the log's other labels.
    """
    positive = 1 if pos_label is None else pos_label
    names = [0, 1] if str(positive) == "1" else [f"not {positive}", positive]
    truth = [names[str(value) == str(positive)] for value in y_true.values]
    return Coded(y_true.codes, truth), Coded((score >= threshold).view(np.int8), names)
