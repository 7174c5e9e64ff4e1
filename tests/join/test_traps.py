"""Joins whose figures would mislead, were nothing done or said."""

import pytest

from streamtally import Confusion, InputError, Join, Sliding
from streamtally._throttle import Throttle

from .oracle import START
from .test_files import FILES, watched

TIMED = [*FILES, "--time", "t", "--wait", "1h"]


def said(result):
    return " ".join(result.stderr.split())


def test_with_no_wait_the_earliest_label_wins_if_labels_have_times(run, put):
    predictions, labels = {"id": [1], "y_pred": [1], "t": [START]}, {"id": [1, 1], "y_true": [0, 1]}
    put(predictions, labels | {"t": [START + 9, START + 5]})
    assert run.json(*FILES, "--time", "t")["overall"]["f1"] == 1
    put(predictions, labels | {"t": [None, START]})
    assert run.json(*FILES, "--time", "t")["overall"]["f1"] == 1
    put(predictions, labels | {"t": ["01/02/2023", None]})
    found = run.json(*FILES, "--time", "t")
    assert (found["overall"]["f1"], found["skipped"]) == (0, {})
    put(predictions, labels)
    assert run.json(*FILES, "--time", "t")["overall"]["f1"] == 0


def test_a_mistyped_year_expires_nothing(run, put):
    labels = {"id": [1, 9], "y_true": 1, "t": [START, 7_000_000_000]}
    put({"id": [1, 2], "y_pred": 1, "t": START}, labels)
    assert run.json(*TIMED)["join"]["pending"] == 1


def test_assumed_labels_need_a_longer_window_and_are_pointed_out(run, put):
    t = [START + 60 * minute for minute in range(180)]
    put({"id": t, "y_pred": 1, "t": t}, {"id": t[::2], "y_true": 1, "t": t[::2]})
    options = ["report", *TIMED, "--unlabelled-as", 0]
    assert "never be in view" in " ".join(run.error(*options, "--sliding", "1h").split())
    assert "17% of the predictions in view wait" in said(run(*options))
    assert "lean" not in said(run("report", *TIMED))
    with pytest.raises(InputError, match="never be in view"):
        Join(Confusion(Sliding("1h")), "1h", unlabelled_as=0)


def test_a_stored_range_or_group_says_that_its_labels_may_still_come(run, put):
    t = [START + 60 * minute for minute in range(180)]
    put({"id": t, "y_pred": 1, "t": t, "site": "a"}, {"id": t[::2], "y_true": 1, "t": t[::2]})
    watched(run, *TIMED, "--unlabelled-as", 0, "--by", "site", "--state", "join.db")
    assert run.json("join.db", "--since", "30m")["overall"]["precision"] == 1
    for form in ("table", "json", "csv", "html"):
        result = run("report", "join.db", "--since", "30m", "--format", form)
        assert "The range is still open" in said(result)
    assert "lean" in said(run("report", "join.db", "--where", "site=a"))
    closed = ["join.db", "--until", START + 3600]
    assert (run.json(*closed)["overall"]["precision"], run("report", *closed).stderr) == (0.5, "")


def test_a_group_with_no_label_is_shown(run, put):
    put({"id": [1, 2], "y_pred": 1, "site": ["a", "b"]}, {"id": [1], "y_true": 1})
    groups = run.json(*FILES, "--by", "site")["join"]["groups"]
    assert [(g["key"]["site"], g["coverage"]) for g in groups] == [("a", 1), ("b", 0)]
    assert "no figures: site='b'" in said(run("report", *FILES, "--by", "site"))


def test_scores_that_go_unused_cost_no_row(run, put):
    pets = ["cat", "dog", "cat"]
    put({"id": [1, 2, 3], "y_pred": pets, "score": [93, 1, 80]}, {"id": [1, 2, 3], "y_true": pets})
    assert run.json(*FILES)["events"] == 3
    assert "not 0 and 1" in said(run("report", *FILES))
    assert "--pos-label" in run.error("report", *FILES, "--score", "score")


def test_a_join_is_checked_as_a_plain_log_is(run, put):
    put({"id": [1, 2], "y_pred": [0.2, 0.9]}, {"id": [1, 2], "y_true": [0, 1]})
    assert "--score" in run.error("report", *FILES)
    put({"id": [1, 2], "score": [0.2, 0.9]}, {"id": [1, 2], "y_true": ["Fraud", "fraud"]})
    run("report", *FILES, "--pos-label", "fraud", "--save", "join.tally")
    assert "'Fraud' differs" in said(run("report", "join.tally"))


def test_whole_files_may_be_in_any_order_for_watch(run, put, monkeypatch):
    monkeypatch.setattr(Throttle, "due", True)  # as if every step took a second
    t = list(range(START, START + 150_000))
    by_class = t[::2] + t[1::2]
    labels = {"id": by_class, "y_true": [each % 2 for each in by_class], "t": by_class}
    put({"id": t, "y_pred": 1, "t": t}, labels)
    assert watched(run, *TIMED)["join"] == run.json(*TIMED)["join"]


@pytest.mark.usefixtures("soon_idle")
def test_a_running_join_warns_of_rows_far_out_of_order(put, watch, tmp_path):
    t = [START, START + 86_400]
    put({"id": [1, 2], "y_pred": 1, "t": t}, {"id": [2], "y_true": 1, "t": t[1:]})
    process = watch(tmp_path / "p.csv", "--truth-from", tmp_path / "l.csv", *TIMED[3:])
    process._wait_for(lambda: any(line["join"]["expired"] for line in process.lines()))
    assert process.stderr == ""
    with (tmp_path / "l.csv").open("a") as file:
        file.write(f"1,1,{START}\n")
    process._wait_for(lambda: "out of time order" in process.stderr)


def test_labels_may_have_several_columns_without_a_name(run, put, tmp_path):
    put({"id": [1], "y_pred": 1}, {"id": [1], "y_true": 1})
    (tmp_path / "l.csv").write_text(",,id,y_true\n0,0,1,1\n")
    assert run.json(*FILES)["events"] == 1
