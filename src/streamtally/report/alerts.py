"""The state of each alert rule, and each time that one fired."""

from __future__ import annotations

from dataclasses import field
from datetime import datetime

from streamtally.report.record import OPTIONAL, GroupKey, Record


class FiredAlert(Record):
    rule: str
    event: int  # the number of the event at which it fired, from 1
    key: GroupKey | None  # None for the whole
    value: float  # the metric since the fall
    time: datetime | None
    resolved_event: int | None
    dormant: bool  # unresolved, but its group has fallen silent
    resolved_time: datetime | None = field(default=None, metadata=OPTIONAL, compare=False)

    _leading = ()

    @property
    def is_over(self) -> bool:
        return self.resolved_event is not None or self.dormant


class RuleState(Record):
    rule: str
    state: str  # "ok", "firing" or "no_data"
    fired: int
    false_alarm_rate: float


class BaselineRuleState(RuleState):
    floor: float | None  # the floor that the baseline sets for the whole
