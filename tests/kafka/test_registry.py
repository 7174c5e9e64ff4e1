"""Avro, Protobuf and JSON Schema, as confluent-kafka's serializers write them, on a real broker."""

import json
import random
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import islice

import numpy as np
import pytest
from services.process import wait_for
from services.registry import Registry, serializer

from streamtally import Confusion, InputError, Monitor
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.sources.kafka.cluster import Messages
from streamtally.sources.kafka.decoder import TopicDecoder
from streamtally.sources.registry.decoder import RegistryDecoder

from .actors import PROTOCOLS, QUICK, as_options, report_at_end, run, stored_events, to_end, total

KINDS = ["avro", "protobuf", "json"]
OLD = {"y_true": "string", "y_pred": "string"}
NEW = {"guess": "string", "y_pred": "string", "y_true": ["null", "string"]}


@pytest.fixture
def registry():
    yield (made := Registry())
    made.close()


def send(stream, write, size):
    for partition in range(stream.partitions):
        values = [write(json.loads(event)) for event in stream.events(size)]
        stream.kafka.produce(stream.topic, values, partition)


@pytest.mark.parametrize("kind", KINDS)
def test_each_event_counts_once_through_kills_and_a_change_of_schema(
    kind, registry, stream, state, watch, tmp_path
):
    options = ["--schema-registry", registry.url, *as_options(PROTOCOLS["eager"])]
    old, new = serializer(registry, kind, OLD), serializer(registry, kind, NEW)
    send(stream, old, 200)
    watcher = watch(stream, *options, *as_options(QUICK))
    wait_for(lambda: watcher.alive() and stored_events(state), "a checkpoint")
    for write in old, old, new, new, old, new:
        send(stream, write, 50)
    watcher.kill()
    good = new({"y_true": "cat", "y_pred": "cat", "guess": "cat"})
    stream.kafka.produce(stream.topic, [good[:-2], b"\0\0\0\1\0{}", None], 0)
    send(stream, new, 50)
    stream.send(5)  # plain JSON, from before the producers had a registry
    result = to_end(stream, state, *options)
    cut = "malformed_json" if kind == "json" else "schema_mismatch"
    stream.check(json.loads(result.stdout), {cut: 1, "unknown_schema": 1, "tombstone": 1})
    stores = b"".join(path.read_bytes() for path in tmp_path.glob("state.db*"))
    assert "s3cr" not in f"{result.output}{watcher.stdout}{watcher.stderr}{stores}"


@pytest.mark.parametrize(
    "kinds", list(zip(KINDS, KINDS[1:] + KINDS[:1], strict=True)), ids="-".join
)
def test_the_two_sides_of_a_join(kinds, registry, kafka, stream, state):
    rows = [json.loads(event) | {"id": i} for i, event in enumerate(stream.events(400))]
    labels = kafka.create_topic()
    for topic, kind, name in (stream.topic, kinds[0], "y_pred"), (labels, kinds[1], "y_true"):
        old = serializer(registry, kind, {"id": "int", name: "string"}, topic)
        new = serializer(registry, kind, {"guess": "string", name: "string", "id": "long"}, topic)
        kafka.produce(topic, [*map(old, rows[:200]), *map(new, rows[200:])], 0)
    options = ["--truth-from", kafka.url(labels), "--id", "id", "--wait", "1h"]
    stream.check(report_at_end(stream, state, *options, "--schema-registry", registry.url))


def test_an_outage_is_waited_out(registry, stream, state):
    send(stream, serializer(registry, "avro", OLD), 100)
    registry.down = True
    settings = {"state": state, "group": stream.group, "interval": 0.1, "kafka": QUICK}
    with Monitor(schema_registry=registry.url, **settings) as monitor:
        reports = islice(monitor.watch(stream.kafka.url(stream.topic)), 300)
        with pytest.warns(match="schema registry .* Waiting") as said:
            next(report for report in reports if report.status.problem)
            assert all(r.status.problem and not r.events for r in islice(reports, 15))
        registry.down = False
        last = next(r for r in reports if r.events == stream.total and not r.status.problem)
        assert not last.skipped
        assert "s3cr" not in f"{[str(w.message) for w in said]}{monitor!r}{monitor.to_bytes()}"


@pytest.mark.parametrize("with_monitor", [False, True])
def test_attach(with_monitor, registry, stream, loop):
    send(stream, serializer(registry, "protobuf", OLD), 100)
    given = {"schema_registry": registry.url}
    own = loop(Monitor(**given)) if with_monitor else loop(Confusion(), **given)
    count = (lambda: own.counter.tally().report().events) if with_monitor else (lambda: total(own))
    registry.down = True
    with pytest.warns(match="schema registry") as said:
        run([own], lambda: len(said))
    registry.down = False
    run([own], lambda: count() == stream.total)


