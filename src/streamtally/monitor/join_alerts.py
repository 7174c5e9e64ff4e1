"""Gives a join's events to the alerts when they are due, which is after they have been counted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from streamtally._core import Ints
from streamtally._errors import InputError
from streamtally.events.batch import Batch
from streamtally.events.decisions import Decisions
from streamtally.events.prepare import Doubt, predicts_from_scores, prepare
from streamtally.events.screen import screen_ignored
from streamtally.events.skips import Skips
from streamtally.monitor.policy import within_class_limit
from streamtally.trackers.alerts.tracker import AlertTracker
from streamtally.trackers.selection import in_range
from streamtally.trackers.shard import Shard


def tester(
    shard: Shard, doubt: Doubt, decisions: Decisions
) -> Callable[[Batch, Ints], None] | None:
    """A function that tests a batch of joined events, or None if the shard has no alerts.

    It also takes an array of the times at which to test them, indexed by the batch's `rows`.
    """
    return partial(_test, shard, doubt, decisions) if shard.get(AlertTracker) else None


def _test(shard: Shard, doubt: Doubt, decisions: Decisions, batch: Batch, times: Ints) -> None:
    """Drops the same rows that counting dropped, without recording them as skipped again."""
    spec, alerts = shard.spec, shard.get(AlertTracker)
    assert alerts is not None
    batch = screen_ignored(batch, spec.ignore, Skips())
    if (asked := spec.selection) is not None:
        batch = asked.rows_of(batch, spec.by)
        if asked.has_range and batch.time is not None:
            batch = batch.take(in_range(batch.time.view(np.int64), asked))
    if batch.time is not None:
        batch = replace(batch, time=times[np.asarray(batch.rows, np.int64)].view("M8[ns]"))
    if "refused" in shard.skips.counts and not predicts_from_scores(batch, spec):
        batch = within_class_limit(shard, batch)
    parts = [batch] if len(batch) else []
    while parts:
        part = parts.pop()
        try:
            if events := prepare(part, spec, shard.seen, Skips(), doubt, decisions)[0]:
                alerts.update(events)
        except InputError:
            if doubt is Doubt.STOP or spec.strict:
                raise
            if half := len(part) // 2:
                parts += [part.take(slice(half, None)), part.take(slice(half))]
