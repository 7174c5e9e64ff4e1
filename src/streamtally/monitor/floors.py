"""The floors of rules such as recall<baseline, for the whole and for each group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from streamtally._errors import InputError
from streamtally.events.question import Question
from streamtally.monitor import asking, choosing, logs, modes, stored
from streamtally.monitor.listener import Listener
from streamtally.monitor.snapshot import Home
from streamtally.spec import Spec
from streamtally.spec.settings import WINDOWS
from streamtally.store.checkpoints import Store
from streamtally.tallies import read
from streamtally.tallies.labels import from_text, implies_one
from streamtally.tallies.state import Key
from streamtally.trackers.alerts import rules
from streamtally.trackers.shard import Shard
from streamtally.trackers.span import SpanTracker

_LEVEL = 0.98  # two-sided, so that the lower end is the one-sided 99% bound
_GIVE = "Give a range as START/END, or the path of a log or a saved report."


def needed(spec: Spec) -> bool:
    return spec.floors is None and any(rules.parse(rule).floor is None for rule in spec.alert)


def at_path(spec: Spec) -> Spec:
    """The spec with its floors, if the baseline is a path. Raises unless the baseline is fixed."""
    baseline = Question.of(spec).baseline
    if baseline is None or baseline.earlier_by is not None:
        raise InputError(f"An alert on baseline needs a fixed `baseline`. {_GIVE}")
    if baseline.path is None:
        return spec
    plain = replace(_plain(spec), truth_from=None, id=(), wait=None, unlabelled_as=None, time=None)
    given = spec.given & {"pos_label"}
    return _with_floors(spec, asking.baseline_at(replace(plain, state=None, given=given)))


def in_range(spec: Spec, home: Home | None = None, paths: Sequence[str] = ()) -> Spec:
    """The spec with the floors of its baseline range: from the store's history, or else logs."""
    question = Question.of(spec)
    assert question.baseline is not None and question.baseline.fixed is not None
    since, until = question.baseline.fixed
    asked = replace(question, since=since, until=until, baseline=None, every=None)

    def from_history(shard: Shard, history: Any) -> Shard | None:
        over = (SpanTracker.of(shard).last or 0) >= until.at(0)  # Until then, it still grows.
        return choosing.choose(shard, asked, history).view if over else None

    view = None
    if home is not None:
        if spec.state is not None or paths:
            Store(home.where).close()  # Creates the store, on a first run.
        view = stored.with_history(home, modes.for_store(_plain(spec), True), from_history)
    if view is None and paths and all(map(logs.is_no_stream, paths)):
        first, end = spec.baseline.split("/") if isinstance(spec.baseline, str) else spec.baseline
        plain = replace(_plain(spec), since=first, until=end, baseline=None, state=None)
        shard = logs.count(Shard(modes.in_memory(plain)), paths, Listener(), in_parallel=False)
        history = partial(choosing.memory_history, shard)
        view = choosing.choose(shard, Question.of(plain), history).view or shard
    if view is None:
        raise InputError(
            "The alert's `baseline` is a range that has not been counted yet, and the source "
            "cannot be read ahead. Count past it into `state` without that alert first, or give "
            "the path of a log or a saved report."
        )
    return _with_floors(spec, view)


def _plain(spec: Spec) -> Spec:
    """The spec for counting a baseline: no window, range, alerts or further trackers."""
    unasked = replace(spec.with_window(None), since=None, until=None, every=None, other_windows=())
    given = spec.given - {*WINDOWS.values(), "state"}
    return replace(
        unasked,
        alert=(),
        explain=(),
        examples=0,
        challenger=None,
        champion=None,
        reference=None,
        for_page=False,
        for_questions=False,
        given=given,
    )


def _with_floors(spec: Spec, baseline: Shard) -> Spec:
    tally, counted = baseline.counts.predictions(baseline), baseline.counts.parts(baseline)
    keyed = {
        tuple(map(str, k)): counted.group(k) for k in counted.keys if baseline.spec.by == spec.by
    }
    # With `unit`, the interval comes from its buckets, which allow for dependent rows.
    parts: dict[Key | None, Any] = {
        key: part.buckets() or part.predictions
        for key, part in [(None, counted.whole), *keyed.items()]
    }
    labels = [from_text(str(x)) for x in read.known_labels(tally)]
    positive = 1 if spec.pos_label is None and implies_one(labels) else spec.pos_label
    label = next((x for x in read.known_labels(tally) if str(x) == str(positive)), None)
    average = {"average": "macro"} if positive is None else {"pos_label": label}
    floors = {}
    for rule in map(rules.parse, spec.alert):
        if rule.floor is not None:
            continue
        usable = baseline.events and (
            positive is None or label is not None or rule.metric == "accuracy"
        )
        lows = {
            k: p.interval(rule.metric, _LEVEL, **average)[0] for k, p in parts.items() if usable
        }
        floors[str(rule)] = {
            k: low - rule.margin for k, low in lows.items() if rule.margin < low < 1
        }
        if None not in floors[str(rule)]:
            raise InputError(
                f"The `baseline` has too few events that bear on {rule.metric} to set a floor for "
                f"{rule}. Give a longer one{', as a log' if spec.unit else ''}."
            )
    return replace(spec, floors=floors, baseline_labels=tuple(map(str, labels)))
