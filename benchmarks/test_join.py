"""The label join, as a whole process on two CSV files. An event is a prediction and its label."""

import json
import sys
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from .data import T0
from .harness import COMMAND, memory, peak_mb, run, speed

EVENTS, PENDING = 1_000_000, 10_000_000
# Ten predictions come each second. After "a day", any pending row is as likely to be wanted next.
DELAYS = {"an hour": 3600, "a day": 86_400}
OPTIONS = ["--time", "t", "--format", "json"]

DUCKDB = """
import sys, duckdb
duckdb.execute("SET enable_progress_bar = false")
query = '''SELECT count(*) FROM read_csv(?) AS p JOIN read_csv(?) AS l USING (id)
GROUP BY y_true, y_pred ORDER BY y_true, y_pred'''
print([count for count, in duckdb.execute(query, sys.argv[1:]).fetchall()])
"""


@pytest.fixture
def folder(tmp_path):
    """It is emptied at once, since pytest would keep gigabytes from earlier runs."""
    yield tmp_path
    for path in tmp_path.iterdir():
        path.unlink()


def random_ids(size):
    """32 hexadecimal digits each."""
    digits = np.random.default_rng(1).bytes(16 * size).hex().encode()
    return pa.array(np.frombuffer(digits, "S32")).cast(pa.string())


def write(folder, size, labelled, delay):
    """The first `labelled` predictions get a label. `joined.csv` has those with their labels."""
    rng, ids = np.random.default_rng(0), random_ids(size)
    score, t = rng.random(size).round(4), T0 + np.arange(size) / 10
    predictions = pa.table({"id": ids, "t": t, "y_pred": (score > 0.5) * 1, "score": score})
    known = t[:labelled] + rng.integers(delay, size=labelled)
    y_true = (rng.random(labelled) < score[:labelled]) * 1
    labels = pa.table({"id": ids[:labelled], "t": known, "y_true": y_true})
    tables = {
        "p.csv": predictions,
        "l.csv": labels.take(np.argsort(known)),
        "joined.csv": predictions[:labelled].append_column("y_true", [y_true]),
    }
    for name, table in tables.items():
        pyarrow.csv.write_csv(table, folder / name, pyarrow.csv.WriteOptions(quoting_style="none"))


def joining(folder, wait):
    return [folder / "p.csv", "--truth-from", folder / "l.csv", "--id", "id", "--wait", wait]


def cells(*words):
    matrix = json.loads(run(*COMMAND, *words, *OPTIONS))["overall"]["matrix"]
    return [cell for row in matrix for cell in row]


@pytest.mark.parametrize("delay", DELAYS)
@speed(
    "join in `report`, 1M pairs, random text ids, labels within {delay}",
    against="DuckDB's join and `GROUP BY`",
    target=0.4,
    rounds=5,
)
def test_join_in_report(folder, delay):
    write(folder, EVENTS, EVENTS, DELAYS[delay])
    return (
        lambda: cells("report", *joining(folder, f"{2 * DELAYS[delay]}s")),
        lambda: json.loads(run(sys.executable, "-c", DUCKDB, folder / "p.csv", folder / "l.csv")),
    )


@pytest.mark.parametrize("delay", DELAYS)
@speed(
    "join in `watch`, 1M pairs, random text ids, labels within {delay}",
    against="`watch` on the rows already joined",
    target=0.3,
    rounds=5,
)
def test_join_in_watch(folder, delay):
    write(folder, EVENTS, EVENTS, DELAYS[delay])
    runs = count()

    def watch(*words):
        return cells("watch", *words, "--until-end", "--state", folder / f"{next(runs)}.db")

    return (
        lambda: watch(*joining(folder, f"{2 * DELAYS[delay]}s")),
        lambda: watch(folder / "joined.csv"),
    )


@pytest.mark.parametrize("command", ["report", "watch"])
@memory("label join with 10M predictions pending, `{command}`", target="under 500 MB")
def test_pending_predictions(folder, command):
    write(folder, PENDING + 1000, 1000, 3600)
    words = [command, *joining(folder, "30d"), *OPTIONS, "--save", folder / "join.tally"]
    words += ["--until-end", "--state", folder / "join.db"] if command == "watch" else []
    peak = peak_mb(*COMMAND, *words)
    found = json.loads(run(*COMMAND, "report", folder / "join.tally", "--format", "json"))
    assert (found["join"]["pending"], found["events"]) == (PENDING, 1000)
    return f"{peak:.0f} MB", peak < 500
