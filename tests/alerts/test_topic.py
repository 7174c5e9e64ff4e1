"""Alerts over the partitions of a topic, on a real broker."""

import json

import pytest
from kafka.actors import Stream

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
