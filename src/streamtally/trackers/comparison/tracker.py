"""The tracker of the events that both the champion and the challenger have predicted."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import msgspec
import numpy as np

from streamtally._core import Ints
from streamtally._errors import ClassLimitError, FormatError
from streamtally.events import labels
from streamtally.events.prepare import Events
from streamtally.report import Deferred, Report
from streamtally.spec import Spec
from streamtally.tallies import Paired, Tally, read
from streamtally.tallies.state import THIRDS, codes_in
from streamtally.trackers.comparison.cells import MAX_LABELS, NO_BUCKET, Cells, Contest, Source
from streamtally.trackers.comparison.waiting import Rows, Waiting
from streamtally.trackers.hourly import Hourly
from streamtally.trackers.sections import buckets, warnings
from streamtally.trackers.selection import in_range
from streamtally.trackers.span import nanos_of
from streamtally.trackers.tracker import Peers, Saved, Section
from streamtally.windows.periods import Periods

MOST_WAITING = 4_000_000  # rows
MOST_IN_CHECKPOINT = 50_000  # of each partition, since every checkpoint writes them all


class _Note(msgspec.Struct):
    contest: Contest
    waiting: tuple[bytes, bytes, int]


class ComparisonTracker(Hourly[Cells]):
    """Under `Last` and `Decay`, which have no periods, `recent` takes the place of the view."""

    name, levels, kind = "paired", (8, 9), Cells

    def __init__(self, spec: Spec, view: Iterable[Cells] = ()) -> None:
        super().__init__(spec, view)
        self.contest, self.waiting = Contest.of(spec), Waiting()
        self.recent: Paired | None = None
        self.unstored = 0  # pairs that a merge has made, and that no store has taken since

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return spec.challenger is not None

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        own = super().resumed(peers)
        if own and cls.wanted(peers.spec) and (contest := Contest.of(peers.spec)) != own.contest:
            own.contest, own.waiting, own.recent = contest, Waiting(), None
        return own

    def showing(self, spec: Spec, counts: Cells) -> Self:
        twin = super().showing(spec, counts)
        twin.contest = self.contest
        return twin

    def clear_view(self) -> None:
        super().clear_view()
        self.recent = None

    def hours_stored(self) -> None:
        super().hours_stored()
        self.unstored = 0

    # Counting.

    def count(self, events: Events, starts: Ints, lasting: bool) -> Cells:
        return Cells.rows(events, starts, self.spec).summed()

    def update(self, events: Events) -> None:
        if pairs := _with_challenger(events):
            self._show(pairs)

    def remember(self, events: Events) -> None:
        """Two models' rows are paired here, since one of them may lie outside the selection."""
        pairs = _with_challenger(events)
        if self.spec.champion is not None and events.id is not None:
            pairs = self._meet(Rows.of(events, self.spec), self._room())
        if pairs:
            super().remember(pairs)

    def _room(self, merging: bool = False) -> int:
        """A merge may be of many partitions, in which no row has met its partner yet."""
        if self.spec.state is None:
            return MOST_WAITING
        return MOST_IN_CHECKPOINT * (10 if merging else 1)

    def _meet(self, rows: Rows, most: int) -> Events | None:
        self.waiting, pairs = self.waiting.meet(rows, most)
        shown, asked = pairs, self.spec.selection
        if pairs and pairs.time is not None and asked and asked.has_range:
            shown = pairs.take(in_range(nanos_of(pairs.time), asked))
        if shown:
            self._show(shown)
        return pairs

    def _show(self, pairs: Events) -> None:
        window = self.spec.window
        if window is None or isinstance(window, Periods):
            super().update(pairs)
            return
        assert pairs.challenger is not None
        if self.recent is None:
            self.recent = Paired(window, max_classes=MAX_LABELS * 16)
        truth = buckets.marked(pairs.y_true, pairs.unit)
        one, other = map(buckets.marked, (pairs.y_pred, pairs.challenger))
        try:
            self.recent.update_many(truth, one, other, pairs.weight, pairs.time)
        except ClassLimitError:  # Only the first tracker may refuse events.
            self.recent = None

    def merge(self, other: Self) -> None:
        super().merge(other)
        if not self.wanted(self.spec):  # as when it was loaded
            self.contest = name, champion, threshold = other.contest
            self.spec = replace(
                self.spec, challenger=name, champion=champion, challenger_threshold=threshold
            )
        if other.contest != self.contest:
            return
        if other.recent is not None:
            self.recent = (self.recent or other.recent.clone()).merge(other.recent)
        self.unstored += other.unstored
        mine, theirs = self.waiting, other.waiting
        self.waiting = Waiting(mine.parts or theirs.parts, mine.dropped + theirs.dropped)
        if not (mine.parts and theirs.parts):
            return
        if pairs := self._meet(Rows.chain(theirs.parts), self._room(merging=True)):
            self.unstored += len(pairs)
            super().remember(pairs)

    def windowed(self) -> Iterable[Tally]:
        return () if self.recent is None else (self.recent,)

    # Saving and reporting.

    def save(self) -> Saved:
        saved = super().save()
        saved.notes["contest"] = _Note(self.contest, self.waiting.saved())
        if self.recent is not None:
            saved.tallies["paired"] = self.recent
        return saved

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        if (own := super().load(spec, saved)) is None:
            return None
        note = saved.note("contest", _Note, _Note(Contest(""), (b"", b"", 0)))
        own.contest = note.contest
        own.waiting, recent = Waiting.loaded(*note.waiting), saved.tallies.get("paired")
        if not isinstance(recent, Paired | None):
            raise FormatError("The saved comparison is damaged. Restore a copy.")
        own.recent = recent
        return own

    def in_view(self, peers: Peers) -> Cells:
        if self.recent is None:
            return super().in_view(peers)
        view = read.in_view(self.recent)
        records, names = view.main.records, list(map(str, view.labels))
        marks, plain = zip(*map(buckets.unmarked, names), strict=True) if names else ((), ())
        truth, *said = codes_in(records["key"], THIRDS)
        bucket = np.array([NO_BUCKET if mark is None else mark for mark in marks], np.int64)[truth]
        codes = np.column_stack([0 * truth, bucket, truth, *said]).astype(np.int32)
        sums = np.column_stack([records["n"], records["sums"]])
        return Cells.combined([Cells([Source(self.contest)], plain, 0 * truth, codes, sums)])

    def section(self, peers: Peers, report: Report) -> Section:
        from streamtally.trackers.comparison import section

        found = section.Found(
            self.contest, Deferred(lambda: self.in_view(peers)), self.waiting, report, peers
        )
        return {
            "comparison": Deferred(found.comparison),
            "warnings": warnings.added(report, found.cautions),
        }


def _with_challenger(events: Events) -> Events | None:
    """Those for which the challenger's column has a prediction."""
    if events.challenger is None:
        return None
    missing = labels.among(events.challenger, [None])
    return events.take(~missing) if missing.any() else events
