"""`streamtally watch` on a real Kafka broker, as a whole process, from its start to its exit."""

import itertools
import json
import shutil
import sys

import numpy as np
import polars as pl
import pytest

from tests.services.fixtures import started
from tests.services.kafka import Kafka
from tests.services.registry import Registry, serializer

from .data import T0, events, usual_blocks
from .harness import COMMAND, memory, peak_mb, run, scaled, speed

PARTITIONS, BLOCK = 4, 50_000
MESSAGES = scaled(100) * BLOCK
EXPLAINED = {"device": 3, "channel": 5, "plan": 8, "version": 10}
_groups = itertools.count()

# Without the short backoff a bare loop idles between fetches, and would be too easy to match.
PEER = """
import json, signal, sys
from confluent_kafka import Consumer
address, topic, group, left = *sys.argv[1:4], int(sys.argv[4])
consumer = Consumer({{
    "bootstrap.servers": address, "group.id": group, "auto.offset.reset": "earliest",
    "fetch.queue.backoff.ms": 5,
}})
signal.alarm(600)
consumer.subscribe([topic])
{start}
while left:
    messages = consumer.consume(min(left, 10_000), 0.1)
    left -= len(messages)
    for message in messages:
        {each}
consumer.close()
print({answer})
"""
BARE = PEER.format(start="", each="message.value()", answer="sys.argv[4]")
RIVER = PEER.format(
    start="from river.metrics import F1; f1 = F1()",
    each="event = json.loads(message.value()); f1.update(event['y_true'], event['y_pred'])",
    answer="f1.get()",
)


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    """A broker whose data is deleted at once, since pytest would keep gigabytes of it."""
    broker = started(Kafka, tmp_path_factory.mktemp("kafka"))
    yield broker
    broker.kill()
    shutil.rmtree(broker.folder)


@pytest.fixture(scope="module")
def topic(kafka):
    return fill(kafka, kafka.create_topic(PARTITIONS), MESSAGES)


def fill(kafka, topic, messages, write=None, **settings):
    """Writes one block of 130-byte messages again and again, to each partition in turn."""
    block = [
        f'{{"id": "request-{i:013}", "ts": {T0 + i / 1000:.3f}, "model": "fraud-v3", '
        f'"country": "DE", "y_true": {y}, "y_pred": {p}, "ms": {10 + i % 90}.25}}'.encode()
        for i, (y, p) in enumerate(events(BLOCK))
    ]
    assert set(map(len, block)) == {130}
    if write is not None:
        block = [write(json.loads(value)) for value in block]
    producer = kafka.producer(**settings)
    for i in range(messages // BLOCK):
        for value in block:
            producer.produce(topic, value, None, i % PARTITIONS)
        assert producer.flush(120) == 0
    return topic


@pytest.fixture(scope="module")
def usual_topic(kafka):
    """The usual log's rows over one day, with four more columns, dealt to the partitions."""
    topic, producer = kafka.create_topic(PARTITIONS), kafka.producer()
    rng = np.random.default_rng(1)
    for block in usual_blocks(MESSAGES, days=1):
        more = {
            name: pl.Series([f"v{i}" for i in range(size)])[rng.integers(size, size=len(block))]
            for name, size in EXPLAINED.items()
        }
        rows = pl.from_arrow(block).with_columns(**more)
        for i, value in enumerate(rows.write_ndjson().encode().splitlines()):
            producer.produce(topic, value, None, i % PARTITIONS)
        assert producer.flush(120) == 0
    return topic


def watch(kafka, topic, folder, *options):
    """A command that reads the whole topic, since its group is new."""
    state = ["--state", folder / "state.db", "--group", f"group-{next(_groups)}", *options]
    return [*COMMAND, "watch", kafka.url(topic), *state, "--until-end", "--format", "json"]


def peer(script, kafka, topic):
    def read():  # in a new group each time, or it would start at the end
        arguments = kafka.address, topic, f"group-{next(_groups)}", str(MESSAGES)
        return float(run(sys.executable, "-c", script, *arguments))

    return read


WORK = "`watch` on Kafka, 5M JSON messages, checkpoints on"


READING = "`consume()` and `value()` alone"


@speed(f"{WORK}, `--retention 0`", against=READING, target=0.7, rounds=5)
def test_watch_against_reading(kafka, topic, tmp_path):
    def ours():
        return json.loads(run(*watch(kafka, topic, tmp_path, "--retention", "0")))["events"]

    return ours, peer(BARE, kafka, topic)


@speed(
    f"{WORK}, scores, 50 groups, history, an alert and 4 `--explain` columns",
    against=READING,
    target=0.4,
    rounds=5,
)
def test_watch_with_everything(kafka, usual_topic, tmp_path):
    options = ["--time", "ts", "--by", "country", "--alert", "recall<0.5"]
    options += [f"--explain={name}" for name in EXPLAINED]

    def ours():
        return json.loads(run(*watch(kafka, usual_topic, tmp_path, *options)))["events"]

    return ours, peer(BARE, kafka, usual_topic)


@speed(WORK, against="`json.loads` and river `F1`", target=3, rounds=5)
def test_watch_against_river(kafka, topic, tmp_path):
    def ours():
        return json.loads(run(*watch(kafka, topic, tmp_path)))["overall"]["f1"]

    return ours, peer(RIVER, kafka, topic)


@pytest.fixture(scope="module")
def registry():
    yield (made := Registry())
    made.close()


def against_json(kind, kafka, topic, registry, folder):
    """Each side reads the events that `fill` writes."""
    fields = {"id": "string", "ts": "double", "model": "string", "country": "string"}
    write = serializer(registry, kind, fields | {"y_true": "int", "y_pred": "int", "ms": "double"})
    framed = fill(kafka, kafka.create_topic(PARTITIONS), MESSAGES, write)

    def read(*arguments):
        report = json.loads(run(*watch(kafka, arguments[0], folder, *arguments[1:])))
        return report["events"], report["overall"]["f1"]

    return lambda: read(framed, "--schema-registry", registry.url), lambda: read(topic)


@speed("`watch` on Kafka, 5M Avro messages", against="the same as JSON", target=0.8, rounds=3)
def test_watch_avro(kafka, topic, registry, tmp_path):
    return against_json("avro", kafka, topic, registry, tmp_path)


@speed("`watch` on Kafka, 5M Protobuf messages", against="the same as JSON", target=0.4, rounds=3)
def test_watch_protobuf(kafka, topic, registry, tmp_path):
    return against_json("protobuf", kafka, topic, registry, tmp_path)


@memory("`watch` on Kafka", target="under 400 MB; no higher at 100M messages, within 5%")
def test_watch_memory(kafka, tmp_path):
    topic, peaks = kafka.create_topic(PARTITIONS), []
    for total, more in ((10_000_000, 10_000_000), (100_000_000, 90_000_000)):
        # Compression spares the disk, and is the harder case: a fetch unpacks to many messages.
        fill(kafka, topic, more, compression_type="lz4")
        command = watch(kafka, topic, tmp_path)
        peaks.append(peak_mb(*command))
        assert json.loads(run(*command))["events"] == total
    short, long = peaks
    holds = max(peaks) < 400 and long <= 1.05 * short
    return f"{short:.0f} MB at 10M messages, {long:.0f} MB at 100M", holds
