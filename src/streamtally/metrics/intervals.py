"""Confidence intervals for rates, from the cells of a confusion matrix."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints
from streamtally._core.native import Rate
from streamtally._errors import InputError, show
from streamtally.metrics import rates

UNDEFINED = (math.nan, math.nan)
_SEED = 0
_MOST_DRAWS, _FEWEST_DRAWS = 1000, 200
_MOST_CELLS = 2000  # a larger matrix has its errors pooled by class, and gets fewer draws
_BLOCK = 500_000  # random numbers held at a time


class Cells(NamedTuple):
    """The cells of a matrix that hold anything: row, column, weight and squared weight."""

    truth: Ints
    guess: Ints
    w: Floats
    w2: Floats


def check_level(level: Any) -> float:
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise InputError(f"level={show(level)} is out of range. Give one like 0.95, below 1.")
    return float(level)


def wilson(share: float, size: float, level: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion seen in a sample of `size`."""
    from statistics import NormalDist  # slow to import, and seldom needed

    pull = NormalDist().inv_cdf((1 - level) / 2) ** 2 / size
    centre = share + pull / 2
    reach = math.sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    return max(0.0, min(low, share)) if share else 0.0, min(1.0, max(high, share))


def _proportion(
    cells: Cells, hits: NDArray[np.bool_], misses: NDArray[np.bool_], level: float
) -> tuple[float, float]:
    good, bad = float(cells.w[hits].sum()), float(cells.w[misses].sum())
    squares = float(cells.w2[hits | misses].sum())
    size = (good + bad) / squares * (good + bad) if squares > 0 else 0.0
    return wilson(good / (good + bad), size, level) if 0 < size < math.inf else UNDEFINED


def for_accuracy(cells: Cells, level: float) -> tuple[float, float]:
    right = cells.truth == cells.guess
    return _proportion(cells, right, ~right, level)


def for_class(rate: Rate, cells: Cells, index: int, level: float) -> tuple[float, float]:
    """Wilson's interval for one class. F1 is no proportion, so it is mapped from Jaccard's."""
    true, said = cells.truth == index, cells.guess == index
    hits = ~true & ~said if rate.of_negatives else true & said
    misses = (true & ~said & (rate.per_fn > 0)) | (said & ~true & (rate.per_fp > 0))
    low, high = _proportion(cells, hits, misses, level)
    return (2 * low / (1 + low), 2 * high / (1 + high)) if rate is rates.F1 else (low, high)


def for_micro(rate: Rate, cells: Cells, classes: int, level: float) -> tuple[float, float]:
    """The interval of accuracy, mapped to a micro average, which depends on nothing else."""
    ends = np.array([[a, 1 - a, 1 - a, classes - 2 + a, 1] for a in for_accuracy(cells, level)])
    low, high = rate.over(ends, None, math.nan).tolist()
    return UNDEFINED if rate.of_negatives and classes < 2 else (low, high)


def for_mean(
    rate: Rate, cells: Cells, counts: Floats, average: str, level: float
) -> tuple[float, float]:
    """A seeded Bayesian bootstrap of a macro or weighted average.

    Each cell is drawn from a gamma distribution at its own effective sample size. Each class's
    tp, fp and fn get 1/classes of an event more, so that a small perfect sample is not certain.
    """
    if len(cells.w) == 0 or not 0 < cells.w2.sum() < math.inf:
        return UNDEFINED
    classes, typical = len(counts), cells.w2.sum() / cells.w.sum()
    pooled = len(cells.w) > max(_MOST_CELLS, 3 * classes)
    cells = _pooled(cells, classes) if pooled else cells
    scale = np.maximum(cells.w2 / cells.w, 1e-100 * typical)
    defined = ~np.isnan(rate.over(counts, None, math.nan))
    random = np.random.default_rng(_SEED)
    draws = min(
        max(_MOST_DRAWS * _MOST_CELLS // (len(cells.w) + 3 * classes), _FEWEST_DRAWS), _MOST_DRAWS
    )
    block = max(1, _BLOCK // (len(cells.w) + 5 * classes))
    # The sampler changes its method at a shape of 1, so rounding errors must not decide the side.
    shapes, results = (cells.w / scale).round(9), []
    for done in range(0, draws, block):
        size = min(block, draws - done)
        drawn = random.standard_gamma(shapes, (size, len(scale))) * scale
        prior = random.standard_gamma(1 / classes, (size, classes, 3)) * typical
        table = _margins(cells, drawn, prior, pooled)
        each = rate.over(table.reshape(-1, 5), None, 0.0).reshape(size, classes) * defined
        weights = table[..., rates.SUPPORT] if average == "weighted" else None
        results.append(np.average(each, axis=1, weights=weights))
    low, high = np.quantile(np.concatenate(results), [(1 - level) / 2, (1 + level) / 2]).tolist()
    seen = rate.over(counts, average, 0.0)
    return min(low, seen), max(high, seen)


def _pooled(cells: Cells, classes: int) -> Cells:
    """A smaller matrix: each class keeps its hits, one cell for all its fn and one for its fp.

    The other side of those two cells is an extra class, numbered `classes`.
    """
    right, own, rest = cells.truth == cells.guess, np.arange(classes), np.full(classes, classes)
    w, w2 = (
        np.concatenate(
            [column[right], *(np.bincount(s[~right], column[~right], classes) for s in cells[:2])]
        ).astype(np.float64, copy=False)
        for column in (cells.w, cells.w2)
    )
    truth = np.concatenate([cells.truth[right], own, rest])
    guess = np.concatenate([cells.guess[right], rest, own])
    return Cells(truth[w > 0], guess[w > 0], w[w > 0], w2[w > 0])


def _margins(cells: Cells, drawn: Floats, prior: Floats, pooled: bool) -> Floats:
    """(tp, fp, fn, tn, support) for each draw and class, from the drawn weights of the cells."""
    size, classes, _ = prior.shape
    table = np.zeros((size, classes, 5))
    right = cells.truth == cells.guess
    table[:, cells.truth[right], rates.TP] = drawn[:, right]
    offsets, errors = np.arange(size)[:, None] * (classes + 1), drawn[:, ~right].ravel()
    for column, side in ((rates.FN, cells.truth), (rates.FP, cells.guess)):
        sums = np.bincount((offsets + side[~right]).ravel(), errors, size * (classes + 1))
        table[..., column] = sums.reshape(size, classes + 1)[:, :classes]
    if pooled:  # Every error is one class's fn and another's fp, so their totals move together.
        fn, fp = (table[..., column].sum(axis=1, keepdims=True) for column in (rates.FN, rates.FP))
        table[..., rates.FP] *= fn / fp
    table[..., :3] += prior
    support = table[..., rates.SUPPORT] = table[..., rates.TP] + table[..., rates.FN]
    rest = support.sum(axis=1, keepdims=True) - support - table[..., rates.FP]
    table[..., rates.TN] = np.maximum(rest, 0)
    return table
