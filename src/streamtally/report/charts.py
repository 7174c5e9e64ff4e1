"""The numbers behind the page's charts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from streamtally.report.record import OPTIONAL, Interval, Record


@dataclass(frozen=True, kw_only=True)
class HeatMap(Record):
    """The confusion matrix, or the part of it that has the worst classes."""

    labels: Sequence[str]
    matrix: Sequence[Sequence[float]]
    support: Sequence[float]


@dataclass(frozen=True, kw_only=True)
class ScoreCurves(Record):
    """Weights of true and false positives: at each of `thresholds`, and along the ROC `curve`."""

    probability: bool
    positives: float
    negatives: float
    thresholds: Sequence[float]
    tp: Sequence[float]
    fp: Sequence[float]
    curve: Mapping[str, Sequence[float]]  # "tp" and "fp"
    calibration: Sequence[Sequence[float]] | None  # the share of positives, and the mean score


@dataclass(frozen=True, kw_only=True)
class Charts(Record):
    heat: HeatMap | None = None
    scores: ScoreCurves | None = None


@dataclass(frozen=True, kw_only=True)
class TrendPoint(Record):
    """The figures of one stretch of events. NaN means undefined."""

    x: int  # the number of its last event
    time: str | None  # of that event
    so_far: float  # F1 of all stretches up to here
    support: float
    precision: float
    recall: float
    f1: float
    interval: Interval | None = field(default=None, metadata=OPTIONAL)  # of F1
    measured: tuple[str, ...] = field(default=(), metadata=OPTIONAL)


@dataclass(frozen=True, kw_only=True)
class TrendChart(Record):
    """The stream in stretches of `size` events, oldest first."""

    points: Sequence[TrendPoint]
    size: int
    first_event: int
    thin: bool  # whether the stretches are too small for a macro average


@dataclass(frozen=True, kw_only=True)
class Reading(Record):
    """The headline figures as they read at one moment of a run."""

    start: datetime
    precision: float | None
    recall: float | None
    f1: float | None


# With fewer events to a class than this, a macro average reads low.
EVENTS_PER_CLASS = 10
