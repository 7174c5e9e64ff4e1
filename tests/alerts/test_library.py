"""`Alert` as a program uses it."""

import pickle
import threading
import time

import numpy as np
import pytest
from prometheus_client import CollectorRegistry

from streamtally import Alert, Confusion, FormatError, Grouped, InputError, Scores, Sliding
from streamtally.prometheus import Collector

from .streams import RULE, checked, stream, turns

DIP = ((2000, 0.9), (1000, 0.4), (3000, 0.95))


def test_merged_shards_fire_as_one_tally_does():
    y_true, y_pred = stream(0, *DIP, positives=0.3)
    alert, shards = Alert(RULE), [Confusion() for _ in range(4)]
    for start in range(0, len(y_true), 200):
        for index, shard in enumerate(shards):
            rows = slice(start + index, start + 200, 4)
            shard.update_many(y_true[rows], y_pred[rows])
        alert.check(sum(shards))
    fired, resolved = turns(alert.firings)
    assert 2000 < fired < 3000 < resolved
    assert [fired, resolved] == turns(checked(y_true, y_pred, 200).firings)
    assert alert.state == "ok"


def test_a_saved_alert_goes_on_as_the_original_would():
    y_true, y_pred = stream(0, *DIP, positives=0.3)
    by = np.array(["a", None, "b"] * 2000)
    alert, tally = Alert(RULE), Grouped(Confusion(), by="site")
    for start in range(0, len(y_true), 100):
        rows = slice(start, start + 100)
        tally.update_many({"site": by[rows]}, y_true[rows], y_pred[rows])
        alert.check(tally)
        alert = pickle.loads(pickle.dumps(alert))
    unbroken = checked(y_true, y_pred, 100, by=by)
    for key in (None, ("a",), ("b",), (None,)):
        assert turns(alert.firings, key) == turns(unbroken.firings, key) != []


def test_checking_again_adds_no_evidence():
    alert, cm = Alert(RULE), Confusion()
    cm.update_many([1] * 10, [0, 1] * 5)
    assert {alert.check(cm) for _ in range(100)} == {"ok"}


def test_no_data_until_an_event_bears_on_the_metric_and_once_events_stop(monkeypatch):
    alert, cm = Alert(RULE, no_data_after="1h"), Confusion()
    assert alert.check(cm) == "no_data"
    cm.update(0, 0)
    assert alert.check(cm) == "no_data"
    cm.update(1, 1)
    assert alert.check(cm) == "ok"
    later = time.monotonic() + 3601
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert alert.state == alert.check(cm) == "no_data"
    cm.update(0, 0)
    assert alert.check(cm) == "ok"


def test_a_named_label_and_a_cut_of_scores():
    cm, sc = Confusion(), Scores()
    cm.update_many(["fraud", "fine"] * 100, ["fine"] * 200)
    sc.update_many([1, 0] * 100, [0.4, 0.1] * 100)
    states = [Alert(RULE, pos_label=label).check(cm) for label in ("fraud", "fine", "Fraud")]
    assert states == ["firing", "ok", "no_data"]
    assert [Alert(RULE).check(sc.at(cut)) for cut in (0.3, 0.5)] == ["ok", "firing"]


def test_threads_may_count_and_check_at_once():
    alert, cm, states = Alert(RULE), Confusion(), []

    def work():
        for _ in range(50):
            cm.update_many([1] * 10, [0] * 10)
            states.append(alert.check(cm))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(states), len(alert.firings)) == (200, 1)


def test_a_collector_exports_it():
    alert, tally, registry = Alert(RULE), Grouped(Confusion(), by="site"), CollectorRegistry()
    registry.register(Collector(tally, alerts=[alert]))

    def value(name, **labels):
        return registry.get_sample_value(f"streamtally_{name}", {"rule": RULE, **labels})

    assert (value("alert_firing"), value("alert_no_data")) == (0, 1)
    tally.update_many({"site": ["a"] * 50 + ["b"] * 950}, [1] * 1000, [0] * 50 + [1] * 950)
    alert.check(tally)
    assert (value("alert_firing"), value("alert_no_data"), value("alerts_fired_total")) == (1, 0, 1)
    assert [value("group_alert_firing", site=site) for site in "ab"] == [1, None]


@pytest.mark.parametrize("text", [" Recall < .75 ", "recall<75%", "recall<0.750"])
def test_a_rule_has_one_spelling(text):
    assert Alert(text).rule == RULE


@pytest.mark.parametrize("rule", ["", "recall", "recall>0.7", "auc<0.7", "f1<75", "f1<0", None])
def test_a_bad_rule_is_refused_with_an_example(rule):
    with pytest.raises(InputError, match=RULE):
        Alert(rule)


@pytest.mark.parametrize("rate", [0, 0.5, float("nan"), "low"])
def test_a_bad_rate_is_refused(rate):
    with pytest.raises(InputError, match="false-alarm rate"):
        Alert(RULE, false_alarm_rate=rate)


def test_a_tally_that_is_no_running_total_is_refused_and_changes_nothing():
    alert, first, next_batch = Alert(RULE), Confusion(), Confusion()
    first.update_many([1, 1, 1], [1, 1, 0])
    next_batch.update_many([1] * 4, [1, 0, 0, 0])
    alert.check(first)
    before = alert.to_bytes()
    with pytest.raises(InputError, match="running total"):
        alert.check(next_batch)
    for tally in (Confusion(window=Sliding("1h")), Scores(), None):
        with pytest.raises(InputError, match="no window"):
            alert.check(tally)
    assert alert.to_bytes() == before


def test_other_bytes_are_refused():
    for data in (b"", Alert(RULE).to_bytes()[:-1], Confusion().to_bytes()):
        with pytest.raises(FormatError):
            Alert.from_bytes(data)
