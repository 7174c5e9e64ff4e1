"""Several windows, the cap on cells, and how each output tells what it covers."""

import csv
import pickle

import numpy as np
import pandas as pd
import pytest
from prometheus_client import CollectorRegistry

from streamtally import Confusion, InputError, Monitor
from streamtally.prometheus import Collector
from streamtally.spec import Spec
from streamtally.trackers import cap
from streamtally.trackers.shard import Shard

from .recount import simulated, watch

LOG = simulated(600, days=20).sort_values("ts")


def test_each_of_several_windows_equals_that_window_alone():
    several = Monitor(time="ts", by="site", sliding=["1d", "10d", "3d"])
    several.update_many(LOG[:300])
    several = pickle.loads(pickle.dumps(several))
    several.update_many(LOG[300:])
    report, registry = several.report(), CollectorRegistry()
    registry.register(Collector(several))
    assert [each.window for each in report.windows] == ["1d", "3d", "10d"]
    assert report.overall.matrix == report.windows[1].matrix
    for window in report.windows:
        alone = Monitor(time="ts", by="site", sliding=window.window)
        alone.update_many(LOG)
        expected, labels = alone.report(), {"window": window.window}
        assert window.matrix == expected.overall.matrix
        assert registry.get_sample_value("streamtally_window_f1", labels) == expected.overall.f1
        for group in expected.groups:
            own = labels | {"site": str(group.key["site"])}
            found = registry.get_sample_value("streamtally_window_group_recall", own)
            assert found == group.recall
    assert "Windows" in str(report)


def test_metrics_ignore_a_range(tmp_path):
    with Monitor(time="ts", since="1d", state=tmp_path / "state.db") as monitor:
        monitor.update_many(LOG)
        registry = CollectorRegistry()
        registry.register(Collector(monitor))
        assert (
            monitor.report().events < registry.get_sample_value("streamtally_events_total") == 600
        )


def test_the_csv_has_each_period_with_its_groups(run, write):
    words = [write(frame=LOG), "--time", "ts", "--by", "site", "--every", "week", "--since", "10d"]
    rows = pd.DataFrame(
        csv.DictReader(run("report", *words, "--format", "csv").stdout.splitlines())
    )
    totals = rows[rows.scope != "class"].astype({"total": float}).groupby("scope").total.sum()
    assert list(totals.index) == ["group", "overall", "period", "period_group"]
    assert totals.nunique() == 1
    assert list(rows[rows.scope == "period"].partial) == ["True", "False"]
    assert rows.start[0] == run.json(*words)["range"]["since"]


@pytest.mark.parametrize(("size", "dropped"), [("1d", False), ("10m", True)])
def test_every_output_says_what_a_tumbling_headline_covers(run, write, size, dropped):
    words = ["report", write(frame=LOG), "--time", "ts", "--tumbling", size]
    for output in ("table", "csv", "html"):
        result = run(*words, "--format", output)
        assert "those of the latest period only" in result.stdout + result.stderr
        assert ("Older periods have been dropped" in result.stdout + result.stderr) == dropped
    latest = run.json(*words[1:])["tumbling"]
    assert pd.Timestamp(latest["start"]) == LOG.ts.max().floor(
        size.replace("m", "min").replace("d", "D")
    )
    assert latest["older_dropped"] == dropped


def test_past_the_cap_the_groups_lose_their_scores_and_the_whole_stays_exact():
    rng, size = np.random.default_rng(0), 1_200_000
    truth = rng.integers(0, 2, size)
    rows = {"y_true": truth, "score": rng.random(size), "key": rng.integers(0, 2000, size)}
    monitor = Monitor(by="key", time="ts", sliding="1h", retention=0)
    monitor.update_many(rows | {"ts": 1_700_000_000 + np.arange(size) // 1000})
    report = pickle.loads(pickle.dumps(monitor)).report()
    expected = Confusion()
    expected.update_many(truth, (rows["score"] >= 0.5) * 1)
    assert np.array_equal(report.overall.matrix, expected.matrix())
    assert report.overall.roc_auc == pytest.approx(0.5, abs=0.01)
    assert len(report.groups) == 2000 and report.groups[0].roc_auc is None
    assert any("cap on cells" in text for text in report.warnings)


def test_further_past_the_cap_later_groups_count_only_overall():
    shards = [Shard(Spec.of({"by": "key"})) for _ in range(2)]
    for shard in shards:
        shard.counts.tallies["groups"].update_many(
            {"key": np.arange(1000) % 100}, np.arange(1000) // 100, np.zeros(1000, int)
        )
    cap.enforce([shard.counts for shard in shards], most=1000)
    for shard in shards:
        groups = shard.counts.tallies["groups"]
        assert [own.total for _, own in groups.items()] == [10] * 25
        assert groups.overflow.total == 750


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--since", "yesterday"], ["--since", "2026-03-01T09:30", "7d"]),
        (["--until", "7"], ["--until", "7d"]),
        (["--since", "01/02/2025"], ["--since", "--date-order"]),
        (["--since", "2025-11-02", "--until", "2025-11-01"], ["--since", "earlier"]),
        (["--since", "1d", "--until", "2025-01-01"], ["--since", "earlier"]),
        (["--every", "fortnight"], ["--every", "15m"]),
        (["--every", "1m", "--since", "2000-01-01"], ["--every", "longer"]),
        (["--zone", "Berlin"], ["--zone", "Europe/Berlin"]),
        (["--where", "site"], ["--where", "COLUMN=VALUE"]),
        (["--where", "sight=a"], ["--where", "'site'"]),
        (["--where", "site=z"], ["--where", "matches no row", "'a'", "'b'", "7"]),
        (["--where", "site=z", "--every", "day"], ["--where", "matches no row", "'a'"]),
        (["--baseline", "7d"], ["--baseline", "--since"]),
        (["--baseline", "nothing.csv"], ["--baseline", "START/END"]),
        (["--baseline", "2025-02-01/2025-01-01"], ["--baseline", "in order"]),
    ],
)
def test_a_bad_question_names_the_setting_and_the_mend(run, write, words, said):
    watch(run, write(frame=LOG), "state.db", "--by", "site")
    for source in (["log.csv", "--time", "ts"], ["state.db"]):
        error = run.error("report", *source, *words)
        assert all(each in error for each in said), error


