"""A stream cut into a bounded number of equal stretches, for drawing it over time."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field

from streamtally.monitor.labels import typed
from streamtally.sources.batch import Batch
from streamtally.tallies import Confusion
from streamtally.tallies.coded import Coded

_MOST = 120


@dataclass
class Trend:
    """Stretches of `size` events each, with labels as text. Only the last can be shorter."""

    first_event: int = 0
    size: int = 100
    events: int = 0
    stretches: list[Confusion] = field(default_factory=list)

    def add(self, batch: Batch, y_true: Coded, y_pred: Coded) -> None:
        while self.events + len(batch) > _MOST * self.size:
            pairs = (self.stretches[at : at + 2] for at in range(0, len(self.stretches), 2))
            self.stretches = [sum(pair[1:], copy.copy(pair[0])) for pair in pairs]
            self.size *= 2
        y_true, y_pred, start = typed(y_true, True), typed(y_pred, True), 0
        while start < len(batch):
            if self.events % self.size == 0:
                self.stretches.append(Confusion(max_classes=2**20))
            rows = slice(start, min(start + self.size - self.events % self.size, len(batch)))
            w = None if batch.weight is None else batch.weight[rows]
            self.stretches[-1].update_many(y_true[rows], y_pred[rows], w)
            self.events, start = self.events + rows.stop - start, rows.stop

    def __copy__(self) -> Trend:
        # Stretches that are full never change.
        stretches = [*self.stretches[:-1], *map(copy.copy, self.stretches[-1:])]
        return Trend(self.first_event, self.size, self.events, stretches)
