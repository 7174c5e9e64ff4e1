"""A sequential test that a proportion lies below a floor: a mixture of CUSUMs.

Each CUSUM bets on one size of fall. While the proportion is at or above the floor, the mean of
their likelihood ratios reaches `1 / rate` within `n` trials with probability at most `n * rate`.
Taking trials in lumps can only lower a CUSUM, so this holds however seldom the test is run.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats

ODDS = np.array(
    [1.1, 1.3, 1.8, 3.0, 6.0, 20.0]
)  # by which each CUSUM multiplies the odds of a miss
RECOVERY = 100.0  # the evidence that the proportion is above the floor again, which ends an alarm

# What is kept for each CUSUM: its log likelihood ratio, and the trials since that was last 0.
EVIDENCE, HITS, MISSES = range(3)


def new_state(series: int) -> Floats:
    return np.zeros((series, 3, len(ODDS)))


def step(
    state: Floats,
    alarmed: NDArray[np.bool_],
    hits: Floats,
    misses: Floats,
    floor: float,
    rate: float,
) -> tuple[Floats, NDArray[np.bool_], Floats]:
    """The new state of each series, whether it has turned, and its recent proportion.

    A series that is `alarmed` is tested for a rise above the floor, the others for a fall below.
    """
    odds = np.where(alarmed[:, None], 1 / ODDS, ODDS)
    hits, misses = hits[:, None], misses[:, None]
    state = state.copy()
    state[:, EVIDENCE] += misses * np.log(odds) - (hits + misses) * np.log(
        floor + (1 - floor) * odds
    )
    state[:, HITS] += hits
    state[:, MISSES] += misses
    state *= state[:, None, EVIDENCE] > 0
    mixture = np.logaddexp.reduce(state[:, EVIDENCE], axis=1) - math.log(len(ODDS))
    turned = mixture >= np.where(alarmed, math.log(RECOVERY), -math.log(rate))
    best = state[np.arange(len(state)), :, state[:, EVIDENCE].argmax(axis=1)]
    recent = best[:, HITS] / np.maximum(best[:, HITS] + best[:, MISSES], 1e-300)
    state[turned] = 0
    return state, turned, recent
