"""Any range, filter, zone and step, of a log and of a store, against a recount."""

import copy
import pickle

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import streamtally
from streamtally import Monitor

from .recount import CLOCK_CHANGES, END, FUTURE, append, assert_recount, between, simulated

LOG = simulated()
LOG.loc[700, "ts"] = FUTURE
PAST = LOG[LOG.ts < FUTURE]
ZONES = ["UTC", "Europe/Berlin", "Asia/Kolkata", "America/New_York"]
COLUMNS = {"time": "ts", "weight": "w", "by": "site"}
LONGEST = {"1m": 0.3, "15m": 3, "1h": 12, "90m": 12, "6h": 60}  # in days, to keep the test quick
FREQUENCIES = {"day": "D", "week": "W-MON", "month": "MS", "year": "YS"}


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    """The log and, for each zone, a store and a monitor that have counted it bit by bit."""
    folder = tmp_path_factory.mktemp("history")
    append(folder / "log.csv", LOG)
    found = {"log": folder / "log.csv"}
    for zone in ZONES:
        state, alone = folder / f"{len(found)}.db", Monitor(**COLUMNS, zone=zone)
        with Monitor(**COLUMNS, zone=zone, state=state) as shared:
            for start in range(0, len(LOG), 200):
                for monitor in (shared, alone):
                    monitor.update_many(LOG[start : start + 200])
                    monitor.checkpoint()
        found[zone] = Monitor().read(state), pickle.loads(pickle.dumps(alone))
    return found


@st.composite
def questions(draw):
    every = draw(st.sampled_from([None, *LONGEST, *FREQUENCIES]))
    anchor = draw(
        st.sampled_from([*CLOCK_CHANGES, *(END - pd.Timedelta(days=d) for d in (0, 7, 100))])
    )
    unit = draw(st.sampled_from(["s", "min", "h", "D"]))
    longest = int(LONGEST.get(every, 240) * 43_200)
    before, after = (pd.Timedelta(seconds=draw(st.integers(1, longest))) for _ in range(2))
    since, until = (anchor - before).floor(unit), (anchor + after).ceil(unit)
    question = {"every": every, "zone": draw(st.sampled_from(ZONES))}
    question["where"] = draw(st.sampled_from([None, "site=7", ["site=a", "SITE=b"]]))
    for name, end in (("since", since), ("until", until)):
        if every in LONGEST or draw(st.booleans()):
            question[name] = end.isoformat()
    return question if every or len(question) > 3 else question | {"since": "30d"}


def calendar_starts(report, every, zone):
    """As pandas counts days, weeks, months and years."""
    first, end = (pd.Timestamp(report["range"][n]).tz_convert(zone) for n in ("since", "until"))
    days = pd.date_range(
        f"{first.year - 1}-01-01", f"{end.year + 1}-01-01", freq=FREQUENCIES[every], tz=zone
    )
    return [*days[days <= first][-1:], *days[(first < days) & (days < end)]]


@settings(max_examples=40)
@given(questions(), st.sampled_from(ZONES))
@example({"every": "day", "zone": "Europe/Berlin"}, "Europe/Berlin")
@example({"every": "day", "zone": "Asia/Kolkata"}, "UTC")
@example({"since": "2025-05-01T10:20:30", "until": "2025-11-01T10:20:30", "zone": "UTC"}, "UTC")
@example({"every": "month", "until": "2026-01-01", "zone": "Asia/Kolkata"}, "Asia/Kolkata")
def test_a_log_and_a_store_equal_a_recount(kept, question, stored_zone):
    of_log = Monitor(**COLUMNS, **question).read(kept["log"]).report().to_dict()
    assert_recount(of_log, LOG, ["site"], "w")
    every, zone = question.get("every"), question["zone"]
    for name in ("since", "until"):
        if question.get(name) == "30d":
            assert pd.Timestamp(of_log["range"][name]) == PAST.ts.max() - pd.Timedelta(days=30)
        elif name in question:
            asked = pd.Timestamp(question[name])
            asked = asked if asked.tz else asked.tz_localize(zone)
            assert pd.Timestamp(of_log["range"][name]) == asked
    if every in FREQUENCIES and of_log["history"]:
        starts = [pd.Timestamp(period["start"]) for period in of_log["history"]]
        assert starts == calendar_starts(of_log, every, zone)

    for monitor in kept[stored_zone]:
        report = monitor.report(**question)
        found = report.to_dict()
        assert_recount(found, LOG, ["site"], "w")
        assert found["events"] >= of_log["events"]
        if found["range"]["exact"]:
            assert found["range"]["since"] == of_log["range"]["since"]
            assert [p["start"] for p in found["history"]] == [p["start"] for p in of_log["history"]]
            assert found["events"] == of_log["events"]
        else:
            assert report.warnings


