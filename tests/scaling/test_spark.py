"""What is particular to Spark: its types, and Structured Streaming."""

import json
import runpy
from decimal import Decimal

import pytest

import streamtally
from streamtally import (
    ClassScores,
    Confusion,
    Decay,
    FormatError,
    Grouped,
    InputError,
    MergeError,
    Scores,
    Sliding,
)

from .common import ROOT, assert_same_counts, documented, single_pass

SCHEMA = "y_true int, y_pred int, year int"


@pytest.fixture
def adapter(spark):
    import streamtally.spark

    return streamtally.spark


def test_dots_reach_into_structs_and_decimals_are_numbers(spark, adapter):
    rows = [(True, (Decimal("0.70"),)), (False, (Decimal("0.69"),))]
    frame = spark.createDataFrame(rows, "y_true boolean, model struct<p: decimal(3, 2)>")
    assert adapter.aggregate(frame, Scores(), y_score="model.p").at(0.7).counts(1) == (1, 0, 0, 1)
    with pytest.raises(InputError, match=r"no column 'model\.q'"):
        adapter.aggregate(frame, Scores(), y_score="model.q")


def test_the_output_of_an_mllib_model(spark, adapter):
    from pyspark.ml.linalg import Vectors

    rows = [(1.0, 1.0, Vectors.dense(0.2, 0.8)), (0.0, 1.0, Vectors.sparse(2, {0: 1.0}))]
    frame = spark.createDataFrame(rows, ["label", "prediction", "probability"])
    cm = adapter.aggregate(frame, Confusion(), y_true="label", y_pred="prediction")
    assert cm.counts(1) == (1, 1, 0, 0)
    scores = adapter.aggregate(frame, ClassScores([0, 1]), y_true="label", y_score="probability")
    assert scores[1].brier() == pytest.approx(0.2**2 / 2)


def test_a_bad_row_of_a_later_batch_is_placed_in_its_partition(spark, adapter):
    frame = spark.range(0, 10_009, 1, 1).selectExpr("nullif(id % 10007, 10006) % 2 y_true", "1 p")
    with pytest.raises(InputError, match=r"Partition 0, from its row 10,000 on: .* in row 6\b"):
        adapter.aggregate(frame, Confusion(), y_pred="p")


def test_arrows_large_types(spark, adapter):
    rows = [(1, 1, 0.9, "a"), (0, 1, 0.2, "b")]
    frame = spark.createDataFrame(rows, "y_true int, y_pred int, score double, site string")
    spark.conf.set(setting := "spark.sql.execution.arrow.useLargeVarTypes", "true")
    try:
        assert adapter.aggregate(frame, Scores()).at(0.5).counts(1) == (1, 0, 0, 1)
        assert adapter.aggregate(frame, Grouped(Confusion(), "site"))["b"].counts(1) == (0, 1, 0, 0)
    finally:
        spark.conf.unset(setting)


def test_a_frame_of_no_partitions(spark, adapter):
    frame = spark.range(0).selectExpr("id y_true", "id y_pred")
    assert adapter.aggregate(frame, Confusion()).total == 0


def test_a_stream_is_pointed_to_the_sink(spark, adapter):
    with pytest.raises(InputError, match="foreachBatch"):
        adapter.aggregate(spark.readStream.format("rate").load(), Confusion())


def drain(stream, function, checkpoints):
    writer = stream.writeStream.foreachBatch(function).trigger(availableNow=True)
    query = writer.option("checkpointLocation", str(checkpoints)).start()
    try:
        assert query.awaitTermination(300)
    finally:
        query.stop()


def stopping_after(sink, last, seen):
    def function(frame, batch_id):
        sink(frame, batch_id)
        seen.append(batch_id)
        if batch_id == last:
            raise RuntimeError("stopped between saving and committing")

    return function


def produce(kafka, topic, log):
    lines = log[["y_true", "y_pred", "year"]].to_json(orient="records", lines=True).splitlines()
    for partition in (0, 1):
        kafka.produce(topic, lines[partition::2], partition)


