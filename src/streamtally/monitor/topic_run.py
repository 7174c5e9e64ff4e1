"""A run over a topic whose partitions a consumer group shares."""

from __future__ import annotations

import time
from dataclasses import replace

from streamtally.monitor.partitions import Partitions
from streamtally.monitor.run import Input, Run
from streamtally.monitor.snapshot import Share, Snapshot
from streamtally.monitor.topic_alerts import TopicAlerts
from streamtally.monitor.topic_counts import merged, of_partition
from streamtally.sources.source import Place, Source
from streamtally.spec import Spec
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.shard import Shard
from streamtally.windows.periods import Periods


class TopicRun(Run):
    """Its figures and alerts cover the whole topic, with the other consumers' checkpoints."""

    def __init__(self, spec: Spec, source: Source, partitions: Partitions[Shard]) -> None:
        super().__init__(spec, [Input(source, partitions)])
        self._source, self._partitions = source, partitions
        self._alerts = TopicAlerts(spec, partitions, source.ends) if spec.alert else None
        self._last: tuple[object, Shard, dict[Place, Shard]] | None = None

    def _during_outage(self) -> None:
        if self._alerts:
            self._alerts.frontier.forget()

    def _after_sources(self) -> None:
        if self._alerts:
            self._alerts.checkpoint(ending=self._stopping or self._finished)

    def _detectors(self) -> list[Detector]:
        return self._alerts.saved if self._alerts else []

    def _has_tested(self, until: float) -> bool:
        return self._alerts is None or self._alerts.has_tested(until)

    def whole(self) -> Shard:
        whole = merged(Shard(of_partition(self._spec)), self._partitions)
        whole.spec = self._spec
        if self._alerts:
            self._alerts.add_to(whole)
        return whole

    def _shown(self, to_now: bool, quiet: bool) -> Shard:
        """The sum of the partitions. It is cached until an event comes or a window moves on."""
        windows = (
            (self._spec.window, *self._spec.other_windows) if to_now and self._spec.timed else ()
        )
        now = time.time_ns()
        periods = [own._epoch(now) if isinstance(own, Periods) else now for own in windows]
        version = self._offsets(), self._detectors(), quiet, periods
        if self._last is None or self._last[0] != version:
            whole, shares = super()._shown(to_now, quiet), {}
            for place in self._partitions.owned:
                shares[place] = self._partitions.states[place].without_group_scores()
                shares[place].set_clock(whole.clock)
            self._last = version, whole, shares
        return self._last[1]

    def snapshot(self, live: bool) -> Snapshot:
        snapshot, shares = super().snapshot(live), []
        assert self._last is not None
        for place, own in self._last[2].items():
            cursor, lag = self._partitions.cursors[place], self._source.lag(place)
            shares.append(Share(*place, own, lag, cursor.gaps, cursor.compacted))
        return replace(snapshot, shares=shares)
