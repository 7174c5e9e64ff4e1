"""The sides of a test: a stream that knows what it produced, and `watch` or a user's loop."""

import contextlib
import json
import os
import random
import re
import signal
import sqlite3
import subprocess
import sys
import threading
from collections import Counter
from urllib.request import ProxyHandler, build_opener

import pytest
from confluent_kafka import Consumer
from services.process import PATIENCE, wait_for
from typer.testing import CliRunner

import streamtally.kafka
from streamtally.cli import app

LABELS = ["bird", "cat", "dog"]

both_stores = pytest.mark.parametrize("state", ["sqlite", "postgres"], indirect=True)

QUICK = {"fetch.wait.max.ms": 20, "fetch.error.backoff.ms": 20, "reconnect.backoff.max.ms": 200}
_CLASSIC = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300}
PROTOCOLS = {
    "eager": _CLASSIC | {"partition.assignment.strategy": "range"},
    "cooperative": _CLASSIC | {"partition.assignment.strategy": "cooperative-sticky"},
    "consumer": {"group.protocol": "consumer"},  # The broker sets this one's session.
}


def as_options(settings):
    return [word for key, value in settings.items() for word in ("-X", f"{key}={value}")]


class Stream:
    """A new topic of simulated predictions, with a plain count of them as the oracle."""

    def __init__(self, kafka, partitions=1, name=None, config=None):
        self.kafka, self.partitions = kafka, partitions
        self.topic = kafka.create_topic(partitions, name, config)
        self.group = f"readers-of-{self.topic}"
        self.counts = Counter()
        self._random = random.Random(0)

    @property
    def total(self):
        return self.counts.total()

    @property
    def matrix(self):
        return [[self.counts[true, pred] for pred in LABELS] for true in LABELS]

    def events(self, size, expected=True):
        """Messages for the caller to write. Unless `expected`, the oracle leaves them out."""
        trues = self._random.choices(LABELS, k=size)
        pairs = [(true, self._random.choice([true, *LABELS])) for true in trues]
        if expected:
            self.counts.update(pairs)
        return [json.dumps({"y_true": y, "y_pred": p, "guess": y}).encode() for y, p in pairs]

    def send(self, size, partition=None, expected=True, **options):
        """Writes `size` events to one partition, or to each."""
        for number in range(self.partitions) if partition is None else [partition]:
            self.kafka.produce(self.topic, self.events(size, expected), number, **options)

    def send_rows(self, partition, rows):
        """Writes these dicts, of which the oracle knows nothing."""
        self.kafka.produce(self.topic, [json.dumps(row).encode() for row in rows], partition)

    @contextlib.contextmanager
    def flowing(self, burst=15):
        """Writes to every partition ten times a second, and ends once the broker has it all."""
        producer, done, errors = self.kafka.producer(), threading.Event(), []

        def delivered(error, _):
            errors.append(error)

        def flow():
            while not done.wait(0.1):
                for number in range(self.partitions):
                    for value in self.events(burst):
                        producer.produce(self.topic, value, partition=number, on_delivery=delivered)
                producer.poll(0)

        thread = threading.Thread(target=flow)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        assert producer.flush(PATIENCE) == 0
        assert not any(errors)

    def check(self, report, skipped=None, gaps=0):
        """Asserts that the report holds each event once, and nothing else."""
        assert report["events"] == self.total > 0
        assert report["overall"]["labels"] == LABELS
        assert report["overall"]["matrix"] == self.matrix
        assert report["skipped"] == (skipped or {})
        assert report["gaps"] == gaps

    def members(self):
        """How many partitions each member of the group holds."""
        described = self.kafka.admin.describe_consumer_groups([self.group])[self.group]
        if described.exception(PATIENCE):  # The group is not there yet.
            return []
        held = (member.assignment for member in described.result().members)
        return [len(assignment.topic_partitions) if assignment else 0 for assignment in held]

    def shared_by(self, count):
        held = self.members()
        return len(held) == count and all(held) and sum(held) == self.partitions


def stored(state, *options):
    """What `report` makes of a store, or None if it refuses."""
    words = ["report", str(state), *options, "--format", "json"]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    return json.loads(result.stdout) if result.exit_code == 0 else None


