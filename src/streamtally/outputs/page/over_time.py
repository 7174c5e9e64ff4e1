"""The series of the page's chart: a report's periods, its stretches, or its past readings.

A point has its place `x`, its figures, and on a clock the times `from` and `to`. Its figure `f` is
the main one: F1, F-beta or ROC AUC.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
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
_POINTS = 100  # at most about so many are asked of a history
_PARTS = 200  # of each table, whose own charts one file holds
_GROUP_PERIODS = 5000  # that are worked out for those
_STEPS = {f"{n}m": 60 * n for n in (1, 5, 15, 30)} | {f"{n}h": 3600 * n for n in (1, 2, 6, 12)}
_STEPS |= {"day": 86400, "week": 7 * 86400, "month": 31 * 86400, "year": 366 * 86400}
_LONG_AGO = datetime.min.replace(tzinfo=UTC)
_THIN = "With so few events to a class, a macro average tends to read low."


def chart(report: Report, key: Key | None = None, label: str | None = None) -> Chart | None:
    """Of the whole, or of the events with this `key`, and of one class. None if it is not known."""
    report = report._past or report
    trend, where = _own_trend(report)
    # A window's periods outlast a restart, which the stretches do not.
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


def _own_trend(report: Report) -> tuple[TrendChart | None, dict[str, list[str | None]]]:
    """With the filter under which it covers the report's events."""
    if report._trend is None and report._live and not report.range:
        where = {name: list(map(words.text_of, own)) for name, own in report.where.items()}
        return report._live._trend, where
    return report._trend, {}


def _span(start: datetime, end: datetime, zone: str) -> dict[str, Any]:
    return {"x": words.on_axis(start, zone), "from": iso(start), "to": iso(end)}


def _with_gaps(points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A point without figures breaks the lines."""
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
    return {
        "axis": "time" if trend.by_time else "events",
        "points": _with_gaps(points),
        "notes": list(filter(None, notes)),
        "models": []
        if where
        else list(_new_models(points, (set(own.models) for own in trend.points))),
    }


def _new_models(points: list[dict[str, Any]], models: Iterable[set[Any]]) -> Iterator[Any]:
    """Those that come after the first point that has any."""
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
    """In words: the figures of the latest period whose labels have all come, and `when` it was."""
    listed = (report.range or report.tumbling) and report.history
    found = _periods(report, None) if listed else chart(report)
    return _final(found, report.zone) if found else None


def _final(found: Chart, zone: str) -> dict[str, str] | None:
    for point in reversed(found["points"]):
        if "from" in point and not point["open"] and point.get("support"):
            start, end = (datetime.fromisoformat(point[name]) for name in ("from", "to"))
            length, (since,) = (
                words.exactly((end - start).total_seconds()),
                scope.times([start], zone),
            )
            known = {n: None if x != x else x for n, x in point.items()}  # NaN is undefined
            texts = {n: f"last final: {rate(known[n])}" for n in ("precision", "recall", "f")}
            return texts | {"when": f"The last final figures are of {length} from {since}."}
    return None


def of_parts(report: Report, tables: Iterable[Table | None]) -> dict[str, Any]:
    """For one file: the `places` of the points, and by title the figures of each part at those."""
    report = report._past or report
    parts = [row.part for own in tables if own for row in own.rows[:_PARTS] if row.part]
    trend, where = _own_trend(report)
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


def for_one_file(report: Report) -> str | None:
    """The `every` to ask a history for, if the report has no chart of all its events."""
    covered = report.range
    since = (covered and covered.since) or report.first_event
    until = (covered and covered.until) or report.last_event
    drawn = (report.history and covered) or (report._trend and not report._trend.first_event)
    wanted = words.about(report).has_history and not drawn
    return step_for(since, until) if wanted and since and until else None


def step_for(since: datetime, until: datetime) -> str:
    seconds = (until - since).total_seconds()
    return next((name for name, size in _STEPS.items() if seconds <= _POINTS * size), "year")


def questions(report: Report) -> dict[str, Any] | None:
    """What a live page asks the history for its charts, or None if there is no history.

    `needed` tells that the report's own chart would not do, and `young` that its stretches would.
    """
    first, last = report.first_event, report.last_event
    if not (words.about(report).has_history and last):
        return None
    covered, trend = report.range, _own_trend(report)[0]
    # In a join, it reaches back to periods that have closed.
    back = timedelta(seconds=max(86400, 3 * (report.join.wait or 0) if report.join else 0))
    since = (covered and covered.since) or max(last - back, first or _LONG_AGO)
    until = (covered and covered.until) or last
    every = step_for(since, until)
    if not covered:  # On a whole step, so that the question stays the same for a while.
        since = datetime.fromtimestamp(since.timestamp() // _STEPS[every] * _STEPS[every], UTC)
    own = {"since": iso(since), "every": every} | ({"until": iso(until)} if covered else {})
    is_young = first is not None and last - first < timedelta(hours=2)
    suffices = trend and not trend.first_event and (is_young or not trend.by_time)
    listed = (covered or report.tumbling) and report.history
    return {
        "chart": own,
        "needed": not listed and bool(covered or not suffices),
        "young": bool(suffices and not covered),
        "first": first and iso(first.replace(hour=0, minute=0, second=0, microsecond=0)),
    }


def baseline(report: Report) -> dict[str, Any] | None:
    """Its figure and, if it is a range, how to ask for its chart and lay that over the report's."""
    if (change := report.change) is None:
        return None
    found: dict[str, Any] = {"name": change.metric.replace("f1", "F1"), "value": change.baseline}
    now, then = report.range, change.baseline_range
    if now and now.since and now.until and then and then.since and then.until:
        every = step_for(now.since, now.until)
        until = min(then.until, then.since + (now.until - now.since))
        found["chart"] = {"since": iso(then.since), "until": iso(until), "every": every}
        shift = words.on_axis(now.since, report.zone) - words.on_axis(then.since, report.zone)
        found["shift"] = shift
    return found
