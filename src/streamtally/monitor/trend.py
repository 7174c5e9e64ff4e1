"""A stream cut into a bounded number of equal stretches, for drawing it over time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streamtally._core import Floats
from streamtally.sources.batch import Batch
from streamtally.tallies.coded import Coded

_MOST = 120

# Of each class: three weights, the squared weight of those events, and its number of true events.
TP, FP, FN, SQUARES, EVENTS = range(5)


class Stretch(NamedTuple):
    """Never changed, so copies share it. Whole matrices would grow as the square of the classes."""

    sums: Floats  # a row for each label that was known by its end
    time: np.datetime64 | None  # of its last event


def joined(stretches: Sequence[Stretch]) -> Stretch:
    sums = stretches[-1].sums.copy()
    for earlier in stretches[:-1]:
        sums[: len(earlier.sums)] += earlier.sums
    return Stretch(sums, stretches[-1].time)


@dataclass
class Trend:
    """Stretches of `size` events each. Only the last can be shorter."""

    first_event: int = 0
    size: int = 100
    events: int = 0
    stretches: list[Stretch] = field(default_factory=list)
    rows: dict[str, int] = field(default_factory=dict)  # by label, as text

    def add(self, batch: Batch, y_true: Coded, y_pred: Coded) -> None:
        while self.events + len(batch) > _MOST * self.size:
            old = self.stretches
            self.stretches = [joined(old[at : at + 2]) for at in range(0, len(old), 2)]
            self.size *= 2
        truth, guess, start = self._rows_of(y_true), self._rows_of(y_pred), 0
        while start < len(batch):
            begun = self.events % self.size
            part = slice(start, min(start + self.size - begun, len(batch)))
            w = None if batch.weight is None else batch.weight[part]
            time = None if batch.time is None else batch.time[part.stop - 1]
            new = Stretch(_sums(truth[part], guess[part], w, len(self.rows)), time)
            self.stretches.append(joined([self.stretches.pop(), new]) if begun else new)
            self.events, start = self.events + part.stop - start, part.stop

    def _rows_of(self, column: Coded) -> np.ndarray:
        rows = [self.rows.setdefault(str(label), len(self.rows)) for label in column.values]
        return np.array(rows).take(column.codes)

    def __copy__(self) -> Trend:
        return replace(self, stretches=self.stretches[:], rows=dict(self.rows))


def _sums(truth: np.ndarray, guess: np.ndarray, w: Floats | None, classes: int) -> Floats:
    wrong = np.flatnonzero(truth != guess)
    # A right event counts once, and a wrong one in both of its classes.
    cells = truth * 3
    cells[wrong] += FN
    cells = np.concatenate([cells, guess[wrong] * 3 + FP])

    def summed(weights: Floats | None) -> np.ndarray:
        return np.bincount(cells, weights, 3 * classes).reshape(classes, 3)

    events = weights = squares = summed(None)
    if w is not None:
        w = np.concatenate([w, w[wrong]])
        weights, squares = summed(w), summed(w * w)
    table = np.column_stack([weights, squares.sum(axis=1), events[:, TP] + events[:, FN]])
    return table.astype(np.float64)
