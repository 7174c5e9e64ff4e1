"""Chooses the counts that a question is about: by its range, its filter and its baseline."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from streamtally._errors import InputError
from streamtally.events.question import Filter, Question
from streamtally.events.selection import Selection
from streamtally.monitor import explaining, modes
from streamtally.report import Caution
from streamtally.spec import Spec
from streamtally.tallies import read
from streamtally.trackers.changes import ChangeTracker
from streamtally.trackers.cost_hours import CostHours
from streamtally.trackers.costs import CostTracker
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.history import counting, holes, reading
from streamtally.trackers.history.cells import Cells, combined
from streamtally.trackers.history.reading import Found, History
from streamtally.trackers.history.rows import Terms
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.selection import SelectionTracker
from streamtally.trackers.shard import Shard
from streamtally.trackers.slices.tables import Tables
from streamtally.trackers.slices.tracker import SliceTracker
from streamtally.trackers.span import SpanTracker
from streamtally.trackers.units import UnitTracker
from streamtally.trackers.windows import WindowsTracker


@dataclass
class Counted:
    """The counts that a question is about. `view` is None where they are the monitor's own."""

    view: Shard | None = None
    found: Found | None = None  # None unless a range was asked for
    baseline: Found | None = None
    baseline_tables: Tables | None = None
    values: Mapping[str, list[Any]] = field(default_factory=dict)  # a few of each `where` column
    cautions: list[Caution] = field(default_factory=list)


def memory_history(shard: Shard) -> History | None:
    own, span = shard.get(HistoryTracker), SpanTracker.of(shard)
    if own is None or own.layout is None:
        return None
    layout, cells = own.in_memory()
    if own.holes and not len(cells):
        return None
    rows = reading.in_memory(cells, Terms.of(shard.spec))
    return History(layout, own.holes, span.first, span.last, rows)


def choose(shard: Shard, question: Question, history: Callable[[], History | None]) -> Counted:
    """`history` is called only if the question needs times. Raises if rows are missing for it."""
    own, selected = shard.get(SelectionTracker), shard.spec.selection or Selection()
    if own is not None and (not question or _was_selected_for(selected, question, shard)):
        return _as_selected(shard, own)
    filtered = {name: question.where.get(name, values) for name, values in selected.where.items()}
    out_of_range = selected.is_bounded and not (question.has_range and shard.get(HistoryTracker))
    if out_of_range or any(set(filtered[n]) != set(v) for n, v in selected.where.items()):
        raise InputError(
            f"Only the rows {selected} were counted, so no other question can be answered. Count "
            "all the logs together with this one, or with none."
        )
    where = {name: values for name, values in question.where.items() if name not in filtered}
    modes.check_grouped(
        question := replace(question, where=where), shard.spec.by, "What is counted"
    )
    counted = Counted(values=own.values if own else {})
    if where and not question.has_range:
        counted = of_groups(shard, where)
    if question.needs_times:
        _from_history(counted, shard, question, history())
    return counted


def _was_selected_for(selected: Selection, question: Question, shard: Shard) -> bool:
    """Whether the shard counted just the rows that this question asks about."""
    if question.counts_back:
        if selected.latest is None:
            return False
        # The command keeps no history, and keeps to its range if a log grows while it is read.
        if shard.get(HistoryTracker) and (SpanTracker.of(shard).last or 0) > selected.latest:
            return False
    asked = Selection.of(question, selected.latest, shard.spec.window)
    return asked == selected


def _as_selected(shard: Shard, own: SelectionTracker) -> Counted:
    asked, span, counted = own.selection, SpanTracker.of(shard), Counted(values=own.values)
    if asked.has_range:
        found = counted.found = Found(asked.since, asked.until)
        if own.future:
            left_out = holes.in_words(holes.FUTURE, holes.Hole(own.future, 0, 0))
            text = f"The range leaves out {left_out}."
            found.inexact.append(Caution(text, "history:future:range"))
            asked = asked.replace(until=None)
        if ends := reading.open_ends(asked, span.first, span.last):
            found.since, found.until = ends
            found.periods = reading.calendar_periods(asked, *ends)
            found.by_period = combined(own.periods.parts)
    if asked.baseline:
        counted.baseline = Found(*asked.baseline, combined(own.baseline.parts))
        if slices := shard.get(SliceTracker):
            counted.baseline_tables = slices.baseline.whole()
    return counted


