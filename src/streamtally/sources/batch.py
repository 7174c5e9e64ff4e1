"""What every source yields: clean rows, and an account of the rows that were not."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamtally.tallies.coded import Coded

if TYPE_CHECKING:
    import pyarrow as pa

_NA_MEND = "Fill it in, or pass --keep-na if NA or null is a real class."

# Every reason for which a row is skipped, with its usual mend. The keys are public: they
# appear in JSON output and as metric labels.
REASONS = {
    "malformed_row": "Give the row as many fields as the header, and close its quotes.",
    "malformed_json": "Write one JSON object a line or message.",
    "cut_off": "The file seems to end in mid-row. Read it again once whole, or end the line.",
    "tombstone": "A message without a value holds nothing to count.",
    "too_large": "Shorten it, or check that this is the right column.",
    "wrong_type": "Each field must hold one number, text or boolean, not a list or an object.",
    "missing_true": _NA_MEND,
    "bad_true": "The scores are for 1 against 0 or -1. For other labels, pass --pos-label.",
    "missing_pred": _NA_MEND,
    "missing_score": "Fill it in, or pass --score '' to count without scores.",
    "bad_score": "A score is a finite number.",
    "score_out_of_range": "A probability lies between 0 and 1. Pass --scale real for others.",
    "missing_weight": "Fill it in, or leave out --weight.",
    "bad_weight": "A weight is a finite number, 0 or more.",
    "missing_time": "Fill it in, or leave out --time.",
    "bad_time": "Write times as ISO 8601 (2026-01-31T12:00:00Z) or as epoch numbers.",
    "ambiguous_date": "Day and month could be either way round: pass --date-order dmy or mdy.",
    "ambiguous_number": (
        "Its mark could be decimal or for thousands. Save the numbers without thousands marks, "
        "or with more than three decimals."
    ),
    "future_time": "It lies ahead of this machine's clock. A time without a zone is read as UTC.",
    "undecodable": "Check the message against what your decoder expects.",
    "refused": "Have your decoder give values that the tally takes.",
    "missing_id": "Give every row an id.",
    "bad_id": "A float may have lost digits. Save the ids as text or as integers.",
}


@dataclass(frozen=True, slots=True)
class Example:
    """One skipped row. All three parts are escaped and short, so they are safe to print."""

    where: str
    value: str
    mend: str

    def __str__(self) -> str:
        return f"{self.where}: {self.value}. {self.mend}"


@dataclass(slots=True)
class Skips:
    """Skipped rows counted by reason, with the first example of each.

    `unread` has the default JSON fields that came too late to be read, and where each first stood.
    """

    counts: dict[str, int] = field(default_factory=dict)
    examples: dict[str, Example] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)

    def add(self, reason: str, count: int, where: str, value: str, mend: str | None = None) -> None:
        """Count rows under a key of REASONS. `value` must have been through `show`."""
        usual = REASONS[reason]
        if count:
            self.counts[reason] = self.counts.get(reason, 0) + count
            self.examples.setdefault(reason, Example(where, value, mend or usual))

    def merge(self, other: Skips) -> Skips:
        """Add `other`, whose rows came later, into this one and return it."""
        for reason, count in other.counts.items():
            self.counts[reason] = self.counts.get(reason, 0) + count
        for reason, example in other.examples.items():
            self.examples.setdefault(reason, example)
        for name, where in other.unread.items():
            self.unread.setdefault(name, where)
        return self

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    def __bool__(self) -> bool:
        return bool(self.counts)


Rows = range | NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class Batch:
    """Columns of equal length in which every row can be counted. A column not read is None.

    No code is negative, and a reader leaves no value unused. Labels are ints and strs, perhaps
    both in one column; group values are ints, strs and None, under the names in `Fields.by`.
    Scores and weights are finite, and times are UTC. Arrays may be read-only. `rows` holds each
    row's position in its source, and `place` says in what unit.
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

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, row: int) -> str:
        """Names a row of this batch for a message, such as "log.csv, line 12"."""
        return f"{self.place} {self.rows[row]}"

    def take(self, rows: slice | NDArray[Any]) -> Batch:
        """The rows that a slice, a mask or an array of indices picks.

        Its `skipped` is empty, so that the parts of a batch never count a skipped row twice.
        """

        def part(column: Any) -> Any:
            return None if column is None else column[rows]

        ids = self.id
        if ids is not None:
            from streamtally.sources.arrays import from_numpy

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
            place=self.place,
        )


def positions(rows: Rows) -> NDArray[np.int64]:
    """`Batch.rows` as an array."""
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step, dtype=np.int64)
    return rows
