"""All that a run has counted."""

from __future__ import annotations

import copy
import time
from dataclasses import replace
from typing import Any, Self

import msgspec

from streamtally._errors import InputError, MergeError, show
from streamtally.monitor import coverage, increments, labels, stages
from streamtally.monitor.counting import DEFAULT_THRESHOLD, Counting, Label
from streamtally.monitor.coverage import ARRIVED, Coverage, JoinCounts
from streamtally.monitor.detector import Detector
from streamtally.monitor.estimator import Estimator
from streamtally.monitor.notes import Notes, interpret
from streamtally.monitor.screen import screen_scores, screen_times, screen_weights
from streamtally.monitor.trend import Trend
from streamtally.sources.batch import Batch, Skips
from streamtally.sources.ids import IdCheck
from streamtally.sources.limits import ID_ROWS
from streamtally.tallies import Confusion, Grouped, Scores, Tally, bundle
from streamtally.windows import Last, Sliding

_OF_SCORES = frozenset({"scores", "group_scores"})
_OF_GROUPS = frozenset({"groups", "group_scores"})


class Ledger:
    """Tallies of one set of events, by name, with an account of the rows that were skipped.

    Every tally covers every event. So the tallies of scores are given up once an event comes
    without a score, or with a label that leaves open which class the scores are for; `had_scores`
    tells whether anything was lost. Labels are ints until the first text label, then all strs.

    An `add` or `merge` that raises has changed nothing. A ledger is for one thread at a time.
    """

    def __init__(self, counting: Counting) -> None:
        self.counting = counting
        self.tallies = counting.tallies()
        self.events = 0
        self.skips = Skips()
        self.had_scores = False
        self.alerts: list[Detector] = []
        self.trend: Trend | None = None  # kept only for a page, and not saved
        self.coverage: Coverage | None = None  # kept where predictions may have no label
        self.estimator: Estimator | None = None  # not saved
        self._all_time: Tally | None = None
        self._ids = IdCheck()
        self._default_threshold = False
        self._text = isinstance(counting.pos_label, str)
        # Three labels are enough to tell that 1 is not the positive one.
        self._first_labels: set[Label] = set()

    @property
    def too_old(self) -> int:
        """The events that came too late for the window."""
        return self._first.too_old

    @property
    def threshold(self) -> float | None:
        """The threshold that makes the predictions, if the rows bring none of their own."""
        if self.counting.threshold is None and self._default_threshold:
            return DEFAULT_THRESHOLD if self.counting.scale == "probability" else None
        return self.counting.threshold

    @property
    def settings(self) -> Counting:
        """`counting`, with the threshold that is in force."""
        return replace(self.counting, threshold=self.threshold)

    @property
    def has_scores(self) -> bool:
        """Whether there are scores, and for every event."""
        return self.had_scores and not _OF_SCORES.isdisjoint(self.tallies)

    @property
    def binary(self) -> bool:
        """Whether the labels that came with scores leave no doubt which one is positive."""
        return labels.implies_one(self._first_labels)

    @property
    def only_scores(self) -> bool:
        """Whether no prediction has been counted, so that any threshold can still be chosen."""
        return _OF_SCORES.issuperset(self.tallies)

    @property
    def _first(self) -> Tally:
        return next(iter(self.tallies.values()))

    def add(self, batch: Batch) -> None:
        """Counts the rows of a batch, and skips by reason those that a tally would refuse.

        Under a time window, a batch without times happens now.
        """
        if self.coverage is None or self.coverage.join is not None:
            return self._add(batch)
        batch = self.screen(batch, live=False)
        self._add(stages.with_labels(batch))
        self.note(ARRIVED, batch)  # Last, or the clock would make the batch's first rows too old.

    def _add(self, batch: Batch) -> None:
        counting, now = self.counting, time.time()
        skips = Skips().merge(batch.skipped)
        batch = screen_weights(screen_times(batch, counting, now, skips), skips)
        if not len(batch):
            self.skips.merge(skips)
            return

        if self.events < ID_ROWS:
            self._ids.check(batch)
        threshold = self._threshold_for(batch)
        scored = batch.score is not None and not _OF_SCORES.isdisjoint(self.tallies)
        seen = self._first_labels
        if counting.pos_label is None and (scored or threshold is not None):
            seen = self._labels_with(batch, threshold is None)
            scored = scored and labels.implies_one(seen)
            if threshold is not None and not labels.implies_one(seen):
                raise InputError(_which_positive(seen))
        if scored or threshold is not None:
            batch = screen_scores(batch, counting, skips)

        if len(batch):
            kept = {k: tally for k, tally in self.tallies.items() if scored or k not in _OF_SCORES}
            self._count(kept, batch, threshold, now)
            self.events += len(batch)
            self.had_scores |= batch.score is not None
            self._default_threshold = threshold is not None and counting.threshold is None
        self._first_labels = seen
        self.skips.merge(skips)

    def screen(self, batch: Batch, live: bool) -> Batch:
        """The rows that can be counted once they have a label. The others are skipped now."""
        counting, skips = self.counting, self.skips.merge(batch.skipped)
        if live and counting.window is None:  # A time far ahead would expire all that is pending.
            counting = replace(counting, window=Sliding("1d"))
        batch = screen_times(replace(batch, skipped=Skips()), counting, time.time(), skips)
        return screen_scores(screen_weights(batch, skips), counting, skips)

    def cover(self, join: JoinCounts | None) -> Coverage:
        """Starts to keep the coverage: of a join, or of rows that may have no label."""
        counting = self.counting
        self.coverage = Coverage(counting.window, counting.scale, counting.by, join)
        return self.coverage

    def note(self, stage: str, batch: Batch) -> None:
        """Counts screened predictions in the coverage. They move the clock, labelled or not."""
        assert self.coverage is not None
        if len(batch):
            estimating = self.estimator is not None or self.coverage.join is None
            stages.note(self.coverage, self.counting, stage, batch, estimating)
            self._set_clock(self.coverage.tallies["coverage"]._store.clock)

    @property
    def rows(self) -> int:
        """Grows with every row that is accepted, also one that has no label yet."""
        if self.coverage is None:
            return self.events
        return self.events + self.coverage.arrived

    def _threshold_for(self, batch: Batch) -> float | None:
        if self.counting.threshold is not None:
            if batch.score is None:
                raise InputError("A threshold needs scores. Name their column with --score.")
            return self.counting.threshold
        if self.events and (batch.y_pred is None) != self._default_threshold:
            raise InputError(
                "Some inputs have predictions and others only scores. Pass --threshold to make "
                "every prediction from its score."
            )
        if batch.y_pred is not None:
            return None
        if self.counting.scale != "probability":
            raise InputError("Real-valued scores have no default threshold. Pass --threshold.")
        return DEFAULT_THRESHOLD

    def _labels_with(self, batch: Batch, predictions: bool) -> set[Label]:
        seen = self._first_labels
        for column in (batch.y_true, batch.y_pred) if predictions else (batch.y_true,):
            if column is not None and not seen.issuperset(column.values):
                seen = seen | labels.in_use(column, batch.weight)
        return _few(seen)

    def _count(
        self, tallies: dict[str, Tally], batch: Batch, threshold: float | None, now: float
    ) -> None:
        y_true, y_pred = batch.y_true, batch.y_pred
        assert y_true is not None
        if threshold is not None and batch.score is not None:
            clip = self.counting.scale == "probability" and not 0 < threshold <= 1
            score = batch.score.clip(0, 1) if clip else batch.score
            y_true, y_pred = labels.cut(y_true, score, threshold, self.counting.pos_label)
        assert y_pred is not None

        text = self._text
        if not text and any(labels.has_text(column, batch.weight) for column in (y_true, y_pred)):
            text, tallies = True, _as_text(tallies)
        y_true, y_pred = labels.typed(y_true, text), labels.typed(y_pred, text)

        t: Any = None if self.counting.window is None else batch.time
        if t is None and self.counting.timed:
            t = now
        # The rows have been screened, which leaves only the limit on classes to refuse them.
        # The first tally holds the most classes, so it refuses before any other has changed.
        for name, tally in tallies.items():
            keys = (batch.by,) if name in _OF_GROUPS else ()
            said = batch.score if name in _OF_SCORES else y_pred
            try:
                tally.update_many(*keys, y_true, said, w=batch.weight, t=t)
            except InputError as error:
                if "max_classes" not in str(error):
                    raise
                raise InputError(
                    f"There are over {tally._max_classes:,} classes. Check that --true and "
                    "--pred name columns of labels, not of ids or scores."
                ) from None
        self.tallies, self._text = tallies, text
        if self._all_time is not None:
            keys = (batch.by,) if self.counting.by else ()
            texts = labels.typed(y_true, True), labels.typed(y_pred, True)
            self._all_time.update_many(*keys, *texts, w=batch.weight)
        if self.trend is not None:
            self.trend.add(batch, y_true, y_pred)
        if self.alerts:
            increments.add_rows(self.alerts, batch, y_true, y_pred)

    def predictions(self) -> Tally:
        """The confusion in view, by group if there are groups, whichever tallies are kept."""
        name = next(
            n for n in ("groups", "confusion", "scores", "group_scores") if n in self.tallies
        )
        tally: Any = self.tallies[name]
        if name not in _OF_SCORES:
            return self.tallies[name]
        if self.threshold is None:
            raise InputError("Real-valued scores have no default threshold. Pass --threshold.")
        scores: Scores = tally if name == "scores" else tally.overall()
        return scores.at(self.threshold)

    def keep_all_time(self) -> None:
        """From now on counts with no window too, so that the growth of the counts can be told."""
        if self._all_time is None and self.counting.window is not None:
            each, by = Confusion(max_classes=2**20), self.counting.by
            self._all_time = Grouped(each, by) if by else each

    def all_time(self) -> Tally | None:
        """A confusion that only ever grows, if one is kept."""
        return self.predictions() if self.counting.window is None else self._all_time

    def merge(self, other: Ledger) -> Self:
        """Adds `other`, which is unchanged. The result has the tallies that both have."""
        mine, theirs = self.settings, other.settings
        if not self.events and self.counting.threshold is None:
            mine = replace(mine, threshold=theirs.threshold)
        if not other.events and other.counting.threshold is None:
            theirs = replace(theirs, threshold=mine.threshold)
        if difference := mine.difference(theirs):
            raise MergeError(
                "Cannot merge: {} {} against {}. Count every part with the same options.".format(
                    *difference
                )
            )
        names = [name for name in self.tallies if name in other.tallies]
        seen = _few(self._first_labels | other._first_labels)
        if not labels.implies_one(seen):
            if mine.threshold is not None:
                raise MergeError(_which_positive(seen))
            names = [name for name in names if name not in _OF_SCORES]
        if not names or (self.only_scores != other.only_scores and mine.threshold is None):
            raise MergeError("Cannot merge predictions with bare scores. Report them apart.")

        left, right = ({name: side.tallies[name] for name in names} for side in (self, other))
        if self._text != other._text:
            left, right = _as_text(left), _as_text(right)
        alerts = increments.merged_alerts(
            self.alerts, self.events, other.alerts, other.events, other.predictions
        )
        covered = _merged_coverage(self, other)
        try:
            self.tallies = {name: left[name] + right[name] for name in names}
        except MergeError as error:
            if not isinstance(mine.window, Last) or "snapshot" not in str(error):
                raise
            raise MergeError(
                "Cannot merge: without times, nothing tells which rows are the last. Count every "
                "part with --time, or give the logs to one report, in order."
            ) from None
        if self.counting.threshold is None:
            self.counting = replace(self.counting, threshold=other.counting.threshold)
        self.alerts, self.coverage = alerts, covered
        if other.events:  # Its events came in no known order, so the stretches start afresh.
            self.trend = self.trend and Trend(self.events + other.events)
        self.events += other.events
        self.skips.merge(other.skips)
        self.had_scores |= other.had_scores
        self._text |= other._text
        self._default_threshold |= other._default_threshold
        self._first_labels = seen
        return self

    def advance(self, t: Any = None) -> None:
        """Moves the clock of a time window forward to `t`, by default now."""
        t = time.time() if t is None else t
        self._first.advance(t)
        self.advance_with(self)

    def advance_with(self, other: Ledger) -> None:
        """Moves the clock of a time window forward to that of `other`."""
        self._set_clock(other._first._store.clock)

    def _set_clock(self, clock: int) -> None:
        if self.counting.timed:
            more = () if self.coverage is None else self.coverage.tallies.values()
            for tally in (*self.tallies.values(), *more):
                tally._store.advance(clock)

    def choose_threshold(self, threshold: float) -> None:
        """For a ledger that has counted no prediction, or has counted them at this threshold."""
        self.counting = replace(self.counting, threshold=threshold)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.tallies = {name: copy.copy(tally) for name, tally in self.tallies.items()}
        twin.skips, twin._ids = Skips().merge(self.skips), IdCheck()
        twin.alerts = [detector.copy() for detector in self.alerts]
        twin.trend, twin._all_time = copy.copy(self.trend), copy.copy(self._all_time)
        twin.coverage = copy.copy(self.coverage)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return Ledger.from_bytes, (self.to_bytes(),)

    def to_bytes(self) -> bytes:
        """The saved form, from which `from_bytes` goes on exactly as this ledger would."""
        notes = Notes(
            events=self.events,
            skipped=self.skips.counts,
            examples=self.skips.examples,
            unread=self.skips.unread,
            threshold=self.counting.threshold,
            default_threshold=self._default_threshold,
            scale=self.counting.scale,
            text=self._text,
            had_scores=self.had_scores,
            first_labels=sorted(self._first_labels, key=repr),
            alerts=[detector.save() for detector in self.alerts],
        )
        extra = {} if self._all_time is None else {"all_time": self._all_time}
        if self.coverage is not None:
            notes.join, notes.arrived = self.coverage.join, self.coverage.arrived
            extra |= self.coverage.tallies
        return bundle.pack(self.tallies | extra, msgspec.to_builtins(notes, builtin_types=[bytes]))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """A saved ledger, or a ledger round one saved Confusion, Scores or Grouped."""
        tallies, raw = bundle.unpack(data)
        all_time = tallies.pop("all_time", None)
        covering = {name: tallies.pop(name) for name in coverage.NAMES if name in tallies}
        counting, tallies, notes = interpret(tallies, raw)
        ledger = cls(counting)
        ledger._all_time = all_time
        if covering:
            ledger.cover(notes.join).restore(covering, notes.arrived)
        ledger.alerts = list(map(Detector.restore, notes.alerts))
        ledger.tallies = tallies
        ledger.events = notes.events
        ledger.skips = Skips(dict(notes.skipped), dict(notes.examples), dict(notes.unread))
        ledger.had_scores = notes.had_scores
        ledger._text = notes.text
        ledger._default_threshold = notes.default_threshold
        ledger._first_labels = set(notes.first_labels)
        return ledger


def _merged_coverage(one: Ledger, other: Ledger) -> Coverage | None:
    if one.coverage is not None and other.coverage is not None:
        return one.coverage + other.coverage
    if any(side.coverage is None and side.events for side in (one, other)) and (
        one.coverage or other.coverage
    ):
        raise MergeError(
            "Cannot merge: only one side was counted with --truth-from or --reference. "
            "Count every part with the same options."
        )
    return one.coverage or copy.copy(other.coverage)


def _as_text(tallies: dict[str, Tally]) -> dict[str, Tally]:
    """Copies, so that the originals stay as they are if the next step fails."""
    copies = {name: copy.copy(tally) for name, tally in tallies.items()}
    for tally in copies.values():
        tally._as_text()
    return copies


def _few(seen: set[Label]) -> set[Label]:
    return seen if len(seen) <= 3 else set(sorted(seen, key=repr)[:3])


def _which_positive(seen: set[Label]) -> str:
    named = ", ".join(sorted(map(show, seen)))
    return f"The labels include {named}. Say which one the scores are for with --pos-label."
