"""A run that joins two growing sources.

Pending rows, counts and both sources' cursors are written in one transaction, so a crash goes back
to a moment at which they all agreed, and reads on from there.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamtally.events.batch import Batch, times_now
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.events.prepare import Doubt
from streamtally.join.live import LiveJoiner
from streamtally.join.state import ANEW, JoinState
from streamtally.monitor import stream_history
from streamtally.monitor.join_alerts import tester
from streamtally.monitor.join_watermark import Clock, Watermark, clocks_of
from streamtally.monitor.partitions import Keeping, Partitions
from streamtally.monitor.policy import TOPIC_EVIDENCE, Policy
from streamtally.monitor.run import Input, Run
from streamtally.monitor.snapshot import Home
from streamtally.monitor.topic_counts import resumed
from streamtally.sources.source import Source
from streamtally.spec import Spec
from streamtally.store.checkpoints import Details, Store, Stream
from streamtally.store.format1 import OFFSETS
from streamtally.trackers.shard import Shard


class JoinRun(Run):
    """`open_source` is given the address of one side, its fields and its receiver."""

    def __init__(
        self,
        spec: Spec,
        predictions: str,
        state: JoinState,
        open_source: Callable[[str, Fields, Partitions[Clock]], Source],
    ) -> None:
        self._state = state
        self._shard = resumed(state.saved.data, spec) if state.saved else Shard(spec)
        self._committed_at = time.time() if state.lasting else None
        counts, policy = self._shard.join_counts, Policy(Doubt.GO_ON, Decisions())
        assert counts is not None and counts.wait is not None and spec.truth_from is not None
        self._counts, self._wait = counts, counts.wait
        policy.learn_from(self._shard)
        evidence = TOPIC_EVIDENCE if "://" in predictions + spec.truth_from else 1
        count = partial(policy.count_or_skip, self._shard, evidence=evidence)
        test = tester(self._shard, Doubt.GO_ON, policy.decisions)
        self._joiner = LiveJoiner(spec, counts, state, count, test)
        sides = zip(
            (predictions, spec.truth_from),
            Fields.of_join(spec),
            (self._joiner.add_predictions, self._joiner.add_labels),
            strict=True,
        )
        inputs = []
        for address, fields, add in sides:
            group = state.group + (f"/{fields.carries}" if "://" in address else "") + OFFSETS
            take = partial(self._take, add, fields.carries == "truth")
            keeping = Keeping(Clock, Clock.from_bytes, take)
            partitions = Partitions(keeping, Decisions(), state.store, Stream(group, "", anew=ANEW))
            inputs.append(Input(open_source(address, fields, partitions), partitions))
        super().__init__(spec, inputs)
        self._watermark, self._tested_until = Watermark(inputs), 0.0

    def _take(
        self, add: Callable[[Batch], None], of_labels: bool, clock: Clock, batch: Batch
    ) -> None:
        if batch.time is None:
            batch = replace(batch, time=times_now(len(batch)))
        batch = self._shard.screen_for_join(batch, of_labels, live=True)
        if len(batch) and batch.time is not None:
            add(batch)
            clock.hear(batch.time.view(np.int64))

    def _step(self, timeout: float) -> None:
        behind = [not all(at_end for _, at_end in clocks_of(side)) for side in self._inputs]
        reached = list(map(_backlog_time, self._inputs))
        for side, has_more, own, other in zip(
            self._inputs, behind, reached, reached[::-1], strict=True
        ):
            # Rows far ahead of the other side's backlog would only fill the disk.
            if own is None or other is None or own - other <= self._wait:
                # Waiting on a side that has nothing would slow the other's backlog.
                side.source.read(timeout / 2 if has_more or not any(behind) else 0)

    def _during_outage(self) -> None:
        self._watermark.doubt_silence()

    def _after_sources(self) -> None:
        # If no label can be read, a setting is wrong, and no prediction is known to have none.
        blind = self._shard.spec.unlabelled_as is not None and self._counts.no_usable_label()
        if not blind and (watermark := self._watermark.now()) is not None:
            self._joiner.expire(watermark)
            self._tested_until = self._watermark.waits_since(watermark)
        gaps = sum(side.partitions.gaps for side in self._inputs)
        compacted = sum(side.partitions.compacted for side in self._inputs)
        save = partial(stream_history.commit, state=self._shard)
        self._state.commit(self._shard.to_bytes(), Details(gaps=gaps, compacted=compacted), save)
        self._committed_at = self._committed_at and time.time()
        if not self._finished:
            self._watermark.look()

    @property
    def home(self) -> Home | None:
        stream = self._state.stream
        return (
            Home(self._state.store.where, stream.group, stream.topic)
            if self._state.lasting
            else None
        )

    def _shards(self) -> list[Shard]:
        return [self._shard]

    def _has_tested(self, until: float) -> bool:
        """The last events are tested only once each partition has had newer rows, or is idle."""
        return self._tested_until > until

    def _ledger_place(self) -> tuple[Store | None, Stream]:
        return self._state.store if self._state.lasting else None, self._state.stream

    def whole(self) -> Shard:
        return copy.copy(self._shard)

    @property
    def _saved_at(self) -> float | None:
        return self._committed_at


def _backlog_time(side: Input) -> int | None:
    """The event time that a side's backlog has got to. Heartbeats alone are no backlog."""
    times = [clock.reached for clock, at_end in clocks_of(side) if not (at_end or clock.quiet)]
    return None if None in times else min((t for t in times if t is not None), default=None)
