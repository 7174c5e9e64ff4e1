import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamtally._errors import InputError
from streamtally.events.fields import Fields
from streamtally.sources import files

from .gather import gather

CSV = b"y_true,y_pred\n" + b"".join(b"%d,%d\n" % (i, i % 7) for i in range(3000))
PAIRS = [(i, i % 7) for i in range(3000)]


def zipped(data):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log.csv", data)
    return out.getvalue()


def parquet(columns, **options):
    out = io.BytesIO()
    pq.write_table(pa.table(columns), out, **options)
    return out.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


PARQUET = parquet(dict(zip(["y_true", "y_pred"], zip(*PAIRS, strict=True), strict=True)))
PACKED = {
    "gzip": gzip.compress(CSV),
    "gzip members": gzip.compress(CSV[:100]) + gzip.compress(CSV[100:]),
    "zstd": pa.compress(CSV, "zstd", asbytes=True),
    "lz4": pa.compress(CSV, "lz4", asbytes=True),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zip": zipped(CSV),
    "parquet": PARQUET,
    "gzipped parquet": gzip.compress(PARQUET),
}


@pytest.mark.parametrize("kind", PACKED)
def test_formats_are_told_by_content_in_files_and_pipes(read, monkeypatch, kind):
    assert read(PACKED[kind]).pairs == PAIRS
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(PACKED[kind])))
    assert gather(files.read("-", Fields())).pairs == PAIRS


@pytest.mark.parametrize("kind", PACKED)
@pytest.mark.parametrize("keep", [12, 500, -3])
def test_a_cut_off_file_is_an_error(read, kind, keep):
    with pytest.raises(InputError, match="cut off or damaged"):
        read(PACKED[kind][:keep])


def test_one_table_reads_alike_in_every_format(read):
    frame = pd.DataFrame(
        {
            "y_true": [1.0, 0.0, None, 1.0],
            "y_pred": [True, False, True, False],
            "score": [0.1, 0.25, 0.5, 1.0],
            "w": [1, 2, 3, 0],
            "t": pd.date_range("2024-01-01 10:00", periods=4, freq="36h"),
            "id": [10, 11, 12, 13],
            "year": [2015, 2016, 2017, 2015],
            "code": ["007", "NA", "x", None],
            "flag": [True, False, True, True],
        }
    )
    saved = [frame.to_csv(), frame.to_parquet(), frame.to_json(orient="records", date_format="iso")]
    saved.append(frame.to_csv(sep=";", decimal=","))
    for content in saved:
        found = read(content, weight="w", time="t", id=("id",), by=("year", "code", "flag"))
        assert (found.pairs, found.skipped) == ([(1, 1), (0, 0), (1, 0)], {"missing_true": 1})
        assert (found.score, found.weight) == ([0.1, 0.25, 1], [1, 2, 0])
        assert found.time == [frame.t[i].value for i in (0, 1, 3)]
        assert found.id == ["10", "11", "13"]
        assert found.by == {
            "year": [2015, 2016, 2015],
            "code": ["007", "NA", None],
            "flag": ["true", "false", "true"],
        }


@pytest.mark.parametrize(
    "kind",
    [
        pa.int8(),
        pa.uint64(),
        pa.float32(),
        pa.float16(),
        pa.bool_(),
        pa.decimal128(22, 2),
        pa.string(),
        pa.large_string(),
        pa.dictionary(pa.int8(), pa.string()),
    ],
    ids=str,
)
def test_parquet_types(read, kind):
    start = pa.array(["1", None, "0"]) if pa.types.is_dictionary(kind) else pa.array([1, None, 0])
    column = start.cast(kind)
    found = read(
        parquet({"y_true": [0, 0, 1], "y_pred": column, "score": column, "w": column}), weight="w"
    )
    assert (found.pred, found.score, found.weight) == ([1, 0], [1, 0], [1, 0])
    assert (found.rows, found.skipped) == ([1, 3], {"missing_pred": 1})


def test_damage_to_parquet_metadata_gives_rows_or_an_input_error(read):
    content = parquet({"y_true": ["a", None], "y_pred": [1, 0]}, store_schema=False)
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    refused = 0
    for at in range(start, len(content)):
        try:
            assert len(read(content[:at] + b"\0" + content[at + 1 :]).rows) <= 2
        except InputError:
            refused += 1
    assert refused > 20


def test_parquet_times_and_decimals(read):
    moment = datetime(2024, 3, 15, tzinfo=UTC)
    for column, options in [
        (pa.array([moment, datetime.max], pa.timestamp("us", "Asia/Tokyo")), {}),
        (
            pa.array([moment, datetime.max], pa.timestamp("us")),
            {"use_deprecated_int96_timestamps": True},
        ),
        (pa.array([moment.date(), date.max]), {}),
    ]:
        table = {"y_true": [1, 1], "score": [Decimal("0.700")] * 2, "t": column}
        found = read(parquet(table, **options), time="t", by=("t",))
        assert (found.time, found.skipped) == ([moment.timestamp() * 10**9], {"bad_time": 1})
        assert (found.score, found.by) == ([0.7], {"t": ["2024-03-15"]})


