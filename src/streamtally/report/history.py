"""What a report says about time: its range, its baseline, its windows and changed settings."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from streamtally.report.explanation import ChangedSlice
from streamtally.report.figures import Figures, GroupFigures
from streamtally.report.record import Record


class Range(Record):
    """The figures cover the events in [since, until). An end is None where no event fixes it.

    If not `exact`, it is not quite what was asked for or lacks some events, and a warning says why.
    """

    since: datetime | None
    until: datetime | None
    exact: bool = True


class Change(Record):
    """`diff` is `value - baseline`, with a 95% interval from `low` to `high`."""

    metric: str
    baseline: float | None
    value: float | None
    diff: float | None
    low: float | None
    high: float | None
    baseline_total: float
    baseline_range: Range | None  # None for another log or a saved report
    # With `explain`, `diff` is `mix`, from a different mix of traffic, plus `within`, the rest.
    mix: float | None = None
    within: float | None = None
    shifted: Sequence[str] = ()  # the columns whose mix of values has changed
    slices: Sequence[ChangedSlice] = ()  # that got worse, strongest evidence first


class SettingChange(Record):
    """A store's setting was changed at `time`. `last_event` is the latest event's time then."""

    time: datetime
    last_event: datetime | None
    setting: str
    before: Any
    after: Any


class WindowFigures(Figures):
    """One of several sliding windows. A `partial` one was added less than its span ago."""

    window: str
    partial: bool = False
    groups: Sequence[GroupFigures] = ()
    _leading = ("window", "partial")


class LatestPeriod(Record):
    """The period of a tumbling window that `overall` and `groups` cover."""

    start: datetime
    end: datetime
    older_dropped: bool  # whether `history` lacks periods that had events
