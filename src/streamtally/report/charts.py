"""The numbers behind the page's charts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from datetime import datetime

from streamtally.report.record import OPTIONAL, Interval, Record

Series = Mapping[str, Sequence[float]]  # "precision", "recall", "f" and "support", at each point
Mistake = tuple[str, str, float]  # the truth, the prediction, and their weight
EVENTS_PER_CLASS = 10  # With fewer events than this for each class, a macro average reads low.


class Mistakes(Record):
    """The largest cells off the confusion matrix's diagonal, largest first."""

    largest: Sequence[Mistake]
    count: int  # of all such cells
    # For each label, the largest in which it is the truth, and those in which it is predicted.
    by_class: Mapping[str, Sequence[Mistake]]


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
    cost: Sequence[float] = ()  # of the errors at each of `thresholds`, if a cost was given


class Charts(Record):
    mistakes: Mistakes | None = None
    scores: ScoreCurves | None = None


class TrendPoint(Record):
    """The figures of one stretch. `f` is F1, or F-beta if there is a beta. NaN means undefined."""

    event: int | None  # the number of its last event, in a trend by events
    start: datetime | None  # in a trend by time
    so_far: float  # `f` of all stretches up to here
    support: float
    precision: float
    recall: float
    f: float
    interval: Interval | None  # of `f`
    open: bool  # whether its labels may still come
    models: Sequence[str]  # the models that have events in it


class TrendChart(Record):
    """The stream cut into stretches of `size` seconds or events: the non-empty, oldest first."""

    points: Sequence[TrendPoint]
    size: int
    by_time: bool
    first_event: int  # how many events came before it
    thin: bool  # whether the stretches are too small for a macro average
    whole: Mapping[str, float]  # the figures of all its events
    # Takes {column: values} and a class or None. Gives those events' figures, if they were kept.
    part: Callable[[Mapping[str, Sequence[str | None]], str | None], Series | None] = field(
        repr=False, compare=False, metadata=OPTIONAL
    )


class Reading(Record):
    """The headline figures as they read at one moment of a run."""

    start: datetime
    precision: float | None
    recall: float | None
    f1: float | None
