"""Dask, Spark and many files, and the size of a tally and cost of a merge that they rest on."""

import json
import os
import shutil
import statistics
import sys
import time
import timeit
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from streamtally import Confusion, Grouped, Scores, Sliding, from_bytes
from tests.scaling import engines

from .data import T0, labels, names, write_csv
from .harness import COMMAND, _row, run, speed

CLASSES, FILES, ROWS = 20, 20, 1_000_000
NEEDED = "it is missing: install it with `make engines`"


def write_files(folder, y_true, y_pred):
    parquet.write_table(pa.table({"y_true": y_true, "y_pred": y_pred}), folder / "0.parquet")
    for number in range(1, FILES):
        shutil.copy(folder / "0.parquet", folder / f"{number}.parquet")
    return str(folder)


@pytest.fixture(scope="module")
def spark_frame(tmp_path_factory):
    """Labels are doubles, as MLlib needs them."""
    pytest.importorskip("pyspark", reason=NEEDED)
    if not shutil.which("java"):
        pytest.skip("Java is missing")
    columns = (column.astype(float) for column in labels(ROWS, CLASSES))
    folder = write_files(tmp_path_factory.mktemp("doubles"), *columns)
    with engines.spark_session(tmp_path_factory.mktemp("spark"), {}) as spark:
        yield spark.read.parquet(folder)


def on_spark(frame, window=None):
    from streamtally.spark import aggregate

    return aggregate(frame, Confusion(window))


@pytest.mark.parametrize("window", [None, Sliding("1h")], ids=str)
@speed(
    "Spark `aggregate`, 20M rows, window {window}", against="MLlib's evaluator", target=1, rounds=5
)
def test_spark_beside_mllib(spark_frame, window):
    from pyspark.ml.evaluation import MulticlassClassificationEvaluator

    evaluator = MulticlassClassificationEvaluator(labelCol="y_true", predictionCol="y_pred")
    return (
        lambda: on_spark(spark_frame, window).f1(average="weighted"),
        lambda: evaluator.evaluate(spark_frame),
    )


@speed("Spark `aggregate`, 20M rows", against="`groupBy().count()`", target=0, rounds=5)
def test_spark_beside_group_by(spark_frame):
    def native():
        rows = spark_frame.groupBy("y_true", "y_pred").count().collect()
        return [row["count"] for row in sorted(rows)]

    return lambda: on_spark(spark_frame).matrix().ravel(), native


@pytest.fixture
def clients(tmp_path_factory):
    pytest.importorskip("distributed", reason=NEEDED)
    start = partial(engines.dask_client, tmp_path_factory.mktemp("dask"), set_as_default=False)
    with start(workers=2) as two, start(workers=1) as one:
        yield two, one


@speed("Dask `aggregate`, 20M rows, two workers", against="one worker", target=1.6, rounds=5)
def test_dask_workers(clients, tmp_path):
    import dask
    import dask.dataframe as dd

    from streamtally.dask import aggregate

    columns = (np.array(names(CLASSES))[column] for column in labels(ROWS, CLASSES))
    folder = write_files(tmp_path, *columns)
    for client in clients:  # Arrow's own threads would give one worker both cores.
        client.run(pa.set_cpu_count, 1)
        client.run(pa.set_io_thread_count, 1)

    def count(client):
        with dask.config.set(scheduler=client):
            return aggregate(dd.read_parquet(folder), Confusion()).matrix()

    return [partial(count, client) for client in clients]


@pytest.fixture
def folder(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="taskset is Linux's")
@speed("`report`, 20 CSV files, 60M rows", against="the same on one core", target=1, rounds=5)
def test_report_on_many_files(folder):
    write_csv(folder / "0.csv", millions=3, classes=CLASSES)
    for number in range(1, FILES):
        os.link(folder / "0.csv", folder / f"{number}.csv")

    def report(*prefix):
        output = run(*prefix, *COMMAND, "report", folder, "--format", "json")
        return json.loads(output)["overall"]["matrix"]

    return report, partial(report, "taskset", "-c", str(min(os.sched_getaffinity(0))))


TALLIES = {
    "`Confusion`, 2 classes": (Confusion(), 2),
    "`Confusion`, 100 classes": (Confusion(), 100),
    "`Confusion`, 2 classes, `Sliding`": (Confusion(Sliding("1h")), 2),
    "`Scores`": (Scores(), 2),
    "`Grouped`, 1,000 binary groups": (Grouped(Confusion(), "key"), 2),
}


@pytest.mark.parametrize("name", TALLIES)
@_row({"tally of 1M events": "{name}"}, lambda request, cells, arguments: cells)
def test_size_and_merge(name):
    (pattern, classes), rng = TALLIES[name], np.random.default_rng(0)
    y_true, said = labels(ROWS, classes)
    if isinstance(pattern, Scores):
        said = 1 / (1 + np.exp(-rng.normal(4 * y_true - 2, 2)))
    keys = [rng.integers(1000, size=ROWS)] if isinstance(pattern, Grouped) else []
    tally = pattern.clone()
    tally.update_many(*keys, y_true, said, t=T0 + np.arange(ROWS) * 3600 / ROWS)
    data = tally.to_bytes()
    timer = timeit.Timer(lambda: tally.merge(from_bytes(data)), timer=time.process_time)
    seconds = timer.repeat(9, number=1)
    assert tally.total == 10 * ROWS
    return {
        "saved": f"{len(data) / 1e3:,.1f} kB",
        "load and merge, CPU time": f"{statistics.median(seconds) * 1e3:,.2f} ms",
    }
