"""Hands on each message of a topic once, whatever happens to the consumers.

Every partition has a count of its log up to its cursor. That stays true whoever holds it:

1. A message below the cursor is passed over, so reading it again does no harm.
2. A count is saved together with its cursor, and only on top of the checkpoint that it grew from.
   After a crash the next owner reads on from there; a stale owner is refused, and reloads.
3. Nothing is saved until the brokers confirm, after the reading, that the topic is the same one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import repeat
from operator import is_not
from typing import Any

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition

from streamtally._errors import InputError, UnreachableError, show
from streamtally.sources.kafka.cluster import Cluster, Messages, Topic, by_partition, column
from streamtally.sources.source import NOT_STARTED, Cursor, Place, Receiver


class Offsets:
    """Keeps a consumer and a receiver's cursors in step. `decode` makes what the receiver takes."""

    def __init__(
        self, consumer: Any, cluster: Cluster, receiver: Receiver, decode: Callable[[Messages], Any]
    ) -> None:
        self._consumer, self._cluster = consumer, cluster
        self._receiver, self._decode = receiver, decode
        self._topic_ids: dict[str, str] = {}
        self._astray = False  # the consumer has gone past messages that were not counted
        self.warnings: list[str] = []

    def _follow(self, topic: str) -> None:
        if topic not in self._topic_ids:
            topic_id = self._cluster.first_look(topic).id
            self._receiver.follow(topic, topic_id)
            self._topic_ids[topic] = topic_id

    def _confirm(self, topic: str, now: Topic) -> None:
        if now.id != self._topic_ids[topic]:
            raise InputError(
                f"The topic {show(topic)} has been re-created, and its events are not "
                "mixed with the old one's. To count it, pass another `group`."
            )

    def assign(self, places: Sequence[TopicPartition]) -> None:
        """Takes over partitions, and sets in `places` the offset from which each is to be read."""
        for topic in sorted({place.topic for place in places}):
            self._follow(topic)
        self._receiver.refresh()
        for place in places:
            cursor = self._receiver.cursor((place.topic, place.partition))
            cursor.owned, cursor.at_end, cursor.reloaded = True, False, False
            place.offset = _start(cursor)

    def release(self, places: Sequence[TopicPartition]) -> None:
        for place in places:
            self._receiver.cursor((place.topic, place.partition)).owned = False
        with suppress(UnreachableError):  # The counts are kept, and saved once the brokers answer.
            self.checkpoint()

    def checkpoint(self, timeout: float = 2.0) -> None:
        """Saves all that was counted. In an outage it saves nothing, and raises."""
        for topic in self._topic_ids:
            self._confirm(topic, self._cluster.topic(topic, timeout))
        self._receiver.commit()

    def add(self, messages: Sequence[Any], topic: str | None = None) -> None:
        """Counts what a consumer gave. If this raises, the consumer will read it again."""
        astray, self._astray = self._astray, True
        if astray:
            self._receiver.refresh()
        # The messages that were fetched before a partition is sent back must not count.
        sent_back = {
            place
            for place, cursor in self._receiver.cursors.items()
            if cursor.owned and (astray or cursor.reloaded)
        }
        for place in sent_back:
            self._seek(place)
        if messages:
            self._add_all(messages, topic, sent_back)
        else:
            self._pass_removed()
        self._astray = False

    def _add_all(self, messages: Sequence[Any], topic: str | None, sent_back: set[Place]) -> None:
        errors, notices = column(messages, "error"), []
        if any(map(is_not, errors, repeat(None))):  # A KafkaError cannot be compared with None.
            notices = [m for m, error in zip(messages, errors, strict=True) if error is not None]
            messages = [m for m, error in zip(messages, errors, strict=True) if error is None]
        for notice in notices:
            self._cluster.check(notice.error())
        for own in by_partition(messages, topic):
            if (place := (own.topic, own.partition)) not in sent_back and self._add(place, own):
                sent_back.add(place)
        for notice in notices:
            place = notice.topic(), notice.partition()
            if notice.error().code() == KafkaError._PARTITION_EOF and place not in sent_back:
                self._reach_end(place, notice.offset())

    def _pass_removed(self) -> None:
        """With auto.offset.reset=latest a gap sends the consumer to the end without a word."""
        for place, cursor in self._receiver.cursors.items():
            if cursor.owned and NOT_STARTED < cursor.offset < (first := self._marks(place)[0]):
                self._consumer.seek(TopicPartition(*place, first))
                self._note_gap(place, first - cursor.offset)
                cursor.offset, cursor.at_end = first, False

    def _owned(self, place: Place) -> Cursor | None:
        if (cursor := self._receiver.cursors.get(place)) and cursor.owned:
            return cursor
        if any((each.topic, each.partition) == place for each in self._consumer.assignment()):
            raise InputError(
                f"Partition {place[1]} of {show(place[0])} was assigned without its checkpoint. "
                "Subscribe through the counter's subscribe(), not the consumer's."
            )
        return None  # It was given up while these messages were on their way.

    def _add(self, place: Place, messages: Messages) -> bool:
        """Counts a partition's messages, and tells whether the consumer had to be sent back."""
        if (cursor := self._owned(place)) is None:
            return False
        offsets = messages.offsets
        start = int(offsets[0]) if cursor.offset == NOT_STARTED else cursor.offset
        expected = np.maximum.accumulate(np.append(start, offsets + 1))
        lost, resume = 0, None
        if (offsets != expected[:-1]).any():
            # Compaction and transactions leave holes too, but only above the log's start.
            fresh, first = offsets >= expected[:-1], self._marks(place)[0]
            for row in np.flatnonzero((offsets > expected[:-1]) & (expected[:-1] < first)):
                lost += int(min(first, offsets[row]) - expected[row])
                if offsets[row] > first:  # auto.offset.reset may have leapt to the end.
                    fresh[row:], resume = False, first
            messages = messages.take(np.flatnonzero(fresh).tolist())
        try:
            if len(messages.offsets):
                self._receiver.take(place, self._decode(messages))
            cursor.offset, cursor.at_end = int(expected[-1]) if resume is None else resume, False
            self._note_gap(place, lost)
        except BaseException:  # The counts may be ahead of the cursor.
            self._receiver.discard(place)
            raise
        if resume is not None:
            self._seek(place)
        return resume is not None

    def _reach_end(self, place: Place, end: int) -> None:
        if (cursor := self._owned(place)) is None:
            return
        first, last = self._marks(place)
        if end < cursor.offset:
            # Usually more messages followed in the same batch. Asking each time would stall.
            if last < cursor.offset:
                with suppress(UnreachableError):
                    self.check_ends(place[0])
        elif NOT_STARTED < cursor.offset < min(first, end):
            self._note_gap(place, min(first, end) - cursor.offset)
            cursor.offset = min(first, end)
            if first < end:
                self._seek(place)
                return
        cursor.offset, cursor.at_end = max(cursor.offset, end), True

    def check_ends(self, topic: str) -> dict[int, int]:
        """Where each partition ends now. Raises if one has lost messages that were counted."""
        self._follow(topic)
        self._confirm(topic, now := self._cluster.first_look(topic))
        ends = self._cluster.ends(topic, now.partitions)
        for index, end in ends.items():
            if (cursor := self._receiver.cursors.get((topic, index))) and cursor.offset > end:
                raise InputError(
                    f"Partition {index} of {show(topic)} was counted up to offset "
                    f"{cursor.offset:,}, but now ends at {end:,}: its log was cut back. To count "
                    "what is there, pass another `group`."
                )
        return ends

    def _note_gap(self, place: Place, lost: int) -> None:
        if lost:
            self._receiver.cursor(place).gaps += lost
            self.warnings.append(
                f"Gap: {lost:,} offsets of {show(place[0])}, partition {place[1]}, were removed "
                "before they were read, and are not counted."
            )

    def _marks(self, place: Place) -> tuple[int, int]:
        """A partition's first offset and its end as of the last fetch, negative if unknown."""
        try:
            first, end = self._consumer.get_watermark_offsets(TopicPartition(*place), cached=True)
        except KafkaException:
            return -1, -1
        return first, end

    def lag(self, place: Place) -> int | None:
        end, offset = self._marks(place)[1], self._receiver.cursor(place).offset
        return None if min(end, offset) < 0 else max(end - offset, 0)

    def _seek(self, place: Place) -> None:
        cursor = self._receiver.cursor(place)
        self._consumer.seek(TopicPartition(*place, _start(cursor)))
        cursor.at_end = cursor.reloaded = False


def _start(cursor: Cursor) -> int:
    return int(OFFSET_BEGINNING) if cursor.offset == NOT_STARTED else cursor.offset