def test_parquet_structs_and_float32(tmp_path, read):
    kind = pa.struct([("label", pa.string()), ("p", pa.float32()), ("all", pa.list_(pa.int8()))])
    out = pa.array([{"label": "a", "p": 0.7, "all": [1, 0]}, None], kind)
    content = parquet({"y_true": ["a", "b"], "out": out})
    found = read(content, pred="out.label", score="out.p")
    assert (found.pairs, found.skipped) == ([("a", "a")], {"missing_pred": 1})
    (batch,) = files.read(tmp_path / "log", Fields(score="out.p"))
    assert (batch.score.dtype, batch.score[0]) == (np.float32, np.float32(0.7))
    with pytest.raises(InputError, match="not one value a row"):
        read(content, score="out.all")


def test_workbooks(read):
    head = [None, "Y_true", "y_pred", "t"]
    table = [
        ["Results"],
        [],
        head,
        [None, 1, True, datetime(1970, 1, 2)],
        [],
        head,
        [None, "a", "#N/A"],
    ]
    found = read(workbook(notes=[["Read me"]], data=table), time="t")
    assert (found.pairs, found.time, found.rows) == ([(1, 1)], [86_400 * 10**9], [4])
    assert found.skipped == {"missing_pred": 1}
    with pytest.raises(InputError, match="'a' and 'b'"):
        read(workbook(a=table, b=table))
    with pytest.raises(InputError, match="cut off or damaged"):
        read(workbook(a=table)[:-40])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_saved_tally_is_told_apart_and_left_unread(tmp_path, pack):
    content = b"\x89TALLY\r\n" + bytes(range(200))
    (tmp_path / "a").write_bytes(pack(content))
    with files.InputFile(tmp_path / "a") as source:
        assert source.is_tally
        assert source.read() == content
    with pytest.raises(InputError, match="is a saved tally"):
        list(files.read(tmp_path / "a", Fields()))


def test_unreadable_input(tmp_path, read):
    with pytest.raises(InputError, match="does not exist"):
        list(files.read(tmp_path / "absent", Fields()))
    with pytest.raises(InputError, match="Cannot read"):
        list(files.read(tmp_path, Fields()))
    with pytest.raises(InputError, match="is not text"):
        read(np.random.default_rng(0).bytes(5000))
    assert read(b"").rows == read(b"\n \n").rows == read(b"y_true,y_pred").rows == []


def test_a_spark_folder(tmp_path):
    for name in "year=2016/part-0", "year=2015/part-1", "year=2015/.part-1.crc", "_temporary/0":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(parquet({"y_true": [1], "y_pred": [0]}))
    (tmp_path / "_SUCCESS").touch()
    *parts, dash = files.expand([tmp_path, "-"])
    found = gather(batch for part in parts for batch in files.read(part, Fields(by=("year",))))
    assert (found.by, dash) == ({"year": [2015, 2016]}, "-")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="no data files"):
        files.expand([tmp_path / "_delta_log"])
    (tmp_path / "_delta_log").rename(tmp_path / ".hoodie")
    with pytest.raises(InputError, match="deleted rows"):
        files.expand([tmp_path])


@pytest.mark.parametrize("content", [CSV * 100, gzip.compress(CSV * 100), PARQUET], ids=len)
def test_progress_rises_to_the_size_of_the_file(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    calls = []
    list(files.read(tmp_path / "log", Fields(), progress=lambda *call: calls.append(call)))
    assert len(calls) > 1
    assert calls == sorted(calls)
    assert calls[-1] == (len(content), len(content))


def test_reading_does_not_import_pandas(tmp_path):
    frame = pd.DataFrame(
        {"y_true": ["a", None], "score": ["0,5", "x"], "t": pd.Timestamp(0, tz=UTC)}
    )
    frame.to_csv(tmp_path / "a")
    frame.to_parquet(tmp_path / "b")
    frame.to_json(tmp_path / "c", orient="records", date_format="iso")
    code = (
        "import sys; from streamtally.events import fields; from streamtally.sources import files\n"
        "asked = fields.Fields(time='t', id=('y_true',), weight='score', by=('t',))\n"
        "rows = sum(len(b) for p in files.expand(sys.argv[1:]) for b in files.read(p, asked))\n"
        "print(rows, 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path]).split() == [
        b"3",
        b"False",
    ]


def test_the_census_log(real_logs):
    found = gather(files.read(real_logs / "census_ma_employment.parquet", Fields()))
    assert Counter(found.pairs) == {(1, 1): 120069, (0, 1): 28776, (1, 0): 19130, (0, 0): 109702}


def test_a_merged_cell_counts_in_every_row_that_it_covers(read):
    keys = {"model": ["a", "a", "a", "b", "b"], "site": ["x", "x", "y", "y", "z"], "n": range(5)}
    frame = pd.DataFrame({**keys, "y_true": 1, "y_pred": 0}).set_index(list(keys))
    frame.to_excel(out := io.BytesIO())
    found = read(out.getvalue(), by=("model", "site"))
    assert found.by == {"model": keys["model"], "site": keys["site"]}


def test_a_record_that_is_merged_in_every_column_counts_once(read):
    book = openpyxl.Workbook()
    for row in [("y_true", "y_pred"), (1, 1), (None, None), (0, 1)]:
        book.active.append(row)
    for cells in ("A2:A3", "B2:B3"):
        book.active.merge_cells(cells)
    book.save(out := io.BytesIO())
    assert read(out.getvalue()).pairs == [(1, 1), (0, 1)]
