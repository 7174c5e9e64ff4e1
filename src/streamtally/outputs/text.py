"""Figures and alerts in words, and users' text made safe for the place where it is shown."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from streamtally._errors import show

if TYPE_CHECKING:
    from streamtally.report.alerts import FiredAlert

# A join's counts in words, by their fields.
JOIN_COUNTS = {
    "pending": "pending",
    "expired": "expired",
    "late": "labels too late",
    "unmatched": "labels with no prediction",
    "overdue": "rows overdue",
    "duplicates": "repeated labels",
    "conflicts": "conflicting labels",
    "repeated_predictions": "repeated predictions",
}
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def printable(value: object) -> str:
    """One line with no control character in it: each is written as its Python escape."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def spreadsheet_safe(text: str) -> str:
    """A cell that no spreadsheet runs as a formula. Plain numbers stay as they are."""
    text = printable(text)
    if text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(text):
        return "'" + text
    return text


def rate(value: float | None, digits: int = 4) -> str:
    """A figure between 0 and 1, or "n/a" where it is undefined."""
    return "n/a" if value is None else f"{value:.{digits}f}"


def interval(ends: Sequence[float] | None, digits: int = 4) -> str:
    return "n/a" if ends is None else f"{rate(ends[0], digits)} to {rate(ends[1], digits)}"


def signed_interval(low: float | None, high: float | None) -> str:
    return "n/a" if low is None or high is None else f"{low:+.4f} to {high:+.4f}"


def metric_title(metric: str) -> str:
    """A metric's name as a heading: "recall", but "F1"."""
    return metric.replace("f1", "F1")


def conditions(key: Mapping[str, Any], between: str = ", ") -> str:
    """A group's key, as in "country='BR', version=2"."""
    return between.join(f"{name}={show(value)}" for name, value in key.items())


def percent(value: float | None) -> str:
    """A share as a percentage. One just below 1 is not rounded up to 100%."""
    return "n/a" if value is None else f"{min(value, 0.999) if value < 1 else 1:.1%}"


def amount(value: float) -> str:
    """A count or a sum of weights, never shown as 0 unless it is."""
    if value >= 1e15 or 0 < value < 0.1:
        return f"{value:.3g}"
    return f"{value:,.0f}" if value == int(value) else f"{value:,.1f}"


def counted(number: int, noun: str) -> str:
    """A number with its noun: "1 row", "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def in_words(alert: FiredAlert) -> str:
    where = conditions(alert.key or {})
    text = f"{alert.rule} fired at event {alert.event:,}" + f" for {where}" * bool(where)
    text += f", at about {alert.value:.2f}"
    if alert.resolved_event is not None:
        text += f"; resolved at event {alert.resolved_event:,}"
    return text + "; the group has since fallen silent" * alert.dormant
