"""Sends a stream's notices: each at least once, under one id, from the one process with the lease.

The firings are in the checkpoint. A notice is made from them, saved, and only then sent, and it
stays in the store until every receiver has taken it.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress

from streamtally._errors import OutageError
from streamtally.monitor.notices.courier import Courier
from streamtally.monitor.notices.ledger import MAX_WAITING, Alarms, Ledger, Sender
from streamtally.outputs.receivers import receiver
from streamtally.spec import Spec
from streamtally.spec.settings import DEFAULT_GROUP
from streamtally.store.checkpoints import Store, Stream
from streamtally.store.leases import Lease
from streamtally.trackers.alerts.records import Firing
from streamtally.trackers.history.tracker import HistoryTracker

JOB = "notices"  # the lease's name
_BACKLOG_SECONDS = 300.0  # A firing that lasts this long is sent even during a backlog.
_LAST_WAIT = 5.0


class Notifier:
    """With no store, what has not been sent is lost when the process ends."""

    def __init__(
        self, spec: Spec, store: Store | None, stream: Stream, warn: Callable[[str], None]
    ) -> None:
        self._addresses, self._warn = spec.notify, warn
        named = stream.group != DEFAULT_GROUP or not stream.topic
        name = spec.name or (stream.group if named else stream.topic.rpartition("/")[2])
        self._monitor = Sender(name, spec.link, HistoryTracker.wanted(spec))
        self._lease = Lease(store.database, stream.group, stream.topic, JOB) if store else None
        self._ledger, self._saved = Ledger(), b""
        self._couriers = [Courier(receiver(a, n), n) for n, a in enumerate(spec.notify, 1)]
        self._met: dict[str, float] = {}  # when this process first saw each firing
        self._was_live = False
        self._told: str | None = None

    @property
    def problem(self) -> str | None:
        return next(filter(None, (courier.problem for courier in self._couriers)), None)

    def look(self, alarms: Alarms, live: bool, seize: bool = False) -> None:
        """Makes and sends the notices that are due. Call it after each checkpoint.

        `live` means that the alerts have no backlog to test. `seize` takes the lease even if
        another process holds it.
        """
        now, known, was_live = time.monotonic(), self._met, self._was_live
        met = {name: known.get(name, now) for name in alarms.firings()}

        def is_news(name: str, firing: Firing) -> bool:
            if firing.resolved_event is not None:  # It came and went between two looks.
                return was_live and live and name not in known
            return live or now - met[name] > _BACKLOG_SECONDS

        try:
            if self._hold(seize):
                self._ledger.update(self._monitor, alarms, is_news)
                self._save_and_send()
            self._met, self._was_live = met, live
        except OutageError:  # The loop reports it. Notices saved earlier are still sent.
            self._ledger = Ledger.from_bytes(self._saved)
        if (problem := self.problem) and not self._told:
            self._warn(problem)
        self._told = problem

    def _hold(self, seize: bool) -> bool:
        if self._lease is None:
            return True
        if not self._lease.hold(seize):
            self._offer_nothing()
        elif self._lease.passed:
            self._saved = self._lease.notes()
            self._ledger, self._lease.passed = Ledger.from_bytes(self._saved), False
        return self._lease.held

    def _offer_nothing(self) -> None:
        for courier in self._couriers:
            courier.offer([], [])

    def _save_and_send(self) -> None:
        ledger = self._ledger
        names = [ledger.name(address, length=8) for address in self._addresses]
        couriers = dict(zip(names, self._couriers, strict=True))
        for own in ledger.waiting:
            sent = {name for name, courier in couriers.items() if courier.has_sent(own.notice)}
            own.taken_by = sorted(sent.union(own.taken_by))
        ledger.waiting = [own for own in ledger.waiting if couriers.keys() - own.taken_by]
        if dropped := ledger.keep_within_limit():
            self._warn(f"Over {MAX_WAITING:,} notices wait, so the oldest {dropped:,} are dropped.")
        if (data := ledger.to_bytes()) != self._saved:
            if self._lease is not None and not self._lease.write(data):
                self._offer_nothing()
                return
            self._saved = data
        for name, courier in couriers.items():
            unsent = [own.notice for own in ledger.waiting if name not in own.taken_by]
            courier.offer(unsent, list(ledger.open.values()))

    def close(self) -> None:
        """Waits a few seconds for notices that are being sent, and releases the lease."""
        deadline = time.monotonic() + _LAST_WAIT
        for courier in self._couriers:
            courier.wait(max(deadline - time.monotonic(), 0))
        if self._lease is None or self._lease.held:
            with suppress(OutageError):
                self._save_and_send()
                if self._lease is not None:
                    self._lease.release()
            if left := len(self._ledger.waiting):
                fate = "The next run sends them." if self._lease else "Pass `state` to keep them."
                self._warn(f"Notices not sent: {left:,}. {fate}")
        for courier in self._couriers:
            courier.close()
