"""Starts Dask and Spark on 127.0.0.1, for the tests and the benchmarks."""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

POM = Path(__file__).with_name("pom.xml")


@contextlib.contextmanager
def dask_client(folder, workers=2, **options):
    from distributed import Client, LocalCluster

    # Without processes, Dask would look for its address on the public network.
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(folder),
        ) as cluster,
        Client(cluster, timeout=120, **options) as client,
    ):
        yield client


@contextlib.contextmanager
def spark_session(folder, settings):
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.warehouse.dir": str(folder),
        **settings,
    }
    with mock.patch.dict(os.environ, SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable):
        session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    try:
        yield session
    finally:
        session.stop()


def kafka_connector():
    """The connector's jars, which Maven fetches once. Without Maven there is no broker either."""
    from pyspark import __version__ as version

    if not shutil.which("mvn"):
        return ""
    note = POM.parents[2] / "build" / f"spark-kafka-{version}.classpath"
    if not (note.exists() and all(map(os.path.exists, note.read_text().split(os.pathsep)))):
        note.parent.mkdir(exist_ok=True)
        maven = ["mvn", "--batch-mode", "--quiet", "--file", POM, f"-Dspark.version={version}"]
        goal = ["dependency:build-classpath", f"-Dmdep.outputFile={note}"]
        subprocess.run([*maven, *goal], check=True, timeout=900)
    return note.read_text().replace(os.pathsep, ",")
