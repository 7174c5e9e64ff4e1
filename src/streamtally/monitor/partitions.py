"""The latest known state of every partition: this process's own, and others' checkpoints."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from streamtally.events.decisions import COLUMNS, Decisions
from streamtally.sources.source import NOT_STARTED, Cursor, Place
from streamtally.store.checkpoints import UNSAVED, Checkpoint, Details, Store, Stream


class PartitionState(Protocol):
    @property
    def rows(self) -> int: ...

    def to_bytes(self) -> bytes: ...


S = TypeVar("S", bound=PartitionState)


@dataclass(frozen=True)
class Keeping(Generic[S]):
    """How a partition's state is made, restored from its checkpoint, and fed."""

    empty: Callable[[], S]
    load: Callable[[bytes], S]
    count: Callable[[S, Any], None]


class Partitions(Generic[S]):
    """The Receiver of every source. With no store, nothing is loaded or saved.

    `template` has the group and the options of the streams that it follows.
    """

    def __init__(
        self,
        keeping: Keeping[S],
        decisions: Decisions,
        store: Store | None = None,
        template: Stream = Stream("", ""),  # noqa: B008
    ) -> None:
        self._keeping, self._template = keeping, template
        self.store, self.decisions = store, decisions
        self.streams: dict[str, Stream] = {}
        self.cursors: dict[Place, Cursor] = {}
        self.states: dict[Place, S] = {}
        self._saved: dict[Place, int] = {}  # the offset that this process last loaded or wrote
        self.saved_at = time.time() if store else None

    def follow(self, topic: str, topic_id: str = "") -> None:
        stream = self.streams[topic] = replace(self._template, topic=topic, topic_id=topic_id)
        try:
            if self.store is not None:
                self.store.forget_false_start(stream)
                if self.decisions.register is None:
                    self.decisions.register = partial(self.store.decide, stream)
            self.refresh()
        except BaseException:
            del self.streams[topic]
            raise

    def cursor(self, place: Place) -> Cursor:
        if place not in self.cursors:
            self.cursors[place] = Cursor()
            self.states[place], self._saved[place] = self._keeping.empty(), UNSAVED
        return self.cursors[place]

    def take(self, place: Place, records: Any) -> None:
        self.cursor(place)
        self._keeping.count(self.states[place], records)

    def discard(self, place: Place) -> None:
        cursor = self.cursor(place)
        cursor.offset, cursor.gaps, cursor.position, cursor.reloaded = NOT_STARTED, 0, None, True
        self.states[place], self._saved[place] = self._keeping.empty(), UNSAVED

    def refresh(self) -> None:
        for topic, stream in self.streams.items():
            known = {index: at for (name, index), at in self._saved.items() if name == topic}
            for found in self.store.load(stream, known) if self.store else ():
                if found.partition >= 0:
                    self._install((topic, found.partition), found)

    def _install(self, place: Place, found: Checkpoint) -> None:
        cursor, details = self.cursor(place), found.details
        self.decisions.decide(COLUMNS, details.columns)
        self.states[place], self._saved[place] = self._keeping.load(found.data), found.offset
        # A topic passes over what it reads twice, so it need not be sent forward.
        cursor.reloaded |= found.offset < cursor.offset or details.position is not None
        cursor.offset, cursor.gaps, cursor.position = found.offset, details.gaps, details.position

    def commit(self) -> None:
        """Saves each partition that has moved. One that another process saved first is reloaded."""
        if self.store is None:
            return
        refused = False
        for place, cursor in self.cursors.items():
            if cursor.offset > self._saved[place]:
                state, columns = self.states[place], self.decisions.decide(COLUMNS)
                details = Details(cursor.gaps, columns, cursor.position, blank=not state.rows)
                checkpoint = Checkpoint(place[1], cursor.offset, state.to_bytes(), details)
                if self.store.commit(self.streams[place[0]], checkpoint, self._saved[place]):
                    self._saved[place] = cursor.offset
                else:
                    self.discard(place)
                    refused = True
        if refused:
            self.refresh()
        self.saved_at = time.time()

    def close(self) -> None:
        if self.store is not None:
            self.store.close()

    @property
    def owned(self) -> list[Place]:
        return sorted(place for place, cursor in self.cursors.items() if cursor.owned)

    @property
    def gaps(self) -> int:
        return sum(cursor.gaps for cursor in self.cursors.values())
