"""Which range and step the page asks a monitor's history for, to draw its charts."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any

from streamtally.outputs.page import words
from streamtally.outputs.page.over_time import own_trend
from streamtally.outputs.text import metric_title
from streamtally.report import Report
from streamtally.report.record import iso

_POINTS = 100  # the step is chosen to give at most about this many
_STEPS = {f"{n}m": 60 * n for n in (1, 5, 15, 30)} | {f"{n}h": 3600 * n for n in (1, 2, 6, 12)}
_STEPS |= {"day": 86400, "week": 7 * 86400, "month": 31 * 86400, "year": 366 * 86400}
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def for_one_file(report: Report) -> str | None:
    """The `every` to ask a history for, if the report has no chart of all its events."""
    covered = report.range
    since = (covered and covered.since) or report.first_event
    until = (covered and covered.until) or report.last_event
    drawn = (report.history and covered) or (report._trend and not report._trend.first_event)
    wanted = words.about(report).has_history and not drawn
    return _step_for(since, until) if wanted and since and until else None


def _step_for(since: datetime, until: datetime) -> str:
    seconds = (until - since).total_seconds()
    return next((name for name, size in _STEPS.items() if seconds <= _POINTS * size), "year")


def questions(report: Report) -> dict[str, Any] | None:
    """The question that a live page puts to the history, or None if there is no history.

    `chart` is the question, and `needed` is true if the report's own chart is not enough. `young`
    is true if the report's trend covers all events in enough detail, and `first` is the day of the
    first event.
    """
    first, last = report.first_event, report.last_event
    if not (words.about(report).has_history and last):
        return None
    covered, trend = report.range, own_trend(report)[0]
    # In a join, go back far enough to show periods that have closed.
    back = timedelta(seconds=max(86400, 3 * (report.join.wait or 0) if report.join else 0))
    since = (covered and covered.since) or max(last - back, first or _LONG_AGO)
    until = (covered and covered.until) or last
    every = _step_for(since, until)
    if not covered:  # Round down to a step, so that the question stays the same for a while.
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
    """The baseline's figure and, for a range, the question and time shift that overlay it."""
    if (change := report.change) is None:
        return None
    found: dict[str, Any] = {"name": metric_title(change.metric), "value": change.baseline}
    now, then = report.range, change.baseline_range
    if now and now.since and now.until and then and then.since and then.until:
        every = _step_for(now.since, now.until)
        until = min(then.until, then.since + (now.until - now.since))
        found["chart"] = {"since": iso(then.since), "until": iso(until), "every": every}
        shift = words.on_axis(now.since, report.zone) - words.on_axis(then.since, report.zone)
        found["shift"] = shift
    return found
