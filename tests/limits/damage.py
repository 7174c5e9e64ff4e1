"""Makes damaged logs, events and saved files from a random generator, and tries them out.

Each `try_*` returns whether the input was accepted, and raises on anything but our own errors.
"""

import csv
import functools
import gzip
import io
import json
import math
import tempfile
import warnings
import zlib
from contextlib import redirect_stderr, redirect_stdout
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import msgspec
import numpy as np
from format.samples import NAMES
from format.test_damage import ODD, SAVED, framed, leaves, opens_or_is_refused
from kafka.test_registry import Message
from services.registry import Registry, serializer
from typer.main import get_command

import streamtally
from streamtally.cli import app
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.sources.kafka.cluster import Messages
from streamtally.sources.kafka.decoder import TopicDecoder
from streamtally.sources.registry.decoder import RegistryDecoder

COMMAND = get_command(app)  # Built once: that takes longer than most cases.
COLUMNS = ["y_true", "y_pred", "score", "w", "ts", "site"]
ROWS = [
    [i % 2, int(i % 7 == 0), i * 37 % 100 / 100, 1 + i % 3, f"2024-03-13T10:{i % 60:02}:00Z", site]
    for i, site in enumerate(["DE", "NA", "007"] * 40)
]
_RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS[:12]]


def _table(separator, cell="{}"):
    return "".join(separator.join(map(cell.format, row)) + "\n" for row in [COLUMNS, *ROWS[:12]])


TEXTS = [
    *(_table(separator).encode() for separator in ",\t| "),
    _table(",", '"{}"').encode(),
    ("sep=;\n" + _table(";").replace(".", ",")).encode(),
    _table("\t").encode("utf-16"),
    "".join(json.dumps(record) + "\n" for record in _RECORDS).encode(),
    json.dumps(_RECORDS).encode(),
    "".join(json.dumps(record, indent=1) for record in _RECORDS).encode(),
]
PIECES = [
    *(bytes([byte]) for byte in b'",;|\t\n\r\\{}[]:#%- \0\x1a\x1b\xff'),
    *b"NA null NaN -Infinity true 1e999 1e-320 -0.0 1,234 1.234,5 \\ud800 \\u0000 sep= ".split(),
    *b"9999-12-31 0001-01-01 2262-04-11 31/02/2024 01/02/2024 +99:99 y_true score".split(),
    *(str(number).encode() for number in (2**63, -(2**63), 2**64, 1e308, 1e154, 46053)),
    *("\ufeff٣²é".encode(), b"9" * 5000, b"[" * 2000, b""),
]
WINDOWS = [[], ["--last", "5"], ["--sliding", "1h"], ["--tumbling", "10m"], ["--half-life", "1m"]]
EXTRAS = [["--weight", "w"], ["--by", "site"], ["--alert", "recall<0.9"], ["--threshold", "0.3"]]


def mutated(random, data):
    data = bytearray(data)
    for _ in range(random.randint(1, 4)):
        at, start = random.randint(0, len(data)), random.randint(0, len(data))
        new = random.choice([random.choice(PIECES)] * 4 + [random.randbytes(2), data[start:][:40]])
        data[at : at + random.choice([0, 1, 1, 3, 20])] = new
    return bytes(data[: random.randint(0, len(data))] if random.random() < 0.1 else data)


def mutated_saved(random, data):
    """Has a checksum that fits, so that the damage gets past it."""
    body = bytearray(data[20:-4])
    if random.random() < 0.3:
        body[random.randrange(len(body))] = random.randrange(256)
        return framed(bytes(body))
    tree = msgspec.msgpack.decode(body)
    places = list(leaves(tree))
    cells = [(node, key) for node, key in places if isinstance(node[key], bytes) and node[key]]
    if cells and random.random() < 0.5:
        node, key = random.choice(cells)
        at = random.randrange(len(node[key])) // 8 * 8
        word = random.choice([0, 1, 2**32, 2**63 - 1, 2**63, 2**64 - 1, 0x7FF << 52, 0x7FE << 52])
        word = random.choice([word, random.getrandbits(64)]).to_bytes(8, "little")
        node[key] = node[key][:at] + word + node[key][at + 8 :]
    else:
        node, key = random.choice(places)
        node[key] = random.choice(ODD)
    return framed(msgspec.msgpack.encode(tree))


def _command(*words):
    with redirect_stdout(io.StringIO()), redirect_stderr(said := io.StringIO()):
        try:
            status = COMMAND.main(list(map(str, words)), standalone_mode=False)
        except SystemExit as end:
            status = end.code
    assert status != 2 or "error: " in said.getvalue()
    return status != 2


def _options(random):
    extras = [word for extra in EXTRAS if random.random() < 0.5 for word in extra]
    return ["--time", "ts", *random.choice(WINDOWS), *extras]