def to_end(stream, state, *options):
    """The result of `watch --until-end` in this process, which saves the start of another."""
    words = ["watch", stream.kafka.url(stream.topic), "--state", state, "--group", stream.group]
    words += ["--until-end", "--format", "json", *as_options(QUICK), *options]
    return CliRunner().invoke(app, words, catch_exceptions=False)


def report_at_end(stream, state, *options):
    result = to_end(stream, state, *options)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def stored_events(state):
    return (stored(state) or {}).get("events", 0)


class Watcher:
    """A `streamtally watch` process, with its output in files."""

    def __init__(self, folder, arguments):
        folder.mkdir()
        self._out, self._err = folder / "out", folder / "err"
        command = [sys.executable, "-m", "streamtally", "watch", *map(str, arguments)]
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )

    @property
    def stdout(self):
        return self._out.read_text("utf-8")

    @property
    def stderr(self):
        return self._err.read_text("utf-8")

    def lines(self):
        return [json.loads(line) for line in self.stdout.split("\n")[:-1]]

    def has_joined(self):
        return any(line["lag"] is not None for line in self.lines())

    def alive(self):
        assert self.process.poll() is None, self.stderr
        return True

    def until(self, condition):
        """The first line from now on that meets the condition."""
        start = len(self.lines())
        return wait_for(
            lambda: self.alive() and next(filter(condition, self.lines()[start:]), None),
            lambda: f"a line; the last is {self.lines()[-1:]}, with {self.stderr}",
        )

    def get(self, path):
        """What its server answers."""
        said = lambda: self.alive() and re.search(r"(http://127\.0\.0\.1:\d+)\s", self.stderr)  # noqa: E731
        url = wait_for(said, "the server's address")[1]
        with build_opener(ProxyHandler({})).open(url + path, timeout=PATIENCE) as reply:
            return reply.read().decode()

    def metrics(self):
        """The series that have no labels, by their names after `streamtally_`."""
        found = re.findall(r"^streamtally_(\w+) (\S+)$", self.get("/metrics"), re.M)
        return {name: float(value) for name, value in found}

    def ended(self, status):
        assert self.process.wait(PATIENCE) == status, self.stderr
        assert "Traceback" not in self.stderr

    def report(self):
        self.ended(0)
        return self.lines()[-1]

    def error(self):
        self.ended(2)
        return " ".join(self.stderr.split())

    def stop(self, how=signal.SIGTERM):
        self.alive()
        self.process.send_signal(how)
        return self.report()

    def kill(self):
        self.process.kill()
        self.process.wait()


def freeze(watcher, state):
    """Stops the process, though not inside a write to SQLite, whose lock would stop its peer."""
    watcher.process.send_signal(signal.SIGSTOP)
    os.waitpid(watcher.process.pid, os.WUNTRACED)
    if not state.startswith("postgresql:"):
        with contextlib.closing(sqlite3.connect(state, timeout=2)) as connection:
            try:
                connection.execute("BEGIN EXCLUSIVE")
            except sqlite3.OperationalError:
                watcher.process.send_signal(signal.SIGCONT)
                return False
    return True


class Loop:
    """A consumer with a counter, and a record of the calls to its own callbacks."""

    def __init__(self, stream, tally, state, settings, also=(), on_assign=None, **options):
        config = stream.kafka.config(group_id=stream.group) | settings
        self.consumer, self.calls, self.held = Consumer(config), [], set()
        self.counter = streamtally.kafka.attach(
            self.consumer, tally, config, state=state, **options
        )
        self.counter.subscribe(
            [stream.topic, *also],
            on_assign=on_assign or self._callback("assign", self.held.update),
            on_revoke=self._callback("revoke", self.held.difference_update),
            on_lost=self._callback("lost", self.held.difference_update),
        )

    def _callback(self, name, change):
        def callback(consumer, partitions):
            assert consumer is self.consumer
            self.calls.append(name)
            change(partition.partition for partition in partitions)

        return callback

    def step(self):
        self.counter.update_many(self.consumer.consume(37, 0.02))

    def close(self):
        self.counter.close()
        self.consumer.close()


def run(loops, until):
    def done():
        for loop in loops:
            loop.step()
        return until()

    wait_for(done, "the consumers", pause=0)


def total(loop):
    loop.counter.checkpoint()
    return loop.counter.tally().total
