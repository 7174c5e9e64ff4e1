"""`max_classes` bounds the labels held at once, not the labels ever seen."""

import pytest

from streamtally import Confusion, Decay, Last, MergeError, Sliding, Tumbling

from .checks import cells, refused
from .recount import WINDOWS
from .streams import T0


@pytest.mark.parametrize("model", WINDOWS, ids=repr)
@pytest.mark.parametrize("name", [int, str])
def test_a_label_too_many_is_refused_and_takes_no_slot(model, name):
    a, b, c, d, e = map(name, range(5))
    cm = Confusion(window=model.window, max_classes=3)
    cm.update(a, b, t=T0)
    with refused(cm, match="max_classes"):
        cm.update(c, d, t=T0 + 1)
    with refused(cm, match="max_classes"):
        cm.update_many([a, c, d], [a, a, a], t=T0 + 1)
    cm.update(c, d, w=0, t=T0)
    cm.update_many([c, e], [d, e], w=[0, 1], t=T0)
    assert cm.labels == [a, b, e]


@pytest.mark.parametrize("model", [model for model in WINDOWS if model.merges], ids=repr)
def test_a_merge_keeps_to_the_limit_of_its_left_side(model):
    small, large = Confusion(window=model.window, max_classes=3), Confusion(window=model.window)
    small.update(0, 1, t=T0)
    large.update(2, 3, t=T0 + 1)
    with refused(small, large, error=MergeError, match="max_classes"):
        small.merge(large)
    assert (large + small).labels == [0, 1, 2, 3]


@pytest.mark.parametrize("window", [Last(3), Sliding(3, step=1), Tumbling(1, keep=3)], ids=repr)
@pytest.mark.parametrize("name", [int, str])
@pytest.mark.parametrize("batched", [False, True])
def test_labels_that_left_the_window_free_their_slots(window, name, batched):
    cm = Confusion(window=window, max_classes=3)
    for i in range(300):
        if batched:
            cm.update_many([name(i)], [name(i)], w=i + 1, t=T0 + i)
        else:
            cm.update(name(i), name(i), w=i + 1, t=T0 + i)
    shown = [299] if isinstance(window, Tumbling) else [297, 298, 299]
    assert cells(cm) == {(name(i), name(i)): i + 1 for i in shown}
    assert len(cm.to_bytes()) < 1000


def test_labels_in_the_history_are_still_held():
    cm = Confusion(window=Tumbling(1, keep=10), max_classes=2)
    cm.update(0, 1, t=T0)
    with refused(cm, match="max_classes"):
        cm.update(2, 2, t=T0 + 1)


@pytest.mark.parametrize("window", [Decay(1), Decay(events=1)], ids=repr)
def test_labels_that_decayed_to_nothing_free_their_slots(window):
    cm = Confusion(window=window, max_classes=3)
    for i in range(1, 10):
        cm.update(i, i, t=T0 + 5000 * i)
        cm.update_many([0] * 5000, [0] * 5000, t=T0 + 5000 * (i + 1))
    assert cm.labels == [0]


def test_a_reverted_label_frees_its_slot():
    cm = Confusion(max_classes=2)
    cm.update("a", "b")
    cm.revert("a", "b")
    cm.update("c", "d")
    assert cells(cm) == {("c", "d"): 1}


def test_an_event_that_is_too_old_takes_no_slot():
    cm = Confusion(window=Sliding(60), max_classes=2)
    cm.update(0, 1, t=T0)
    cm.update(2, 3, t=T0 - 600)
    cm.update_many([4, 1], [5, 1], t=[T0 - 600, T0])
    assert (cm.labels, cm.too_old) == ([0, 1], 2)
