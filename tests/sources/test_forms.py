"""Logs as people save them, through `report` and, if they are text, through `watch` too."""

import gzip
import io
import json
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from command.conftest import run  # noqa: F401

from streamtally.events.fields import Fields
from streamtally.sources import text
from streamtally.sources.messages import JsonDecoder

DAY = 1_710_288_000  # 13 March 2024
NAMES = ["y_true", "y_pred", "score", "w", "ts", "site"]
ROWS = [
    [i % 2, int(i % 3 == 0), i / 8, 1.5 + i, DAY + i // 4 * 86_400, ["NA", "007", "Côte"][i % 3]]
    for i in range(8)
]
FRAME = pd.DataFrame(ROWS, columns=NAMES)
OPTIONS = ["--weight", "w", "--time", "ts", "--by", "site", "--sliding", "60d"]
CSV = FRAME.to_csv(index=False)


def binary(write):
    write(file := io.BytesIO(), index=False)
    return file.getvalue()


def times(spell):
    return FRAME.assign(ts=[spell(t) for t in FRAME.ts]).to_csv(index=False)


def dated(pattern, hours=0):
    return times(lambda t: datetime.fromtimestamp(t + hours * 3600, UTC).strftime(pattern))


def respelt(*spellings):
    def column(name, shift):
        return [spellings[(i + shift) % len(spellings)][y] for i, y in enumerate(FRAME[name])]

    return FRAME.assign(y_true=column("y_true", 0), y_pred=column("y_pred", 1))


SPELT = respelt((0, 1), (0.0, 1.0), ("0", "1"), (False, True), ("FALSE", "TRUE"), (" 0 ", " 1"))
TEXT = {
    "commas": CSV,
    "semicolons": FRAME.to_csv(index=False, sep=";", decimal=","),
    "tabs": CSV.replace(",", "\t"),
    "pipes": CSV.replace(",", "|"),
    "sep line": "sep=;\n" + CSV.replace(",", ";"),
    **{name: CSV.encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")},
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "title": "Scores of March, by site\n\n" + CSV,
    "empty rows": CSV.replace("\n", "\n\n,,,,,\n"),
    "index": FRAME.to_csv(),
    "cat": FRAME[:3].to_csv(index=False) + FRAME[3:].to_csv(index=False),
    "header": FRAME.rename(columns=lambda name: f" {name.upper()} ").to_csv(index=False),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "json array": FRAME.to_json(orient="records"),
    "labels in csv": SPELT.to_csv(index=False),
    "labels in json": SPELT.to_json(orient="records", lines=True),
    "iso": dated("%Y-%m-%d %H:%M:%S"),
    "iso utc": dated("%Y-%m-%dT%H:%M:%SZ"),
    "iso zone": dated("%Y-%m-%dT%H:%M:%S-05:00", hours=-5),
    "dates": dated("%Y-%m-%d"),
    **{f"epoch e{n}": times(lambda t, n=n: t * 10**n) for n in (3, 6, 9)},
}
PACKED = {
    "gzip": gzip.compress(CSV.encode()),
    "zstd": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "xlsx": binary(FRAME.to_excel),
    "parquet": binary(FRAME.to_parquet),
}


@pytest.fixture
def call(run):  # noqa: F811
    return run


def write(content, name="log"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.fixture(params=["report", "watch --until-end"])
def count(request, call):
    """Gives the JSON result and the warnings, or with `status=2` only the message."""

    def count(content, *options, status=0):
        words = [*request.param.split(), write(content), *options, "--format", "json"]
        result = call(*words, status=status)
        return result.stderr if status else (json.loads(result.stdout), result.stderr)

    return count


def assert_clean(report):
    matrix = FRAME.pivot_table("w", "y_true", "y_pred", "sum").to_numpy().tolist()
    assert (report["events"], report["skipped"], report["overall"]["matrix"]) == (8, {}, matrix)
    positive, negative = (FRAME[FRAME.y_true == y] for y in (1, 0))
    won = sum(row.w * negative.w[negative.score < row.score].sum() for row in positive.itertuples())
    assert report["overall"]["roc_auc"] == pytest.approx(won / positive.w.sum() / negative.w.sum())
    totals = {group["key"]["site"]: group["total"] for group in report["groups"]}
    assert totals == FRAME.groupby("site").w.sum().to_dict()
    days = [(period["start"], period["total"]) for period in report["history"]]
    assert days == [("2024-03-13T00:00:00Z", 12), ("2024-03-14T00:00:00Z", 28)]


@pytest.mark.parametrize("form", TEXT)
def test_text(count, form):
    report, warnings = count(TEXT[form], *OPTIONS)
    assert_clean(report)
    assert "read as Windows-1252" in warnings if form == "cp1252" else not warnings


@pytest.mark.parametrize("form", PACKED)
def test_other_files_whole_and_cut_off(call, form):
    assert_clean(call.json(write(PACKED[form]), *OPTIONS))
    assert "cut off" in call.error("report", write(PACKED[form][:-12]))


def test_a_spark_folder(call):
    Path("out").mkdir()
    write("", "out/_SUCCESS")
    write(b"crc\0", "out/.part-0.csv.crc")
    for part in 0, 1:
        FRAME[part::2].to_csv(f"out/part-{part}.csv", index=False)
    assert_clean(call.json("out", *OPTIONS))


def test_a_column_that_turns_to_text_after_a_million_rows(count):
    report, _ = count("y_true,y_pred\n" + "1,1.0\n" * 10**6 + "cat,1\n")
    assert report["overall"]["labels"] == ["1", "cat"]
    assert report["overall"]["matrix"] == [[10**6, 0], [1, 0]]


def test_shards_merge_however_their_labels_were_written(call):
    call("report", write("y_true,y_pred\n1.0,TRUE\n"), "--save", "a.tally")
    call("report", write('{"y_true": "cat", "y_pred": true}\n'), "--save", "b.tally")
    assert call.json("a.tally", "b.tally")["overall"]["matrix"] == [[1, 0], [1, 0]]


def test_day_and_month(count):
    log, options = "y_true,y_pred,ts\n1,1,01/02/2024\n", ["--time", "ts", "--tumbling", "1d"]
    assert "--date-order" in count(log, *options, status=2)
    for order, day in ("dmy", "2024-02-01"), ("mdy", "2024-01-02"):
        assert count(log, *options, "--date-order", order)[0]["history"][0]["start"][:10] == day


def test_labels_that_look_wrong_are_named(count):
    assert "'Cat', 'cat'" in count("y_true,y_pred\ncat,Cat\ncat,cat\n")[1]
    assert "('no', 'yes') and prediction ('0', '1')" in count("y_true,y_pred\nyes,1\nno,0\n")[1]
    earlier = f"y_true,y_pred,ts\nCat,cat,{DAY}\ncat,cat,{DAY + 86_400}\n"
    assert "'Cat'" in count(earlier, "--time", "ts", "--tumbling", "1d")[1]


def test_probabilities_as_predictions(call):
    log = write("y_true,y_pred\n1,0.9\n0,0.25\n")
    assert "--score" in call.error("report", log)
    assert "--score" in call("watch", log, "--until-end").stderr


def test_missing_labels(count):
    log = "y_true,y_pred\na,a\n,a\nNA,a\na,null\n"
    assert count(log)[0]["skipped"] == {"missing_true": 2, "missing_pred": 1}
    report, _ = count(log, "--keep-na")
    assert report["skipped"] == {"missing_true": 1}
    assert report["overall"]["labels"] == ["NA", "a", "null"]


@pytest.mark.parametrize("form", ["commas", "json lines"])
def test_a_cut_off_last_line(count, form):
    report, warnings = count(TEXT[form][:-20])
    assert (report["events"], report["skipped"]) == (7, {"cut_off": 1})
    assert "cut_off" in warnings


def test_a_group_for_every_row(count):
    log = "y_true,y_pred,id\n" + "".join(f"1,1,u{i}\n" for i in range(100))
    assert "Nearly every row is a group" in count(log, "--by", "id")[1]


@pytest.mark.parametrize(("first", "late"), [("y_pred", "score"), ("score", "y_pred")])
def test_a_default_field_that_turns_up_late(count, call, monkeypatch, first, late):
    monkeypatch.setattr(text, "BLOCK_BYTES", 4096)
    early, full = ({"y_true": 1, first: 1} | more for more in ({}, {late: 0}))
    log = "".join(json.dumps(record) + "\n" for record in [early] * 500 + [full] * 500)
    report, warnings = count(log, "--save", "out.tally")
    assert (report["events"], report["skipped"], report["overall"]["recall"]) == (1000, {}, 1)
    assert warnings.count(f"'{late}' is not read") == 1
    assert "log, line 501" in warnings
    assert f"'{late}' is not read" in call("report", "out.tally").stderr
    assert "is not read" not in count(log, "--score" if late == "score" else "--pred", "")[1]


def test_a_late_field_is_noticed_after_a_restart_on_a_topic():
    decoder = JsonDecoder(Fields("y_true", "y_pred", ""), asked=Fields())
    message = b'{"y_true": 1, "y_pred": 1, "y_score": %b}'
    batch = decoder.decode([message % b"null", message % b"0.5"])
    assert (len(batch), batch.skipped.unread) == (2, {"y_score": "message 1"})
