"""`streamtally report` as a whole process, from its start to its exit."""

import json
import sys

import pytest

from .data import write_csv
from .harness import COMMAND, memory, peak_mb, run, speed

DUCKDB = """
import sys, duckdb
duckdb.execute("SET enable_progress_bar = false")
query = "SELECT count(*) FROM read_csv(?) GROUP BY y_true, y_pred ORDER BY y_true, y_pred"
print([count for count, in duckdb.execute(query, [sys.argv[1]]).fetchall()])
"""


@pytest.fixture
def log(tmp_path):
    """A path that is deleted at once, since pytest would keep gigabytes from earlier runs."""
    path = tmp_path / "log.csv"
    yield path
    path.unlink(missing_ok=True)


@speed("`report`, 20M-row CSV, 20 classes", against="DuckDB `GROUP BY`", target=0.5, rounds=5)
def test_report_csv(log):
    write_csv(log, millions=20, classes=20)

    def ours():
        matrix = json.loads(run(*COMMAND, "report", log, "--format", "json"))["overall"]["matrix"]
        return [count for row in matrix for count in row]

    return ours, lambda: json.loads(run(sys.executable, "-c", DUCKDB, log))


@memory("`report` on a CSV", target="under 400 MB; no higher at 100M rows, within 5%")
def test_report_memory(log):
    peaks = []
    for millions in (10, 100):
        write_csv(log, millions, classes=20)
        peaks.append(peak_mb(*COMMAND, "report", log))
    short, long = peaks
    holds = max(peaks) < 400 and long <= 1.05 * short
    return f"{short:.0f} MB at 10M rows, {long:.0f} MB at 100M", holds
