"""Scores that nobody asked for: a column that has a default name, beside the predictions.

It may mean something else, such as a rating of 1 to 5, so it must not cost a log its rows.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from streamtally.events import screen
from streamtally.events.batch import Batch
from streamtally.events.fields import has_spare_score
from streamtally.events.prepare import Seen
from streamtally.events.skips import Skips
from streamtally.spec import Spec

UNUSABLE = "scores_unusable"  # the kind of the warning
# Up to this share of the rows so far, bad scores are strays in a real column of scores.
_MOST_STRAY = 0.1
_REASONS = ("missing_score", "bad_score", "score_out_of_range")


def settle(
    batch: Batch, spec: Spec, seen: Seen, rows: int, earlier: Skips, skips: Skips
) -> tuple[Batch, Seen]:
    """The batch without its scores, or else without the few rows whose score is bad.

    `rows` were counted and `earlier` skipped before it. What it loses is added to `skips`.
    """
    if batch.score is None or batch.y_pred is None or not has_spare_score(spec):
        return batch, seen
    lost, finite, usable = Skips(), np.isfinite(batch.score), batch
    if not finite.all():
        usable = batch.take(finite)
        for reason, bad in ("missing_score", np.isnan), ("bad_score", np.isinf):
            if count := int(bad(batch.score).sum()):
                lost.merge(Skips({reason: count}, {reason: batch.score_faults[reason]}))
    usable = screen.screen_scores(usable, spec.scale, lost)
    if not lost:
        return batch, seen
    labelled = seen.with_labels_of(batch, batch.y_pred)
    if batch.y_true is not None and None not in batch.y_true.values:
        labelled = labelled.with_labels_of(batch, batch.y_true)
    if spec.pos_label is None and not labelled.binary:  # They are left out in any case.
        return replace(batch, score=None), replace(labelled, had_scores=True, scores_whole=False)
    strays = sum(earlier.counts.get(reason, 0) for reason in _REASONS)
    if seen.scores_whole and strays + lost.total <= _MOST_STRAY * (rows + strays + len(batch)):
        skips.merge(lost)
        return usable, seen
    first = next(iter(lost.examples.values()))
    skips.cautions[UNUSABLE] = (
        f"Scores are left out, so that rows without a usable one still count ({first.where}: "
        f"{first.value}). To skip such rows instead, name the column with `score`. For scores "
        "that are not probabilities, pass `scale='real'`; to leave them unread, `score=''`."
    )
    return replace(batch, score=None), replace(seen, had_scores=True, scores_whole=False)
