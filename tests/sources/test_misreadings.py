"""Logs whose columns mean something else than they seem to: the right figure, or the cause."""

import csv
import io
import json
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from command.conftest import run  # noqa: F401
from prometheus_client import CollectorRegistry

from streamtally import Monitor
from streamtally.prometheus import Collector

from .gather import blocks_of
from .test_files import parquet, workbook
from .test_forms import DAY, call, count, write  # noqa: F401

# ruff: noqa: F811


def table(text):
    return text.replace(" / ", "\n") + "\n"


RATINGS = table("y_true,y_pred,Score / 1,1,5 / 1,1,4 / 0,0,1 / 1,0,1 / 0,0,2")


@pytest.mark.parametrize("odd", ["5", "high", ""])
def test_a_column_that_only_has_the_name_of_scores_costs_no_row(count, call, odd):
    log = RATINGS.replace(",5", f",{odd}")
    report, warnings = count(log, "--save", "out.tally")
    assert (report["events"], report["skipped"], report["overall"]["f1"]) == (5, {}, 0.8)
    assert "roc_auc" not in report["overall"]
    assert warnings.count("Scores are left out") == 1
    assert "Scores are left out, so that" in call("report", "out.tally").stderr
    assert count(log, "--score", "Score")[0]["events"] == 2


def test_nor_does_it_in_a_monitor_or_a_join(call):
    frame = pd.read_csv(io.StringIO(RATINGS)).assign(id=range(5))
    with Monitor() as monitor, pytest.warns(UserWarning, match="Scores are left out"):
        for event in frame[::-1].to_dict("records"):
            monitor.update(event)
        assert monitor.report().overall.f1 == 0.8
    frame.drop(columns="y_true").to_csv("said.csv")
    frame[["id", "y_true"]].to_csv("truth.csv")
    for command in ["report"], ["watch", "--until-end", "--wait=1h"]:
        result = call(*command, "said.csv", "--truth-from=truth.csv", "--id=id", "--format=json")
        assert json.loads(result.stdout)["overall"]["f1"] == 0.8
        assert "Scores are left out, so that" in result.stderr


def test_scores_that_stop_part_way_cost_no_row(count):
    with blocks_of(600):
        report, warnings = count("y_true,y_pred,score\n" + "1,1,.9\n" * 150 + "1,0,\n" * 150)
    assert (report["events"], report["overall"]["recall"]) == (300, 0.5)
    assert "line 152" in warnings


@pytest.mark.parametrize("odd", ["high", "", "1.5", "inf"])
@pytest.mark.parametrize("at", [0, 100, 200])
def test_one_bad_score_keeps_its_row_wherever_it_stands_unless_the_column_is_named(count, odd, at):
    rows = ["1,1,.9\n", "0,0,.2\n"] * 100
    log = "".join(["y_true,y_pred,score\n", *rows[:at], f"1,0,{odd}\n", *rows[at:]])
    with blocks_of(600):
        report, warnings = count(log)
        named = count(log, "--score", "score")[0]
    assert (report["events"], report["skipped"]) == (201, {})
    assert report["overall"]["matrix"] == [[100, 0], [1, 100]]
    assert "roc_auc" not in report["overall"]
    assert f"line {at + 2}: " in warnings
    assert (named["events"], named["overall"]["roc_auc"]) == (200, 1)


def test_a_list_or_an_object_for_an_unnamed_score_keeps_its_row(call):
    scores = [0.5, [0.2, 0.8], {"a": 1}]
    lines = "".join(json.dumps({"y_true": 1, "y_pred": 1, "score": s}) + "\n" for s in scores)
    for log in lines, parquet({"y_true": [1] * 3, "y_pred": [1] * 3, "score": [scores[1]] * 3}):
        report = call.json(write(log))
        assert (report["events"], report["skipped"]) == (3, {})
        assert "Scores are left out" in call("report", write(log)).stderr
    assert call.json(write(lines), "--score", "score")["skipped"] == {"wrong_type": 2}


def test_a_bad_score_among_several_classes_keeps_its_row(count):
    report, warnings = count(table("y_true,y_pred,score / 1,1,.9 / 2,2,high / 0,0,.1"))
    assert report["events"] == 3
    assert "--pos-label" in warnings


