"""What the brokers say about topics, and a consumer's messages by partition."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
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
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from numpy.typing import NDArray

from streamtally._core import native
from streamtally._errors import InputError, UnreachableError, show
from streamtally.sources.kafka import settings
from streamtally.sources.source import Place

_PATIENCE = 12.0  # seconds to wait for the brokers at the start
_ANSWER_SECONDS = 3.0
_POLICY_SECONDS = 10.0  # for how long a topic's cleanup.policy is remembered
_CLOSING_SECONDS = 5.0
_REFUSALS = {
    KafkaError._AUTHENTICATION,
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
}
# Waiting does not mend these errors, and reading on could leave messages out.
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


class NoTopicError(UnreachableError):
    """The brokers answer that there is no such topic."""


@dataclass(frozen=True, slots=True)
class Topic:
    id: str
    partitions: int


@dataclass(frozen=True, slots=True)
class OffsetRequest:
    """A request for an offset of each of some partitions, which is answered in the background."""

    futures: Mapping[TopicPartition, Future[Any]]
    explain: Callable[[str, KafkaError], UnreachableError]

    @property
    def done(self) -> bool:
        return all(future.done() for future in self.futures.values())

    def answer(self) -> dict[Place, int]:
        """Waits for it, for a few seconds at most. Raises UnreachableError if none comes."""
        offsets = {}
        for place, future in self.futures.items():
            try:
                offsets[place.topic, place.partition] = future.result().offset
            except KafkaException as error:
                raise self.explain(place.topic, error.args[0]) from None
        return offsets


class Cluster:
    """Asks the brokers that a consumer's `config` reaches. No error repeats a secret."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = dict(config)
        self._heard: list[KafkaError] = []
        self._policies: dict[str, tuple[float, bool | None]] = {}  # each with when it expires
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

    def lone_consumer(self) -> Consumer:
        """A consumer that is assigned its partitions by hand, and never joins the group."""
        consumer: Consumer = self._make(Consumer, settings.for_probing(self._config))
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
            return NoTopicError(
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

    def learn_leaders(self, name: str) -> None:
        """Refreshes the client's cache of the topic's partitions and their leaders."""
        try:
            self._admin.list_topics(name, _ANSWER_SECONDS)
        except KafkaException as error:
            raise self._unreachable(name, error.args[0]) from None

    def _ask(self, places: Sequence[Place], which: Any) -> OffsetRequest:
        asked = {TopicPartition(*place): which() for place in places}
        futures = asked and self._admin.list_offsets(
            asked, isolation_level=IsolationLevel.READ_COMMITTED, request_timeout=_ANSWER_SECONDS
        )
        return OffsetRequest(futures, self._unreachable)

    def ask_ends(self, places: Sequence[Place]) -> OffsetRequest:
        """Asks for each partition's last stable offset, before which no transaction is open."""
        return self._ask(places, OffsetSpec.latest)

    def ask_log_starts(self, places: Sequence[Place]) -> OffsetRequest:
        return self._ask(places, OffsetSpec.earliest)

    def log_starts(self, places: Sequence[Place]) -> dict[Place, int]:
        for name in {topic for topic, _ in places}:
            self.learn_leaders(name)
        return self.ask_log_starts(places).answer()

    def end(self, place: Place) -> int:
        self.learn_leaders(place[0])
        return self.ask_ends([place]).answer()[place]

    def ends(self, name: str, partitions: int) -> dict[int, int]:
        """Each partition's end, waiting a little for one that is too new to have a leader."""
        started = time.monotonic()
        while True:
            try:
                self.learn_leaders(name)
                found = self.ask_ends([(name, index) for index in range(partitions)]).answer()
                return {index: end for (_, index), end in found.items()}
            except UnreachableError:
                if time.monotonic() - started > _PATIENCE:
                    raise
                time.sleep(0.2)

    def compacts(self, name: str) -> bool | None:
        """Whether the topic's cleanup.policy lets compaction remove records; None if unknown."""
        expires, compacts = self._policies.get(name, (0.0, None))
        if time.monotonic() >= expires:
            asked = [ConfigResource(ResourceType.TOPIC, name)]
            with suppress(KafkaException, KeyError):
                [future] = self._admin.describe_configs(asked, request_timeout=2.0).values()
                compacts = "compact" in future.result()["cleanup.policy"].value
            self._policies[name] = time.monotonic() + _POLICY_SECONDS, compacts
        return compacts


def marks(consumer: Any, place: Place) -> tuple[int, int]:
    """A partition's first offset and its end as of the last fetch; negative if that failed."""
    try:
        first, end = consumer.get_watermark_offsets(TopicPartition(*place), cached=True)
    except KafkaException:
        return -1, -1
    return first, end


def close_soon(consumer: Any) -> None:
    """Closes a consumer, but does not wait long for brokers that are not there to hear of it."""

    def close() -> None:
        with suppress(KafkaException):
            consumer.close()

    closing = threading.Thread(target=close, name="streamtally-closing", daemon=True)
    closing.start()
    closing.join(_CLOSING_SECONDS)


@dataclass(frozen=True, slots=True)
class Messages:
    """Messages of one partition, in the order in which they came."""

    topic: str
    partition: int
    messages: list[Any]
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
        return native.message_times(self.messages)


def column(messages: Sequence[Any], method: str) -> list[Any]:
    """What a method gives for each message, without looking it up each time."""
    return list(map(getattr(type(messages[0]), method), messages)) if messages else []


def by_partition(messages: Sequence[Any], topic: str | None) -> tuple[list[Messages], list[Any]]:
    """Each partition's messages, and apart from those the notices, which hold an error.

    `topic` saves asking each message, if there is only one.
    """
    of_topic: dict[str, Any] = {} if topic is None or not messages else {topic: messages}
    if topic is None:
        for message, name in zip(messages, column(messages, "topic"), strict=True):
            of_topic.setdefault(name, []).append(message)
    found, all_notices = [], []
    for name, own in of_topic.items():
        notices, partitions = native.split_messages(own if type(own) is list else list(own))
        found += [Messages(name, partition, *parts) for partition, parts in partitions.items()]
        all_notices += notices
    return found, all_notices
