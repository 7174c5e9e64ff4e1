"""A report as a little HTML for a notebook: no script, and users' text escaped."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from streamtally.outputs import scope, tables
from streamtally.outputs.text import in_words, percent, printable, rate
from streamtally.report import Report

MAX_ROWS = 10


def to_html(report: Report) -> str:
    """The headline, the alerts, the worst classes and groups, the latest periods and warnings."""
    lines = ["".join(tables.heading(report)), *scope.sentences(report)]
    lines += [f"Alert {rule.rule}: {rule.state.replace('_', ' ')}" for rule in report.rules]
    lines += [in_words(alert) for alert in report.alerts if not alert.is_over][-MAX_ROWS:]
    if report.join:
        lines.append(f"{percent(report.overall.coverage)} of the predictions in view have a label.")
    if report.estimate:
        lines.append(f"Estimated F1, from scores and not observed: {rate(report.estimate.f1)}")
    shown = []
    if report.overall.labels:
        shown += [tables.overall(report), tables.classes(report, MAX_ROWS)]
    if report.groups:
        shown.append(tables.groups(report, list(report.groups[:MAX_ROWS])))
    if report.windows:
        shown.append(tables.windows(report))
    if report.history:
        shown.append(tables.history(report, MAX_ROWS))
    warnings = _each("p", (f"Warning: {text}" for text in report.warnings))
    return f"<div>{_each('p', lines)}{''.join(map(_table, shown))}{warnings}</div>"


def _table(cells: tables.TextTable) -> str:
    caption = _each("caption", [f"{cells.title} ({cells.note})" if cells.note else cells.title])
    head = f"<thead><tr>{_each('th', cells.columns)}</tr></thead>"
    body = "".join(f"<tr>{_each('td', row)}</tr>" for row in cells.rows)
    return f"<table>{caption}{head}<tbody>{body}</tbody></table>"


def _each(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(printable(text))}</{tag}>" for text in texts)
