"""The trials of a macro average, which is a proportion once every class weighs the same."""

from __future__ import annotations

import numpy as np

from streamtally._core import Floats, Ints
from streamtally.trackers.alerts.trials import MEMORY, Flags, Increments, Worth, ratio

_FORGOTTEN, _SETTLED, _MANY = 1e-6, 20, 100  # thresholds on a class's recent events
_BLOCK = 128  # events: how quickly a change in the mix is made up for


def worth(metric: str, cells: Increments, shares: Floats, levels: Floats, drift: Floats) -> Worth:
    """Each class is weighed by the inverse of its recent share of the trials.

    Three arrays with a row for each series are updated. For each class, `shares` has the weight of
    its recent trials, and the recent events in which it has had any part; and `levels` the weight
    of its recent hits, and of the trials that those were among. `drift` is for `_credits`.
    """
    tried, seen = shares[:, ::2], shares[:, 1::2]
    series, wrong = cells.series, cells.truth != cells.guess

    def by_class(labels: Ints, w: Floats) -> Floats:
        flat = np.bincount(series * seen.shape[1] + labels, w, seen.size)
        return flat.reshape(seen.shape).astype(np.float64)

    true, said = by_class(cells.truth, cells.w), by_class(cells.guess, cells.w)
    total = true.sum(axis=1)
    events = ratio(total**2, np.bincount(series, cells.w2, len(shares)))
    kept = 0.5 ** (events / MEMORY / np.maximum((seen > 0).sum(axis=1), 1))[:, None]
    shares *= kept
    levels *= kept
    seen += (true + said) * ratio(events, total)[:, None]
    if metric == "specificity":
        tried += np.maximum(total[:, None] - true, 0)
    else:
        new = true if metric == "recall" else said if metric == "precision" else true + said
        tried += new
        levels[:, ::2] += by_class(cells.truth, cells.w * ~wrong) * (2 if metric == "f1" else 1)
        levels[:, 1::2] += new
    tried *= seen >= _FORGOTTEN
    seen *= seen >= _FORGOTTEN

    usual = ratio(tried.sum(axis=1), seen.astype(bool).sum(axis=1))
    own = ratio(cells.w2, cells.w) * wrong

    def weight(labels: Ints) -> Floats:
        trials = tried[series, labels]
        if metric == "f1":
            # A hit adds two trials to its class, and a miss one. So that misses do not weigh more
            # in a class that has had few events, each is weighed as if it had added two.
            trials = trials + own * (seen[series, labels] < _MANY)
        return ratio(usual[series], trials)

    of_truth, of_guess = weight(cells.truth), weight(cells.guess)
    credit: Floats | float = 0.0
    if metric == "specificity":
        weights = ratio(usual[:, None], tried)
        size, trial = of_guess, np.maximum(weights.sum(axis=1)[series] - of_truth, 0)
    else:
        side = {"recall": 1.0, "f1": 0.5, "precision": 0.0}[metric]
        of_truth, of_guess = of_truth * side, of_guess * (1 - side)
        size = trial = of_truth + of_guess
        handicap = _handicaps(levels, tried > 0, seen)
        owed = of_truth * handicap[series, cells.truth] + of_guess * handicap[series, cells.guess]
        credit = _credits(cells, owed, trial, drift)
    # A class with no trial counts as 0, as in the average, once it has had the time to get one.
    share = ratio((tried > 0).sum(axis=1), ((tried > 0) | (seen >= _SETTLED)).sum(axis=1))[series]
    hit = np.maximum(trial - size * wrong, 0) * share
    return Worth(hit, trial - hit, np.where(size > 0, size, 1), credit * share)


def _handicaps(levels: Floats, active: Flags, seen: Floats) -> Floats:
    """How far each class has been below the mean of the classes.

    Under the right weights these cancel out. But the weights lag behind a change in the mix, and a
    hard class that is overweighed pulls the average down by just what is left of them.
    """
    hits, trials = levels[:, ::2], levels[:, 1::2]
    trust = seen / (seen + _SETTLED) * (active & (trials > 0))
    trust *= seen.sum(axis=1, keepdims=True) > 2 * MEMORY  # Until then, the weights hardly lag.
    level = ratio(hits, trials)
    mean = ratio((trust * level).sum(axis=1), trust.sum(axis=1))
    handicaps: Floats = trust * (mean[:, None] - level)
    return handicaps


def _credits(cells: Increments, owed: Floats, trial: Floats, drift: Floats) -> Floats:
    """The mean handicap of the latest trials, at each cell. `drift` has its two sums by series."""
    series = cells.series
    block = (np.arange(len(series)) - np.searchsorted(series, series)) // _BLOCK
    shape = (int(block.max()) + 1, len(drift))
    parts = (cells.w * owed, cells.w * trial, cells.w, cells.w2)
    flat = [np.bincount(block * shape[1] + series, part, shape[0] * shape[1]) for part in parts]
    sums, means = np.stack(flat, axis=1, dtype=float).reshape(*shape, 4), np.zeros(shape)
    for own, mean in zip(sums, means, strict=True):
        drift *= 0.5 ** (ratio(own[:, 2] ** 2, own[:, 3]) / _BLOCK)[:, None]
        drift += own[:, :2]
        np.divide(drift[:, 0], drift[:, 1], out=mean, where=drift[:, 1] > 0)
    credits: Floats = means[block, series]
    return credits
