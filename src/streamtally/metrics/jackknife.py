"""The bias and the standard error of a mean over classes, by leaving events out in turn."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from streamtally._core import Floats, Ints
from streamtally._core.native import Rate
from streamtally.metrics.rates import FN, FP, SUPPORT, TP

_MORE_BIAS = 1.5  # With classes of a few events, the jackknife finds only part of the bias.


class Error(NamedTuple):
    bias: float
    deviation: float

    def widen(self, ends: tuple[float, float], seen: float, z: float) -> tuple[float, float]:
        """`ends`, and all within `z` deviations of the figure, with its bias or without."""
        centres, reach = (seen, seen - _MORE_BIAS * self.bias), z * self.deviation
        low, high = min(ends[0], min(centres) - reach), max(ends[1], max(centres) + reach)
        return max(low, 0.0), min(high, 1.0)


def terms(rate: Rate, counts: Floats, average: str, floor: Floats | float) -> Floats:
    """What each row of counts adds above and below the line of the mean.

    A count of at most `floor` is what rounding has left of one that was taken out.
    """
    counts = np.where(counts > floor, counts, 0.0)
    shown = counts[:, [TP, FP, FN]].any(axis=1)
    weights = counts[:, SUPPORT] if average == "weighted" else shown
    return np.column_stack([rate.over(counts, None, 0.0) * weights, weights])


def by_event(
    rate: Rate, cells: tuple[Ints, Ints, Floats, Floats], counts: Floats, average: str
) -> Error:
    """A cell stands for its effective number of events. The rate must not depend on tn."""
    truth, guess, w, w2 = cells
    weight = np.clip(w2 / w, 1e-12 * w, w)
    right, floor = truth == guess, 1e-9 * weight[:, None]
    of_truth, of_guess, each = counts[truth], counts[guess], terms(rate, counts, average, 0.0)
    of_truth[:, TP] -= weight * right
    of_truth[:, FN] -= weight * ~right
    of_truth[:, SUPPORT] -= weight
    of_guess[:, FP] -= weight * ~right
    change = terms(rate, of_truth, average, floor) - each[truth]
    change += (terms(rate, of_guess, average, floor) - each[guess]) * ~right[:, None]
    above, below = each.sum(axis=0)
    left = below + change[:, 1]
    moves = change[:, 0] - above / below * change[:, 1]
    moves = np.divide(moves, left, out=np.zeros_like(left), where=left > 1e-9 * below)
    events = w / weight
    return Error(float(events @ moves), math.sqrt(events @ moves**2))
