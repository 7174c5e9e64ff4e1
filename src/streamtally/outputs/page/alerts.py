"""The page's alerts: the state of each rule, each firing, and their marks on the chart."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from streamtally.outputs.page import table as tables
from streamtally.outputs.page import words
from streamtally.outputs.page.table import Column, Table, field
from streamtally.report import Report

if TYPE_CHECKING:
    from streamtally.report.alerts import FiredAlert


def _is_open(alert: FiredAlert, report: Report) -> bool:
    """Whether it is unresolved. A dormant one counts only while the whole stream is silent."""
    silent = report.status is not None and report.status.silent_since is not None
    return alert.resolved_event is None and (silent or not alert.dormant)


def _in_order(report: Report) -> list[FiredAlert]:
    """What still fires comes first, the whole before its groups, and then the newest."""
    return sorted(report.alerts, key=lambda a: (not _is_open(a, report), bool(a.key), -a.event))


def open_ones(report: Report) -> list[FiredAlert]:
    return [alert for alert in _in_order(report) if _is_open(alert, report)]


def in_brief(alert: FiredAlert) -> str:
    return alert.rule + (f" for {words.key_in_words(alert.key)}" if alert.key else "")


def rules(report: Report) -> list[dict[str, str]]:
    """The state of each rule. While running, one that has no event in view is not called ok."""
    firing = {alert.rule for alert in open_ones(report)}
    empty = "no_data" if report.status and not report.overall.total else None
    return [
        {"rule": own.rule, "state": "firing" if own.rule in firing else empty or own.state}
        for own in report.rules
    ]


def table(report: Report, most: int) -> Table:
    def when(time: datetime | None, event: int) -> str:
        return words.moment(time, report.zone) if time else f"event {event:,}"

    def ended(alert: FiredAlert) -> str:
        if alert.resolved_event is not None:
            return when(alert.resolved_time, alert.resolved_event)
        return "still open" if _is_open(alert, report) else "the group fell silent"

    columns = [
        field("rule", "name"),
        Column("for", "text", lambda a: words.key_in_words(a.key) if a.key else "the whole"),
        Column("fired", "text", lambda a: when(a.time, a.event)),
        Column("resolved", "text", ended),
        field("fell to about", "rate", "value"),
    ]
    return tables.table(
        "Firings", "", columns, _in_order(report), most,
        mark=lambda alert: "firing" if _is_open(alert, report) else "over",
    )  # fmt: skip


def marks(report: Report, most: int) -> list[dict[str, Any]]:
    """Each firing's start and end on the chart, both as times and as numbers of events."""

    def at(time: datetime | None) -> int | None:
        return words.on_axis(time, report.zone) if time else None

    return [
        {
            "text": in_brief(alert),
            "key": {name: words.text_of(value) for name, value in (alert.key or {}).items()},
            "times": [at(alert.time), at(alert.resolved_time)],
            "events": [alert.event, alert.resolved_event],
            "open": _is_open(alert, report),
        }
        for alert in _in_order(report)[:most]
    ]
