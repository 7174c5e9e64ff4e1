from pathlib import Path

import pytest
from pytest import approx
from sklearn import metrics

import streamtally
from streamtally import Confusion, Grouped, Scores, Tumbling
from streamtally.tallies import bundle


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--by site --pos-label 0",
        "--threshold 0.3",
        "--time ts --tumbling 1h --by site",
        "--time ts --last 100",
    ],
)
def test_merged_shards_equal_one_pass(run, write, log, options):
    options = options.split()
    for shard in range(3):
        run("report", write("part.csv", log[shard::3]), *options, "--save", f"{shard}.tally")
    run("merge", "2.tally", "0.tally", "1.tally", "-o", "all.tally")
    expected = run.json(write(frame=log), *options)
    assert run.json("all.tally") == expected
    assert run.json("-", stdin=Path("all.tally").read_bytes()) == expected


def test_a_log_is_counted_as_the_saved_tally_was(run, write, log):
    options = "--by", "site", "--threshold", 0.3
    run("report", write("a.csv", log[:200]), *options, "--save", "a.tally")
    rest, expected = write("b.csv", log[200:]), run.json(write(frame=log), *options)
    assert run.json("a.tally", rest) == run.json(rest, "a.tally") == expected


def test_last_without_times_goes_on_but_does_not_merge(run, write, log):
    run("report", write("a.csv", log[:550]), "--last", 100, "--save", "a.tally")
    expected = run.json(write(frame=log), "--last", 100)
    assert run.json("a.tally", write("b.csv", log[550:])) == expected
    assert "--time" in run.error("merge", "a.tally", "a.tally", "-o", "out.tally")


def test_skipped_rows_are_saved_and_add_up(run, write):
    run("report", write(y_true=[1, None], y_pred=[1, 1]), "--save", "a.tally")
    assert run.json("a.tally", "a.tally")["skipped"] == {"missing_true": 2}
    warnings = run("report", "a.tally", "a.tally").stderr
    assert "log.csv, line 3" in warnings and "more than once" in warnings
    assert "--strict" in run.error("report", "a.tally", "--strict")


@pytest.mark.parametrize(
    "options", ["--last 5", "--by site", "--pos-label 0", "--threshold 0.3", "--scale real"]
)
def test_other_settings_are_refused(run, write, log, options):
    run("report", write(frame=log), "--save", "plain.tally")
    run("report", "log.csv", *options.split(), "--save", "other.tally")
    assert "was counted with" in run.error("report", "plain.tally", *options.split())
    assert "Cannot merge" in run.error("merge", "plain.tally", "other.tally", "-o", "out.tally")
    assert not Path("out.tally").exists()
    assert run.json("other.tally", *options.split())["events"] == 600


def test_column_options_need_a_log(run, write, log):
    run("report", write(frame=log), "--save", "a.tally")
    assert "column options" in run.error("report", "a.tally", "--weight", "w")
    assert "--save" in run.error("merge", "log.csv", "-o", "out.tally")


def test_the_library_reaches_each_saved_tally(run, write, log):
    report = run.json(write(frame=log), "--by", "site", "--save", "a.tally")
    assert streamtally.load("a.tally").f1() == report["overall"]["f1"]
    assert streamtally.load("a.tally", "scores").roc_auc() == report["overall"]["roc_auc"]
    for part in ("groups", "group_scores"):
        assert streamtally.load("a.tally", part)["007"].total == (log.site == "007").sum()


def test_the_librarys_confusion_opens_and_merges(run, write):
    tally = Confusion()
    tally.update_many(["1", "cat"], ["1", "1"], w=2.5)
    tally.save("a.tally")
    report = run.json("a.tally", write(y_true=[1], y_pred=[1]))
    assert (report["events"], report["overall"]["matrix"]) == (3, [[3.5, 0], [2.5, 0]])


def test_the_librarys_scores_take_any_threshold(run, log):
    tally = Scores()
    tally.update_many(log.y_true, log.score)
    tally.save("a.tally")
    run("merge", "a.tally", "-o", "b.tally")
    for path in ("a.tally", "b.tally"):
        for options, edge in [((), 0.5), (("--threshold", 0.3), 0.3)]:
            f1 = run.json(path, *options)["overall"]["f1"]
            assert f1 == approx(metrics.f1_score(log.y_true, log.score >= edge))


@pytest.mark.parametrize(("kind", "column"), [(Confusion, "y_pred"), (Scores, "score")])
def test_the_librarys_groups_open(run, write, log, kind, column):
    tally = Grouped(kind(window=Tumbling("1h")), by=["site"])
    tally.update_many(log, log.y_true, log[column], t=log.ts)
    tally.save("a.tally")
    path = write(frame=log[["y_true", column, "ts", "site"]])
    expected = run.json(path, "--by", "site", "--time", "ts", "--tumbling", "1h")
    report = run.json("a.tally")
    for part in ("overall", "groups", "history"):
        assert report[part] == expected[part]


@pytest.mark.parametrize("scale", ["probability", "real"])
def test_bare_scores_never_replace_predictions(run, write, log, scale):
    run("report", write(frame=log), "--scale", scale, "--save", "a.tally")
    Scores(scale=scale).save("b.tally")
    for order in (["a.tally", "b.tally"], ["b.tally", "a.tally"]):
        assert "Cannot merge" in run.error("merge", *order, "-o", "out.tally")


def test_groups_past_the_limit_are_owned_up_to(run):
    tally = Grouped(Confusion(), by=["g"], max_groups=2)
    tally.update_many({"g": list("abcd")}, [1] * 4, [1] * 4)
    tally.save("a.tally")
    report = run.json("a.tally")
    assert (report["ungrouped"], report["overall"]["total"]) == (2, 4)
    assert "partial" in run("report", "a.tally").stdout


@pytest.mark.parametrize(
    "make",
    [
        lambda: Confusion().to_bytes()[:-3],
        lambda: bundle.pack({"confusion": Confusion()}, {"events": -1}),
        lambda: bundle.pack({"confusion": Scores()}, {"events": 0}),
        lambda: bundle.pack({}, {"events": 0}),
    ],
)
def test_a_file_that_is_no_report_is_refused(run, make):
    Path("a.tally").write_bytes(make())
    assert run.error("report", "a.tally").startswith("error: a.tally: ")


def test_weights_that_would_overflow_a_report_are_refused(run):
    cm = streamtally.Confusion()
    cm.update(1, 1, w=1e300)
    cm.save("heavy.tally")
    assert "smaller weights" in " ".join(run.error("report", "heavy.tally").split())
