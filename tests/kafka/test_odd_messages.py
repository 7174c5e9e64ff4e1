"""No content of a message stops a running monitor, or spoils its store."""

import contextlib
import json
import sqlite3
from pathlib import Path

import pytest
from services.process import wait_for

from streamtally.sources.kafka.cluster import Cluster

from .actors import PROTOCOLS, Stream, as_options, report_at_end, stored, to_end

# What release 0.1.0 wrote before it stopped, and could not read again.
STUCK = Path(__file__).with_name("stuck-0.1.0")


def scored(size, **more):
    return [{"y_true": n % 2, "score": n % 2, **more} for n in range(size)]


def outcome(report):
    return report["overall"]["matrix"], report["skipped"]


@pytest.mark.parametrize(("ones", "stray"), [(0, "unknown"), (3, -1)])
def test_a_stray_first_truth_of_a_partition_is_skipped(stream, state, tmp_path, ones, stray):
    stream.send_rows(0, scored(5000))
    report_at_end(stream, state)
    stream.send_rows(1, [{"y_true": truth, "score": 1} for truth in [1] * ones + [stray]])
    expected = [[2500, 0], [0, 2500 + ones]], {"bad_true": 1}
    assert outcome(report_at_end(stream, state)) == outcome(stored(state)) == expected
    # The same as one backlog, of which either partition may be read first.
    assert outcome(report_at_end(stream, str(tmp_path / "other.db"))) == expected


@pytest.mark.parametrize(
    ("usual", "odd", "skipped"),
    [
        ("score", {"y_true": 1, "y_pred": 1}, "missing_score"),
        ("y_score", {"y_true": 1, "score": 1}, "missing_score"),
        ("y_pred", {"y_true": 1, "score": 1}, "missing_pred"),
    ],
)
def test_a_field_that_only_a_stray_message_has_is_not_asked_of_the_rest(
    stream, state, usual, odd, skipped
):
    stream.send_rows(0, [odd, *({"y_true": n % 2, usual: n % 2} for n in range(200))])
    assert outcome(report_at_end(stream, state)) == ([[100, 0], [0, 100]], {skipped: 1})


def test_a_consumer_whose_first_message_lacks_a_field_skips_only_that(stream, watch, state):
    watchers = [watch(stream, *as_options(PROTOCOLS["eager"])) for _ in range(2)]
    wait_for(lambda: stream.shared_by(2), "both consumers to hold a partition")
    odd = json.dumps({"y_true": 1, "score": 1}).encode()
    producer = stream.kafka.producer()
    producer.produce(stream.topic, odd, partition=1)
    for row in scored(100, y_pred=1):
        producer.produce(stream.topic, json.dumps(row).encode(), partition=0)
    assert producer.flush(60) == 0
    expected = [[0, 50], [0, 50]], {"missing_pred": 1}
    for watcher in watchers:
        line = watcher.until(lambda line: line["events"] + sum(line["skipped"].values()) == 101)
        assert outcome(line) == expected
    assert outcome(stored(state)) == expected


@pytest.mark.parametrize(
    ("name", "more", "odd", "matrix"),
    [
        ("stray-label", {}, [1, 1, 1, -1], [[50, 0], [0, 50]]),
        ("missing-field", {"y_pred": 1}, [1], [[0, 50], [0, 50]]),
    ],
)
def test_a_store_that_the_release_left_stuck_opens_again(kafka, state, name, more, odd, matrix):
    stream = Stream(kafka, 2, name)
    stream.group = "streamtally"
    stream.send_rows(0, scored(100, **more))
    stream.send_rows(1, [{"y_true": truth, "score": int(truth == 1)} for truth in odd])
    with contextlib.closing(sqlite3.connect(state)) as database, database:
        database.executescript((STUCK / f"{name}.sql").read_text())
        topic_id = Cluster(kafka.config()).topic(name).id
        database.execute("UPDATE streamtally_checkpoints SET topic_id = ?", [topic_id])
    aside = {"set_aside": len(odd)}
    assert outcome(stored(state)) == (matrix, aside)

    stream.send_rows(1, scored(100, **more))
    result = to_end(stream, state)
    assert "partition 1: its checkpoint does not merge" in " ".join(result.stderr.split())
    doubled = [[2 * count for count in row] for row in matrix]
    assert outcome(json.loads(result.stdout)) == outcome(stored(state)) == (doubled, aside)
    assert stored(state, "--every", "year")["overall"]["matrix"] == matrix
