"""Between a monitor's batches and the rows of a join."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from streamtally.events import arrays
from streamtally.events.batch import Batch
from streamtally.events.fields import Fields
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
    return Rows.of(Texts(*arrays.text_buffers(batch.id)), times, values, batch.score, batch.weight)


def of_labels(batch: Batch, times: Any) -> Rows:
    assert batch.y_true is not None
    return Rows.of(Texts(*arrays.text_buffers(batch.id)), times, label_values(batch.y_true))


def to_batch(predictions: Rows, spec: Spec, timed: bool = True) -> Batch:
    """The batch of some predictions, without their labels."""
    y_pred, *keys = prediction_columns(predictions.values)
    ids = predictions.ids
    buffers = [None, pa.py_buffer(ids.offsets.astype(np.int32)), pa.py_buffer(ids.data)]
    return Batch(
        range(len(predictions)),
        y_pred=None if None in y_pred.values else y_pred,
        score=predictions.score,
        weight=predictions.weight,
        time=predictions.time.astype("M8[ns]") if timed else None,
        id=pa.Array.from_buffers(pa.string(), len(ids), buffers),
        by=dict(zip(Fields.of(spec).by, keys, strict=True)),
        place="joined event",
    )
