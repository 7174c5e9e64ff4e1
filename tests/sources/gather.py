"""Batches as plain lists, and a way to make small files span many blocks."""

from collections import defaultdict
from types import SimpleNamespace
from unittest import mock

from streamtally.events.skips import Skips
from streamtally.sources import text


def gather(batches):
    columns, by, skips = defaultdict(list), defaultdict(list), Skips()
    for batch in batches:
        skips.merge(batch.skipped)
        found = {
            "rows": list(batch.rows),
            "true": spelled(batch.y_true),
            "pred": spelled(batch.y_pred),
            "score": None if batch.score is None else batch.score.tolist(),
            "weight": None if batch.weight is None else batch.weight.tolist(),
            "time": None if batch.time is None else batch.time.view("i8").tolist(),
            "id": None if batch.id is None else batch.id.to_pylist(),
        }
        for name, values in found.items():
            assert values is None or len(values) == len(batch)
            columns[name] += values or []
        for name, column in batch.by.items():
            by[name] += spelled(column)
    names = ("rows", "true", "pred", "score", "weight", "time", "id")
    return SimpleNamespace(
        **{name: columns[name] for name in names},
        pairs=list(zip(columns["true"], columns["pred"], strict=False)),
        by=dict(by),
        skipped=skips.counts,
        examples=skips.examples,
    )


def spelled(column):
    if column is None:
        return None
    assert set(column.codes.tolist()) == set(range(len(column.values)))
    assert {type(value) for value in column.values} <= {int, str, type(None)}
    return [column.values[code] for code in column.codes]


def blocks_of(size):
    return mock.patch.object(text, "BLOCK_BYTES", size)
