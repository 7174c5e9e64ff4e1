"""Times, names and paths, as the page words them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from streamtally.outputs import scope
from streamtally.outputs.text import counted
from streamtally.report import Report
from streamtally.report.about import About
from streamtally.report.figures import ClassFigures, Figures

_UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_FOLDER_OF_A_ROW = re.compile(
    r"^(Skipped [^.]*\. )[^\n]*?[/\\](?=[^/\\]*?, (?:line|row|record) \d)"
)
_ABSOLUTE_FOLDER = re.compile(r"(?<![^\s(])(?:~|\.\.?)?/(?:[^/\s]+/)+")


def about(report: Report) -> About:
    return report._about or About()


def moment(time: datetime, zone: str) -> str:
    return f"{time.astimezone(scope.zone_of(zone)):%Y-%m-%d %H:%M:%S}"


def recent(time: datetime, now: datetime, zone: str) -> str:
    """A time as text, without its date if that is today's."""
    return moment(time, zone).removeprefix(moment(now, zone).partition(" ")[0]).strip()


def on_axis(time: datetime, zone: str) -> int:
    """The local time in this zone as epoch milliseconds, since plotly.js has no time zones."""
    return round(1000 * time.astimezone(scope.zone_of(zone)).replace(tzinfo=UTC).timestamp())


def roughly(seconds: float) -> str:
    unit = next((name for name, size in _UNITS.items() if seconds >= 1.5 * size), "second")
    return counted(round(max(seconds, 0) / _UNITS[unit]), unit)


def exactly(seconds: float) -> str:
    unit = next((name for name, size in _UNITS.items() if seconds % size == 0), None)
    return counted(int(seconds // _UNITS[unit]), unit) if unit else f"{seconds:g} seconds"


def text_of(value: Any) -> str | None:
    """Labels and group values go as text, since JavaScript would round a large integer."""
    return None if value is None else str(value)


def key_in_words(key: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name} is missing" if v is None else f"{name}={v}" for name, v in key.items()
    )


def without_folders(text: str, folders: Sequence[str] = ()) -> str:
    """The text with folders removed from its paths, since a page may be shared."""
    for folder in sorted(folders, key=len, reverse=True):
        text = re.sub(rf"(?<![^\s(]){re.escape(folder)}[/\\]", "", text)
    return _ABSOLUTE_FOLDER.sub("", _FOLDER_OF_A_ROW.sub(r"\1", text))


def main_name(report: Report) -> str:
    """The figure that bars, bands and rankings are about."""
    if report.overall.task == "class_scores":
        return "ROC AUC"
    return "F1" if report.beta is None else f"F{report.beta:g}"


def main_value(report: Report, row: Figures | ClassFigures) -> float | None:
    if report.overall.task == "class_scores":
        return row.roc_auc
    if report.beta is None:
        return row.f1
    if isinstance(row, Figures):
        return row.fbeta
    if not (row.precision and row.recall):
        return row.f1  # 0, or undefined
    share = 1 / (1 + report.beta * report.beta)
    return 1 / (share / row.precision + (1 - share) / row.recall)


def main_interval(report: Report, row: Figures) -> tuple[float, float] | None:
    return row.intervals.get("f1") if report.beta is None else row.fbeta_interval