def test_a_threshold_on_deciles(count):
    log = table("y_true,decile / 1,9 / 1,6 / 0,1 / 1,1 / 0,3")
    options = "--score", "decile", "--threshold", 5
    assert "--scale real" in count(log, *options, status=2)
    assert count(log, *options, "--scale", "real")[0]["overall"]["f1"] == 0.8


def test_the_confidence_of_the_predicted_class(count):
    log = table("y_true,y_pred,Score / 1,1,.9 / 1,1,.7 / 0,0,.95 / 0,0,.8")
    assert "predicted class's confidence" in count(log)[1]
    high_threshold = table("y_true,y_pred,Score / 1,1,.9 / 0,1,.95 / 1,0,.7 / 0,0,.8")
    assert not count(high_threshold)[1]


@pytest.mark.parametrize("rows", ["0,-1 / 1,1 / 1,-1", "0,1 / 1,2 / 2,3", "no,n / yes,yes"])
def test_classes_that_are_coded_in_two_ways(count, rows):
    assert "each have a label that the other lacks" in count(table(f"y_true,y_pred / {rows}"))[1]


@pytest.mark.parametrize("window", ["--tumbling=1d", "--last=1"])
def test_one_miss_in_view_is_no_sign_of_other_labels(call, window):
    log = write(table(f"y_true,y_pred,ts / 1,1,{DAY} / 1,0,{DAY + 86_400}"))
    assert not call("report", log, "--time=ts", window).stderr
    log = write(table(f"y_true,y_pred,ts / yes,1,{DAY} / yes,1,{DAY + 86_400}"))
    assert "share no label" in call("report", log, "--time=ts", "--tumbling=1d").stderr


@pytest.mark.parametrize("option", ["--score", "--pred"])
def test_an_option_that_is_given_twice(count, option):
    report, warnings = count(table("y_true,a,b / 1,0,1 / 0,1,0"), option, "a", option, "b")
    assert report["overall"]["f1"] == 1
    assert f"{option} is given 2 times, and only the last, 'b', is used" in warnings


def test_years(call):
    log = write(table("y_true,y_pred,year / 1,1,2015 / 1,1,2016 / 1,1,2017 / 1,1,2018"))
    periods = call.json(log, "--time", "year", "--every", "year")["history"]
    assert [period["start"][:10] for period in periods] == [f"{y}-01-01" for y in range(2015, 2019)]


def test_real_scores_in_the_thousands(read, count):
    assert read('y_true,score\n1,"1,234"\n0,"12,000.5"\n', real_scores=True).score == [
        1234,
        12000.5,
    ]
    assert read("y_true;score\n1;1.234\n0;2,5\n0;1,234\n", real_scores=True).score == [
        1234,
        2.5,
        1.234,
    ]
    assert read("y_true,score\n1,1.234\n", real_scores=True).score == [1.234]
    unclear = 'y_true,score\n1,"1,234"\n0,900\n'
    assert "for thousands" in count(unclear, "--scale=real", "--threshold=1000", status=2)


def test_a_folders_name_is_never_a_default_column(call):
    Path("runs/score=0.93").mkdir(parents=True)
    log = write(table("y_true,y_pred / 1,1 / 0,0"), "runs/score=0.93/p.csv")
    assert "roc_auc" not in call.json(log)["overall"]
    grouped = call.json(log, "--by", "score")
    assert (grouped["groups"][0]["key"], grouped["overall"].get("roc_auc")) == (
        {"score": "0.93"},
        None,
    )
    assert call.json(log, "--score", "score")["overall"]["roc_auc"] == 0.5


@pytest.mark.parametrize("excel", [False, True])
def test_two_columns_of_one_name(call, excel):
    def report(rows, *options):
        text = table(f"y_true,score,score / {rows} / y_true,score,score")
        content = workbook(a=csv.reader(io.StringIO(text))) if excel else text
        result = call("report", write(content), "--format=json", *options)
        return json.loads(result.stdout)["overall"]["roc_auc"], result.stderr

    assert report("1,.9,.9 / 0,.2,.2") == (1, "")
    auc, warnings = report("1,.9,.1 / 0,.2,.8")
    assert (auc, "call it 'score.1'" in warnings) == (1, True)
    assert report("1,.9,.1 / 0,.2,.8", "--score", "score.1") == (0, "")


