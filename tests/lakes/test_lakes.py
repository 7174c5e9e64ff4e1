"""Delta tables, Spark's file sink and S3 give the rows that their own readers give."""

import gzip
import json
import os
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from streamtally import InputError, Monitor
from streamtally.sources import s3

ROWS = pa.table(
    {
        "id": range(12),
        "y_true": [1, 0, 1] * 4,
        "y_pred": [1, 0, 0, 1] * 3,
        "day": [1] * 6 + [2] * 6,
        "city": ["São Paulo", "a/b=c", None] * 4,
    }
)


def read(path, **settings):
    report = Monitor(**settings).read(path).report()
    return report.events, report.overall.accuracy


def recount(rows):
    rows = rows.to_pylist() if isinstance(rows, pa.Table) else rows
    return len(rows), pytest.approx(sum(r["y_true"] == r["y_pred"] for r in rows) / len(rows))


def table_with_deletions(path, **options):
    write_deltalake(path, ROWS, partition_by=["day", "city"], **options)
    DeltaTable(path, storage_options=options.get("storage_options")).delete("id in (0, 7, 8)")
    return [row for row in ROWS.to_pylist() if row["id"] not in (0, 7, 8)]


@pytest.mark.parametrize("feature", [None, "delta.enableDeletionVectors"])
def test_a_delta_table_and_its_partitions_have_only_their_current_rows(tmp_path, feature):
    left = table_with_deletions(tmp_path / "t", configuration=feature and {feature: "true"})
    assert read(tmp_path / "t") == read(tmp_path) == recount(left)
    assert read(tmp_path / "t/day=2") == recount([row for row in left if row["day"] == 2])
    found = sorted(read(folder)[0] for folder in (tmp_path / "t/day=1").iterdir())
    assert found == [1, 2, 2]
    assert read(tmp_path / "t", where={"day": 1})[0] == 5
    with pytest.raises(InputError, match="Its columns are 'id', 'y_true'"):
        read(tmp_path / "t", by="town")


def test_a_delta_table_is_read_as_written_under_its_latest_schema(tmp_path):
    write_deltalake(tmp_path, ROWS)
    later = pa.table({"y_true": [1, 1], "y_pred": [0, 0], "model": ["b", "b"]})
    write_deltalake(tmp_path, later, mode="append", schema_mode="merge")
    assert read(tmp_path, last=2) == (14, 0)
    assert read(tmp_path, by="model")[0] == 14


def test_paths_and_patterns_find_their_columns_in_a_delta_table(tmp_path):
    columns = {"y_true": ["a", "b"], "p_a": [0.9, 0.6], "p_b": [0.1, 0.4]}
    write_deltalake(tmp_path, pa.table(columns | {"Out": [{"top": ["a"]}, {"top": ["b"]}]}))
    assert read(tmp_path, class_scores="p_*") == (2, 0.5)
    assert read(tmp_path, pred="out.top[0]") == (2, 1)


def test_what_cannot_be_done_with_a_delta_table_is_named(tmp_path, monkeypatch):
    write_deltalake(tmp_path, ROWS)
    with pytest.warns(match="deleted rows"):
        read(next(tmp_path.glob("*.parquet")))
    with pytest.raises(InputError, match="cannot be watched"):
        Monitor().watch(tmp_path)
    next(tmp_path.glob("*.parquet")).unlink()
    with pytest.raises(InputError, match="copied whole"):
        read(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(InputError, match=r"streamtally\[delta\]"):
        read(tmp_path)


def test_a_file_sink_has_only_the_files_that_spark_committed(tmp_path):
    def commit(batch, *names):
        entries = [{"path": f"file:///moved/day=1/{name}", "action": "add"} for name in names]
        (tmp_path / "_spark_metadata" / batch).write_text(
            "\n".join(["v1", *map(json.dumps, entries)])
        )

    (tmp_path / "_spark_metadata").mkdir()
    (tmp_path / "day=1").mkdir()
    for name in "failed", "replayed", "later":
        pq.write_table(ROWS[:3], tmp_path / "day=1" / name)
    commit("0", "replayed")
    assert read(tmp_path) == read(tmp_path / "day=1") == recount(ROWS[:3])
    commit("9.compact", "replayed")
    commit("10", "later")
    assert read(tmp_path)[0] == 6
    (tmp_path / "_spark_metadata/10").write_text("v1\n{")
    with pytest.raises(InputError, match="file sink"):
        read(tmp_path)


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    from moto.server import ThreadedMotoServer

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    given = {
        "ACCESS_KEY_ID": "test",
        "SECRET_ACCESS_KEY": "test",
        "REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": str(tmp_path / "none"),
        "SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
    }
    for name, value in given.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    pa.fs.S3FileSystem(
        access_key="test",
        secret_key="test",
        region="us-east-1",
        endpoint_override=endpoint,
        allow_bucket_creation=True,
    ).create_dir("logs")
    yield s3.locate("s3://logs")[0]
    server.stop()


def test_s3_is_read_as_a_disk_is(bucket, tmp_path):
    pq.write_table(ROWS.drop("day"), "logs/p/day=1/a.parquet", filesystem=bucket)
    files = {"p/day=2/b.csv.gz": gzip.compress(b"y_true,y_pred\n1,1\n"), "p/_SUCCESS": b""}
    for name, content in files.items():
        with bucket.open_output_stream(f"logs/{name}", compression=None) as file:
            file.write(content)
    assert read("s3://logs/p/day=1/a.parquet") == recount(ROWS)
    assert read("s3://logs/p/")[0] == read("s3://logs")[0] == 13
    assert read("s3://logs/p", where={"day": 2}) == (1, 1)
    assert read("s3://logs/p/day=1", truth_from="s3://logs/p/day=1", id="id") == recount(ROWS)

    left = table_with_deletions(tmp_path / "t")
    for path in (tmp_path / "t").rglob("*.*"):
        with bucket.open_output_stream(f"logs/{path.relative_to(tmp_path)}") as file:
            file.write(path.read_bytes())
    assert read("s3://logs/t") == recount(left)
    assert read("s3://logs/t/day=1")[0] == 5

    with pytest.raises(InputError, match="does not exist"):
        read("s3://logs/nothing.csv")
    with pytest.raises(InputError, match="AWS_SECRET_ACCESS_KEY") as error:
        read("s3://key:hunter2@logs/p")
    assert "hunter2" not in str(error.value)
    with pytest.raises(InputError, match="cannot be watched"):
        Monitor().watch("s3://logs/p")
