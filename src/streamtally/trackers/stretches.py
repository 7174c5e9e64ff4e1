"""A stream cut into a bounded number of equal stretches, for drawing it over time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streamtally._core import Floats, Ints
from streamtally.events.prepare import Events
from streamtally.tallies.coded import Coded

_MOST = 120

TP, FP, FN, SQUARES = range(4)  # of each class: three weights, and from SQUARES on their squares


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

    def add(self, batch: Events) -> None:
        y_true, y_pred = batch.y_true, batch.y_pred
        while self.events + len(batch) > _MOST * self.size:
            old = self.stretches
            self.stretches = [joined(old[at : at + 2]) for at in range(0, len(old), 2)]
            self.size *= 2
        rows, start = (self._rows_of(y_true), self._rows_of(y_pred)), 0
        while start < len(batch):
            begun = self.events % self.size
            part = slice(start, min(start + self.size - begun, len(batch)))
            w = None if batch.weight is None else batch.weight[part]
            time = None if batch.time is None else batch.time[part.stop - 1]
            codes = y_true.codes[part], y_pred.codes[part]
            new = Stretch(_sums(codes, rows, w, len(self.rows)), time)
            self.stretches.append(joined([self.stretches.pop(), new]) if begun else new)
            self.events, start = self.events + part.stop - start, part.stop

    def _rows_of(self, column: Coded) -> Ints:
        return np.array([self.rows.setdefault(str(x), len(self.rows)) for x in column.values])

    def __deepcopy__(self, memo: object) -> Trend:
        return replace(self, stretches=self.stretches[:], rows=dict(self.rows))


def _sums(codes: tuple[Ints, Ints], rows: tuple[Ints, Ints], w: Floats | None, size: int) -> Floats:
    """Both pairs are of truth and prediction: each event's code, and each code's row."""
    w2 = None if w is None else w * w
    if (pairs := len(rows[0]) * len(rows[1])) < len(codes[0]):
        # With few classes, one pass brings the events down to the cells of their matrix.
        cells = np.multiply(codes[0], len(rows[1]), dtype=np.intp)
        cells += codes[1]
        w = np.bincount(cells, w, pairs).astype(np.float64)
        w2 = w if w2 is None else np.bincount(cells, w2, pairs).astype(np.float64)
        codes = np.divmod(np.arange(pairs), len(rows[1]))
    truth, guess = rows[0].take(codes[0]), rows[1].take(codes[1])
    wrong = np.flatnonzero(truth != guess)
    places = truth * 3
    places[wrong] += FN

    def summed(weights: Floats | None) -> Floats:
        # A wrong event counts in both of its classes.
        sums = np.bincount(places, weights, 3 * size).reshape(size, 3).astype(np.float64)
        sums[:, FP] = np.bincount(guess[wrong], None if weights is None else weights[wrong], size)
        return sums

    sums = summed(w)
    return np.column_stack([sums, sums if w2 is w else summed(w2)])
