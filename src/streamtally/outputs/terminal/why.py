"""The tables of slices and of examples."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from streamtally.outputs import scope
from streamtally.outputs.tables import TextTable, name
from streamtally.outputs.terminal.grid import MAX_ROWS
from streamtally.outputs.text import amount, metric_title, printable, rate
from streamtally.report import Report

if TYPE_CHECKING:
    from streamtally.report.explanation import BadSlice


def tables(report: Report) -> Iterator[TextTable]:
    if report.change and (worse := report.change.slices):
        more = {
            "baseline": [rate(row.baseline) for row in worse],
            "part of change": [f"{row.part:+.4f}" for row in worse],
        }
        yield TextTable("Slices that got worse", "strongest evidence first", _slices(worse, more))
    if bad := report.slices:
        more = {"the rest": [rate(row.rest) for row in bad]}
        yield TextTable("Bad slices", "strongest evidence first", _slices(bad, more))
    if report.examples:
        yield _examples(report)


def _slices(rows: Sequence[BadSlice], more: dict[str, list[str]]) -> dict[str, list[str]]:
    return {
        "slice": [printable(row.text) for row in rows],
        "total": [amount(row.total) for row in rows],
        metric_title(rows[0].metric): [rate(row.value) for row in rows],
        **more,
        "p": [f"{row.p:.1g}" if row.p >= 1e-9 else "<1e-09" for row in rows],
    }


def _examples(report: Report) -> TextTable:
    # They are sorted by kind of error, so taking every nth one shows all the kinds.
    every = math.ceil(len(report.examples) / MAX_ROWS)
    rows = report.examples[::every]
    times = iter(scope.times([row.time for row in rows if row.time], report.zone))
    columns = {
        "id": [name(row.id or "") for row in rows],
        "time": [next(times) if row.time else "" for row in rows],
        "true": [name(row.true) for row in rows],
        "pred": [name(row.pred) for row in rows],
        "score": ["" if row.score is None else f"{row.score:.4g}" for row in rows],
        "values": [printable(", ".join(f"{k}={v}" for k, v in row.key.items())) for row in rows],
    }
    note = f"{len(rows)} of {len(report.examples):,}; the JSON has all" * (every > 1)
    return TextTable("Wrong events", note, {n: cells for n, cells in columns.items() if any(cells)})
