"""A second consumer, outside the group, that looks at what a partition really holds."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition
from numpy.typing import NDArray

from streamtally._errors import UnreachableError, show
from streamtally.sources.kafka.cluster import Cluster, close_soon, column, marks
from streamtally.sources.source import Place

_PATIENCE = 5.0
_MOST_MESSAGES = 20_000
_SAMPLED_PARTITIONS, _SAMPLED_MESSAGES = 8, 1000


@dataclass(frozen=True, slots=True)
class Stretch:
    """The offset of every record from `start` up to `stop`, and where the log began then."""

    start: int
    stop: int
    offsets: NDArray[np.int64]
    log_start: int
    at_end: bool


class Probe:
    """It connects when it is first used. In an outage it raises UnreachableError."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._consumer: Any = None
        self._latest: dict[Place, Stretch] = {}
        self._known: set[str] = set()  # the topics whose leaders it has asked for

    def read(self, place: Place, start: int) -> tuple[Stretch, list[Any]]:
        """Reads about one fetch from `start` or, if that has been removed, from the log's start."""
        self._consumer = self._consumer or self._cluster.lone_consumer()
        try:
            if place[0] not in self._known:  # Without a leader, the client waits half a second.
                self._consumer.list_topics(place[0], _PATIENCE)
                self._known.add(place[0])
            self._consumer.assign([TopicPartition(*place, start or OFFSET_BEGINNING)])
            try:
                messages, end = self._fetch(place)
                log_start = marks(self._consumer, place)[0]
            finally:
                self._consumer.unassign()
        except KafkaException as error:
            raise _no_answer(place, self._cluster.words(error)) from None
        offsets = np.array(column(messages, "offset"), np.int64)
        stop = int(offsets[-1]) + 1 if end is None else end
        self._latest[place] = Stretch(start, stop, offsets, log_start, end is not None)
        return self._latest[place], messages

    def _fetch(self, place: Place) -> tuple[list[Any], int | None]:
        """At least one message, or else the partition's end."""
        deadline, messages = time.monotonic() + _PATIENCE, list[Any]()
        while not messages:
            if time.monotonic() > deadline:
                raise _no_answer(place, "no answer came.")
            if (first := self._consumer.poll(0.1)) is None:
                continue
            for message in [first, *self._consumer.consume(_MOST_MESSAGES, 0)]:
                if (error := message.error()) is None:
                    messages.append(message)
                elif error.code() == KafkaError._PARTITION_EOF:
                    return messages, message.offset()
                else:
                    self._cluster.check(error)
        return messages, None

    def stretches(self, place: Place, start: int, stop: int) -> Iterator[Stretch]:
        """The stretches that cover the range, as far as the log goes. The latest is cached."""
        while start < stop:
            stretch = self._latest.get(place)
            fresh = stretch is None or not stretch.start <= start < stretch.stop
            if stretch is None or fresh:
                stretch = self.read(place, start)[0]
            yield stretch
            if stretch.stop <= start or (fresh and stretch.at_end):
                return
            start = stretch.stop

    def forget(self, place: Place) -> None:
        self._latest.pop(place, None)

    def sample(self, topic: str) -> list[bytes | None]:
        """The values of the first messages of the topic's longest partitions."""
        ends = self._cluster.ends(topic, self._cluster.topic(topic).partitions)
        longest = sorted(filter(ends.get, ends), key=lambda index: -ends[index])
        values = []
        for index in longest[:_SAMPLED_PARTITIONS]:
            values += column(self.read((topic, index), 0)[1][:_SAMPLED_MESSAGES], "value")
        return values

    def close(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer is not None:
            close_soon(consumer)


def _no_answer(place: Place, cause: str) -> UnreachableError:
    return UnreachableError(
        f"Cannot read partition {place[1]} of {show(place[0])}: {cause} Check that it has a leader."
    )
