"""A thread that sends notices for a monitor fed by `update`, which has no loop to do it."""

from __future__ import annotations

import atexit
import os
import threading
from contextlib import suppress

from streamtally._errors import Error
from streamtally._throttle import Throttle
from streamtally.monitor.listener import Listener
from streamtally.monitor.notices.ledger import Alarms
from streamtally.monitor.notices.notifier import JOB, Notifier
from streamtally.monitor.own_counts import OwnCounts
from streamtally.monitor.silence import Silence
from streamtally.monitor.snapshot import Home
from streamtally.spec import Spec
from streamtally.store.checkpoints import Store, Stream
from streamtally.store.leases import Lease
from streamtally.trackers.alerts.tracker import detectors_of


def has_run(home: Home) -> bool:
    """Whether any process has been sending the notices of these counts."""
    with Store(home.where) as store:
        return Lease(store.database, home.group, home.topic, JOB).exists()


class Background:
    def __init__(self, spec: Spec, counts: OwnCounts, listener: Listener) -> None:
        self._counts, self._silence, self.pid = counts, Silence(spec.no_data_after), os.getpid()
        self._store = None if counts.home is None else Store(counts.home.where)
        stream = Stream(spec.checkpoint_group, counts.home.topic if counts.home else "")
        self.notifier = Notifier(spec, self._store, stream, listener.warn)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="streamtally-alerts", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def _work(self) -> None:
        throttle = Throttle(1.0)
        self._look()
        while not self._closing.wait(throttle.wait):
            with throttle:
                self._look()
        self._look()
        with suppress(Warning):
            self.notifier.close()
        if self._store is not None:
            self._store.close()

    def _look(self) -> None:
        # The counts warn of an outage themselves. A warning raises if the program's filters say so.
        with suppress(Error, Warning):
            shard = self._counts.checkpointed()
            self._silence.note(shard.events)
            alarms = Alarms(detectors_of(shard), shard.events, self._silence.since, lambda: shard)
            self.notifier.look(alarms, live=True)

    def close(self) -> None:
        atexit.unregister(self.close)
        if self.pid == os.getpid():
            self._closing.set()
            self._thread.join()
