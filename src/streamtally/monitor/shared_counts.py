"""The counts of several processes that update monitors on one state.

Each process counts into a shard of its own, and about once a second adds that to the stream's one
checkpoint. So the store does not grow with the processes that have come and gone.

1. The shard is set aside under a new number, and an empty one takes its place.
2. The checkpoint is loaded, and the shard is added to it.
3. The sum is written on top of what was loaded, with this writer's number. If another process wrote
   first, or the store's answer is lost, step 2 is taken again. It finds the number if the write did
   go through, so no shard is added twice.

A process that is killed loses the events since its last checkpoint, and no others.
"""

from __future__ import annotations

import atexit
import copy
import os
import random
import sys
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import replace
from typing import Any

from streamtally._errors import Error, InputError, MergeError
from streamtally._throttle import Throttle
from streamtally.monitor import stream_changes, stream_history
from streamtally.monitor.listener import Listener
from streamtally.monitor.own_counts import OwnCounts
from streamtally.monitor.saved_settings import recorded
from streamtally.monitor.snapshot import Home, Snapshot
from streamtally.monitor.topic_counts import resumed
from streamtally.report import Caution
from streamtally.spec import Spec
from streamtally.store.checkpoints import UNSAVED, Checkpoint, Details, Store, Stream
from streamtally.trackers.shard import Shard

TOPIC = "updates"
_CHECKPOINT_SECONDS = 1.0
_TRIES = 50
_WRITERS_KEPT = 256


def _close(reference: weakref.ref[SharedCounts]) -> None:
    if (counts := reference()) is not None and counts._closing is not None:
        counts.close()


class SharedCounts(OwnCounts):
    def __init__(self, spec: Spec, listener: Listener) -> None:
        self._store = Store(spec.state)
        self._stream = Stream(
            spec.checkpoint_group, TOPIC, "", recorded(spec), "pass another `name`"
        )
        self.home = Home(spec.state, self._stream.group, TOPIC)
        self._stored, self._checkpoint = Shard(spec), Checkpoint(0, UNSAVED, b"")
        self._start_as_new_writer()
        super().__init__(self._stored.successor(spec), listener)
        self._policy.decisions.register = self._decide
        stream_changes.prepare(self._store, self._stream, spec)
        self._refresh()

    def _start_as_new_writer(self) -> None:
        self._writer = os.urandom(8).hex()
        self._number = 0  # of its latest shard: a time, so that the oldest writers can be dropped
        self._aside: Shard | None = None
        self._closing: threading.Event | None = None  # set to end the thread that checkpoints
        self._problem: str | None = None
        self._active = time.monotonic()

    def _decide(self, name: str, proposal: Any) -> Any:
        try:
            return self._store.decide(self._stream, name, proposal)
        except Error:  # Counting goes on through an outage.
            return proposal

    def _refresh(self) -> None:
        for found in self._store.load(self._stream, {0: self._checkpoint.offset}):
            # Rows that other processes skipped must not fail this one under `strict`.
            lenient = replace(self._stored.spec, strict=False)
            self._stored, self._checkpoint = resumed(found.data, lenient), found
            self._active = time.monotonic()
            self._learn_from(self._stored)
        if self._checkpoint.details.writers.get(self._writer) == self._number:
            self._aside = None
        if self.shard.blank and self._aside is None:
            self.shard = self._stored.successor(self.spec)

    def _count_dicts(self, rows: list[dict[Any, Any]]) -> None:
        self._keep_saving()  # First, since these rows may all be refused and later ones wait.
        super()._count_dicts(rows)

    def change(self, work: Any, on_copy: bool = True) -> None:
        super().change(work, on_copy)
        self._keep_saving()

    def _keep_saving(self) -> None:
        with self._lock:
            self._active = time.monotonic()
            if self._closing is None:
                self._closing = closing = threading.Event()
                name = "streamtally-checkpoints"
                threading.Thread(None, self._save_until, name, (closing,), daemon=True).start()
                atexit.register(self.close)
                if util := sys.modules.get("multiprocessing.util"):  # Its children skip atexit.
                    util.Finalize(self, _close, (weakref.ref(self),), exitpriority=0)

    def _save_until(self, closing: threading.Event) -> None:
        throttle = Throttle(_CHECKPOINT_SECONDS)
        while not closing.wait(throttle.wait):
            with throttle, suppress(Warning):  # The program's filters may make warnings raise.
                self._despite_outage(self.checkpoint)

    def _despite_outage(self, work: Any) -> None:
        try:
            work()
        except Error as error:
            known, self._problem = self._problem, str(error)
            if isinstance(error, InputError):  # Another process has changed the settings.
                if known != self._problem:
                    self._listener.warn(f"{error} This monitor's events are no longer saved.")
            elif known is None:
                self._listener.warn(f"{error} The counts are kept, and saved once it answers.")

    def checkpoint(self) -> None:
        with self._lock:
            self._flush()
            for attempt in range(_TRIES):
                self._refresh()
                if self._aside is None and self.shard.blank:
                    self._problem = None
                    return
                if self._aside is None:
                    self._aside, self._number = self.shard, max(time.time_ns(), self._number + 1)
                    self.shard = self._aside.successor(self.spec)
                if not self._write(self._aside):
                    time.sleep(random.uniform(0, 0.002 * attempt))
            raise Error(f"Too many processes write to {self._store.name} at once. Try again.")

    def checkpointed(self) -> Shard:
        with self._lock:
            self.checkpoint()
            return copy.copy(self._stored)

    def _write(self, aside: Shard) -> bool:
        whole = self._sum(copy.copy(self._stored), aside)
        writers = sorted(self._checkpoint.details.writers.items(), key=lambda pair: pair[1])
        latest = dict([*writers[-_WRITERS_KEPT:], (self._writer, self._number)])
        details = Details(blank=not whole.rows, writers=latest)
        written = Checkpoint(0, self._checkpoint.offset + 1, whole.to_bytes(), details)
        on_top_of = self._checkpoint.offset
        if taken := stream_history.commit(self._store, self._stream, written, on_top_of, whole):
            self._stored, self._checkpoint = whole, written
        return taken

    @staticmethod
    def _sum(whole: Shard, part: Shard) -> Shard:
        """Adds `part`. If it does not merge, its events are skipped, to keep the store usable."""
        try:
            return whole.merge(part)
        except MergeError as error:
            whole.skips.merge(part.skips)
            whole.skips.add("refused", part.events, "one process", "its latest events", str(error))
            return whole

    def _whole(self) -> Snapshot:
        self._despite_outage(self._refresh if self._closing else self.checkpoint)
        whole = copy.copy(self._stored)
        for part in (self._aside, self.shard):
            if part is not None and not part.blank:
                self._sum(whole, part)
        whole.quiet = time.monotonic() - self._active > self.spec.no_data_after
        outage = f"{self._problem} Other processes' latest events may be missing."
        return Snapshot(whole, warnings=(Caution(outage, "store"),) if self._problem else ())

    def close(self) -> None:
        with self._lock:
            try:
                self.checkpoint()
            finally:
                if self._closing is not None:
                    self._closing.set()
                    atexit.unregister(self.close)
                self._closing, self._room = None, 1
                self._store.close()

    def before_fork(self) -> None:
        super().before_fork()
        self._store.close()  # Two processes cannot share a connection. Each opens its own again.

    def after_fork(self, in_child: bool) -> None:
        super().after_fork(in_child)
        if in_child:  # What the parent has not saved yet is the parent's to save.
            self._start_as_new_writer()
            self._buffer, self._room = [], 1
            self.shard = self._stored.successor(self.spec)
