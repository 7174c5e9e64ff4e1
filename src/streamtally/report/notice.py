"""What a monitor sends when an incident begins or ends."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal

import msgspec

SILENCE = "no_data"  # stands in place of a rule when the source has fallen silent


class Notice(msgspec.Struct, frozen=True, kw_only=True):
    """A notice is kept in the store until delivered, so only add fields, each with a default."""

    id: str
    incident: str  # shared by a firing and its resolution
    status: Literal["firing", "resolved"]
    monitor: str
    rule: str
    key: dict[str, Any] | None  # None for the whole
    value: float | None  # the metric since the fall
    time: datetime
    since: datetime  # when the incident began
    floor: float | None = None
    cause: str | None = None  # why it ended, if not by recovering
    slices: list[dict[str, Any]] = []
    url: str | None = None
