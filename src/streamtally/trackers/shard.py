"""The trackers of one set of events: of a log, a partition, a process, or any sum of those."""

from __future__ import annotations

import copy
import time
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Self, TypeVar, cast

from streamtally._errors import InputError, MergeError
from streamtally.events import labels, prepare, screen, spare_scores
from streamtally.events.batch import Batch
from streamtally.events.decisions import CLASSES, Decisions
from streamtally.events.join_counts import JoinCounts
from streamtally.events.limits import CAP_EVERY
from streamtally.events.prepare import Doubt, Events, Seen
from streamtally.events.skips import REASONS, Skips
from streamtally.report import Caution, Report
from streamtally.spec import Spec
from streamtally.tallies import read
from streamtally.trackers import cap, format1
from streamtally.trackers.alerts.tracker import AlertTracker
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.coverage import CoverageTracker
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.registry import HOURLY, TRACKERS
from streamtally.trackers.sections import warnings
from streamtally.trackers.selection import SelectionTracker
from streamtally.trackers.span import SpanTracker
from streamtally.trackers.tracker import K, Tracker
from streamtally.windows import Sliding

R = TypeVar("R", bound=Report)

_ANY_TIME_WINDOW = Sliding("1d")


class Shard:
    """An `update` or a `merge` that raises has changed nothing. It is for one thread at a time."""

    quiet = False  # no event has come for so long that alerts read "no data"

    def __init__(self, spec: Spec) -> None:
        self.events, self.skips, self.seen = 0, Skips(), Seen()
        self._trackers: dict[type[Tracker], Tracker] = {}
        self.adopt(spec)

    def adopt(self, spec: Spec) -> Self:
        """Goes on under `spec`, which must count as this shard has, with the trackers it wants."""
        self.spec = spec
        for kind in TRACKERS:
            self.put(kind, kind.resumed(self))
        return self

    def get(self, kind: type[K]) -> K | None:
        return cast(K | None, self._trackers.get(kind))

    def put(self, kind: type[K], tracker: K | None) -> None:
        trackers = self._trackers | {kind: tracker}
        self._trackers = {each: own for each in TRACKERS if (own := trackers.get(each))}

    @property
    def counts(self) -> CountTracker:
        return CountTracker.of(self)

    @property
    def rows(self) -> int:
        """Grows with every row that is accepted, also one that is unlabelled or not asked for."""
        coverage = self.get(CoverageTracker)
        selecting = self.get(SelectionTracker)
        passed_over = selecting.passed_over if selecting else 0
        return (
            self.events + (coverage.arrived if coverage else 0) + passed_over + self.skips.ignored
        )

    @property
    def join_counts(self) -> JoinCounts | None:
        coverage = self.get(CoverageTracker)
        return None if coverage is None else coverage.join

    @property
    def blank(self) -> bool:
        return not (self.rows or self.skips)

    # Counting.

    def update(self, batch: Batch, doubt: Doubt, decisions: Decisions) -> None:
        """Counts the rows of a batch, and skips by reason those that a tally would refuse."""
        selecting = self.get(SelectionTracker)
        with selecting.undone_on_error() if selecting else nullcontext():
            self._update(batch, doubt, decisions)

    def _update(self, batch: Batch, doubt: Doubt, decisions: Decisions) -> None:
        skips, coverage = Skips().merge(batch.skipped), self.get(CoverageTracker)
        events, seen, expected = None, self.seen, None
        selecting, times = self.get(SelectionTracker), batch.time
        batch = selecting.rows(batch) if selecting else batch
        # A join has kept these labels, or their predictions would have taken `unlabelled_as`.
        joined = batch.assumed is not None
        ignored = screen.ignored_rows(batch, self.spec.ignore) if joined else None
        batch = screen.screen_ignored(batch, self.spec.ignore, skips)
        batch, seen = self._settle_scores(batch, skips, doubt)
        if coverage is not None and (batch.y_true is None or coverage.join is None):
            batch = self._usable(batch, self.spec, skips)
            if len(batch):
                expected = prepare.prepare_unlabelled(batch, self.spec, coverage.estimating)
            batch = batch if batch.y_true is None else prepare.with_labels(batch)
        if len(batch) and batch.y_true is not None:
            self._check_like_earlier(batch)
            if batch.class_scores is not None:
                decisions.decide(CLASSES, self.counts.scored_classes)
            events, seen = prepare.prepare(batch, self.spec, seen, skips, doubt, decisions)
        if self.spec.strict:
            skips.refuse()
        of_any_time = events
        if selecting:
            SpanTracker.of(self).note(times)
            events = events and selecting.events(events)
            expected = expected and selecting.events(expected, labelled=False)
        if events:
            # A join gives its events to the alerts itself, once they are due.
            later = None if events.assumed is None else self.get(AlertTracker)
            for tracker in self._trackers.values():
                if tracker is not later:
                    tracker.update(events)
            self.events += len(events)
            if (
                self.spec.by
                and self.events // CAP_EVERY != (self.events - len(events)) // CAP_EVERY
            ):
                cap.enforce([self.counts])
        if of_any_time:
            for tracker in self._trackers.values():
                tracker.remember(of_any_time)
        if coverage and ignored:
            settled = prepare.prepare_unlabelled(ignored, self.spec, False)
            coverage.ignore(selecting.events(settled, labelled=False) if selecting else settled)
        self.seen = seen
        self.skips.merge(skips)
        if expected:  # Last, or its clock would make the batch's first events too old.
            self._expect(expected)

    def _settle_scores(self, batch: Batch, skips: Skips, doubt: Doubt) -> tuple[Batch, Seen]:
        if doubt is Doubt.STOP or not self.rows:
            screen.check_threshold(batch, self.spec.scale, self.spec.threshold)
        return spare_scores.settle(batch, self.spec, self.seen, skips)

    def _check_like_earlier(self, batch: Batch) -> None:
        by_default = batch.y_pred is None
        if (
            self.spec.threshold is None
            and self.events
            and by_default != self.seen.default_threshold
        ):
            raise InputError(
                "Some inputs have predictions and others only scores. Pass `threshold` to make "
                "every prediction from its score."
            )

    def _expect(self, predictions: Events) -> None:
        for tracker in self._trackers.values():
            tracker.expect(predictions)
        self.set_clock(self.clock)

    @staticmethod
    def _usable(batch: Batch, spec: Spec, skips: Skips) -> Batch:
        batch = screen.screen_times(batch, spec.window, time.time(), skips)
        return screen.screen_scores(screen.screen_weights(batch, skips), spec.scale, skips)

    def screen_for_join(self, batch: Batch, of_labels: bool, live: bool) -> Batch:
        """The rows of one side that can be counted once joined. The others are skipped now."""
        spec, skips = self.spec, Skips().merge(batch.skipped)
        if live and spec.window is None:  # A time far ahead would expire all that is pending.
            spec = spec.with_window(_ANY_TIME_WINDOW)
        batch, self.seen = self._settle_scores(batch, skips, Doubt.GO_ON if live else Doubt.STOP)
        needs_scores = spec.reference is not None or prepare.predicts_from_scores(batch, spec)
        if batch.score is not None and spec.pos_label is None and not needs_scores:
            self.seen = self.seen.with_labels_of(batch, batch.y_pred)
            if not self.seen.binary:  # The scores will be left out, so they must cost no row.
                self.seen, batch = replace(self.seen, had_scores=True), replace(batch, score=None)
        batch = self._usable(replace(batch, skipped=Skips()), spec, skips)
        if spec.strict:
            skips.refuse()
        self.skips.merge(skips)
        if of_labels and skips and (counts := self.join_counts):
            counts.skipped_labels += skips.total
            example = next(map(str, skips.examples.values()), "")
            counts.skipped_label = counts.skipped_label or example
        return batch

    # The clock of a time window.

    @property
    def clock(self) -> int:
        return max(read.clock(t) for each in self._trackers.values() for t in each.windowed())

    def set_clock(self, nanos: int) -> None:
        for tracker in self._trackers.values():
            for tally in tracker.windowed():
                read.set_clock(tally, nanos)

    def advance_to_now(self) -> None:
        """For a copy that is about to be shown."""
        if alerts := self.get(AlertTracker):
            alerts.fix_dormant(self)
        self.set_clock(time.time_ns())

    # Merging.

    def merge(self, other: Shard, *, atomic: bool = True) -> Self:
        """Adds `other`, whose events count as the later ones, and which is unchanged.

        Unless `atomic`, it spares a copy of its counts, and must be thrown away if this raises.
        """
        mine, theirs = self._in_force(other), other._in_force(self)
        if difference := mine.difference(theirs):
            raise MergeError(
                "Cannot merge: {} {} against {}. Count every part with the same options.".format(
                    *difference
                )
            )
        seen = self.seen + other.seen
        if mine.threshold is not None and not seen.binary:
            raise MergeError(labels.which_positive(seen.first_labels))
        merged: dict[type[Tracker], Tracker | None] = {}
        if atomic:
            merged[CountTracker] = CountTracker.merged(self, other)
        merged |= {kind: kind.merged(self, other) for kind in TRACKERS if kind is not CountTracker}
        if not atomic:  # Last, since the others may read the counts as they were.
            merged[CountTracker] = self.counts.with_counts_of(self, other)
        self._trackers = {kind: own for kind in TRACKERS if (own := merged[kind])}
        if self.spec.threshold is None and other.spec.threshold is not None:
            self.spec = replace(self.spec, threshold=other.spec.threshold)
        self.events, self.seen = self.events + other.events, seen
        self.skips.merge(other.skips)
        return self

    def _in_force(self, other: Shard) -> Spec:
        """The spec with the threshold in force. A shard with no events takes that of `other`."""
        source = other if not self.events and self.spec.threshold is None else self
        return replace(self.spec, threshold=source.seen.threshold(source.spec))

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.skips, twin._trackers = Skips().merge(self.skips), copy.deepcopy(self._trackers)
        return twin

    def without_group_scores(self) -> Self:
        """A copy without the largest of its tallies. It must have the groups' predictions too."""
        view = object.__new__(type(self))
        vars(view).update(vars(self))
        view.put(CountTracker, counts := copy.copy(self.counts))
        counts.tallies = {n: tally for n, tally in counts.tallies.items() if n != "group_scores"}
        return copy.copy(view)

    def successor(self, spec: Spec) -> Shard:
        """An empty shard for the events that follow these, whose alerts go on from these ones."""
        later = Shard(spec if spec.for_growth else replace(spec, for_growth=bool(spec.alert)))
        if alerts := copy.deepcopy(self.get(AlertTracker)):
            alerts.follows = alerts.detectors[0].events
            later.put(AlertTracker, alerts)
        return later

    def leave_store(self) -> Self:
        """For a copy that goes on alone. The periods so far stay behind, in the store."""
        history = self.get(HistoryTracker)
        if self.spec.history == "store" or (history and history.layout is None):
            self.spec = replace(self.spec, history="memory" if self.spec.time else "none")
            self.put(HistoryTracker, None)
            self.put(HistoryTracker, HistoryTracker.resumed(self))
            for kind in HOURLY:
                self.put(kind, kind.resumed(self))
        return self

    # Saving and reporting.

    def to_bytes(self, **more_notes: Any) -> bytes:
        """The saved form, from which `from_bytes` goes on exactly as this shard would."""
        parts = [tracker.save() for tracker in self._trackers.values()]
        return format1.write(self, parts, more_notes)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """A saved shard, or a shard round one tally that the library saved."""
        found = format1.read_file(data)
        shard = object.__new__(cls)
        shard.spec, shard.events, shard.skips, shard.seen, saved = found
        loaded = {kind: kind.load(shard.spec, saved) for kind in TRACKERS}
        shard._trackers = {kind: tracker for kind, tracker in loaded.items() if tracker}
        return shard

    def __reduce__(self) -> tuple[Any, ...]:
        return Shard.from_bytes, (self.to_bytes(),)

    def left_out(self) -> tuple[Caution, ...]:
        """The warnings about what was not counted, which cost nothing to work out."""
        seen = self.seen
        dropped = seen.had_scores and not seen.has_scores
        explained = spare_scores.UNUSABLE in self.skips.cautions
        lost = [warnings.scores_left_out(seen.binary)] if dropped and not explained else []
        if coverage := self.get(CoverageTracker):
            lost += coverage.left_out()
        if self.spec.labelled_as is not None and self.spec.unlabelled_as is None:
            lost.append(warnings.ONE_TRUTH)
        return *warnings.about_skips(self.skips), *warnings.about_lookalikes(seen.lookalikes), *lost

    def report(self, start: R) -> R:
        """`start` with every section. They are worked out when read, so leave the shard be."""
        coverage = self.get(CoverageTracker)
        # Without a join, a labelled row is among both the events and the predictions.
        accepted = self.rows - (self.events if coverage and coverage.join is None else 0)
        report = start._replace(
            events=self.events,
            skipped=dict(self.skips.counts),
            skipped_share=self.skips.total / max(self.skips.total + accepted, 1),
            ignored=self.skips.ignored,
            _skip_reasons=tuple(REASONS),
            beta=self.spec.beta,
            zone=self.spec.zone,
            _left_out=(left_out := self.left_out()),
            warnings=(*start.warnings, *left_out),
        )
        for tracker in self._trackers.values():
            fields = tracker.section(self, report)
            extra = {name: fields.pop(name) for name in list(fields) if name not in vars(report)}
            report = report._replace(**fields, _extra={**report._extra, **extra})
        return report
