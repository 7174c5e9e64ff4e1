"""Records that the broker takes back: by compaction, or by cutting a log short."""

import json

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from services.process import PATIENCE, wait_for

from streamtally import InputError
from streamtally.sources.kafka import offsets
from streamtally.sources.kafka.cluster import Cluster

from .actors import (
    QUICK,
    Stream,
    as_options,
    report_at_end,
    run,
    stored,
    stored_events,
    to_end,
    total,
)

COMPACTING = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}


def records_of(kafka, topic):
    consumer = Consumer(
        kafka.config(group_id="counter", enable_partition_eof=True, fetch_wait_max_ms=10)
    )
    try:
        consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        return next(n for n in range(1000) if consumer.poll(PATIENCE).error())
    finally:
        consumer.close()


def test_compaction_is_told_with_how_many_events_may_be_missing(kafka, stream, loop, state):
    stream.topic = kafka.create_topic(config=COMPACTING)
    stream.send(99, partition=0, expected=False, key="a", timestamp=10**12)
    for age, key in enumerate("abc", 1):  # A later time starts a new segment.
        stream.send(1, partition=0, key=key, timestamp=10**12 + age * 1000)
    wait_for(lambda: records_of(kafka, stream.topic) == 3, "compaction")

    result = to_end(stream, state, "--group", "command")
    assert "compacted, and 99 of its offsets" in " ".join(result.stderr.split())
    for report in (json.loads(result.stdout), stored(state)):
        assert (report["events"], report["compacted"], report["gaps"]) == (3, 99, 0)

    reader = loop()
    with pytest.warns(UserWarning, match="compacted, and 99 of its offsets"):
        run([reader], lambda: total(reader) == 3)
    assert (reader.counter.compacted, reader.counter.gaps) == (99, 0)


def forget_marks(monkeypatch):
    """As the client does when a broker that is stopping refuses a fetch."""
    monkeypatch.setattr(offsets, "marks", lambda *_: (-1, -1))


def test_old_ends_are_no_sign_of_a_cut_when_a_fetch_has_failed(stream, loop, monkeypatch):
    reader, held, asked = loop(settings={"enable.partition.eof": True}), [], []

    def ends_held():
        held.extend(reader.consumer.consume(1000, 0.05))
        return sum(message.error() is not None for message in held)

    with stream.flowing():
        wait_for(lambda: ends_held() >= 10, "ends of partitions")
    forget_marks(monkeypatch)
    ask = Cluster.topic
    monkeypatch.setattr(Cluster, "topic", lambda *own: asked.append(own) or ask(*own))
    reader.counter.update_many(held)
    assert len(asked) <= 2  # For the columns, and a checkpoint. In an outage each takes seconds.
    run([reader], lambda: total(reader) == stream.total)


def test_a_gap_is_told_when_a_fetch_has_failed(kafka, stream, state, monkeypatch):
    stream.send(100)
    stream.check(report_at_end(stream, state))
    stream.send(30, partition=0, expected=False)
    stream.send(50, partition=0)
    kafka.delete_records(stream.topic, 0, before=130)
    forget_marks(monkeypatch)
    stream.check(report_at_end(stream, state), gaps=30)


def test_a_log_that_is_cut_back_stops_every_reader_even_if_refilled(
    kafka, stream, watch, loop, state, tmp_path
):
    """One restart serves a running command, a running loop, and two that start afterwards."""
    running, refilled, short = (Stream(kafka) for _ in range(3))
    states = {each: str(tmp_path / f"{each.topic}.db") for each in (running, refilled, short)}
    sizes = {}
    for each in (stream, *states):
        each.send(60, partition=0)
        sizes[each] = kafka.log_size(each.topic, 0)
        each.send(40, partition=0)
    watcher, reader = watch(running, "--state", states[running], *as_options(QUICK)), loop()
    for each in (refilled, short):
        each.check(report_at_end(each, states[each]))
    run([reader], lambda: total(reader) == 100)
    wait_for(lambda: watcher.alive() and stored_events(states[running]) == 100, "a checkpoint")

    kafka.stop()
    try:
        for each, size in sizes.items():
            kafka.cut_back(each.topic, 0, size)
    finally:
        kafka.start()
    for each in (stream, running, refilled):
        each.send(90, partition=0, expected=False)

    for each in (refilled, short):
        result = to_end(each, states[each])
        assert (result.exit_code, "cut back" in " ".join(result.stderr.split())) == (2, True)
    assert "cut back" in watcher.error()
    with pytest.raises(InputError, match="cut back"):
        run([reader], lambda: False)
    for each, where in {stream: state, **states}.items():
        each.check(stored(where))
