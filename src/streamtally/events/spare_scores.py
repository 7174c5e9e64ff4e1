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


def settle(batch: Batch, spec: Spec, seen: Seen, skips: Skips) -> tuple[Batch, Seen]:
    """The batch with all its rows, and without its scores if any of them is bad."""
    if batch.score is None or batch.y_pred is None or not has_spare_score(spec):
        return batch, seen
    first = batch.score_fault
    if not np.isnan(batch.score).any():
        screen.screen_scores(batch, spec.scale, outside := Skips())
        first = outside.examples.get("score_out_of_range")
    if first is None:
        return batch, seen
    seen = seen.with_labels_of(batch, batch.y_pred)
    if batch.y_true is not None and None not in batch.y_true.values:
        seen = seen.with_labels_of(batch, batch.y_true)
    if spec.pos_label is not None or seen.binary:  # Otherwise they are left out in any case.
        skips.cautions[UNUSABLE] = (
            f"Scores are left out, so that rows without a usable one still count ({first.where}: "
            f"{first.value}). To skip such rows instead, name the column with `score`. For scores "
            "that are not probabilities, pass `scale='real'`; to leave them unread, `score=''`."
        )
    return replace(batch, score=None), replace(seen, had_scores=True, scores_whole=False)