@functools.cache
def _saved_report(*options):
    with tempfile.TemporaryDirectory() as folder:
        log, saved = Path(folder, "log.csv"), Path(folder, "out.tally")
        log.write_text("".join(",".join(map(str, row)) + "\n" for row in [COLUMNS, *ROWS]) + "x\n")
        assert _command("report", log, *options, "--save", saved)
        return saved.read_bytes()


def try_text(random, path):
    data = mutated(random, random.choice(TEXTS))
    path.write_bytes(gzip.compress(data) if random.random() < 0.05 else data)
    command = random.choice([["report"], ["watch", "--until-end"]])
    return _command(*command, path, *_options(random), "--format", "json")


def try_report(random, path):
    options = ["--time", "ts", "--by", "site", "--alert", "recall<0.9", *random.choice(WINDOWS)]
    path.write_bytes(mutated_saved(random, _saved_report(*options)))
    paths = [path] * random.randint(1, 2)
    return _command("report", *paths, "--format", random.choice(["json", "table", "csv"]))


def try_explained(random, path):
    """Damage inside the compressed notes of slices and examples."""
    explain = ["--explain", "site", "--explain", "score", "--explain", "w", "--examples", "2"]
    data = _saved_report("--time", "ts", *explain, *random.choice([[], ["--sliding", "1h"]]))
    tree = msgspec.msgpack.decode(data[20:-4])
    note = tree["notes"][random.choice(["slices", "wrong_events"])]
    inner = framed(zlib.decompress(note["view"]))
    note["view"] = zlib.compress(mutated_saved(random, inner)[20:-4])
    path.write_bytes(framed(msgspec.msgpack.encode(tree)))
    more = random.choice([[], [path], ["--baseline", path]])
    return _command("report", path, *more, "--format", random.choice(["json", "table"]))


def try_tally(random, path):
    name = random.choice(NAMES)
    path.write_bytes(data := mutated_saved(random, SAVED[name]))
    try:
        streamtally.from_bytes(data)
    except streamtally.FormatError:
        return False
    opens_or_is_refused(name, data)
    return True


ODD_VALUES = [
    *(None, math.nan, math.inf, -0.0, 1e308, 1e-320, -1, 2, 2**63, -(2**63), 10**5000, True, 1j),
    *("", "NA", "x", "1,5", "\ud800", "\0", "x" * 100_000, "01/02/2024", b"\xff", b"1"),
    *([], [1], {}, {"a": 1}, {1}, object(), Decimal("0.5"), Decimal("sNaN"), timedelta(1)),
    *(datetime.min, datetime.max.replace(tzinfo=UTC), date(2024, 3, 13), np.datetime64("NaT")),
    *(np.float16(0.7), np.uint64(2**64 - 1), np.array([[1]]), np.array([]), np.ma.masked),
]


def _monitor(random, **settings):
    """With the settings that a random choice of the command's options stands for."""
    words = _options(random)
    names = (word.removeprefix("--").replace("-", "_") for word in words[::2])
    return streamtally.Monitor(**dict(zip(names, words[1::2], strict=True)) | settings)


def try_events(random, path):
    """A bad event never raises: it is counted or skipped. Accepted means that none was skipped."""
    monitor, events = _monitor(random), [dict(record) for record in _RECORDS]
    for _ in range(random.randint(1, 4)):
        random.choice(events)[random.choice(COLUMNS)] = random.choice(ODD_VALUES)
    cut = random.randint(0, len(events))
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for event in events[:cut]:
            monitor.update(event)
        monitor.update_many(events[cut:])
        report = monitor.report()
    assert report.events + sum(report.skipped.values()) == len(events)
    assert streamtally.from_bytes(monitor.to_bytes()).report().to_dict() == report.to_dict()
    return not report.skipped


def try_monitor(random, path):
    """A saved monitor that opens must also be safe to read, to go on with, and to merge."""
    sound = _monitor(random, beta=2, true="y_true")
    sound.update_many(_RECORDS)
    path.write_bytes(data := mutated_saved(random, sound.to_bytes()))
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            monitor = streamtally.from_bytes(data)
            str(monitor.report())
            monitor.merge(sound).update_many(_RECORDS)
            monitor.report().to_dict()
    except streamtally.Error:
        return False
    return True


_NESTED = [
    {"t": [i % 2, 1], "out": [{"p": [0.25, 0.75]}, {"p": vector}], "meta": '{"site": ["DE"]}'}
    for i, vector in enumerate([[1, 0], {"type": 0, "size": 2, "indices": [1], "values": [1]}] * 3)
]
_PATHS = {"true": "t[*]", "score": "out[*].p[1]", "by": "meta.site"}
_STEPS = ["[*]", "[0]", "[-1]", "[999999999]", ".p", ".", "..", "[", "]", "@row", "[0]" * 40]


