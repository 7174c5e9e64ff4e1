"""A range against a baseline."""

import csv
import json
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score, recall_score

from streamtally import Monitor

from .recount import between, simulated, watch

LOG = simulated(900, days=20)


def score(rows, metric=f1_score):
    return pytest.approx(metric(rows.y_true, rows.y_pred))


@pytest.mark.parametrize(
    ("words", "earlier"),
    [
        (["--until", "2025-11-01", "--baseline", "7d"], ("2025-10-23T00:00Z", "2025-10-25T00:00Z")),
        (["--baseline", "2025-10-15/2025-10-31"], ("2025-10-15T00:00Z", "2025-10-31T00:00Z")),
        (["--baseline", "3d"], ("2025-10-27T00:00Z", None)),
    ],
)
def test_a_log_and_a_store_compare_alike(run, write, words, earlier):
    watch(run, write(frame=LOG), "state.db", "--by", "site")
    words = ["--since", "2025-10-30", "--where", "site=a", *words]
    rows = LOG[LOG.site == "a"]
    last = LOG.ts.max().floor("min") + pd.Timedelta(minutes=1)
    earlier = between(rows, earlier[0], earlier[1] or last - pd.Timedelta(days=3))
    for report in (run.json("log.csv", "--time", "ts", *words), run.json("state.db", *words)):
        change = report["change"]
        assert change["value"] == score(between(rows, *list(report["range"].values())[:2]))
        assert (change["baseline"], change["baseline_total"]) == (score(earlier), len(earlier))
        assert (
            change["low"] < change["diff"] == change["value"] - change["baseline"] < change["high"]
        )


def test_a_window_is_set_against_itself_earlier(run, write):
    words = ["--time", "ts", "--tumbling", "1d", "--baseline", "1d", "--metric", "recall"]
    change = run.json(write(frame=LOG), *words)["change"]
    assert change["value"] == score(between(LOG, "2025-11-02T00:00Z", None), recall_score)
    assert change["baseline_range"]["since"] == "2025-11-01T00:00:00Z"
    earlier = between(LOG, *list(change["baseline_range"].values())[:2])
    assert change["baseline"] == score(earlier, recall_score)


def test_another_log_or_a_saved_report_may_be_the_baseline(run, write):
    named = LOG.rename(columns={"y_true": "label"})
    write(frame=named[:400]), write("old.csv", named[400:])
    run("report", "old.csv", "--true", "label", "--by", "site", "--save", "old.tally")
    for path in ("old.csv", "old.tally"):
        words = ["log.csv", "--true", "label", "--baseline", path, "--where", "site=b"]
        change = run.json(*words)["change"]
        assert change["baseline"] == score(LOG[400:].query("site == 'b'"))
        assert change["value"] == score(LOG[:400].query("site == 'b'"))
    overall = next(csv.DictReader(run("report", *words, "--format", "csv").stdout.splitlines()))
    assert float(overall["f1_diff_low"]) == change["low"]
    assert f"Change: {change['diff']:+.4f}" in run("report", *words).stdout


def test_without_a_positive_label_accuracy_is_compared(run, write):
    write(y_true=[0, 1, 1], y_pred=[0, 1, 0])
    old = pd.DataFrame({"y_true": [0, 1, 2, 2], "y_pred": [0, 1, 2, 1]})
    change = run.json("log.csv", "--baseline", write("old.csv", old))["change"]
    assert (change["metric"], change["baseline"]) == ("accuracy", score(old, accuracy_score))


def test_an_empty_baseline_gives_no_change(run, write):
    words = [write(frame=LOG), "--time", "ts", "--since", "1d", "--baseline", "100d"]
    assert run.json(*words)["change"]["diff"] is None
    assert "baseline holds no events" in run("report", *words).stderr


def test_the_interval_holds_no_change_about_95_times_in_100():
    rng, held = np.random.default_rng(1), 0
    for _ in range(200):
        truth = rng.random(400) < 0.3
        said, days = truth ^ (rng.random(400) < 0.15), np.repeat([0, 86_400], [300, 100])
        monitor = Monitor(time="ts", since="2023-11-15", baseline="2023-11-14/2023-11-15")
        monitor.update_many({"y_true": truth * 1, "y_pred": said * 1, "ts": 1_700_000_000 + days})
        change = monitor.report().change
        held += change.low <= 0 <= change.high
    assert 182 <= held <= 198


@pytest.mark.parametrize("span", ["2d", "9d"])  # A store has minutes there, or only hours.
def test_a_span_and_the_one_before_it_share_no_event(run, write, span):
    rows = LOG.assign(ts=LOG.ts + pd.Timedelta(seconds=17))
    edge = rows[:5].assign(ts=rows.ts.max() - pd.Timedelta(span.upper()))
    rows = pd.concat([rows, edge], ignore_index=True)
    watch(run, write(frame=rows), "state.db")
    for source in (["log.csv", "--time", "ts"], ["state.db"]):
        words = [*source, "--since", span, "--baseline", span]
        report = run.json(*words)
        since, until, _ = report["change"]["baseline_range"].values()
        assert until == report["range"]["since"]
        assert report["change"]["baseline_total"] == len(between(rows, since, until))
        assert "overlaps" not in run("report", *words).stderr


