"""The difference between two models' figures on the same events, with an interval.

The interval is an asymptotic confidence sequence: it holds at every look at once. A metric is a
ratio M = sum(w u) / sum(w v), on which one event has the influence g = (u - M v) / sum(w v). The
variance of the difference is sum(w² (g_B - g_A)²), so what the models agree on adds almost none.
"""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np

from streamtally._core import Floats, Ints

METRICS = ("precision", "recall", "f1", "accuracy")
LEAST_DISAGREEMENTS = 30
Verdict = Literal["better", "worse", "equivalent", "undecided"]

_TUNING = 100  # disagreements. The sequence is at its tightest at about eight times as many.
_LEAST_BUCKETS = 20
# What a class's denominator gets from an event that has it as the truth, and as the prediction.
_SHARES = {"precision": (0.0, 1.0), "recall": (1.0, 0.0), "f1": (0.5, 0.5)}


class Triples(NamedTuple):
    """Cells of truth and two predictions, as label codes. Each has some weight."""

    truth: Ints
    champion: Ints
    challenger: Ints
    w: Floats
    w2: Floats
    bucket: Ints | None = None  # of units, if events are not independent


class Difference(NamedTuple):
    """The challenger less the champion, and its interval. NaN is undefined."""

    diff: float
    low: float
    high: float


def compare(
    cells: Triples, metric: str, positive: int | None, level: float = 0.95
) -> tuple[float, float, Difference]:
    """Both figures and their difference: of the class `positive`, or with None a macro average."""
    if not len(cells.w):
        return math.nan, math.nan, Difference(math.nan, math.nan, math.nan)
    # Squares of tiny or huge weights would leave a float's range. A power of 2 scales exactly.
    unit = math.ldexp(1, math.frexp(cells.w.max())[1])
    cells = cells._replace(w=cells.w / unit, w2=cells.w2 / unit / unit)
    (one, first), (other, second) = (
        _influence(cells, said, metric, positive) for said in (cells.champion, cells.challenger)
    )
    diff = other - one
    half = _half_width(cells, second - first, _disagree(cells, metric, positive), level)
    low, high = np.clip([diff - half, diff + half], -1, 1).tolist()
    return one, other, Difference(diff, low, high)


def verdict(found: Difference, margin: float = 0.0) -> Verdict:
    if -margin < found.low and found.high < margin:
        return "equivalent"
    return "better" if found.low > 0 else "worse" if found.high < 0 else "undecided"


def _influence(
    cells: Triples, said: Ints, metric: str, positive: int | None
) -> tuple[float, Floats]:
    """One model's figure, and the influence on it of a unit of weight in each cell."""
    truth, w = cells.truth, cells.w
    right = truth == said
    if metric == "accuracy":
        value = float(w[right].sum() / w.sum())
        return value, (right - value) / w.sum()
    size = max(int(truth.max()), int(said.max()), positive or 0) + 1
    as_truth, as_said = _SHARES[metric]

    def by_class(values: Floats) -> Floats:
        return as_truth * np.bincount(truth, values, size) + as_said * np.bincount(
            said, values, size
        )

    hits, trials = np.bincount(truth, w * right, size), by_class(w)
    scored = np.zeros(size, np.bool_)
    scored[np.append(truth, said) if positive is None else positive] = True
    if positive is not None and not trials[positive] > 0:
        return math.nan, np.zeros(len(w))
    trials = np.where(trials > 0, trials, np.inf)
    share = scored / scored.sum() / trials
    # Two more hits and misses, or a rate of 0 or 1 from a few events would seem to be certain.
    extra = 2 * by_class(cells.w2) / trials
    rate = (hits + extra) / (trials + 2 * extra)
    pull = share * rate
    influence = right * share[truth] - as_truth * pull[truth] - as_said * pull[said]
    value = float((hits / trials)[scored].mean())
    if positive is None:
        # A class that is only predicted adds a 0 to the average, which its few events must bear.
        unreal = np.bincount(truth, w, size)[said] == 0
        influence -= unreal * value / max(scored.sum() - 1, 1) / np.bincount(said, w)[said]
    return value, influence


def _disagree(cells: Triples, metric: str, positive: int | None) -> np.ndarray:
    """The cells in which the two predictions differ in a way that the metric can see."""
    truth, one, other = cells[:3]
    if metric == "accuracy" or (metric == "recall" and positive is None):
        return np.asarray((one == truth) != (other == truth))
    if positive is None:
        return np.asarray(one != other)
    differ = (one == positive) != (other == positive)
    return np.asarray(differ & (truth == positive) if metric == "recall" else differ)


def _half_width(cells: Triples, change: Floats, disagree: np.ndarray, level: float) -> float:
    squares = cells.w2[disagree].sum()
    effective = cells.w[disagree].sum() ** 2 / squares if squares > 0 else 0.0
    if effective < LEAST_DISAGREEMENTS - 1e-6:
        return math.nan
    r = effective / _TUNING
    spread = (1 + 1 / r) * math.log((1 + r) / (1 - level) ** 2)
    variance = float((cells.w2 * change**2).sum())
    if cells.bucket is not None:
        buckets = len(np.unique(cells.bucket[disagree]))
        if buckets < _LEAST_BUCKETS:
            return math.nan
        # Student's t, to first order: the variance is itself an estimate from few buckets.
        widening = buckets / (buckets - 1) * (1 + (spread + 1) / (4 * (buckets - 1))) ** 2
        between = float((np.bincount(cells.bucket, cells.w * change) ** 2).sum())
        variance = max(variance, between * widening)
    return math.sqrt(variance * spread)
