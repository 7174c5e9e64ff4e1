"""Odd messages, rebalances, kills and restarts together, in an order that a seed decides.

`make test-kills` runs the long form. SEED picks another order.
"""

import contextlib
import json
import os
import random
import sqlite3
import threading
import time
from collections import Counter

import pandas as pd
import pytest
from history.recount import assert_figures, assert_recount
from services.process import PATIENCE, wait_for
from sklearn.metrics import roc_auc_score

from .actors import PROTOCOLS, QUICK, Stream, as_options, stored

ROUNDS, SEED = int(os.environ.get("ROUNDS", "1")), int(os.environ.get("SEED", "0"))
CASES = [("cooperative", "postgres"), ("eager", "sqlite"), ("consumer", "postgres")]
START = 1_760_000_000
GOOD = {"y_true": 1, "score": 0.5, "site": "a", "ts": START}
ODD = [
    (None, "tombstone"),
    (b"{", "malformed_json"),
    (b"\xff\xfe\x00", "malformed_json"),
    (b'{"y_true": "\\ud800", "score": 0.5}', "malformed_json"),
    (b"[]", "wrong_type"),
    (GOOD | {"y_true": "unknown"}, "bad_true"),
    (GOOD | {"y_true": -1}, "bad_true"),
    (GOOD | {"y_true": 2**70}, "bad_true"),
    (GOOD | {"y_true": None}, "missing_true"),
    (GOOD | {"y_true": "x" * 5000}, "too_large"),
    (GOOD | {"score": None, "y_pred": 1}, "missing_score"),
    (GOOD | {"score": "high"}, "bad_score"),
    (GOOD | {"score": 7}, "score_out_of_range"),
    (GOOD | {"site": {"name": "a"}}, "wrong_type"),
    (GOOD | {"ts": None}, "missing_time"),
    (GOOD | {"ts": "yesterday"}, "bad_time"),
    (GOOD | {"ts": 1e300}, "bad_time"),
]


