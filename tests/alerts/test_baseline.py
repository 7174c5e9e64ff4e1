"""Alerts whose floors come from a baseline."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from streamtally import Alert, InputError, Monitor

from . import hard_cases

RULE, RANGE = "recall<baseline", "2026-01-01/2026-01-02"


def day(number, **recalls):
    """1,000 positives for each site, with its misses spread evenly."""
    hits = {site: np.diff(np.round(np.arange(1001) * r)).astype(int) for site, r in recalls.items()}
    rows = pd.DataFrame(hits).stack().reset_index(level=1).set_axis(["site", "y_pred"], axis=1)
    return rows.assign(y_true=1, ts=f"2026-01-0{number}T12:00:00Z")


USUAL = day(1, easy=0.95, hard=0.6)
LATER = day(2, easy=0.85, hard=0.6, new=0.99)


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in {"usual": USUAL, "later": LATER, "both": pd.concat([USUAL, LATER])}.items():
        rows.to_csv(f"{name}.csv", index=False)


def check(found):
    assert [alert["key"] for alert in found["alerts"]] == [{"site": "easy"}]
    assert found["rules"][0]["floor"] == pytest.approx(stats.beta.ppf(0.01, 1550, 451), abs=1e-3)


def test_each_group_has_the_floor_of_its_own_baseline(logs, run, report):
    check(report("later.csv", "--by", "site", "--baseline", "usual.csv", rule=RULE))
    run("report", "usual.csv", "--by", "site", "--save", "usual.tally")
    check(report("later.csv", "--by", "site", "--baseline", "usual.tally", rule=RULE))
    check(report("both.csv", "--by", "site", "--time", "ts", "--baseline", RANGE, rule=RULE))


def test_a_margin_lowers_the_floor_and_a_new_group_is_said_to_have_none(logs, run):
    words = ["later.csv", "--by", "site", "--baseline", "usual.csv"]
    result = run("report", *words, "--alert", "Recall < baseline - 10%")
    said = " ".join((result.stdout + result.stderr).split())
    assert "recall<baseline-0.1 does not test the group site='new'" in said


def test_a_watch_takes_the_range_from_its_file_and_then_from_its_store(logs, run, report):
    words = ["--by", "site", "--time", "ts", "--state", "s.db", "--until-end", "--format", "json"]
    for _ in range(2):
        check(
            json.loads(
                run("watch", "both.csv", *words, "--baseline", RANGE, "--alert", RULE).stdout
            )
        )
    check(report("s.db", "--baseline", RANGE, rule=RULE))


def test_a_pickled_monitor_keeps_its_floors(logs):
    saved = pickle.dumps(Monitor(by="site", alert=RULE, baseline="usual.csv"))
    monitor = pickle.loads(saved)
    monitor.update_many(LATER)
    check(monitor.report().to_dict())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "needs a fixed --baseline"),
        (["--baseline", "7d"], "needs a fixed --baseline"),
        (["--baseline", "2020-01-01/2020-01-02"], "too few events"),
    ],
)
def test_a_baseline_that_sets_no_floor_is_refused(logs, run, options, cause):
    result = run("report", "both.csv", "--time", "ts", "--alert", RULE, *options, status=2)
    assert cause in " ".join(result.stderr.split())


def test_the_librarys_alert_names_what_takes_a_baseline():
    with pytest.raises(InputError, match="use a Monitor"):
        Alert(RULE)


def test_steady_runs_stay_quiet_and_a_fall_is_found_soon():
    assert sum(bool(hard_cases.against_baseline(seed)) for seed in range(100)) <= 3
    delays = [hard_cases.against_baseline(seed, 0.7)[0].event for seed in range(100)]
    assert np.median(delays) <= 800


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_average_that_is_tested_is_that_of_the_baseline(parquet):
    y_true, y_pred = [1] * 10_000, [1, 1, 1, 1, 0] * 2000
    binary = Monitor(alert="recall<baseline", baseline=parquet(y_true, y_pred))
    binary.update_many({"y_true": y_true, "y_pred": [1, 1, 1, 1, 7] * 2000})
    assert pickle.loads(pickle.dumps(binary)).report().rules[0].fired == 0

    rows = {"y_true": [0, 1] * 5000, "y_pred": [0, 1, 0, 0] * 2500}  # macro recall 0.75
    log = parquet(
        rows["y_true"] + [2] * 500, rows["y_pred"] + [2, 2, 0] * 166 + [2, 2], "3.parquet"
    )
    macro = Monitor(alert="recall<baseline", baseline=log)
    macro.update_many(rows)
    assert macro.report().rules[0].fired == 0
    macro.update_many({"y_true": [0, 1] * 2000, "y_pred": [0, 0] * 2000})
    assert macro.report().rules[0].fired == 1
