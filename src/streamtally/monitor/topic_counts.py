"""The shards of a stream's partitions, and their sum."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from streamtally.events.decisions import COLUMNS
from streamtally.events.skips import Skips
from streamtally.monitor import misfits
from streamtally.monitor.partitions import Keeping, Partitions
from streamtally.monitor.policy import TOPIC_EVIDENCE, Policy
from streamtally.spec import Spec
from streamtally.store.checkpoints import Checkpoint
from streamtally.trackers.alerts.tracker import AlertTracker
from streamtally.trackers.shard import Shard


def of_partition(spec: Spec) -> Spec:
    """The spec of one partition among several: what needs the whole stream's order is left out."""
    tested = bool(spec.alert)
    return replace(spec, alert=(), for_page=False, for_growth=tested, for_steps=tested)


def resumed(data: bytes, spec: Spec) -> Shard:
    """A checkpoint's shard, going on with only the rules that `spec` has."""
    shard = Shard.from_bytes(data)
    if spec.strict:
        shard.skips.refuse()
    if not spec.alert:
        shard.put(AlertTracker, None)
    return shard.adopt(spec)


def keeping_file(empty: Shard, policy: Policy) -> Keeping[Shard]:
    load = partial(_load, empty, policy)
    return Keeping(partial(copy.copy, empty), load, policy.count_or_skip, empty.spec)


def keeping_partitions(
    empty: Shard, policy: Policy, count: Callable[[Shard, Any], None] | None = None
) -> Keeping[Shard]:
    """A checkpoint that does not merge with the others goes on as one whose rows were skipped."""
    aside: dict[bytes, Skips] = {}

    def survey(topic: str, checkpoints: list[Checkpoint]) -> None:
        found = {(topic, each.partition): each for each in checkpoints if each.partition >= 0}
        shards = {place: Shard.from_bytes(each.data) for place, each in found.items()}
        aside.update((found[place].data, skips) for place, skips in misfits.find(shards).items())
        for place in misfits.largest_first(shards):
            policy.decisions.decide(COLUMNS, found[place].details.columns)
        policy.go_on_after(sum(shard.events for shard in shards.values()))

    def load(data: bytes) -> Shard:
        if not aside or data not in aside:
            return _load(empty, policy, data)
        shard = copy.copy(empty)
        shard.skips.merge(aside[data])
        if empty.spec.strict:
            shard.skips.refuse()
        return shard

    count = count or partial(policy.count_or_skip, evidence=TOPIC_EVIDENCE)
    return Keeping(partial(copy.copy, empty), load, count, empty.spec, survey)


def _load(empty: Shard, policy: Policy, data: bytes) -> Shard:
    shard = resumed(data, empty.spec)
    if len(empty.counts.tallies) == 1:  # The merge leaves the limits of the user's tally in force.
        shard = copy.copy(empty).merge(shard)
    policy.learn_from(shard)
    return shard


def merged(empty: Shard, partitions: Partitions[Shard]) -> Shard:
    return misfits.total(partitions.states, empty)
