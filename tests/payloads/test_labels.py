"""`ignore`, `labelled_as`, `truth_id` and `@row`."""

import csv
import json
from pathlib import Path

import pandas as pd
import pytest
from sources.gather import blocks_of

import streamtally
from streamtally import Monitor, prometheus

TRUE, PRED = [1, 0, -100, 1, "?", "NA"], [1, 0, 1, 0, None, 1]
UNMATCHED = {"id": [9], "y_true": [1], "t": [91_000]}
IGNORE = ["--ignore", "-100", "--ignore", "?", "--ignore", "NA"]


def outcome(report):
    return report["overall"]["matrix"], report["ignored"], report["skipped"]


def test_ignored_rows_are_in_every_output(run, write):
    log = write(y_true=TRUE, y_pred=PRED)
    report = run.json(log, *IGNORE, "--strict", "--save", "a.tally")
    assert (report["events"], outcome(report)) == (3, ([[1, 0], [1, 1]], 3, {}))
    assert run.json("a.tally", "a.tally")["ignored"] == 6
    shown = {f: run("report", log, *IGNORE, "--format", f).stdout for f in ("table", "csv", "html")}
    assert "3 rows ignored" in shown["table"]
    assert next(csv.DictReader(shown["csv"].splitlines()))["ignored"] == "3"
    assert '"ignored":3' in shown["html"].replace(" ", "")
    monitor = Monitor(ignore=[-100.0, "?", "NA"])
    monitor.update_many({"y_true": TRUE[:3], "y_pred": PRED[:3]})
    monitor = streamtally.from_bytes(monitor.to_bytes())
    for true, pred in zip(TRUE[3:], PRED[3:], strict=True):
        monitor.update({"y_true": true, "y_pred": pred})
    assert outcome(monitor.report().to_dict()) == outcome(report)
    samples = (s for family in prometheus.Collector(monitor).collect() for s in family.samples)
    assert [s.value for s in samples if s.name == "streamtally_ignored_rows_total"] == [3]


def test_a_store_keeps_the_ignored_and_records_the_setting(run, write):
    words = ["watch", write(y_true=TRUE, y_pred=PRED), "--until-end", "--state", "state.db"]
    run(*words, *IGNORE)
    assert outcome(run.json("state.db")) == ([[1, 0], [1, 1]], 3, {})
    assert "--ignore" in run.error(*words)


@pytest.mark.parametrize("mark", [-100, "?", -1])
def test_a_mark_for_no_truth_gets_a_warning_that_names_the_option(run, write, mark):
    said = run("report", write(y_true=[1, 0, mark, 1], y_pred=[1, 0, 1, 0])).output
    assert f"--ignore {mark}" in " ".join(said.replace("'", "").split())
    scored = write(y_true=[1, 0, mark, 1], score=[0.9, 0.1, 0.5, 0.2])
    assert "--ignore" in run.error("report", scored)
    assert run.json(scored, "--ignore", mark)["overall"]["roc_auc"] == 1


@pytest.mark.parametrize(("true", "pred"), [([1, -1], [1, 1]), ([1, 0, -100], [1, 0, -100])])
def test_a_real_class_gets_none(run, write, true, pred):
    assert "--ignore" not in run("report", write(y_true=true, y_pred=pred)).output


@pytest.mark.parametrize("command", [["report"], ["watch", "--until-end"]])
def test_a_prediction_whose_label_is_ignored_is_not_unlabelled(run, write, command):
    write(id=[1, 2, 3, 4], y_pred=[1, 1, 0, 0], t=[1, 2, 3, 1000])
    write("labels.csv", ref=[1, 2, 4], y_true=[1, "?", 0], t=[5, 6, 1001])
    words = ["log.csv", "--truth-from", "labels.csv", "--id", "id", "--truth-id", "ref"]
    words += ["--time", "t", "--wait", "1m", "--unlabelled-as", 0, "--alert", "recall<0.1"]
    result = run(*command, *words, "--ignore", "?", "--format", "json")
    assert outcome(json.loads(result.stdout)) == ([[2, 0], [0, 1]], 1, {})
    assert "wait for a label" not in result.stderr


