"""What a store keeps, for how long, and what it makes of the checkpoints of the first release."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from released import cases, logs

from streamtally import Monitor
from streamtally.monitor import stream_history
from streamtally.trackers.history.cells import Cells
from streamtally.trackers.history.layout import Layout
from streamtally.trackers.history.levels import by_level

from .recount import END, append, assert_recount, simulated, watch

LOG = simulated(900)


def query(path, text):
    with closing(sqlite3.connect(path)) as database:
        return database.execute(text).fetchall()


def test_a_growing_file_is_kept_by_period(run, state):
    for start in range(0, len(LOG), 300):
        append("log.csv", LOG[start : start + 300])
        watch(run, "log.csv", state, "--by", "site", "--last", 50)
    assert run.json(state)["overall"]["total"] == 50
    for words in (["--every", "day"], ["--every", "1h", "--since", "9d", "--where", "site=a"]):
        assert_recount(report := run.json(state, *words), LOG, ["site"])
        assert report["events"]
    assert_recount(
        watch(run, "log.csv", state, "--by", "site", "--last", 50, "--every", "month"),
        LOG,
        ["site"],
    )


def test_old_minutes_and_hours_are_folded(run):
    for start in range(0, len(LOG), 100):
        append("log.csv", LOG[start : start + 100])
        watch(run, "log.csv", "state.db")
    oldest = dict(query("state.db", "SELECT level, min(start) FROM streamtally_periods GROUP BY 1"))
    ages = [(LOG.ts.max().timestamp() / 60 - oldest[level]) / 1440 for level in range(3)]
    assert 6 < ages[0] < 7.1 and 90 < ages[1] < 101 and ages[2] > 200


def test_one_event_changes_three_rows(run):
    append("log.csv", LOG)
    watch(run, "log.csv", "state.db")
    before = set(query("state.db", "SELECT * FROM streamtally_periods"))
    append("log.csv", LOG[-1:].assign(ts=LOG.ts.max()))
    watch(run, "log.csv", "state.db")
    assert len(set(query("state.db", "SELECT * FROM streamtally_periods")) - before) == 3


def test_retention_caps_the_age(run):
    append("log.csv", LOG)
    watch(run, "log.csv", "state.db", "--retention", "30d")
    result = run("report", "state.db", "--since", "60d")
    assert "retention" in result.stderr
    assert_recount(report := run.json("state.db", "--since", "60d"), LOG)
    assert report["range"]["since"] == f"{END - pd.Timedelta(days=30):%F}T00:00:00Z"
    assert run.json("state.db")["events"] == len(LOG)


def test_a_time_without_history_is_said_to_be_missing(run):
    ordered = LOG.sort_values("ts")
    for rows, words in (
        (ordered[:300], []),
        (ordered[300:400], ["--retention", 0]),
        (ordered[400:], []),
    ):
        append("log.csv", rows)
        watch(run, "log.csv", "state.db", *words)
    assert "lacks 100 events" in run("report", "state.db", "--every", "month").stderr
    assert_recount(report := run.json("state.db", "--since", "2025-11-01"), LOG)
    assert report["range"]["exact"]


def test_no_retention_writes_no_history(run):
    append("log.csv", LOG)
    watch(run, "log.csv", "state.db", "--retention", 0)
    assert query("state.db", "SELECT count(*) FROM streamtally_periods") == [(0,)]
    assert "lacks 900 events" in run("report", "state.db", "--since", "1d").stderr


def test_processes_that_share_a_state_share_its_history(state):
    with Monitor(time="ts", state=state) as one, Monitor(time="ts", state=state) as two:
        for start in range(0, len(LOG), 100):
            (one if start % 200 else two).update_many(LOG[start : start + 100])
            one.checkpoint()
        two.checkpoint()
        assert_recount(report := one.report(every="week").to_dict(), LOG)
        assert report["events"] == len(LOG)


def test_events_without_times_have_those_of_their_arrival(tmp_path):
    with Monitor(state=tmp_path / "state.db") as monitor:
        monitor.update({"y_true": 1, "y_pred": 1})
        monitor.update_many({"y_true": [1], "y_pred": [0]})
        assert monitor.report(since="1h").overall.recall == 0.5


def test_a_late_label_goes_into_its_predictions_period(run):
    log = LOG.sort_values("ts").rename_axis("id").reset_index()
    append("log.csv", log.drop(columns="y_true"))
    append("labels.csv", log[["id", "y_true"]].assign(ts=log.ts + pd.Timedelta(hours=30)))
    join = ["--truth-from", "labels.csv", "--id", "id", "--wait", "2d"]
    watch(run, "log.csv", "join.db", *join)
    for report in (
        run.json("join.db", "--every", "day"),
        run.json("log.csv", "--time", "ts", *join, "--every", "day"),
    ):
        assert_recount(report, log)
        assert report["events"] == len(log)
        assert report["history"][-1]["open"] and not report["history"][0]["open"]


def test_a_damaged_period_is_an_error(run):
    append("log.csv", LOG)
    watch(run, "log.csv", "state.db")
    with closing(sqlite3.connect("state.db")) as database, database:
        database.execute("UPDATE streamtally_periods SET data = substr(data, 1, 30)")
    assert "damaged" in run.error("report", "state.db", "--every", "year")


def matrices(report):
    """Rounded, since weights are summed in another order."""
    return {
        period["start"]: np.append(period["matrix"], period.get("roc_auc") or -1).round(9).tolist()
        for period in report["history"]
        if period["total"]
    }


def test_a_released_store_begins_its_history_with_its_periods(run):
    words, state = cases.STORES["file"].split(), cases.restore("file")
    cases.record_score(state)
    before = run.json(state)
    assert matrices(run.json(state, "--every", "90m")) == matrices(before) != {}
    assert query(state, "SELECT version FROM streamtally_checkpoints") == [(1,)]

    logs.write(logs.first_half)
    logs.append_second_halves()
    after = cases.watch_to_end(*words, "--state", state)
    assert query(state, "SELECT version FROM streamtally_checkpoints") == [(2,)]
    found = run.json(state, "--every", "90m")
    assert matrices(found) == matrices(after) != matrices(before)
    assert found["overall"]["total"] == pytest.approx(sum(p["total"] for p in after["history"]))


def test_a_range_before_a_released_stores_history_says_so(run):
    words, state = cases.STORES["file-scores"].split(), cases.restore("file-scores")
    earlier = run.json(state)["events"]
    logs.write(logs.first_half)
    logs.append_second_halves()
    whole = cases.watch_to_end(*words, "--state", state)["events"]
    result = run("report", state, "--every", "day")
    assert f"lacks {earlier:,} events counted before the history began" in result.stderr
    report = run.json(state, "--every", "day")
    assert (report["events"], report["range"]["exact"]) == (whole - earlier, False)
    assert run.json(state, "--since", report["last_event"][:16])["range"]["exact"]


def test_a_migration_that_fails_leaves_the_store_as_it_was(run):
    words, state = cases.STORES["file"].split(), cases.restore("file")
    cases.record_score(state)
    logs.write(logs.first_half)
    with closing(sqlite3.connect(state)) as database, database:
        database.execute(
            "CREATE TRIGGER refuse BEFORE UPDATE ON streamtally_checkpoints "
            "BEGIN SELECT RAISE(ABORT, 'refused'); END"
        )
    before = query(state, "SELECT * FROM streamtally_checkpoints")
    assert "refused" in run.error("watch", *words, "--state", state, "--until-end")
    assert query(state, "SELECT * FROM streamtally_checkpoints") == before
    for table in ("periods", "histories"):
        assert query(state, f"SELECT * FROM streamtally_{table}") == []


def test_a_checkpoint_that_is_written_in_lots_has_each_event_once(run, monkeypatch):
    monkeypatch.setattr(stream_history, "_CELLS_AT_ONCE", 1)
    with Monitor(time="ts", by="site", state="state.db") as monitor:
        for start in range(3):
            monitor.update_many(LOG[start::3])
    for words in (["--every", "day"], ["--every", "1h", "--since", "3d"]):
        assert_recount(run.json("state.db", *words), LOG, ["site"])


@pytest.mark.parametrize("width", [1, 3])
def test_each_level_sums_the_minutes_that_it_keeps(width):
    rng, layout = np.random.default_rng(0), Layout("UTC", minutes_from=2880, hours_from=1440)
    start, cell = rng.integers(4000, size=3000), rng.integers(21, size=3000) << 22
    cells = Cells(start, cell, rng.integers(1, 9, (3000, width)).astype(float))
    levels = dict(by_level(cells, layout))
    for level, (first, step) in enumerate([(2880, 1), (1440, 60), (0, 1440)]):
        rows = pd.DataFrame(cells.sums, [start // step * step, cell])[start >= first]
        expected = rows.groupby(level=[0, 1]).sum().reset_index().to_numpy()
        found = [np.c_[own.start, own.cell, own.sums] for own in levels[level].values()]
        assert np.array_equal(np.concatenate(found), expected)
        assert all((own.start == at).all() for at, own in levels[level].items())
