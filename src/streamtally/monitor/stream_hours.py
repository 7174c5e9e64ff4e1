"""Writes what the hourly trackers have counted to a stream's history, and reads it back."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamtally.events.calendar import DAY
from streamtally.store.periods import PeriodRows
from streamtally.trackers.history.layout import DAYS, HOURS, Layout
from streamtally.trackers.hourly import C, Hourly, LazySum
from streamtally.trackers.registry import HOURLY


def add(table: PeriodRows, layout: Layout, part: int, era: int, tracker: Hourly[Any]) -> None:
    """Each hour goes into its own row and its day's, so that ageing only deletes rows."""
    hours, kind = tracker.hours.whole(), tracker.kind
    days = hours.at(layout.calendar.floor(DAY, hours.start))
    for level, own, horizon in zip(tracker.levels, (hours, days), (HOURS, DAYS), strict=True):
        order = np.argsort(own.start, kind="stable")
        starts, firsts = np.unique(own.start[order], return_index=True)
        periods = {
            start: [own.take(cells)]
            for start, cells in zip(starts.tolist(), np.split(order, firsts[1:]), strict=False)
            if start >= layout.horizon(horizon)
        }
        for start, data in table.of_partition(level, list(periods), part, era).items():
            periods[start].insert(0, kind.from_bytes(bytes(data)))
        rows = [(start, kind.combined(parts).to_bytes()) for start, parts in periods.items()]
        table.put(level, part, era, rows)


def drop_aged(table: PeriodRows, layout: Layout) -> None:
    for kind in HOURLY:
        for level, horizon in zip(kind.levels, (HOURS, DAYS), strict=True):
            table.drop_before(level, layout.horizon(horizon))


def between(table: PeriodRows, layout: Layout, tracker: Hourly[C], first: int, end: int) -> C:
    """The counts of the hours that begin in these minutes, from whole days where it can."""
    start, after = layout.calendar.around(DAY, first)
    days = first if start == first else after, layout.calendar.around(DAY, end)[0]
    hours, runs = tracker.levels[0], [(tracker.levels[0], first, end)]
    if days[0] < days[1]:
        runs = [(hours, first, days[0]), (tracker.levels[1], *days), (hours, days[1], end)]
    total, found = LazySum(tracker.kind), [row for run in runs for row in table.between(*run)]
    for _, _, data in sorted(found, key=lambda row: row[1]):  # The latest era has the last word.
        total.add(tracker.kind.from_bytes(bytes(data)).at(0))
    return total.whole()
