"""The counts of a range of time, put together from the periods that a history keeps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from streamtally._errors import InputError
from streamtally.events.calendar import MINUTE, MINUTE_NANOS, as_time, calendar_of
from streamtally.events.question import Filter
from streamtally.events.selection import Selection
from streamtally.report import Caution
from streamtally.report.record import iso
from streamtally.tallies.state import Key
from streamtally.trackers.history import holes
from streamtally.trackers.history.cells import (
    CLASS_SCORES,
    COUNTS,
    GROUP_CLASS_SCORES,
    GROUP_SCORES,
    MAX_CELLS,
    SCORES,
    UNGROUPED,
    Cells,
    Pile,
    packed,
)
from streamtally.trackers.history.holes import Holes
from streamtally.trackers.history.layout import Layout
from streamtally.trackers.history.rows import Terms
from streamtally.trackers.span import NO_TIME

MAX_PERIODS = 200_000
Run = tuple[int, int, int]  # a level, and the minutes [first, end)


class Row(NamedTuple):
    cells: Cells
    terms: Terms
    era: int = 0


@dataclass(frozen=True)
class History:
    """`first` and `last` are the times of its first and its latest event, in nanoseconds."""

    layout: Layout
    holes: Holes
    first: int | None
    last: int | None
    rows: Callable[[Sequence[Run]], Iterable[Row]]
    # Reads an hourly tracker's counts between two minutes. None if the tracker has them itself.
    hours: Callable[[Any, int, int], Any] | None = None


class Period(NamedTuple):
    """In minutes. A `partial` one is cut by an end of the range."""

    start: int
    end: int
    partial: bool = False


@dataclass
class Found:
    """The counts of [since, until), in nanoseconds."""

    since: int | None = None
    until: int | None = None
    total: Cells = field(default_factory=Cells)
    periods: Sequence[Period] = ()
    by_period: Cells = field(default_factory=Cells)  # each at the start of one of `periods`
    inexact: list[Caution] = field(default_factory=list)  # why it is not just what was asked
    coarse: bool = False  # whether the scores of the whole are in the few bins of its groups
    eras: set[int] = field(default_factory=set)
    keys: dict[Key, None] = field(default_factory=dict)  # some, also of those filtered out


def open_ends(asked: Selection, first: int | None, last: int | None) -> tuple[int, int] | None:
    """The range with its open ends at the periods of the first and the latest event, if it can."""
    calendar, step = calendar_of(asked.zone), asked.every or MINUTE
    since, until = asked.since, asked.until
    if since is None and first is not None:
        since = calendar.around(step, first // MINUTE_NANOS)[0] * MINUTE_NANOS
    if until is None and last is not None:
        until = calendar.around(step, last // MINUTE_NANOS)[1] * MINUTE_NANOS
    return None if since is None or until is None or since >= until else (since, until)


def calendar_periods(asked: Selection, since: int, until: int) -> list[Period]:
    if asked.every is None:
        return []
    ends = since // MINUTE_NANOS, -(-until // MINUTE_NANOS)
    every = list(islice(calendar_of(asked.zone).periods(asked.every, *ends), MAX_PERIODS + 1))
    if len(every) > MAX_PERIODS:
        raise InputError(
            f"`every` {asked.every} makes over {MAX_PERIODS:,} periods of "
            f"{in_words(asked.zone, *ends)}. Give a longer `every`, or a shorter range with "
            "`since` and `until`."
        )
    return [Period(a, b, a * MINUTE_NANOS < since or until < b * MINUTE_NANOS) for a, b in every]


def find(
    history: History,
    asked: Selection,
    terms: Terms,
    zone: str,
    what: str = "range",
    taken: Found | None = None,
) -> Found:
    """The smallest range of whole periods that holds the one asked.

    Warnings call it `what`, and give times in `zone`. A period that it would share with the range
    `taken`, at one of its ends, is left to that one.
    """
    layout, found = history.layout, Found(asked.since, asked.until)
    lowest, highest = (NO_TIME if asked.since is None else asked.since), asked.until or 2**63
    found.inexact += holes.within(history.holes, lowest, highest, what)
    if (future := history.holes.get(holes.FUTURE)) and (history.last or 0) < future.first < highest:
        asked = asked.replace(until=None)  # The range that is named then ends before that event.
    if (ends := open_ends(asked, history.first, history.last)) is None:
        return found
    if ends[0] < (kept := layout.days_from * MINUTE_NANOS) and (history.first or 0) < kept:
        oldest = in_words(zone, layout.days_from)
        text = f"Before {oldest} the {what} is past the `retention`, and left out."
        found.inexact.append(Caution(text, f"retention:{what}"))
        if ends[1] <= kept:
            return found
        ends = kept, ends[1]
    wanted = calendar_periods(asked, *ends)
    cuts = _cuts(layout, asked, wanted, ends, history)
    if taken is not None:
        cuts = _apart(layout, cuts, taken)
    found.since, found.until = cuts[0] * MINUTE_NANOS, cuts[-1] * MINUTE_NANOS
    if not wanted:  # No event lies beyond an open end, so a longer period there widens nothing.
        found.since = ends[0] if asked.since is None else found.since
        found.until = ends[1] if asked.until is None else found.until
    if (found.since, found.until) != ends:
        named = in_words(zone, found.since // MINUTE_NANOS, found.until // MINUTE_NANOS)
        text = f"The {what} is {named}: the history keeps only whole periods."
        found.inexact.append(Caution(text, f"widened:{what}"))
    if wanted:
        found.periods = _periods(wanted, cuts, ends)
        if [period[:2] for period in found.periods] != [period[:2] for period in wanted]:
            text = (
                f"Not every period fits `every` {asked.every} in {asked.zone}. There the history "
                f"keeps hours and days of {layout.zone}, so go by each period's start and end."
            )
            found.inexact.append(Caution(text, "whole_periods"))
    _read(found, history.rows(_runs(layout, cuts)), terms, asked.where, what)
    return found


def _cuts(
    layout: Layout, asked: Selection, wanted: list[Period], ends: tuple[int, int], history: History
) -> list[int]:
    """Where the range and its periods begin and end, at ends of the periods that are kept."""

    def nearest(minute: int) -> int:
        start, end = layout.period(minute)
        return start if minute - start <= end - minute else end

    first, last = ends[0] // MINUTE_NANOS, (ends[1] - 1) // MINUTE_NANOS
    inner = [p.start for p in wanted if p.start >= first] + [p.end for p in wanted[-1:]]
    inner = [nearest(minute) for minute in inner if minute <= last + 1]
    if asked.since is None and history.first is not None:  # An open end need only hold the events.
        first = max(first, history.first // MINUTE_NANOS) if inner else first
    if asked.until is None and history.last is not None:
        last = min(last, history.last // MINUTE_NANOS) if inner else last
    start, end = layout.period(first)[0], layout.period(last)[1]
    return sorted({min([start, *inner]), *inner, max([end, *inner])})


def _apart(layout: Layout, cuts: list[int], taken: Found) -> list[int]:
    first, end = cuts[0], cuts[-1]
    if (start := layout.period(end - 1)[0]) * MINUTE_NANOS == taken.since and first < start:
        return [first, start]
    if (after := layout.period(first)[1]) * MINUTE_NANOS == taken.until and after < end:
        return [after, end]
    return cuts


def _periods(wanted: list[Period], cuts: list[int], ends: tuple[int, int]) -> list[Period]:
    periods = [Period(*pair) for pair in pairwise(cuts)]
    # One that an end of the range cuts keeps the calendar's name for it.
    if wanted[0].start < cuts[0] and periods[0].end <= wanted[0].end:
        periods[0] = periods[0]._replace(start=wanted[0].start, partial=True)
    if cuts[-1] < wanted[-1].end and wanted[-1].start <= periods[-1].start:
        periods[-1] = periods[-1]._replace(end=wanted[-1].end, partial=True)
    return periods


def _runs(layout: Layout, cuts: list[int]) -> list[Run]:
    by_level: dict[int, list[Run]] = defaultdict(list)
    for period in pairwise(cuts):
        for level, first, end in layout.cover(*period):
            runs = by_level[level]
            runs.append((level, runs.pop()[1] if runs and runs[-1][2] == first else first, end))
    return [run for runs in by_level.values() for run in runs]


def _read(found: Found, rows: Iterable[Row], terms: Terms, where: Filter, what: str) -> None:
    total, by_period, unknown = Pile(), Pile(), 0
    starts = np.array([period.start for period in found.periods], np.int64)
    for row in rows:
        cells = _in_terms(row.cells, row.terms, terms)
        if where:
            if len(found.keys) < 1000:
                found.keys |= dict.fromkeys(cells.trimmed().keys)
            unknown += cells.take(cells.group == 0).events()
            cells = _filtered(cells, terms.by, where)
        if len(cells):
            found.eras.add(row.era)
        total.add(cells.at(0))
        if len(starts):
            cells = cells.of_kind(*UNGROUPED)
            by_period.add(cells.at(starts[starts.searchsorted(cells.start, "right") - 1]))
            if by_period.size > 2 * MAX_CELLS:
                by_period = Pile([by_period.cells().within(MAX_CELLS)])
    found.total, found.by_period = total.cells(), by_period.cells()
    found.coarse = bool(where)
    if unknown:
        text = (
            f"{unknown:,} events of the {what} are in no group, so `where` leaves them out: they "
            "came past the limit on groups, or under another `by`."
        )
        found.inexact.append(Caution(text, f"unfiltered:{what}"))


def _in_terms(cells: Cells, then: Terms, now: Terms) -> Cells:
    """Cells that were counted under earlier settings, as far as they still mean the same."""
    if (then.scale, then.positive) != (now.scale, now.positive):
        cells = cells.of_kind(*COUNTS)
    if then.by == now.by:
        return cells
    if not now.by or not set(now.by) <= set(then.by):
        return cells.of_kind(*UNGROUPED).with_groups(np.zeros(len(cells.keys) + 1, np.int64), ())
    places = [then.by.index(name) for name in now.by]
    return replace(cells, keys=[tuple(key[at] for at in places) for key in cells.keys])


def passes(by: Sequence[str], where: Filter) -> Callable[[Key], bool]:
    wanted = [(by.index(name), values) for name, values in where.items()]
    return lambda key: all(key[at] in values for at, values in wanted)


def _filtered(cells: Cells, by: Sequence[str], where: Filter) -> Cells:
    """The groups that pass. Their scores together stand for those of the whole."""
    cells = cells.take(np.array([False, *map(passes(by, where), cells.keys)])[cells.group])
    scores = cells.of_kind(GROUP_SCORES, GROUP_CLASS_SCORES)
    kind = np.where(scores.kind == GROUP_SCORES, SCORES, CLASS_SCORES)
    both = cells, replace(scores, cell=packed(kind, 0, scores.truth, scores.other))
    start, cell, sums = (np.concatenate([getattr(c, n) for c in both]) for n in _COLUMNS)
    return Cells(start, cell, sums, cells.labels, cells.keys)


_COLUMNS = ("start", "cell", "sums")


def in_memory(cells: Cells, terms: Terms) -> Callable[[Sequence[Run]], Iterator[Row]]:
    """The `rows` of a history that has each event once, in the shortest period that it keeps."""

    def rows(runs: Sequence[Run]) -> Iterator[Row]:
        first, end = min(run[1] for run in runs), max(run[2] for run in runs)
        yield Row(cells.take((first <= cells.start) & (cells.start < end)), terms)

    return rows


def in_words(zone: str, *minutes: int) -> str:
    clocks = calendar_of(zone).zone
    return " to ".join(iso(as_time(minute).astimezone(clocks)) for minute in minutes)
