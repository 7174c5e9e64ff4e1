"""A column held as small integers that stand for its distinct values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Coded:
    """Row `i` holds `values[codes[i]]`, or is missing if its code is negative.

    `values` may repeat a value, and may hold some that no row uses.
    """

    codes: NDArray[Any]
    values: Sequence[Any]

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Coded:
        return Coded(self.codes[rows], self.values)
