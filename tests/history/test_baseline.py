"""A range against a baseline."""

import csv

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
