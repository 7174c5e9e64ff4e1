"""A sequential test that a proportion lies below a floor: a mixture of CUSUMs.

Each CUSUM bets on one size of fall, and keeps `V = max(1, V * likelihood ratio)`. At the floor, `V`
gains on average at most `d` a trial, where `d` is the fall that it bets on; above it, less. So by
the maximal inequality, the mean of `(V - 1) / d` over the CUSUMs reaches `1 / rate` within `n`
trials with probability at most `n * rate`. Pooling several trials into one step can only lower a
CUSUM, so this holds however seldom the test is run.

A series is one proportion under test, such as a group's recall. It turns when its alarm starts or
ends.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints

# The factor by which each CUSUM bets that the odds of a miss grew. Saved alerts depend on these.
ODDS = np.array([1.1, 1.3, 1.8, 3.0, 6.0, 20.0])
_BETS = np.stack([ODDS, 1 / ODDS], axis=1)  # on a fall, and on a recovery

# A series keeps each CUSUM's log V, with its hits and misses since that was last 0, and the
# trials since the series last turned.
_EVIDENCE, _HITS, _MISSES = (slice(i * len(ODDS), (i + 1) * len(ODDS)) for i in range(3))
_AGE = 3 * len(ODDS)
_HEAVY, _MOST_LOST = 1.5, 0.5  # in usual trials; and of a bet that has been cut
_DECISIVE = 1000.0  # evidence beyond any limit; capping a step there keeps running sums precise


class Trials(NamedTuple):
    """Rows of one trial or several pooled, sorted by series and then by order of arrival.

    `hits` and `misses` are weights, in units of a usual trial. `hit_size` and `miss_size` are the
    weight of a single hit or miss, in the same unit. A hit is worth 1 and a miss 0, and each has
    the `credit` added.
    """

    series: Ints
    hits: Floats
    misses: Floats
    hit_size: Floats
    miss_size: Floats
    credit: Floats


class Terms(NamedTuple):
    """For each series: its floor, and how heavy its hits and its misses have been of late."""

    floor: Floats
    hit_size: Floats
    miss_size: Floats


def new_state(series: int) -> Floats:
    return np.zeros((series, _AGE + 1))


def evidence(state: Floats) -> Floats:
    """The largest log V of each series."""
    largest: Floats = state[:, _EVIDENCE].max(axis=1)
    return largest


def run(
    state: Floats, alarmed: NDArray[np.bool_], trials: Trials, terms: Terms, rate: float
) -> list[tuple[int, float]]:
    """Each row at which a series turns, with its recent proportion. Updates `state` and `alarmed`.

    A series that is `alarmed` is tested for a rise above the floor, the others for a fall below.
    """
    turns: list[tuple[int, float]] = []
    rows = np.arange(len(trials.series))
    while len(rows):
        at, recent, rest = _until_turn(state, alarmed, trials, terms, rate)
        turns += zip(rows[at].tolist(), recent.tolist(), strict=True)
        rows, trials = rows[rest], Trials._make(column[rest] for column in trials)
    return turns


def _until_turn(
    state: Floats, alarmed: NDArray[np.bool_], trials: Trials, terms: Terms, rate: float
) -> tuple[Ints, Floats, Ints]:
    """Runs each series up to its first turn.

    Returns the rows of the turns, the recent proportion at each, and the rows not yet run.
    """
    rows = np.arange(len(trials.series))
    starts = np.ones(len(rows), np.bool_)
    starts[1:] = trials.series[1:] != trials.series[:-1]
    first, own = starts.nonzero()[0], starts.cumsum() - 1
    series, side = trials.series[first], alarmed[trials.series].astype(np.intp)
    old = state[series]

    of_hit, of_miss, distance = _bets(Terms._make(t[series] for t in terms), side[first])
    slope = of_hit - of_miss
    steps = _gain(trials.hits, trials.hit_size, trials.credit, of_hit, slope, own)
    steps += _gain(trials.misses, trials.miss_size, trials.credit, of_miss, slope, own)
    evidence = _cusums(steps.clip(-_DECISIVE, _DECISIVE), old[:, _EVIDENCE].T, first)
    with np.errstate(over="ignore"):
        mixture = (np.expm1(evidence) / distance.take(own, axis=1)).sum(axis=0) / len(ODDS)

    hits, misses = sums = np.zeros((2, len(rows) + 1))
    np.cumsum([trials.hits, trials.misses], axis=1, out=sums[:, 1:])
    age = (hits + misses)[1:] + (old[:, _AGE] - hits[first] - misses[first])[own]
    # The longer an alarm lasts, the more lucky runs it meets, so the more it takes to end it.
    over = mixture >= np.where(side, 5 * (age + 100), 1 / rate)
    over_or_last = over.copy()
    over_or_last[first - 1] = True
    stop = np.minimum.reduceat(np.where(over_or_last, rows, len(rows)), first)

    zeros = (evidence <= 0) & (rows <= stop[own])
    since = np.maximum.reduceat(zeros * (rows + 1), first, axis=1).T
    new = np.empty_like(old)
    new[:, _EVIDENCE], new[:, _AGE] = evidence[:, stop].T, age[stop]
    for part, total in ((_HITS, hits), (_MISSES, misses)):
        before = np.where(since, total[since], total[first, None] - old[:, part])
        new[:, part] = total[stop + 1, None] - before
    turned = over[stop].nonzero()[0]
    best = new[turned, _EVIDENCE].argmax(axis=1)
    good, bad = new[:, _HITS][turned, best], new[:, _MISSES][turned, best]
    new[turned] = 0
    state[series] = new
    alarmed[series[turned]] ^= True
    return stop[turned], good / (good + bad), (rows > stop[own]).nonzero()[0]


def _bets(terms: Terms, side: NDArray[np.intp]) -> tuple[Floats, Floats, Floats]:
    """By CUSUM and series: the likelihood ratios of a hit and of a miss, and the fall bet on."""
    floor, odds = terms.floor, _BETS.take(side, axis=1)
    of_hit = 1 / (floor + (1 - floor) * odds)
    of_miss, distance = of_hit * odds, floor * (1 - floor) * abs(odds - 1) * of_hit
    # A bet that a heavy trial would more than wipe out is unfair: it is cut to what it can lose.
    size = np.where(side, terms.miss_size, terms.hit_size)
    loss = (1 - np.where(side, of_miss, of_hit)) * size
    ruinous, cut = (loss > 1) & (size > _HEAVY), np.maximum(loss / _MOST_LOST, 1)
    of_hit, of_miss = (np.where(ruinous, 1 + (of - 1) / cut, of) for of in (of_hit, of_miss))
    return of_hit, of_miss, distance


def _gain(
    amount: Floats, size: Floats, credit: Floats, ratio: Floats, slope: Floats, own: Ints
) -> Floats:
    """The log likelihood ratio that each row adds to each CUSUM.

    A heavy trial multiplies `ratio - 1` by its size, rather than raising `ratio` to that power, so
    that one outlier cannot pass for many events.
    """
    gain: Floats
    if (size == 1).all() and not credit.any():
        gain = np.log(ratio).take(own, axis=1) * amount
    else:
        stake = (ratio - 1).take(own, axis=1) + slope.take(own, axis=1) * credit
        gain = np.log1p(np.maximum(stake * size, -1 + 1e-15)) * (amount / size)
    return gain


def _cusums(steps: Floats, start: Floats, first: NDArray[np.intp]) -> Floats:
    """`x = max(0, x + step)` along each row, afresh from `start` at each column of `first`."""
    opening: Floats = np.maximum(start + steps[:, first], 0)
    if len(first) == steps.shape[1]:
        return opening
    # A CUSUM is a running sum less its lowest point so far. All series share one running sum, so
    # each begins with a drop larger than the previous one's gains, which resets the lowest point.
    most = np.add.reduceat(np.maximum(steps, 0), first, axis=1) + start
    steps[:, first[1:]] = -most[:, :-1] - 1
    total: Floats = steps.cumsum(axis=1)
    lowest = total.copy()
    lowest[:, first] -= opening
    total -= np.minimum.accumulate(lowest, axis=1)
    return total
