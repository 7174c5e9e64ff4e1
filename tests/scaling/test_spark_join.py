"""The join of two streams on Spark, against a pandas merge. KILLS sets how often it restarts."""

import json
import os
import random
import re
import warnings
from itertools import pairwise

import numpy as np
import pytest
from join.oracle import IDS, START, WAIT, cells, cells_of, merged, simulate, with_models
from join.test_topics import send
from services.process import wait_for

from streamtally import Confusion, Grouped, InputError, Monitor, Sliding

from .common import documented
from .test_spark import adapter  # noqa: F401

KILLS = int(os.environ.get("KILLS", "2"))


@pytest.fixture
def told():
    """The warnings of joins, which come from a thread of Spark's."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield lambda: [text for each in caught if " of a join " in (text := str(each.message))]


def drain(writer, checkpoints):
    query = writer.trigger(availableNow=True).start(checkpointLocation=str(checkpoints))
    try:
        assert query.awaitTermination(300)
    finally:
        query.stop()


def by_model(tally):
    return {model: cells_of(own.labels, own.matrix()) for (model,), own in tally.items()}


@pytest.mark.usefixtures("told")
def test_two_topics_and_a_restarted_query_equal_a_pandas_merge(spark, adapter, kafka, tmp_path):  # noqa: F811
    class Failing(adapter.Sink):
        batches_left = 0

        def __call__(self, frame, batch_id):
            super().__call__(frame, batch_id)
            if not self.batches_left:
                raise RuntimeError("stopped between saving and committing")
            self.batches_left -= 1

    span, chance = 6 * KILLS * WAIT, random.Random(0)
    both = with_models(simulate(7, 500 * KILLS, IDS[1], span))
    both = [side.sort_values("t") for side in both]
    topics, producer = [kafka.create_topic(2) for _ in both], kafka.producer()
    # The labels' ids are read as text. As numbers of one type with the others, all would be equal.
    schemas = "id long, y_pred int, model string", "id string, y_true int"
    streams = [
        spark.readStream.format("kafka")
        .options(subscribe=topic, startingOffsets="earliest")
        .option("kafka.bootstrap.servers", kafka.address)
        .load()
        .selectExpr(f"from_json(string(value), '{schema}') event", "timestamp")
        .select("event.*", "timestamp")
        for topic, schema in zip(topics, schemas, strict=True)
    ]

    rules = {"id": "id", "time": "timestamp", "model": "model", "unlabelled_as": 0}

    def run(sink):
        drain(adapter.join(*streams, sink, wait=WAIT, **rules), tmp_path / "checkpoints")

    pattern, path = Grouped(Confusion(), "model"), tmp_path / "tally"
    edges = np.linspace(START - 2 * WAIT, START + span + 2 * WAIT, KILLS + 1)
    for start, end in pairwise(edges):
        for topic, rows in zip(topics, both, strict=True):
            send(producer, topic, 2, rows[(start <= rows.t) & (rows.t < end)])
        sink = Failing(pattern, path)
        sink.batches_left = chance.randrange(2)
        with pytest.raises(Exception, match="stopped between saving and committing"):
            run(sink)
    run(sink := adapter.Sink(pattern, path))

    watermark = min(side.t.max() for side in both) - WAIT
    events, counts, _ = merged(*both, unlabelled_as=0, until=watermark)
    assert min(counts[name] for name in ("labelled", "expired", "pending", "conflicts")) > 0
    assert by_model(sink.tally()) == {name: cells(own) for name, own in events.groupby("model")}
    with pytest.raises(InputError, match="joined with another `wait`"):
        adapter.join(*streams, sink, wait=2 * WAIT, **rules)


def write(folder, name, rows):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.json").write_text("".join(json.dumps(row) + "\n" for row in rows))


def test_rows_that_are_left_out_are_warned_of(spark, adapter, told, tmp_path):  # noqa: F811
    def at(user, item, seconds, **more):
        return {"user": user, "item": item, "t": START + seconds, **more}

    predictions = [at(1, 11, 0, p=0.9), at(11, 1, 0, p=0.1), at(2, 2, 0, p=0.9), at(3, 3, 900, p=1)]
    predictions += [at(1, 11, 1, p=0.1), at(None, 1, 0, p=0.9)]
    labels = [at(1, 11, 5, y=None), at(1, 11, 6, y=True), at(11, 1, -5, y=False)]
    labels += [at(3, 3, 900, y=False), at(4, 4, 10**10, y=True)]
    write(tmp_path / "p", "a", predictions)
    write(tmp_path / "l", "a", labels)
    streams = [
        spark.readStream.schema(f"user int, item int, t timestamp, {own}").json(
            str(tmp_path / name)
        )
        for name, own in (("p", "p double"), ("l", "y boolean"))
    ]
    sink = adapter.Sink(Monitor(true="y", score="p", time="t"), tmp_path / "tally")
    rules = {"id": ["user", "item"], "time": "t", "truth_time": "known", "wait": WAIT}
    writer = adapter.join(streams[0], streams[1].withColumnRenamed("t", "known"), sink, **rules)
    query = writer.start(checkpointLocation=str(tmp_path / "checkpoints"))
    try:
        query.processAllAvailable()
        write(tmp_path / "l", "b", [at(2, 2, 1, y=True)])  # within the wait, but far behind
        query.processAllAvailable()
    finally:
        query.stop()
    assert sink.tally().report().overall.matrix == ((1, 1), (0, 1))
    wait_for(lambda: len(told()) >= 4, told)
    assert [re.search(r"join (.*?\))", text)[1] for text in told()] == [
        "skipped rows of the predictions (1)",
        "skipped rows of the labels (2)",
        "left out predictions as repeats of an id (1)",
        "dropped rows that came behind Spark's watermark (1)",
    ]


@pytest.mark.parametrize(
    ("pattern", "changes", "words"),
    [
        (Confusion(), {"id": "rate"}, "may have lost digits"),
        (Confusion(), {"id": "order"}, "no column 'order' for `id`"),
        (Confusion(), {"id": []}, "needs `id`"),
        (Confusion(), {"time": "id"}, "timestamp_seconds"),
        (Confusion(), {"grace": -1}, "grace"),
        (Confusion(), {"model": "id"}, "Group the sink by 'id'"),
        (Confusion(), {"unlabelled_as": "ok"}, "does not fit labels of type int"),
        (Grouped(Confusion(), "site"), {}, "no column 'site'"),
        (Confusion(Sliding("1h")), {}, "Give the sink t='t'"),
        (Monitor(time="t", sliding=WAIT // 2), {}, "shorter than the wait"),
        (Monitor(time="t", sliding=2 * WAIT), {"unlabelled_as": 0}, "must be over 200s"),
        (Monitor(alert="precision<0.5"), {"unlabelled_as": 0}, "in bursts"),
    ],
)
def test_a_wrong_call_names_its_mend(spark, adapter, tmp_path, pattern, changes, words):  # noqa: F811
    columns = "value id", "timestamp t", "value / 2 rate", "1 y_true", "1 y_pred"
    stream = spark.readStream.format("rate").load().selectExpr(*columns)
    sink, rules = adapter.Sink(pattern, tmp_path / "t"), {"id": "id", "time": "t", "wait": WAIT}
    with pytest.raises(InputError, match=words):
        adapter.join(stream, stream, sink, **rules | changes)


def test_the_documented_join(spark, tmp_path):
    rows = [{"order": 1, "ts": START, "model": model, "y_pred": 1} for model in "ab"]
    write(tmp_path / "predictions", "a", rows)
    write(tmp_path / "labels", "a", [{"order": 1, "ts": START + 60, "y_true": 1}])
    code = documented("Joining two streams").replace("/data", str(tmp_path))
    exec(code, names := {"spark": spark})
    try:
        names["query"].processAllAvailable()
    finally:
        names["query"].stop()
    assert by_model(names["sink"].tally()) == {model: {(1, 1): 1} for model in "ab"}
