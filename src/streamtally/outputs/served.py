"""A monitor as the server sees it, and the cache that keeps rendering from slowing it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from streamtally._errors import InputError
from streamtally.report import Report, Status

NO_SOURCE = Status(taken_at=0.0, caught_up=True)  # stands in where a report has no status
_PROMPT_SECONDS = 0.25  # If the throttle has less than this left to wait, render now.
# The share of the time that a route may use: while catching up, and while caught up or waiting.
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
    status: Callable[[], Status | None] = lambda: None  # fresher than the latest report's
    failure: Callable[[], str | None] = lambda: None  # what stopped it, until it runs again
    ask: Callable[..., Report] = _no_history
    step_age: Callable[[], float] = lambda: 0.0  # seconds since its loop last advanced


def _in_outage(report: Report) -> bool:
    return not (report.status or NO_SOURCE).source_up


def once_per_report(render: Content) -> Callable[[Report], tuple[Report, bytes]]:
    """Caches `render`, and throttles it to a share of the time.

    The result is the rendering and the report that it was made from, which may be an earlier one.
    The start or the end of an outage is always rendered at once.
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