class Traffic:
    """Scored events over three days, one in ten of them odd, and the record of what was sent."""

    def __init__(self, stream, chance):
        self._stream, self._chance, self._errors = stream, chance, []
        self._producer = stream.kafka.producer(reconnect_backoff_max_ms=200)
        self.rows, self.skipped = [], Counter()

    def _good(self):
        truth = self._chance.randrange(2)
        score = round(min(max(self._chance.gauss(0.35 + 0.3 * truth, 0.2), 0), 1), 2)
        site, age = self._chance.choice(["a", "b", "7"]), self._chance.randrange(3 * 86_400)
        self.rows.append({"y_true": truth, "score": score, "site": site, "ts": START - age})
        return self.rows[-1]

    def _odd(self):
        value, reason = self._chance.choice(ODD)
        self.skipped[reason] += 1
        return value

    def send(self, partition, odd=False):
        value = self._odd() if odd else self._good()
        value = json.dumps(value).encode() if isinstance(value, dict) else value
        note = lambda error, _: error and self._errors.append(error)  # noqa: E731
        self._producer.produce(self._stream.topic, value, partition=partition, on_delivery=note)

    def flush(self):
        assert (self._producer.flush(PATIENCE), self._errors) == (0, [])

    @contextlib.contextmanager
    def flowing(self):
        done = threading.Event()

        def flow():
            while not done.wait(0.1):
                for partition in range(self._stream.partitions):
                    self.send(partition, odd=self._chance.random() < 0.1)
                self._producer.poll(0)

        (thread := threading.Thread(target=flow)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        self.flush()

    @property
    def size(self):
        return len(self.rows) + self.skipped.total()

    @property
    def log(self):
        log = pd.DataFrame(self.rows)
        times = pd.to_datetime(log.ts, unit="s", utc=True)
        return log.assign(y_pred=(log.score >= 0.5).astype(int), ts=times)

    def check(self, report):
        log = self.log.assign(weight=1)
        rows = list(log[["y_true", "y_pred", "weight", "site"]].itertuples(index=False, name=None))
        assert (report["events"], report["skipped"], report["gaps"]) == (len(log), self.skipped, 0)
        assert_figures(report["overall"], rows, ["site"], report["groups"])
        # The scores have two decimals, so each has a bin of its own.
        assert report["overall"]["roc_auc"] == pytest.approx(roc_auc_score(log.y_true, log.score))


def size_of(report):
    return report["events"] + sum(report["skipped"].values()) if report else 0


class Faults:
    """Three consumers, and what can befall them. Only one that was ended here is started again."""

    def __init__(self, kafka, store, start, chance):
        self._kafka, self._store, self._start, self._chance = kafka, store, start, chance
        self.watchers = [start() for _ in range(3)]

    def alive(self):
        return all(watcher.alive() for watcher in self.watchers)

    def started(self):
        """A broker or a store that is away at a consumer's very start is an error, as it should."""
        wait_for(lambda: self.alive() and all(w.stdout for w in self.watchers), "the start")

    def _replace(self, end):
        self.started()
        end(self.watchers.pop(self._chance.randrange(3)))
        self.watchers.append(self._start())

    def kill(self):
        self._replace(lambda watcher: watcher.kill())

    def rebalance(self):
        self._replace(lambda watcher: watcher.stop())

    def restart_broker(self):
        self.started()
        (self._kafka.kill if ROUNDS > 1 and self._chance.random() < 0.5 else self._kafka.stop)()
        self._kafka.start()

    def restart_store(self):
        self.started()
        with self._store():
            wait_for(
                lambda: self.alive() and any(w.lines()[-1]["problem"] for w in self.watchers),
                "a consumer to notice",
            )
            time.sleep(self._chance.uniform(0, min(ROUNDS, 3)))


@contextlib.contextmanager
def locked(path):
    with contextlib.closing(sqlite3.connect(path, timeout=PATIENCE)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


@pytest.mark.parametrize(
    ("protocol", "state"), CASES if ROUNDS > 1 else CASES[:1], indirect=["state"]
)
def test_the_counts_equal_a_recount_with_no_step_by_hand(kafka, watch, state, protocol, request):
    stream, chance = Stream(kafka, partitions=6), random.Random(f"{SEED} {protocol}")
    traffic = Traffic(stream, random.Random(chance.random()))
    for partition in range(stream.partitions):  # Every partition opens with an odd message.
        for number in range(30):
            traffic.send(partition, odd=not number)
    traffic.flush()

    def outage_of_store():
        if state.startswith("postgresql:"):
            return request.getfixturevalue("postgres").stopped(crash=chance.random() < 0.5)
        return locked(state)

    options = ["--by", "site", "--time", "ts", "--interval", 0.5]
    options += as_options(PROTOCOLS[protocol] | QUICK)
    faults = Faults(kafka, outage_of_store, lambda: watch(stream, *options), chance)

    def stored_past(size):
        wait_for(
            lambda: faults.alive() and size_of(stored(state)) >= size,
            lambda: f"{size} messages; the store has {size_of(stored(state))}",
            pause=0.3,
        )

    with traffic.flowing():
        stored_past(traffic.size)
        for _ in range(ROUNDS):
            steps = [faults.kill, faults.rebalance, faults.restart_broker, faults.restart_store]
            for step in chance.sample(steps, len(steps)):
                step()
                # Some faults hit working consumers, and the rest fall in the last one's wake.
                if chance.random() < 0.5:
                    stored_past(size_of(stored(state)) + 1)
                time.sleep(chance.random())
    stored_past(traffic.size)

    for watcher in faults.watchers:
        traffic.check(watcher.until(lambda line: line["caught_up"] and line["lag"] == 0))
    traffic.check(stored(state))
    for step in ("day", "1h"):
        assert_recount(history := stored(state, "--every", step), traffic.log, ["site"])
        assert history["events"] == len(traffic.rows)
    print(f"{4 * ROUNDS} faults, {len(traffic.rows)} events, {traffic.skipped.total()} odd")
