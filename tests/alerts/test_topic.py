"""Alerts over the partitions of a topic, on a real broker."""

import json

import pytest
from kafka.actors import PROTOCOLS, Stream, as_options
from services.process import wait_for

from .streams import RULE


@pytest.mark.parametrize("window", [[], ["--sliding", "1h"]], ids=["all", "sliding"])
def test_evidence_adds_up_over_partitions_and_restarts(kafka, run, report, window):
    stream = Stream(kafka, partitions=2)

    def after(hits, misses, *options):
        rows = [{"y_true": 1, "y_pred": p, "site": "a"} for p in [1] * hits + [0] * misses]
        for partition in range(2):
            kafka.produce(stream.topic, [json.dumps(row).encode() for row in rows], partition)
        usual = ["--state", "state.db", "--group", stream.group, "--until-end", "--format", "json"]
        result = run("watch", kafka.url(stream.topic), *usual, "--by", "site", *window, *options)
        return json.loads(result.stdout)

    after(3, 1)  # Events from before the rule still count in its numbering.
    assert after(12, 12, "--alert", RULE)["alerts"] == []
    fired = after(12, 12, "--alert", RULE)
    assert [alert["key"] for alert in fired["alerts"]] == [None, {"site": "a"}]
    assert all(56 < alert["event"] <= 104 for alert in fired["alerts"])
    assert fired["rules"][0]["state"] == "firing"
    assert report("state.db")["alerts"] == fired["alerts"]

    mended = after(25, 0, "--alert", RULE)
    assert (mended["rules"][0]["state"], mended["rules"][0]["fired"]) == ("ok", 2)
    assert all(104 < alert["resolved_event"] <= 154 for alert in mended["alerts"])


def test_two_consumers_each_test_the_whole_topic(kafka, watch, tmp_path):
    stream = Stream(kafka, partitions=2)
    options = ["--state", tmp_path / "state.db", "--group", stream.group, "--alert", RULE]
    options += as_options(PROTOCOLS["eager"])
    both = [watch(kafka.url(stream.topic), *options) for _ in range(2)]
    wait_for(lambda: stream.shared_by(2), "both consumers to hold a partition")
    # Neither partition has evidence enough by itself.
    rows = [json.dumps({"y_true": 1, "y_pred": n % 2}).encode() for n in range(50)]
    for partition in range(2):
        kafka.produce(stream.topic, rows, partition)
    firing = {"rule": RULE, "state": "firing", "fired": 1, "false_alarm_rate": 1e-5}
    for process in both:
        assert process.until(events=100, rules=[firing])["alerts"][0]["event"] > 50


def test_counts_that_a_rule_has_not_seen_are_tested(kafka, run, report):
    stream = Stream(kafka)

    def after(y_pred, *options):
        rows = [json.dumps({"y_true": 1, "y_pred": p}).encode() for p in y_pred]
        kafka.produce(stream.topic, rows, 0)
        usual = ["--state", "state.db", "--group", stream.group, "--until-end", "--format", "json"]
        return json.loads(run("watch", kafka.url(stream.topic), *usual, *options).stdout)

    assert after([1] * 50, "--alert", RULE)["rules"][0]["state"] == "ok"
    after([0] * 500)
    assert report("state.db")["rules"][0]["state"] == "firing"
    assert after([], "--alert", "recall<0.01")["rules"][0]["state"] == "ok"
    assert after([0], "--alert", "recall<0.01")["rules"][0]["state"] == "ok"
    assert after([], "--alert", "recall<0.5")["rules"][0]["state"] == "firing"
