"""What every source yields: clean rows, and an account of the rows that were not."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamtally.events.skips import Example, Skips
from streamtally.tallies.coded import Coded

if TYPE_CHECKING:
    import pyarrow as pa

    from streamtally.events.score_table import ScoreTable


Rows = range | NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Batch:
    """Columns of equal length in which every row can be counted. A column not read is None.

    No code is negative, and a reader leaves no value unused. Labels are ints and strs, perhaps
    both in one column; group values are ints, strs and None, under the names in `Fields.by`.
    Scores and weights are finite, and times are UTC. Arrays may be read-only. `rows` holds each
    row's position in its source, and `place` says in what unit. With no `y_true`, the rows are
    predictions that have no label yet.

    Where rows can do without their score, a missing or bad one is NaN until `spare_scores.settle`
    has seen it.
    """

    rows: Rows
    y_true: Coded | None = None
    y_pred: Coded | None = None
    score: NDArray[np.floating[Any]] | None = None
    weight: NDArray[np.float64] | None = None
    time: NDArray[np.datetime64] | None = None
    id: pa.Array | None = None
    by: dict[str, Coded] = field(default_factory=dict)
    skipped: Skips = field(default_factory=Skips)
    place: str = "row"
    assumed: NDArray[np.bool_] | None = None  # from a join: the rows that took `unlabelled_as`
    sample_prob: NDArray[np.float64] | None = None  # not yet checked, and NaN where it is missing
    unit: NDArray[np.uint64] | None = None  # a hash of each row's value of `unit`
    stamp: NDArray[np.int64] | None = None  # of each row's message, in epoch milliseconds
    score_fault: Example | None = None  # the first score that is NaN
    class_scores: ScoreTable | None = None
    details: dict[str, Coded] = field(default_factory=dict)  # the columns of `explain`
    costs: dict[str, NDArray[np.float64]] = field(default_factory=dict)  # NaN where missing
    challenger: Coded | None = None  # its predictions, with None where it has none

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, row: int) -> str:
        """Names a row of this batch for a message, such as "log.csv, line 12"."""
        return f"{self.place} {self.rows[row]}"

    def take(self, rows: slice | NDArray[Any], with_skipped: bool = False) -> Batch:
        """The rows that a slice, a mask or an array of indices picks.

        Its `skipped` is empty unless asked for, so that no skipped row counts twice.
        """

        def part(column: Any) -> Any:
            return None if column is None else column[rows]

        ids = self.id
        if ids is not None:
            from streamtally.events.arrays import from_numpy

            ids = ids.take(from_numpy(np.arange(len(self))[rows]))
        return Batch(
            self.rows[rows] if isinstance(rows, slice) else positions(self.rows)[rows],
            part(self.y_true),
            part(self.y_pred),
            part(self.score),
            part(self.weight),
            part(self.time),
            ids,
            {name: column[rows] for name, column in self.by.items()},
            skipped=self.skipped if with_skipped else Skips(),
            place=self.place,
            assumed=part(self.assumed),
            sample_prob=part(self.sample_prob),
            unit=part(self.unit),
            stamp=part(self.stamp),
            score_fault=self.score_fault,
            class_scores=part(self.class_scores),
            challenger=part(self.challenger),
            details={name: column[rows] for name, column in self.details.items()},
            costs={name: column[rows] for name, column in self.costs.items()},
        )


def times_now(count: int) -> NDArray[np.datetime64]:
    """The present time for each of so many rows, which have no time of their own."""
    return np.full(count, time.time_ns()).view("M8[ns]")


def positions(rows: Rows) -> NDArray[np.int64]:
    """`Batch.rows` as an array."""
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step, dtype=np.int64)
    return rows
