"""Measures of a whole confusion matrix, from rows of (tp, fp, fn, tn, support)."""

from __future__ import annotations

import math

import numpy as np

from streamtally._core import Floats
from streamtally.metrics.rates import SUPPORT, TP


def balanced_accuracy(counts: Floats, floor: float) -> float:
    """The mean recall of the classes whose share of the truth is above `floor`."""
    seen = counts[counts[:, SUPPORT] > floor * counts[:, SUPPORT].sum()]
    return float(np.mean(seen[:, TP] / seen[:, SUPPORT])) if len(seen) else math.nan


def mcc(counts: Floats) -> float:
    covariance, truth, predicted = _moments(counts)
    spread = math.sqrt((truth @ _others(truth)) * (predicted @ _others(predicted)))
    return max(-1.0, min(covariance / spread, 1.0)) if spread > 0 else math.nan


def cohen_kappa(counts: Floats) -> float:
    covariance, truth, predicted = _moments(counts)
    chance_of_error = float(truth @ _others(predicted))
    return min(covariance / chance_of_error, 1.0) if chance_of_error > 0 else math.nan


def _moments(counts: Floats) -> tuple[float, Floats, Floats]:
    # Scaling by a power of two is exact, and keeps products of huge or tiny weights in range.
    tp, fp, fn, tn, support = np.ldexp(counts, -math.frexp(counts[:, SUPPORT].sum())[1]).T
    return float(tp @ tn - fp @ fn), support, tp + fp


def _others(weights: Floats) -> Floats:
    """The sum of the other entries: exactly 0 where they are, which total minus own is not."""
    result = np.zeros(len(weights))
    result[1:] = weights[:-1].cumsum()
    result[:-1] += weights[:0:-1].cumsum()[::-1]
    return result
