"""Streams whose classes, groups, users and labelling are uneven."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamtally import Monitor
from streamtally.trackers.alerts import units
from streamtally.trackers.alerts.places import MAX_GROUPS

from . import hard_cases
from .streams import RULE

SEEDS = range(20)


def runs_that_fire(case, **options):
    return sum(bool(case(seed, **options)) for seed in SEEDS)


@pytest.mark.parametrize("chunk", [1000, 4096])
def test_a_change_in_the_mix_of_classes_does_not_fire(chunk):
    assert runs_that_fire(hard_cases.shifting_mix, chunk=chunk) == 0


def test_a_fall_that_comes_with_a_change_in_the_mix_fires_once():
    for seed in range(5):
        [firing] = hard_cases.shifting_mix(seed, others=0.75)
        assert firing.event > hard_cases.TRIALS / 2


def test_macro_f1_over_many_classes_keeps_the_bound_and_finds_a_fall():
    assert runs_that_fire(hard_cases.many_classes) <= 4
    assert runs_that_fire(hard_cases.many_classes, level=0.77) == len(SEEDS)


def test_bursts_fire_only_if_their_unit_is_not_known():
    assert runs_that_fire(hard_cases.bursts, told=False) > 4
    assert runs_that_fire(hard_cases.bursts) == 0
    assert runs_that_fire(hard_cases.bursts, recall=0.75, share=0.5) <= 4
    assert runs_that_fire(hard_cases.bursts, recall=0.6) == len(SEEDS)


def test_sampled_misses_fire_once():
    assert [len(hard_cases.sampled_misses(seed)) for seed in SEEDS] == [1] * len(SEEDS)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.booleans(), st.integers(0, 5)), min_size=1), st.data()
)
def test_the_squares_of_a_units_trials_add_up_to_the_square_of_their_sum(rows, data):
    unit, hit, w = map(np.array, zip(*rows, strict=True))
    cut, recent, squares = data.draw(st.integers(1, len(rows))), units.RecentUnits(), 0
    for part in (slice(cut), slice(cut, None))[: 1 + (cut < len(rows))]:
        squares += recent.squares(unit[part].astype(np.uint64) * 2, hit[part], w[part] * 1.0).sum()
        recent = units.RecentUnits(recent.to_bytes())
    assert squares == (pd.Series(w).groupby([unit, hit]).sum() ** 2).sum()


def test_one_users_burst_fires_only_without_unit(report, parquet):
    y_pred = np.array([1] * 1000 + [0] * 50 + [1] * 100)
    user = np.where(y_pred, np.arange(len(y_pred)), -1)
    log = parquet(np.ones_like(y_pred), y_pred, user=user)
    assert len(report(log)["alerts"]) == 1
    assert report(log, "--unit", "user", status=0)["alerts"] == []


@pytest.mark.parametrize("gone", [1, 0], ids=["were right", "were wrong"])
def test_groups_that_have_left_free_their_places(gone):
    site = np.append(np.arange(MAX_GROUPS + 50), np.full(1000, -1))
    y_pred = np.where(site < 0, 0, gone)
    monitor = Monitor(by="site", alert=RULE)
    monitor.update_many({"y_true": np.ones_like(y_pred), "y_pred": y_pred, "site": site})
    [alert] = [alert for alert in monitor.report().alerts if alert.key]
    assert alert.key == {"site": -1}
    assert alert.event < MAX_GROUPS + 100


def test_a_firing_group_keeps_its_place_while_others_pass():
    monitor = Monitor(by="site", alert=RULE)
    monitor.update_many({"y_true": [1] * 50, "y_pred": [0] * 50, "site": [-1] * 50})
    for start in (0, MAX_GROUPS):
        ones = np.ones(MAX_GROUPS, int)
        monitor.update_many({"y_true": ones, "y_pred": ones, "site": start + np.arange(MAX_GROUPS)})
    twin = monitor + monitor.clone()
    assert [alert.key for alert in twin.report().alerts if not alert.is_over] == [{"site": -1}]
