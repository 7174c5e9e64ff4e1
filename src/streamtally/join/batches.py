"""Between a monitor's batches and the rows of a join."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamtally.events.batch import Batch
from streamtally.join.rows import Rows, label_values, prediction_columns, prediction_values
from streamtally.join.texts import Texts
from streamtally.spec import Spec
from streamtally.tallies.coded import Coded


def model_place(spec: Spec) -> int | None:
    """Where a prediction's value has its model."""
    return None if spec.model is None else 1 + spec.by.index(spec.model)


def of_predictions(batch: Batch, times: Any) -> Rows:
    y_pred = batch.y_pred or Coded(np.zeros(len(batch), np.int32), [None])
    values = prediction_values([y_pred, *batch.by.values()])
    return Rows.of(Texts.of_arrow(batch.id), times, values, batch.score, batch.weight)


def of_labels(batch: Batch, times: Any) -> Rows:
    assert batch.y_true is not None
    return Rows.of(Texts.of_arrow(batch.id), times, label_values(batch.y_true))


def to_batch(predictions: Rows, spec: Spec, timed: bool = True) -> Batch:
    """The batch of some predictions, without their labels."""
    y_pred, *keys = prediction_columns(predictions.values)
    return Batch(
        range(len(predictions)),
        y_pred=None if None in y_pred.values else y_pred,
        score=predictions.score,
        weight=predictions.weight,
        time=predictions.time.astype("M8[ns]") if timed else None,
        id=predictions.ids.to_arrow(),
        by=dict(zip(spec.by, keys, strict=True)),
        place="joined event",
    )
