"""Confidence intervals for rates, from the cells of a confusion matrix."""

from __future__ import annotations

import math
import numbers
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints
from streamtally._core.native import Rate
from streamtally._errors import InputError, show
from streamtally.metrics import jackknife, rates

UNDEFINED = (math.nan, math.nan)
Mask = NDArray[np.bool_]
# Sides whose typical weights are near their mean are pooled, which is steadier. A side may be much
# lighter than it may be heavier, since pooling a light one only errs towards a wider interval.
_ALIKE, _LIGHTER = 1.2, 6
_FEW_EVENTS = 10
_FEW_CLASSES = 10  # the most for which a bootstrap is used
_MOST_THIN = 0.3  # the share of the classes that may have one true event or none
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

    @property
    def n(self) -> Floats:
        """The effective number of events in each."""
        return self.w / np.clip(self.w2 / self.w, 1e-12 * self.w, self.w)


def check_level(level: Any) -> float:
    if not isinstance(level, numbers.Real) or not 0 < float(level) < 1:
        raise InputError(f"level={show(level)} is out of range. Give one like 0.95, below 1.")
    return float(level)


class Weight(NamedTuple):
    """The weight of some events, and their squared weight."""

    w: float
    w2: float

    @property
    def typical(self) -> float:
        """The weight of one event, if each is picked in proportion to its weight."""
        return self.w2 / self.w if self.w > 0 else 0.0

    def is_like(self, typical: float) -> bool:
        """Whether its typical weight is near that one, allowing for chance among few events."""
        if not self.typical:
            return True
        leeway = _ALIKE * math.exp(1.5 * min(math.sqrt(self.typical / self.w), 1))
        return typical / leeway / _LIGHTER <= self.typical <= typical * leeway


class Side(NamedTuple):
    """The hits or the misses of a proportion."""

    seen: Weight
    # Labels are often sampled by prediction. So an event that has not been seen weighs as much as
    # those of the predictions among which it can occur.
    among: Weight


@lru_cache(16)
def normal_quantile(level: float) -> float:
    from statistics import NormalDist  # slow to import, and seldom needed

    return -NormalDist().inv_cdf((1 - level) / 2)


