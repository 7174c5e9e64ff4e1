"""A fixed set of the cases that `make fuzz` draws."""

import math
from random import Random

import msgspec
import numpy as np
import pytest
from format.test_damage import framed

from streamtally import Alert, Confusion, FormatError, Grouped
from streamtally.metrics import intervals
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.alerts.records import Firing

from .damage import TARGETS


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_gives_a_result_or_our_own_error(target, tmp_path):
    accepted = {TARGETS[target](Random(seed), tmp_path / "case") for seed in range(100)}
    assert accepted == {True, False}


@pytest.mark.parametrize("time", [2.0**62, -(2.0**62), float("nan")])
def test_a_saved_alert_with_an_impossible_time_is_refused(time):
    saved = Detector("recall<0.9", 1e-5).save()
    saved.firings.append(Firing(None, 1, 0.5, time))
    with pytest.raises(FormatError):
        Detector.restore(saved)


@pytest.mark.parametrize("weight", [0.0, 1e-200])
def test_weights_that_contradict_their_squares_give_no_interval(weight):
    cells = intervals.Cells(*map(np.array, ([0], [0], [weight], [1.0])))
    assert np.isnan(intervals.for_accuracy(cells, 0.95)).all()


@pytest.mark.parametrize("damage", [{"value": math.nan}, {"key": [math.inf]}], ids=str)
def test_a_saved_firing_that_is_no_number_is_refused(damage):
    alert, cm = Alert("recall<0.9"), Grouped(Confusion(), "site")
    cm.update_many(["a"] * 100, [1] * 100, [0] * 100)
    alert.check(cm)
    tree = msgspec.msgpack.decode(alert.to_bytes()[20:-4])
    tree["notes"]["alerts"][0]["firings"][0] |= damage
    with pytest.raises(FormatError, match="not a number"):
        Alert.from_bytes(framed(msgspec.msgpack.encode(tree)))
