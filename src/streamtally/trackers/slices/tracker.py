"""The tracker of the counts that `explain` searches."""

from __future__ import annotations

import math
from collections.abc import Iterator

from streamtally._core import Ints
from streamtally._errors import show
from streamtally.events.calendar import DAY_MINUTES, HOUR, MINUTE_NANOS, calendar_of
from streamtally.events.prepare import Events
from streamtally.events.question import Filter
from streamtally.report import Caution, Deferred, Report
from streamtally.spec import Spec
from streamtally.trackers import outcomes
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.hourly import Hourly
from streamtally.trackers.sections import warnings
from streamtally.trackers.slices.tables import DROPPED, MAX_CELLS, MAX_VALUES, Column, Tables
from streamtally.trackers.span import NO_TIME, latest_credible, nanos_of
from streamtally.trackers.tracker import Peers, Section


class SliceTracker(Hourly[Tables]):
    name, levels, kind = "slices", (4, 5), Tables
    _counted: tuple[Events, Tables] | None = None  # by hour, from `update` for `remember`

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return bool(spec.explain)

    def count(self, events: Events, starts: Ints, lasting: bool) -> Tables:
        order = min([2 if lasting else 3, *(part.order for part in self.view.parts[:1])])
        like = Tables(order=order, positive=outcomes.positive_of(self.spec))
        outcome = outcomes.of_events(events, self.spec)
        return Tables.count(events.details, outcome, events.weight, starts, like)

    def update(self, events: Events) -> None:
        """With a store and no window, the view and the history can share one count."""
        if (hours := self._shared_hours(events)) is None:
            super().update(events)
        else:
            self._counted = events, self.count(events, hours, True)
            self.view.add(self._counted[1].at(0))

    def remember(self, events: Events) -> None:
        counted, self._counted = self._counted, None
        if counted is not None and counted[0] is events:
            self.hours.add(counted[1])
        else:
            super().remember(events)

    def _shared_hours(self, events: Events) -> Ints | None:
        """Each event's hour, if all go into the history and span at most a day. Otherwise None."""
        spec = self.spec
        keeps_both = self.in_store and self.wanted(spec) and HistoryTracker.wanted(spec)
        if not keeps_both or spec.window is not None or events.time is None:
            return None
        nanos = nanos_of(events.time)
        first, last = int(nanos.min()), int(nanos.max())
        if first == NO_TIME or last > min(latest_credible(), first + DAY_MINUTES * MINUTE_NANOS):
            return None
        return calendar_of(spec.zone).floor(HOUR, nanos // MINUTE_NANOS)

    def tables(self, peers: Peers) -> Tables:
        """Those in view: of the columns that are asked for, or else of all that were counted."""
        tables = self.in_view(peers)
        return tables.over(peers.spec.explain or tables.names, 3)

    def section(self, peers: Peers, report: Report) -> Section:
        tables = Deferred(lambda: self.tables(peers))

        def slices() -> object:
            from streamtally.trackers.slices import bad

            return bad.slices(tables.get(), metric_of(peers.spec.metric, report, tables.get()))

        def searched() -> object:
            return tuple(c.name for c in tables.get().columns if c.values not in ([], [None]))

        return {
            "_explained": Deferred(searched),
            "slices": Deferred(slices),
            "warnings": warnings.added(
                report, lambda: _cautions(tables.get(), report, peers.spec, self.narrowed or {})
            ),
        }


def metric_of(asked: str | None, report: Report, tables: Tables) -> str:
    """Accuracy, unless the tables were counted for the report's positive label."""
    fits = report.pos_label is not None and str(report.pos_label) == tables.positive
    return (asked or "f1") if fits else "accuracy"


def _left_out(column: Column, where: Filter) -> str | None:
    """Why no slice is on this column, if that needs a warning."""
    if column.form == DROPPED:
        return f"has over {MAX_VALUES:,} values, so no slice is on it. Give a coarser column."
    if column.name in where:
        if len(where[column.name]) > 1:  # With one value, there is no slice to miss.
            return "is taken by `where`, so no slice is on it. Filter the log instead."
    elif not column.values:
        return "was not counted, so no slice is on it. Give it when the events are counted."
    elif column.values == [None]:
        return "is missing from every event in view, so no slice is on it. Check its name."
    return None


def _cautions(tables: Tables, report: Report, spec: Spec, where: Filter) -> Iterator[Caution]:
    for column in tables.columns if tables.weight else ():
        if text := _left_out(column, where):
            yield Caution(f"`explain` {show(column.name)} {text}", f"explain:{column.name}")
    if not math.isclose(tables.weight, total := report.overall.total, rel_tol=1e-9):
        yield Caution(
            f"The slices cover {tables.weight:,.0f} events, and the figures {total:,.0f}. They "
            "have only what was counted with `explain`, and a history keeps them by the hour.",
            "explain_covers",
        )
    if len(tables.cell) and tables.order == 1 and len(tables.columns) > 1 and not where:
        text = f"Pairs of `explain` columns make over {MAX_CELLS:,} cells, so slices are on one."
        yield Caution(text, "explain_cells")
    if tables.weight and report.pos_label is not None and str(report.pos_label) != tables.positive:
        text = "The slices were counted under another positive label, so they are of accuracy."
        yield Caution(text, "explain_label")
    if spec.unit:
        text = "Slices take events for independent, so a burst from one `unit` may be named as one."
        yield Caution(text, "explain_unit")
