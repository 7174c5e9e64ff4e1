"""What the brokers say about topics, and a consumer's messages by partition."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from numpy.typing import NDArray

from streamtally._errors import InputError, UnreachableError, show
from streamtally.sources.kafka import settings

_PATIENCE = 12.0  # seconds to wait for the brokers at the start
_REFUSALS = {
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
}
# These never pass by waiting, and reading on could leave messages out.
_LASTING = {
    KafkaError._BAD_COMPRESSION,
    KafkaError._BAD_MSG,
    KafkaError._NOT_IMPLEMENTED,
    KafkaError.INCONSISTENT_GROUP_PROTOCOL,
    KafkaError.INVALID_SESSION_TIMEOUT,
    KafkaError.MSG_SIZE_TOO_LARGE,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
}


class NoAnswerError(UnreachableError):
    """No broker answered at all, as opposed to refusing the login or not knowing the topic."""


@dataclass(frozen=True, slots=True)
class Topic:
    id: str
    partitions: int


class Cluster:
    """Asks the brokers that a consumer's `config` reaches. No error repeats a secret."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = dict(config)
        self._heard: list[KafkaError] = []
        quiet = {"log_level": 0, "error_cb": self._hear, "allow.auto.create.topics": False}
        self._admin = self._make(AdminClient, settings.for_admin(config) | quiet)

    def _hear(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._heard[:] = [error]

    def _make(self, kind: Any, config: dict[str, Any]) -> Any:
        try:
            return kind(config)
        except (KafkaException, TypeError, ValueError) as error:
            raise InputError(f"A Kafka setting is wrong: {self.words(error)}") from None

    def consumer(self) -> Consumer:
        consumer: Consumer = self._make(Consumer, self._config)
        return consumer

    def words(self, error: Any) -> str:
        if isinstance(error, KafkaException) and error.args:
            error = error.args[0]
        text = error.str() if isinstance(error, KafkaError) else str(error)
        return settings.redact(text, self._config).rstrip(".") + "."

    def check(self, error: KafkaError) -> None:
        """Raises for an error among a consumer's messages that waiting will not mend."""
        if error.fatal() or error.code() in _LASTING:
            raise InputError(f"Kafka refuses to go on: {self.words(error)}")

    def topic(self, name: str, timeout: float = 2.0) -> Topic:
        """The topic as it is now. Raises UnreachableError if that cannot be told."""
        try:
            futures = self._admin.describe_topics(TopicCollection([name]), request_timeout=timeout)
            found = futures[name].result()
        except KafkaException as error:
            raise self._unreachable(name, error.args[0]) from None
        self._admin.poll(0)
        self._heard.clear()
        return Topic(str(found.topic_id), len(found.partitions))

    def _unreachable(self, name: str, error: KafkaError) -> UnreachableError:
        self._admin.poll(0)
        brokers = self._config.get("bootstrap.servers", "the brokers")
        if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            return UnreachableError(
                f"There is no topic {show(name)} at {brokers}. Check its name, or create it."
            )
        cause = error if error.code() in _REFUSALS or not self._heard else self._heard[0]
        if cause.code() in _REFUSALS:
            return UnreachableError(
                f"Kafka at {brokers} refused the login: {self.words(cause)} "
                "Check the sasl.* settings, and what this user may read."
            )
        return NoAnswerError(
            f"Cannot reach Kafka at {brokers}: {self.words(cause)} "
            "Check the address, and security.protocol."
        )

    def first_look(self, name: str) -> Topic:
        """The topic, waiting a little for brokers that are slow to answer or only just have it."""
        started = time.monotonic()
        while True:
            try:
                return self.topic(name, timeout=4.0)
            except UnreachableError as error:
                silent = isinstance(error, NoAnswerError)
                if time.monotonic() - started > (_PATIENCE if silent else 2.0):
                    raise
                time.sleep(0.2)

    def ends(self, name: str, partitions: int) -> dict[int, int]:
        """The offset of each partition up to which every transaction has been decided."""
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        asked = {TopicPartition(name, index): latest for index in range(partitions)}
        started = time.monotonic()
        while True:
            try:
                self._admin.list_topics(name, 4.0)  # Or the client goes by the partitions it knew.
                futures = self._admin.list_offsets(
                    asked, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=4.0
                )
                return {place.partition: end.result().offset for place, end in futures.items()}
            except KafkaException as error:  # A new partition may have no leader yet.
                if time.monotonic() - started > _PATIENCE:
                    raise self._unreachable(name, error.args[0]) from None
                time.sleep(0.2)


@dataclass(frozen=True, slots=True)
class Messages:
    """Messages of one partition, in the order in which they came."""

    topic: str
    partition: int
    messages: Sequence[Any]
    offsets: NDArray[np.int64]

    def take(self, rows: Iterable[int]) -> Messages:
        rows = list(rows)
        messages = [self.messages[row] for row in rows]
        return Messages(self.topic, self.partition, messages, self.offsets[rows])

    @property
    def place(self) -> str:
        return f"{self.topic}, partition {self.partition}, offset"

    def values(self) -> list[bytes | None]:
        return column(self.messages, "value")

    def times(self) -> NDArray[np.int64]:
        """Epoch milliseconds, negative for a message that has no time."""
        stamps = map(itemgetter(1), column(self.messages, "timestamp"))
        return np.fromiter(stamps, np.int64, len(self.messages))


def column(messages: Sequence[Any], method: str) -> list[Any]:
    """What a method gives for each message, without looking it up each time."""
    return list(map(getattr(type(messages[0]), method), messages)) if messages else []


def by_partition(messages: Sequence[Any], topic: str | None = None) -> Iterator[Messages]:
    """Splits messages that hold no error. `topic` saves asking each, if there is only one."""
    if not messages:
        return
    if topic is None:
        topics = column(messages, "topic")
        names = dict.fromkeys(topics)
        for name in names:
            own = [m for m, its in zip(messages, topics, strict=True) if its == name]
            yield from by_partition(own, name)
        return
    partitions = np.fromiter(column(messages, "partition"), np.int32, len(messages))
    offsets = np.fromiter(column(messages, "offset"), np.int64, len(messages))
    # A fetch brings a partition's messages together, so there are few stretches to join.
    cuts = [0, *(np.flatnonzero(np.diff(partitions)) + 1).tolist(), len(messages)]
    stretches: dict[int, list[Any]] = {}
    for start, stop in pairwise(cuts):
        stretches.setdefault(int(partitions[start]), []).extend(messages[start:stop])
    for partition, own in stretches.items():
        yield Messages(topic, partition, own, offsets[partitions == partition])
