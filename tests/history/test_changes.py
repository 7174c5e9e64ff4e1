"""A store that goes on under other settings."""

import time

import pandas as pd
import pytest

from streamtally import Error, Monitor

from .recount import append, assert_figures, assert_recount, simulated, watch

LOG = simulated(600, days=20).sort_values("ts")
CUT = pd.Timestamp("2025-10-29T00:00Z")
EARLY, LATE = LOG[LOG.ts < CUT], LOG[LOG.ts >= CUT]


def change(run, state, before, after):
    append("log.csv", EARLY)
    watch(run, "log.csv", state, *before)
    append("log.csv", LATE)
    return watch(run, "log.csv", state, *after)


def test_a_new_threshold_keeps_the_history_and_is_marked(run, state):
    append("log.csv", EARLY)
    watch(run, "log.csv", state, "--threshold", 0.4)
    append("log.csv", LATE)
    assert "--accept-changes" in watch(run, "log.csv", state, "--threshold", 0.6, status=2)
    began = time.time()
    watch(run, "log.csv", state, "--threshold", 0.6, "--accept-changes")
    assert watch(run, "log.csv", state, "--threshold", 0.6)["events"] == len(LOG)

    as_counted = LOG.assign(y_pred=(LOG.score >= (LOG.ts < CUT).map({True: 0.4, False: 0.6})) * 1)
    assert_recount(report := run.json(state, "--every", "day"), as_counted)
    assert report["events"] == len(LOG)
    [marked] = report["changes"]
    assert (marked["setting"], marked["before"], marked["after"]) == ("threshold", 0.4, 0.6)
    assert began - 1 < pd.Timestamp(marked["time"]).timestamp() < time.time()
    assert pd.Timestamp(marked["last_event"]) == EARLY.ts.max()

    said = f"--threshold changed from 0.4 to 0.6 at {marked['time'][:19]}Z"
    for words in ([], ["--every", "day"], ["--since", CUT.date(), "--baseline", "7d"]):
        assert said in run("report", state, *words).stderr
    assert "changed" not in run("report", state, "--since", CUT.date()).stderr
    assert run.json(state, "--until", CUT.date())["threshold"] == 0.4
    assert run.json(state, "--since", CUT.date())["threshold"] == 0.6

    run("report", state, "--save", "one.tally")
    assert run.json("one.tally", "one.tally")["changes"] == [marked]


def test_a_threshold_may_replace_the_predictions(run):
    report = change(run, "state.db", [], ["--threshold", 0.6, "--accept-changes"])
    assert report["events"] == len(LATE)
    assert "count from then on" in run("report", "state.db").stderr
    as_counted = pd.concat([EARLY, LATE.assign(y_pred=(LATE.score >= 0.6) * 1)])
    assert_recount(run.json("state.db", "--every", "week"), as_counted)


def test_fewer_group_columns_regroup_the_history(run):
    change(run, "state.db", ["--by", "plan", "--by", "site"], ["--by", "site", "--accept-changes"])
    assert_recount(report := run.json("state.db", "--every", "day"), LOG, ["site"])
    assert report["events"] == len(LOG)


def test_a_new_group_column_cannot_filter_earlier_events(run):
    change(run, "state.db", ["--by", "plan"], ["--by", "site", "--accept-changes"])
    assert_recount(run.json("state.db", "--every", "day"), LOG)
    result = run("report", "state.db", "--every", "day", "--where", "site=a")
    assert f"{len(EARLY)} events of the range are in no group" in result.stderr


def test_scores_for_another_label_are_not_mixed_in(run):
    change(run, "state.db", [], ["--pos-label", 0, "--accept-changes"])
    assert "roc_auc" not in run.json("state.db", "--every", "day")["overall"]
    assert run.json("state.db", "--since", CUT.date())["overall"]["roc_auc"] < 0.5


def test_a_consumer_that_runs_as_before_is_stopped(state):
    old = Monitor(time="ts", threshold=0.4, state=state)
    old.update_many(EARLY)
    old.checkpoint()
    with Monitor(time="ts", threshold=0.6, state=state, accept_changes=True) as new:
        old.update_many(LATE)
        with pytest.raises(Error, match="other options"):
            old.close()
        assert new.report(every="year").events == len(EARLY)


def rows_of(log, days):
    step = pd.Timedelta(days=days) / 60
    log = log[log.ts >= LOG.ts.max().floor(step) - 59 * step]
    return [(*row, 1) for row in zip(log.y_true, log.y_pred, strict=True)]


@pytest.mark.parametrize("after", [["1d", "30d", "15d"], ["15d", "30d", "1d"]])
def test_adding_a_window_needs_no_flag(run, after):
    report = change(run, "state.db", ["--sliding", "15d"], [f"--sliding={each}" for each in after])
    for found in (report, run.json("state.db")):
        windows = {each["window"]: each for each in found["windows"]}
        assert {name: own["partial"] for name, own in windows.items()} == {
            "1d": False,
            "15d": False,
            "30d": True,
        }
        assert_figures(windows["15d"], rows_of(LOG, 15))
        assert_figures(windows["1d"], rows_of(LOG, 1))
        assert_figures(windows["30d"], rows_of(LATE, 30))
        assert found["overall"]["matrix"] == windows[after[-1]]["matrix"]


def test_a_first_window_needs_no_flag_since_the_history_has_the_rest(run):
    report = change(run, "state.db", [], ["--sliding", "30d"])
    assert_figures(report["overall"], rows_of(LATE, 30))
    assert "count from then on" in run("report", "state.db").stderr
    assert run.json("state.db", "--every", "year")["events"] == len(LOG)


def test_replacing_a_window_needs_the_flag(run):
    append("log.csv", EARLY)
    watch(run, "log.csv", "state.db", "--sliding", "1d")
    assert "window was" in watch(run, "log.csv", "state.db", "--sliding", "2d", status=2)


def test_a_monitor_left_behind_by_a_change_says_that_it_saves_no_more(tmp_path):
    state, event = tmp_path / "state.db", {"y_true": 1, "score": 0.9}
    with Monitor(threshold=0.4, state=state) as old:
        old.update(event)
    with Monitor(threshold=0.6, state=state, accept_changes=True) as new:
        new.update(event)
    with pytest.warns(UserWarning, match="`threshold` was 0.6.*no longer saved"):
        old.report()
