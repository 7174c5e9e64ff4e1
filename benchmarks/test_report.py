"""`streamtally report` as a whole process, from its start to its exit."""

import json
import sys

import numpy as np
import pytest

from tests.explain import logs

from .data import write_csv, write_usual
from .harness import COMMAND, memory, peak_mb, run, scaled, speed

DUCKDB = """
import sys, duckdb
duckdb.execute("SET enable_progress_bar = false")
query = "SELECT count(*) FROM read_csv(?) GROUP BY y_true, y_pred ORDER BY y_true, y_pred"
print([count for count, in duckdb.execute(query, [sys.argv[1]]).fetchall()])
"""
DUCKDB_USUAL = """
import sys, duckdb
duckdb.execute("SET enable_progress_bar = false")
path, keys = sys.argv[1:]
query = f"SELECT y_true, y_pred, count(*), {keys} FROM '{path}' GROUP BY ALL"
matrix = [[0, 0], [0, 0]]
for true, pred, count, *_ in duckdb.execute(query).fetchall():
    matrix[true][pred] += count
print(matrix)
"""
DIVEXPLORER = """
import json, sys, pandas
from divexplorer import DivergenceExplorer
rows = pandas.read_csv(sys.argv[1])
rows["error"] = (rows.y_true != rows.y_pred).astype(int)
found = DivergenceExplorer(rows).get_pattern_divergence(0.004, ["error"], attributes=sys.argv[2:])
worst = found[found.error_div > 0].nlargest(1, "error_t").itemset.item()
print(json.dumps(dict(item.split("=") for item in worst)))
"""


@pytest.fixture
def log(tmp_path):
    """A path that is deleted at once, since pytest would keep gigabytes from earlier runs."""
    path = tmp_path / "log.csv"
    yield path
    path.unlink(missing_ok=True)


@speed("`report`, 20M-row CSV, 20 classes", against="DuckDB `GROUP BY`", target=0.5, rounds=5)
def test_report_csv(log):
    write_csv(log, millions=scaled(20), classes=20)

    def ours():
        matrix = json.loads(run(*COMMAND, "report", log, "--format", "json"))["overall"]["matrix"]
        return [count for row in matrix for count in row]

    return ours, lambda: json.loads(run(sys.executable, "-c", DUCKDB, log))


@pytest.fixture(scope="module", params=["csv", "jsonl", "parquet"])
def usual(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("usual") / f"log.{request.param}"
    yield write_usual(path, scaled(20_000_000))
    path.unlink()


def beside_duckdb(path, keys, *options):
    def ours():
        report = run(*COMMAND, "report", path, "--score", "", *options, "--format", "json")
        return json.loads(report)["overall"]["matrix"]

    return ours, lambda: json.loads(run(sys.executable, "-c", DUCKDB_USUAL, path, keys))


@speed(
    "`report`, labels only, 20M rows of the usual {usual.name}",
    against="DuckDB `GROUP BY`",
    target=lambda usual: 0.7 if usual.suffix == ".parquet" else 1,
    rounds=3,
)
def test_usual_labels(usual):
    return beside_duckdb(usual, "NULL")


@speed(
    "`report --by country --every day`, 20M rows of the usual {usual.name}",
    against="DuckDB `GROUP BY`",
    target=lambda usual: 0.6 if usual.suffix == ".parquet" else 0.8,
    rounds=3,
)
def test_usual_by_country_and_day(usual):
    options = "--time", "ts", "--by", "country", "--every", "day"
    return beside_duckdb(usual, "country, floor(ts / 86400)", *options)


@speed(
    "`report --explain`, 8 columns, 200,000 rows",
    against="DivExplorer at support 0.004",
    target=10,
    rounds=3,
)
def test_report_explain(log):
    def errors(rows):
        return np.where(logs.inside(rows, logs.PAIR), 0.4, 0.1)

    logs.log(np.random.default_rng(0), scaled(200_000), errors).to_csv(log, index=False)

    def numbers(key):
        return [int(key.get(name, -1)) for name in logs.SIZES]

    def ours():
        options = [f"--explain={name}" for name in logs.SIZES]
        report = json.loads(run(*COMMAND, "report", log, *options, "--format", "json"))
        return numbers(report["slices"][0]["key"])

    def peer():
        return numbers(json.loads(run(sys.executable, "-c", DIVEXPLORER, log, *logs.SIZES)))

    return ours, peer


@memory("`report` on a CSV", target="under 400 MB; no higher at 100M rows, within 5%")
def test_report_memory(log):
    peaks = []
    for millions in (10, 100):
        write_csv(log, millions, classes=20)
        peaks.append(peak_mb(*COMMAND, "report", log))
    short, long = peaks
    holds = max(peaks) < 400 and long <= 1.05 * short
    return f"{short:.0f} MB at 10M rows, {long:.0f} MB at 100M", holds
