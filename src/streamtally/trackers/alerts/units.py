"""Makes the trials of one unit, such as a user, count as the one heavy trial that they may be."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats
from streamtally.trackers.alerts.trials import Flags

REACH = 4096  # trials: a unit's earlier ones are forgotten
_TRIAL = np.dtype([("key", "<u8"), ("w", "<f8")])


class RecentUnits:
    def __init__(self, saved: bytes = b"") -> None:
        self._trials = np.frombuffer(saved, _TRIAL)
        if not (np.isfinite(w := self._trials["w"]) & (w >= 0)).all():
            raise ValueError("a weight is not a number")

    def squares(self, units: NDArray[np.uint64], hit: Flags, w: Floats) -> Floats:
        """What each trial adds to the square of the weight of its unit's hits, or of its misses."""
        new = np.empty(len(w), _TRIAL)
        new["key"], new["w"] = units ^ hit, w
        trials = np.concatenate([self._trials, new])
        self._trials = trials[-REACH:]
        order = trials["key"].argsort(kind="stable")
        keys = trials["key"][order]
        # Each unit's trials lie on a line in order, with a gap beyond reach before the next unit.
        line = np.append(0, (keys[1:] != keys[:-1]).cumsum()) * (len(trials) + REACH) + order
        total = np.append(0, trials["w"][order].cumsum())
        earlier = np.empty(len(trials))
        earlier[order] = total[:-1] - total[np.searchsorted(line, line - REACH)]
        return w * (w + 2 * earlier[len(trials) - len(w) :])

    def to_bytes(self) -> bytes:
        return self._trials.tobytes()
