"""`streamtally.kafka.attach` in a consumer loop of the user's own."""

import itertools
import json
import re
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
from services.process import PATIENCE, wait_for

from streamtally import Confusion, Error, Grouped, Sliding
from streamtally.sources.kafka.cluster import Cluster

from .actors import LABELS, both_stores, run, stored, total

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize(
    ("protocol", "state"),
    [("eager", "postgres"), ("cooperative", "sqlite"), ("consumer", "sqlite")],
    indirect=["state"],
)
def test_consumers_join_and_leave_and_keep_their_callbacks(stream, loop, state, protocol):
    with stream.flowing():
        first = loop(protocol=protocol)
        run([first], lambda: first.counter.tally().total)
        second = loop(protocol=protocol)
        run([first, second], lambda: len(first.held) == len(second.held) == 1)
        assert first.calls[0] == "assign"
        assert {"revoke", "lost"} & set(first.calls)
        first.close()
        run([second], lambda: len(second.held) == 2)
    run([second], lambda: total(second) >= stream.total)
    assert second.counter.tally().matrix(LABELS).tolist() == stream.matrix
    second.close()
    stream.check(stored(state))


def test_a_batch_given_twice_counts_once(stream, loop):
    stream.send(100)
    reader = loop()

    def twice():
        messages = reader.consumer.consume(37, 0.02)
        reader.counter.update_many(messages[:20])
        reader.counter.update_many(messages)
        reader.counter.update_many(messages)
        return reader.counter.tally().total >= stream.total

    wait_for(twice, "the events", pause=0)
    assert reader.counter.tally().matrix(LABELS).tolist() == stream.matrix


def unpack(messages):
    site, y_true, y_pred = zip(*(struct.unpack("3B", m.value()) for m in messages), strict=True)
    return {"keys": {"site": site}, "y_true": y_true, "y_pred": y_pred}


def test_a_decoder_that_raises_costs_only_the_bad_messages(kafka, stream, loop):
    good = [bytes([i % 2, 1, i % 4 == 0]) for i in range(100)]
    for runs in (1, 2):
        kafka.produce(stream.topic, [b"short", *good[:50], None, b"", *good[50:]], partition=0)
        reader = loop(Grouped(Confusion(), by=["site"]), decode=unpack, skip=(struct.error,))
        with pytest.warns(UserWarning, match="Skipping") as said:
            run([reader], lambda: total(reader) >= 100 * runs)  # noqa: B023
        assert len(said) == len(reader.counter.skipped) == 2
        tally = reader.counter.tally()
        assert (tally[0].counts(1).tp, tally[0].counts(1).fn) == (25 * runs, 25 * runs)
        assert (tally[1].counts(1).tp, tally[1].counts(1).fn) == (0, 50 * runs)
        assert sum(reader.counter.skipped.values()) == 3 * runs
        assert reader.counter.skipped["tombstone"] == runs
        reader.close()


def test_a_passing_fault_of_the_decoder_loses_nothing(kafka, stream, loop):
    kafka.produce(stream.topic, [bytes([0, 1, 1])] * 200, partition=0)
    calls = itertools.count()

    def decode(messages):
        if next(calls) in (0, 3):
            raise ConnectionError("the schema registry is down")
        return unpack(messages)

    reader = loop(Grouped(Confusion(), by=["site"]), decode=decode)
    for _ in range(2):
        with pytest.raises(ConnectionError):
            run([reader], lambda: False)
    run([reader], lambda: total(reader) >= 200)
    assert (total(reader), reader.counter.skipped) == (200, {})


def test_a_window_takes_the_times_of_the_messages(stream, loop):
    now = int(time.time() * 1000)
    stream.send(30, partition=0, expected=False, timestamp=now - 7_200_000)
    stream.send(100, timestamp=now)
    reader = loop(Confusion(window=Sliding("1h")))
    run([reader], lambda: total(reader) >= stream.total)
    assert reader.counter.tally().matrix(LABELS).tolist() == stream.matrix


def test_a_gap_under_a_running_consumer_is_counted(kafka, stream, loop):
    stream.send(100)
    reader = loop()
    run([reader], lambda: total(reader) >= stream.total)
    # A fetch that was under way at the pause is thrown away by the client.
    reader.consumer.pause(partitions := reader.consumer.assignment())
    stream.send(30, partition=0, expected=False)
    stream.send(50, partition=0)
    kafka.delete_records(stream.topic, 0, before=130)
    reader.consumer.resume(partitions)
    with pytest.warns(UserWarning, match="Gap: 30"):
        run([reader], lambda: total(reader) >= stream.total)
    assert reader.counter.tally().matrix(LABELS).tolist() == stream.matrix
    assert reader.counter.gaps == 30


@both_stores
def test_another_kind_of_tally_is_refused(stream, loop, state):
    stream.send(100)
    reader = loop()
    run([reader], lambda: total(reader) >= stream.total)
    reader.close()
    with pytest.raises(Error, match="other options"):
        run([loop(Confusion(window=Sliding("1h")))], lambda: False)
    stream.check(stored(state))


def test_the_loop_in_the_manual(kafka, stream, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stream.send(100)
    names = {}
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "docs/kafka.md").read_text(), re.S)[0], names)
    tallies = names["monitor"](kafka.config(group_id=stream.group), stream.topic)
    wait_for(lambda: next(tallies).total >= stream.total, "the events", pause=0)
    tallies.close()
    stream.check(stored("state.db"))


def test_the_example_on_a_real_broker(kafka):
    command = [sys.executable, ROOT / "examples/kafka_stream.py", kafka.address, "2"]
    run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert run.returncode == 0, run.stderr
    assert '"events":1000,' in run.stdout.splitlines()[-1].replace(" ", "")


def test_a_label_of_the_other_type_is_skipped_in_an_empty_partition_too(kafka, stream, loop):
    def decode(messages):
        labels = [json.loads(message.value()) for message in messages]
        return {"y_true": labels, "y_pred": labels}

    kafka.produce(stream.topic, [b"1"] * 10, partition=0)
    reader = loop(decode=decode)
    run([reader], lambda: total(reader) == 10)
    kafka.produce(stream.topic, [b'"test"', b"0"], partition=1)
    with pytest.warns(UserWarning, match="Skipping"):
        run([reader], lambda: total(reader) == 11)
    assert (reader.counter.tally().labels, reader.counter.skipped) == ([0, 1], {"refused": 1})


def test_an_end_that_more_messages_followed_asks_the_brokers_nothing(stream, loop, monkeypatch):
    reader = loop(settings={"enable.partition.eof": True})
    stream.send(5)
    run([reader], lambda: total(reader) == stream.total)
    held = []
    for _ in range(2):
        stream.send(1, partition=0)
        end = 5 + stream.total - 10
        wait_for(
            lambda end=end: (
                held.extend(reader.consumer.consume(10, 0.05))
                or any(m.error() and m.offset() == end for m in held)
            ),
            "the end of the partition",
        )
    monkeypatch.setattr(Cluster, "ends", lambda *_: pytest.fail("it asked for the ends"))
    reader.counter.update_many(held)
    assert total(reader) == stream.total
