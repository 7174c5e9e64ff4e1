import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from command.conftest import run, write  # noqa: F401
from services.fixtures import alertmanager, webhook  # noqa: F401
from watch.conftest import watch  # noqa: F401

from .streams import RULE


@pytest.fixture
def report(run):  # noqa: F811
    """The JSON of `report --alert`, which must exit with `status`."""

    def report(*arguments, status=1, rule=RULE):
        result = run("report", *arguments, "--alert", rule, "--format", "json", status=status)
        return json.loads(result.stdout)

    return report


@pytest.fixture
def parquet(tmp_path):
    def parquet(y_true, y_pred, name="log.parquet", **more):
        pq.write_table(pa.table({"y_true": y_true, "y_pred": y_pred, **more}), tmp_path / name)
        return tmp_path / name

    return parquet
