"""False alarms and delays, counted on seeded streams."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from streamtally.cli import app

from .streams import RULE, checked, each_event, stream

FALL = 20_000
RUNS = 30  # benchmarks/test_alerts.py has 200 of each.


@pytest.fixture(params=["library", "report"])
def firings(request, parquet):
    """The events at which `recall<0.75` fires, with the default settings."""

    def library(y_true, y_pred):
        every = 1000 if len(y_true) < 200_000 else 10_000
        return [f.event for f in checked(y_true, y_pred, every, until_firing=True).firings]

    def report(y_true, y_pred):
        words = ["report", str(parquet(y_true, y_pred)), "--alert", RULE, "--format", "json"]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        events = [alert["event"] for alert in json.loads(result.stdout)["alerts"]]
        assert result.exit_code == bool(events)
        return events

    return library if request.param == "library" else report


def test_steady_streams_with_rare_positives_stay_quiet(firings):
    assert not any(firings(*stream(seed, (200_000, 0.8))) for seed in range(RUNS))


def test_every_fall_in_recall_is_found_soon(firings):
    found = [firings(*stream(seed, (FALL, 0.8), (60_000, 0.5))) for seed in range(RUNS)]
    assert all(found)
    delays = [events[0] - FALL for events in found]
    assert min(delays) > 0
    assert np.median(delays) <= 10_000


def at_the_floor(seed, size, floor=0.75):
    return stream(seed, (size, floor), positives=1)


@pytest.mark.parametrize("floor", [0.05, 0.75, 0.99])
def test_the_bound_holds_at_the_floor_and_is_not_idle(floor):
    rule, runs, size, rate = f"recall<{floor}", 200, 2000, 1e-4
    found = [each_event(*at_the_floor(s, size, floor), rule, rate=rate).fired for s in range(runs)]
    assert 0 < np.count_nonzero(found) <= runs * size * rate


@pytest.mark.parametrize("every", [7, 500])
def test_checking_less_often_never_fires_sooner(every):
    fired = 0
    for seed in range(15):
        columns = at_the_floor(seed, 1000, 0.7)
        for seldom in checked(*columns, every, false_alarm_rate=1e-3).firings[:1]:
            assert each_event(*columns, rate=1e-3).firings[0].event <= seldom.event
            fired += 1
    assert fired


def test_a_thousand_groups_share_one_bound():
    runs, size, rate = 20, 50_000, 4e-6
    by = np.random.default_rng(1000).integers(0, 1000, size)
    fired = [each_event(*at_the_floor(seed, size), by=by, rate=rate).fired for seed in range(runs)]
    assert np.count_nonzero(fired) <= runs * size * rate


def test_one_bad_group_in_a_thousand_is_named():
    y_true, y_pred = at_the_floor(0, 100_000, 0.85)
    by = np.random.default_rng(1).integers(0, 1000, len(y_true))
    y_pred[by == 617] &= np.arange((by == 617).sum()) % 4 == 0
    assert [firing.key for firing in checked(y_true, y_pred, 20_000, by=by).firings] == [(617,)]


@pytest.mark.parametrize("weights", ["spread", "wild", "heavy misses", "heavy hits"])
def test_the_bound_holds_under_weights(weights):
    runs, size, rate, fired = 60, 4000, 5e-5, np.zeros(2)
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        miss = {"heavy misses": 50, "heavy hits": 1 / 50}.get(weights, 1)
        hit = rng.random(size) < 0.75 / (0.75 + 0.25 / miss)  # The weighted recall is 0.75.
        w = np.where(hit, 1, miss) * rng.lognormal(
            0, {"spread": 1, "wild": 2}.get(weights, 0), size
        )
        columns = np.ones(size, int), hit.astype(int)
        fired[0] += bool(each_event(*columns, w=w, rate=rate).fired)
        fired[1] += bool(checked(*columns, 400, w=w, false_alarm_rate=rate).firings)
    assert fired.max() <= runs * size * rate


def test_the_unit_of_the_weights_does_not_matter():
    columns = stream(0, (500, 0.9), (2000, 0.5), positives=1)
    w = np.random.default_rng(1).lognormal(0, 1, 2500)
    [event] = {each_event(*columns, w=w * unit).firings[0].event for unit in (1e-9, 1, 1e9)}
    assert 500 < event < 1000


def test_one_huge_weight_neither_fires_nor_deafens():
    y_true, y_pred = stream(0, (80_000, 0.9), (2000, 0.5), positives=1)
    w = np.ones(len(y_true))
    y_pred[5000], w[5000] = 0, 1e6
    for firings in (
        each_event(y_true, y_pred, w=w).firings,
        checked(y_true, y_pred, 500, w=w).firings,
    ):
        assert [80_000 < firing.event <= 80_500 for firing in firings] == [True]


@pytest.mark.parametrize("recall", [0.5, 0.72])
def test_a_metric_that_stays_low_fires_once(recall):
    assert each_event(*at_the_floor(0, 300_000, recall)).fired == 1
