"""With a Monitor as the pattern, Dask, Spark and a Sink give the report of a single pass."""

import pytest
from monitor.logs import assert_equal, simulated
from released.compare import without

import streamtally
from streamtally import InputError, Monitor

LOG = simulated().rename(columns={"y_true": "label"})
LOG.loc[7, "label"] = None
COLUMNS = {"true": "label", "by": "site", "weight": "w", "time": "ts"}

pytestmark = pytest.mark.filterwarnings("ignore:Skipped 1 row")


def assert_single_pass(found, pattern):
    whole = pattern.clone()
    whole.update_many(LOG)
    assert whole.report().skipped == {"missing_true": 1}
    assert_equal(*(without(each.report().to_dict(), "too_old") for each in (found, whole)))


@pytest.mark.parametrize("window", [{}, {"tumbling": "1h"}, {"last": 500}], ids=str)
def test_partitions_give_the_single_pass(engine, window):
    pattern = Monitor(**COLUMNS, **window)
    shuffled = LOG.sample(frac=1, random_state=0)
    assert_single_pass(engine.aggregate(engine.split(shuffled, 3), pattern), pattern)
    assert pattern.report().events == 0


def test_an_error_reaches_the_driver_with_its_setting(engine):
    with pytest.raises(InputError, match="missing_true") as raised:
        engine.aggregate(engine.split(LOG, 2), Monitor(**COLUMNS, strict=True))
    assert raised.value.setting == "strict"


def test_a_sink_counts_a_replayed_batch_once(spark, tmp_path):
    from streamtally.spark import Sink

    pattern, path = Monitor(**COLUMNS, beta=2), tmp_path / "running.tally"
    for batch_id in (0, 0, 1):
        LOG[batch_id::2].to_parquet(batch := str(tmp_path / f"{batch_id}.parquet"))
        Sink(pattern, path)(spark.read.parquet(batch), batch_id)
    assert_single_pass(Sink(pattern, path).tally(), pattern)
    assert_single_pass(streamtally.load(path), pattern)
    with pytest.raises(InputError, match="counted from the columns"):
        Sink(Monitor(**COLUMNS | {"true": "y_pred"}), path)
