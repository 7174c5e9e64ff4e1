"""Figures that are expected from the scores, not observed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime

from streamtally.report.record import GroupKey, Interval, Record


class EstimatedFigures(Record):
    total: float
    tp: float
    fp: float
    fn: float
    tn: float
    precision: float | None
    recall: float | None
    f1: float | None
    bands: Mapping[str, Interval | None]  # empty for groups and periods


class GroupEstimate(EstimatedFigures):
    key: GroupKey


class PeriodEstimate(EstimatedFigures):
    start: datetime


class OverallEstimate(EstimatedFigures):
    unlabelled: EstimatedFigures | None  # in a join, of the predictions that have no label
    groups: Sequence[GroupEstimate]
    history: Sequence[PeriodEstimate]
