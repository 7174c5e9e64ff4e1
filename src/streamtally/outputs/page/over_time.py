"""The series of the page's chart over time: stretches of events, periods, or past readings."""

from __future__ import annotations

import math
from datetime import UTC, datetime
from typing import Any

from streamtally.outputs import scope
from streamtally.report import Report
from streamtally.report.charts import EVENTS_PER_CLASS
from streamtally.report.figures import RATES
from streamtally.report.history import Range
from streamtally.report.record import iso


def over_time(report: Report, most: int) -> dict[str, Any]:
    """`points` are oldest first. `thin` tells that they are too small for a macro average."""
    if report.trend is not None:
        return {"kind": "stretches", **report.trend.to_dict()}
    if report.history and (report.range or report.period_seconds):
        return _periods(report, report.period_seconds or 0, most)
    points = [reading.to_dict() | {"x": iso(reading.start)} for reading in report.readings]
    return {"kind": "readings", "points": points}


def on_axis(moment: datetime | None, zone: str) -> str | None:
    """The chart knows no zones, so it gets the time on the zone's clocks as if it were UTC."""
    local = moment and moment.astimezone(scope.zone_of(zone))
    return iso(local.replace(tzinfo=UTC)) if local else None


def _periods(report: Report, seconds: float, most: int) -> dict[str, Any]:
    points: list[dict[str, Any]] = []
    end, total, classes = math.inf, 0.0, 0
    names = [*RATES, "support", *(["coverage", "open"] if report.join else [])]
    names += ["partial"] if report.range else []
    names += ["roc_auc"] if report.overall.task == "class_scores" else []
    for period in report.history[-most:]:
        start = period.start.timestamp()
        if seconds and start > end + seconds / 2:  # A point without figures breaks the lines.
            points.append({"x": on_axis(datetime.fromtimestamp(end, UTC), report.zone)})
        figures = {name: getattr(period, name) for name in names}
        points.append(
            {
                "x": on_axis(period.start, report.zone),
                "interval": period.intervals.get("f1"),
                **figures,
            }
        )
        end, total = start + seconds, total + period.total
        classes += len(period.labels) if period.average == "macro" else 0
    return {
        "kind": "periods",
        "zone": report.zone,
        "points": points,
        "changes": [
            {"x": on_axis(change.last_event or change.time, report.zone), "name": change.setting}
            for change in report.changes
            if report.range and _is_within(change.last_event or change.time, report.range)
        ],
        "left_out": max(len(report.history) - most, 0),
        "thin": report.overall.task != "class_scores" and total < EVENTS_PER_CLASS * classes,
    }


def _is_within(moment: datetime, covered: Range) -> bool:
    return bool(covered.since and covered.until and covered.since <= moment < covered.until)
