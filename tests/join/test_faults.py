"""A join of two topics through a seeded run of faults. `make test-kills` runs the long form."""

import json
import os
import random
import signal
import time

import numpy as np
import pandas as pd
import pytest
from kafka.actors import stored
from services.process import PATIENCE, wait_for

from .oracle import WAIT, cells, cells_of, merged, simulate, some, with_models

KILLS = int(os.environ.get("KILLS", "2"))
SEED = int(os.environ.get("SEED", "0"))
PARTITIONS = 3, 2
STEPS = 4  # slices of time that are sent for each fault
# A real freeze must outlast the 10 seconds after which a partition is idle.
FREEZE_SECONDS = 12 if KILLS > 2 else 0.5


def odd_messages(row):
    """Each would be the first of this row's id, had it been usable."""
    yield from (None, b"", b"\xff\xfe", b"[1]", b"{}", b'{"t":', b"[" * 100_000)
    changes = [{"shop": None}, {"order": {"a": 1}}, {"order": 1e22}, {"shop": "x" * 100_000}]
    changes += [{"t": None}, {"t": "soon"}, {"t": 7_000_000_000}, {"t": [1, 2]}, {"t": -(10**30)}]
    if "y_true" in row:
        changes += [{"y_true": None}, {"y_true": [0, 1]}, {"y_true": "x" * 100_000}]
    else:
        changes += [{"y_pred": None}, {"score": 7}, {"score": "high"}, {"model": {"a": 1}}]
    for change in changes:
        yield json.dumps(row | change).encode()


def simulated():
    predictions, labels = with_models(simulate(SEED, 1500 * KILLS, span=40 * KILLS * WAIT), SEED)
    # An id is forgotten after its wait. Which label is then its first depends on when that is.
    born = predictions.groupby("id").t.min()
    labels = labels[labels.t >= born.reindex(labels.id).fillna(0).to_numpy() - WAIT]
    shops = np.array(["a", "a,", "é\0", "\\"], object)
    return [
        side.assign(shop=shops[side.id % 4], order=side.id // 4)
        for side in (predictions.drop(columns=["w", "site"]), labels)
    ]


class Sender:
    """Writes both sides in the order of their times, with odd messages among them."""

    def __init__(self, kafka, both, chance):
        self.topics = [kafka.create_topic(count) for count in PARTITIONS]
        self._producer, self._chance, self.odd = kafka.producer(), chance, 0
        rows = [(side, row) for side, own in enumerate(both) for row in own.to_dict("records")]
        self._rows = sorted(rows, key=lambda pair: -pair[1]["t"])

    def send(self, share):
        for _ in range(round(share * len(self._rows))):
            side, row = self._rows.pop()
            partition = row.pop("id") % PARTITIONS[side]
            odd = list(odd_messages(row)) if self._chance.random() < 0.002 else []
            for value in (*odd, json.dumps(row).encode()):
                self._producer.produce(self.topics[side], value, partition=partition)
            self.odd += len(odd)

    def flush(self):
        assert self._producer.flush(PATIENCE) == 0


def test_a_join_ends_equal_to_a_pandas_merge(kafka, launch, run, write, tmp_path):
    both, chance, state = simulated(), random.Random(SEED), tmp_path / "join.db"
    sender = Sender(kafka, both, chance)
    options = [kafka.url(sender.topics[0]), "--truth-from", kafka.url(sender.topics[1])]
    options += ["--id", "shop", "--id", "order", "--model", "model", "--time", "t", "--wait", WAIT]
    options += ["--score", "score"]
    options += ["--unlabelled-as", 0, "--state", state, "--interval", 0.2, "--format", "json"]
    faults = ["kill"] * KILLS + ["broker", "freeze", "stop"] * -(-KILLS // 7)
    chance.shuffle(faults)

    def labelled():
        return (stored(state) or {"join": {"labelled": 0}})["join"]["labelled"]

    def flow(steps_left):
        sender.send(1 / steps_left)
        time.sleep(chance.uniform(0, 0.3))

    watcher, left = launch(*options), iter(range(STEPS * len(faults), 0, -1))
    for number, fault in enumerate(faults):
        before = labelled()
        flow(next(left))
        if fault != "kill" or number % 2 == 0:  # The other kills fall in a start or a backlog.
            wait_for(lambda: watcher.alive() and labelled() > before, "a commit", pause=0.2)  # noqa: B023
        flow(next(left))
        watcher.alive()
        if fault == "broker":
            sender.flush()  # A producer's last requests are not what is tested.
            chance.choice([kafka.stop, kafka.kill])()
        elif fault == "freeze":
            watcher.process.send_signal(signal.SIGSTOP)
        elif fault == "stop":
            watcher.stop()
        else:
            watcher.kill()
        try:
            flow(next(left))
            flow(next(left))
        finally:
            if fault == "broker":
                kafka.start()
        sender.flush()
        if fault == "freeze":
            time.sleep(FREEZE_SECONDS)
            watcher.process.send_signal(signal.SIGCONT)
        elif fault != "broker":
            watcher = launch(*options)
    watcher.until(lambda line: line["join"]["labels"] == len(both[1]) and not line["problem"])
    watcher.stop()

    events, counts, _ = merged(*both, unlabelled_as=0)
    write("joined.csv", events.drop(columns="shop"))
    recount = run.json("joined.csv", "--by", "model", "--time", "t", "--every", "15m")
    exact = ["predictions", "labelled", "expired", "pending", "repeated_predictions"]
    exact += ["labels", "matched_labels"]
    for found in (launch(*options, "--until-end").report(), stored(state)):
        assert cells_of(found["overall"]["labels"], found["overall"]["matrix"]) == cells(events)
        assert some(found["join"], exact) == some(counts, exact)
        assert (found["join"]["overdue"], found["gaps"]) == (0, 0)
        assert sum(found["skipped"].values()) == sender.odd > 0
        assert figures(found["groups"]) == pytest.approx(figures(recount["groups"]))
    history = stored(state, "--every", "15m")["history"]
    assert len(history) > 1
    assert periods(history) == periods(recount["history"])
    print(f"{pd.Series(faults).value_counts().to_dict()}, {len(events)} events, {sender.odd} odd")


def figures(groups):
    names = ("total", "precision", "recall", "roc_auc")
    return {(group["key"]["model"], name): group[name] for group in groups for name in names}


def periods(history):
    return {
        (period["start"], group["key"]["model"]): cells_of(group["labels"], group["matrix"])
        for period in history
        for group in period["groups"]
    }
