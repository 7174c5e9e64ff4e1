"""Between a monitor's batches and the rows of a join."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamtally._core import Floats, native
from streamtally.events import arrays, score_table
from streamtally.events.batch import Batch
from streamtally.events.fields import Fields
from streamtally.join.rows import (
    Rows,
    label_values,
    prediction_columns,
    prediction_details,
    prediction_values,
)
from streamtally.join.texts import Texts
from streamtally.join.untested import Due
from streamtally.spec import Spec
from streamtally.tallies.coded import Coded


def model_place(spec: Spec) -> int | None:
    """Where a prediction's value has its model."""
    return None if spec.model is None else 1 + spec.by.index(spec.model)


def of_predictions(batch: Batch, times: Any, spec: Spec) -> Rows:
    """A value ends with the bits of the `sample_prob`, `unit`, costs and class scores, if any."""
    y_pred = batch.y_pred or Coded(np.zeros(len(batch), np.int32), [None])
    chances = np.full(len(batch), np.nan) if batch.sample_prob is None else batch.sample_prob
    more = [
        column
        for column in (chances if spec.sample_prob else None, batch.unit, *batch.costs.values())
        if column is not None
    ]
    scores = [] if batch.class_scores is None else score_table.packed(batch.class_scores)
    details = batch.details | ({_detail_name(spec): batch.challenger} if batch.challenger else {})
    values = prediction_values([y_pred, *batch.by.values(), *map(_as_bits, more), *scores], details)
    return Rows.of(Texts(*arrays.text_buffers(batch.id)), times, values, batch.score, batch.weight)


def of_labels(batch: Batch, times: Any) -> Rows:
    assert batch.y_true is not None
    ids = Texts(*arrays.text_buffers(batch.id))
    return Rows.of(ids, times, label_values(batch.y_true), weight=batch.sample_prob)


def _as_bits(column: Any) -> Coded:
    bits = np.ascontiguousarray(column).view(np.uint64)
    codes, firsts = native.factorize_bits(bits)
    return Coded(codes, bits[firsts].tolist())


def _from_bits(column: Coded) -> Any:
    return np.array(column.values, np.uint64)[column.codes]


def with_sample_prob(batch: Batch, of_labels: Floats | None) -> Batch:
    """Joined rows, each with its label's chance if that has one, and else with its own."""
    if batch.sample_prob is None or of_labels is None:
        return batch
    return replace(batch, sample_prob=np.where(np.isnan(of_labels), batch.sample_prob, of_labels))


def _challenger(predictions: Rows, spec: Spec) -> Coded | None:
    if spec.challenger is None or spec.champion is not None:
        return None
    name = _detail_name(spec)
    return prediction_details(predictions.values, [name])[name]


def _detail_name(spec: Spec) -> str:
    """Rows that wait while the challenger is changed must not count for the new one."""
    return f"\0{spec.challenger}\0{spec.challenger_threshold}"


def of_due(events: Due, spec: Spec, timed: bool = True) -> Batch:
    batch = with_sample_prob(to_batch(events.predictions, spec, timed), events.sample_prob)
    return replace(batch, y_true=events.labels.decoded())


def to_batch(predictions: Rows, spec: Spec, timed: bool = True) -> Batch:
    """The batch of some predictions, without their labels."""
    y_pred, *keys = prediction_columns(predictions.values)
    table = score_table.unpacked(keys.pop(-2), keys.pop()) if spec.class_scores else None
    costs = {n: _from_bits(keys.pop()).view(np.float64) for n in reversed(spec.cost_columns)}
    unit = _from_bits(keys.pop()) if spec.unit else None
    chances = _from_bits(keys.pop()).view(np.float64) if spec.sample_prob else None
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
        sample_prob=chances,
        unit=unit,
        costs=costs,
        class_scores=table,
        challenger=_challenger(predictions, spec),
        details=prediction_details(predictions.values, spec.explain) if spec.explain else {},
    )
