"""How the rows of a batch get into a run's tallies."""

from __future__ import annotations

import copy
import time
from dataclasses import replace
from typing import Any

from streamtally._errors import InputError, show
from streamtally.monitor import increments, labels, stages
from streamtally.monitor.counting import DEFAULT_THRESHOLD, Counting, Label
from streamtally.monitor.coverage import ARRIVED, Coverage, JoinCounts
from streamtally.monitor.detector import Detector
from streamtally.monitor.estimator import Estimator
from streamtally.monitor.screen import screen_scores, screen_times, screen_truths, screen_weights
from streamtally.monitor.trend import Trend
from streamtally.sources.batch import Batch, Skips
from streamtally.sources.ids import IdCheck
from streamtally.sources.limits import ID_ROWS
from streamtally.tallies import Confusion, Grouped, Scores, Tally
from streamtally.windows import Sliding

OF_SCORES = frozenset({"scores", "group_scores"})
_OF_GROUPS = frozenset({"groups", "group_scores"})


class Intake:
    """The half of a Ledger that counts: tallies of one set of events, and its skipped rows.

    Every tally covers every event. So the tallies of scores are given up once an event comes
    without a score, or with a label that leaves open which class the scores are for; `had_scores`
    tells whether anything was lost. Labels are ints until the first text label, then all strs.

    An `add` that raises has changed nothing. A ledger is for one thread at a time.
    """

    def __init__(self, counting: Counting) -> None:
        self.counting = counting
        self.tallies = counting.tallies()
        self.events = 0
        self.skips = Skips()
        self.had_scores = False
        # Of the positive label. A threshold pools the other labels, so no report could show them.
        self.lookalikes: set[Label] = set()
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
        return self.had_scores and not OF_SCORES.isdisjoint(self.tallies)

    @property
    def binary(self) -> bool:
        """Whether the labels that came with scores leave no doubt which one is positive."""
        return labels.implies_one(self._first_labels)

    @property
    def only_scores(self) -> bool:
        """Whether no prediction has been counted, so that any threshold can still be chosen."""
        return OF_SCORES.issuperset(self.tallies)

    @property
    def _first(self) -> Tally:
        return next(iter(self.tallies.values()))

    def add(self, batch: Batch, running: bool = False) -> None:
        """Counts the rows of a batch, and skips by reason those that a tally would refuse.

        Under a time window, a batch without times happens now. A `running` stream is read again
        after a restart, so there a stray label is skipped where it would otherwise be an error.
        """
        if running and self.counting.pos_label is None and self._is_cut(batch):
            batch = screen_truths(batch, self._first_labels, self.events, self.skips)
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
        scored = batch.score is not None and not OF_SCORES.isdisjoint(self.tallies)
        seen = self._first_labels
        if counting.pos_label is None and (scored or threshold is not None):
            seen = self._labels_with(batch, threshold is None)
            scored = scored and labels.implies_one(seen)
            if threshold is not None and not labels.implies_one(seen):
                raise InputError(which_positive(seen))
        if scored or threshold is not None:
            batch = screen_scores(batch, counting, skips)

        if len(batch):
            kept = {k: tally for k, tally in self.tallies.items() if scored or k not in OF_SCORES}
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
        joining = self.coverage is not None and self.coverage.join is not None
        spare = joining and self.estimator is None and not self._is_cut(batch)
        if spare and counting.pos_label is None and batch.score is not None:
            self._first_labels = self._labels_with(batch, True)
            if not self.binary:  # The scores will be left out, so they must cost no row.
                self.had_scores, batch = True, replace(batch, score=None)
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

    def _is_cut(self, batch: Batch) -> bool:
        """Whether the predictions are made from the scores."""
        return self.counting.threshold is not None or batch.y_pred is None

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
        return first_few(seen)

    def _count(
        self, tallies: dict[str, Tally], batch: Batch, threshold: float | None, now: float
    ) -> None:
        y_true, y_pred = batch.y_true, batch.y_pred
        assert y_true is not None
        if threshold is not None and batch.score is not None:
            lookalikes = labels.differing_in_case(y_true, self.counting.pos_label)
            self.lookalikes = first_few(self.lookalikes | lookalikes)
            clip = self.counting.scale == "probability" and not 0 < threshold <= 1
            score = batch.score.clip(0, 1) if clip else batch.score
            y_true, y_pred = labels.cut(y_true, score, threshold, self.counting.pos_label)
        assert y_pred is not None

        text = self._text
        if not text and any(labels.has_text(column, batch.weight) for column in (y_true, y_pred)):
            text, tallies = True, as_text(tallies)
        y_true, y_pred = labels.typed(y_true, text), labels.typed(y_pred, text)

        t: Any = None if self.counting.window is None else batch.time
        if t is None and self.counting.timed:
            t = now
        # The rows have been screened, which leaves only the limit on classes to refuse them.
        # The first tally holds the most classes, so it refuses before any other has changed.
        for name, tally in tallies.items():
            keys = (batch.by,) if name in _OF_GROUPS else ()
            said = batch.score if name in OF_SCORES else y_pred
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
        if name not in OF_SCORES:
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

    def _set_clock(self, clock: int) -> None:
        if self.counting.timed:
            more = () if self.coverage is None else self.coverage.tallies.values()
            for tally in (*self.tallies.values(), *more):
                tally._store.advance(clock)


def as_text(tallies: dict[str, Tally]) -> dict[str, Tally]:
    """Copies, so that the originals stay as they are if the next step fails."""
    copies = {name: copy.copy(tally) for name, tally in tallies.items()}
    for tally in copies.values():
        tally._as_text()
    return copies


def first_few(seen: set[Label]) -> set[Label]:
    return seen if len(seen) <= 3 else set(sorted(seen, key=repr)[:3])


def which_positive(seen: set[Label]) -> str:
    named = ", ".join(sorted(map(show, seen)))
    return f"The labels include {named}. Say which one the scores are for with --pos-label."
