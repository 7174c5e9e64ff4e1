"""The counts of the events that a program hands to its monitor."""

from __future__ import annotations

import copy
import os
import threading
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamtally.events.batch import Batch, times_now
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.events.prepare import Doubt, Seen
from streamtally.monitor.listener import Listener
from streamtally.monitor.policy import Policy, count_by_halves
from streamtally.monitor.snapshot import Home, Snapshot
from streamtally.sources import frames
from streamtally.trackers.shard import Shard

_BUFFER_ROWS = 8192  # Counting a batch costs a millisecond or two, however short it is.
_ARRIVAL = object()  # the key under which a buffered event has the time at which it came
_ALL: weakref.WeakSet[OwnCounts] = weakref.WeakSet()


class OwnCounts:
    """Threads may share it. Single events wait in a buffer, which is counted before any read."""

    _earlier: Seen | None = None  # what the counts that it took over have shown
    home: Home | None = None  # where its history is, unless in memory

    def __init__(self, shard: Shard, listener: Listener) -> None:
        self._listener, self._lock = listener, threading.RLock()
        # A few events at a time cannot show that a column holds ids. The limit on groups remains.
        self._policy = Policy(Doubt.GO_ON, Decisions(), check_ids=False)
        self._buffer: list[dict[Any, Any]] = []
        self._objects: set[str] = set()  # Buffered events may outlast the decoder that took them.
        self._room = 1  # The first event is counted at once, so that a wrong setting shows early.
        self._told = {caution.kind for caution in shard.left_out()}
        self._fed = not shard.blank
        self._live = shard.spec.state is not None  # it takes events, and not only files
        self._install(shard)
        self._learn_from(shard)
        _ALL.add(self)

    def _install(self, shard: Shard) -> None:
        self.shard, self.spec = shard, shard.spec
        self._fields = Fields.of(self.spec)
        self._decode = frames.DictDecoder(self._fields, self._policy.decisions, self._objects)
        window = self.spec.window
        dated = self.spec.retention != 0 or (window is not None and window._uses_time)
        shared = dated and self.spec.state is not None
        self._stamped = self.spec.time is None and (self.spec.timed or shared)

    def _learn_from(self, shard: Shard) -> None:
        self._policy.learn_from(shard)
        if shard.events:
            self._earlier = shard.seen

    def add(self, event: Mapping[str, Any]) -> None:
        if self.spec.strict:
            self.add_dicts([event])
            return
        row = self._decode.take(event)
        if self._stamped:
            row[_ARRIVAL] = time.time_ns()
        self._buffer.append(row)
        # Whoever holds the lock may be waiting for the store, which must not hold up a request.
        # The first event does wait: counting it is what starts the checkpoints.
        if len(self._buffer) >= self._room and self._lock.acquire(blocking=self._room == 1):
            try:
                self._flush()
            finally:
                self._lock.release()

    def add_dicts(self, events: Sequence[Mapping[str, Any]]) -> None:
        """A short list waits in the buffer as single events do, unless it is the first."""
        if len(events) < self._room and not self.spec.strict:
            for event in events:
                self.add(event)
            return
        with self._lock:
            self._flush()
            self._count_dicts(list(map(self._decode.take, events)))

    def add_frame(self, frame: Any) -> None:
        """Counts all of the frame's usable rows or, if this raises, none.

        A monitor's first rows are checked as a log's, and later ones as a stream's: see `Doubt`.
        """
        if not (batches := list(frames.read(frame, self._fields))):
            return

        def count_all(shard: Shard) -> Shard:
            for batch in batches:
                self._count(shard, batch, policy)
            return shard

        with self._lock:
            self._flush()
            first = not self.shard.rows and self._earlier is None
            policy = Policy(Doubt.STOP, Decisions()) if first else self._policy
            self.add_by(count_all, on_copy=first or len(batches) > 1)

    def add_by(self, work: Callable[[Shard], Shard], on_copy: bool = True) -> None:
        """A `change` that counts new rows, and so warns of what it leaves out."""
        with self._lock:
            self.change(work, on_copy)
            self._warn_of_left_out()

    def change(self, work: Callable[[Shard], Shard], on_copy: bool = True) -> None:
        """Goes on with the shard that `work` gives. If that raises, nothing has changed."""
        with self._lock:
            self._flush()
            shard = work(copy.copy(self.shard) if on_copy else self.shard)
            if shard.spec is not self.spec:
                self._install(shard)
            self.shard, self._fed = shard, True
            self._learn_from(shard)

    def _flush(self) -> None:
        # Other threads may append meanwhile.
        rows = self._buffer[: len(self._buffer)]
        del self._buffer[: len(rows)]
        if rows:
            self._count_dicts(rows)

    def _count_dicts(self, rows: list[dict[Any, Any]]) -> None:
        now, self._room = time.time_ns(), _BUFFER_ROWS
        times = np.array([row.get(_ARRIVAL, now) for row in rows]) if self._stamped else None
        batch = self._decode(rows, times, self._earlier)
        count_by_halves(self.shard, batch, lambda own: self._count(self.shard, own, self._policy))
        self._warn_of_left_out()

    def _count(self, shard: Shard, batch: Batch, policy: Policy) -> None:
        if self._stamped and batch.time is None:
            batch = replace(batch, time=times_now(len(batch)))
        policy.count(shard, batch)
        self._fed = self._live = True

    def _warn_of_left_out(self) -> None:
        """Warns once for each reason, or a mistyped column would silently skip every row."""
        cautions = {caution.kind: str(caution) for caution in self.shard.left_out()}
        for kind, text in (cautions | {"absent_group": self._decode.warning}).items():
            if text and kind not in self._told:
                self._told.add(kind)
                self._listener.left_out(text)

    @property
    def has_counted(self) -> bool:
        """Whether this process has given it anything."""
        return self._fed or bool(self._buffer)

    def _whole(self) -> Snapshot:
        return Snapshot(copy.copy(self.shard))

    def snapshot(self, live: bool) -> Snapshot:
        """If `live` and events have no times of their own, a time window ends now."""
        with self._lock:
            self._flush()
            snapshot = self._whole()
        if live and self.spec.time is None and self.spec.timed and self._live:
            snapshot.shard.advance_to_now()
        return snapshot

    def checkpoint(self) -> None:
        pass

    def checkpointed(self) -> Shard:
        """A copy of the counts that a restart would find; with no store, of all."""
        return self.snapshot(live=False).shard

    def close(self) -> None:
        pass

    # A fork must not catch another thread in the middle of a change.

    def before_fork(self) -> None:
        self._lock.acquire()

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            self._lock = threading.RLock()
        else:
            self._lock.release()


_forking = threading.local()


def _before_fork() -> None:
    _forking.held = sorted(_ALL, key=id)
    for counts in _forking.held:
        counts.before_fork()


def _after_fork(in_child: bool) -> None:
    for counts in vars(_forking).pop("held", ()):
        counts.after_fork(in_child)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(False),
        after_in_child=lambda: _after_fork(True),
    )
