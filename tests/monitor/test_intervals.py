"""Intervals under sampled labels, many classes and units: their coverage, and their absence."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from released.cases import run
from sklearn.metrics import f1_score

from streamtally import Confusion, Monitor, Scores, from_bytes
from streamtally.metrics import jackknife, rates
from streamtally.tallies import read

from .logs import assert_equal, simulated

_found = importlib.util.spec_from_file_location(
    "simulations", Path(__file__).parents[2] / "benchmarks" / "test_intervals.py"
)
simulations = importlib.util.module_from_spec(_found)
_found.loader.exec_module(simulations)

LOG = simulated(1200).assign(user=lambda log: log.ts // 60, site=lambda log: log.site.fillna("x"))


@pytest.mark.parametrize(
    ("name", "size", "runs", "widest"),
    [
        ("half of the labels on flagged events", 500, 500, 0.45),
        ("half of the labels on flagged events", 2000, 500, 0.25),
        ("half of the labels on flagged events", 10_000, 500, 0.1),
        ("misses sampled 1 in 10", 500, 500, 0.45),
        ("macro, 100 even classes", 300, 150, 0.25),
        ("macro, 100 even classes", 1000, 150, 0.1),
        ("macro, sampled labels", 500, 300, 0.25),
        ("a tenth in bursts", 2000, 300, 0.12),
    ],
)
def test_simulated_intervals_hold_the_truth_and_are_not_idly_wide(name, size, runs, widest):
    given, width, held = simulations.coverage(simulations.CASES[name][0], size, runs)
    assert given > 0.98 and width < widest
    assert min(held.values()) >= 0.92


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_the_jackknife_equals_leaving_out_each_event(average):
    y_true, y_pred = simulations.draw(np.random.default_rng(1), simulations.many_classes(12), 40)
    cm = Confusion()
    cm.update_many(y_true, y_pred)
    counts = np.column_stack([read.class_counts(cm)[1], read.supports(cm)])
    without = [
        f1_score(np.delete(y_true, i), np.delete(y_pred, i), average=average) for i in range(40)
    ]
    moves = np.array(without) - cm.f1(average=average)
    error = jackknife.by_event(rates.F1, read.pairs(cm), counts, average)
    assert error == pytest.approx((moves.sum(), np.linalg.norm(moves)))


def counted(rows, **settings):
    monitor = Monitor(**{"unit": "user", "time": "ts"} | settings)
    monitor.update_many(rows)
    return monitor


def assert_as_alone(figures, rows):
    """The intervals are those of a monitor that has seen only these rows."""
    alone = counted(rows).report().overall.intervals
    assert None not in alone.values()
    assert_equal(dict(figures.intervals), dict(alone))


def test_units_only_widen_and_change_no_figure():
    copies = LOG.loc[LOG.index[:200].repeat(10)].assign(user=lambda log: log.index)
    plain, by_user = (counted(copies, unit=unit).report().overall for unit in (None, "user"))
    once = counted(LOG[:200], unit=None).report().overall
    assert by_user.matrix == plain.matrix
    widths = [np.diff(each.intervals["f1"])[0] for each in (plain, once, by_user)]
    assert 2.5 * widths[0] < widths[2] < 1.5 * widths[1]


def test_buckets_follow_groups_windows_and_filters():
    report = counted(LOG, by="site", last=300).report()
    assert_as_alone(report.overall, LOG[-300:])
    for group in report.groups:
        assert_as_alone(group, LOG[LOG.site == group.key["site"]][-300:])
    for hour, period in enumerate(counted(LOG, tumbling="1h").report().history):
        assert_as_alone(period, LOG[LOG.ts // 3600 == LOG.ts[0] // 3600 + hour])
    windows = counted(LOG, sliding=["1h", "2h"]).report().windows
    assert len(windows) == 2
    for window in windows:
        assert_as_alone(window, LOG[-int(window.total) :])
    north = counted(LOG, by="site").report(where={"site": "north"})
    assert_as_alone(north.overall, LOG[LOG.site == "north"])


def test_a_saved_report_and_a_store_keep_their_buckets(tmp_path):
    LOG.to_csv(log := tmp_path / "log.csv", index=False)
    run("report", log, "--unit", "user", "--save", saved := tmp_path / "saved.tally")
    run("watch", log, "--unit", "user", "--until-end", "--state", store := tmp_path / "state.db")
    for path in (saved, store):
        assert_as_alone(Monitor().read(path).report().overall, LOG)
    assert_as_alone(from_bytes(counted(LOG).to_bytes()).report().overall, LOG)


def assert_none(figures, reason):
    assert figures.f1 is not None and figures.intervals["f1"] is None
    assert reason in figures.why_no_interval


def test_too_few_units_give_no_interval_and_the_reason(tmp_path):
    rows = LOG.assign(user=LOG.user % 4)
    assert_none(counted(rows).report().overall, "too few units")
    rows.to_csv(log := tmp_path / "log.csv", index=False)
    assert "too few units" in run("report", log, "--unit", "user").stdout
    assert counted(LOG).report().overall.why_no_interval is None


def test_classes_of_one_event_give_no_macro_interval():
    rows = pd.DataFrame({"y_true": np.arange(60) % 40, "y_pred": np.arange(60) % 40})
    assert_none(counted(rows, unit=None, time=None).report().overall, "20 of 40 classes")


def test_counts_without_buckets_never_pass_for_independent():
    monitor, reason = counted(LOG), "not all kept by unit"
    assert_none((monitor + counted(LOG, unit=None)).report().overall, reason)
    assert_none((counted(LOG, unit=None) + monitor).report().overall, reason)
    report = monitor.report(since="1h", every="1h", baseline="1h")
    for figures in (report.overall, *report.history):
        assert_none(figures, reason)
    assert report.change.diff is not None and report.change.low is None
    assert {point.interval for point in monitor.report()._trend.points} == {None}


def test_a_store_that_drops_its_unit_has_plain_intervals_again(tmp_path):
    counted(LOG, state=tmp_path / "state.db").close()
    with Monitor(time="ts", state=tmp_path / "state.db", accept_changes=True) as monitor:
        monitor.update_many(LOG)
        plain = counted(pd.concat([LOG, LOG]), unit=None).report().overall
        assert_equal(dict(monitor.report().overall.intervals), dict(plain.intervals))


def test_sampled_labels_are_not_counted_twice_in_an_estimate(tmp_path):
    rows = LOG.assign(id=LOG.index, p=np.where(LOG.y_pred, 1, 0.1))
    rows.drop(columns="y_true").to_csv(predictions := tmp_path / "p.csv", index=False)
    rows[(rows.y_pred == 1) | (rows.id % 10 == 0)].to_csv(labels := tmp_path / "l.csv", index=False)
    reference = Scores()
    reference.update_many(LOG.y_true, LOG.score)
    monitor = Monitor(truth_from=labels, id="id", sample_prob="p", unit="user", reference=reference)
    report = monitor.read(predictions).report()
    assert report.estimate.total == pytest.approx(len(LOG))
    assert report.estimate.f1 == pytest.approx(f1_score(LOG.y_true, LOG.y_pred), abs=0.02)
    assert report.estimate.bands["f1"] is None
    assert "labels_uneven" not in [warning.kind for warning in report.warnings]
