"""The label join, as a whole process on two CSV files. An event is a prediction and its label."""

import json
import resource
import time

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from .data import T0
from .harness import COMMAND, _row, memory, peak_mb, run

EVENTS, PENDING, TARGET = 1_000_000, 10_000_000, 100_000


def call(command, folder, wait):
    words = [*COMMAND, command, folder / "p.csv", "--truth-from", folder / "l.csv", "--id", "id"]
    words += ["--time", "t", "--wait", wait, "--format", "json"]
    return words + (["--until-end", "--state", folder / "join.db"] if command == "watch" else [])


def write(folder, ids, labelled):
    """Ten predictions a second, of which the first `labelled` get a label within an hour."""
    rng = np.random.default_rng(0)
    score, t = rng.random(len(ids)).round(4), T0 + np.arange(len(ids)) / 10
    predictions = pa.table({"id": ids, "t": t, "y_pred": (score > 0.5) * 1, "score": score})
    known = t[:labelled] + rng.integers(3600, size=labelled)
    y_true = (rng.random(labelled) < score[:labelled]) * 1
    labels = pa.table({"id": ids[:labelled], "t": known, "y_true": y_true})
    pyarrow.csv.write_csv(predictions, folder / "p.csv")
    pyarrow.csv.write_csv(labels.take(np.argsort(known)), folder / "l.csv")


def rate(_, seconds):
    wall, cpu = (EVENTS / each for each in seconds)
    return {
        "events a second": f"{wall:,.0f}",
        "a CPU second": f"{cpu:,.0f}",
        "aim": f"{TARGET:,}",
        "holds": "yes" if wall >= TARGET else f"NO, {int(100 * wall / TARGET)}%",
    }


@pytest.mark.parametrize("ids", ["rising", "random"])
@pytest.mark.parametrize("command", ["report", "watch"])
@_row({"join": "`{command}`, 1M events, {ids} ids"}, rate)
def test_events_a_second(tmp_path, command, ids):
    digits = np.random.default_rng(1).bytes(16 * EVENTS).hex().encode()
    names = np.arange(EVENTS) if ids == "rising" else np.frombuffer(digits, "S32").astype(str)
    write(tmp_path, names, EVENTS)

    def clocks():
        return np.array(
            [time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])]
        )

    start = clocks()
    found = json.loads(run(*call(command, tmp_path, "2h")))
    seconds = clocks() - start
    assert found["events"] == found["join"]["labelled"] == EVENTS
    return seconds


@pytest.mark.parametrize("command", ["report", "watch"])
@memory("label join with 10M predictions pending, `{command}`", target="under 500 MB")
def test_pending_predictions(tmp_path, command):
    write(tmp_path, 10**15 + np.arange(PENDING + 1000), 1000)
    peak = peak_mb(*call(command, tmp_path, "30d"), "--save", tmp_path / "join.tally")
    found = json.loads(run(*COMMAND, "report", tmp_path / "join.tally", "--format", "json"))
    assert (found["join"]["pending"], found["events"]) == (PENDING, 1000)
    return f"{peak:.0f} MB", peak < 500
