"""Offsets for a consumer that the user has configured, and polls in a loop of their own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition

from streamtally._core import Ints
from streamtally._errors import InputError, OutageError, UnreachableError, show
from streamtally.sources.kafka import holes
from streamtally.sources.kafka.cluster import Cluster, Messages, marks
from streamtally.sources.kafka.offsets import NO_MESSAGES, Offsets
from streamtally.sources.kafka.probe import Probe
from streamtally.sources.source import Cursor, Place, Receiver

_COMMITTED_SECONDS = 10.0


class UserOffsets(Offsets):
    """Checks every hole in the offsets against the log, and never seeks past a message."""

    def __init__(
        self,
        consumer: Any,
        cluster: Cluster,
        probe: Probe,
        receiver: Receiver,
        decode: Callable[[Messages], Any],
    ) -> None:
        super().__init__(consumer, cluster, probe, receiver, decode)
        self.check_decoder: Callable[[], None] = lambda: None  # It raises in an outage.
        self._checker = holes.Checker(probe)
        self._not_loaded: set[Place] = set()  # assigned in an outage, and of a topic that is new
        self._halted: dict[Place, str] = {}  # by auto.offset.reset=error, with the client's words
        self._last_look: dict[Place, tuple[int, int]] = {}  # the cursor, and the position

    def assign(self, places: Sequence[TopicPartition]) -> None:
        """Each starts at its checkpoint, or at the group's committed offset if that is earlier."""
        if not places:
            return
        given, keys = [place.offset for place in places], list(map(_key, places))
        for key in keys:
            self._checker.start_again(key)
            self._last_look.pop(key, None)
        try:
            super().assign(places)
        except OutageError:
            self._not_loaded.update(keys)
            return
        try:
            asked = [TopicPartition(*key) for key in keys]
            committed = self._consumer.committed(asked, timeout=_COMMITTED_SECONDS)
            log_starts = self._cluster.log_starts(keys)
        except (KafkaException, UnreachableError):
            # It starts where it would without us, and is sent back if that leaves a hole.
            for place, offset in zip(places, given, strict=True):
                place.offset = offset
            return
        for place, done in zip(places, committed, strict=True):
            if 0 <= done.offset < place.offset:
                place.offset = done.offset
            if place.offset < log_starts[_key(place)]:  # Or auto.offset.reset would choose.
                place.offset = OFFSET_BEGINNING

    def skips_ahead(self, place: TopicPartition) -> bool:
        """Whether to start at this offset may leave out messages that are not counted yet."""
        cursor = self._receiver.cursors.get(_key(place)) or Cursor()
        return place.offset != OFFSET_BEGINNING and not 0 <= place.offset <= max(cursor.offset, 0)

    def release(self, places: Sequence[TopicPartition]) -> None:
        for key in map(_key, places):
            self._not_loaded.discard(key)
            self._halted.pop(key, None)
        super().release(places)

    def _hear(self, notice: Any) -> None:
        super()._hear(notice)
        if notice.error().code() == KafkaError._AUTO_OFFSET_RESET:
            self._halted[notice.topic(), notice.partition()] = self._cluster.words(notice.error())

    def refuse_halted(self) -> None:
        """Raises for as long as the consumer has stopped reading one of its partitions."""
        for (topic, index), cause in self._halted.items():
            raise InputError(
                f"The consumer has stopped reading partition {index} of {show(topic)}, as "
                f"auto.offset.reset=error asks: {cause} Start it again: it goes on from the log's "
                "start, and what was removed is counted as a gap."
            )

    def _owned(self, place: Place) -> Cursor | None:
        cursor = super()._owned(place)
        if cursor or place in self._not_loaded:
            return cursor
        if place in map(_key, self._consumer.assignment()):
            raise InputError(
                f"Partition {place[1]} of {show(place[0])} was assigned without its checkpoint. "
                "Subscribe through the counter's subscribe(), not the consumer's."
            )
        return None

    def _account(self, place: Place, start: int, stop: int, given: Ints) -> holes.Account:
        return self._checker.account(place, start, stop, given)

    def _read_again(self, place: Place) -> None:
        self._checker.start_again(place)
        cursor = self._receiver.cursor(place)
        cursor.reloaded = False
        if self._position(place) > cursor.offset:
            self._seek(place)

    def _seek(self, place: Place) -> None:
        self._last_look.pop(place, None)
        super()._seek(place)

    def _position(self, place: Place) -> int:
        """The offset after the last that the consumer has given out; negative if unknown."""
        with suppress(KafkaException):
            return int(self._consumer.position([TopicPartition(*place)])[0].offset)
        return -1

    def _owned_cursors(self) -> list[tuple[Place, Cursor]]:
        return [(place, cursor) for place, cursor in self._receiver.cursors.items() if cursor.owned]

    def look_after_idle(self) -> None:
        """Accounts for the offsets after a partition's last message, if no more are coming.

        Call it now and then, when all that the consumer gave has been added.
        """
        if self._not_loaded:
            super().assign([TopicPartition(*place) for place in self._not_loaded])
            self._not_loaded.clear()
        for place, cursor in self._owned_cursors():
            now = cursor.offset, self._position(place)
            before, self._last_look[place] = self._last_look.get(place), now
            if before is None or before[0] != cursor.offset:
                continue
            if before == now and (position := now[1]) > max(cursor.offset, 0):
                self._pass(place, self._account(place, cursor.offset, position, NO_MESSAGES))
                if cursor.offset < position:
                    self._seek(place)
            else:
                self._pass_empty_tail(place)

    def pass_empty_tails(self) -> None:
        """Moves each cursor past trailing markers and aborted records, lest they become a gap."""
        for place, _ in self._owned_cursors():
            self._pass_empty_tail(place)

    def _pass_empty_tail(self, place: Place) -> None:
        cursor = self._receiver.cursor(place)
        end = max(*marks(self._consumer, place), self._position(place))
        if end > max(cursor.offset, 0):
            self._pass(place, account := self._checker.up_to_next_record(place, cursor.offset, end))
            if account.removed:  # auto.offset.reset may have sent the consumer to the end.
                self._seek(place)


def _key(place: TopicPartition) -> Place:
    return place.topic, place.partition
