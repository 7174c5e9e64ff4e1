"""Counts each message of a topic once, whatever happens to the consumers.

Every partition has a count of its log up to an offset. That stays true whoever holds it, so:

1. A message below the offset is passed over: reading again does no harm.
2. A count is saved together with its offset, and only a higher offset replaces it. After a crash
   the next owner reads again from there, and a stale owner can only offer another true count.
3. Nothing is saved until the brokers confirm, after the reading, that the topic is the same one.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import repeat
from operator import is_not
from typing import Any

import numpy as np
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition

from streamtally._errors import InputError, show
from streamtally.monitor.checkpoints import Checkpoint, Details, Store, Stream
from streamtally.monitor.counters import Counter
from streamtally.sources.kafka_cluster import (
    Cluster,
    Run,
    Topic,
    UnreachableError,
    by_partition,
    column,
)

_NOT_STARTED = -1


@dataclass(slots=True)
class Partition:
    counts: Any
    offset: int = _NOT_STARTED
    saved: int = _NOT_STARTED
    gaps: int = 0
    owned: bool = False
    at_end: bool = False


class Partitions:
    """The latest known count of every partition: this consumer's own, and others' checkpoints."""

    def __init__(
        self, consumer: Any, cluster: Cluster, store: Store, group: str, counter: Counter
    ) -> None:
        self._consumer, self._cluster, self._store = consumer, cluster, store
        self._group, self._counter = group, counter
        self._streams: dict[str, Stream] = {}
        self._astray = False  # the consumer has gone past messages that were not counted
        self.each: dict[tuple[str, int], Partition] = {}
        self.saved_at = time.time()
        self.warnings: list[str] = []

    def follow(self, topic: str) -> Stream:
        """Starts to keep track of a topic. Raises if its checkpoints are of another kind."""
        if topic not in self._streams:
            stream = Stream(self._group, topic, self._cluster.first_look(topic).id)
            self._streams[topic] = replace(stream, options=self._counter.options)
            self._store.forget_false_start(self._streams[topic])
            self.refresh()
        return self._streams[topic]

    def _partition(self, topic: str, index: int) -> Partition:
        if (topic, index) not in self.each:
            self.each[topic, index] = Partition(self._counter.empty())
        return self.each[topic, index]

    def refresh(self) -> None:
        """Takes up every checkpoint that is further on than what is held."""
        for topic, stream in self._streams.items():
            known = {index: own.offset for (name, index), own in self.each.items() if name == topic}
            for found in self._store.load(stream, known):
                if found.partition < 0:
                    continue
                held = self._partition(topic, found.partition)
                held.counts = self._counter.load(found.data, found.details)
                held.offset = held.saved = found.offset
                held.gaps = found.details.gaps

    def assign(self, places: Sequence[TopicPartition]) -> None:
        """Takes over partitions, and sets in `places` the offset from which each is to be read."""
        for topic in {place.topic for place in places}:
            self.follow(topic)
        self.refresh()
        for place in places:
            held = self._partition(place.topic, place.partition)
            held.owned, held.at_end = True, False
            place.offset = _start(held)

    def release(self, places: Sequence[TopicPartition]) -> None:
        for place in places:
            self._partition(place.topic, place.partition).owned = False
        with suppress(UnreachableError):  # The counts are kept, and saved once the brokers answer.
            self.checkpoint()

    @property
    def unsaved(self) -> bool:
        return any(held.offset > held.saved for held in self.each.values())

    def checkpoint(self, timeout: float = 2.0) -> None:
        """Saves all that was counted. Raises UnreachableError, having saved less, in an outage."""
        for topic, stream in self._streams.items():
            _confirm(stream, self._cluster.topic(topic, timeout))
            for (name, index), held in self.each.items():
                if name == topic and held.offset > held.saved:
                    details = Details(held.gaps, self._counter.columns, blank=self._counter.blank)
                    saved = Checkpoint(index, held.offset, held.counts.to_bytes(), details)
                    self._store.save(stream, [saved])
                    held.saved = held.offset
        self.saved_at = time.time()

    def add(self, messages: Sequence[Any], topic: str | None = None) -> None:
        """Counts what a consumer gave. If this raises, the consumer will read it again."""
        if self._astray:
            self.refresh()
            for key, held in self.each.items():
                if held.owned:
                    self._seek(key, held)
            self._astray = False
            return
        if not messages:
            self._pass_removed()
            return
        self._astray = True
        errors = column(messages, "error")
        events = []
        if any(map(is_not, errors, repeat(None))):  # A KafkaError cannot be compared with None.
            events = [m for m, error in zip(messages, errors, strict=True) if error is not None]
            messages = [m for m, error in zip(messages, errors, strict=True) if error is None]
        for event in events:
            self._cluster.check(event.error())
        sent_back = {(r.topic, r.partition) for r in by_partition(messages, topic) if self._add(r)}
        for event in events:
            key = event.topic(), event.partition()
            if event.error().code() == KafkaError._PARTITION_EOF and key not in sent_back:
                self._reach_end(key, event.offset())
        self._astray = False

    def _pass_removed(self) -> None:
        """With auto.offset.reset=latest a gap sends the consumer to the end without a word."""
        for key, held in self.each.items():
            if held.owned and _NOT_STARTED < held.offset < (first := self._marks(key)[0]):
                self._consumer.seek(TopicPartition(*key, first))
                self._note_gap(key, held, first - held.offset)
                held.offset, held.at_end = first, False

    def _owned(self, key: tuple[str, int]) -> Partition | None:
        if (held := self.each.get(key)) and held.owned:
            return held
        if any((place.topic, place.partition) == key for place in self._consumer.assignment()):
            raise InputError(
                f"Partition {key[1]} of {show(key[0])} was assigned without its checkpoint. "
                "Subscribe through the counter's subscribe(), not the consumer's."
            )
        return None  # It was given up while these messages were on their way.

    def _add(self, run: Run) -> bool:
        """Counts a partition's messages, and tells whether the consumer had to be sent back."""
        key = run.topic, run.partition
        if (held := self._owned(key)) is None:
            return False
        start = int(run.offsets[0]) if held.offset == _NOT_STARTED else held.offset
        expected = np.maximum.accumulate(np.append(start, run.offsets + 1))
        lost, resume = 0, None
        if (run.offsets != expected[:-1]).any():
            # Compaction and transactions leave holes too, but only above the log's start.
            fresh = run.offsets >= expected[:-1]
            first = self._marks(key)[0]
            for row in np.flatnonzero((run.offsets > expected[:-1]) & (expected[:-1] < first)):
                lost += int(min(first, run.offsets[row]) - expected[row])
                if run.offsets[row] > first:  # auto.offset.reset may have leapt to the end.
                    fresh[row:], resume = False, first
            run = run.take(np.flatnonzero(fresh).tolist())
        try:
            if len(run.offsets):
                self._counter.add(held.counts, run)
            held.offset, held.at_end = int(expected[-1]) if resume is None else resume, False
            self._note_gap(key, held, lost)
        except BaseException:  # The counts may be ahead of the offset: go back to the checkpoint.
            self.each[key] = Partition(self._counter.empty(), owned=True)
            raise
        if resume is not None:
            self._seek(key, held)
        return resume is not None

    def _reach_end(self, key: tuple[str, int], end: int) -> None:
        if (held := self._owned(key)) is None:
            return
        first, last = self._marks(key)
        if end < held.offset:
            # Usually more messages followed in the same batch. Asking each time would stall.
            if last < held.offset:
                with suppress(UnreachableError):
                    self.check_ends(key[0])
        elif _NOT_STARTED < held.offset < min(first, end):
            self._note_gap(key, held, min(first, end) - held.offset)
            held.offset = min(first, end)
            if first < end:
                self._seek(key, held)
                return
        held.offset, held.at_end = max(held.offset, end), True

    def reached(self, topic: str, ends: dict[int, int]) -> bool:
        held = {index: own.offset for (name, index), own in self.each.items() if name == topic}
        return all(end == 0 or held.get(index, -1) >= end for index, end in ends.items())

    def others_behind(self, topic: str) -> set[tuple[int, int]]:
        """The partitions of other consumers that have more to read, each with its offset."""
        count = self._cluster.topic(topic).partitions
        held = [self.each.get((topic, index)) or Partition(None) for index in range(count)]
        if all(own.owned for own in held):
            return set()
        ends = self._cluster.ends(topic, count)
        others = ((index, own.offset) for index, own in enumerate(held) if not own.owned)
        return {(index, offset) for index, offset in others if max(offset, 0) < ends[index]}

    def check_ends(self, topic: str) -> dict[int, int]:
        """Where each partition ends now. Raises if one has lost messages that were counted."""
        stream = self.follow(topic)
        _confirm(stream, now := self._cluster.first_look(topic))
        ends = self._cluster.ends(topic, now.partitions)
        for index, end in ends.items():
            if (held := self.each.get((topic, index))) and held.offset > end:
                raise InputError(
                    f"Partition {index} of {show(topic)} was counted up to offset {held.offset:,}, "
                    f"but now ends at {end:,}: its log was cut back. To count what is there, pass "
                    "another --group."
                )
        return ends

    def _note_gap(self, key: tuple[str, int], held: Partition, lost: int) -> None:
        if lost:
            held.gaps += lost
            self.warnings.append(
                f"Gap: {lost:,} offsets of {show(key[0])}, partition {key[1]}, were removed before "
                "they were read, and are not counted."
            )

    def _marks(self, key: tuple[str, int]) -> tuple[int, int]:
        """A partition's first offset and its end as of the last fetch, negative if unknown."""
        try:
            first, end = self._consumer.get_watermark_offsets(TopicPartition(*key), cached=True)
        except KafkaException:
            return -1, -1
        return first, end

    def lag(self, key: tuple[str, int]) -> int | None:
        end, offset = self._marks(key)[1], self.each[key].offset
        return None if min(end, offset) < 0 else max(end - offset, 0)

    def _seek(self, key: tuple[str, int], held: Partition) -> None:
        self._consumer.seek(TopicPartition(*key, _start(held)))
        held.at_end = False

    def merged(self) -> Any:
        """A new count of all the partitions together."""
        whole = self._counter.empty()
        for key in sorted(self.each):
            whole.merge(self.each[key].counts)
        return whole

    @property
    def gaps(self) -> int:
        return sum(held.gaps for held in self.each.values())


def _confirm(stream: Stream, now: Topic) -> None:
    if now.id != stream.topic_id:
        raise InputError(
            f"The topic {show(stream.topic)} has been re-created, and its events are not "
            "mixed with the old one's. To count it, pass another --group."
        )


def _start(held: Partition) -> int:
    return int(OFFSET_BEGINNING) if held.offset == _NOT_STARTED else held.offset
