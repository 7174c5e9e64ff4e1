"""Turns a batch of clean rows into the events that every tracker counts."""

from __future__ import annotations

import enum
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Label
from streamtally._errors import InputError, show
from streamtally.events import costs, labels
from streamtally.events.batch import Batch, times_now
from streamtally.events.decisions import Decisions
from streamtally.events.screen import (
    screen_chances,
    screen_scores,
    screen_times,
    screen_truths,
    screen_weights,
)
from streamtally.events.skips import Skips
from streamtally.spec import Spec
from streamtally.tallies.coded import Coded
from streamtally.tallies.labels import implies_one

if TYPE_CHECKING:
    from streamtally.events.score_table import ScoreTable

DEFAULT_THRESHOLD = 0.5
NEEDS_THRESHOLD = "Real-valued scores have no default threshold. Pass `threshold`."


class Doubt(enum.Enum):
    """What to do with input that suggests a wrong setting.

    That is a stray label under a threshold, predictions that look like scores, or a named score
    column that cannot be used. It is the one difference between a whole log and a running stream.
    """

    STOP = enum.auto()  # A log can be read again with other settings, so the user is asked.
    GO_ON = enum.auto()  # A stream would stop there on every restart: skip the row, or warn.


@dataclass(frozen=True, slots=True)
class Events:
    """Rows that are ready to count. Labels are ints and strs, perhaps both in one column."""

    y_true: Coded
    y_pred: Coded  # under a threshold, made from the scores
    score: NDArray[np.floating[Any]] | None  # None if there is none, or it cannot be used
    weight: Floats | None  # of a labelled row, divided by its `sample_prob`
    time: NDArray[np.datetime64] | None
    by: Mapping[str, Coded]
    assumed: NDArray[np.bool_] | None = None  # from a join: the rows that took `unlabelled_as`
    any_score: NDArray[np.floating[Any]] | None = None  # even if no positive label is known
    unit: NDArray[np.uint64] | None = None  # hashes, the same in every process
    stamp: NDArray[np.int64] | None = None  # of each row's message, in epoch milliseconds
    sample_prob: Floats | None = None  # if `weight` has been divided by it
    row_weight: Floats | None = None  # with `sample_prob`, the weight before that division
    class_scores: ScoreTable | None = None
    details: Mapping[str, Coded] = field(default_factory=dict)  # the columns of `explain`
    costs: Mapping[str, Floats] = field(default_factory=dict)  # by setting, those that are columns
    id: Any = None  # an Arrow array of text, only for `examples` and `champion`
    challenger: Coded | None = None  # its predictions, with None where it has none

    def __len__(self) -> int:
        return len(self.y_pred)

    def take(self, rows: NDArray[np.bool_]) -> Events:
        """The rows that a mask picks."""
        columns = {name: getattr(self, name) for name in self.__slots__}
        by, details, ids = (columns.pop(name) for name in ("by", "details", "id"))
        amounts = {name: own[rows] for name, own in columns.pop("costs").items()}
        if not len(self.y_true):  # Predictions that have no label yet.
            del columns["y_true"]
        picked = {name: column[rows] for name, column in columns.items() if column is not None}
        by, details = ({name: own[rows] for name, own in part.items()} for part in (by, details))
        if ids is not None:
            from streamtally.events.arrays import from_numpy

            ids = ids.take(from_numpy(np.arange(len(self))[rows]))
        return replace(self, **picked, by=by, details=details, costs=amounts, id=ids)


@dataclass(frozen=True, slots=True)
class Seen:
    """What the rows so far have shown about their scores."""

    had_scores: bool = False  # some event came with a score
    scores_whole: bool = True  # every event did, and it was clear which label they are for
    default_threshold: bool = False  # there were no predictions, and no threshold was given
    first_labels: frozenset[Label] = frozenset()  # a few, to tell whether 1 is the positive one
    lookalikes: frozenset[Label] = frozenset()  # labels equal to pos_label except for case

    @property
    def binary(self) -> bool:
        return implies_one(self.first_labels)

    @property
    def has_scores(self) -> bool:
        """Whether score metrics can be given. They cover every event or none."""
        return self.had_scores and self.scores_whole

    def threshold(self, spec: Spec) -> float | None:
        """The threshold that makes the predictions, if the rows bring none of their own."""
        if spec.threshold is None and self.default_threshold and spec.scale == "probability":
            return DEFAULT_THRESHOLD
        return spec.threshold

    def __add__(self, other: Seen) -> Seen:
        first_labels = labels.first_few(self.first_labels | other.first_labels)
        return Seen(
            self.had_scores or other.had_scores,
            self.scores_whole and other.scores_whole and implies_one(first_labels),
            self.default_threshold or other.default_threshold,
            first_labels,
            labels.first_few(self.lookalikes | other.lookalikes),
        )

    def with_labels_of(self, batch: Batch, *columns: Coded | None) -> Seen:
        known = self.first_labels
        for column in columns:
            if column is not None and not known.issuperset(column.values):
                known |= labels.in_use(column, batch.weight)
        return replace(self, first_labels=labels.first_few(known))


