"""The report that answers a question: a range, a filter, periods to list, or a baseline."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from streamtally._errors import InputError, show
from streamtally.events import values
from streamtally.events.calendar import MINUTE_NANOS
from streamtally.events.question import Filter, Question
from streamtally.events.selection import Selection, any_of, filter_in_words
from streamtally.monitor import explaining, join_answers, modes
from streamtally.monitor.result import MonitorReport
from streamtally.monitor.snapshot import Snapshot
from streamtally.report import Caution, Deferred
from streamtally.report.decisions import Cost
from streamtally.report.report import NO_MATCH
from streamtally.spec import Spec
from streamtally.tallies import read
from streamtally.trackers.changes import ChangeTracker
from streamtally.trackers.comparison.tracker import ComparisonTracker
from streamtally.trackers.cost_hours import CostHours
from streamtally.trackers.costs import CostTracker
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.history import counting, holes, reading, section
from streamtally.trackers.history.cells import Cells, combined
from streamtally.trackers.history.reading import Found, History
from streamtally.trackers.history.rows import Terms
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.sections import warnings
from streamtally.trackers.sections.parts import Parts, Units
from streamtally.trackers.selection import SelectionTracker
from streamtally.trackers.shard import Shard
from streamtally.trackers.slices.tables import Tables
from streamtally.trackers.slices.tracker import SliceTracker
from streamtally.trackers.span import SpanTracker
from streamtally.trackers.units import UnitTracker
from streamtally.trackers.windows import WindowsTracker
from streamtally.windows.periods import Periods

_COARSE = (
    "A group's history keeps its scores in a few fixed bins, so its ROC AUC and average precision "
    "are rough. Confusion counts are exact."
)
_EMPTY = "The baseline holds no events, so there is no change."
_ALL_ALERTS = "The alerts are about all of the monitor's events, not only those asked about."
# What holds of the monitor as a whole, whatever is asked.
_OF_THE_MONITOR = ("skipped_share", "first_event", "last_event", "changes", "_extra")


@dataclass
class Counted:
    """The counts that a question is about. `view` is None where they are the monitor's own."""

    view: Shard | None = None
    found: Found | None = None  # None unless a range was asked for
    baseline: Found | None = None
    baseline_tables: Tables | None = None
    values: Mapping[str, list[Any]] = field(default_factory=dict)  # some, of `where`'s columns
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


def count(shard: Shard, question: Question, history: Callable[[], History | None]) -> Counted:
    own, selected = shard.get(SelectionTracker), shard.spec.selection or Selection()
    if own is not None and (not question or _is(selected, question, shard)):
        return _as_selected(shard, own)
    done = {name: question.where.get(name, values) for name, values in selected.where.items()}
    out_of_range = selected.is_bounded and not (question.has_range and shard.get(HistoryTracker))
    if out_of_range or any(set(done[n]) != set(v) for n, v in selected.where.items()):
        raise InputError(
            f"Only the rows {selected} were counted, so no other question can be answered. Count "
            "all the logs together with this one, or with none."
        )
    where = {name: values for name, values in question.where.items() if name not in done}
    modes.check_grouped(
        question := replace(question, where=where), shard.spec.by, "What is counted"
    )
    counted = Counted(values=own.values if own else {})
    if where and not question.has_range:
        counted = _of_groups(shard, where)
    if question.needs_times:
        _from_history(counted, shard, question, history())
    return counted


def _is(selected: Selection, question: Question, shard: Shard) -> bool:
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
            hole = {holes.FUTURE: holes.Hole(own.future, 0, 0)}
            text = f"The range leaves out {holes.in_words(*hole.popitem())}."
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


def _of_groups(shard: Shard, where: Filter) -> Counted:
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
        view = counted.view = _view_of(shard, spec, _counts_of(found.total, spec))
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
        taken = None if _overlap(asked.baseline, asked.since, asked.until) else counted.found
        counted.baseline = reading.find(history, earlier, terms, question.zone, "baseline", taken)
        eras |= counted.baseline.eras
        then = explaining.baseline_tables(shard, history, counted.baseline, asked.where)
        counted.baseline_tables = then
    for change in changes:
        if change.era > min(eras, default=change.era) and change.setting not in ("window", "zone"):
            counted.cautions.append(change.caution("Earlier events were counted as before."))


def _counts_of(cells: Cells, spec: Spec) -> CountTracker:
    counts = CountTracker(spec)
    counts.text = counting.are_text(cells, spec)
    counts.tallies = counting.tallies_of(cells, spec, counts.text)
    return counts


