"""The latest known state of every partition: this process's own, and others' checkpoints."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from streamtally.events.decisions import COLUMNS, Decisions
from streamtally.monitor import stream_history
from streamtally.monitor.snapshot import Home
from streamtally.sources.source import NOT_STARTED, Cursor, Fingerprint, Place
from streamtally.spec import Spec
from streamtally.store.checkpoints import UNSAVED, Checkpoint, Details, Store, Stream
from streamtally.store.steps import StepRows, Waiting
from streamtally.trackers import cap
from streamtally.trackers.alerts.steps import Steps, StepTracker
from streamtally.trackers.shard import Shard
from streamtally.trackers.span import SpanTracker

_IDLE_SECONDS = 60.0
# Unsaved cells of the history, at 24 to 40 bytes each. A window leaves less memory for them.
_MOST_UNSAVED_CELLS, _MOST_BESIDE_A_WINDOW = 3_500_000, 400_000
_NO_HISTORY = Spec()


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
    spec: Spec | None = None  # where the states are shards
    survey: Callable[[str, list[Checkpoint]], None] | None = None  # of a topic, before loading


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
        self._moved: dict[Place, tuple[int, float]] = {}  # each offset, and when it was first seen
        self._checkpoints: dict[Place, Checkpoint] = {}  # at that offset, to go back to
        self.saved_at = time.time() if store else None

    def follow(self, topic: str, topic_id: str = "") -> None:
        stream = self.streams[topic] = replace(self._template, topic=topic, topic_id=topic_id)
        try:
            if self.store is not None:
                from streamtally.monitor import stream_changes

                stream_changes.prepare(self.store, stream, self._keeping.spec or _NO_HISTORY)
                if self.decisions.register is None:
                    self.decisions.register = partial(self.store.decide, stream)
                if self._keeping.survey is not None:
                    self._keeping.survey(topic, self.store.load(stream))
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
        cursor.compacted, cursor.last = 0, None
        self.states[place], self._saved[place] = self._keeping.empty(), UNSAVED
        if place in self._checkpoints:  # The store may be out of reach.
            self._install(place, self._checkpoints[place])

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
        cursor.compacted = details.compacted
        cursor.last = details.last and Fingerprint(*details.last)
        self._checkpoints[place] = found

    def commit(self, topics: Collection[str] | None = None) -> None:
        """Saves each partition that has moved. One that another process saved first is reloaded."""
        if self.store is None:
            return
        refused, watermark = False, self._watermark()
        shards = [self.states[place] for place in self.owned]
        cap.enforce(
            [shard.counts for shard in shards if isinstance(shard, Shard) and shard.spec.by]
        )
        for place, cursor in self.cursors.items():
            if cursor.offset > self._saved[place] and (topics is None or place[0] in topics):
                state, columns = self.states[place], self.decisions.decide(COLUMNS)
                details = Details(cursor.gaps, columns, cursor.position, blank=not state.rows)
                details.compacted, details.last = cursor.compacted, cursor.last
                checkpoint = Checkpoint(place[1], cursor.offset, state.to_bytes(), details)
                if self._write(self.store, place, checkpoint, watermark):
                    self._saved[place], self._checkpoints[place] = cursor.offset, checkpoint
                else:
                    refused = True
        if refused:
            self.refresh()
        self.saved_at = time.time()

    def _write(
        self, store: Store, place: Place, checkpoint: Checkpoint, watermark: int | None
    ) -> bool:
        """The checkpoint, with the periods and the alerts' steps that have come since the last."""
        stream, saved, state = self.streams[place[0]], self._saved[place], self.states[place]
        tracker = state.get(StepTracker) if isinstance(state, Shard) else None
        steps = Steps.joined(tracker.unsaved) if tracker and tracker.unsaved else None

        def add_steps() -> None:
            assert steps is not None
            rows = StepRows(store.database, stream.group)
            if saved == UNSAVED:  # Its checkpoint may have been deleted, to count anew.
                rows.clear(*place)
            row = Waiting(*place, checkpoint.offset, steps.earliest, steps.events)
            rows.add(row, steps.to_bytes())

        also = None if steps is None else add_steps
        taken = stream_history.commit(store, stream, checkpoint, saved, state, watermark, also)
        if taken and tracker:
            tracker.unsaved = []
        return taken

    def _watermark(self) -> int | None:
        """The latest event of the slowest partition that is active; of any, if all are idle."""
        now, latest, active = time.monotonic(), [], []
        for place, cursor in self.cursors.items():
            if self._moved.get(place, (None,))[0] != cursor.offset:
                self._moved[place] = cursor.offset, now
            state = self.states[place]
            if isinstance(state, Shard) and (last := SpanTracker.of(state).last) is not None:
                latest.append(last)
                behind = cursor.owned and not cursor.at_end
                active += [last] * (behind or now - self._moved[place][1] < _IDLE_SECONDS)
        return min(active, default=max(latest, default=None))

    @property
    def overdue(self) -> bool:
        """Whether so many periods wait in memory that a checkpoint should be written early."""
        unsaved = sum(map(stream_history.unsaved_cells, self.states.values()))
        windowed = self._keeping.spec is not None and self._keeping.spec.window is not None
        return unsaved > (_MOST_BESIDE_A_WINDOW if windowed else _MOST_UNSAVED_CELLS)

    @property
    def first_stream(self) -> Stream:
        """The stream under which shared state, such as alerts and notices, is saved."""
        return next(iter(self.streams.values()))

    @property
    def home(self) -> Home | None:
        stream = next(iter(self.streams.values()), None)
        if self.store is None or stream is None:
            return None
        return Home(self.store.where, stream.group, stream.topic)

    def close(self) -> None:
        if self.store is not None:
            self.store.close()

    @property
    def owned(self) -> list[Place]:
        return sorted(place for place, cursor in self.cursors.items() if cursor.owned)

    @property
    def gaps(self) -> int:
        return sum(cursor.gaps for cursor in self.cursors.values())

    @property
    def compacted(self) -> int:
        return sum(cursor.compacted for cursor in self.cursors.values())