def test_a_range_needs_times_and_a_history(run, write):
    assert "--time" in run.error("report", write(frame=LOG), "--every", "day")
    run("report", "log.csv", "--time", "ts", "--save", "log.tally")
    assert "no history" in run.error("report", "log.tally", "--since", "1d")
    with pytest.raises(InputError, match="takes no 'by'"):
        Monitor().report(by="site")


def test_the_answer_of_a_store_cannot_be_saved(run, write):
    watch(run, write(frame=LOG), "state.db")
    assert "--save" in run.error("report", "state.db", "--since", "1d", "--save", "day.tally")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"since": "3d"}, "Range: from"),
        ({"where": {"site": "a"}}, "Only rows where site is 'a'."),
        ({"tumbling": "1d"}, "those of the latest period only"),
        ({"sliding": "1d", "baseline": "7d"}, "in the baseline"),
    ],
)
def test_a_printed_report_says_what_it_covers(settings, said):
    monitor = Monitor(time="ts", by="site", **settings)
    monitor.update_many(LOG)
    assert said in str(monitor.report())


def two_faults():
    """Site "a" is right throughout. Site "b" misses every positive, on the first day only."""
    day, site = np.divmod(np.arange(2000), 1000)[0], np.tile(["a", "b"], 1000)
    said = 1 - (day == 0) * (site == "b")
    times = 1_740_823_200 + 86_400 * day + np.arange(2000)  # from 2025-03-01T10:00Z
    return pd.DataFrame({"ts": times, "site": site, "y_true": 1, "y_pred": said})


@pytest.mark.parametrize(
    ("asked", "status"),
    [
        (["--where", "site=a"], 0),
        (["--where", "site=b"], 1),
        (["--since", "2025-03-02"], 0),
        (["--until", "2025-03-02"], 1),
        (["--until", "2025-03-02", "--where", "site=a"], 0),
    ],
)
def test_a_rule_tests_only_the_events_asked_about(run, write, asked, status):
    log, columns = write(frame=two_faults()), ["--time", "ts", "--by", "site"]
    run("watch", log, *columns, "--state", "state.db", "--until-end")
    for source in [log, *columns], ["state.db"]:
        run("report", *source, *asked, "--alert", "recall<0.9", status=status)


def test_running_alerts_are_said_to_cover_more_than_is_asked(tmp_path):
    with Monitor(time="ts", by="site", alert="recall<0.9", state=tmp_path / "s.db") as monitor:
        monitor.update_many(two_faults())
        whole, part = monitor.report(), monitor.report(where={"site": "a"})
    assert part.alerts == whole.alerts != ()
    assert any("not only those asked about" in text for text in part.warnings)


@pytest.mark.parametrize("asked", [["--since", "2025-04"], ["--until", "2024"]])
def test_a_range_that_misses_every_event_says_where_they_are(run, write, asked):
    log, zone = write(frame=two_faults()), ["--zone", "Europe/Berlin"]
    run("watch", log, "--time", "ts", *zone, "--state", "state.db", "--until-end")
    for source in [log, "--time", "ts", *zone], ["state.db"]:
        said = run("report", *source, *asked).stderr
        assert "from 2025-03-01T11:00:00+01:00 to 2025-03-02T11:34:00+01:00" in said
        assert "No event" not in run("report", *source, "--since", "1h").stderr
