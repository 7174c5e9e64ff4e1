"""Each command in docs/payloads.md, on simulated payloads, gives scikit-learn's figures."""

import json
import re
import shlex
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from streamtally import InputError, Monitor
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.sources.kafka.decoder import TopicDecoder

PAGE = (Path(__file__).parents[2] / "docs/payloads.md").read_text("utf-8")
RECIPES = {w[0]: w for w in map(shlex.split, re.findall(r"streamtally report ([^`\n]+)", PAGE))}

_rng = np.random.default_rng(0)
TRUE = _rng.integers(0, 2, 90).tolist()
P = np.clip(_rng.normal(0.35 + 0.3 * np.array(TRUE), 0.25), 0, 1).round(2).tolist()
PRED = [int(p >= 0.5) for p in P]
IDS = [f"req-{i}" for i in range(len(P))]
BATCHES = [slice(0, 1), slice(1, 40), slice(40, 40), slice(40, 90)]
VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


def lines(path, records):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def kserve_v1(path):
    lines(path, ({"predictions": PRED[batch]} for batch in BATCHES))


def kserve_v2(path):
    tensors = ({"name": "p", "shape": [1, 2], "datatype": "FP32", "data": [1 - p, p]} for p in P)
    pairs = zip(IDS, tensors, strict=True)
    lines(path, [{"model_name": "m", "id": id_, "outputs": [out]} for id_, out in pairs][::-1])


def mlflow(path):
    lines(path, ({"predictions": [[1 - p, p] for p in P[batch]]} for batch in BATCHES))


def sagemaker(path, data="{}\n".format, key="eventId"):
    def captured(id_, p):
        sent = {
            "observedContentType": "text/csv",
            "mode": "INPUT",
            "data": "3,4",
            "encoding": "CSV",
        }
        output = sent | {"mode": "OUTPUT", "data": data(p)}
        about = {"eventId": "other", key: id_, "inferenceTime": "2026-01-05T10:00:00Z"}
        both = {"endpointInput": sent, "endpointOutput": output}
        return {"captureData": both, "eventMetadata": about, "eventVersion": "0"}

    def truth(id_, label):
        held = {"data": str(label), "encoding": "CSV"}
        return {"groundTruthData": held, "eventMetadata": {"eventId": id_}, "eventVersion": "0"}

    lines(f"{path}/AllTraffic/2026/01/05/10/a.jsonl", map(captured, IDS, P))
    lines("ground-truth/2026/01/06/09/a.jsonl", map(truth, IDS, TRUE))


def hugging_face(path):
    def review(label, p):
        best = {"label": names[p >= 0.5], "score": max(p, 1 - p)}
        return {"text": "Fine.", "label": names[label], "output": [best]}

    names = ["NEGATIVE", "POSITIVE"]
    lines(path, map(review, TRUE, P))


def spark_ml(path):
    dense = [{"type": 1, "values": [1 - p, p]} for p in P]
    sparse = {"type": 0, "size": 2, "indices": [0], "values": [1.0]}
    vectors = [each if p else sparse for each, p in zip(dense, P, strict=True)]
    assert sparse in vectors
    table = {"label": np.float64(TRUE), "prediction": np.float64(PRED)}
    table["probability"] = pa.array(vectors, VECTOR)
    Path(path).mkdir()
    for part, batch in enumerate(BATCHES):
        pq.write_table(pa.table(table)[batch], f"{path}/part-{part}.parquet")


def chargebacks(path):
    pd.DataFrame({"payment": IDS, "score": P}).to_csv(path)
    pd.DataFrame({"charged": np.array(IDS)[np.bool_(TRUE)], "fee": 15}).to_csv("chargebacks.csv")


WRITERS = {
    "kserve-v1.jsonl": kserve_v1,
    "kserve-v2.jsonl": kserve_v2,
    "mlflow.jsonl": mlflow,
    "capture/": sagemaker,
    "reviews.jsonl": hugging_face,
    "scored/": spark_ml,
    "payments.csv": chargebacks,
}


def check(report, scored=True):
    assert (report["events"], report["skipped"]) == (len(P), {})
    assert report["overall"]["matrix"] == confusion_matrix(TRUE, PRED).tolist()
    if scored:
        assert report["overall"]["roc_auc"] == pytest.approx(roc_auc_score(TRUE, P))


@pytest.mark.parametrize("path", WRITERS)
def test_a_recipe(run, write, path):
    write("labels.csv", id=IDS, y_true=TRUE)
    WRITERS[path](path)
    check(run.json(*RECIPES[path]), scored=path not in ("kserve-v1.jsonl", "reviews.jsonl"))


