"""Where a model is bad or has got worse, and some of the events that it got wrong."""

from __future__ import annotations

from dataclasses import field
from datetime import datetime

from streamtally.report.record import OPTIONAL, GroupKey, Label, Record


class BadSlice(Record):
    key: GroupKey  # a range of numbers is text, as "[10, 20)" or ">=20"
    total: float
    value: float | None  # the metric in it
    rest: float | None  # and outside it
    p: float  # the p-value, corrected for the number of slices tried
    metric: str
    text: str  # the key in words
    # The weights of TP, FN and FP, and of the right and the wrong among all other events.
    outcomes: tuple[float, ...] = field(default=(), metadata=OPTIONAL, repr=False)


class ChangedSlice(BadSlice):
    baseline: float | None  # the metric in this slice of the baseline
    part: float  # how much of the overall `diff` comes from this slice


class Example(Record):
    id: str | None
    time: datetime | None
    true: Label
    pred: Label
    score: float | None
    key: GroupKey  # its values of `by` and `explain`

    _leading = ()
