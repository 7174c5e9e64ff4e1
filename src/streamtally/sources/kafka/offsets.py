"""Hands on each message of a topic once, whatever happens to the consumers.

Every partition has a count of its log up to its cursor. That stays true whoever holds it:

1. A message below the cursor is passed over, so reading it again does no harm.
2. The cursor passes an offset without a message only once it is known what became of it.
3. A count is saved together with its cursor, and only on top of the checkpoint that it grew from.
   After a crash the next owner reads on from there; a stale owner is refused, and reloads.
4. Nothing is saved until the brokers confirm, after the reading, that the topic is the same one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition

from streamtally._core import Ints
from streamtally._errors import Error, InputError, OutageError, show
from streamtally.sources.kafka import holes
from streamtally.sources.kafka.cluster import (
    Cluster,
    Messages,
    NoTopicError,
    Topic,
    by_partition,
    marks,
)
from streamtally.sources.kafka.holes import Account
from streamtally.sources.kafka.probe import Probe
from streamtally.sources.kafka.truncation import TruncationCheck, cut_back, fingerprint
from streamtally.sources.source import NOT_STARTED, Cursor, Place, Receiver

NO_MESSAGES = np.zeros(0, np.int64)


class Offsets:
    """Keeps a consumer and a receiver's cursors in step. `decode` makes what the receiver takes."""

    def __init__(
        self,
        consumer: Any,
        cluster: Cluster,
        probe: Probe,
        receiver: Receiver,
        decode: Callable[[Messages], Any],
    ) -> None:
        self._consumer, self._cluster, self._probe = consumer, cluster, probe
        self._receiver, self._decode = receiver, decode
        self._truncation = TruncationCheck(cluster, probe)
        self.topics: dict[str, Topic] = {}  # each as it was last confirmed
        self._out_of_step = False  # the consumer has gone past messages that were not counted
        self._told_of_holes: set[str] = set()
        self._gone: set[str] = set()  # topics that have been deleted
        self.warnings: list[str] = []

    def _follow(self, topic: str) -> None:
        if topic not in self.topics:
            found = self._cluster.first_look(topic)
            self._receiver.follow(topic, found.id)
            self.topics[topic] = found

    def _confirm(self, topic: str, now: Topic) -> None:
        if now.id != self.topics[topic].id:
            raise InputError(
                f"The topic {show(topic)} has been re-created, and its events are not "
                "mixed with the old one's. To count it, pass another `group`."
            )
        self.topics[topic] = now

    def assign(self, places: Sequence[TopicPartition]) -> None:
        """Takes over partitions, and sets in `places` the offset from which each is to be read."""
        for topic in sorted({place.topic for place in places}):
            self._follow(topic)
        with suppress(OutageError):  # An older cursor is safe too: its checkpoint is refused.
            self._receiver.refresh()
        for place in places:
            cursor = self._receiver.cursor((place.topic, place.partition))
            cursor.owned, cursor.at_end, cursor.reloaded = True, False, False
            self._truncation.doubt((place.topic, place.partition))
            place.offset = start_of(cursor)

    def release(self, places: Sequence[TopicPartition]) -> None:
        for place in places:
            if cursor := self._receiver.cursors.get((place.topic, place.partition)):
                cursor.owned = False
        with suppress(OutageError):  # The counts are kept, and saved once it is over.
            self.checkpoint()

    def checkpoint(self, timeout: float = 2.0) -> None:
        """Saves the counts of each topic that the brokers confirm, then raises for any other."""
        confirmed, failures = [], list[Error]()
        for topic in self.topics:
            try:
                self._confirm(topic, self._cluster.topic(topic, timeout))
                confirmed.append(topic)
                self._gone.discard(topic)
            except InputError as error:
                if isinstance(error, NoTopicError):
                    self._gone.add(topic)
                failures.append(error)
                self._truncation.doubt()
        if confirmed:
            self._receiver.commit(confirmed)
        if failures:  # The gravest first.
            raise min(failures, key=lambda e: (isinstance(e, OutageError), type(e) is NoTopicError))

    def add(self, messages: Sequence[Any], topic: str | None = None) -> None:
        """Counts what a consumer gave. If this raises, the consumer will read it again."""
        out_of_step, self._out_of_step = self._out_of_step, True
        # The messages that were fetched before a partition is sent back must not count.
        sent_back = {
            place
            for place, cursor in self._receiver.cursors.items()
            if cursor.owned and (out_of_step or cursor.reloaded)
        }
        for place in sent_back:
            self._read_again(place)
        partitions, notices = by_partition(messages, topic)
        for notice in notices:
            self._hear(notice)
        for own in partitions:
            if (place := (own.topic, own.partition)) not in sent_back and self._add(place, own):
                sent_back.add(place)
        for notice in notices:
            place = notice.topic(), notice.partition()
            if notice.error().code() == KafkaError._PARTITION_EOF and place not in sent_back:
                self._reach_end(place, notice.offset())
        self._out_of_step = False

    def _hear(self, notice: Any) -> None:
        self._cluster.check(notice.error())

    def _owned(self, place: Place) -> Cursor | None:
        """None if the partition was given up while its messages were on their way."""
        cursor = self._receiver.cursors.get(place)
        return cursor if cursor and cursor.owned else None

    def _account(self, place: Place, start: int, stop: int, given: Ints) -> Account:
        log_start = marks(self._consumer, place)[0]
        if log_start < 0 and start != NOT_STARTED:  # Without it, a gap would pass for a marker.
            log_start = self._cluster.log_starts([place])[place]
        return holes.of_own_consumer(start, stop, given, log_start)

    def _add(self, place: Place, messages: Messages) -> bool:
        """Counts a partition's messages, and tells whether the consumer had to be sent back."""
        if (cursor := self._owned(place)) is None:
            return False
        self._truncation.check(place, cursor.last, messages)
        expected = np.maximum.accumulate(np.append(max(cursor.offset, 0), messages.offsets + 1))
        reached = int(expected[-1])
        account = Account(reached)
        if (messages.offsets != expected[:-1]).any():
            fresh = messages.offsets >= expected[:-1]
            account = self._account(place, cursor.offset, reached, messages.offsets[fresh])
            if not (fresh := fresh & (messages.offsets < account.stop)).all():
                messages = messages.take(np.flatnonzero(fresh).tolist())
        self._pass(place, account, messages if len(messages.offsets) else None)
        # The consumer tells of the end only after an empty fetch, which a busy topic never has.
        cursor.at_end = 0 <= marks(self._consumer, place)[1] <= cursor.offset
        if account.stop < reached:
            self._seek(place)
        return account.stop < reached

    def _reach_end(self, place: Place, end: int) -> None:
        if (cursor := self._owned(place)) is None:
            return
        if end > cursor.offset:
            self._pass(place, self._account(place, cursor.offset, end, NO_MESSAGES))
            if cursor.offset < end:
                self._seek(place)
                return
        # An end below the cursor is usually an old one, with more messages in the same batch.
        elif end < cursor.offset and 0 <= marks(self._consumer, place)[1] < cursor.offset:
            self._confirm(place[0], self._cluster.topic(place[0]))
            self._refuse_cut_back(place, self._cluster.end(place))
        cursor.at_end = True

    def _pass(self, place: Place, account: Account, messages: Messages | None = None) -> None:
        """Counts the messages, and moves the cursor to where the account stops."""
        cursor, records = self._receiver.cursor(place), messages and self._decode(messages)
        compacted = account.empty if account.empty and self._is_compacted(place[0]) else 0
        try:
            if messages is not None:
                self._receiver.take(place, records)
                cursor.last = fingerprint(messages.messages[-1])
            cursor.offset = account.stop
            cursor.gaps += account.removed + account.left_out
            cursor.compacted += compacted
        except BaseException:  # The counts may be ahead of the cursor.
            self._receiver.discard(place)
            raise
        where = f"of {show(place[0])}, partition {place[1]},"
        if account.removed:
            self.warnings.append(
                f"Gap: {account.removed:,} offsets {where} were removed before they were read, "
                "and are not counted."
            )
        if account.left_out:
            self.warnings.append(
                f"Gap: {account.left_out:,} messages {where} were read twice and never passed to "
                "update_many(), so they are not counted. Pass it every message."
            )

    def _is_compacted(self, topic: str) -> bool:
        compacts = self._cluster.compacts(topic)
        if compacts is None and topic not in self._told_of_holes:
            self._told_of_holes.add(topic)
            self.warnings.append(
                f"Some offsets of {show(topic)} hold no record, and its cleanup.policy cannot be "
                "read. If it is compacted, events may be missing. Allow DescribeConfigs on it."
            )
        return bool(compacts)

    def ends(self) -> dict[Place, int]:
        """The end offset of each partition of the topics that still exist."""
        found = [(name, i) for name, topic in self.topics.items() for i in range(topic.partitions)]
        return self._cluster.ask_ends([p for p in found if p[0] not in self._gone]).answer()

    def check_ends(self, topic: str) -> dict[int, int]:
        """Where each partition ends now. Raises if one has lost messages that were counted.

        It waits long for the brokers, so it is for the start only.
        """
        self._follow(topic)
        self._confirm(topic, now := self._cluster.first_look(topic))
        ends = self._cluster.ends(topic, now.partitions)
        for index, end in ends.items():
            self._refuse_cut_back((topic, index), end)
        return ends

    def _refuse_cut_back(self, place: Place, end: int) -> None:
        if (cursor := self._receiver.cursors.get(place)) and cursor.offset > end:
            evidence = f"was counted up to offset {cursor.offset:,}, but now ends at {end:,}"
            raise cut_back(place, evidence)

    def _read_again(self, place: Place) -> None:
        self._seek(place)

    def _seek(self, place: Place) -> None:
        cursor = self._receiver.cursor(place)
        cursor.at_end, cursor.reloaded = False, True
        with suppress(KafkaException):  # It is not fetching yet. The next `add` tries again.
            self._consumer.seek(TopicPartition(*place, start_of(cursor)))
            cursor.reloaded = False

    def close(self) -> None:
        self._probe.close()


def start_of(cursor: Cursor) -> int:
    return int(OFFSET_BEGINNING) if cursor.offset == NOT_STARTED else cursor.offset
