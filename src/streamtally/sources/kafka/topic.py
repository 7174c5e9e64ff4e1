"""A Kafka topic as a source."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException, TopicPartition

from streamtally._errors import InputError, OutageError, show
from streamtally._garbage import gc_paused
from streamtally.sources.kafka import settings
from streamtally.sources.kafka.cluster import Cluster, close_soon
from streamtally.sources.kafka.decoder import TopicDecoder
from streamtally.sources.kafka.offsets import Offsets
from streamtally.sources.kafka.probe import Probe
from streamtally.sources.kafka.progress import Progress
from streamtally.sources.source import OUTAGE_LIMIT, Cursor, Place, Receiver, Source, Standing

_BATCH = 30_000


class WholeTopic(Source):
    """Reads every partition itself. With `until_end`, it finishes at the ends as they were."""

    lag_unit = "messages"

    def __init__(
        self,
        topic: str,
        config: Mapping[str, Any],
        decoder: TopicDecoder,
        receiver: Receiver,
        until_end: bool,
    ) -> None:
        self._topic, self._config, self._cluster = topic, config, Cluster(config)
        self._decoder, self._receiver = decoder, receiver
        self._consumer = self._cluster.consumer()
        decoder.probe = probe = Probe(self._cluster)
        self._offsets = Offsets(self._consumer, self._cluster, probe, receiver, decoder)
        self._assigned = 0
        self._kept: list[Any] = []
        try:
            ends = self._offsets.check_ends(topic)
            self._ends = ends if until_end else None
            self._progress = Progress(topic, ends, self._cluster, self._consumer, receiver.cursors)
            self._start(len(ends))
        except BaseException:
            self.close()
            raise

    def _start(self, partitions: int) -> None:
        if places := [TopicPartition(self._topic, i) for i in range(self._assigned, partitions)]:
            self._offsets.assign(places)
            self._consumer.incremental_assign(places)
            self._assigned = partitions

    def _cursor(self, index: int) -> Cursor:
        return self._receiver.cursors.get((self._topic, index)) or Cursor()

    @property
    def finished(self) -> bool:
        return self._ends is not None and all(
            end == 0 or self._cursor(index).offset >= end for index, end in self._ends.items()
        )

    def read(self, timeout: float) -> None:
        try:
            with gc_paused():
                messages = self._consumer.consume(_BATCH, timeout)
                self._offsets.add(messages, self._topic)
                # Python gives a block of memory back to the system once it is empty. These few keep
                # the blocks for the next batch, which would spend a third of its time on new ones.
                self._kept = messages[::500]
                del messages
        except KafkaException as error:
            raise InputError(f"Kafka refuses to go on: {self._cluster.words(error)}") from None
        self._progress.look()
        self._decoder.check()

    def checkpoint(self) -> None:
        self._offsets.checkpoint()
        self._progress.follow(partitions := self._offsets.topics[self._topic].partitions)
        self._start(partitions)

    def lag(self, place: Place) -> int | None:
        return self._progress.lag(place[1])

    def ends(self) -> dict[Place, int]:
        return self._offsets.ends()

    def last_written(self) -> float | None:
        stamps = [
            cursor.last.timestamp for cursor in self._receiver.cursors.values() if cursor.last
        ]
        return max(stamps) / 1000 if stamps and min(stamps) >= 0 else None

    def standing(self) -> Standing:
        return self._progress.standing() if self.joined else Standing(False, None)

    def pop_warnings(self) -> list[str]:
        said = self._offsets.warnings + self._decoder.warnings
        self._offsets.warnings, self._decoder.warnings = [], []
        return said

    def close(self) -> None:
        close_soon(self._consumer)
        self._offsets.close()


class GroupTopic(WholeTopic):
    """Reads the partitions that its consumer group gives it."""

    _joined = _closing = False

    def _start(self, partitions: int) -> None:
        self._stalled: list[int] = []
        self._counted, self._counted_at = 0, time.monotonic()
        self._told_group: dict[int, int] = {}
        self._consumer.subscribe([self._topic], on_assign=self._assign, on_revoke=self._release)

    def _assign(self, consumer: Any, places: list[TopicPartition]) -> None:
        if not self._closing:
            self._offsets.assign(places)
            incremental = settings.is_incremental(self._config)
            (consumer.incremental_assign if incremental else consumer.assign)(places)
            self._joined = True

    def _release(self, consumer: Any, places: list[TopicPartition]) -> None:
        if not self._closing:
            self._offsets.release(places)

    @property
    def joined(self) -> bool:
        return self._joined

    @property
    def partial(self) -> bool:
        return bool(self._stalled)

    def checkpoint(self) -> None:
        try:
            self._offsets.checkpoint()
            self._receiver.refresh()
            self._progress.follow(self._offsets.topics[self._topic].partitions)
        except OutageError:
            self._progress.excuse_others()
            self._counted_at = time.monotonic()
            raise
        self._check_others()
        if self._ends is not None:
            self._refuse_standstill(self._ends)
        cursors = self._receiver.cursors.items()
        saved = {index: c.offset for (_, index), c in cursors if c.owned and c.offset >= 0}
        if saved and saved != self._told_group:
            # Nothing is read from these offsets again: they are for tools that watch lag.
            offsets = [TopicPartition(self._topic, *pair) for pair in saved.items()]
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)
                self._told_group = saved

    def _check_others(self) -> None:
        """A member with another store takes partitions whose counts never get here."""
        if not self._joined:
            self._progress.excuse_others()
        stalled = self._progress.stalled
        if stalled and not self._stalled:
            self._offsets.warnings.append(
                f"The figures are partial: partition {stalled[0]} has messages that no checkpoint "
                "in this store is taking in. Check that the group's other consumers are running "
                "and use the same `state`, or pass another `group`."
            )
        self._stalled = stalled

    def _refuse_standstill(self, ends: Mapping[int, int]) -> None:
        """A run that is to end must not wait for ever for the others, or for a rebalance."""
        counted = sum(min(self._cursor(index).offset, end) for index, end in ends.items())
        if counted != self._counted:
            self._counted, self._counted_at = counted, time.monotonic()
        limit = OUTAGE_LIMIT + settings.session_seconds(self._config)
        if time.monotonic() - self._counted_at > limit and not self.finished:
            raise InputError(
                f"No checkpoint of {show(self._topic)} has come nearer its end for {limit:g} s. "
                "Check that the group's other consumers are running and use the same `state`, or "
                "pass another `group`."
            )

    def close(self) -> None:
        self._closing = True
        super().close()
