"""A stream cut into a bounded number of equal stretches, for drawing it over time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamtally._core import Floats
from streamtally.monitor.labels import typed
from streamtally.sources.batch import Batch
from streamtally.tallies import Confusion
from streamtally.tallies.coded import Coded

_MOST = 120

TP, FP, FN, SQUARES = range(4)  # of each class: three weights, and the squared weight of all three


class Stretch(NamedTuple):
    """Never changed, so copies share it. Whole matrices would grow as the square of the classes."""

    sums: Floats  # a row for each label that was known by its end
    time: np.datetime64 | None  # of its last event


def joined(stretches: Sequence[Stretch]) -> Stretch:
    sums = stretches[-1].sums.copy()
    for earlier in stretches[:-1]:
        sums[: len(earlier.sums)] += earlier.sums
    return Stretch(sums, stretches[-1].time)


class Trend:
    """Stretches of `size` events each. Only the last can be shorter."""

    def __init__(self, first_event: int = 0) -> None:
        self.first_event, self.size, self.events = first_event, 100, 0
        self._stretches: list[Stretch] = []
        self._rows: dict[str, int] = {}
        # The newest events wait in a tally, which counts many times faster than NumPy would.
        self._waiting, self._settled = Confusion(max_classes=2**20), 0
        self._time: np.datetime64 | None = None

    def add(self, batch: Batch, y_true: Coded, y_pred: Coded) -> None:
        while self.events + len(batch) > _MOST * self.size:
            old, _ = self.read()
            self._stretches = [joined(old[at : at + 2]) for at in range(0, len(old), 2)]
            self.size *= 2
        y_true, y_pred, start = typed(y_true, True), typed(y_pred, True), 0
        while start < len(batch):
            part = slice(start, min(start + self.size - self.events % self.size, len(batch)))
            w = None if batch.weight is None else batch.weight[part]
            self._waiting.update_many(y_true[part], y_pred[part], w)
            self._time = None if batch.time is None else batch.time[part.stop - 1]
            self.events, start = self.events + part.stop - start, part.stop
            if self.events % self.size == 0:
                self._settle()

    def read(self) -> tuple[list[Stretch], dict[str, int]]:
        """The stretches, oldest first, and the row of each label, as text."""
        self._settle()
        return self._stretches[:], dict(self._rows)

    def _settle(self) -> None:
        if self._settled == self.events:
            return
        labels, codes, _ = self._waiting._margins()
        cells = self._waiting._cells(codes)
        rows = np.array([self._rows.setdefault(str(x), len(self._rows)) for x in labels], int)
        sums, right = np.zeros((len(self._rows), 4)), cells.truth == cells.guess
        sides = (TP, cells.truth, right), (FN, cells.truth, ~right), (FP, cells.guess, ~right)
        for column, side, chosen in sides:
            sums[rows, column] = np.bincount(side[chosen], cells.w[chosen], len(rows))
            sums[rows, SQUARES] += np.bincount(side[chosen], cells.w2[chosen], len(rows))
        begun = [self._stretches.pop()] if self._settled % self.size else []
        self._stretches.append(joined([*begun, Stretch(sums, self._time)]))
        self._waiting, self._settled = self._waiting.clone(), self.events

    def __copy__(self) -> Trend:
        twin = Trend(self.first_event)
        twin._stretches, twin._rows = self.read()
        twin.size, twin.events, twin._settled = self.size, self.events, self.events
        return twin
