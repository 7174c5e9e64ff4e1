"""The parts of a change, and the same answers from a log and from a store."""

import json

import numpy as np
import pandas as pd
import pytest
from kafka.actors import PROTOCOLS, Stream, as_options
from services.process import wait_for
from sklearn.metrics import recall_score

from streamtally import Monitor

from . import logs
from .logs import SECOND_DAY, SIZES, WORSE


def test_a_shift_in_the_traffic_blames_no_slice():
    changes = [logs.change(logs.two_days(seed, size=10_000)) for seed in range(20)]
    assert sum(bool(change.slices) for change in changes) <= 1
    for change in changes:
        assert change.shifted[0] == "d"
        assert change.mix + change.within == pytest.approx(change.diff, abs=1e-12)
        assert change.mix < -0.03 < -0.02 < change.within < 0.02


def test_the_slice_that_got_worse_comes_first():
    changes = [logs.change(logs.two_days(seed, 0.08)) for seed in range(10)]
    assert sum([found.key for found in change.slices[:1]] == [WORSE] for change in changes) >= 9


def test_a_model_that_got_worse_everywhere_blames_no_slice():
    rng = np.random.default_rng(0)
    days = [logs.log(rng, 30_000, lambda _, rate=rate: rate) for rate in (0.1, 0.2)]
    change = logs.change(
        pd.concat([day.assign(ts=f"2026-01-0{n}") for n, day in enumerate(days, 1)])
    )
    assert (change.slices, change.shifted) == ((), ())
    assert change.within == pytest.approx(change.diff, abs=0.005)


def test_mix_is_the_baseline_weighed_as_todays_traffic():
    rows = logs.two_days(0, 0.3).query("y_true == 1")
    before, after = (day for _, day in rows.groupby("ts"))
    weights = before.d.map(after.d.value_counts() / before.d.value_counts())
    mix = recall_score(before.y_true, before.y_pred, sample_weight=weights) - before.y_pred.mean()
    change = logs.change(rows, metric="recall")
    assert change.mix == pytest.approx(mix)
    assert change.slices[0].baseline == pytest.approx(
        before.y_pred[logs.inside(before, WORSE)].mean()
    )
    assert change.slices[0].part == pytest.approx(-0.3 * 0.025, rel=0.2)


def test_a_baseline_in_a_file_a_range_or_a_history_gives_one_story(tmp_path, run):
    rows = logs.two_days(0, 0.3, size=20_000)
    rows[:20_000].to_parquet(tmp_path / "before.parquet")
    rows[20_000:].to_parquet(tmp_path / "after.parquet")
    words = [word for name in SIZES for word in ("--explain", name)]
    said = " ".join(
        run("report", "after.parquet", "--baseline", "before.parquet", *words).stdout.split()
    )
    assert "of that is in c=2 and h=4, where it went from 0." in said
    assert "from a different mix of traffic (by d)" in said
    monitor, selected = Monitor(explain=list(SIZES), time="ts"), logs.change(rows)
    monitor.update_many(rows)
    remembered = monitor.report(**SECOND_DAY).change
    assert remembered.mix == pytest.approx(selected.mix)
    assert [found.key for found in remembered.slices] == [WORSE]
    assert f"{selected.mix:+.4f}" in said