def test_a_kafka_query_stopped_between_saving_and_committing_counts_each_event_once(
    spark, adapter, kafka, simulated, tmp_path
):
    topic, log, seen = kafka.create_topic(2), simulated[::10], []
    produce(kafka, topic, log[:3000])
    stream = (
        spark.readStream.format("kafka")
        .options(subscribe=topic, startingOffsets="earliest", maxOffsetsPerTrigger=1000)
        .option("kafka.bootstrap.servers", kafka.address)
        .load()
        .selectExpr(f"from_json(string(value), '{SCHEMA}') event")
        .select("event.*")
    )
    pattern, path, checkpoints = Grouped(Confusion(), "year"), tmp_path / "t", tmp_path / "c"

    with pytest.raises(Exception, match="stopped between saving and committing"):
        drain(stream, stopping_after(adapter.Sink(pattern, path), 1, seen), checkpoints)
    assert streamtally.load(path).total == 2000
    assert [file.name for file in (checkpoints / "commits").glob("[0-9]*")] == ["0"]

    produce(kafka, topic, log[3000:])
    sink = adapter.Sink(pattern, path)
    drain(stream, stopping_after(sink, None, seen), checkpoints)
    assert seen[:4] == [0, 1, 1, 2]
    assert_same_counts(sink.tally(), single_pass(pattern, log))


def test_a_query_with_state_replays_and_another_query_is_refused(spark, adapter, tmp_path):
    (tmp_path / "in").mkdir()
    events = [json.dumps({"y_true": 1, "y_pred": 1, "year": year}) for year in (1, 2, 2, 3)]
    (tmp_path / "in/a.json").write_text("\n".join(events[:3]))
    stream = spark.readStream.schema(SCHEMA).json(str(tmp_path / "in")).dropDuplicates()
    sink, seen = adapter.Sink(Confusion(), tmp_path / "t"), []
    with pytest.raises(Exception, match="stopped between"):
        drain(stream, stopping_after(sink, 0, seen), tmp_path / "c")

    # Its batch 0 would pass for a replay, and be lost.
    with pytest.raises(Exception, match="do not belong together"):
        drain(stream, sink, tmp_path / "other")

    (tmp_path / "in/b.json").write_text("\n".join(events))
    drain(stream, stopping_after(sink, None, seen), tmp_path / "c")
    assert (seen, sink.tally().total) == ([0, 0, 1], 3)


@pytest.fixture
def batch(spark):
    return spark.range(0, 4, 1, 1).selectExpr("id % 2 y_true", "1 y_pred")


def test_a_sink_loses_nothing_to_a_bad_batch_or_a_gap(adapter, batch, tmp_path):
    sink = adapter.Sink(Confusion(), tmp_path / "t")
    assert sink.tally().total == 0
    with pytest.warns(UserWarning, match="counts from batch 5 on"):
        sink(batch, 5)
    for batch_id in (4, 7):
        with pytest.raises(InputError, match="ends at batch 5"):
            sink(batch, batch_id)
    with pytest.raises(InputError, match="y_true"):
        sink(batch.selectExpr("nullif(y_true, 1) y_true", "y_pred"), 6)
    sink(batch.limit(0), 6)
    sink(batch, 7)
    assert sink.tally().counts(1) == (4, 4, 0, 0)


def test_a_sink_refuses_a_file_that_is_not_its_own(adapter, batch, tmp_path):
    path = tmp_path / "t"
    adapter.Sink(Confusion(), path)(batch, 0)
    with pytest.raises(InputError, match="counted from the columns"):
        adapter.Sink(Confusion(), path, y_pred="other")
    with pytest.raises(MergeError, match="window"):
        adapter.Sink(Confusion(Sliding("1h")), path)
    with pytest.raises(MergeError, match="no order"):
        adapter.Sink(Confusion(Decay(events=5)), path)
    for elsewhere in ("s3://bucket/t", tmp_path):
        with pytest.raises(InputError, match="driver's disk"):
            adapter.Sink(Confusion(), elsewhere)
    Confusion().save(path)
    with pytest.raises(FormatError, match="not written by a Sink"):
        adapter.Sink(Confusion(), path)


def test_the_documented_code(spark, simulated, tmp_path):
    path = str(tmp_path / "predictions.parquet")
    simulated[["y_true", "score"]].to_parquet(path)
    exec(documented("Spark").replace("predictions.parquet", path), names := {"spark": spark})
    assert_same_counts(names["scores"], single_pass(Scores(), simulated, "score"))


def test_the_documented_stream(spark, kafka, simulated, tmp_path):
    topic = kafka.create_topic(2)
    produce(kafka, topic, simulated[:100])
    code = documented("Structured Streaming").replace("/data", str(tmp_path))
    code = code.replace("localhost:9092", kafka.address).replace('"predictions"', repr(topic))
    exec(code, names := {"spark": spark})
    try:
        names["query"].processAllAvailable()
    finally:
        names["query"].stop()
    assert names["sink"].tally().total == 100


@pytest.mark.parametrize(
    ("name", "output"), [("frame", "1,000,000 predictions"), ("stream", "3,000 predictions")]
)
def test_an_example(spark, capsys, name, output):
    runpy.run_path(str(ROOT / f"examples/spark_{name}.py"), run_name="__main__")
    assert output in capsys.readouterr().out
