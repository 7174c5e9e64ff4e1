"""Makes a stream's checkpoints ready for a run: gives them a history, and accepts new settings.

Each of the two rewrites every partition in one transaction. A consumer that still runs as before
then finds that its next checkpoint is refused, and stops with the reason.
"""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from streamtally._errors import InputError
from streamtally.monitor import misfits, stream_history
from streamtally.monitor.stream_history import Described
from streamtally.spec import Spec
from streamtally.store import format1
from streamtally.store.checkpoints import WITH_HISTORY, Checkpoint, Store, Stream
from streamtally.store.database import WRITE
from streamtally.store.steps import StepRows
from streamtally.tallies import convert, read
from streamtally.trackers.alerts.growth import GrowthTracker
from streamtally.trackers.changes import Accepted, ChangeTracker
from streamtally.trackers.costs import CostTracker
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.history import rows
from streamtally.trackers.history.layout import Layout
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.registry import HOURLY
from streamtally.trackers.shard import Shard
from streamtally.trackers.span import SpanTracker
from streamtally.trackers.units import UnitTracker
from streamtally.trackers.windows import WindowsTracker
from streamtally.windows import KINDS, Sliding

# Counts made before and after a change of one of these cannot be added up.
_RESTARTING = {"pos_label", "scale", "by", "reference", "model", "cost_fp", "cost_fn"}
_FIXED = {"class_scores", "classes", "top_k", "multilabel"}
# The only settings that a join may change: its pending rows depend on all the others.
_OPEN_TO_A_JOIN = {"threshold", "window", "zone", "unlabelled_as"}


def prepare(store: Store, stream: Stream, spec: Spec) -> None:
    """Call it before loading the stream. Loading refuses any change of settings that is left."""
    store.forget_false_start(stream)
    if (stored := store.recorded_as(stream)) is None:
        return
    changed = format1.changed(stored.options, stream.options)
    if changed and not (spec.accept_changes or _adds_a_window(store, stored, changed, spec)):
        return
    if fixed := sorted(changed.keys() & _FIXED):
        raise InputError(
            f"`accept_changes` cannot change `{fixed[0]}`, on which the history depends. "
            f"Go on as before or, to count anew, {stream.anew}."
        )
    if spec.truth_from and (fixed := sorted(changed.keys() - _OPEN_TO_A_JOIN)):
        raise InputError(
            f"`accept_changes` cannot change `{fixed[0]}` of a join, whose pending rows depend on "
            f"it. Go on as before or, to count anew, {stream.anew}."
        )
    if changed or HistoryTracker.wanted(spec):
        store.database.transaction(lambda: _rewrite(store, stream, spec), WRITE)


def _adds_a_window(store: Store, stored: Stream, changed: Mapping[str, Any], spec: Spec) -> bool:
    """Whether the only change is a new window, beside which today's figures can still be had."""
    if changed.keys() != {"window"} or spec.window is None:
        return False
    if (before := changed["window"][0]) is not None:
        return before in [{window._name: window._shape()} for window in spec.other_windows]
    histories = [shard.get(HistoryTracker) for shard in _shards(store.load(stored)).values()]
    return HistoryTracker.wanted(spec) and all(own and not own.holes for own in histories)


def _shards(checkpoints: Iterable[Checkpoint]) -> dict[int, Shard]:
    return {c.partition: Shard.from_bytes(c.data) for c in checkpoints if c.partition >= 0}


