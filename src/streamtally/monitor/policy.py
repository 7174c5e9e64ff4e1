"""Counts batches into shards, with the checks that tell a wrong setting from a bad row."""

from __future__ import annotations

from streamtally._errors import InputError
from streamtally.events.batch import Batch
from streamtally.events.decisions import LABEL, NEGATIVE, POSITIVE, Decisions
from streamtally.events.ids import IdCheck, scores_as_labels
from streamtally.events.limits import ID_ROWS
from streamtally.events.prepare import Doubt
from streamtally.tallies import read
from streamtally.trackers.shard import Shard


class Policy:
    """One for each stream, however many shards it has. `Doubt` says where two policies differ."""

    def __init__(self, doubt: Doubt, decisions: Decisions, *, check_ids: bool = True) -> None:
        self._doubt, self.decisions = doubt, decisions
        self._ids = IdCheck() if check_ids else None

    def count(self, shard: Shard, batch: Batch) -> None:
        if self._ids and shard.events < ID_ROWS and batch.y_true is not None:
            self._ids.check(batch)
        if self._doubt is Doubt.GO_ON:
            shard.update(batch, self._doubt, self.decisions)
            return
        events = shard.events
        if batch.y_true and batch.y_pred:
            _refuse(scores_as_labels(batch.y_true.values, batch.y_pred.values))
        shard.update(batch, self._doubt, self.decisions)
        if shard.events > events and shard.spec.score and not shard.seen.has_scores:
            _refuse(_why_no_scores(shard))

    def learn_from(self, shard: Shard) -> None:
        """Takes up what earlier counts have already decided about the labels."""
        seen = shard.seen
        self.decisions.decide(LABEL, next(iter(read.known_labels(shard.counts.first)), None))
        if seen.first_labels and seen.threshold(shard.spec) is not None:
            self.decisions.decide(POSITIVE, 1)
            for label in seen.first_labels & {0, -1}:
                self.decisions.decide(NEGATIVE, label)


def _refuse(message: str | None) -> None:
    if message:
        raise InputError(message)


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
