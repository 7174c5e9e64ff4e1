"""Puts the rows of a batch into a ledger's coverage."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

import numpy as np

from streamtally._errors import InputError, show
from streamtally.monitor import labels
from streamtally.monitor.counting import DEFAULT_THRESHOLD, Counting
from streamtally.monitor.coverage import Coverage
from streamtally.sources.batch import Batch
from streamtally.tallies.coded import Coded


def note(
    coverage: Coverage, counting: Counting, stage: str, batch: Batch, estimating: bool
) -> None:
    predicted, pos_label = _predicted(batch, counting), counting.pos_label
    if estimating and batch.score is None:
        raise InputError("An estimate needs scores. Name their column with --score.")
    if (
        estimating
        and pos_label is None
        and not labels.implies_one(used := labels.in_use(predicted))
    ):
        raise InputError(
            f"The predictions include {show(min(used - {0, 1}, key=str))}. Say which label the "
            "scores are for with --pos-label, in the reference too."
        )
    t: Any = batch.time if counting.window is not None else None
    t = time.time() if t is None and counting.timed else t
    positive = str(1 if pos_label is None else pos_label)
    coverage.note(stage, predicted, positive, batch.score, batch.weight, t, batch.by)


def _predicted(batch: Batch, counting: Counting) -> Coded:
    threshold = counting.threshold
    if threshold is None and batch.y_pred is not None:
        return batch.y_pred
    if batch.score is None:
        raise InputError("A threshold needs scores. Name their column with --score.")
    if threshold is None and counting.scale != "probability":
        raise InputError("Real-valued scores have no default threshold. Pass --threshold.")
    nobody = Coded(np.zeros(0, np.int32), [])
    threshold = DEFAULT_THRESHOLD if threshold is None else threshold
    return labels.cut(nobody, batch.score, threshold, counting.pos_label)[1]


def with_labels(batch: Batch) -> Batch:
    """The rows that have a true label, of a source in which some or all may not."""
    if batch.y_true is None:
        return batch.take(slice(0))
    missing = np.array([value is None for value in batch.y_true.values])
    if not missing.any():
        return batch
    kept = batch.take(~missing[batch.y_true.codes])
    assert kept.y_true is not None
    values = [value for value in kept.y_true.values if value is not None]
    codes = ((~missing).cumsum() - 1)[kept.y_true.codes]
    return replace(kept, y_true=Coded(codes, values))
