"""A source's raw columns, on their way to a batch."""

from __future__ import annotations

from dataclasses import dataclass

from streamtally.events.arrays import Mask, Raw
from streamtally.events.batch import Rows
from streamtally.events.skips import Skips


@dataclass(slots=True)
class Records:
    """Raw columns of equal length. Each event of one record has that record's place in `rows`."""

    raw: dict[str, Raw]
    rows: Rows
    place: str
    skipped: Skips
    dropped: Mask | None  # the rows that are left out; any skips among them are counted already

    def skip(self, marked: Mask, reason: str, value: str, mend: str | None = None) -> None:
        """`value` describes the first of the `marked` rows, none of which is dropped yet."""
        where = f"{self.place} {self.rows[int(marked.argmax())]}"
        self.skipped.add(reason, int(marked.sum()), where, value, mend)
        self.dropped = marked if self.dropped is None else self.dropped | marked

    def kept(self, marked: Mask) -> Mask:
        return marked if self.dropped is None else marked & ~self.dropped
