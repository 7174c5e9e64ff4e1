"""A fixed set of the cases that `make fuzz` draws."""

from random import Random

import pytest

from streamtally import FormatError
from streamtally.monitor.detector import Detector, Firing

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