@pytest.mark.parametrize("form", ["csv", "json"])
def test_another_encoding(count, form):
    cat, dog = "\u043a\u043e\u0442", "\u043f\u0451\u0441"
    frame = pd.DataFrame({"y_true": [cat, dog], "y_pred": [cat, cat]})
    lines = frame.to_json(orient="records", lines=True, force_ascii=False)
    text = frame.to_csv(index=False) if form == "csv" else lines
    for name in "cp1251", "shift_jis", "utf-16":
        report, warnings = count(text.encode(name), "--encoding", name)
        assert (report["overall"]["labels"], warnings) == ([cat, dog], "")
    assert "That is a guess" in count(text.encode("cp1251"))[1]


@pytest.mark.parametrize("name", ["klingon", "hex", ""])
def test_an_unknown_encoding(count, name):
    assert "an encoding, such as" in count(RATINGS, "--encoding", name, status=2)


@pytest.mark.parametrize("name", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_late_and_across_two_blocks(read, name):
    content = ("y_true,y_pred\n" + "a,a\n" * 120 + "a,\xe9\n").encode(name)
    with blocks_of(len(content) - 2):
        assert read(content).pairs[-1] == ("a", "\xe9")


def test_bytes_that_do_not_fit_the_encoding_are_named(count):
    report, warnings = count(b"y_true,y_pred\n\xe9,\xe8\n", "--encoding", "utf-8")
    assert (report["overall"]["accuracy"], "garbled" in warnings) == (0, True)


@pytest.mark.parametrize(
    "kind", [pa.decimal32(5, 2), pa.decimal64(12, 2), pa.string_view()], ids=str
)
def test_newer_parquet_types(read, kind):
    column = pa.array([Decimal(1), Decimal(0)]).cast(pa.string()).cast(kind)
    found = read(parquet(dict.fromkeys(["y_true", "score", "t"], column)), time="t", by=("t",))
    assert (found.true, found.score, found.time) == ([1, 0], [1, 0], [10**9, 0])


def test_delta_encoded_parquet_text(read):
    labels = {"y_true": ["a", "b"] * 5, "y_pred": ["a"] * 10}
    content = parquet(labels, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
    assert read(content).pairs == [("a", "a"), ("b", "a")] * 5


def test_formats_that_are_no_table_with_a_header(count, call):
    arff = "% Iris\n\n@RELATION iris\n@attribute y_true {a,b}\n@data\na,b\n"
    assert "is an ARFF file" in count(arff, status=2)
    for rows in "1,0 / 0,0", "cat,dog / cat,cat", "cat,0.9 / dog,0.4":
        assert "has no header" in count(table(rows), status=2)
    assert "has no header" in call.error("report", write(workbook(a=[[1, 0], [0, 0]])))
    assert "Its columns are" in count(table("label,0,1 / cat,0.2,0.8"), status=2)


def test_a_workbooks_whole_numbers_and_errors(read):
    content = workbook(a=[[], [None, "y_true", "y_pred", "t"], [None, "#N/A", 1, 20240131]])
    assert read(content).skipped == {"missing_true": 1}
    assert read(content, keep_na=True).pairs == [("#N/A", 1)]
    content = workbook(a=[["y_true", "y_pred", "t", "site"], [1, 1, 20240131, "#N/A"]])
    assert read(content, time="t").time == [pd.Timestamp("2024-01-31").value]
    assert read(content, by=("site",)).by == {"site": ["#N/A"]}


def test_many_skipped_rows_are_said_by_the_headline_of_every_output(call):
    said = "20.0% of the rows were skipped"
    log = write("y_true,y_pred\n" + "1,1\n" * 8 + ",1\n" * 2)
    assert call("report", log).stdout.splitlines()[1].startswith(said)
    assert said in call("report", log, "--format", "html").stdout
    assert call.json(log)["skipped_share"] == 0.2
    overall = next(csv.DictReader(io.StringIO(call("report", log, "--format", "csv").stdout)))
    assert overall["skipped_share"] == "0.2"
    with Monitor() as monitor, pytest.warns(UserWarning, match="Skipped 2 rows"):
        report = monitor.read(log).report()
        assert said in str(report) and said in report._repr_html_()
        assert report.metrics()["skipped_share"] == 0.2
        registry = CollectorRegistry()
        registry.register(Collector(monitor))
        assert registry.get_sample_value("streamtally_skipped_share") == 0.2
    log = write("y_true,y_pred\n" + "1,1\n" * 9 + ",1\n")
    assert "of the rows" not in call("report", log).stdout
