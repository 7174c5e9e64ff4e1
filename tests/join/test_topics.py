"""A join of two topics on the real broker, killed at random moments. KILLS sets how often."""

import json
import os
import random
import time
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from kafka.actors import stored
from services.process import PATIENCE, wait_for

from streamtally import Monitor

from .oracle import IDS, WAIT, cells, cells_of, merged, simulate, some

KILLS = int(os.environ.get("KILLS", "2"))
SIZE = 12_000


def send(producer, topic, partitions, rows):
    """Messages that carry their time as their timestamp. An id's rows share a partition."""
    for row in rows.to_dict("records"):
        when, part = 1000 * row.pop("t"), row["id"] % partitions
        producer.produce(topic, json.dumps(row).encode(), partition=part, timestamp=when)
    assert producer.flush(PATIENCE) == 0


@pytest.mark.parametrize("backlog", [None, "predictions", "labels"])
def test_kills_lose_and_repeat_nothing(kafka, launch, tmp_path, backlog):
    predictions, labels = simulate(5, SIZE, IDS[1], span=300 * WAIT)
    # An id is forgotten after its wait. Which label is then its first depends on when that is.
    born = predictions.groupby("id").t.min()
    labels = labels[labels.t >= born.reindex(labels.id).fillna(0).to_numpy() - WAIT]
    sides = {"predictions": predictions.sort_values("t"), "labels": labels.sort_values("t")}
    widths = {"predictions": 3, "labels": 2}
    topics = {name: kafka.create_topic(width) for name, width in widths.items()}
    state, producer, chance = tmp_path / "join.db", kafka.producer(), random.Random(backlog)
    options = [kafka.url(topics["predictions"]), "--truth-from", kafka.url(topics["labels"])]
    options += ["--id", "id", "--wait", WAIT, "--unlabelled-as", 0, "--state", state]
    options += ["--interval", 0.2, "--format", "json"]

    steps = 10 * KILLS
    edges = np.linspace(labels.t.min() - WAIT, labels.t.max() + 2 * WAIT, steps + 1)

    def flow(step):
        for name, rows in sides.items():
            if name != backlog:
                due = rows[(edges[step] <= rows.t) & (rows.t < edges[step + 1])]
                send(producer, topics[name], widths[name], due)

    lone = {name: [] for name in sides}

    def labelled(step):
        # However slow the machine, no partition may fall idle. These rows must count once too.
        for name in sides.keys() - {backlog}:
            for _ in range(widths[name]):
                id_ = len(lone[name]) + 10**9 * (name == "labels")
                lone[name].append(sides[name][:1].assign(id=id_, t=int(edges[step])))
                send(producer, topics[name], widths[name], lone[name][-1])
        return (stored(state) or {"join": {"labelled": 0}})["join"]["labelled"]

    if backlog:  # The whole of it is there before the other side has begun: 300 waits ahead.
        send(producer, topics[backlog], widths[backlog], sides[backlog])
    for kill in range(KILLS):
        before = labelled(10 * kill)
        flow(10 * kill)
        watcher = launch(*options)
        moved = lambda: watcher.alive() and labelled(10 * kill + 1) > before  # noqa: B023, E731
        wait_for(moved, "a commit", pause=0.2)
        for step in range(1, 10):
            flow(10 * kill + step)
            time.sleep(chance.uniform(0, 0.2))
        watcher.alive()
        watcher.kill()

    both = [pd.concat([rows, *lone[name]]) for name, rows in sides.items()]
    events, counts, _ = merged(*both, unlabelled_as=0)
    exact = ("predictions", "labelled", "expired", "pending", "labels", "repeated_predictions")
    for found in (launch(*options, "--until-end").report(), stored(state)):
        assert cells_of(found["overall"]["labels"], found["overall"]["matrix"]) == cells(events)
        assert some(found["join"], exact) == some(counts, exact)
        assert (found["events"], found["gaps"], found["skipped"]) == (len(events), 0, {})


@pytest.mark.usefixtures("soon_idle")
def test_a_quiet_topic_stops_holding_expiry_back(kafka, tmp_path):
    predictions, labels = kafka.create_topic(2), kafka.create_topic(1)
    for n in range(3):
        values = [json.dumps({"id": n, "y_pred": 1}).encode(), b'{"y_pred": 1}']
        kafka.produce(predictions, values, 0, timestamp=10**12 + 2000 * WAIT * n)
    join = {"truth_from": kafka.url(labels), "id": "id", "wait": WAIT, "unlabelled_as": 0}
    with Monitor(**join, state=tmp_path / "join.db") as monitor:
        reports = islice(monitor.watch(kafka.url(predictions)), int(PATIENCE))
        found = next(report for report in reports if report.events).to_dict()
    assert some(found["join"], ["expired", "pending"]) == {"expired": 2, "pending": 1}
    assert (found["events"], found["skipped"]) == (2, {"missing_id": 3})
