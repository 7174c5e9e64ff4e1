"""The figures of one set of events: the whole, a group or a period. None means undefined."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import field
from datetime import datetime
from typing import Any, Literal

from streamtally.report.record import OPTIONAL, GroupKey, Interval, Label, Record

RATES = ("precision", "recall", "f1")
# What was counted: a label for each event, a set of labels, or only a score for each class.
Task = Literal["single_label", "multilabel", "class_scores"]
_OPTIONAL_COLUMNS = (
    *("fbeta", "roc_auc", "average_precision"),
    *("top_k_accuracy", "hamming_loss", "coverage"),
)


class ClassFigures(Record):
    """One class against the rest."""

    label: Label
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    support: float
    roc_auc: float | None = field(default=None, metadata=OPTIONAL)
    coverage: float | None = field(default=None, metadata=OPTIONAL)
    measured: tuple[str, ...] = field(default=(), metadata=OPTIONAL, repr=False)


class Figures(Record):
    """docs/command.md defines each figure. `measured` names the optional ones that apply."""

    total: float = 0.0
    labels: Sequence[Label] = ()
    matrix: Sequence[Sequence[float]] | None = field(default=(), repr=False)
    average: str = "macro"
    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    support: float = 0.0
    f1: float | None = None
    fbeta: float | None = field(default=None, metadata=OPTIONAL)
    intervals: Mapping[str, Interval | None] = field(default_factory=dict)
    # Of F-beta. It needs a positive label and independent events.
    fbeta_interval: Interval | None = field(default=None, metadata=OPTIONAL, repr=False)
    why_no_interval: str | None = None  # a sentence, if a figure is defined and its interval is not
    classes: Sequence[ClassFigures] = field(default=(), repr=False)
    roc_auc: float | None = field(default=None, metadata=OPTIONAL)
    roc_auc_bounds: Interval | None = field(default=None, metadata=OPTIONAL)
    average_precision: float | None = field(default=None, metadata=OPTIONAL)
    top_k_accuracy: float | None = field(default=None, metadata=OPTIONAL)
    hamming_loss: float | None = field(default=None, metadata=OPTIONAL)
    coverage: float | None = field(default=None, metadata=OPTIONAL)
    measured: tuple[str, ...] = field(default=(), metadata=OPTIONAL, repr=False)
    task: Task = field(default="single_label", metadata=OPTIONAL)

    def numbers(self) -> dict[str, float | None]:
        """Each figure that is one number, under the CSV's names and in its order."""
        always = {name: getattr(self, name) for name in ("total", "support", "accuracy", *RATES)}
        optional = {n: getattr(self, n) for n in _OPTIONAL_COLUMNS if n in self.measured}
        return always | interval_ends(self.intervals) | optional

    def worst_classes(self) -> list[ClassFigures]:
        """The classes, worst first: by F1 or, where nothing was predicted, by ROC AUC."""
        metric = "roc_auc" if self.task == "class_scores" else "f1"
        return sorted(self.classes, key=lambda row: worst_first(getattr(row, metric), row.support))


class GroupFigures(Figures):
    key: GroupKey
    _leading = ("key", "support", "f1", "fbeta")


class PeriodFigures(Figures):
    start: datetime
    open: bool = field(default=False, metadata=OPTIONAL)  # whether its labels may still come
    # The rest are set only under `every`. A period is `partial` if an end of the range cuts it.
    end: datetime | None = field(default=None, metadata=OPTIONAL)
    partial: bool = field(default=False, metadata=OPTIONAL)
    groups: Sequence[GroupFigures] = field(default=(), metadata=OPTIONAL, repr=False)
    keys: Sequence[tuple[Any, ...]] = field(default=(), metadata=OPTIONAL, repr=False)  # of groups
    _leading = ("start", "end", "partial")


def has_class_aucs(figures: Figures) -> bool:
    """Whether each class has a ROC AUC of its own, as with `class_scores`."""
    return any("roc_auc" in row.measured for row in figures.classes[:1])


def wide_auc_bounds(figures: Figures) -> Interval | None:
    """The bounds of the ROC AUC, if they are far enough apart to be worth showing."""
    bounds = figures.roc_auc_bounds
    return bounds if bounds and bounds[1] - bounds[0] > 0.001 else None


def interval_ends(intervals: Mapping[str, Interval | None]) -> dict[str, Any]:
    """`precision_low`, `precision_high` and so on, for every rate."""
    return {
        f"{name}_{end}": value
        for name in RATES
        for end, value in zip(("low", "high"), intervals.get(name) or (None, None), strict=True)
    }


def worst_first(value: float | None, support: float) -> tuple[float, float]:
    """A sort key: the lowest figure first, then the larger support; undefined figures last."""
    return (math.inf if value is None else value, -support)