def test_sagemaker_with_a_json_response_and_an_inference_id(run):
    sagemaker("capture", lambda p: json.dumps({"predictions": [{"score": p}]}), "inferenceId")
    score = "captureData.endpointOutput.data.predictions[0].score"
    ids = "--id eventMetadata.inferenceId --truth-id eventMetadata.eventId"
    assert score in PAGE
    assert ids in PAGE
    check(run.json(*RECIPES["capture/"][:-2], "--score", score, *ids.split()))


@pytest.mark.parametrize("part", [0, 1, 3])
def test_the_advice_for_a_spark_vector_leads_to_its_scores(run, part):
    spark_ml("scored")
    words = ["report", f"scored/part-{part}.parquet", "--true", "label"]
    assert run.error(*words).split()[-2:] == ["--score", "probability"]
    assert "'probability[1]'" in run.error(*words, "--score", "probability")


def test_a_spark_vector_has_a_score_for_each_class(run):
    spark_ml("scored")
    options = ["--true", "label", "--pred", "prediction", "--class-scores", "probability"]
    check(run.json("scored", *options))


def test_a_spark_vector_in_json_and_in_a_frame(run):
    spark_ml("scored")
    table = pq.read_table("scored")
    rows = table.to_pylist()
    for row in rows:  # Spark leaves nulls out.
        row["probability"] = {k: v for k, v in row["probability"].items() if v is not None}
    lines("scored.json", rows)
    check(run.json("scored.json", *RECIPES["scored/"][1:]))
    for frame in table, table.to_pandas(), rows:
        monitor = Monitor(true="label", score="probability[1]")
        monitor.update_many(frame)
        check(monitor.report().to_dict())


def tensors(columns=2):
    """KServe v2 responses with several instances each, flattened."""
    rows = [[1 - p, p][-columns:] for p in P]
    for batch in BATCHES:
        data = [p for row in rows[batch] for p in row]
        yield {"t": TRUE[batch], "outputs": [{"shape": [len(TRUE[batch]), columns], "data": data}]}


@pytest.mark.parametrize("form", ["jsonl", "parquet", "csv", "dicts", "frame"])
@pytest.mark.parametrize("columns", [1, 2])
def test_a_flattened_batch_is_read_by_its_shape_or_skipped_aloud(run, form, columns):
    records = list(tensors(columns))
    table = pa.Table.from_pylist(records)
    lines("jsonl", records)
    pq.write_table(table, "parquet")
    pd.DataFrame(records).to_csv("csv")

    def count(**settings):
        monitor = Monitor(true="t[*]", **settings)
        with warnings.catch_warnings(record=True, action="always") as said:
            if Path(form).exists():
                monitor.read(form)
            else:
                monitor.update_many(records if form == "dicts" else table.to_pandas())
            report = monitor.report()
        return report.to_dict(), f"{[str(each.message) for each in said]}{report.warnings}"

    check(count(score=f"outputs[0].data[*][{columns - 1}]")[0])
    rows = count(**{["score", "class_scores"][columns - 1]: "outputs[0].data[*]"})[0]
    assert rows["overall"]["roc_auc"] == pytest.approx(roc_auc_score(TRUE, P))
    report, said = count(score=f"outputs[0].data[{columns - 1}]")
    assert (report["events"], list(report["skipped"])) == (1, ["wrong_type"])
    assert "data[*][1]" in said


def test_the_parts_of_a_spark_vector_are_no_scores(run):
    spark_ml("scored")
    lines("scored.json", pq.read_table("scored").to_pylist())
    for path in "scored", "scored.json":
        words = [path, "--true", "label", "--score"]
        assert "probability.type" in run.error("report", *words, "probability.type")
        check(run.json(*words, "probability.values[1]"))  # A sparse one has no such place.


def test_an_encoding_is_refused_where_it_has_no_effect(run, write):
    pq.write_table(pa.table({"id": [1], "y_true": [1], "y_pred": [1]}), "log.parquet")
    words = ["report", "log.parquet", "--encoding", "cp1251"]
    assert "--encoding does not apply" in run.error(*words)
    joined = run(*words, "--truth-from", write(id=[1], y_true=[1]), "--id", "id")
    assert "log.parquet is no text file" in joined.stderr
    with pytest.raises(InputError, match="topic is no text file"):
        TopicDecoder(Fields(encoding="cp1251"), False, Decisions())
