"""What `revert` refuses, and what it lets be. That it undoes an event is one of the laws."""

import math

import numpy as np
import pytest

from streamtally import Confusion, Decay, Last, Sliding, Tumbling

from .checks import cells, refused
from .streams import T0

TIMED = [Sliding(60), Tumbling(10, keep=6), Decay(60)]


@pytest.mark.parametrize("window", [None, *TIMED], ids=repr)
@pytest.mark.parametrize("cell", [(0, 1), (1, 7), ("a", "a"), (None, 1)])
def test_an_empty_cell_is_refused(window, cell):
    cm = Confusion(window=window)
    cm.update_many([0, 1], [0, 1], t=T0)
    with refused(cm):
        cm.revert(*cell, t=T0)


@pytest.mark.parametrize("window", [Last(5), Decay(events=5)], ids=repr)
def test_windows_that_count_events_refuse(window):
    cm = Confusion(window=window)
    cm.update(1, 1, t=T0)
    with refused(cm):
        cm.revert(1, 1, t=T0)


@pytest.mark.parametrize("window", TIMED, ids=repr)
def test_a_time_window_needs_the_time_of_the_event(window):
    cm = Confusion(window=window)
    cm.update(1, 1, t=T0)
    with refused(cm, match=r"\bt\b"):
        cm.revert(1, 1)
    with refused(cm):
        cm.revert(1, 1, t=T0 + 30)


@pytest.mark.parametrize("window", TIMED[:2], ids=repr)
def test_an_event_that_expired_is_let_be(window):
    cm = Confusion(window=window)
    cm.update_many([0, 1, 1], [0, 1, 1], t=[T0, T0, T0 + 600])
    before = cm.to_bytes()
    cm.revert(1, 1, t=T0)
    cm.revert(0, 0, t=T0)
    assert cm.to_bytes() == before


@pytest.mark.parametrize("window", TIMED[:2], ids=repr)
def test_the_cell_must_hold_an_event_in_that_period(window):
    cm = Confusion(window=window)
    cm.update(1, 1, t=T0 + 30)
    with refused(cm):
        cm.revert(1, 1, t=T0)


@pytest.mark.parametrize(
    ("held", "w"), [([2], 3), ([2], 1), ([1, 1], 2.5), ([1, 1], -1), ([1, 1], math.nan)]
)
def test_a_weight_that_the_cell_cannot_have_held_is_refused(held, w):
    cm = Confusion()
    cm.update_many([1] * len(held), [1] * len(held), w=held)
    with refused(cm):
        cm.revert(1, 1, w=w)


def test_an_event_of_no_weight_is_undone_by_nothing():
    cm = Confusion()
    cm.update_many([1, 1], [1, 1], w=[2, 0])
    cm.revert(1, 1, w=0)
    assert cells(cm) == {(1, 1): 2}


@pytest.mark.parametrize("seed", range(20))
def test_undoing_every_event_leaves_exactly_nothing(seed):
    rng, cm = np.random.default_rng(seed), Confusion()
    weights = rng.random(100)
    cm.update_many([1] * 100, [2] * 100, w=weights)
    for w in rng.permutation(weights):
        cm.revert(1, 2, w=w)
    assert (cm.total, cm.labels) == (0, [])


def test_undoing_a_weight_that_swamped_the_rest_warns():
    cm = Confusion()
    cm.update(1, 1, w=0.1)
    cm.update(1, 1, w=1e30)
    with pytest.warns(Warning):
        cm.revert(1, 1, w=1e30)
    assert 0 <= cm.total <= 0.1
