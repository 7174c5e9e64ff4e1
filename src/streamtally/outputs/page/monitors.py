"""The first screen of several monitors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from streamtally.outputs.page import headline, standing, words
from streamtally.outputs.page.standing import State
from streamtally.outputs.served import Served
from streamtally.outputs.text import rate
from streamtally.report import Report

_TONES = ("bad", "warn", "calm", "good")
_STALLED_SECONDS = 3.0


def is_stalled(monitor: Served) -> bool:
    """Whether its counting has stopped moving, while the server still answers."""
    status = monitor.status()
    in_outage = status is not None and not status.source_up
    return monitor.step_age() > _STALLED_SECONDS and not in_outage


def worst_first(monitors: Sequence[Served]) -> list[dict[str, Any]]:
    """By state, and then by name, so that rows do not trade places while they are read."""
    return sorted(map(_row, monitors), key=lambda r: (_TONES.index(r["state"]["tone"]), r["name"]))


def _row(monitor: Served) -> dict[str, Any]:
    report, failure = monitor.latest(), monitor.failure()
    state = (report and standing.state_of(report, live=True)) or State("Starting", "calm")
    if failure:
        state = State("Failed", "bad", words.without_folders(failure))
    elif state.tone != "bad" and is_stalled(monitor):
        state = State("Stalled", "bad", "Counting has stopped")
    report = report or Report()
    is_macro = report.overall.average == "macro" and bool(report.overall.labels)
    return {
        "name": monitor.name,
        "title": words.about(report).title or monitor.name,
        "link": "?" + urlencode({"monitor": monitor.name}),
        "state": state._asdict(),
        "metric": "macro " * is_macro + words.main_name(report),
        "value": rate(words.main_value(report, report.overall)),
        "incomplete": headline.is_incomplete(report),
        "last_event": standing.last_event(report),
        "has_events": report.events > 0,
    }
