"""Carries notices to one receiver, in order and on a thread of its own."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence

from streamtally.outputs.receivers import NotTakenError, Receiver
from streamtally.report.notice import Notice

_LONGEST_PAUSE, _SLOW_SECONDS = 10.0, 3.0


class Courier:
    def __init__(self, receiver: Receiver, number: int) -> None:
        self._receiver, self._number = receiver, number
        self._changed = threading.Condition()
        self._unsent: list[Notice] = []
        self._firing: Sequence[Notice] = ()
        self._sent_at: dict[str, float] = {}  # by id
        self._failure: str | None = None
        self._busy_since: float | None = None
        self._closed = False
        threading.Thread(target=self._work, name="streamtally-notices", daemon=True).start()

    def offer(self, unsent: Sequence[Notice], firing: Sequence[Notice]) -> None:
        """Replaces the queue. `firing` are the open incidents, for receivers that need repeats."""
        with self._changed:
            wanted = {notice.id for notice in (*unsent, *firing)}
            self._sent_at = {name: at for name, at in self._sent_at.items() if name in wanted}
            self._unsent = [notice for notice in unsent if notice.id not in self._sent_at]
            self._firing = firing
            self._changed.notify_all()

    def has_sent(self, notice: Notice) -> bool:
        return notice.id in self._sent_at

    @property
    def problem(self) -> str | None:
        since = self._busy_since
        slow = since is not None and time.monotonic() - since > _SLOW_SECONDS
        if cause := self._failure or ("is slow to answer" if slow else None):
            return f"The receiver of `notify` number {self._number} {cause}. Its notices wait."
        return None

    def wait(self, seconds: float) -> None:
        """Blocks until everything is sent, the receiver fails, or the time is up."""
        with self._changed:
            self._changed.wait_for(lambda: not self._unsent or self._failure, seconds)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _next(self) -> Notice | None:
        if self._unsent:
            return self._unsent[0]
        if (every := self._receiver.repeat_seconds) is None:
            return None
        due = time.monotonic() - every
        return next((n for n in self._firing if self._sent_at.get(n.id, due) <= due), None)

    def _work(self) -> None:
        pause = 0.5
        while not self._closed:
            with self._changed:
                if (notice := self._next()) is None:
                    self._failure = None
                    self._changed.wait(1.0)
                    continue
            failure = self._send(notice)
            with self._changed:
                self._failure, pause = failure, min(2 * pause, _LONGEST_PAUSE) if failure else 0.5
                if failure is None:
                    self._sent_at[notice.id] = time.monotonic()
                    self._unsent = [each for each in self._unsent if each.id != notice.id]
                self._changed.notify_all()
                if failure is not None:
                    self._changed.wait_for(lambda: self._closed, pause)

    def _send(self, notice: Notice) -> str | None:
        self._busy_since = time.monotonic()
        try:
            self._receiver.send(notice)
        except NotTakenError as error:
            return str(error)
        except Exception as error:  # Its text may hold the address.
            return f"fails ({type(error).__name__})"
        finally:
            self._busy_since = None
        return None