def _rewrite(store: Store, stream: Stream, spec: Spec) -> None:
    table = store.periods(stream)
    is_new = table.begin(str(Described(Layout(spec.zone))))
    now = stream_history.described(store, table, "UPDATE")
    stored = store.recorded_as(stream, lock=True)
    assert now is not None and stored is not None
    changed = format1.changed(stored.options, stream.options)
    if not (is_new or changed):
        return
    checkpoints = store.load(stored)
    shards = misfits.emptied(stream.topic, _shards(checkpoints))
    if is_new and HistoryTracker.wanted(spec):
        layout, held = stream_history.begin(shards, spec.zone)
        now = Described(layout)
        for part, cells in held.items():
            stream_history.add(table, now, part, cells, rows.Terms.of(shards[part].spec))
    keeps_alerts = True
    if changed:
        now = Described(now.layout, now.era + 1)
        shards, keeps_alerts = _under(spec, shards, changed, now.era)
    table.set_layout(str(now))
    if not keeps_alerts:
        StepRows(store.database, stream.group).clear(stream.topic)
    rewritten = [each for each in checkpoints if each.partition < 0 and keeps_alerts]
    for each in checkpoints:
        if (shard := shards.get(each.partition)) is not None:
            details = each.details
            if changed.keys() - {"window", "zone"}:  # The default columns are looked for again.
                details = details.replace(columns=None)
            version = WITH_HISTORY if shard.get(HistoryTracker) else each.version
            rewritten.append(replace(each, data=shard.to_bytes(), details=details, version=version))
    store.replace_all(stream, rewritten)


def _under(
    spec: Spec, shards: Mapping[int, Shard], changed: Mapping[str, tuple[Any, Any]], era: int
) -> tuple[dict[int, Shard], bool]:
    """The shards that go on under the new settings, and whether the alerts can go on with them."""
    in_force = {s.seen.threshold(s.spec) for s in shards.values() if s.events}
    # Predictions that came with the rows may have any labels. Those of a threshold have two.
    was_own, is_own = None in in_force, spec.threshold is None
    other_origin = "threshold" in changed and (was_own or is_own)
    anew = bool(changed.keys() & _RESTARTING) or other_origin or ("pred" in changed and is_own)
    anew |= "window" in changed and spec.window is None
    if "threshold" in changed and len(in_force) == 1:
        changed = {**changed, "threshold": (next(iter(in_force)), changed["threshold"][1])}
    last = max((at for s in shards.values() if (at := SpanTracker.of(s).last)), default=None)
    moment, restarted = time.time_ns(), anew or "window" in changed
    accepted = [
        Accepted(era, moment, last, name, _in_words(before), _in_words(after), restarted)
        for name, (before, after) in changed.items()
    ]
    result = {}
    for part, old in shards.items():
        shard = _restarted(old, spec) if anew else _continued(old, spec, "window" in changed)
        shard.put(ChangeTracker, ChangeTracker(spec, [*ChangeTracker.of(old), *accepted]))
        result[part] = shard
    return result, not anew


def _restarted(old: Shard, spec: Spec) -> Shard:
    if spec.truth_from:
        raise InputError(
            "`accept_changes` cannot start a join's counts again, as these settings would need. "
            "Go on as before or, to count anew, pass another `state`."
        )
    shard = Shard(spec)
    shard.skips = old.skips
    shard.put(SpanTracker, SpanTracker.of(old))
    shard.put(HistoryTracker, old.get(HistoryTracker))
    return shard


def _continued(shard: Shard, spec: Spec, new_window: bool) -> Shard:
    if new_window and shard.join_counts is not None:
        return _restarted(shard, spec)
    if new_window:
        old, others = shard.counts, shard.get(WindowsTracker)
        if shard.spec.window is None and GrowthTracker.wanted(spec):
            growth = GrowthTracker(spec)
            growth.tally = convert.with_text_labels(old.predictions(shard))
            shard.put(GrowthTracker, growth)
        if isinstance(shard.spec.window, Sliding):
            others = others or WindowsTracker(shard.spec)
            others.keep(old)
            shard.put(WindowsTracker, others)
        shard.put(CountTracker, CountTracker(spec))
        shard.put(CostTracker, CostTracker(spec) if CostTracker.wanted(spec) else None)
        for hourly in filter(None, map(shard.get, HOURLY)):
            hourly.clear_view()
        shard.set_clock(
            read.clock(old.first) if shard.spec.timed else SpanTracker.of(shard).last or 0
        )
    if spec.unit is None:
        shard.put(UnitTracker, None)
    if spec.threshold is not None:
        shard.seen = replace(shard.seen, default_threshold=False)
    shard.spec = spec
    return shard


def _in_words(value: Any) -> Any:
    """A recorded window as its setting is written; any other value as it is."""
    if not isinstance(value, dict):
        return value
    [(name, shape)] = value.items()
    return str(KINDS[name]._from_shape(shape, 1.0))
