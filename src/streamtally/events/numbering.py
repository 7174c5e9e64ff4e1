"""The column `@row`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from streamtally._core import Ints
from streamtally._errors import InputError

if TYPE_CHECKING:
    from streamtally.events.records import Records


class Numbering:
    """Numbers a source's events from 1. Its batches must come in order.

    One wrong number would pair every later row with another's label, so any doubt is an error.
    """

    def __init__(self) -> None:
        self._done = 0
        self._blank: str | None = None  # where a row was passed over, if none has followed yet

    def check_blanks(self, records: Records) -> None:
        """A blank row may be a missing value or no row at all, unless it is among the last."""
        blank = np.zeros(len(records.rows), bool) if records.dropped is None else records.dropped
        self._check_skipped(records)
        first = 0 if self._blank else int(blank.argmax()) if blank.any() else len(blank)
        if self._blank is None and first < len(blank):
            self._blank = f"{records.place} {records.rows[first]}"
        if not blank[first:].all():
            raise InputError(
                f"{self._blank} is blank or a second header, so `@row` cannot tell whether it is "
                "a row. Remove it, or write NA in it."
            )

    def _check_skipped(self, records: Records) -> None:
        for example in records.skipped.examples.values():
            raise InputError(f"`@row` cannot count on past a row that is not whole. {example}")

    def next(self, records: Records) -> Ints:
        self._check_skipped(records)
        kept = np.ones(len(records.rows), bool) if records.dropped is None else ~records.dropped
        numbers: Ints = self._done + np.cumsum(kept, dtype=np.int64)
        self._done += int(kept.sum())
        return numbers
