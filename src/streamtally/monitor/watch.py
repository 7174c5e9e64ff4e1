"""A monitor's counts while it follows a source, and after that."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TypeVar

from streamtally._errors import OutageError
from streamtally.monitor.listener import Listener
from streamtally.monitor.opening import open_run
from streamtally.monitor.policy import refuse_unusable
from streamtally.monitor.snapshot import Home, Snapshot
from streamtally.report import Report, Status
from streamtally.spec import Spec

R = TypeVar("R", bound=Report)

_STALLED_SECONDS = 60.0


class Watch:
    """One thread drives `ticks`. Any thread may take a `snapshot`."""

    def __init__(self, spec: Spec, address: str, listener: Listener, stop: threading.Event) -> None:
        self._spec, self._listener, self._lock = spec, listener, threading.RLock()
        with ExitStack() as stack:
            self._run = open_run(stack, spec, address)
            self._show(live=True)
            self._open = stack.pop_all()
        self._closed = False
        self._steps = self._run.follow(
            spec.interval, lambda: self._closed or stop.is_set(), spec.until_end
        )
        self.ticks = self._follow()

    def _follow(self) -> Generator[None, None, None]:
        with closing(self):
            while True:
                with self._lock:
                    if self._closed:
                        return
                    going = next(self._steps, False) is None
                    # A source that has ended is shown as a log is; one that was stopped, as of now.
                    self._show(live=not self._run.ended)
                    warnings = self._run.pop_warnings()
                for warning in warnings:
                    self._listener.warn(warning)
                if not going:
                    break
                yield
        if self._run.ended:
            refuse_unusable(self._latest.shard)

    def reports(self, make: Callable[[], R]) -> Iterator[R]:
        """A report at each tick. While the store is out of reach, the last one is repeated."""
        last: R | None = None
        for _ in self.ticks:
            try:
                last = make()
            except OutageError as error:
                if last is not None and last.status is not None:
                    status = replace(
                        last.status, caught_up=False, problem=str(error), only_notices=False
                    )
                    last = last._replace(status=status)
            if last is not None:
                yield last

    def _show(self, live: bool) -> None:
        self._latest = self._run.snapshot(live)

    @property
    def ended(self) -> bool:
        """Whether the source ended, as opposed to the run's being stopped or still going."""
        return self._run.ended

    @property
    def home(self) -> Home | None:
        return self._run.home

    @property
    def step_age(self) -> float:
        """Seconds since the loop last went round."""
        return time.monotonic() - self._run.stepped_at

    @property
    def alive(self) -> bool:
        return self.step_age < _STALLED_SECONDS

    @property
    def status(self) -> Status | None:
        """How the source stands, more recently than the last snapshot may tell."""
        return self._run.latest_status

    def snapshot(self, live: bool) -> Snapshot:
        """If `live`, what was last shown. Otherwise a time window ends at the latest event."""
        if live:
            return self._latest
        with self._lock:
            return replace(self._latest, shard=self._run.whole())

    def close(self) -> None:
        """Checkpoints, and ends `ticks`. Any thread may call it."""
        self._closed = True
        with self._lock, self._open:
            self._steps.close()
