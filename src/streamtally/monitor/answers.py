"""Builds the report that answers a question, from the counts that `choosing` has picked."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from streamtally._errors import show
from streamtally.events import values
from streamtally.events.calendar import MINUTE_NANOS
from streamtally.events.question import Filter, Question
from streamtally.events.selection import any_of, filter_in_words
from streamtally.monitor import choosing, explaining, join_answers
from streamtally.monitor.choosing import Counted
from streamtally.monitor.result import MonitorReport
from streamtally.monitor.snapshot import Snapshot
from streamtally.report import Caution, Deferred
from streamtally.report.decisions import Cost
from streamtally.report.report import NO_MATCH
from streamtally.spec import Spec
from streamtally.trackers.comparison.tracker import ComparisonTracker
from streamtally.trackers.costs import CostTracker
from streamtally.trackers.history import reading, section
from streamtally.trackers.history.reading import Found
from streamtally.trackers.sections import warnings
from streamtally.trackers.sections.parts import Parts, Units
from streamtally.trackers.selection import SelectionTracker
from streamtally.trackers.shard import Shard
from streamtally.trackers.slices.tracker import SliceTracker
from streamtally.trackers.span import SpanTracker
from streamtally.trackers.units import UnitTracker
from streamtally.windows.periods import Periods

_COARSE = (
    "A group's history keeps its scores in a few fixed bins, so its ROC AUC and average precision "
    "are rough. Confusion counts are exact."
)
_EMPTY = "The baseline holds no events, so there is no change."
_ALL_ALERTS = "The alerts are about all of the monitor's events, not only those asked about."
# Fields that describe the whole monitor, and so are the same in every answer.
_OF_THE_MONITOR = ("skipped_share", "first_event", "last_event", "changes", "_extra")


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
    where = choosing.filter_of(shard, question)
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
        other = Parts.named(choosing.counts_of(earlier.total, shard.spec.with_window(None)).tallies)
        other = other.with_units(_no_buckets(shard))
    if other is not None:
        since_when = section.range_of(earlier) if earlier else None
        change = section.change_of(view.counts.parts(view), other, spec.metric, since_when)
        binary = other.pos_label is not None
        fields["change"] = Deferred(
            lambda: explaining.with_parts(change, view, tables, answer, binary)
        )
        cautions += explaining.about_baseline(view, tables) if other.whole.total else ()
    if (spec.require or CostTracker.wanted(spec)) and (champion := _champion_filter(shard, spec)):
        own = fields["_of_champion"] = Deferred(lambda: _report_of_groups(view, champion, answer))
        [(column, (name,))] = champion.items()
        if CostTracker.wanted(spec) and name in where.get(column, [name]):
            fields["cost"] = Deferred(lambda: _champions_cost(own.get(), answer))
            charts = fields.get("_charts") or Deferred(lambda: answer._charts)
            fields["_charts"] = Deferred(lambda: _without_cost(charts.get()))
    return answer._replace(**fields, warnings=warnings.added(answer, lambda: cautions))


def _champion_filter(shard: Shard, spec: Spec) -> Filter:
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
    narrowed, passes = choosing.of_groups(view, where).view, reading.passes(view.spec.by, where)
    assert narrowed is not None
    # Only the groups of the whole report have their coverage.
    groups = [group for group in whole.groups if passes(tuple(group.key.values()))]
    report = narrowed.report(MonitorReport())._replace(groups=groups)
    return report._replace(overall=groups[0]) if len(groups) == 1 and whole.join else report


def _no_buckets(shard: Shard) -> Units | None:
    """What a history knows of units: only whether there are any."""
    return Units() if shard.get(UnitTracker) else None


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
    """Says where the events are, if the range holds none of them."""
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
    if choosing.overlap((earlier.since or 0, earlier.until or 0), since, until):
        text = "The baseline overlaps the range, so the change between them is understated."
        yield Caution(text + " Name the range with `since`." * (not found), "baseline_overlaps")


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
