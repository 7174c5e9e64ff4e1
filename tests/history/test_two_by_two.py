"""A period's figures from four counts are those that its tallies give, to the last digit."""

from unittest import mock

import numpy as np
import pytest

from streamtally import Monitor
from streamtally.trackers.history.two_by_two import TwoByTwo


@pytest.mark.parametrize(
    ("labels", "pos_label"), [((0, 1), None), ((1, -1), None), ((0, 1), 0), (("b", "a"), "a")]
)
@pytest.mark.parametrize("scored", [False, True])
def test_they_equal_those_of_tallies(labels, pos_label, scored):
    rng, rows = np.random.default_rng(0), 400
    # Groups and days of every size, so that any of the four counts can be 0.
    log = {name: np.array(labels)[rng.integers(2, size=rows)] for name in ("y_true", "y_pred")}
    log["y_true"][0] = labels[0]
    log |= {"ts": 1.7e9 + 86_400 * rng.geometric(0.4, rows), "site": rng.geometric(0.3, rows)}
    log |= {"score": rng.random(rows)} if scored else {}
    monitor = Monitor(time="ts", by="site", every="day", pos_label=pos_label)
    monitor.update_many(log)

    def periods():
        history = list(monitor.report().history)
        return history, repr([period.to_dict() for period in history])

    with mock.patch.object(TwoByTwo, "of", return_value=None):
        expected = periods()
    with mock.patch.object(TwoByTwo, "groups", autospec=True, side_effect=TwoByTwo.groups) as quick:
        assert periods() == expected
    assert quick.call_count > 5
