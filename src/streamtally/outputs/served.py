"""A monitor as the server sees it, and its renderings, which must not slow its counting."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamtally._errors import InputError
from streamtally.report import Report, Status

NO_SOURCE = Status(taken_at=0.0, caught_up=True)  # stands in where a report has no status
_PROMPT_SECONDS = 0.25  # A wait as short as this is not worth a stale answer.
# Of the time, for each route. A monitor that has caught up, or waits, has time to spare.
_SHARE_BEHIND, _SHARE_IDLE = 0.015, 0.2

Content = Callable[[Report], bytes]


def _no_history(**question: Any) -> Report:
    raise InputError("This monitor takes no question. Leave out the query.")


@dataclass(frozen=True, eq=False)
class Served:
    """Any thread may call these. `latest` gives the same object until there is a newer report."""

    name: str  # empty for the only one, as under `watch`
    latest: Callable[[], Report | None]  # None before the first
    alive: Callable[[], bool] = lambda: True
    status: Callable[[], Status | None] = lambda: None  # now, where reports come seldom
    failure: Callable[[], str | None] = lambda: None  # what stopped it, until it runs again
    ask: Callable[..., Report] = _no_history
    step_age: Callable[[], float] = lambda: 0.0  # seconds since its loop last went round


def _in_outage(report: Report) -> bool:
    return not (report.status or NO_SOURCE).source_up


def once_per_report(render: Content) -> Callable[[Report], tuple[Report, bytes]]:
    """A rendering that is costly also serves for later reports, to spare the counting.

    Each comes with the report that it is of. The start or the end of an outage is never held back.
    """
    lock, cost, ended = threading.Lock(), 0.0, 0.0
    last: tuple[Report, bytes] | None = None

    def rendered(report: Report) -> tuple[Report, bytes]:
        nonlocal last, cost, ended
        with lock:
            idle = (report.status or NO_SOURCE).caught_up or _in_outage(report)
            wait = ended + cost / (_SHARE_IDLE if idle else _SHARE_BEHIND) - time.monotonic()
            if last is not None and _in_outage(last[0]) != _in_outage(report):
                last = None
            if last is None or (last[0] is not report and wait < _PROMPT_SECONDS):
                started = time.thread_time()
                last = report, render(report)
                cost, ended = time.thread_time() - started, time.monotonic()
            return last

    return rendered
