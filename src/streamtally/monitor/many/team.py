"""Runs each monitor of a plan on its own thread, and restarts those that fail."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from streamtally._errors import Error, InputError
from streamtally.monitor.listener import Listener
from streamtally.monitor.many import variables
from streamtally.monitor.many.plan import Entry
from streamtally.monitor.monitor import Monitor
from streamtally.outputs.served import Served
from streamtally.report import Caution, Deferred, Report, Status
from streamtally.spec import Spec

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 30.0


class Member:
    """One running monitor. `more` has the settings that come from the command line."""

    def __init__(
        self, name: str, entry: Entry, more: Mapping[str, Any], warn: Callable[[str], None]
    ) -> None:
        self.entry = entry
        self._warn: Callable[[str], None] = lambda text: warn(f"{name}: {self.hidden(text)}")
        spec = Spec.of({**more, **entry.settings})
        self._spec = replace(spec, for_page="link" in more, among_many=True)
        self.latest: Report | None = None
        self.failure: str | None = None
        self._monitor: Monitor | None = None
        self._told: set[str] = {"gaps"}  # kinds of warning given; the source warns of gaps
        self.served = Served(
            name,
            lambda: self.latest,
            self._alive,
            self._status,
            lambda: self.failure,
            self._ask,
            self._step_age,
        )
        self.stop = threading.Event()
        self.thread = threading.Thread(target=self._work, name=f"streamtally-{name}", daemon=True)
        self.thread.start()

    def hidden(self, text: str) -> str:
        return variables.hidden(text, self.entry.variables)

    def _safe(self, status: Status | None) -> Status | None:
        """The status with secrets hidden, and with any failure of the monitor as its problem."""
        if status is not None and self.failure is not None:
            return replace(status, caught_up=False, problem=self.failure, only_notices=False)
        if status is not None and status.problem:
            return replace(status, problem=self.hidden(status.problem))
        return status

    def _shown(self, report: Report) -> Report:
        shown = report._replace(status=self._safe(report.status))
        if not self.entry.variables:
            return shown

        def cautions() -> tuple[Caution, ...]:
            return tuple(Caution(self.hidden(w), w.kind, w.tentative) for w in report.warnings)

        about, names = report._about, ("sources", "folders", "said")
        about = about and about._replace(
            **{name: tuple(map(self.hidden, getattr(about, name))) for name in names}
        )
        return shown._replace(warnings=Deferred(cautions), _about=about)

    def _work(self) -> None:
        pause = _FIRST_PAUSE
        while True:
            started = time.monotonic()
            try:
                return self._watch()
            except Exception as error:  # Whatever it is, the other monitors go on.
                self._fail(error)
            pause = _FIRST_PAUSE if time.monotonic() - started > _LONGEST_PAUSE * 2 else pause
            if self._spec.until_end or self.stop.wait(pause):
                return None
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _watch(self) -> None:
        with Monitor._for_command(self._spec, Listener(self._warn)) as monitor:
            reports = monitor.watch(self.entry.source, self.stop)
            self._monitor = monitor
            if self.failure is None:
                self.latest = self._shown(monitor.report())
            for report in reports:
                if self.failure is not None:
                    self._warn("It runs again.")
                self.failure = None
                self.latest = self._shown(report)
                for caution in report._left_out:
                    if caution.kind not in self._told:
                        self._told.add(caution.kind)
                        self._warn(caution)
        final = self._shown(monitor.report())
        self.latest = final._replace(status=None) if monitor._source.ended else final

    def _fail(self, error: Exception) -> None:
        if isinstance(error, OSError) and error.strerror:
            cause = f"{error.filename or 'The source'}: {error.strerror}."
        else:
            cause = str(error) if isinstance(error, Error) else f"It has a bug: {error!r}."
        if (cause := self.hidden(cause)) != self.failure:
            retried = "" if self._spec.until_end else ", and is retried"
            self._warn(f"{cause.removesuffix('.')}. It has failed{retried}.")
        self.failure = cause
        if (last := self.latest) is not None:
            self.latest = last._replace(status=self._safe(last.status))

    def _step_age(self) -> float:
        running = self._monitor and self.thread.is_alive() and self.failure is None
        return self._monitor._source.step_age if self._monitor and running else 0.0

    def _alive(self) -> bool:
        running = self.failure is None and self.thread.is_alive()
        return not (running and self._monitor) or bool(self._monitor._source.alive)

    def _status(self) -> Status | None:
        if self.failure or self._monitor is None:
            return None
        return self._safe(self._monitor._source.status)

    def _ask(self, **question: Any) -> Report:
        if self._monitor is None:
            raise InputError("The monitor has not started.")
        try:
            return self._shown(self._monitor._answer_reader(**question))
        except Error as error:
            raise type(error)(self.hidden(str(error))) from None


class Team:
    def __init__(self, more: Mapping[str, Any], warn: Callable[[str], None]) -> None:
        self._more, self._warn = more, warn
        self.members: dict[str, Member] = {}  # replaced whole, so any thread may read it

    def follow(self, entries: Mapping[str, Entry]) -> None:
        """Stops the monitors that are gone or changed, and then starts the new and the changed."""
        staying = {
            name: own for name, own in self.members.items() if entries.get(name) == own.entry
        }
        leaving = [own for name, own in self.members.items() if name not in staying]
        _stop(leaving)
        self.members = {
            name: staying.get(name) or Member(name, entry, self._more, self._warn)
            for name, entry in entries.items()
        }

    def served(self) -> list[Served]:
        return [member.served for member in self.members.values()]

    @property
    def running(self) -> bool:
        return any(member.thread.is_alive() for member in self.members.values())

    def close(self) -> None:
        _stop(list(self.members.values()))


def _stop(members: list[Member]) -> None:
    for member in members:
        member.stop.set()
    for member in members:
        member.thread.join()
