"""The section on a join: how many predictions have their label, by class, group and period."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypeVar

from streamtally.events.join_counts import JoinCounts
from streamtally.report import Deferred, LazySequence, Report
from streamtally.report.coverage import ClassCoverage, GroupCoverage, JoinSummary, PeriodCoverage
from streamtally.report.figures import ClassFigures, Figures, GroupFigures, PeriodFigures
from streamtally.tallies import Grouped, Tally, read
from streamtally.tallies.state import HIGH, LOW, half
from streamtally.trackers.sections import warnings
from streamtally.trackers.sections.counts import period_seconds
from streamtally.trackers.stages import ARRIVED, ASSUMED, CLASS_MARK, IGNORED, LABELLED

_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_Row = TypeVar("_Row", ClassFigures, Figures, GroupFigures, PeriodFigures)


def fields(
    report: Report, stages: Tally, join: JoinCounts, text: bool, sampled: bool = False
) -> dict[str, Any]:
    """Adds `join`, and gives the figures that `report` has their `coverage` and `open`.

    `stages` counts the pairs of stage and predicted class. `text` tells that labels are text.
    """
    summary = Deferred(lambda: summarise(stages, join, text))

    def overall() -> Figures:
        by_label = {str(row.label): row.coverage for row in summary.get().classes}
        classes = Deferred(
            lambda: tuple(
                _with(row, coverage=by_label.get(str(row.label))) for row in report.overall.classes
            )
        )
        return _with(report.overall, coverage=shares(stages)["coverage"])._replace(classes=classes)

    def groups() -> Sequence[GroupFigures]:
        by_key = {tuple(group.key.values()): group.coverage for group in summary.get().groups}
        return LazySequence(
            lambda group: _with(group, coverage=by_key.get(tuple(group.key.values()))),
            report.groups,
        )

    def history() -> Sequence[PeriodFigures]:
        by_start = {
            p.start: {"coverage": p.coverage, "open": p.open} for p in summary.get().history
        }
        unknown = {"coverage": None, "open": True}
        return LazySequence(lambda p: _with(p, **by_start.get(p.start, unknown)), report.history)

    return {
        "join": summary,
        "overall": Deferred(overall),
        "groups": Deferred(groups),
        "history": Deferred(history),
        "warnings": warnings.added(
            report,
            lambda: warnings.about_join(report, join, summary.get(), sampled, _ignored(stages)),
        ),
    }


def _with(row: _Row, **figures: Any) -> _Row:
    return row._replace(**figures, measured=(*row.measured, *figures))


def summarise(stages: Tally, join: JoinCounts, text: bool) -> JoinSummary:
    """The join's counts over all time, with the coverage in view by class, group and period."""

    def is_open(start: datetime) -> bool:
        if join.wait is None or join.watermark is None:
            return join.wait is not None
        end = start.timestamp() + (period_seconds(stages.window) or 0)
        return end * 1e9 + join.wait > join.watermark

    def history() -> tuple[PeriodCoverage, ...]:
        return tuple(
            PeriodCoverage(start=start, **shares(period, text), open=is_open(start))
            for start, period in stages.history()
        )

    def groups() -> tuple[GroupCoverage, ...]:
        by = read.group_columns(stages)
        return tuple(
            GroupCoverage(key=dict(zip(by, key, strict=True)), **shares(own, text))
            for key, own in (stages.items() if isinstance(stages, Grouped) else ())
        )

    parts: dict[str, Any] = {"groups": Deferred(groups), "history": Deferred(history)}
    return JoinSummary(**join.to_dict(), classes=shares(stages, text)["classes"], **parts)


def shares(stages: Tally, text: bool = True) -> dict[str, Any]:
    """`{predictions, labelled, assumed, coverage, classes}` of what is in view, in weight.

    Classes are integers where they can be, unless the labels are `text`.
    """
    by_class = _by_class(stages)
    typed = str if text or not all(map(_INTEGER.fullmatch, by_class)) else int
    classes = tuple(
        ClassCoverage(label=typed(name), **_share([by_class[name]]))
        for name in sorted(by_class, key=typed)
    )
    return {**_share(list(by_class.values())), "classes": classes}


def _by_class(stages: Tally) -> dict[str, dict[str, float]]:
    """The weight in view at each stage, for each predicted class."""
    view = read.in_view(read.whole(stages))
    by_class: dict[str, dict[str, float]] = {}
    for key, (w, _) in zip(view.main.records["key"], view.main.records["sums"], strict=True):
        stage, name = (str(view.labels[half(key, shift)]) for shift in (HIGH, LOW))
        by_class.setdefault(name.removeprefix(CLASS_MARK), {})[stage] = float(w)
    return by_class


def _ignored(stages: Tally) -> float:
    return sum(weights.get(IGNORED, 0.0) for weights in _by_class(stages).values())


def _share(weights_by_stage: list[dict[str, float]]) -> dict[str, Any]:
    arrived, labelled, assumed = (
        sum(weights.get(stage, 0.0) for weights in weights_by_stage)
        for stage in (ARRIVED, LABELLED, ASSUMED)
    )
    coverage = min(labelled / arrived, 1.0) if arrived else None
    return {"predictions": arrived, "labelled": labelled, "assumed": assumed, "coverage": coverage}
