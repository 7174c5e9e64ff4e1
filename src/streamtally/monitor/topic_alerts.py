"""One verdict for a topic, whichever consumers count its partitions and however far behind.

1. Each checkpoint of a partition adds its new counts, by second, to the store.
2. The consumer that holds the lease tests the seconds that every partition has passed. It removes
   them in the transaction that saves the alerts, on top of the alerts that it started from.
3. The other consumers show what it saved.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from streamtally.monitor.frontier import Frontier
from streamtally.monitor.partitions import Partitions
from streamtally.sources.source import Place
from streamtally.spec import Spec
from streamtally.store.checkpoints import UNSAVED, Checkpoint, Details
from streamtally.store.database import WRITE
from streamtally.store.leases import Lease
from streamtally.store.steps import StepRows, Waiting
from streamtally.trackers.alerts import increments
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.alerts.growth import growing_counts
from streamtally.trackers.alerts.increments import CellSums
from streamtally.trackers.alerts.saved import Watched
from streamtally.trackers.alerts.steps import Steps
from streamtally.trackers.alerts.tracker import AlertTracker, detectors_for
from streamtally.trackers.shard import Shard

ALERTS = -1  # the partition under which a topic's alerts are saved, with a rising number as offset
_MOST_BYTES = 20_000_000  # of steps that are tested at once
_NEVER = 2**62


@dataclass
class Tested:
    """A topic's alerts, with the counts that they have seen."""

    detectors: list[Detector] = field(default_factory=list)
    seen: CellSums = field(default_factory=dict)
    next_second: int = 0
    number: int = UNSAVED

    @classmethod
    def among(cls, checkpoints: Sequence[Checkpoint]) -> Tested:
        for each in checkpoints:
            if each.partition == ALERTS:
                return cls(*Watched.unpack(each.data)[:2], each.details.next_second, each.offset)
        return cls()

    @property
    def events(self) -> int:
        return max((detector.events for detector in self.detectors), default=0)

    def lacks(self, shards: Sequence[Shard], waiting: Sequence[Waiting | Steps]) -> int:
        """How many events were counted with no steps: by a run without alerts, or an older one."""
        return sum(s.events for s in shards) - sum(row.events for row in waiting) - self.events

    def catch_up(
        self, shards: Sequence[Shard], waiting: Sequence[Steps], now: float | None
    ) -> None:
        """Tests the events that `lacks` counts, all in one step."""
        counts = increments.counts_of([t for shard in shards if (t := growing_counts(shard))])
        for steps in waiting:
            increments.add_to(counts, steps.sums(), -1)
        events = sum(shard.events for shard in shards) - sum(steps.events for steps in waiting)
        increments.add_growth(self.detectors, self.seen, counts, events, now)


