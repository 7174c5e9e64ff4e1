"""All that a run has counted."""

from __future__ import annotations

import copy
import time
from dataclasses import replace
from typing import Any, Self

import msgspec

from streamtally._errors import InputError, MergeError, show
from streamtally.monitor import increments, labels
from streamtally.monitor.counting import Counting, Label
from streamtally.monitor.detector import Detector, merged_alerts
from streamtally.monitor.notes import Notes, interpret
from streamtally.monitor.screen import screen_scores, screen_times, screen_weights
from streamtally.monitor.trend import Trend
from streamtally.sources.batch import Batch, Skips
from streamtally.tallies import Confusion, Grouped, Scores, Tally, bundle
from streamtally.windows import Last

DEFAULT_THRESHOLD = 0.5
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
        self._all_time: Tally | None = None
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
        counting, now = self.counting, time.time()
        skips = Skips().merge(batch.skipped)
        batch = screen_weights(screen_times(batch, counting, now, skips), skips)
        if not len(batch):
            self.skips.merge(skips)
            return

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
        self.alerts = merged_alerts(self.alerts, self.events, other.alerts, other.events)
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
        for tally in self.tallies.values():
            tally.advance(t)

    def advance_with(self, other: Ledger) -> None:
        """Moves the clock of a time window forward to that of `other`."""
        if self.counting.timed:
            for tally in self.tallies.values():
                tally._store.advance(other._first._store.clock)

    def choose_threshold(self, threshold: float) -> None:
        """For a ledger that has counted no prediction, or has counted them at this threshold."""
        self.counting = replace(self.counting, threshold=threshold)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.tallies = {name: copy.copy(tally) for name, tally in self.tallies.items()}
        twin.skips = Skips().merge(self.skips)
        twin.alerts = [detector.copy() for detector in self.alerts]
        twin.trend, twin._all_time = copy.copy(self.trend), copy.copy(self._all_time)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return Ledger.from_bytes, (self.to_bytes(),)

    def to_bytes(self) -> bytes:
        """The saved form, from which `from_bytes` goes on exactly as this ledger would."""
        notes = Notes(
            events=self.events,
            skipped=self.skips.counts,
            examples=self.skips.examples,
            threshold=self.counting.threshold,
            default_threshold=self._default_threshold,
            scale=self.counting.scale,
            text=self._text,
            had_scores=self.had_scores,
            first_labels=sorted(self._first_labels, key=repr),
            alerts=[detector.save() for detector in self.alerts],
        )
        extra = {} if self._all_time is None else {"all_time": self._all_time}
        return bundle.pack(self.tallies | extra, msgspec.to_builtins(notes, builtin_types=[bytes]))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """A saved ledger, or a ledger round one saved Confusion, Scores or Grouped."""
        tallies, raw = bundle.unpack(data)
        all_time = tallies.pop("all_time", None)
        counting, tallies, notes = interpret(tallies, raw)
        ledger = cls(counting)
        ledger._all_time = all_time
        ledger.alerts = list(map(Detector.restore, notes.alerts))
        ledger.tallies = tallies
        ledger.events = notes.events
        ledger.skips = Skips(dict(notes.skipped), dict(notes.examples))
        ledger.had_scores = notes.had_scores
        ledger._text = notes.text
        ledger._default_threshold = notes.default_threshold
        ledger._first_labels = set(notes.first_labels)
        return ledger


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