@pytest.mark.parametrize("window", [[], ["--sliding", "1h"], ["--half-life", "1h"]], ids=str)
def test_ignored_rows_wait_for_no_label_under_a_window_or_weights(run, write, window):
    times = [1, 2, 3, 90_000, 90_001, 90_002, 91_000]
    write(id=range(7), y_pred=1, t=times, w=3)
    words = ["report", "log.csv", "--truth-from", "labels.csv", "--id", "id", "--time", "t"]
    words += ["--wait", "1m", "--unlabelled-as", 0, "--ignore", "?", "--weight", "w", *window]
    write(
        "labels.csv",
        id=[0, 1, 3, 4, 6],
        y_true=["?", "?", "?", 1, 1],
        t=[1, 2, *times[3:5], 91_000],
    )
    assert "wait for a label" not in run(*words).stderr
    # The last prediction does wait now, whatever was ignored long ago.
    write("labels.csv", id=[0, 1, 3, 4], y_true=["?", "?", "?", 1], t=[1, 2, 90_000, 90_001])
    write("labels.csv", pd.concat([pd.read_csv("labels.csv"), pd.DataFrame(UNMATCHED)]))
    said = " ".join(run(*words).stderr.split())
    assert "wait for a label" in said
    assert "--sliding" not in window or "25% of the predictions" in said


def test_labels_without_a_column(run, write):
    write(a=[1, 1, 2], b=[1, 2, 1], y_pred=[1, 0, 0])
    Path("cases.jsonl").write_text('{"x": 1, "ys": [1, 2], "y_true": 0}\n')
    words = ["log.csv", "--truth-from", "cases.jsonl", "--id", "a", "--id", "b", "--truth-id", "x"]
    assert "each one of --id" in run.error("report", *words)
    words += ["--truth-id", "ys[*]", "--labelled-as", "true"]
    assert run.json(*words, "--unlabelled-as", 0)["overall"]["matrix"] == [[1, 0], [1, 1]]
    assert "--unlabelled-as" in run("report", *words).output
    assert "same label" in run.error("report", *words, "--unlabelled-as", 1)
    assert "--truth-id" in run.error("report", *words[:5], "--labelled-as", 1)
    unlabelled = write("ids.csv", a=[1])
    assert "--labelled-as" in run.error(
        "report", "log.csv", "--truth-from", unlabelled, "--id", "a"
    )


ROW_FOR_ROW = ["--truth-from", "labels.csv", "--id", "@row"]


def test_rows_are_numbered_across_lines_blocks_and_files(run, write):
    labels = [i * i % 7 for i in range(900)]
    notes = ["two\nlines" if i % 3 else "one" for i in range(900)]
    write("labels.csv", y_true=[None, *labels[1:]], note=notes)
    pd.DataFrame({"y_pred": labels[:400]}).to_parquet("a.parquet")
    Path("b.csv").write_text("title\n\ny_pred\n" + "".join(f"{n}\n" for n in labels[400:]) + "\n")
    with blocks_of(200):
        report = run.json("a.parquet", "b.csv", *ROW_FOR_ROW)
    assert (report["events"], report["overall"]["accuracy"]) == (899, 1)


@pytest.mark.parametrize(
    "labels",
    ["y_true\n1\n\n0\n", "y_true,n\n1,a\n1,b,c\n0,d\n", '{"y_true":1}\n{"y\n{"y_true":0}\n'],
)
def test_a_row_in_doubt_stops_the_numbering(run, write, labels):
    Path("labels.csv").write_text(labels)
    assert "@row" in run.error("report", write(y_pred=[1, 1, 0]), *ROW_FOR_ROW)


def test_a_stream_has_no_row_numbers(run, write):
    write("labels.csv", y_true=[1, 0])
    words = ["watch", write(y_pred=[1, 0]), *ROW_FOR_ROW, "--wait", "1h", "--until-end"]
    assert "Use report" in run.error(*words)
