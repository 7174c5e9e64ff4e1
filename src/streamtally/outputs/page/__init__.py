"""The page: one self-contained HTML file, which also keeps itself up to date when served.

Python decides what is said, as JSON. The scripts draw it, and keep the reader's choices.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec

from streamtally.outputs import comparison, decisions, explanation, scope
from streamtally.outputs.page import (
    alerts,
    breakdown,
    headline,
    labelling,
    monitors,
    over_time,
    ranges,
    standing,
    why,
    words,
)
from streamtally.outputs.page.template import render
from streamtally.outputs.served import Served
from streamtally.report import Report

__all__ = ["data", "of_monitor", "overview", "render", "to_html", "trend", "usual_question"]

MAX_ROWS, MAX_LIVE_ROWS = 10_000, 1000  # of one table


def to_html(report: Report, note: str = "") -> bytes:
    """The page as one file, which needs no server."""
    return render(data(report, note=note))


def data(report: Report, *, live: bool = False, note: str = "") -> bytes:
    """What the page shows, as JSON that is safe to embed in HTML. A `live` page polls for it."""
    report, most = (report, MAX_LIVE_ROWS) if live else (report._replace(status=None), MAX_ROWS)
    explained, charts = list(explanation.sentences(report)), report._charts
    verdict = list(comparison.sentences(report))
    decided = list(decisions.sentences(report))
    placed = {*explained, *verdict, *decided, *report.notes}  # shown elsewhere than `scope`
    tables = {
        "alerts": alerts.table(report, most),
        **why.tables(report),
        **breakdown.tables(report, most),
        **labelling.tables(report, most),
    }
    content = {
        "live": live,
        "note": note,
        "zone": report.zone,
        "summary": {
            "events": report.events,
            "ignored": report.ignored,
            "overall": report.overall.numbers(),
            "threshold": report.threshold,
            "beta": report.beta,
            "by": report.by,
        },
        "standing": standing.of(report, live),
        "marks": alerts.marks(report, most),
        "scope": [text for text in scope.sentences(report) if text not in placed],
        "notes": report.notes,
        "headline": headline.of(report, live),
        "requirements": [
            {"text": decisions.requirement(own), "met": own.met} for own in report.requirements
        ],
        "explanation": explained,
        "cost": list(decisions.about_cost(report)),
        "verdict": verdict,
        "trend": over_time.chart(report),
        "history": ranges.questions(report) if live else None,
        "baseline": ranges.baseline(report),
        "part_trends": None if live else over_time.of_parts(report, tables.values()),
        "scores": charts.scores.to_dict() if charts and charts.scores else None,
        "scores_note": headline.about_scores(report),
        "matrix": breakdown.matrix(report),
        "join": labelling.counts(report),
        "tables": {name: table for name, table in tables.items() if table and table.rows},
    }
    return _encoded(content)


def trend(report: Report, key: dict[str, str | None], label: str | None) -> bytes:
    """Only the chart: of the events that have this `key` and, with a `label`, of that class."""
    return _encoded(over_time.chart(report, key, label))


def usual_question(report: Report | None) -> dict[str, Any]:
    """The question whose answer is the chart that the page opens with. Empty if it needs none."""
    found = report and ranges.questions(report)
    return found["chart"] if found and found["needed"] else {}


def of_monitor(content: bytes, monitor: Served, several: bool, answered: bool) -> bytes:
    """The JSON of `data`, which may be stale, with the monitor's current state added."""
    failure = monitor.failure()
    own = {
        "name": monitor.name,
        "several": several,
        "answered": answered,  # whether the data are about a question
        "failure": failure and words.without_folders(failure),
        "stalled": monitors.is_stalled(monitor),
    }
    return b'{"monitor":' + _encoded(own) + b"," + content[1:]


def overview(served: Sequence[Served]) -> bytes:
    """What the first screen of several monitors shows."""
    return _encoded({"monitors": monitors.worst_first(served), "live": True})


def _encoded(content: Any) -> bytes:
    return msgspec.json.encode(content).replace(b"<", b"\\u003c")  # NaN becomes null
