"""The loop of a running monitor, and the feed of a file or standard input."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Protocol

from streamtally.monitor.checkpoints import Checkpoint, Details, Store, Stream
from streamtally.monitor.counters import options_of
from streamtally.monitor.counting import Counting
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.rules import Rules
from streamtally.monitor.snapshot import Snapshot
from streamtally.sources.batch import Skips
from streamtally.sources.fields import Fields
from streamtally.sources.follow import Follower

_CHECKPOINT_SECONDS = 1.0
_POLL_SECONDS = 0.1
_MOST_SHARE = 0.04  # of the time, for each chore: large tallies are saved and shown less often


class Feed(Protocol):
    """A source that is being counted."""

    @property
    def finished(self) -> bool: ...

    def step(self, timeout: float) -> None:
        """Counts what has come, waiting at most about `timeout` for it."""

    def checkpoint(self) -> None: ...

    def snapshot(self, live: bool) -> Snapshot:
        """If `live` and caught up, time windows are moved to now, in the copy alone."""

    def skips(self) -> list[Skips]: ...

    def warnings(self) -> list[str]:
        """What the user should hear of, and has not yet."""

    def close(self) -> None: ...


class Chore:
    """Tells when something is due that should take only a small share of the time."""

    def __init__(self, every: float) -> None:
        self._every, self._due = every, time.monotonic() + every

    @property
    def wait(self) -> float:
        return max(self._due - time.monotonic(), 0.0)

    def __enter__(self) -> None:
        self._started = time.thread_time()

    def __exit__(self, *_: object) -> None:
        # Only work counts: waiting for a broker that is down must not put off the next try.
        cost = time.thread_time() - self._started
        self._due = time.monotonic() + max(self._every, min(cost / _MOST_SHARE, 30.0))


def follow(
    feed: Feed, interval: float, stopped: Callable[[], bool], check: Callable[[], None]
) -> Iterator[Snapshot]:
    """Counts until the feed ends or is stopped, and gives a snapshot at each interval.

    `check` runs after each step, and may raise to keep that step out of the checkpoints.
    """
    saving, showing = Chore(_CHECKPOINT_SECONDS), Chore(interval)
    while not (stopped() or feed.finished):
        feed.step(min(showing.wait, _POLL_SECONDS))
        check()
        if not saving.wait:
            with saving:
                feed.checkpoint()
        if not showing.wait:
            with showing:
                yield feed.snapshot(live=True)
    feed.checkpoint()


class FileFeed:
    """Standard input, or a growing file. With a store, a file is taken up where it was left."""

    def __init__(
        self,
        path: str,
        counting: Counting,
        fields: Fields,
        store: Store | None,
        group: str,
        until_end: bool,
        rules: Rules,
    ) -> None:
        self._ledger, self._store = Ledger(counting), store
        self._stream = Stream(group, os.path.abspath(path), options=options_of(counting, fields))
        position, self._saved = None, 0
        for found in store.load(self._stream) if store else ():
            if found.partition == 0:
                self._ledger = Ledger.from_bytes(found.data)
                position, self._saved = found.details.position, found.offset
        if not rules.rules:
            self._ledger.alerts = []
        rules.apply(self._ledger)
        self._saved_at = time.time() if store else None
        self._open = ExitStack()
        follower = Follower(path, fields, position=position, until_end=until_end)
        self._follower = self._open.enter_context(follower)

    @property
    def finished(self) -> bool:
        return self._follower.finished

    def step(self, timeout: float) -> None:
        if (batch := self._follower.read(timeout)) is not None:
            self._ledger.add(batch, running=True)

    def checkpoint(self) -> None:
        if self._store is None:
            return
        if (offset := self._follower.offset) > self._saved:
            details = Details(position=self._follower.position)
            self._store.save(
                self._stream, [Checkpoint(0, offset, self._ledger.to_bytes(), details)]
            )
        self._saved, self._saved_at = offset, time.time()

    def snapshot(self, live: bool) -> Snapshot:
        ledger, follower = copy.copy(self._ledger), self._follower
        if live and follower.caught_up:
            ledger.advance()
        return Snapshot(
            ledger, lag=follower.lag, caught_up=follower.caught_up, saved_at=self._saved_at
        )

    def skips(self) -> list[Skips]:
        return [self._ledger.skips]

    def warnings(self) -> list[str]:
        said, self._follower.warnings[:] = self._follower.warnings[:], []
        return said

    def close(self) -> None:
        self._open.close()
