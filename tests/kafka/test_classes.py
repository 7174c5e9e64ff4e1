"""Class scores and sets of labels, on topics and through a restart."""

import json

import pytest
from monitor import test_class_scores as scores
from monitor import test_label_sets as sets

from streamtally import Monitor

CASES = {
    "columns": (scores, scores.LOG, {"class_scores": "p_*", "top_k": 2}),
    "maps": (scores, scores.LOG.assign(p=scores.MAPS), {"class_scores": "p", "top_k": 2}),
    "sets": (sets, sets.LOG, {"multilabel": True}),
}


def send(kafka, topic, rows):
    for partition in (0, 1):
        events = rows[partition::2].to_dict("records")
        kafka.produce(topic, [json.dumps(event).encode() for event in events], partition)


def last_report(kafka, topic, **settings):
    with Monitor(**settings, group=topic, until_end=True, interval=0.1) as monitor:
        list(monitor.watch(kafka.url(topic)))
        return monitor.report()


@pytest.mark.parametrize("case", ["columns", "sets"])
def test_a_topic(kafka, tmp_path, case):
    (oracle, log, settings), topic = CASES[case], kafka.create_topic(2)
    for rows in log[:150], log[150:]:
        send(kafka, topic, rows)
        report = last_report(kafka, topic, **settings, state=tmp_path / "state.db")
    assert (report.events, report.skipped) == (len(log), {})
    oracle.assert_right(report.overall, log)


def test_a_join_whose_predictions_wait_through_a_restart(kafka, tmp_path):
    oracle, log, settings = CASES["maps"]
    topic, labels = kafka.create_topic(2), kafka.create_topic(2)
    join = {"truth_from": kafka.url(labels), "id": "id", "wait": "1h", "state": tmp_path / "j.db"}
    send(kafka, topic, log.drop(columns="y_true"))
    for rows in log[:150], log[150:]:
        send(kafka, labels, rows[["id", "y_true"]])
        report = last_report(kafka, topic, **settings, **join)
    assert (report.events, report.skipped) == (len(log), {})
    oracle.assert_right(report.overall, log)