def test_the_option_is_named_where_it_is_missing_or_wrong(registry, stream, state):
    send(stream, serializer(registry, "avro", OLD), 10)
    other = Registry()
    for url, words in (
        (None, "wire format"),
        (registry.plain_url, "login"),
        (other.url, "no schema"),
    ):
        result = to_end(stream, state, *(["--schema-registry", url] if url else []))
        said = " ".join(result.stderr.split())
        assert result.exit_code == 2
        assert words in said and "--schema-registry" in said and "s3cr" not in said
    other.close()
    stream.check(report_at_end(stream, state, "--schema-registry", registry.url))


@pytest.mark.parametrize("url", ["u:s3cr@host", "http://u:s3cr/et@host", "http://u:1/s3cr@host"])
def test_a_bad_address_is_not_repeated(url):
    with pytest.raises(InputError, match="is written") as error:
        Monitor(schema_registry=url)
    assert "s3cr" not in str(error.value)


class Message:
    def __init__(self, value, key=None):
        self._value, self._key = value, key

    def value(self):
        return self._value

    def key(self):
        return self._key


def decoder_of(registry, **fields):
    own = registry and RegistryDecoder(registry.url)
    decoder = TopicDecoder(Fields(**fields), False, Decisions(), registry=own)

    def decode(values, keys=None):
        messages = list(map(Message, values, keys or [None] * len(values)))
        return decoder(Messages("t", 0, messages, np.arange(len(values))))

    return decode


def plain(column):
    return [column.values[code] for code in column.codes]


@pytest.mark.parametrize("kind", KINDS[:2])
def test_by_column_and_one_by_one_give_the_values_that_were_written(kind, registry):
    fields = {
        "y_true": ["null", "int"],
        "p": {"type": "array", "items": "float"},
        "w": "double",
        "side": {"type": "enum", "name": "Side", "symbols": ["left", "right"]},
        "ts": {"type": "long", "logicalType": "timestamp-millis"},
    }
    start = datetime(2026, 1, 31, tzinfo=UTC)
    rows = [
        {
            "y_true": [0, 1, None][i % 3],
            "p": [0.5, i / 10],
            "w": i / 4,
            "side": ["left", "right"][i % 2],
            "ts": start + timedelta(milliseconds=i),
        }
        for i in range(10)
    ]
    values = list(map(serializer(registry, kind, fields), rows))
    keys = [serializer(registry, kind, {"k": "string"})({"k": f"k{i}"}) for i in range(10)]
    named = {"score": "p[1]", "weight": "w", "time": "ts", "zone": "Asia/Tokyo"}
    decode, kept = decoder_of(registry, by=("side", "@key.k"), **named), [0, 1, 3, 4, 6, 7, 9]
    for _ in range(3):  # A schema's first messages go one by one.
        batch = decode(values, keys)
        assert batch.skipped.counts == {"missing_true": 3}
        assert list(map(str, plain(batch.y_true))) == [str(i % 3) for i in kept]
        assert list(map(str, batch.score)) == [str(i / 10) for i in kept]
        assert batch.weight.tolist() == [i / 4 for i in kept]
        assert plain(batch.by["side"]) == [rows[i]["side"] for i in kept]
        assert plain(batch.by["@key.k"]) == [f"k{i}" for i in kept]
        assert (batch.time.view("i8") // 10**6 - start.timestamp() * 1000).tolist() == kept


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_message_costs_no_other_its_place(kind, registry):
    write, pick = serializer(registry, kind, NEW), random.Random(0)
    good, decode = write({"y_true": "cat", "y_pred": "dog", "guess": "é"}), decoder_of(registry)
    decode([good])
    for _ in range(300):
        at = pick.randrange(5, len(good))
        bad = good[:at] + pick.randbytes(pick.randrange(3)) + good[at + pick.randrange(9) :]
        batch = decode([good, bad, good])
        assert len(batch) + batch.skipped.total == 3
        assert Counter(plain(batch.y_true))["cat"] >= 2


def test_avro_types_that_only_the_slower_reader_knows(registry):
    fields = OLD | {"y_pred": ["int", "string"], "id": {"type": "string", "logicalType": "uuid"}}
    row = {"y_true": "cat", "y_pred": "dog", "id": "12345678-1234-1234-1234-123456789abc"}
    decode, value = decoder_of(registry, by=("id",)), serializer(registry, "avro", fields)(row)
    for _ in range(3):
        batch = decode([value])
        assert (plain(batch.y_pred), plain(batch.by["id"])) == (["dog"], [row["id"]])


def test_later_messages_without_the_option_or_the_extra_say_what_is_missing(registry, monkeypatch):
    value = serializer(registry, "avro", OLD)({"y_true": "cat", "y_pred": "cat"})
    batch = decoder_of(None)([b'{"y_true": 1, "y_pred": 1}', value])
    assert len(batch) == 1
    assert "`schema_registry`" in batch.skipped.examples["needs_registry"].mend
    monkeypatch.setitem(sys.modules, "streamtally.sources.registry.avro", None)
    with pytest.raises(InputError, match=r"streamtally\[registry\]"):
        decoder_of(registry)([value])
