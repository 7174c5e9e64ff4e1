"""A challenger against the champion, on the same events."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from streamtally.report.record import OPTIONAL, Record

Verdict = Literal["better", "worse", "equivalent", "undecided"]
METRICS = ("precision", "recall", "f1", "accuracy")


class PairedFigure(Record):
    """`diff` is the challenger less the champion, and `low` and `high` are its 95% interval.

    None is undefined. So is the interval while the two disagree on too few events.
    """

    champion: float | None = None
    challenger: float | None = None
    diff: float | None = None
    low: float | None = None
    high: float | None = None


class Comparison(Record):
    events: int  # in view, that both models predicted
    disagreements: int  # those of them on which the predictions differ
    metric: str  # the one that `verdict` is about
    verdict: Verdict  # on the challenger
    precision: PairedFigure
    recall: PairedFigure
    f1: PairedFigure
    accuracy: PairedFigure
    name: str = field(default="", metadata=OPTIONAL)  # the challenger's column, or its model
    in_view: int = field(default=0, metadata=OPTIONAL)  # all events, whoever predicted them

    @property
    def figures(self) -> Mapping[str, PairedFigure]:
        return {metric: getattr(self, metric) for metric in METRICS}
