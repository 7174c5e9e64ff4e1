import time

import numpy as np
import pytest
from pytest import approx
from sklearn import metrics


def f1(frame, **options):
    return approx(metrics.f1_score(frame.y_true, frame.y_pred, **options))


def test_weighted_binary_log_equals_scikit_learn(run, write, log):
    report = run.json(write(frame=log), "--weight", "w", "--beta", 2)
    overall, pair, w = report["overall"], (log.y_true, log.y_pred), {"sample_weight": log.w}
    assert (report["events"], overall["average"]) == (600, "binary")
    assert overall["total"] == approx(log.w.sum())
    assert overall["support"] == approx(log.w[log.y_true == 1].sum())
    assert overall["matrix"] == approx(metrics.confusion_matrix(*pair, **w))
    assert overall["fbeta"] == approx(metrics.fbeta_score(*pair, beta=2, **w))
    assert overall["roc_auc"] == approx(metrics.roc_auc_score(log.y_true, log.score, **w))
    for name in ("accuracy", "precision", "recall", "f1"):
        assert overall[name] == approx(getattr(metrics, f"{name}_score")(*pair, **w))


@pytest.mark.parametrize("name", ["log.tsv", "log.csv.gz", "log.jsonl", "log.parquet", "-"])
def test_every_format_gives_the_same_report(run, write, log, name):
    if name.endswith("jsonl"):
        log.to_json(name, orient="records", lines=True)
    elif name.endswith("parquet"):
        log.to_parquet(name)
    elif name != "-":
        log.to_csv(name, sep="\t" if name.endswith("tsv") else ",", index=False)
    assert run.json(name, stdin=log.to_csv(index=False)) == run.json(write(frame=log))


def test_macro_unless_there_is_a_positive_label(run, write):
    path = write(y_true=list("aabbcc"), y_pred=list("abbbca"))
    assert run.json(path)["overall"]["f1"] == approx((0.5 + 0.8 + 2 / 3) / 3)
    assert run.json(path, "--pos-label", "b")["overall"]["f1"] == approx(0.8)
    assert "'B' is not among" in run("report", path, "--pos-label", "B").stderr


def test_pos_label_is_read_as_a_cell_is(run, write):
    path = write(y_true=[True, False, False], y_pred=[True, True, False])
    assert run.json(path, "--pos-label", "FALSE")["overall"]["recall"] == 0.5


def test_last_runs_over_the_files_in_order(run, write, log):
    paths = write("a.csv", log[:500]), write("b.csv", log[500:])
    report = run.json(*paths, "--last", 150)
    assert (report["events"], report["overall"]["total"]) == (600, 150)
    assert report["overall"]["f1"] == f1(log[-150:])


def test_time_windows(run, write, log):
    timed = write(frame=log), "--time", "ts"
    assert run.json(*timed, "--sliding", "2h")["overall"]["f1"] == f1(log[-120:])
    decayed = 2 ** ((log.ts - log.ts.max()) / 600)
    assert run.json(*timed, "--half-life", 600)["overall"]["f1"] == f1(log, sample_weight=decayed)
    history = run.json(*timed, "--tumbling", "1h")["history"]
    assert history[1]["start"] == "2023-11-14T01:00:00Z"
    assert [period["f1"] for period in history] == [f1(log[i : i + 60]) for i in range(0, 600, 60)]
    assert history[0]["roc_auc"] == approx(metrics.roc_auc_score(log.y_true[:60], log.score[:60]))


def test_rows_that_come_too_late_are_counted(run, write, log):
    paths = write("new.csv", log[300:]), write("old.csv", log[:300])
    report = run.json(*paths, "--time", "ts", "--sliding", "1h")
    assert (report["events"], report["too_old"], report["overall"]["total"]) == (600, 300, 60)


def test_one_average_serves_every_period_and_group(run, write):
    path = write(y_true=[2, 0, 1], y_pred=[2, 0, 0], ts=[0, 100, 100], g=list("abb"))
    report = run.json(path, "--time", "ts", "--tumbling", "1m", "--by", "g")
    parts = [report["overall"], *report["groups"], *report["history"]]
    assert {part["average"] for part in parts} == {"macro"}


def test_groups_come_worst_first_with_support_and_intervals(run, write, log):
    groups = run.json(write(frame=log), "--by", "site")["groups"]
    assert [group["f1"] for group in groups] == sorted(group["f1"] for group in groups)
    assert {group["key"]["site"] for group in groups} == {"a", "b", "007"}
    for group in groups:
        rows = log[log.site == group["key"]["site"]]
        assert (group["f1"], group["support"]) == (f1(rows), rows.y_true.sum())
        assert group["roc_auc"] == approx(metrics.roc_auc_score(rows.y_true, rows.score))
        low, high = group["intervals"]["f1"]
        assert low < group["f1"] < high


def test_a_group_without_positives_is_undefined_and_last(run, write):
    path = write(y_true=[0, 1, 1], y_pred=[0, 1, 0], g=["quiet", None, "bad"])
    groups = run.json(path, "--by", "g")["groups"]
    assert [(g["key"]["g"], g["f1"]) for g in groups] == [("bad", 0), (None, 1), ("quiet", None)]


def test_threshold_makes_the_prediction(run, write, log):
    for path, options, edge in [
        (write(frame=log), ["--threshold", 0.3], 0.3),
        (write("scores.csv", log[["y_true", "score"]]), [], 0.5),
    ]:
        report = run.json(path, *options)
        assert report["threshold"] == edge
        assert report["overall"]["f1"] == f1(log.assign(y_pred=log.score >= edge))