def test_a_store_of_two_consumers_answers_as_the_log(kafka, watch, report, tmp_path):
    rows = logs.two_days(0, 0.4, size=6000)[["c", "d", "h", "y_true", "y_pred", "ts"]]
    rows["ts"] += pd.to_timedelta(
        np.random.default_rng(0).integers(-5 * 3600, 5 * 3600, len(rows)), "s"
    )
    lines = (
        rows.rename_axis("id")
        .reset_index()
        .to_json(orient="records", lines=True, date_format="iso")
    )
    (tmp_path / "log.jsonl").write_text(lines)
    stream = Stream(kafka, partitions=2)
    counted = ["--time", "ts", "--by", "d", "--examples", "3", "--id", "id"]
    counted += [word for name in "cdh" for word in ("--explain", name)]
    own = ["--state", tmp_path / "s.db", "--group", stream.group, *as_options(PROTOCOLS["eager"])]
    both = [watch(kafka.url(stream.topic), *counted, *own) for _ in range(2)]
    wait_for(lambda: stream.shared_by(2), "both consumers to hold a partition")
    for partition in range(2):
        keyed = [line for line in lines.splitlines() if json.loads(line)["h"] % 2 == partition]
        kafka.produce(stream.topic, keyed, partition)
    for process in both:
        process.until(events=len(rows))
    for process in both:
        process.stop()
    kafka.delete_topic(stream.topic)

    day, hours = ["--since", "2026-01-02", "--until", "2026-01-03"], ["--since", "2026-01-02T09:00"]
    for question in ([], hours, [*day, "--baseline", "1d"]):
        stored, logged = report("s.db", *question), report("log.jsonl", *counted, *question)
        assert len(logged["examples"]) == 6
        assert stored["examples"] == logged["examples"]
        first = [
            [(s["key"], s["total"], s["value"]) for s in r["slices"]] for r in (stored, logged)
        ]
        assert first[0] == first[1]
        assert WORSE in [key for key, *_ in first[0]]
    assert stored["change"]["slices"][0]["key"] == logged["change"]["slices"][0]["key"] == WORSE
    assert stored["change"]["mix"] == pytest.approx(logged["change"]["mix"])
    narrowed = report("s.db", "--where", "d=0", *day)
    assert {example["key"]["d"] for example in narrowed["examples"]} == {0}
    assert all(len(found["key"]) == 1 for found in narrowed["slices"])


def test_a_baseline_that_lacks_a_column_says_so(tmp_path, run):
    logs.two_days(0, size=500).to_csv("log.csv", index=False)
    run("report", "log.csv", "--explain", "a", "--save", "a.tally")
    run("report", "log.csv", "--save", "none.tally")
    asked = ["report", "log.csv", "--explain", "a", "--explain", "b", "--format=json", "--baseline"]
    assert "no counts of --explain 'b', so" in run(*asked, "a.tally").stderr
    assert "no counts of --explain 'a', 'b', so" in run(*asked, "none.tally").stderr
    assert run(*asked, "log.csv").stderr == ""


def test_a_filter_of_a_store_does_not_call_its_own_column_uncounted(run):
    logs.two_days(0, worse=0.5, size=4000).to_csv("log.csv", index=False)
    explain = ["--explain=a", "--explain=c"]
    run("watch", "log.csv", "--until-end", "--state=s.db", "--time=ts", "--by=a", *explain)
    asked = ["report", "s.db", "--format=json", "--where=a=1", *explain]
    assert run(*asked).stderr == ""
    [warning] = run(*asked, "--where=a=0").stderr.splitlines()
    assert "--explain 'a' is taken by --where" in warning
    assert "--explain 'b' was not counted" in run(*asked, "--explain=b").stderr


def test_a_store_splits_no_change_that_it_counted_under_another_positive_label(run, report):
    logs.two_days(0, worse=0.5, size=4000).to_csv("log.csv", index=False)
    watch = ["watch", "log.csv", "--until-end", "--state=s.db", "--time=ts", "--by=a"]
    watch += ["--explain=a", "--explain=c", "--explain=h"]
    run(*watch)
    assert run("report", "s.db", "--where=a=1", "--format=json").stderr == ""
    run(*watch, "--pos-label=0", "--accept-changes")
    answer = report("s.db", "--since=2026-01-02", "--baseline=1d", "--metric=recall")
    assert answer["change"]["mix"] is None
    assert {each["metric"] for each in answer["slices"] + answer["change"]["slices"]} == {
        "accuracy"
    }
