"""A topic's history, with consumers that are killed. `make test-kills` runs the long form."""

import json
import os
import random
import signal
import subprocess
import sys

import pandas as pd
from history.recount import assert_recount, simulated
from services.process import PATIENCE

from .actors import both_stores, stored

KILLS = int(os.environ.get("KILLS", "3"))
OPTIONS = ["--time", "ts", "--by", "site", "--until-end", "--format", "json"]
OPTIONS += ["-X", "session.timeout.ms=1000", "-X", "heartbeat.interval.ms=200"]
# The command, which kills itself in a transaction, after dropping old rows or writing new ones.
DYING = """
import os, signal, sys
from streamtally.cli import app
from streamtally.store.periods import PeriodRows

name, calls = sys.argv[1], [None] * int(sys.argv[2])
work = getattr(PeriodRows, name)

def dying(*arguments):
    work(*arguments)
    calls.pop()
    if not calls:
        os.kill(os.getpid(), signal.SIGKILL)

setattr(PeriodRows, name, dying)
app(sys.argv[3:])
"""


def send(kafka, topic, rows):
    """Keyed by site, so the partitions differ, and the last one stays idle."""
    for partition, (_, own) in enumerate(rows.groupby("site")):
        kafka.produce(
            topic,
            own.to_json(orient="records", lines=True, date_format="iso").splitlines(),
            partition,
        )


@both_stores
def test_every_period_equals_a_recount_after_kills(kafka, launch, state):
    log, topic, chance = (
        simulated(150 * KILLS).sort_values("ts"),
        kafka.create_topic(4),
        random.Random(0),
    )
    words = [kafka.url(topic), "--state", state, "--group", topic, *OPTIONS]
    for kill in range(KILLS):
        send(kafka, topic, log[150 * kill : 150 * kill + 150])
        point = ["drop_before", "put"][kill % 2], str(chance.randint(1, 2))
        command = [sys.executable, "-c", DYING, *point, "watch", *words]
        ended = subprocess.run(command, capture_output=True, timeout=PATIENCE, check=False)
        assert ended.returncode == -signal.SIGKILL, ended.stderr
        if kill % 3 == 0 or kill == KILLS - 1:
            for watcher in [launch(*words) for _ in range(1 + kill % 2)]:
                watcher.ended(0)
    for question in (["day"], ["1h", "--since", "90d"], ["1m", "--since", "6d"]):
        assert_recount(report := stored(state, "--every", *question), log, ["site"])
        assert report["events"]
    assert stored(state, "--every", "year")["events"] == len(log)


def test_messages_without_a_time_field_are_kept_by_their_timestamps(kafka, launch, state):
    topic, event = kafka.create_topic(), json.dumps({"y_true": 1, "y_pred": 1})
    for day, count in (("2025-01-01", 2), ("2025-01-03", 1)):
        kafka.produce(topic, [event] * count, timestamp=pd.Timestamp(day).value // 10**6)
    launch(kafka.url(topic), "--state", state, "--group", topic, *OPTIONS[4:]).ended(0)
    assert [period["total"] for period in stored(state, "--every", "day")["history"]] == [2, 0, 1]