def test_a_store_is_exact_where_it_keeps_the_periods_asked_for(kept):
    store, _ = kept["Europe/Berlin"]
    for question in (
        {"since": "2025-03-01", "until": "2025-11-01", "every": "day"},
        {"until": "2025-06-01"},
        {"since": "2025-09-01T05:00", "until": "2025-11-01T10:07"},
        {"since": "2025-11-01", "until": "2025-11-02", "every": "15m", "zone": "Asia/Kolkata"},
    ):
        assert store.report(**question).range.exact
    hours = [
        (period.end - period.start).total_seconds() / 3600
        for period in store.report(every="day", until="2025-11-01").history
    ]
    assert sorted(set(hours)) == [23, 24, 25]


def test_a_store_widens_a_range_to_its_periods_and_says_so(kept):
    report = kept["UTC"][0].report(since="2025-04-01T10:30", until="2025-09-01T10:30")
    named = {"since": "2025-04-01T00:00:00Z", "until": "2025-09-01T11:00:00Z", "exact": False}
    assert report.to_dict()["range"] == named
    assert any("whole periods" in text for text in report.warnings)


def test_an_event_from_the_future_counts_overall_and_in_no_period(kept):
    for monitor in (*kept["UTC"], Monitor(**COLUMNS).read(kept["log"])):
        assert monitor.report().events == len(LOG)
        report = monitor.report(every="year")
        assert (report.events, report.last_event) == (len(PAST), PAST.ts.max())
        assert [period.start.year for period in report.history] == [2025]
        assert any("1 event from the future" in text for text in report.warnings)
        assert monitor.report(since="1h", until=END.isoformat(), every="1m").history


def test_a_range_keeps_the_scores(kept):
    rows = between(PAST, "2025-10-01T00:00Z", None)
    for monitor in kept["UTC"]:
        report = monitor.report(since="2025-10-01")
        assert report.overall.roc_auc == pytest.approx(
            roc_auc_score(rows.y_true, rows.score, sample_weight=rows.w)
        )
        assert "few fixed bins" in report.notes[0]
        one = rows[rows.site == "a"]
        low, high = monitor.report(since="2025-10-01", where="site=a").overall.roc_auc_bounds
        assert low < roc_auc_score(one.y_true, one.score, sample_weight=one.w) < high < low + 0.1


def test_a_range_ignores_the_window(run, write, tmp_path):
    write(frame=PAST)
    words = ["--time", "ts", "--sliding", "1h", "--since", "2025-06-01", "--where", "plan=paid"]
    assert_recount(run.json("log.csv", *words), PAST)


def test_a_pipe_counts_back_from_its_last_event(run):
    words = ["-", "--time", "ts", "--since", "3d", "--where", "plan=free", "--every", "day"]
    report = run.json(*words, stdin=PAST.to_csv(index=False))
    assert_recount(report, PAST)
    assert len(report["history"]) == 4


def test_a_filter_alone_keeps_the_window(run, write):
    ordered = PAST.sort_values("ts")
    write(frame=ordered), write("b.csv", ordered[ordered.site == "b"])
    words = ["--time", "ts", "--tumbling", "1d", "--by", "site"]
    run("report", "log.csv", *words, "--save", "all.tally")
    expected = run.json("b.csv", *words)
    for found in (
        run.json("log.csv", *words, "--where", "site=b"),
        run.json("all.tally", "--where", "site=b"),
    ):
        assert found["overall"]["matrix"] == expected["overall"]["matrix"]
        assert [p["matrix"] for p in found["history"]] == [p["matrix"] for p in expected["history"]]


def test_shards_that_were_asked_the_same_merge(run, write):
    words = ["--time", "ts", "--every", "week", "--zone", "Europe/Berlin", "--where", "plan=paid"]
    for part in range(2):
        run("report", write(frame=PAST[part::2]), *words, "--save", f"{part}.tally")
    run("merge", "0.tally", "1.tally", "-o", "both.tally")
    assert_recount(report := run.json("both.tally"), PAST)
    assert report["history"] and report["where"] == {"plan": ["paid"]}
    run("report", "log.csv", "--time", "ts", "--save", "all.tally")
    assert "selection" in run.error("merge", "0.tally", "all.tally", "-o", "no.tally")
    assert "Only the rows" in run.error("report", "both.tally", "--where", "plan=free")


def test_monitors_add_up_with_their_history():
    parts = [Monitor(**COLUMNS, since=None) for _ in range(3)]
    for at, part in enumerate(parts):
        part.update_many(PAST[at * 500 : at * 500 + 500])
    whole = streamtally.from_bytes(sum(parts).to_bytes())
    assert_recount(report := whole.report(every="week").to_dict(), PAST, ["site"], "w")
    assert report["events"] == len(PAST)


