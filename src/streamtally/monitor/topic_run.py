"""A run over a topic whose partitions a consumer group shares."""

from __future__ import annotations

import copy
import time
from dataclasses import replace

from streamtally._throttle import Throttle
from streamtally.monitor.partitions import Partitions
from streamtally.monitor.run import Input, Run
from streamtally.monitor.snapshot import Share, Snapshot
from streamtally.monitor.topic_counts import TopicAlerts, merged, of_partition
from streamtally.sources.source import Source
from streamtally.spec import Spec
from streamtally.trackers.shard import Shard

_TESTING_SECONDS = 0.1


class TopicRun(Run):
    """Its figures and alerts cover the whole topic, with the other consumers' checkpoints."""

    def __init__(self, spec: Spec, source: Source, partitions: Partitions[Shard]) -> None:
        super().__init__([Input(source, partitions)])
        self._spec, self._source, self._partitions = spec, source, partitions
        self._alerts, self._testing = TopicAlerts(spec, partitions), Throttle(_TESTING_SECONDS)

    def _step(self, timeout: float) -> None:
        super()._step(timeout)
        if self._testing.due:
            with self._testing:
                self._alerts.test(time.time())

    def _after_sources(self) -> None:
        self._alerts.checkpoint()

    def whole(self) -> Shard:
        whole = merged(Shard(of_partition(self._spec)), self._partitions)
        whole.spec = self._spec
        self._alerts.add_to(whole)
        return whole

    def snapshot(self, live: bool) -> Snapshot:
        snapshot, shares = super().snapshot(live), []
        for place in self._partitions.owned:
            own = copy.copy(self._partitions.states[place])
            own.set_clock(snapshot.shard.clock)
            cursor, lag = self._partitions.cursors[place], self._source.lag(place)
            shares.append(Share(*place, own, lag, cursor.gaps, cursor.compacted))
        return replace(snapshot, shares=shares)
