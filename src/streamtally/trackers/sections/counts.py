"""The section that every report has: what follows from the counts of predictions and scores."""

from __future__ import annotations

from typing import Any

from streamtally.report import Deferred, Report
from streamtally.report.history import LatestPeriod
from streamtally.tallies import read
from streamtally.trackers.sections import figures, warnings
from streamtally.trackers.sections.parts import Parts
from streamtally.windows import Sliding, Tumbling, Window
from streamtally.windows.times import as_datetime


def fields(report: Report, parts: Parts, first: int | None = None) -> dict[str, Any]:
    """Figures, charts, measures and warnings. `report` has its `events` and `beta` already.

    `first` is the time of the first event, if that is known.
    """
    beta, window = report.beta, parts.window
    overall = Deferred(lambda: figures.figures_of(parts.whole, parts.pos_label, beta))
    ranked = Deferred(lambda: figures.ranked_keys(parts, parts.pos_label, beta))

    # These two import late, so that a plain table or JSON starts sooner.
    def charts() -> object:
        from streamtally.trackers.sections.charts import charts_of

        return charts_of(parts.whole, parts.threshold)

    def measures() -> object:
        from streamtally.trackers.sections.measures import measures_of

        return measures_of(parts, parts.pos_label)

    return {
        "too_old": parts.tallies[0].too_old,
        "window": None if window is None else str(window),
        "_period_seconds": period_seconds(window),
        "pos_label": Deferred(lambda: parts.pos_label),
        "threshold": parts.threshold,
        "by": parts.by,
        "top_k": report.top_k,
        "overall": overall,
        "groups": Deferred(lambda: figures.groups_of(parts, ranked.get(), parts.pos_label, beta)),
        "ungrouped": Deferred(lambda: parts.ungrouped or 0.0),
        "history": Deferred(lambda: figures.history_of(parts, parts.pos_label, beta)),
        "tumbling": Deferred(lambda: _latest_period(parts, report.events, first)),
        "_charts": Deferred(charts),
        "_measures": Deferred(measures),
        "warnings": warnings.added(
            report,
            lambda: warnings.about_labels(parts, overall.get(), ranked.get(), report.events),
        ),
    }


def _latest_period(parts: Parts, events: int, first: int | None) -> LatestPeriod | None:
    window, tally = parts.window, parts.tallies[0]
    if not isinstance(window, Tumbling) or not events:
        return None
    start, end = map(as_datetime, window._in_view(clock := read.clock(tally)))
    kept = sum(int(dump.records["n"].sum()) for dump in read.kept(tally).dumps())
    # Events of weight 0 are in no cell, so the time of the first event has to confirm it.
    dropped = kept < events and (first is None or first < window._kept_from(clock))
    return LatestPeriod(start=start, end=end, older_dropped=dropped)


def period_seconds(window: Window | None) -> float | None:
    """The length of the window's periods, if it has any."""
    if isinstance(window, Sliding):
        return window.step
    return window.size if isinstance(window, Tumbling) else None
