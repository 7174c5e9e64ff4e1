"""Alerts test a join's events in time order, however its rows are read."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from streamtally import Monitor
from streamtally.join import pending, untested
from streamtally.monitor import join_watermark

from .oracle import START, merged
from .test_feeds import Feeds, first
from .test_files import FILES, watched

WAIT = 3600
OPTIONS = [*FILES, "--time", "t", "--wait", WAIT]
ASSUMING = ["--unlabelled-as", 0, "--alert", "precision<0.3"]


def half_labelled(size=2000, step=60):
    """Predictions of 1, of which every second one is confirmed 10 seconds later."""
    predictions = pd.DataFrame(
        {"id": range(size), "t": START + step * np.arange(size), "y_pred": 1}
    )
    return predictions, pd.DataFrame({"id": predictions.id, "t": predictions.t + 10, "y_true": 1})[
        ::2
    ]


def states(report):
    return [(rule.state, rule.fired) for rule in report.rules]


@pytest.mark.filterwarnings("ignore:The labels end")
@pytest.mark.parametrize("step", [60, 0], ids=["a minute apart", "at one time"])
def test_a_backlog_of_assumed_labels_fires_nothing(run, put, step):
    predictions, labels = half_labelled(step=step)
    last = {"id": [-1], "t": predictions.t.max() + 2 * WAIT, "y_pred": 0}
    put(pd.concat([predictions, pd.DataFrame(last)]), labels)
    for found in (run.json(*OPTIONS, *ASSUMING), watched(run, *OPTIONS, *ASSUMING)):
        assert (found["overall"]["precision"], found["alerts"]) == (0.5, [])
    settings = {"truth_from": "l.csv", "id": "id", "time": "t", "wait": WAIT, "unlabelled_as": 0}
    with Monitor(**settings, alert="precision<0.3") as monitor:
        monitor.read("p.csv")
        assert states(monitor.report()) == [("ok", 0)]
    with Monitor(**settings, alert="precision<0.3", until_end=True) as monitor:
        list(monitor.watch("p.csv"))
        assert states(monitor.report()) == [("ok", 0)]


def test_labels_are_not_tested_before_the_predictions_that_lack_one(run, put):
    """Only errors are reported, so the labelled predictions alone have an accuracy of 0."""
    predictions, labels = half_labelled(step=1)
    put(predictions.assign(y_pred=0), labels[::5])
    options = [*OPTIONS, "--unlabelled-as", 0, "--alert", "accuracy<0.5"]
    for found in (run.json(*options), watched(run, *options)):
        assert (found["events"], found["alerts"]) == (200, [])


def falling(size=3000):
    """Simulated. Site b's precision falls for a while. No two rows share a time."""
    rng, n = np.random.default_rng(0), np.arange(size)
    site = rng.choice(["a", "b"], size)
    bad = (site == "b") & (n > size // 3) & (n < size // 2)
    y_true = (rng.random(size) < np.where(bad, 0.05, 0.9)) * 1
    t = START + 20 * n
    predictions = pd.DataFrame({"id": n, "t": t, "y_pred": 1, "site": site})
    known = t + 20 * rng.integers(-20, 170, size) + (n + 1) / 2**12
    return predictions, pd.DataFrame({"id": n, "t": known, "y_true": y_true})


def firings(run, call, *arguments):
    report = json.loads(run(call, *arguments, "--format", "json", status=call == "report").stdout)
    names = ("event", "key", "time", "resolved_event")
    return [[*map(each.get, names), round(each["value"], 6)] for each in report["alerts"]]


RULE = ["--by", "site", "--alert", "precision<0.7"]


def in_test_order(run, write, both, assumed, live, keep=lambda events: events):
    """The firings of a plain log that has each event at the time at which it is due."""
    events = keep(merged(*both, wait=WAIT, unlabelled_as=assumed)[0])
    if assumed is None and live:
        events = events.assign(t=events[["t", "t_label"]].max(axis=1))
    elif assumed is not None:
        events = events.assign(t=events.t + WAIT)
        events = events[events.t < max(side.t.max() for side in both)]
    write("due.csv", events.sort_values("t"))
    wanted = firings(run, "report", "due.csv", "--time", "t", *RULE)
    assert wanted
    return wanted


@pytest.fixture
def small_lots(monkeypatch):
    monkeypatch.setattr(pending, "CHUNK", 256)
    monkeypatch.setattr(untested, "LOT_ROWS", 40)
    monkeypatch.setattr(untested, "MERGED_ROWS", 200)


@pytest.mark.usefixtures("small_lots")
@pytest.mark.parametrize("assumed", [None, 0])
def test_firings_are_those_of_a_log_in_the_order_of_the_tests(run, put, write, assumed):
    predictions, labels = falling()
    both = predictions, labels if assumed is None else labels[labels.y_true == 1]
    options = [*OPTIONS, *RULE, *([] if assumed is None else ["--unlabelled-as", assumed])]
    wanted = in_test_order(run, write, both, assumed, live=True)
    put(*(side.sample(frac=1, random_state=0) for side in both))
    assert firings(run, "report", *options) == in_test_order(run, write, both, assumed, live=False)
    assert firings(run, "watch", *options, "--until-end") == wanted

    since = START + 20 * 600
    chosen = in_test_order(
        run, write, both, assumed, False, lambda e: e[(e.site == "b") & (e.t >= since)]
    )
    assert firings(run, "report", *options, "--where", "site=b", "--since", since) == chosen

    for end in (START + 28_000, START + 31_000, np.inf):  # Restarts, inside the fall.
        put(*(side[side.t < end].sort_values("t") for side in both))
        found = firings(run, "watch", *options, "--until-end", "--state", "join.db")
    assert found == wanted


def test_a_rule_that_is_added_later_also_tests_the_labels_that_came_before(run, put):
    predictions, labels = half_labelled(step=1)
    put(predictions, labels)
    watched(run, *OPTIONS, *ASSUMING[:2], "--state", "join.db")
    with open("p.csv", "a") as file:
        print(f"-1,{START + 3 * WAIT},0", file=file)
    found = watched(run, *OPTIONS, *ASSUMING, "--state", "join.db")
    assert (found["overall"]["precision"], found["alerts"]) == (0.5, [])


def test_damaged_untested_events_are_an_error(run, put):
    put(*half_labelled(20))
    watched(run, *OPTIONS, *ASSUMING, "--state", "join.db")
    with closing(sqlite3.connect("join.db")) as database, database:
        database.execute("UPDATE streamtally_untested_predictions SET time = 0, events = x'9100'")
    assert "damaged" in run.error("watch", *OPTIONS, *ASSUMING, "--state", "join.db", "--until-end")


@pytest.mark.usefixtures("soon_idle")
def test_a_running_join_is_quiet_on_a_backlog_and_fires_on_a_fall(kafka, tmp_path):
    feeds = Feeds(kafka, tmp_path / "join.db")
    for side, rows in enumerate(half_labelled()):
        feeds.send(side, json.loads(rows.to_json(orient="records")))
    with Monitor(**feeds.settings, alert="precision<0.3") as monitor:
        reports = monitor.watch(feeds.source)
        assert states(first(reports, lambda report: report.join.expired > 990)) == [("ok", 0)]
        feeds.predict(range(2000, 2200), 120_000)
        feeds.predict([2200], 130_000)
        assert states(first(reports, lambda report: report.join.expired == 1200)) == [("firing", 1)]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.usefixtures("run")
def test_labels_that_were_refused_are_not_tested(put):
    """Past the limit on classes a running join skips rows, and so must its alerts."""
    ids = np.arange(10_500)
    y_true = np.where(ids < 10_000, ids, -ids)
    both = pd.DataFrame({"id": ids, "t": START + ids, "y_pred": y_true.clip(0), "y_true": y_true})
    settings = {"truth_from": "l.csv", "id": "id", "time": "t", "wait": WAIT, "state": "join.db"}
    for rows in (both[:10], both):
        put(rows[["id", "t", "y_pred"]], rows[["id", "t", "y_true"]])
        with Monitor(**settings, alert="accuracy<0.9", until_end=True) as monitor:
            list(monitor.watch("p.csv"))
            report = monitor.report()
    assert (report.skipped, states(report)) == ({"refused": 500}, [("ok", 0)])


@pytest.mark.usefixtures("soon_idle")
def test_a_fall_that_ends_in_a_backlogs_last_rows_is_not_told(
    kafka, tmp_path, webhook, monkeypatch
):
    monkeypatch.setattr(join_watermark, "IDLE_SECONDS", 2.5)
    feeds = Feeds(kafka, tmp_path / "join.db", label_partitions=2)
    feeds.predict(range(100), 0, y_pred=0)
    feeds.predict(range(100, 400), 20)
    feeds.label(range(100), 10)  # This partition holds the tests back until it is idle.
    feeds.label(range(100, 400), 30, partition=1)
    settings = feeds.settings | {"unlabelled_as": None, "notify": webhook.url}
    with Monitor(**settings, alert="recall<0.75", no_data_after="1h") as monitor:
        first(monitor.watch(feeds.source), lambda report: states(report) == [("ok", 1)])
    assert webhook.taken == []