def of_groups(shard: Shard, where: Filter) -> Counted:
    """The groups that pass, as the window holds them."""
    passes, parts = reading.passes(shard.spec.by, where), shard.counts.parts(shard)
    view = _view_of(shard, shard.spec, shard.counts.only_groups(passes))
    view.events = read.events_in_view(view.counts.first)
    if units := shard.get(UnitTracker):
        view.put(UnitTracker, units.only_groups(passes))
    if costs := shard.get(CostTracker):
        view.put(CostTracker, costs.only_groups(passes))
    if others := copy.copy(shard.get(WindowsTracker)):
        others.counts = {name: each.only_groups(passes) for name, each in others.counts.items()}
        view.put(WindowsTracker, others)
    counted = Counted(view, values=_values(shard.spec.by, where, parts.keys))
    counted.cautions += explaining.in_view(view, shard, where)
    if parts.ungrouped:
        text = "Some events came past the limit on groups, so `where` leaves them out."
        counted.cautions.append(Caution(text, "unfiltered"))
    if shard.spec.window is not None and shard.spec.window._ordered:
        text = f"Each group has a window ({shard.spec.window}) of its own, and these are added up."
        counted.cautions.append(Caution(text, "own_windows"))
    counted.cautions += ChangeTracker(shard.spec, ChangeTracker.of(shard)).in_view(shard)
    return counted


def _values(by: tuple[str, ...], where: Filter, keys: Any) -> dict[str, list[Any]]:
    return {name: list(dict.fromkeys(key[by.index(name)] for key in keys)) for name in where}


def _view_of(shard: Shard, spec: Spec, counts: CountTracker) -> Shard:
    """A shard with nothing but these counts."""
    bare = Spec(beta=spec.beta, unit=spec.unit).counting_like(spec)
    view = Shard(replace(bare, selection=None, cost_fp=spec.cost_fp, cost_fn=spec.cost_fn))
    if view.get(CostTracker):
        view.put(CostTracker, CostTracker(view.spec, begun=True))
    view.put(CountTracker, counts)
    if shard.get(UnitTracker):  # An empty one, since these events are no more independent.
        view.put(UnitTracker, UnitTracker(view.spec))
    view.skips, view.seen = shard.skips, shard.seen
    return view


def _from_history(
    counted: Counted, shard: Shard, question: Question, history: History | None
) -> None:
    """Fills in `counted` with the range and the baseline, as the history has them."""
    if history is None and shard.spec.retention == 0:
        raise InputError("With `retention=0` there is no history to ask. Leave that setting out.")
    if history is None or (history.last is None and history.holes):
        raise InputError(
            "These counts have no history, so they cannot answer for a range of time. Ask the log, "
            "or a store or a Monitor that counts with `time`. A store's history stays in the "
            "store, and is in no copy or saved file."
        )
    latest = time.time_ns() if history.last is None else history.last
    if not question.has_range and question.baseline and question.baseline.earlier_by:
        # It repeats the window, which in a live run moves on while no event comes.
        latest = max(latest, shard.clock) if shard.spec.timed else latest
    asked, terms = Selection.of(question, latest, shard.spec.window), Terms.of(shard.spec)
    changes, eras = ChangeTracker.of(shard), set()
    if asked.has_range:
        found = counted.found = reading.find(history, asked, terms, question.zone)
        eras |= found.eras
        spec, seen = shard.spec.with_window(None), shard.seen
        later = [c for c in changes if c.era > max(found.eras, default=c.era)]
        if thresholds := [c.before for c in later if c.setting == "threshold"]:
            spec, seen = (
                replace(spec, threshold=thresholds[0]),
                replace(seen, default_threshold=False),
            )
        view = counted.view = _view_of(shard, spec, counts_of(found.total, spec))
        scored = "scores" in view.counts.tallies
        view.events, view.seen = (
            found.total.events(),
            replace(seen, had_scores=scored, scores_whole=True),
        )
        counted.cautions += explaining.in_range(view, shard, history, found, asked.where)
        since_then = {c.setting for c in changes if c.era > min(found.eras, default=c.era)}
        costs = shard.get(CostTracker)
        if since_then & {"cost_fp", "cost_fn", "pos_label"} or not (costs and costs.tallies):
            view.put(CostHours, None)  # Some events were counted without these costs.
        counted.values = {**counted.values, **_values(spec.by, asked.where, found.keys)}
        if shard.seen.has_scores and view.events and not scored:
            text = "Scores are left out, since the history does not hold them for all these events."
            counted.cautions.append(Caution(text, "scores_partial"))
    if asked.baseline:
        earlier = Selection(*asked.baseline, where=asked.where)
        taken = None if overlap(asked.baseline, asked.since, asked.until) else counted.found
        counted.baseline = reading.find(history, earlier, terms, question.zone, "baseline", taken)
        eras |= counted.baseline.eras
        then = explaining.baseline_tables(shard, history, counted.baseline, asked.where)
        counted.baseline_tables = then
    for change in changes:
        if change.era > min(eras, default=change.era) and change.setting not in ("window", "zone"):
            counted.cautions.append(change.caution("Earlier events were counted as before."))


def counts_of(cells: Cells, spec: Spec) -> CountTracker:
    counts = CountTracker(spec)
    counts.text = counting.are_text(cells, spec)
    counts.tallies = counting.tallies_of(cells, spec, counts.text)
    return counts


def filter_of(shard: Shard, question: Question) -> Filter:
    """The question's filter, with the one under which the shard was counted."""
    return {**(shard.spec.selection or Selection()).where, **question.where}


def overlap(times: tuple[int, int], since: int | None, until: int | None) -> bool:
    return (since is None or since < times[1]) and (until is None or times[0] < until)
