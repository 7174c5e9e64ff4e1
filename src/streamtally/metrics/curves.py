"""Threshold metrics, from the weight of positives and of negatives in each score bin."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from streamtally._core import Floats
from streamtally._core.native import Rate
from streamtally.metrics.rates import FN, FP


class Histogram(NamedTuple):
    """The bins that hold anything, from the highest scores down, by their lower edges."""

    edges: Floats
    positive: Floats
    negative: Floats

    def flagged(self) -> tuple[Floats, Floats]:
        """tp and fp with the threshold at each edge."""
        return self.positive.cumsum(), self.negative.cumsum()

    def precision_recall(self) -> tuple[Floats, Floats]:
        tp, fp = self.flagged()
        return tp / (tp + fp), _shares(tp)


def counts_at(bins: Histogram, thresholds: Floats) -> Floats:
    """A row of (tp, fp, fn, tn, support) for each threshold, flagging the edges that reach it."""
    flagged = np.searchsorted(-bins.edges, -thresholds, side="right")
    tp, fp = (np.append(0.0, running)[flagged] for running in bins.flagged())
    # Summed from the other end, since subtracting from the total would leave rounding errors.
    fn, tn = (
        np.append(side[::-1].cumsum()[::-1], 0.0)[flagged]
        for side in (bins.positive, bins.negative)
    )
    return np.column_stack([tp, fp, fn, tn, tp + fn])


def _shares(running: Floats) -> Floats:
    whole = running[-1] if len(running) else 0
    return running / whole if whole > 0 else np.full(len(running), math.nan)


def roc_auc_bounds(bins: Histogram) -> tuple[float, float]:
    """The exact AUC lies within these bounds.

    Pairs of a positive and a negative in one bin count as wrong in the first, right in the second.
    """
    positives, negatives = bins.positive.sum(), bins.negative.sum()
    if not (positives > 0 and negatives > 0):
        return math.nan, math.nan
    # Scaling by a power of two is exact, so that unit weights round only in the division.
    positive = np.ldexp(bins.positive, -math.frexp(positives)[1])
    negative = np.ldexp(bins.negative, -math.frexp(negatives)[1])
    running = positive.cumsum()
    right, tied = (negative[1:] * running[:-1]).sum(), (negative * positive).sum()
    wrong = (positive[1:] * negative.cumsum()[:-1]).sum()
    pairs = right + tied + wrong
    return float(right / pairs), float((right + tied) / pairs)


def average_precision(bins: Histogram) -> float:
    positives = bins.positive.sum()
    if not positives > 0:
        return math.nan
    return min(float((bins.precision_recall()[0] * bins.positive).sum() / positives), 1.0)


def roc_curve(bins: Histogram) -> tuple[Floats, Floats, Floats]:
    tp, fp = (np.append(0.0, running) for running in bins.flagged())
    return _shares(fp), _shares(tp), np.append(math.inf, bins.edges)


def pr_curve(bins: Histogram) -> tuple[Floats, Floats, Floats]:
    precision, recall = bins.precision_recall()
    return np.append(precision[::-1], 1.0), np.append(recall[::-1], 0.0), bins.edges[::-1].copy()


def best_threshold(bins: Histogram, rate: Rate) -> float:
    if not bins.positive.sum() > 0:
        return math.nan
    return float(bins.edges[np.argmax(rate.over(counts_at(bins, bins.edges), None, 0.0))])


def cheapest_threshold(bins: Histogram, fp: float, fn: float) -> float:
    if not len(bins.edges):
        return math.nan
    thresholds = np.append(math.inf, bins.edges)
    counts = counts_at(bins, thresholds)
    cost = fp * counts[:, FP] + fn * counts[:, FN]
    # Rounding must not settle a tie, or shards could give another threshold than a single pass.
    return float(thresholds[np.argmax(cost <= cost.min() * (1 + 1e-12))])


def threshold_for(bins: Histogram, name: str, target: float) -> float:
    """Among the edges where the rate `name` reaches `target`, the best for the other rate.

    The two rates are precision and recall. A tie goes to the edge with the higher `name`.
    """
    precision, recall = bins.precision_recall()
    held, other = (precision, recall) if name == "precision" else (recall, precision)
    reached = np.flatnonzero((held >= target) & ~np.isnan(other))
    if len(reached) == 0:
        return math.nan
    return float(bins.edges[reached[np.lexsort((-held[reached], -other[reached]))[0]]])


def calibration(bins: Histogram, score_sums: Floats, groups: int) -> tuple[Floats, Floats, Floats]:
    """Share of positives, mean score and weight, in each of `groups` equal ranges in use.

    A bin goes whole to the range that holds its mean score. Ranges are closed on the right, as
    in scikit-learn, which decides where scores such as exactly 0.3 go.
    """
    w = bins.positive + bins.negative
    place = np.clip(np.ceil(np.round(score_sums / w * groups, 10)) - 1, 0, groups - 1).astype(int)
    weight, positive, score = (
        np.bincount(place, x, groups) for x in (w, bins.positive, score_sums)
    )
    used = weight > 0
    return positive[used] / weight[used], score[used] / weight[used], weight[used].astype(float)