def report(
    snapshot: Snapshot, counted: Counted, spec: Spec, at_path: Shard | None
) -> MonitorReport:
    """`spec` has the question, and `at_path` the counts of a baseline that is a path."""
    shard, live, question = snapshot.shard, snapshot.report, Question.of(spec)
    view, found, earlier = counted.view or shard, counted.found, counted.baseline
    answer, cautions = live, [*counted.cautions]
    asked_of_slices = {name: getattr(spec, name) for name in ("explain", "examples", "metric")}
    if counted.view is None and spec.metric != shard.spec.metric:
        view = copy.copy(shard)
        view.spec = replace(shard.spec, **asked_of_slices)
        anew = vars(replace(snapshot, shard=view).report)
        answer = live._replace(slices=anew["slices"], comparison=anew["comparison"])
    if counted.view is not None:
        kept: tuple[str, ...] = _OF_THE_MONITOR
        if spec.alert and spec.state is None and snapshot.status is None:
            # As on a log, the rules are part of the question.
            view.adopt(replace(view.spec, alert=spec.alert, false_alarm_rate=spec.false_alarm_rate))
        elif live.rules:
            kept += ("alerts", "rules")
            cautions.append(Caution(_ALL_ALERTS, "all_alerts"))
        view.spec = replace(view.spec, **asked_of_slices)
        answer = replace(snapshot, shard=view, shares=None).report
        answer = answer._replace(**{name: vars(live)[name] for name in kept}, _live=live)
        answer = join_answers.with_join(answer, live, shard, found)
    where = filter_of(shard, question)
    selected = shard.spec.selection
    zone = selected.zone if selected and selected.every and not question else spec.zone
    fields: dict[str, Any] = {"where": where, "zone": zone}
    cautions += _unmatched(where, counted, view)
    if found is not None:
        cautions += [*found.inexact, *_missed(found, shard, zone)]
        fields |= _of_range(found, answer, view, shard, from_history=bool(counted.view))
    other, tables = None, counted.baseline_tables
    if at_path is not None:
        cautions += _about_path(at_path, view)
        other, slices = at_path.counts.parts(at_path), at_path.get(SliceTracker)
        tables = slices.in_view(at_path) if slices else None
    if earlier is not None:
        cautions += [*earlier.inexact, *_about_baseline(earlier, found, shard)]
        other = Parts.named(_counts_of(earlier.total, shard.spec.with_window(None)).tallies)
        other = other.with_units(_no_buckets(shard))
    if other is not None:
        since_when = section.range_of(earlier) if earlier else None
        change = section.change_of(view.counts.parts(view), other, spec.metric, since_when)
        binary = other.pos_label is not None
        fields["change"] = Deferred(
            lambda: explaining.with_parts(change, view, tables, answer, binary)
        )
        cautions += explaining.about_baseline(view, tables) if other.whole.total else ()
    if (spec.require or CostTracker.wanted(spec)) and (champion := champion_filter(shard, spec)):
        own = fields["_of_champion"] = Deferred(lambda: _report_of_groups(view, champion, answer))
        [(column, (name,))] = champion.items()
        if CostTracker.wanted(spec) and name in where.get(column, [name]):
            fields["cost"] = Deferred(lambda: _champions_cost(own.get(), answer))
            charts = fields.get("_charts") or Deferred(lambda: answer._charts)
            fields["_charts"] = Deferred(lambda: _without_cost(charts.get()))
    return answer._replace(**fields, warnings=warnings.added(answer, lambda: cautions))


def champion_filter(shard: Shard, spec: Spec) -> Filter:
    """What picks the champion's rows, where each model has rows of its own."""
    own = shard.get(ComparisonTracker)
    if own is None or own.contest.champion is None or not (by := shard.spec.by):
        return {}
    name: Any = values.group(own.contest.champion)
    column = spec.model
    if column is None:  # Saved counts do not say which of their groups is the model.
        keys = shard.counts.parts(shard).keys
        having = [each for at, each in enumerate(by) if any(key[at] == name for key in keys)]
        column = (having or by)[-1]
    return {column: (name,)}


def _champions_cost(own: MonitorReport, whole: MonitorReport) -> Cost | None:
    cost = own.cost and own.cost._replace(of_champion=True)
    if cost and whole.ungrouped:  # Some of its rows may be in no group.
        return cost._replace(total=None, cheapest_threshold=None, cheapest_total=None)
    return cost


