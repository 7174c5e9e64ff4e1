"""How far the labels of a join have come. docs/late-labels.md defines the fields."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime

from streamtally.report.record import GroupKey, Label, Record


class LabelledShare(Record):
    """The weight of some predictions in view, and how much of it has a label."""

    predictions: float
    labelled: float
    assumed: float  # given the label `unlabelled_as` when their wait ended
    coverage: float | None

    @property
    def counted(self) -> float:
        """The weight that the figures include."""
        return self.labelled + self.assumed


class ClassCoverage(LabelledShare):
    label: Label  # as predicted


class GroupCoverage(LabelledShare):
    key: GroupKey
    classes: Sequence[ClassCoverage]


class PeriodCoverage(LabelledShare):
    start: datetime
    classes: Sequence[ClassCoverage]
    open: bool  # whether its labels may still come


class JoinSummary(Record):
    """The counts are of all time. `classes`, `groups` and `history` are of what is in view."""

    coverage: float | None
    pending: int
    predictions: int
    labelled: int
    expired: int
    repeated_predictions: int
    labels: int
    duplicates: int
    conflicts: int
    late: int
    matched_labels: int
    unmatched: int
    overdue: int
    wait: float | None  # seconds
    classes: Sequence[ClassCoverage]
    groups: Sequence[GroupCoverage]
    history: Sequence[PeriodCoverage]