def try_paths(random, path):
    """Damage to a path, or to the records that it goes through: as text, and as Python values."""
    paths = dict(_PATHS)
    if random.random() < 0.3:
        name = random.choice(list(paths))
        at = random.randint(0, len(paths[name]))
        paths[name] = paths[name][:at] + random.choice(_STEPS) + paths[name][at:]
    if random.random() < 0.6:
        csv.writer(table := io.StringIO()).writerows([_NESTED[0], *map(dict.values, _NESTED)])
        text = random.choice([table.getvalue(), "\n".join(map(json.dumps, _NESTED))])
        path.write_bytes(mutated(random, text.encode()))
        return _command("report", path, *(f"--{name}={value}" for name, value in paths.items()))
    records = json.loads(json.dumps(_NESTED))
    for node, key in random.sample(list(leaves(records)), 3):
        node[key] = random.choice(ODD_VALUES) if node is not records else node[key]
    columns = {name: [record[name] for record in records] for name in _NESTED[0]}
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            monitor = streamtally.Monitor(**paths)
            monitor.update_many(random.choice([records, columns]))
            return not monitor.report().skipped
    except streamtally.InputError:
        return False


_CELLS = {
    "--multilabel": ["['a', 'b']", "['a' 'b']", "a;b", "{'a': np.True_}", "set()", "[0, 1, 1]"],
    "--class-scores=y_pred": ["[0.25, 0.75]", "[0.5 0.5]", "{0: 0.1, 1: np.float32(0.9)}"],
}


def try_cells(random, path):
    """Damage to the lists and maps that a CSV holds as text."""
    option = random.choice(list(_CELLS))
    cells = [mutated(random, cell.encode()).decode(errors="replace") for cell in _CELLS[option]]
    rows = [(1, cell.replace("\0", "")) for cell in (*_CELLS[option], *cells)]
    csv.writer(table := io.StringIO()).writerows([("y_true", "y_pred"), *rows])
    path.write_bytes(table.getvalue().encode())
    return _command("report", path, option, "--format=json", *random.choice([[], ["--strict"]]))


_SCHEMA = {
    "y_true": ["null", "int"],
    "y_pred": "string",
    "p": {"type": "array", "items": "float"},
    "site": {"type": "enum", "name": "Site", "symbols": ["DE", "NA"]},
    "ts": {"type": "long", "logicalType": "timestamp-millis"},
}
_ROW = {
    "y_true": 1,
    "y_pred": "1",
    "p": [0.25, 0.75],
    "site": "NA",
    "ts": datetime(2024, 3, 13, tzinfo=UTC),
}
# As counts, lengths and indexes: negative, huge, and never ending.
_VARINTS = [b"\1", b"\x7f", b"\xfe\xff\xff\x7f", b"\xfe" + b"\xff" * 8 + b"\1", b"\xff" * 11]


@functools.cache
def _framed():
    """A sound message of each format, and a decoder that has their schemas already."""
    registry = Registry()
    plain = {"y_true": "int", "y_pred": "string", "p": _SCHEMA["p"], "site": "string", "ts": "long"}
    messages = [
        serializer(registry, "avro", _SCHEMA)(_ROW),
        serializer(registry, "avro", _SCHEMA | {"y_pred": ["int", "string"]})(_ROW),
        serializer(registry, "protobuf", _SCHEMA)(_ROW),
        serializer(registry, "json", plain)(_ROW | {"ts": 1}),
    ]
    schemas = RegistryDecoder(registry.url)
    fields = Fields(score="p[1]", time="ts", by=("site", "@key"))
    decoder = TopicDecoder(fields, False, Decisions(), registry=schemas)
    for message in messages * 2:
        assert len(decoder(_messages([message]))) == 1
    registry.close()
    schemas._client.schema = lambda number: None  # It knows no other id.
    return messages, decoder


def _messages(values, key=None):
    own = [Message(value, key) for value in values]
    return Messages("topic", 0, own, np.arange(len(values)))


def try_registry(random, path):
    """Damage to a message or a key in Confluent's wire format costs no other message its place."""
    messages, decoder = _framed()
    good = random.choice(messages)
    at = random.randint(0 if random.random() < 0.2 else 5, len(good))
    spliced = good[:at] + random.choice(_VARINTS) + good[at + random.randint(0, 2) :]
    path.write_bytes(bad := random.choice([spliced, good[:at] + mutated(random, good[at:])]))
    batch = decoder(_messages([good, bad, good]))
    assert len(batch) + batch.skipped.total == 3
    assert {0, 2} <= set(batch.rows)
    keyed = decoder(_messages([good], bad))
    assert len(keyed) + keyed.skipped.total == 1
    return not batch.skipped


TARGETS = {
    "registry": try_registry,
    "cells": try_cells,
    "paths": try_paths,
    "text": try_text,
    "explained": try_explained,
    "report": try_report,
    "tally": try_tally,
    "events": try_events,
    "monitor": try_monitor,
}
