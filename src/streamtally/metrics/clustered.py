"""Intervals for events that come in units, by a jackknife over buckets of whole units.

Each holds the interval for independent events, so naming a unit never makes one narrower.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from streamtally._core import Floats, Ints
from streamtally._core.native import Rate
from streamtally.metrics import intervals, jackknife, rates
from streamtally.metrics.intervals import UNDEFINED, Cells, Side, Weight

BUCKETS = 32
FEWEST_BUCKETS = 5  # counted as if they were of equal weight
_CHANCE = 1.5  # Buckets of single events seldom vary by more than so many times what is expected.
_UNSEEN = 0.5  # the share of unseen events that is taken to come in large units


class Bucketed(NamedTuple):
    """The cells of each bucket's matrix."""

    cells: Cells
    bucket: Ints

    def weights(self, own: intervals.Mask | bool = True) -> Floats:
        return np.bincount(self.bucket, self.cells.w * own, BUCKETS).astype(np.float64)


def _quantile(weights: Floats, level: float) -> float:
    """Student's, for as many equal buckets as these are worth. NaN if that is too few."""
    from scipy.special import stdtrit

    shares = weights / (weights.sum() or 1)
    buckets = 1 / (shares @ shares) if shares.any() else 0
    enough = buckets > FEWEST_BUCKETS - 1e-6
    return float(stdtrit(buckets - 1, (1 + level) / 2)) if enough else math.nan


def _error(seen: float, without: Floats) -> jackknife.Error:
    """From the figure `without` each bucket in turn."""
    others = len(without) - 1
    return jackknife.Error(others * (without.mean() - seen), math.sqrt(others * without.var()))


def for_class(rate: Rate | None, own: Bucketed, index: int, level: float) -> tuple[float, float]:
    """The score interval of a sample that is smaller by the design effect. No rate is accuracy."""
    hits, misses = map(own.weights, intervals.outcomes(rate, own.cells, index))
    weights, total = hits + misses, float((hits + misses).sum())
    if math.isnan(t := _quantile(weights, level)):
        return UNDEFINED
    share, sides = hits.sum() / total, intervals.sides(rate, own.cells, index)
    independent = (1 - share) ** 2 * sides[0].seen.w2 + share**2 * sides[1].seen.w2
    without = ((hits.sum() - hits) / (total - weights))[weights > 0]
    variance = (_error(share, without).deviation * total) ** 2
    effect = max(variance / independent, 1.0) if independent > 0 else 1.0
    hit, miss = (Side(*(Weight(w, w2 * effect) for w, w2 in side)) for side in sides)
    low, high = intervals.proportion(hit, miss, t)
    # The large units may all have been hits by luck, so each end allows for unseen ones.
    unseen = t * t * _UNSEEN * _large_unit(weights, sides[0].seen.w2 + sides[1].seen.w2) / total
    low = share - _further(share - low, unseen * low**2)
    high = share + _further(high - share, unseen * (1 - high) ** 2)
    alone = intervals.proportion(*sides, intervals.normal_quantile(level))
    return intervals.as_rate(rate, (max(min(low, alone[0]), 0.0), min(max(high, alone[1]), 1.0)))


def _large_unit(weights: Floats, squares: float) -> float:
    """About what a large unit weighs, from how much more the buckets vary than single events would.

    Units of one size show as variance, and a few large ones among small ones as skew.
    """
    total = float(weights.sum())
    deviations = (weights - weights.mean()) / total
    variance = float(deviations @ deviations)
    excess = variance - _CHANCE * squares / total / total
    if excess <= 0:
        return 0.0
    return total * max(excess, float((deviations**3).sum()) / variance)


def _further(reach: float, growth: float) -> float:
    """The reach of a score interval whose squared reach grows by this much with each step."""
    return growth / 2 + math.hypot(growth / 2, reach)


def for_macro(
    rate: Rate, own: Bucketed, alone: tuple[float, float], level: float
) -> tuple[float, float]:
    """`alone` is the interval for independent events."""
    if math.isnan(t := _quantile(own.weights(), level)) or math.isnan(alone[0]):
        return UNDEFINED
    truth, guess, w, _ = own.cells
    classes, right = int(max(truth.max(), guess.max())) + 1, truth == guess
    counts = np.zeros((BUCKETS, classes, 5))
    np.add.at(counts, (own.bucket, truth, np.where(right, rates.TP, rates.FN)), w)
    np.add.at(counts[..., rates.FP], (own.bucket, guess), w * ~right)
    whole = counts.sum(axis=0)

    def mean(table: Floats) -> float:
        above, below = jackknife.terms(rate, table, "macro", 1e-12 * whole).sum(axis=0)
        return float(above / below)

    without = np.array([mean(whole - each) for each in counts if each.any()])
    return _error(seen := mean(whole), without).widen(alone, seen, t)