@pytest.mark.parametrize(
    ("words", "overlaps"),
    [
        (["--baseline", "2025-10-20/2025-10-25"], True),
        (["--baseline", "2025-10-20/2025-10-25", "--sliding", "1d"], False),
        (["--baseline", "1h", "--sliding", "1d"], True),
        (["--baseline", "1d", "--sliding", "1d"], False),
        (["--baseline", "1d", "--since", "2d"], True),
    ],
)
def test_a_baseline_that_shares_events_with_the_figures_is_warned_of(run, write, words, overlaps):
    result = run("report", write(frame=LOG), "--time", "ts", *words)
    assert ("The baseline overlaps" in result.stderr) == overlaps


def test_a_log_is_counted_as_the_store_that_it_is_the_baseline_of(run, write):
    rows = LOG.assign(label=LOG.y_true.map({0: "ham", 1: "spam"}), p=LOG.score)
    write(frame=rows.drop(columns=["y_true", "score"]))
    words = ["--true", "label", "--score", "p", "--weight", "w", "--pos-label", "spam"]
    watch(run, "log.csv", "state.db", *words, "--threshold", "0.3")
    change = run.json("state.db", "--baseline", "log.csv")["change"]
    expected = f1_score(LOG.y_true, LOG.score >= 0.3, sample_weight=LOG.w)
    assert change["baseline"] == change["value"] == pytest.approx(expected)


def test_a_log_is_counted_as_the_saved_report_that_it_is_the_baseline_of(run, write):
    run("report", write(frame=LOG), "--threshold", "0.3", "--where", "site=a", "--save", "a.tally")
    change, rows = run.json("a.tally", "--baseline", "log.csv")["change"], LOG[LOG.site == "a"]
    assert change["baseline"] == change["value"] == score(rows.assign(y_pred=rows.score >= 0.3))


def flipped(messages):
    events = (json.loads(message.value()) for message in messages)
    return [event | {"y_pred": 1 - event["y_pred"]} for event in events]


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("y_true,y_pred\n1,1\n1,0\n-9,1\n", {"ignore": -9}, 2 / 3),
        ("y_true,y_pred\nлж,лж\nлж,ш\n", {"encoding": "cp1251", "pos_label": "лж"}, 2 / 3),
        ("y_true,p_a,p_b\na,0.9,0.1\nb,0.7,0.3\n", {"class_scores": "p_*"}, 1 / 2),
        ('{"y_true":1,"y_pred":0}\n', {"decode": flipped}, 1),
    ],
)
def test_a_log_that_is_its_own_baseline_has_not_changed(tmp_path, text, settings, expected):
    (path := tmp_path / "log").write_text(text, "cp1251")
    change = Monitor(baseline=path, **settings).read(path).report().change
    assert change.baseline == change.value == pytest.approx(expected)


def test_a_baseline_leaves_out_the_labels_that_its_store_ignores(run, write):
    write(frame=LOG.assign(y_true=LOG.y_true.where(LOG.index >= 300, -9)))
    watch(run, "log.csv", "state.db", "--ignore", "-9")
    change = run.json("state.db", "--baseline", "log.csv")["change"]
    assert change["baseline"] == change["value"] == score(LOG[LOG.index >= 300])


def test_a_plain_log_may_be_the_baseline_of_a_source_that_needs_decoding(tmp_path):
    (source := tmp_path / "log").write_text('{"y_true":1,"y_pred":0}\n')
    (plain := tmp_path / "old.csv").write_text("y_true,y_pred\n1,1\n1,0\n")
    change = Monitor(baseline=plain, decode=flipped).read(source).report().change
    assert (change.baseline, change.value) == (pytest.approx(2 / 3), 1)


def test_a_refused_row_makes_no_unselected_row_count_twice():
    def rows(count, day, truth=1, site="a"):
        return [{"y_true": truth, "y_pred": 1, "t": f"2025-01-{day}", "site": site}] * count

    question = {"since": "2025-01-20", "where": "site=a", "baseline": "2025-01-10/2025-01-11"}
    monitor = Monitor(time="t", **question)
    monitor.update_many([rows(1, 20, truth)[0] for truth in range(10_000)])  # the most classes
    monitor.update_many(rows(30, 10) + rows(9, 20, site="b") + rows(1, 20, truth=-5))
    with pytest.warns(UserWarning, match="refused"):
        report = monitor.report()
    assert (report.change.baseline_total, report.skipped_share) == (30, 1 / 10_040)


def test_what_is_odd_about_a_baseline_file_is_said(run, write):
    write(frame=LOG), write("old.csv", LOG.assign(y_true=LOG.y_true.where(LOG.index >= 4)))
    run("report", "old.csv", "--threshold", "0.3", "--save", "old.tally")
    said = run("report", "log.csv", "--threshold", "0.6", "--baseline", "old.tally").stderr
    assert "leaves out 4 skipped rows (missing_true)" in said
    assert "at the threshold 0.3, and these figures at 0.6" in said


def test_the_baseline_of_a_live_window_moves_on_with_it(tmp_path):
    now = pd.Timestamp.now("UTC")
    hours_ago = [now - pd.Timedelta(hours=hours) for hours in (30, 24.5, 6)]
    pd.DataFrame({"y_true": 1, "y_pred": [0, 1, 1], "ts": hours_ago}).to_csv(
        log := tmp_path / "l.csv"
    )
    with Monitor(time="ts", sliding="1h", baseline="1d", interval=0.01) as monitor:
        reports = islice(monitor.watch(log), 1000)
        change = next(r for r in reports if r.events == 3 and r.status.caught_up).change
    assert (change.baseline, change.baseline_total) == (1, 1)
