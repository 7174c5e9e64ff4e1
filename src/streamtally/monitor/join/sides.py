"""One source of a running join: a growing file, or every partition of a topic."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec
from confluent_kafka import KafkaException, TopicPartition

from streamtally._errors import InputError
from streamtally.monitor.checkpoints import OFFSETS, Checkpoint, Details, Stream
from streamtally.monitor.counters import MessageReader
from streamtally.monitor.garbage import gc_paused
from streamtally.monitor.join.joiner import Span
from streamtally.monitor.join.state import JoinState
from streamtally.monitor.partitions import Partitions
from streamtally.sources.batch import Batch
from streamtally.sources.fields import Fields
from streamtally.sources.follow import Follower
from streamtally.sources.kafka_cluster import Cluster, Run

IDLE_SECONDS = 10.0  # at its end for this long, a partition or file no longer holds expiry back
_BATCH = 20_000

# Takes a batch into the join, and gives the times of its usable rows.
Take = Callable[[Batch], Span | None]


@dataclass
class Clock:
    """The event time of one partition or file."""

    latest: int | None = None
    # The earliest time in its last batch, so that rows out of order hold expiry back.
    reached: int | None = None
    heard: float = field(default_factory=time.monotonic)

    def hear(self, span: Span | None) -> None:
        if span is not None:
            self.reached = span.earliest
            self.latest = span.latest if self.latest is None else max(self.latest, span.latest)
        self.heard = time.monotonic()

    def is_idle(self, at_end: bool) -> bool:
        return at_end and time.monotonic() - self.heard > IDLE_SECONDS

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode((self.latest, self.reached))

    @classmethod
    def from_bytes(cls, data: bytes) -> Clock:
        return cls(*msgspec.msgpack.decode(data, type=tuple[int | None, int | None]))


class Side(Protocol):
    lag_unit: str
    whole: bool  # a file that is read to its end, whose rows may be in any order

    @property
    def finished(self) -> bool: ...

    @property
    def lag(self) -> int | None: ...

    @property
    def gaps(self) -> int: ...

    def step(self, timeout: float) -> None: ...

    def clocks(self) -> list[tuple[Clock, bool]]:
        """Each with whether its partition or file has been read to its end."""

    def checkpoint(self) -> None:
        """Writes its offsets into the join's transaction. May raise UnreachableError."""

    def warnings(self) -> list[str]: ...

    def close(self) -> None: ...


class FileSide:
    gaps, lag_unit = 0, "bytes"

    def __init__(
        self, path: str, fields: Fields, state: JoinState, take: Take, until_end: bool
    ) -> None:
        self._store, self._take, self.whole = state.store, take, until_end
        self._stream = Stream(state.group + OFFSETS, f"file of {fields.carries}")
        saved = next(iter(self._store.load(self._stream)), None)
        self._clock = Clock.from_bytes(saved.data) if saved else Clock()
        position = saved.details.position if saved else None
        self._follower = Follower(path, fields, position=position, until_end=until_end)

    @property
    def finished(self) -> bool:
        return self._follower.finished

    @property
    def lag(self) -> int | None:
        return self._follower.lag

    def step(self, timeout: float) -> None:
        if self.finished:
            time.sleep(timeout)
        elif (batch := self._follower.read(timeout)) is not None:
            self._clock.hear(self._take(batch))

    def clocks(self) -> list[tuple[Clock, bool]]:
        return [(self._clock, self._follower.caught_up or self.finished)]

    def checkpoint(self) -> None:
        follower = self._follower
        details = Details(position=follower.position)
        self._store.save(
            self._stream, [Checkpoint(0, follower.offset, self._clock.to_bytes(), details)]
        )

    def warnings(self) -> list[str]:
        said, self._follower.warnings[:] = self._follower.warnings[:], []
        return said

    def close(self) -> None:
        self._follower.close()


class _Passing:
    """A Counter that hands messages on to the join, and keeps only each partition's clock."""

    blank = False

    def __init__(self, fields: Fields, take: Take) -> None:
        self.reader, self._take = MessageReader(fields, stamped=True), take
        self.options: dict[str, Any] = {}

    @property
    def columns(self) -> dict[str, str] | None:
        return self.reader.columns

    def empty(self) -> Clock:
        return Clock()

    def load(self, data: bytes, details: Details) -> Clock:
        self.reader.adopt(details.columns)
        return Clock.from_bytes(data)

    def add(self, counts: Clock, run: Run) -> None:
        counts.hear(self._take(self.reader.read(run)))


class TopicSide:
    """Reads every partition itself, and joins no group: a join runs in one process."""

    lag_unit, whole = "messages", False

    def __init__(
        self,
        topic: str,
        config: Mapping[str, Any],
        fields: Fields,
        state: JoinState,
        take: Take,
        until_end: bool,
    ) -> None:
        self._topic, self._cluster = topic, Cluster(config)
        self._consumer, self._counter = self._cluster.consumer(), _Passing(fields, take)
        group = f"{state.group}/{fields.carries}{OFFSETS}"
        self._partitions = Partitions(
            self._consumer, self._cluster, state.store, group, self._counter
        )
        self._assigned = 0
        try:
            ends = self._partitions.check_ends(topic)
            self._ends = ends if until_end else None
            self._assign(len(ends))
        except BaseException:
            self.close()
            raise

    def _assign(self, partitions: int) -> None:
        if places := [TopicPartition(self._topic, i) for i in range(self._assigned, partitions)]:
            self._partitions.assign(places)
            self._consumer.incremental_assign(places)
            self._assigned = partitions

    @property
    def finished(self) -> bool:
        return self._ends is not None and self._partitions.reached(self._topic, self._ends)

    @property
    def lag(self) -> int | None:
        lags = [self._partitions.lag(key) for key in self._partitions.each]
        return None if None in lags else sum(lag or 0 for lag in lags)

    @property
    def gaps(self) -> int:
        return self._partitions.gaps

    def step(self, timeout: float) -> None:
        try:
            with gc_paused():
                self._partitions.add(self._consumer.consume(_BATCH, timeout), self._topic)
        except KafkaException as error:
            raise InputError(f"Kafka refuses to go on: {self._cluster.words(error)}") from None

    def clocks(self) -> list[tuple[Clock, bool]]:
        # A partition that is flagged as at its end may have had new messages fetched since.
        finished = self.finished
        return [
            (held.counts, (held.at_end or finished) and not self._partitions.lag(key))
            for key, held in self._partitions.each.items()
        ]

    def checkpoint(self) -> None:
        self._partitions.checkpoint()
        self._assign(self._cluster.topic(self._topic).partitions)

    def warnings(self) -> list[str]:
        said, self._partitions.warnings = self._partitions.warnings, []
        return said + self._counter.reader.take_complaint()

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()