def _without_cost(charts: Any) -> Any:
    """The curves are of all the models' rows, so a cost along them is not the champion's."""
    if not (charts and charts.scores):
        return charts
    return charts._replace(scores=charts.scores._replace(cost=()))


def _report_of_groups(view: Shard, where: Filter, whole: MonitorReport) -> MonitorReport:
    narrowed, passes = _of_groups(view, where).view, reading.passes(view.spec.by, where)
    assert narrowed is not None
    # Only the groups of the whole report have their coverage.
    groups = [group for group in whole.groups if passes(tuple(group.key.values()))]
    report = narrowed.report(MonitorReport())._replace(groups=groups)
    return report._replace(overall=groups[0]) if len(groups) == 1 and whole.join else report


def _no_buckets(shard: Shard) -> Units | None:
    """What a history knows of units: only whether there are any."""
    return Units() if shard.get(UnitTracker) else None


def filter_of(shard: Shard, question: Question) -> Filter:
    """The question's filter, with the one under which the shard was counted."""
    return {**(shard.spec.selection or Selection()).where, **question.where}


def _of_range(
    found: Found, answer: MonitorReport, view: Shard, shard: Shard, from_history: bool
) -> dict[str, Any]:
    join, text = shard.join_counts, view.counts.text

    def is_open(end: int) -> bool:
        if join is None or join.wait is None:
            return False
        return join.watermark is None or end * MINUTE_NANOS + join.wait > join.watermark

    def periods() -> Any:
        own = is_open if join else None
        return section.periods_of(found, answer, view.spec, text, own, _no_buckets(shard))

    def charts() -> Any:
        return section.charts_of(answer, view.spec.scale, found.coarse)

    fields: dict[str, Any] = {"range": section.range_of(found), "history": Deferred(periods)}
    if found.periods:
        fields["_trend"] = None
    if from_history:
        fields["_charts"] = Deferred(charts)
        fields["notes"] = (_COARSE,) if "group_scores" in view.counts.tallies else ()
    return fields


def _unmatched(where: Filter, counted: Counted, view: Shard) -> Iterator[Caution]:
    known = {name: values for name, values in counted.values.items() if values}
    own = view.get(SelectionTracker)
    if where and known and not (own.matched if own else view.events):
        listed = "; ".join(f"{show(name)} has {any_of(v[:8])}" for name, v in known.items())
        text = f"`where` matches no row: {filter_in_words(where)}. Among others, {listed}."
        yield Caution(text, NO_MATCH)


def _missed(found: Found, shard: Shard, zone: str) -> Iterator[Caution]:
    """Says where the events are, if the range is wide of them all."""
    span = SpanTracker.of(shard)
    if span.first is None or span.last is None or not span.whole:
        return
    if (found.since or span.last) > span.last or (found.until or span.first + 1) <= span.first:
        known = reading.in_words(zone, span.first // MINUTE_NANOS, span.last // MINUTE_NANOS + 1)
        yield Caution(f"No event is in the range. Their times go from {known}.", "empty_range")


def _about_baseline(earlier: Found, found: Found | None, shard: Shard) -> Iterator[Caution]:
    window = shard.spec.window
    if not earlier.total.events():
        yield Caution(_EMPTY, "empty_baseline")
        return
    if found is not None:
        since, until = found.since, found.until
    elif isinstance(window, Periods):
        since, until = window._in_view(shard.clock)
    elif window is None:
        since = until = None
    else:  # Which times such a window still holds is not known.
        return
    if _overlap((earlier.since or 0, earlier.until or 0), since, until):
        text = "The baseline overlaps the range, so the change between them is understated."
        yield Caution(text + " Name the range with `since`." * (not found), "baseline_overlaps")


def _overlap(times: tuple[int, int], since: int | None, until: int | None) -> bool:
    return (since is None or since < times[1]) and (until is None or times[0] < until)


def _about_path(baseline: Shard, view: Shard) -> Iterator[Caution]:
    if not baseline.counts.parts(baseline).whole.total:
        yield Caution(_EMPTY, "empty_baseline")
    if skipped := baseline.skips.total:
        reasons = ", ".join(baseline.skips.counts)
        text = f"The baseline leaves out {skipped:,} skipped row{'s' * (skipped != 1)} ({reasons})."
        yield Caution(text, "baseline_skipped")
    then, now = (side.seen.threshold(side.spec) for side in (baseline, view))
    if None not in (then, now) and then != now:
        text = f"The baseline was counted at the threshold {then}, and these figures at {now}."
        yield Caution(text, "baseline_threshold")
