"""Counts batches into shards, with the checks that tell a wrong setting from a bad row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from streamtally._core import Label
from streamtally._errors import ClassLimitError, InputError, show
from streamtally.events.batch import Batch
from streamtally.events.decisions import LABEL, NEGATIVE, POSITIVE, Decisions
from streamtally.events.ids import IdCheck, scores_as_labels
from streamtally.events.limits import ID_ROWS
from streamtally.events.prepare import Doubt, predicts_from_scores
from streamtally.tallies import read
from streamtally.trackers.shard import Shard

TOPIC_EVIDENCE = 10  # Fewer first messages that are refused are strays, and not a wrong setting.


def count_by_halves(shard: Shard, batch: Batch, count: Callable[[Batch], object]) -> None:
    """Halves a batch that `count` refuses until the rows at fault stand alone, and skips those."""
    try:
        count(batch)
    except InputError as error:
        if shard.spec.strict:
            raise
        shard.skips.merge(batch.skipped)
        if len(batch) == 1:
            shard.skips.add("refused", 1, batch.where(0), "it does not fit", str(error))
        elif half := len(batch) // 2:
            count_by_halves(shard, batch.take(slice(half)), count)
            count_by_halves(shard, batch.take(slice(half, None)), count)


class Policy:
    """One for each stream, however many shards it has. `Doubt` says where two policies differ."""

    def __init__(self, doubt: Doubt, decisions: Decisions, *, check_ids: bool = True) -> None:
        self._doubt, self.decisions = doubt, decisions
        self._ids = IdCheck() if check_ids else None
        # Whether any process has counted a row of the stream, and one with a label.
        self._has_rows = self._has_events = False

    def _check_ids(self, shard: Shard, batch: Batch) -> None:
        if self._ids and shard.events < ID_ROWS and batch.y_true is not None:
            # Sets of labels may well all differ.
            sets = shard.spec.multilabel
            self._ids.check(replace(batch, y_true=None, y_pred=None) if sets else batch)

    def count_or_skip(self, shard: Shard, batch: Batch, evidence: int = 1) -> None:
        """For a running stream: what is refused stops it only at its start, or under `strict`.

        At the start, a batch of fewer than `evidence` rows is too few to blame a setting.
        """
        self._check_ids(shard, batch)
        try:
            shard.update(batch, self._doubt, self.decisions)
        except InputError as error:
            joined = shard.join_counts is not None and batch.y_true is not None
            started = self._has_events if joined else self._has_rows
            if shard.spec.strict or (not started and len(batch) >= evidence):
                raise
            if predicts_from_scores(batch, shard.spec) and self.decisions.decide(POSITIVE) is None:
                self.decisions.decide(POSITIVE, 1)  # Other labels are strays from now on.
            if isinstance(error, ClassLimitError) and not shard.spec.multilabel:
                batch = within_class_limit(shard, batch)
            count_by_halves(
                shard, batch, lambda own: shard.update(own, self._doubt, self.decisions)
            )
        self._note_start(shard)

    def _note_start(self, shard: Shard) -> None:
        self._has_rows |= shard.rows > 0
        self._has_events |= shard.events > 0

    def go_on_after(self, events: int) -> None:
        """Ends the check for ids if the stream already has enough events to have passed it."""
        if events >= ID_ROWS:
            self._ids = None

    def count(self, shard: Shard, batch: Batch) -> None:
        self._check_ids(shard, batch)
        if self._doubt is Doubt.GO_ON:
            shard.update(batch, self._doubt, self.decisions)
            return
        events = shard.events
        if batch.y_true and batch.y_pred:
            _refuse(scores_as_labels(batch.y_true.values, batch.y_pred.values))
        if batch.y_true and batch.challenger and not shard.events:
            _refuse_scores(batch.y_true.values, batch.challenger.values)
        shard.update(batch, self._doubt, self.decisions)
        if shard.events > events and shard.spec.score and not shard.seen.has_scores:
            _refuse(_why_no_scores(shard))

    def learn_from(self, shard: Shard) -> None:
        """Takes up what earlier counts have already decided about the labels."""
        self._note_start(shard)
        seen = shard.seen
        self.decisions.decide(LABEL, next(iter(read.known_labels(shard.counts.first)), None))
        if seen.first_labels and seen.threshold(shard.spec) is not None:
            self.decisions.decide(POSITIVE, 1)
            for label in seen.first_labels & {0, -1}:
                self.decisions.decide(NEGATIVE, label)
        elif shard.counts.only_scores and shard.spec.pos_label is None:  # a tally of the user's
            for label in {0, -1}.intersection(read.known_labels(shard.counts.first)):
                self.decisions.decide(NEGATIVE, label)


def within_class_limit(shard: Shard, batch: Batch) -> Batch:
    """Skips the rows whose labels find no room. Halving would copy the tally for each of them."""
    tally, sides = shard.counts.first, [side for side in (batch.y_true, batch.y_pred) if side]
    known, limit = set(map(str, read.known_labels(tally))), read.class_limit(tally)
    if all(str(label) in known for side in sides for label in side.values):
        return batch
    fits, odd = np.ones(len(batch), np.bool_), list[Label]()
    for row, codes in enumerate(zip(*(side.codes.tolist() for side in sides), strict=True)):
        labels = [side.values[code] for side, code in zip(sides, codes, strict=True)]
        new = [label for label in labels if str(label) not in known]
        if len(known) + len(set(map(str, new))) <= limit:
            known.update(map(str, new))
        else:
            fits[row], odd = False, odd or new
    if odd:
        value = f"the label {show(odd[0])} is past the limit of {limit:,} classes"
        mend = "Check that `true` and `pred` hold labels, not ids or scores."
        batch.skipped.add(
            "refused", int((~fits).sum()), batch.where(int(fits.argmin())), value, mend
        )
    return batch.take(fits, with_skipped=True)


def _refuse(message: str | None) -> None:
    if message:
        raise InputError(message)


def _refuse_scores(truths: Sequence[Label], challenger: Sequence[Label | None]) -> None:
    if scores_as_labels(truths, challenger):
        raise InputError(
            "The challenger's column has scores, and the champion has predictions. Pass "
            "`threshold` to predict from the scores of both, or name a column of predictions."
        )


def _why_no_scores(shard: Shard) -> str:
    if shard.spec.pos_label is None and not shard.seen.binary:
        return "The labels are not 0 and 1. Say which one the scores are for with `pos_label`."
    return "An earlier input has no scores. Leave out `score`, or that input."


def refuse_unusable(shard: Shard) -> None:
    """Raises, once a source has ended, if its report could only mislead."""
    if shard.skips and not shard.rows:
        reason = next(iter(shard.skips.counts))
        example, lost = shard.skips.examples.get(reason, ""), shard.skips.total
        raise InputError(f"No row can be counted ({lost:,} skipped; {reason}). {example}")
    if shard.join_counts is not None:
        _refuse(shard.join_counts.no_usable_label())
        _refuse(shard.join_counts.no_shared_id())
