"""One Dask cluster and one Spark session for all these tests, and the logs that they count."""

import importlib
import os
import shutil
import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from . import engines
from .common import DAY, START


def require(found, mend):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(mend)


@pytest.fixture(scope="package")
def client(tmp_path_factory):
    require(find_spec("dask"), "Dask is missing: install it with `make engines`")
    with engines.dask_client(tmp_path_factory.mktemp("dask")) as client:
        yield client


@pytest.fixture(scope="package")
def spark(tmp_path_factory):
    require(find_spec("pyspark"), "Spark is missing: install it with `make engines`")
    require(shutil.which("java"), "Java is missing: on Debian, install default-jre-headless")
    settings = {
        "spark.jars": engines.kafka_connector(),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "Asia/Kolkata",  # which must not move any event
    }
    with engines.spark_session(tmp_path_factory.mktemp("spark"), settings) as session:
        yield session


@pytest.fixture(scope="package")
def torch_python():
    """An interpreter that has torch. Only the CPU build is small enough to ask of CI."""
    if python := os.environ.get("TORCH_PYTHON"):
        return python
    if not find_spec("torch"):
        pytest.skip("torch is missing: install its CPU build, or name a Python in TORCH_PYTHON")
    return sys.executable


class Engine:
    """The same few verbs for both engines."""

    def __init__(self, name, handle, folders):
        self.name, self._handle, self._folders = name, handle, folders
        self.aggregate = importlib.import_module(f"streamtally.{name}").aggregate

    def frame(self, *parts):
        """The engine's dataframe of these pandas frames, each a Parquet file and a partition."""
        folder = self._folders.mktemp("frame")
        paths = [str(folder / f"{number:03}.parquet") for number in range(len(parts))]
        for part, path in zip(parts, paths, strict=True):
            part.to_parquet(path, index=False, coerce_timestamps="us")
        if self.name == "dask":
            import dask.dataframe as dd

            return dd.from_map(pd.read_parquet, paths)
        # Spark would pack the files of one read together, the largest first.
        frame = self._handle.read.parquet(paths[0])
        reader = self._handle.read.schema(frame.schema)
        for path in paths[1:]:
            frame = frame.union(reader.parquet(path))
        return frame

    def split(self, log, parts):
        return self.frame(*(log.iloc[rows] for rows in np.array_split(range(len(log)), parts)))


@pytest.fixture(scope="package", params=["dask", "spark"])
def engine(request, tmp_path_factory):
    handle = request.getfixturevalue("client" if request.param == "dask" else "spark")
    return Engine(request.param, handle, tmp_path_factory)


def with_times(log):
    """Adds simulated weights, and simulated times over 40 days, in no order and all different."""
    rng = np.random.default_rng(1)
    seconds = START + rng.choice(40 * DAY, len(log), replace=False)
    return log.assign(ts=pd.to_datetime(seconds, unit="s", utc=True), w=rng.random(len(log)))


@pytest.fixture(scope="package")
def census(real_logs):
    return with_times(pd.read_parquet(real_logs / "census_ma_employment.parquet"))


@pytest.fixture(scope="package")
def simulated():
    """A log with the columns of the census log. A partition of a third holds two Arrow batches."""
    rng, size = np.random.default_rng(0), 33_000
    y_true = rng.integers(0, 2, size)
    score = np.clip(rng.normal(0.35 + 0.3 * y_true, 0.2), 0, 1)
    columns = {
        "year": np.sort(rng.integers(2015, 2019, size)),
        "sex": rng.choice(np.array(["f", "m", None]), size),
        "y_true": y_true,
        "y_pred": (score >= 0.5).astype(int),
        "score": score,
    }
    return with_times(pd.DataFrame(columns))
