"""The conditions that a slice may put on a column. They are formed when the tables are read."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints
from streamtally._errors import show
from streamtally.trackers.slices.tables import EXACT, Column

_RARE = 20  # events: values with fewer are pooled
_FEW_NUMBERS = 12  # up to here, whole numbers are taken for names, and form no ranges
_BINS = {1: 40, 2: 10, 3: 5}  # from which ranges are made, by the number of a slice's conditions


class Condition(NamedTuple):
    column: int
    passes: NDArray[np.bool_]  # by code
    value: Any  # in a slice's key
    text: str


class Choices(NamedTuple):
    """A column's codes, sorted into bins. A choice is one bin or, with `spans`, a run of them."""

    column: int
    name: str
    bins: Ints  # by code; -1 for none
    labels: Sequence[Any]  # of each bin: its value, or its lowest number
    spans: Sequence[tuple[int, int]] = ()

    @property
    def sums_spans(self) -> Floats:
        """The matrix that turns counts by bin into counts by span."""
        bins = np.arange(len(self.labels))
        return np.array([(first <= bins) & (bins < end) for first, end in self.spans], float)

    def condition(self, choice: int) -> Condition:
        if not self.spans:
            value, passes = self.labels[choice], self.bins == choice
            if value is POOL:
                return Condition(self.column, passes, "(rare values)", f"{self.name} is rare")
            plain = isinstance(value, str) and value.isprintable() and " " not in value
            text = " is missing" if value is None else f"={value if plain else show(value)}"
            return Condition(self.column, passes, value, self.name + text)
        first, end = self.spans[choice]
        low, high = (_number(self.labels[min(at, len(self.labels) - 1)]) for at in (first, end))
        passes = (first <= self.bins) & (self.bins < end)
        if first > 0 and end < len(self.labels):
            return Condition(self.column, passes, f"[{low}, {high})", f"{low}<={self.name}<{high}")
        value = f">={low}" if first else f"<{high}"
        return Condition(self.column, passes, value, self.name + value)


POOL = object()


def _number(number: float) -> str:
    return str(int(number)) if number == int(number) else f"{number:g}"


def choices(place: int, column: Column, events: Floats, conditions: int) -> list[Choices]:
    """By value, and by range, as far as the column has either. `events` is by code."""
    used = [(code, v) for code, v in enumerate(column.values, 1) if events[code] > 0]
    numbers = sorted((v, code) for code, v in used if isinstance(v, int | float))
    named = [(c, v) for c, v in used if column.form == EXACT or not isinstance(v, int | float)]
    found, bins, labels = [], np.full(len(events), -1), list[Any]()
    rare = [code for code, _ in named if events[code] < _RARE]
    if len(rare) > 1:
        bins[rare], labels = 0, [POOL]
    for code, value in sorted(named, key=lambda pair: repr(pair[1])):
        if bins[code] < 0:
            bins[code] = len(labels)
            labels.append(value)
    if labels and len(used) > 1:
        found.append(Choices(place, column.name, bins, labels))
    if len(numbers) > (_FEW_NUMBERS if column.form == EXACT else 1):
        codes = np.array([code for _, code in numbers])
        middles = (events[codes].cumsum() - events[codes] / 2) / events[codes].sum()
        _, firsts, own = np.unique((middles * _BINS[conditions]).astype(int), True, True)
        bins = np.full(len(events), -1)
        bins[codes] = own
        spans = [s for s in combinations(range(len(firsts) + 1), 2) if s != (0, len(firsts))]
        if spans:
            found.append(
                Choices(place, column.name, bins, [numbers[at][0] for at in firsts], spans)
            )
    return found


def strata(own: Sequence[Choices], codes: int) -> Ints:
    """Each code's part in one partition of the column, by range where there are ranges."""
    parts, taken = np.zeros(codes, np.int64), 1
    for each in own:
        parts = np.where(each.bins >= 0, each.bins + taken, parts)
        taken += len(each.labels)
    return np.unique(parts, return_inverse=True)[1]
