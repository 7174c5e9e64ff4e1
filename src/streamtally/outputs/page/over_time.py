"""The page's chart over time, which is drawn from one of three series.

- periods: those of a window, or of `every`
- stretches: equal spans of time or of events, which cover all that this process has read
- readings: the headline figures of earlier reports

A point has its place `x` and its figures, and on a time axis also `from` and `to`. The figure `f`
is the main one: F1, F-beta or ROC AUC.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from streamtally.outputs import scope
from streamtally.outputs.page import words
from streamtally.outputs.page.table import Table
from streamtally.outputs.text import amount, counted, rate
from streamtally.report import Report
from streamtally.report.charts import EVENTS_PER_CLASS, Series, TrendChart
from streamtally.report.figures import PeriodFigures
from streamtally.report.record import iso

Chart = dict[str, Any]
Key = Mapping[str, str | None]

_PERIODS = 500
_PARTS = 200  # An HTML file holds the charts of this many rows of each table.
_GROUP_PERIODS = 5000  # Past this many groups times periods, it holds none of the groups'.
_THIN = "With so few events to a class, a macro average tends to read low."


def chart(report: Report, key: Key | None = None, label: str | None = None) -> Chart | None:
    """The chart of all events, or of those with this `key` or class. None if it was not kept."""
    report = report._past or report
    trend, where = own_trend(report)
    # After a restart the stretches lack the earlier events, which a window's periods still have.
    whole_trend = trend and not trend.first_event and trend.by_time
    asked = report.range or (report.tumbling and not report.tumbling.older_dropped)
    found: Chart | None
    if (asked or not whole_trend) and not key and report.history:
        found = _periods(report, label)
    elif trend:
        found = _stretches(report, trend, where | {n: [v] for n, v in (key or {}).items()}, label)
    elif report._readings and not (key or label or report.beta):
        found = _readings(report)
    else:
        return None
    if found is None:
        return None
    final = _final(found, report.zone) if report.join else None
    return found | {"name": words.main_name(report), "changes": _changes(report), "final": final}


def own_trend(report: Report) -> tuple[TrendChart | None, dict[str, list[str | None]]]:
    """The report's trend, and the filter that narrows it to the report's events."""
    if report._trend is None and report._live and not report.range:
        where = {name: list(map(words.text_of, own)) for name, own in report.where.items()}
        return report._live._trend, where
    return report._trend, {}


def _span(start: datetime, end: datetime, zone: str) -> dict[str, Any]:
    return {"x": words.on_axis(start, zone), "from": iso(start), "to": iso(end)}


def _with_gaps(points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Puts an empty point wherever time is skipped, so that the lines break there."""
    spaced = points[:1]
    for point in points[1:]:
        if "from" in point and spaced[-1]["to"] != point["from"]:
            spaced.append({"x": (spaced[-1]["x"] + point["x"]) // 2})
        spaced.append(point)
    return spaced


def _stretches(
    report: Report, trend: TrendChart, where: Mapping[str, Sequence[str | None]], label: str | None
) -> Chart | None:
    names = ("precision", "recall", "f", "support", "interval", "so_far")
    figures = [{name: getattr(point, name) for name in names} for point in trend.points]
    if where or label is not None:
        if (own := trend.part(where, label)) is None:
            return None
        figures = [
            dict(zip(own, values, strict=True)) for values in zip(*own.values(), strict=True)
        ]
    points, size = [], timedelta(seconds=trend.size)
    for point, of_point in zip(trend.points, figures, strict=True):
        start = point.start
        place = _span(start, start + size, report.zone) if start else {"x": point.event}
        points.append(place | of_point | {"open": point.open})
    each = words.exactly(trend.size) if trend.by_time else f"{amount(trend.size)} events"
    notes = [f"Each point is {each}.", _THIN * (trend.thin and label is None)]
    if trend.first_event:
        notes.append(f"The first {amount(trend.first_event)} events are not drawn.")
    models = [] if where else [set(point.models) for point in trend.points]
    return {
        "axis": "time" if trend.by_time else "events",
        "points": _with_gaps(points),
        "notes": list(filter(None, notes)),
        "models": list(_new_models(points, models)),
    }


def _new_models(points: list[dict[str, Any]], models: Iterable[set[Any]]) -> Iterator[Any]:
    """A mark where each model first appears, except for the models at the start."""
    known: set[Any] = set()
    for point, own in zip(points, models, strict=False):
        for model in sorted(map(str, own - known)) if known else ():
            yield {"x": point["x"], "text": f"new model {model}"}
        known |= own


def _figures(report: Report, period: PeriodFigures, label: str | None) -> dict[str, Any]:
    row: Any = period
    if label is not None:
        row = next((own for own in period.classes if str(own.label) == label), None)
    if row is None:
        return {}
    figures = {name: getattr(row, name) for name in ("precision", "recall", "support")}
    figures["f"] = words.main_value(report, row)
    return figures | ({"interval": words.main_interval(report, row)} if label is None else {})


def _periods(report: Report, label: str | None) -> Chart:
    periods, points = list(report.history[-_PERIODS:]), []
    size = timedelta(seconds=report._period_seconds or 0)
    for period in periods:
        place = _span(period.start, period.end or period.start + size, report.zone)
        flags = {"open": period.open, "partial": period.partial, "coverage": period.coverage}
        points.append(place | _figures(report, period, label) | flags)
    lengths = {(period.end or period.start + size) - period.start for period in periods}
    each = words.exactly(lengths.pop().total_seconds()) if len(lengths) == 1 else "one period"
    notes = [f"Each point is {each}."]
    if report.tumbling and report.tumbling.older_dropped:
        notes.append("Earlier periods are not drawn.")
    elif left_out := len(report.history) - len(periods):
        notes.append(f"Not drawn: {counted(left_out, 'earlier period')}.")
    classes = sum(len(period.labels) for period in periods if period.average == "macro")
    thin = sum(period.total for period in periods) < EVENTS_PER_CLASS * classes
    notes += [_THIN] * (thin and label is None and report.overall.task != "class_scores")
    models: list[set[Any]] = []
    if (column := words.about(report).model) in report.by:
        models = [{key[report.by.index(column)] for key in period.keys} for period in periods]
    new = list(_new_models(points, models))
    return {"axis": "time", "points": _with_gaps(points), "notes": notes, "models": new}


def _readings(report: Report) -> Chart:
    points = [
        {"x": words.on_axis(own.start, report.zone), "f": own.f1}
        | {"precision": own.precision, "recall": own.recall}
        for own in report._readings
    ]
    notes = ["The headline figures, as they read at each moment."]
    return {"axis": "time", "points": points, "notes": notes, "models": []}


def _changes(report: Report) -> list[dict[str, Any]]:
    return [
        {"x": words.on_axis(own.last_event or own.time, report.zone)}
        | {"text": f"{own.setting} changed"}
        for own in report.changes
    ]


def last_final(report: Report) -> dict[str, str] | None:
    """The figures of the latest period that has all its labels, as text, and `when` it was."""
    listed = (report.range or report.tumbling) and report.history
    found = _periods(report, None) if listed else chart(report)
    return _final(found, report.zone) if found else None


def _final(found: Chart, zone: str) -> dict[str, str] | None:
    for point in reversed(found["points"]):
        if "from" in point and not point["open"] and point.get("support"):
            start, end = (datetime.fromisoformat(point[name]) for name in ("from", "to"))
            length = words.exactly((end - start).total_seconds())
            [since] = scope.times([start], zone)
            known = {n: None if x != x else x for n, x in point.items()}  # NaN is undefined
            texts = {n: f"last final: {rate(known[n])}" for n in ("precision", "recall", "f")}
            return texts | {"when": f"The last final figures are of {length} from {since}."}
    return None


def of_parts(report: Report, tables: Iterable[Table | None]) -> dict[str, Any]:
    """The chart of each group, slice and class, for a page that has no server to ask.

    `chart` has the points' places, which all share, and `figures` has each part's values by its
    title.
    """
    report = report._past or report
    parts = [row.part for own in tables if own for row in own.rows[:_PARTS] if row.part]
    trend, where = own_trend(report)
    series: dict[str, Series | None]
    if trend and (whole := _stretches(report, trend, {}, None)):
        series = {
            part.title: trend.part(where | {n: [v] for n, v in part.key.items()}, part.label)
            for part in parts
        }
    elif report.history:
        whole, series = _periods(report, None), _series_of_periods(report)
    else:
        return {}
    kept = ("x", "from", "to", "open", "partial")
    places = [{n: point[n] for n in kept if n in point} for point in whole["points"]]
    return {
        "chart": whole | {"points": places, "name": words.main_name(report), "changes": []},
        "figures": {
            part.title: {name: [x and round(x, 5) for x in own] for name, own in found.items()}
            for part in parts
            if (found := series.get(part.title))
        },
    }


def _series_of_periods(report: Report) -> dict[str, Any]:
    periods, series = list(report.history[-_PERIODS:]), dict[str, Any]()
    with_groups = len(periods) * len(report.groups) <= _GROUP_PERIODS
    for at, period in enumerate(periods):
        rows: dict[str, Any] = {f"class {row.label}": row for row in period.classes}
        rows |= {words.key_in_words(row.key): row for row in (period.groups if with_groups else ())}
        for title, row in rows.items():
            figures = {name: getattr(row, name) for name in ("precision", "recall", "support")}
            for name, value in (figures | {"f": words.main_value(report, row)}).items():
                series.setdefault(title, {}).setdefault(name, [None] * len(periods))[at] = value
    return series