def test_threshold_with_text_labels_and_real_scores(run, write):
    path = write(y_true=["fraud", "ok", "ok", "fraud"], score=[3.5, 1, -2, -1])
    real = path, "--scale", "real"
    assert "--threshold" in run.error("report", *real)
    assert "--pos-label" in run.error("report", *real, "--threshold", 0)
    overall = run.json(*real, "--threshold", 0, "--pos-label", "fraud")["overall"]
    assert (overall["labels"], overall["matrix"]) == (["fraud", "not fraud"], [[1, 1], [1, 1]])
    assert overall["roc_auc"] == 0.75


def test_a_float32_score_meets_the_threshold_as_float32(run, log):
    log.assign(y_true=1, score=np.float32(0.7)).to_parquet("log.parquet")
    assert run.json("log.parquet", "--threshold", 0.7)["overall"]["recall"] == 1


@pytest.mark.parametrize("third", [2, -1, "cat"])
def test_scores_of_a_multi_class_log_are_left_out(run, write, log, third):
    paths = write(frame=log), write("more.csv", y_true=[third], y_pred=[third], score=[87])
    report = run.json(*paths)
    assert (report["events"], report["overall"]["average"]) == (601, "macro")
    assert "roc_auc" not in report["overall"]
    assert "Scores are left out" in run("report", *paths).stderr
    assert "--pos-label" in run.error("report", *paths, "--score", "score")


def test_no_auc_of_only_some_rows(run, write, log):
    paths = [write(frame=log), write("plain.csv", log[["y_true", "y_pred"]])]
    for order in (paths, paths[::-1]):
        assert "roc_auc" not in run.json(*order)["overall"]
        assert "only some" in run("report", *order).stderr


def test_predictions_and_bare_scores_do_not_mix(run, write, log):
    paths = [write(frame=log), write("scores.csv", log[["y_true", "score"]])]
    for order in (paths, paths[::-1]):
        assert "--threshold" in run.error("report", *order)


def test_rows_are_skipped_by_reason(run, write):
    now = int(time.time())
    path = write(
        y_true=[1, None, 1, 1, 0, 1],
        y_pred=[1] * 6,
        score=[0.9, 0.9, 7, 0.9, 1.0005, 0.9],
        ts=[now, now, now, now + 7200, now, -5 * 10**9],
    )
    arguments = path, "--score", "score", "--time", "ts", "--sliding", "1h"
    report = run.json(*arguments)
    reasons = "missing_true", "score_out_of_range", "future_time", "bad_time"
    assert report["skipped"] == dict.fromkeys(reasons, 1)
    assert (report["events"], report["overall"]["precision"]) == (2, 0.5)
    assert "line 4: the score is 7" in run("report", *arguments).stderr
    assert "line 3" in run.error("report", *arguments, "--strict")


def test_weights_that_would_overflow_are_skipped(run, write):
    report = run.json(write(y_true=[1] * 3, y_pred=[1] * 3, w=[1e308, 1e308, 2]), "--weight", "w")
    assert (report["skipped"], report["overall"]["total"]) == ({"bad_weight": 2}, 2)


def test_a_threshold_needs_scores_and_does_not_hide_a_misspelt_label(run, write):
    assert "make predictions" in run.error(
        "report", write(y_true=[1], y_pred=[1]), "--threshold", 0
    )
    path = write(y_true=["spam", "Spam"], score=[0.9, 0.9])
    assert "'Spam' differs" in run("report", path, "--pos-label", "spam").stderr


def test_a_file_without_a_usable_row_is_an_error(run, write, log):
    bad = write("bad.csv", y_true=[1, 0], y_pred=[1, 0], score=[80, 20])
    assert "--scale real" in run.error("report", write(frame=log), bad, "--score", "score")
    assert run.json("log.csv", bad)["events"] == len(log) + 2
    assert run.json(bad, "--score", "")["overall"]["f1"] == 1


def test_a_log_without_rows_is_undefined(run, write):
    path = write(y_true=[], y_pred=[], g=[])
    assert run.json(path, "--by", "g")["overall"]["f1"] is None
    assert "No events" in run("report", path).stdout
    assert run("report", path, "--format", "csv").stdout.count("\n") == 2


def test_doubtful_labels_get_a_warning(run, write):
    assert "'Cat', 'cat'" in run("report", write(y_true=["cat"] * 2, y_pred=["Cat", "cat"])).stderr
    assert "share no label" in run("report", write(y_true=["yes", "no"], y_pred=[1, 0])).stderr
    assert run("report", write(y_true=["yes", "no"], y_pred=["no", "yes"])).stderr == ""


@pytest.mark.parametrize(
    ("options", "mend"),
    [
        ("--sliding 1h", "--time"),
        ("--last 5 --half-life 1h", "Give one"),
        ("--last 0", "--last"),
        ("--time ts --tumbling soon", "--tumbling"),
        ("--true truth", "y_true"),
        ("--pred score", "--score"),
        ("--pred y_pred --threshold 0.2", "--pred"),
        ("--threshold nan", "finite"),
        ("--beta 0", "above 0"),
        ("--save log.csv", "not a saved tally"),
        ("--save nowhere/out.tally", "does not exist"),
        ("absent.csv", "does not exist"),
    ],
)
def test_a_wrong_call_names_the_mend(run, write, log, options, mend):
    assert mend in run.error("report", write(frame=log), *options.split())
