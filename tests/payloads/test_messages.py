"""Batches, keys, headers and the user's own decoder: on the real broker, and for files."""

import json
import sys
import time
from pathlib import Path

import pytest
from kafka.actors import Stream, report_at_end, stored, to_end
from services.process import PATIENCE

from streamtally import InputError, Monitor

DECODERS = """
def pairs(messages):
    '''A message such as 10 11 holds two events, so the list is not one to one.'''
    words = (word for message in messages for word in message.value().decode().split())
    return [{"y_true": int(word[0]), "y_pred": int(word[1])} for word in words]

def lists(messages):
    return [pairs([message]) or None for message in messages]
"""


@pytest.fixture
def decoders(run, monkeypatch):
    Path("own_decoders.py").write_text(DECODERS)
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.delitem(sys.modules, "own_decoders", raising=False)


def send(stream, messages):
    producer = stream.kafka.producer()
    for value, options in messages:
        value = value if value is None or type(value) is bytes else json.dumps(value).encode()
        producer.produce(stream.topic, value, partition=0, **options)
    assert producer.flush(PATIENCE) == 0


@pytest.mark.parametrize("decode", [None, "pairs", "lists"])
def test_each_event_has_its_messages_time_key_and_header(kafka, decoders, decode):
    def message(minute, *pairs):
        value = " ".join(pairs).encode()
        if not decode:
            value = {"t": [int(p[0]) for p in pairs], "p": [{"is": p[1:]} for p in pairs]}
        about = {"key": json.dumps({"n": minute}), "headers": {"x.model": f"m{minute}"}}
        return value, about | {"timestamp": start + 60_000 * minute}

    stream, start = Stream(kafka), (int(time.time()) // 60 - 30) * 60_000
    options = ["--by", "@key.n", "--by", "@header.x.model", "--tumbling", "1m"]
    named = ["--true", "t[*]", "--pred", "p[*].is"]
    options += ["--decode", f"own_decoders:{decode}"] if decode else named
    send(stream, [message(0, "11", "10", "00"), message(1), message(2, "01"), message(3, "1")])
    assert report_at_end(stream, "state.db", *options)["events"] == 4
    send(stream, [(None, {}), message(4, "11", "11")])
    report = report_at_end(stream, "state.db", *options)
    assert report["skipped"] == {"tombstone": 1, "undecodable" if decode else "missing_pred": 1}
    periods = stored("state.db", "--every", "1m")["history"]
    found = [(*group["key"].values(), group["total"]) for p in periods for group in p["groups"]]
    assert found == [(0, "m0", 3), (2, "m2", 1), (4, "m4", 2)]
    assert [period["total"] for period in periods] == [3, 0, 1, 0, 2]


def test_a_join_by_key_and_header(kafka, run):
    scored, reported = Stream(kafka), Stream(kafka)
    send(scored, [({"predictions": [p]}, {"key": f'"id{i}"'}) for i, p in enumerate([0.9, 0.2])])
    send(scored, [({"predictions": [0.9]}, {"key": (7).to_bytes(8)})])
    send(reported, [({"fee": 15}, {"headers": {"payment": f"id{i}"}}) for i in range(2)])
    options = ["--score", "predictions", "--truth-from", kafka.url(reported.topic), "--wait", "1h"]
    options += ["--id", "@key", "--truth-id", "@header.payment", "--labelled-as", "1"]
    report = report_at_end(scored, "state.db", *options)
    assert (report["events"], report["overall"]["recall"]) == (2, 0.5)
    assert report["skipped"] == {"wrong_type": 1}


def test_a_topic_warns_of_a_path_that_leads_nowhere(kafka, run):
    send(stream := Stream(kafka), [({"y_true": 1, "y_pred": 1, "m": [{"site": "a"}]}, {})])
    assert "leads to nothing" in to_end(stream, "state.db", "--by", "m[0].stie").stderr


@pytest.mark.parametrize("command", [["report"], ["watch", "--until-end"]])
def test_the_lines_of_a_file_are_messages(run, decoders, command):
    Path("log").write_text("11 10\r\n\nxx\n00")
    result = run(*command, "log", "--decode", "own_decoders:pairs", "--format", "json")
    report = json.loads(result.stdout)
    assert (report["overall"]["matrix"], report["skipped"]) == (
        [[1, 0], [1, 1]],
        {"undecodable": 1},
    )
    assert "line 3" in result.stderr


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("own_decoders", "module:function"),
        ("own_decoders:nope", "cannot load"),
        ("os:sep", "name of"),
    ],
)
def test_a_decoder_that_cannot_be_loaded(run, decoders, name, words):
    Path("log").write_text("11\n")
    assert words in run.error("report", "log", "--decode", name)


def test_an_outage_in_the_decoder_skips_nothing(tmp_path):
    def decode(messages):
        raise ConnectionError("no route")

    (tmp_path / "log").write_text("11\n")
    with pytest.raises(InputError, match="no fault of a message"):
        Monitor(decode=decode).read(tmp_path / "log")


def test_a_saved_monitor_names_no_code():
    assert b"json:loads" not in Monitor(decode="json:loads").to_bytes()
