"""Estimates the confusion matrix of unlabelled scores, by calibrating on a labelled reference."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats
from streamtally.metrics import rates
from streamtally.metrics.curves import Histogram

RATES = ("precision", "recall", "f1")
_DRAWS = 1000
_SEED = 0


class Calibration(NamedTuple):
    """A rising step function: each step's lowest score, share of positives, and sample size."""

    starts: Floats
    shares: Floats
    sizes: Floats


class Unlabelled(NamedTuple):
    """Cells of predictions: a bin's lower edge, whether they were flagged, and their weights."""

    edges: Floats
    flagged: NDArray[np.bool_]
    w: Floats
    w2: Floats


def calibrate(reference: Histogram, events_per_weight: float) -> Calibration:
    """Isotonic regression of the reference's labels on its bins."""
    from scipy.optimize import isotonic_regression

    edges, positive, negative = (column[::-1] for column in reference)
    fit = isotonic_regression(positive / (positive + negative), weights=positive + negative)
    firsts = fit.blocks[:-1]
    return Calibration(edges[firsts], fit.x[firsts].clip(0, 1), fit.weights * events_per_weight)


def _by_step(calibration: Calibration, cells: Unlabelled, w: Floats) -> Floats:
    """Sums for each step: of the predictions not flagged, and of those flagged."""
    steps = len(calibration.starts)
    step = np.maximum(np.searchsorted(calibration.starts, cells.edges, "right") - 1, 0)
    return np.bincount(step + steps * cells.flagged, w, 2 * steps).reshape(2, steps).astype(float)


def _counts(positive: Floats, w: Floats) -> Floats:
    """Rows of (tp, fp, fn, tn, 0), from the positives among `w` by step."""
    (fn, tp), (tn, fp) = (
        np.moveaxis(side.sum(axis=-1), -1, 0) for side in (positive, w - positive)
    )
    return np.column_stack([tp, fp, fn, tn, np.zeros_like(tp)]).clip(0)


def expected(calibration: Calibration, cells: Unlabelled) -> Floats:
    """The expected counts, as one row of (tp, fp, fn, tn, 0)."""
    w = _by_step(calibration, cells, cells.w)
    return _counts(w * calibration.shares, w)


def drawn(calibration: Calibration, cells: Unlabelled) -> Floats:
    """Simulated rows of counts, with the sampling error of both the labels and the reference."""
    w, w2 = (_by_step(calibration, cells, column) for column in (cells.w, cells.w2))
    sizes = np.maximum(np.divide(w * w, w2, out=np.ones_like(w), where=w2 > 0).round(), 1)
    random, hits = np.random.default_rng(_SEED), calibration.shares * calibration.sizes
    shares = random.beta(hits + 0.5, calibration.sizes - hits + 0.5, (_DRAWS, len(hits)))
    positive = random.binomial(sizes.clip(max=2**53).astype(np.int64), shares[:, None, :]) / sizes
    return _counts(positive * w, w)


def figures(counts: Floats) -> dict[str, float]:
    return {name: float(rates.BY_NAME[name].over(counts, "micro", math.nan)) for name in RATES}


def bands(counts: Floats, draws: Floats, level: float) -> dict[str, tuple[float, float]]:
    """For each rate, the central `level` of the draws, widened to hold the expected figure."""
    result = {}
    for name, figure in figures(counts).items():
        values = rates.BY_NAME[name].over(draws, None, math.nan)
        values = values[~np.isnan(values)]
        if math.isnan(figure) or len(values) == 0:
            result[name] = (math.nan, math.nan)
        else:
            low, high = np.quantile(values, [(1 - level) / 2, (1 + level) / 2]).tolist()
            result[name] = (min(low, figure), max(high, figure))
    return result
