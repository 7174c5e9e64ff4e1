"""The release's pickles load, say what they said, and go on counting."""

import pickle

import pytest

import streamtally
from streamtally import Alert, Confusion, Estimator

from . import logs, objects
from .cases import FROZEN, frozen
from .compare import assert_holds, series, without


def load(name):
    return pickle.loads((FROZEN / "pickles" / f"{name}.pickle").read_bytes())


def reading(name):
    return frozen("pickles/readings.json")[name]


@pytest.mark.parametrize("name", objects.TALLIES)
def test_a_tally(name):
    old, new = load(name), objects.counted(name)
    assert (type(old), old.window) == (type(new), new.window)
    assert_holds(series(objects.scrape(old)), series(frozen(f"metrics/collector-{name}.prom")))
    old, new = (objects.feed(name, tally, logs.second_half) for tally in (old, new))
    assert_holds(series(objects.scrape(old)), series(objects.scrape(new)))


def test_windows():
    assert load("windows") == objects.WINDOWS
    for window in load("windows").values():
        tally = Confusion(window)
        tally.update(1, 1, t=logs.START)
        assert tally.total == 1


def test_errors():
    for error, name in zip(load("errors"), objects.ERRORS, strict=True):
        assert (type(error), str(error)) == (getattr(streamtally, name), "What went wrong.")


def test_an_alert():
    old, (new, _) = load("alert"), objects.alert_in_mid_alarm()
    assert (type(old), old.rule, old.state) == (Alert, "recall<0.75", "firing")
    assert_holds(objects.read_firings(old.firings), reading("firings"))
    for alert in (old, new):
        objects.check_each(alert, logs.BINARY)
    assert old.firings[0].resolved_event > logs.HALF
    # A firing's time is that of the check.
    assert_holds(*(without(objects.read_firings(each.firings), "time") for each in (old, new)))


def test_firings():
    assert_holds(objects.read_firings(load("firings")), reading("firings"))


def test_the_report_of_a_confusion():
    assert_holds(load("report").to_dict(), reading("report"))
    assert repr(load("report")) == reading("report-text")


def test_an_estimator():
    assert isinstance(load("estimator"), Estimator)
    assert_holds(objects.read_estimate(objects.estimate(load("estimator"))), reading("estimate"))


def test_an_estimate():
    assert_holds(objects.read_estimate(load("estimate")), reading("estimate"))


def test_river_metrics():
    for name, new in objects.river_metrics().items():
        old = load(name)
        assert type(old) is type(new)
        assert_holds(old.get(), reading(name), name)
        old, new = (objects.feed_metric(name, each, logs.second_half) for each in (old, new))
        assert_holds(old.get(), new.get(), name)