def predicts_from_scores(batch: Batch, spec: Spec) -> bool:
    return spec.threshold is not None or batch.y_pred is None


def prepare(
    batch: Batch, spec: Spec, seen: Seen, skips: Skips, doubt: Doubt, decisions: Decisions
) -> tuple[Events, Seen]:
    """The events of labelled rows, and `seen` brought up to date. Other rows go to `skips`."""
    batch = screen_weights(screen_times(batch, spec.window, time.time(), skips), skips)
    batch = costs.screen(screen_chances(batch, skips), spec, skips)
    if batch.class_scores is not None:
        from streamtally.events import scored_classes

        batch = scored_classes.screen(batch, spec, skips, decisions, doubt is Doubt.STOP)
    from_scores = predicts_from_scores(batch, spec)
    threshold = _threshold(batch, spec)
    scored = batch.score is not None and seen.scores_whole
    if spec.pos_label is None and (scored or from_scores):
        if from_scores and doubt is Doubt.GO_ON and len(batch):
            batch = screen_truths(batch, decisions, skips)
        seen = seen.with_labels_of(batch, batch.y_true, None if from_scores else batch.y_pred)
        if from_scores and not seen.binary:
            raise InputError(labels.which_positive(seen.first_labels))
        scored = scored and seen.binary
    if scored or from_scores:
        batch = screen_scores(batch, spec.scale, skips)

    y_true, lookalikes = batch.y_true, seen.lookalikes
    assert y_true is not None
    if from_scores:
        lookalikes = labels.first_few(lookalikes | labels.differing_in_case(y_true, spec.pos_label))
        rest, positive = labels.classes_under_threshold(spec.pos_label)
        names = [positive if str(value) == str(positive) else rest for value in y_true.values]
        y_true = Coded(y_true.codes, names)
    events = _events(batch, spec, y_true, threshold, scored)
    if (chance := batch.sample_prob) is not None:
        own = 1.0 if batch.weight is None else batch.weight
        events = replace(events, weight=own / chance, sample_prob=chance, row_weight=batch.weight)
    if len(events):
        had_scores = seen.had_scores or batch.score is not None
        by_default = from_scores and spec.threshold is None
        seen = Seen(had_scores, scored, by_default, seen.first_labels, lookalikes)
        if batch.class_scores is not None:
            seen = replace(seen, had_scores=True, scores_whole=True)
    return events, seen


def prepare_unlabelled(batch: Batch, spec: Spec, estimating: bool) -> Events:
    """Screened predictions, whatever their labels. `y_true` is empty."""
    nobody = Coded(np.zeros(0, np.int32), [])
    events = _events(batch, spec, nobody, _threshold(batch, spec), True)
    if estimating and batch.score is None:
        raise InputError("An estimate needs scores. Name their column with `score`.")
    if estimating and spec.pos_label is None:
        used = labels.in_use(events.y_pred)
        if not implies_one(used):
            raise InputError(
                f"The predictions include {show(min(used - {0, 1}, key=str))}. Say which label the "
                "scores are for with `pos_label`, in the reference too."
            )
    return events


def _events(
    batch: Batch, spec: Spec, y_true: Coded, threshold: float | None, scored: bool
) -> Events:
    times = batch.time
    if times is None and spec.timed:  # Under a time window, a row without a time happens now.
        times = times_now(len(batch))
    y_pred, score = batch.y_pred, batch.score
    if threshold is not None and score is not None:
        if spec.scale == "probability" and not 0 < threshold <= 1:
            score = score.clip(0, 1)  # as Scores does with one that lies just outside
        flagged = (score >= threshold).view(np.int8)
        y_pred = Coded(flagged, labels.classes_under_threshold(spec.pos_label))
    assert y_pred is not None
    usable = batch.score if scored else None
    return Events(
        y_true,
        y_pred,
        usable,
        batch.weight,
        times,
        batch.by,
        assumed=batch.assumed,
        any_score=batch.score,
        unit=batch.unit,
        stamp=batch.stamp,
        class_scores=batch.class_scores,
        details=batch.details,
        costs=batch.costs,
        id=batch.id if spec.examples or spec.champion else None,
        challenger=batch.challenger,
    )


def _threshold(batch: Batch, spec: Spec) -> float | None:
    """The threshold that makes this batch's predictions, unless it brings its own."""
    if not predicts_from_scores(batch, spec):
        return None
    if batch.score is None:
        raise InputError("A threshold needs scores. Name their column with `score`.")
    if spec.threshold is None and spec.scale != "probability":
        raise InputError(NEEDS_THRESHOLD)
    return DEFAULT_THRESHOLD if spec.threshold is None else spec.threshold


def with_labels(batch: Batch) -> Batch:
    """The rows that have a true label, of a source in which some may not."""
    assert batch.y_true is not None
    missing = np.array([value is None for value in batch.y_true.values], np.bool_)
    if not missing.any():
        return batch
    kept = batch.take(~missing[batch.y_true.codes])
    assert kept.y_true is not None
    values = [value for value in kept.y_true.values if value is not None]
    return replace(kept, y_true=Coded(((~missing).cumsum() - 1)[kept.y_true.codes], values))
