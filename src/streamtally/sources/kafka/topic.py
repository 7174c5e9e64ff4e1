"""A Kafka topic as a source."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException, TopicPartition

from streamtally._errors import InputError, UnreachableError
from streamtally._garbage import gc_paused
from streamtally._throttle import Throttle
from streamtally.sources.kafka import settings
from streamtally.sources.kafka.cluster import Cluster
from streamtally.sources.kafka.decoder import TopicDecoder
from streamtally.sources.kafka.offsets import Offsets
from streamtally.sources.source import Cursor, Place, Receiver, Source

_BATCH = 10_000
_STALLED_SECONDS = 15.0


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
        self._offsets = Offsets(self._consumer, self._cluster, receiver, decoder)
        self._assigned = 0
        try:
            ends = self._offsets.check_ends(topic)
            self._ends = ends if until_end else None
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
                self._offsets.add(self._consumer.consume(_BATCH, timeout), self._topic)
        except KafkaException as error:
            raise InputError(f"Kafka refuses to go on: {self._cluster.words(error)}") from None

    def checkpoint(self) -> None:
        self._offsets.checkpoint()
        self._start(self._cluster.topic(self._topic).partitions)

    def lag(self, place: Place) -> int | None:
        return self._offsets.lag(place)

    def pop_warnings(self) -> list[str]:
        said = self._offsets.warnings + self._decoder.warnings
        self._offsets.warnings, self._decoder.warnings = [], []
        return said

    def close(self) -> None:
        with suppress(KafkaException):
            self._consumer.close()


class GroupTopic(WholeTopic):
    """Reads the partitions that its consumer group gives it."""

    partitioned = True
    _joined = _closing = False

    def _start(self, partitions: int) -> None:
        self._looking = Throttle(_STALLED_SECONDS)
        self._behind: set[tuple[int, int]] = set()  # others' partitions, with their offsets
        self._stalled: list[int] = []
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
        self._offsets.checkpoint()
        self._receiver.refresh()
        if self._joined and self._looking.due:
            with self._looking, suppress(UnreachableError):
                self._check_others()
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
        count = self._cluster.topic(self._topic).partitions
        others = {i: self._cursor(i).offset for i in range(count) if not self._cursor(i).owned}
        ends = self._cluster.ends(self._topic, count) if others else {}
        behind = {(i, offset) for i, offset in others.items() if max(offset, 0) < ends[i]}
        stalled = sorted(index for index, _ in behind & self._behind)
        if stalled and not self._stalled:
            self._offsets.warnings.append(
                f"The figures are partial: partition {stalled[0]} has messages that no checkpoint "
                "in this store is taking in. Check that the group's other consumers are running "
                "and use the same `state`, or pass another `group`."
            )
        self._behind, self._stalled = behind, stalled

    def close(self) -> None:
        self._closing = True
        super().close()