def test_a_saved_monitor_keeps_its_question():
    asked = {"since": END - pd.Timedelta(days=9), "where": {"plan": ["paid"]}, "every": "day"}
    monitor = Monitor(**COLUMNS, **asked, baseline=("2025-03-01", "2025-04-01"))
    monitor.update_many(PAST[:1400])
    loaded = streamtally.from_bytes(monitor.to_bytes())
    for each in (monitor, loaded):
        each.update_many(PAST[1400:])
    assert_recount(found := loaded.report().to_dict(), PAST, ["site"], "w")
    assert found == monitor.report().to_dict()


def test_the_census_by_year(run, real_logs):
    report = run.json(
        real_logs / "census_ma_employment.parquet", "--time", "year", "--every", "year"
    )
    found = {period["start"][:4]: round(period["f1"], 6) for period in report["history"]}
    assert found == {"2015": 0.832853, "2016": 0.831632, "2017": 0.835181, "2018": 0.835034}


def test_a_column_of_years_is_read_as_times(run, write):
    write(y_true=[1, 1, 0], y_pred=[1, 0, 0], year=[2015, 2017, 2017])
    report = run.json("log.csv", "--time", "year", "--every", "year")
    assert [(p["start"][:4], p["total"]) for p in report["history"]] == [
        ("2015", 1),
        ("2016", 0),
        ("2017", 2),
    ]


def test_times_without_a_zone_are_in_the_one_given(run, write):
    times = ["2025-06-01 23:30", "2025-06-02 00:30", "2025-06-01T23:30Z"]
    write(y_true=1, y_pred=1, ts=times)
    words = ["log.csv", "--time", "ts", "--every", "day", "--zone", "Europe/Berlin"]
    found = [(p["start"], p["total"]) for p in run.json(*words)["history"]]
    assert found == [("2025-05-31T22:00:00Z", 1), ("2025-06-01T22:00:00Z", 2)]
    table = run("report", *words).stdout
    assert "start (Europe/Berlin)" in table and "\n2025-06-02  " in table
    monitor = Monitor(time="ts", zone="Europe/Berlin")
    monitor.update_many(
        {
            "y_true": [1] * 3,
            "y_pred": [1] * 3,
            "ts": [pd.Timestamp(t).to_pydatetime() for t in times],
        }
    )
    assert [period.total for period in monitor.report(every="day").history] == [1, 2]


INSTANT = pd.Series(pd.to_datetime(["2025-06-01T22:00Z"])).dt.tz_convert("Asia/Tokyo")


@pytest.mark.parametrize(
    "column",
    [
        INSTANT,
        INSTANT.astype("category"),
        INSTANT.astype(object),
        INSTANT.astype("timestamp[us, tz=Asia/Tokyo][pyarrow]"),
        pd.DatetimeIndex(INSTANT),
        INSTANT.array,
        INSTANT.to_numpy(),
        pa.array(INSTANT),
        pa.array(INSTANT).dictionary_encode(),
        pl.from_pandas(INSTANT),
    ],
)
def test_a_time_that_names_its_zone_keeps_it_in_any_column(column):
    monitor = Monitor(time="ts", zone="Europe/Berlin")
    monitor.update_many({"y_true": [1], "y_pred": [1], "ts": column})
    assert monitor.report().last_event == INSTANT[0]


def test_a_duration_counts_back_from_the_latest_of_all_that_a_monitor_has_read(tmp_path):
    rows, monitor = PAST.sort_values("ts"), Monitor(time="ts", since="3d", where={"site": "a"})
    for number, part in enumerate([rows[:500], rows[500:1000]]):
        part.to_csv(log := tmp_path / f"{number}.csv")
        monitor.read(log)
    monitor.update_many(rows[1000:])
    for each in (monitor, copy.copy(monitor), pickle.loads(pickle.dumps(monitor))):
        report, since = each.report(), (rows.ts.max() - pd.Timedelta(days=3)).floor("min")
        assert report.range.since == since
        assert report.events == len(between(rows[rows.site == "a"], since, None))


def test_a_monitor_of_one_range_answers_for_another():
    monitor = Monitor(time="ts", since="2025-11-01")
    monitor.update_many(PAST)
    assert monitor.report().events == len(between(PAST, "2025-11-01T00:00Z", None))
    report = monitor.report(since="2025-06-01", every="month")
    assert (report.events, report.range.exact) == (
        len(between(PAST, "2025-06-01T00:00Z", None)),
        True,
    )


def test_before_any_event_a_duration_counts_back_from_now():
    before = pd.Timestamp.now("UTC").floor("s") - pd.Timedelta(days=3)
    assert Monitor(time="ts").report(since="3d").range.since >= before
