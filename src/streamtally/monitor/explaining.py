"""Adds what is kept by the hour to a question's answer: slices, examples and comparison."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from streamtally._errors import show
from streamtally.events.calendar import HOUR, MINUTE_NANOS
from streamtally.events.question import Filter
from streamtally.report import Caution, Report
from streamtally.report.history import Change
from streamtally.trackers.comparison.tracker import ComparisonTracker
from streamtally.trackers.history.reading import Found, History
from streamtally.trackers.hourly import Hourly
from streamtally.trackers.registry import HOURLY
from streamtally.trackers.shard import Shard
from streamtally.trackers.slices.tables import Tables
from streamtally.trackers.slices.tracker import SliceTracker, metric_of

_UNFILTERED = (
    "Here `where` can narrow the slices only by one column, which `explain` has counted too, so "
    "there are none. Filter the log instead."
)
_UNCOMPARED = (
    "The two models were not compared by the groups that `where` asks for, so there is no "
    "comparison. Filter the log instead."
)
_WHOLE_HOURS = (
    "A history compares models by the hour, so the comparison may cover more than the range."
)
_UNSTORED = (
    "The comparison of a range leaves out the pairs whose two rows are in different partitions. "
    "Give the messages their id for a key."
)


def in_view(view: Shard, shard: Shard, where: Filter) -> list[Caution]:
    """Puts into `view` the shard's hourly counts for the groups that `where` selects."""
    cautions = _fill(view, shard, where, lambda own: own.view.whole())
    if (own := shard.get(ComparisonTracker)) and own.recent is not None:
        view.put(ComparisonTracker, None)
        cautions.append(Caution(_UNCOMPARED, "challenger_where"))
    return cautions


def in_range(
    view: Shard, shard: Shard, history: History, found: Found, where: Filter
) -> list[Caution]:
    """Puts into `view` the hourly counts of the range `found`, for the groups of `where`."""
    cautions = _fill(view, shard, where, lambda own: _of_hours(own, history, found))
    if (own := shard.get(ComparisonTracker)) and (shown := view.get(ComparisonTracker)):
        inner = _of_hours(own, history, found, inward=True).where(where)
        compared = shown.view.whole().events
        # Partly covered hours need no warning if all their events lie in the range.
        per_pair = 1 if own.contest.champion is None else 2
        if inner and inner.events < compared and compared * per_pair != view.events:
            cautions.append(Caution(_WHOLE_HOURS, "challenger_hours"))
        if own.unstored and history.hours:
            cautions.append(Caution(_UNSTORED, "challenger_unstored"))
    return cautions


def _fill(view: Shard, shard: Shard, where: Filter, read: Callable[[Any], Any]) -> list[Caution]:
    cautions = []
    for kind in HOURLY:
        if (own := shard.get(kind)) is None:
            continue
        if (counts := read(own).where(where)) is not None:
            shown = own.showing(view.spec, counts)
            shown.narrowed = where
            view.put(kind, shown)
        elif kind is SliceTracker:
            cautions.append(Caution(_UNFILTERED, "explain_where"))
        elif kind is ComparisonTracker:
            cautions.append(Caution(_UNCOMPARED, "challenger_where"))
    return cautions


def _of_hours(tracker: Hourly[Any], history: History, found: Found, inward: bool = False) -> Any:
    """The counts of the whole hours that cover the range or, if `inward`, that lie within it."""
    if found.since is None or found.until is None:
        return tracker.kind.combined([])
    first, end = found.since // MINUTE_NANOS, -(-found.until // MINUTE_NANOS)
    around = history.layout.calendar.around
    if inward:
        first, end = around(HOUR, first - 1)[1], around(HOUR, end)[0]
    else:  # Old hours have been folded into days, so widen the range to those.
        first = min(around(HOUR, first)[0], history.layout.period(first)[0])
        end = max(end, history.layout.period(end - 1)[1])
    return (history.hours or Hourly.between)(tracker, first, end)


def baseline_tables(shard: Shard, history: History, found: Found, where: Filter) -> Tables | None:
    """The slice counts of the baseline's whole hours, so that none is shared with the range."""
    own = shard.get(SliceTracker)
    return None if own is None else _of_hours(own, history, found, inward=True).where(where)


def about_baseline(view: Shard, then: Tables | None) -> Iterator[Caution]:
    """Warns of `explain` columns that the baseline lacks, which would otherwise seem blameless."""
    if (own := view.get(SliceTracker)) is None or not (now := own.tables(view)).weight:
        return
    usable = then.columns if then and then.weight and then.positive == now.positive else ()
    known = {column.name for column in usable if column.values}
    if lacking := [show(c.name) for c in now.columns if c.values and c.name not in known]:
        yield Caution(
            f"The baseline has no counts of `explain` {', '.join(lacking)}, so the change is not "
            "traced there. Give a log, or whole hours that were counted with the same options.",
            "explain_baseline",
        )


def with_parts(
    change: Change, view: Shard, then: Tables | None, report: Report, binary: bool
) -> Change:
    """The change with its `mix`, `within` and slices filled in.

    `binary` is true if the baseline has a positive label too.
    """
    if (own := view.get(SliceTracker)) is None or then is None:
        return change
    from streamtally.trackers.slices.change import explained

    now = own.tables(view)
    metric = metric_of(change.metric, report, now) if binary else "accuracy"
    diff = change.diff if metric == change.metric else None
    return change._replace(**explained(now, then, metric, diff))