class TopicAlerts:
    """`ends` asks the brokers where each partition ends."""

    def __init__(
        self, spec: Spec, partitions: Partitions[Shard], ends: Callable[[], Mapping[Place, int]]
    ) -> None:
        self._spec, self._partitions, self._ends = spec, partitions, ends
        self._stream = stream = partitions.first_stream
        assert partitions.store is not None
        self._store = partitions.store
        self._rows = StepRows(self._store.database, stream.group)
        self._lease = Lease(self._store.database, stream.group, stream.topic, "alerts")
        self.frontier, self._tested, self._unsaved = Frontier(), Tested(), False
        self._first_seen: dict[tuple[object, ...], float] = {}  # of each row that waits
        self.saved: list[Detector] = []  # under the rules of whichever consumer saved them last
        self._overruled = False  # whether a consumer with other rules has been testing
        self._take_up(Tested.among(self._store.load(stream)))

    def _take_up(self, saved: Tested) -> None:
        """Goes on with this process's rules. A new one first tests all that has been seen."""
        detectors = detectors_for(self._spec, saved.detectors)
        new = [detector for detector in detectors if detector not in saved.detectors]
        increments.add_growth(new, {}, saved.seen, saved.events, time.time())
        self.saved, self._unsaved = saved.detectors, set(detectors) != set(saved.detectors)
        self._tested = Tested(detectors, saved.seen, saved.next_second, saved.number)

    def _reload(self) -> None:
        found = self._store.load(self._stream, {ALERTS: self._tested.number}, only=ALERTS)
        if found:
            self._take_up(Tested.among(found))
            self._overruled = self._unsaved

    def checkpoint(self, ending: bool) -> None:
        """Call it once the partitions are saved, and the others' loaded."""
        self.frontier.note(self._partitions.cursors)
        # A consumer that is being replaced must not, as it stops, undo its successor's rules.
        holds = self._lease.hold(seize=ending and not self._overruled)
        self._reload()
        while holds and self._test(ending) and ending:
            pass
        if ending:
            self._lease.release()
        now, waiting = time.monotonic(), self._rows.waiting(self._partitions.streams)
        self._first_seen = {row[:3]: self._first_seen.get(row[:3], now) for row in waiting}

    def has_tested(self, until: float) -> bool:
        """Whether it has tested all that was checkpointed by this monotonic time."""
        return all(seen > until for seen in self._first_seen.values())

    def _test(self, ending: bool) -> bool:
        """Tests what can be tested, and tells whether some of it was left for want of room."""
        waiting = self._rows.waiting(self._partitions.streams)
        shards = list(self._partitions.states.values())
        lacking = self._tested.lacks(shards, waiting) > 0
        due, frontier, alone, more = self._due(waiting, ending) if waiting else ([], 0, True, False)
        if not (due or lacking or self._unsaved):
            return False
        read = {row: self._rows.read(row) for row in (waiting if lacking else due)}
        if None in read.values():
            return True
        steps = {row: Steps.from_bytes(data) for row, data in read.items() if data}
        old = self._tested
        new = Tested(copy.deepcopy(old.detectors), dict(old.seen), old.next_second, old.number + 1)
        if lacking:
            new.catch_up(shards, list(steps.values()), time.time())
        parts = {row: steps[row].split(frontier) for row in due}
        if parts:
            whole = Steps.joined([before for before, _ in parts.values()])
            late = None if alone else min(new.next_second, frontier - 1)
            new.next_second = whole.test(new.detectors, self._spec.unit is not None, late) + 1
            increments.add_to(new.seen, whole.sums())
        self._save(new, {row: rest for row, (_, rest) in parts.items()})
        return more

    def _due(self, waiting: list[Waiting], ending: bool) -> tuple[list[Waiting], int, bool, bool]:
        """The rows to test and up to when; whether of a single partition; whether more are due."""
        ends = self._ends()
        if len(ends) == 1:
            return waiting, _NEVER, True, False
        frontier = self.frontier.second(self._partitions.cursors, ends, ending) or 0
        due = sorted((row for row in waiting if row.earliest < frontier), key=lambda r: r.earliest)
        size, more = 0, False
        for row in due:
            if more := size > _MOST_BYTES and row.earliest > due[0].earliest:
                frontier = row.earliest
                break
            size += row.size
        return [row for row in due if row.earliest < frontier], frontier, False, more

    def _save(self, new: Tested, rests: Mapping[Waiting, Steps]) -> None:
        data, details = Watched.pack(new.detectors, new.seen), Details(next_second=new.next_second)

        def write() -> bool:
            checkpoint = Checkpoint(ALERTS, new.number, data, details)
            if not self._store.commit(self._stream, checkpoint, self._tested.number):
                return False
            for row, rest in rests.items():
                self._rows.remove(row)
                if len(rest.cells):
                    row = row._replace(earliest=rest.earliest, events=rest.events)
                    self._rows.add(row, rest.to_bytes())
            return True

        if self._store.database.transaction(write, WRITE):
            self._tested, self.saved = new, new.detectors
            self._unsaved = self._overruled = False
        else:
            self._reload()

    def add_to(self, whole: Shard) -> None:
        whole.put(AlertTracker, AlertTracker(self._spec, copy.deepcopy(self._tested.detectors)))