def wilson(share: float, size: float, z: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion seen in a sample of `size`."""
    pull = z * z / size
    centre = share + pull / 2
    reach = math.sqrt(pull * (share * (1 - share) + pull / 4))
    low, high = (centre - reach) / (1 + pull), (centre + reach) / (1 + pull)
    return max(0.0, min(low, share)) if share else 0.0, min(1.0, max(high, share))


def proportion(hits: Side, misses: Side, z: float) -> tuple[float, float]:
    """The score interval of the hits' share. Where both sides weigh alike, it is Wilson's."""
    total, squares = hits.seen.w + misses.seen.w, hits.seen.w2 + misses.seen.w2
    size = total / squares * total if squares > 0 else 0.0
    if not 0 < size < math.inf:
        return UNDEFINED
    share = hits.seen.w / total
    if all(weight.is_like(total / size) for weight in (*hits, *misses)):
        return wilson(share, size, z)
    low, high = _lowest_share(hits.seen, misses, z), 1 - _lowest_share(misses.seen, hits, z)
    return min(low, share), max(high, share)


def _lowest_share(own: Weight, other: Side, z: float) -> float:
    """The lowest true share of `own` from which the observed one is within `z` standard errors.

    At a lower share, `own` has fewer events like those seen, and `other` has more unseen ones. The
    side whose events are heavier is the less certain, so it makes up more of the difference.
    """
    total = own.w + other.seen.w
    seen, typical = own.w / total, own.typical / total
    squares = other.seen.w2 / total / total
    unseen = max(other.seen.typical, other.among.typical) / total or typical
    if typical < sys.float_info.min or not seen / typical:
        return 0.0  # There are no such events, or too little of them to divide by.
    low, high = 0.0, seen
    for _ in range(44):
        share = (low + high) / 2
        gap = seen - share
        step = gap / ((1 - share) * typical + share * unseen)
        fewer, more = seen - step * typical, step * unseen
        variance = (1 - share) ** 2 * fewer * typical + share**2 * (squares + more * unseen)
        low, high = (share, high) if gap * gap > z * z * variance else (low, share)
    if (events := seen / typical) < _FEW_EVENTS:
        # A score bound is too high for so few. This is Poisson's, after Wilson and Hilferty.
        least = seen * max(1 - 1 / (9 * events) - z / (3 * math.sqrt(events)), 0) ** 3
        return min(low, least / (least + 1 - seen)) if least else 0.0
    return low


def outcomes(rate: Rate | None, cells: Cells, index: int) -> tuple[Mask, Mask]:
    """The cells that are hits, and those that are misses, of one class. No rate is accuracy."""
    if rate is None:
        return cells.truth == cells.guess, cells.truth != cells.guess
    true, said = cells.truth == index, cells.guess == index
    hits = ~true & ~said if rate.of_negatives else true & said
    return hits, (true & ~said & (rate.per_fn > 0)) | (said & ~true & (rate.per_fp > 0))


def sides(rate: Rate | None, cells: Cells, index: int) -> tuple[Side, Side]:
    def weight(own: Mask) -> Weight:
        return Weight(float(cells.w[own].sum()), float(cells.w2[own].sum()))

    hits, misses = map(weight, outcomes(rate, cells, index))
    said = cells.guess == index
    return _sides(rate, hits, misses, weight(said), weight(~said))


def _sides(
    rate: Rate | None, hits: Weight, misses: Weight, said: Weight, rest: Weight
) -> tuple[Side, Side]:
    """`said` are the events predicted as the class, and `rest` all others."""
    if rate is None:
        return Side(hits, rest), Side(misses, rest)
    wrong = [among for among, cost in ((rest, rate.per_fn), (said, rate.per_fp)) if cost > 0]
    heaviest = max(wrong, key=lambda among: among.typical)
    return Side(hits, rest if rate.of_negatives else said), Side(misses, heaviest)


def as_rate(rate: Rate | None, ends: tuple[float, float]) -> tuple[float, float]:
    """F1 is no proportion, so its interval is mapped from that of Jaccard's index."""
    low, high = ends
    return (2 * low / (1 + low), 2 * high / (1 + high)) if rate is rates.F1 else ends


def for_class(rate: Rate | None, cells: Cells, index: int, level: float) -> tuple[float, float]:
    return as_rate(rate, proportion(*sides(rate, cells, index), normal_quantile(level)))


def for_each_rate(
    chosen: Iterable[Rate], cells: Cells, index: int, level: float
) -> list[tuple[float, float]]:
    """`for_class` of several rates of the positives, from one pass over the cells."""
    kinds = 2 * (cells.truth == index) + (cells.guess == index)
    columns = [np.bincount(kinds, column, 4).tolist() for column in (cells.w, cells.w2)]

    def sums(rate: Rate) -> list[list[float]]:
        with_fp, with_fn = rate.per_fp > 0, rate.per_fn > 0
        both = (
            (tp, (fp if with_fp else 0.0) + (fn if with_fn else 0.0), tp + fp, tn + fn)
            for tn, fp, fn, tp in columns
        )
        return list(map(list, zip(*both, strict=True)))

    return [for_weights(rate, sums(rate), level) for rate in chosen]


def for_weights(rate: Rate, sums: list[list[float]], level: float) -> tuple[float, float]:
    """From (w, w2) of a class's hits, its misses, its predictions, and all other predictions."""
    own = _sides(rate, *(Weight(*pair) for pair in sums))
    return as_rate(rate, proportion(*own, normal_quantile(level)))


def for_fbeta(
    rate: Rate, tp: Weight, fp: Weight, fn: Weight, rest: Weight, *, level: float
) -> tuple[float, float]:
    """Of one class, where `rest` are the events that are not predicted as it.

    It is mapped from the share of hits, among which the cheaper kind of error weighs less.
    """

    def added(*parts: tuple[Weight, float]) -> Weight:
        return Weight(sum(x.w * k for x, k in parts), sum(x.w2 * k * k for x, k in parts))

    most, said = max(rate.per_fp, rate.per_fn), added((tp, 1), (fp, 1))
    per_fp, per_fn = rate.per_fp / most, rate.per_fn / most
    among = max(added((rest, per_fn)), added((said, per_fp)), key=lambda own: own.typical)
    misses = Side(added((fp, per_fp), (fn, per_fn)), among)
    low, high = proportion(Side(tp, said), misses, normal_quantile(level))
    return low / (low + most * (1 - low)), high / (high + most * (1 - high))


def for_accuracy(cells: Cells, level: float) -> tuple[float, float]:
    return for_class(None, cells, -1, level)


def for_micro(rate: Rate, cells: Cells, classes: int, level: float) -> tuple[float, float]:
    """The interval of accuracy, mapped to a micro average, which depends on nothing else."""
    ends = np.array([[a, 1 - a, 1 - a, classes - 2 + a, 1] for a in for_accuracy(cells, level)])
    low, high = rate.over(ends, None, math.nan).tolist()
    return UNDEFINED if rate.of_negatives and classes < 2 else (low, high)


def for_mean(
    rate: Rate, cells: Cells, counts: Floats, average: str, level: float
) -> tuple[float, float]:
    """The interval of a macro or weighted average, unless `thin_classes` has some.

    The bootstrap serves for a few large classes. With small ones it is too narrow, and doubles
    the bias of their mean. Then the interval holds both the jackknife's and one made from
    the classes' own.
    """
    if len(cells.w) == 0 or not 0 < cells.w2.sum() < math.inf:
        return UNDEFINED
    if average == "macro" and thin_classes(cells, len(counts)):
        return UNDEFINED
    # For a rate of the negatives, every class has nearly all the events.
    if rate.of_negatives or _suits_bootstrap(cells, len(counts)):
        return _bootstrap(rate, cells, counts, average, level)
    seen = rate.over(counts, average, 0.0)
    below, above = _reach_by_class(rate, cells, counts, average, level)
    error = jackknife.by_event(rate, cells, counts, average)
    return error.widen((seen - below, seen + above), seen, normal_quantile(level))


def _suits_bootstrap(cells: Cells, classes: int) -> bool:
    """Few classes, each with events enough for their number, whose predictions weigh alike."""
    if classes > _FEW_CLASSES:
        return False
    events = np.concatenate([np.bincount(side, cells.n) for side in (cells.truth, cells.guess)])
    said = map(Weight, *(np.bincount(cells.guess, column) for column in (cells.w, cells.w2)))
    typical = cells.w2.sum() / cells.w.sum()
    enough = events[events > 0].min() > 2 * classes - 1.5
    return bool(enough) and all(weight.is_like(typical) for weight in said)


def _reach_by_class(
    rate: Rate, cells: Cells, counts: Floats, average: str, level: float
) -> tuple[float, float]:
    """How far below and above the mean the classes' own intervals reach, added in squares.

    Only these allow for the errors that a small class has not shown yet.
    """
    classes, right = len(counts), cells.truth == cells.guess

    def sums(side: Ints, own: Mask) -> Floats:
        return np.column_stack([np.bincount(side, x * own, classes) for x in (cells.w, cells.w2)])

    tp, fn, fp = sums(cells.truth, right), sums(cells.truth, ~right), sums(cells.guess, ~right)
    misses, said = fn * (rate.per_fn > 0) + fp * (rate.per_fp > 0), tp + fp
    # Classes with equal counts, as most small ones have, share one interval.
    rows, row_of = np.unique(np.hstack([tp, misses, said]), axis=0, return_inverse=True)
    rows = np.hstack([rows, np.maximum(said.sum(axis=0) - rows[:, 4:], 0)]).reshape(-1, 4, 2)
    ends = np.array([for_weights(rate, row, level) for row in rows.tolist()])[row_of]
    shares = counts[:, rates.SUPPORT] if average == "weighted" else np.ones(classes)
    reach = np.nan_to_num(ends - rate.over(counts, None, 0.0)[:, None])
    below, above = np.sqrt((shares / shares.sum()) ** 2 @ reach**2).tolist()
    return below, above


def thin_classes(cells: Cells, classes: int) -> int:
    """How many classes have at most one true event, if they are too many for a macro average.

    They are the sign of classes that have not been seen at all, whose figures could be anything.
    """
    thin = int((np.bincount(cells.truth, cells.n, classes) < 1.5).sum())
    return thin if thin > max(_MOST_THIN * classes, 2) else 0


def _bootstrap(
    rate: Rate, cells: Cells, counts: Floats, average: str, level: float
) -> tuple[float, float]:
    """A seeded Bayesian bootstrap of a macro or weighted average.

    Each cell is drawn from a gamma distribution at its own effective sample size. Each class's
    tp, fp and fn get 1/classes of an event more, so that a small perfect sample is not certain.
    """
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
