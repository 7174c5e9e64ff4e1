"""The answer for a whole stream, from its checkpoints alone."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from streamtally._errors import InputError, show
from streamtally.monitor import misfits
from streamtally.monitor.saved_files import agreed
from streamtally.monitor.snapshot import Home, Snapshot
from streamtally.spec import Spec
from streamtally.spec.settings import COLUMN_SETTINGS
from streamtally.store import databases, format1, steps
from streamtally.store.checkpoints import Checkpoint, Store, Stream
from streamtally.store.database import READ
from streamtally.store.steps import StepRows
from streamtally.trackers.alerts.steps import Steps
from streamtally.trackers.alerts.tracker import AlertTracker
from streamtally.trackers.shard import Shard

R = TypeVar("R")


@dataclass(frozen=True)
class Stored:
    shard: Shard
    gaps: int
    home: Home
    compacted: int = 0

    def snapshot(self, live: bool) -> Snapshot:
        """The counts as read, with a time window that ends at the latest event."""
        shard = self.shard if live else copy.copy(self.shard)
        return Snapshot(shard, self.gaps, compacted=self.compacted)

    def close(self) -> None:
        pass


def is_wanted(paths: Sequence[str], spec: Spec) -> bool:
    """Whether the paths name a store. Raises if they are mixed with logs or unfit settings."""
    if not any(map(databases.is_store, paths)):
        if spec.topic or spec.monitor or (spec.group and spec.state is None):
            raise InputError(
                "`group`, `topic` and `monitor` choose among checkpoints. Leave them out."
            )
        return False
    if len(paths) > 1 or spec.given.intersection(COLUMN_SETTINGS):
        raise InputError(
            "A store of checkpoints is read alone, with no column options. To add it to other "
            "counts, save its report first."
        )
    return True


def read(where: str, spec: Spec) -> Stored:
    """The merge of one stream's checkpoints. Consumers may be running meanwhile."""
    if spec.monitor and databases.is_store(own := databases.of_join(where, spec.monitor) or ""):
        where = own
    with Store(where, create=False) as store:
        group = spec.group or (spec.monitor and store.group_of(spec.monitor)) or spec.name
        stream = _chosen(store, group, spec.topic)
        load = partial(_load, store, stream)
        checkpoints, waiting = store.database.transaction(load, READ, writes=False)
    if "zone" not in spec.given:
        spec = replace(spec, zone=format1.zone_of(stream.options))
    found = [each for each in checkpoints if each.partition >= 0]
    if not found:
        raise InputError(f"{store.name} holds no counts yet. Let streamtally watch run first.")
    shards = {(stream.topic, each.partition): Shard.from_bytes(each.data) for each in found}
    from streamtally.monitor.topic_alerts import Tested

    whole, tested = misfits.total(shards), Tested.among(checkpoints)
    if tested.detectors:
        aside = misfits.find(shards)
        fitting = [shard for place, shard in shards.items() if place not in aside]
        if tested.lacks(fitting, waiting) > 0:  # A run without these rules has gone on.
            tested.catch_up(fitting, waiting, None)
        whole.put(AlertTracker, AlertTracker(whole.spec, tested.detectors))
    whole = agreed(whole, "The store", spec).adopt(spec.counting_like(whole.spec))
    home, details = Home(where, stream.group, stream.topic), [each.details for each in found]
    return Stored(whole, sum(d.gaps for d in details), home, sum(d.compacted for d in details))


def _load(store: Store, stream: Stream) -> tuple[list[Checkpoint], list[Steps]]:
    """The stream's checkpoints, and the steps that its alerts have yet to test."""
    rows, has_steps = StepRows(store.database, stream.group), store.database.has_table(steps.TABLE)
    found = [rows.read(row) for row in rows.waiting([stream.topic])] if has_steps else []
    return store.load(stream), [Steps.from_bytes(data) for data in found if data]


def with_history(home: Home, spec: Spec, use: Callable[..., R]) -> R:
    """Calls `use(shard, history=...)` with the stream's counts and history, both of one moment."""
    from streamtally.monitor import stream_history

    def work() -> R:
        streams = [s for s in store.streams() if (s.group, s.topic) == home[1:]]
        found = [each for stream in streams[:1] for each in store.load(stream)]
        shards = {c.partition: Shard.from_bytes(c.data) for c in found if c.partition >= 0}
        whole, history = stream_history.of_store(store, Stream(*home[1:]), shards, spec)
        return use(whole, history=lambda: history)

    with Store(home.where, create=False) as store:
        return store.database.transaction(work, "read the history", writes=False)


def recorded_settings(home: Home) -> dict[str, Any]:
    """The settings that the stream was counted with, leaving out the defaults."""
    with Store(home.where, create=False) as store:
        return format1.settings(_chosen(store, home.group, home.topic).options)


def _chosen(store: Store, group: str | None, topic: str | None) -> Stream:
    streams = [stream for stream in store.streams() if not stream.group.endswith(format1.OFFSETS)]
    chosen = [s for s in streams if group in (None, s.group) and topic in (None, s.topic)]
    if len({(stream.group, stream.topic) for stream in chosen}) != 1:
        listed = "; ".join(f"`group` {show(s.group)} `topic` {show(s.topic)}" for s in streams)
        problem = "several streams" if chosen else "no such checkpoints"
        mend = f"Choose from: {listed}." if streams else "Run streamtally watch first."
        raise InputError(f"{store.name} holds {problem}. {mend}")
    if (chosen[0].group, chosen[0].topic) == format1.LIBRARY_JOIN:
        raise InputError(
            f"{store.name} is the state of a streamtally.Join. Open it with that, and report "
            "the file of its tally().save()."
        )
    return chosen[0]
