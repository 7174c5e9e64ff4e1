"""`--alert` in `report`, and in `watch` on files."""

import csv
import io
import json

import numpy as np
import pytest
from kafka.actors import stored_events
from prometheus_client.parser import text_string_to_metric_families
from services.process import wait_for

from .streams import RULE, plain, recall_trials, stream, turns

START = 1_700_000_000
WINDOWS = [[], ["--last", 50], ["--sliding", "1m", "--time", "ts"]]


def lines(y_true, y_pred):
    return [f"{y},{p},{START + n}\n" for n, (y, p) in enumerate(zip(y_true, y_pred, strict=True))]


@pytest.mark.parametrize("seed", range(3))
def test_report_places_a_firing_on_its_event_under_any_window(report, parquet, seed):
    y_true, y_pred = stream(seed, (70_000, 0.8), (30_000, 0.5), (50_000, 0.95))
    expected = plain(recall_trials(y_true, y_pred), 0.75)
    ts = START + np.arange(len(y_true))
    result = report(parquet(y_true, y_pred, ts=ts), *WINDOWS[seed])
    assert turns(result["alerts"]) == expected
    assert len(expected) == 2
    assert result["rules"] == [{"rule": RULE, "state": "ok", "fired": 1, "false_alarm_rate": 1e-5}]
    when = f"{np.datetime64(int(ts[expected[0] - 1]), 's')}Z" if seed == 2 else None
    assert result["alerts"][0]["time"] == when


@pytest.mark.parametrize("output", ["table", "csv", "html"])
def test_every_format_exits_1_and_says_why(run, write, output):
    log = write(y_true=[1] * 100, y_pred=[0] * 100)
    [event] = plain([(n, False) for n in range(1, 101)], 0.75)
    result = run("report", log, "--alert", RULE, "--format", output, status=1)
    assert f"{RULE} fired at event {event}" in result.output


def test_several_rules_and_a_rate(report, write):
    log = write(y_true=[1] * 100, y_pred=[1] * 50 + [0] * 50)
    result = report(
        log, "--alert", "precision<0.9", "--alert", "recall<75%", "--false-alarm-rate", 0.01
    )
    assert [(r["rule"], r["state"]) for r in result["rules"]] == [
        ("precision<0.9", "ok"),
        (RULE, "firing"),
    ]
    assert turns(result["alerts"]) == plain([(n, n <= 50) for n in range(1, 101)], 0.75, 0.01)


@pytest.mark.parametrize("command", ["report", "watch"])
def test_a_wrong_call_exits_2_with_an_example(run, write, command):
    log = write(y_true=[1], y_pred=[1])
    assert RULE in run.error(command, log, "--alert", "recall is low")
    assert "1e-05" in run.error(command, log, "--alert", RULE, "--false-alarm-rate", 5)


@pytest.mark.parametrize("options", [[], ["--alert", RULE], ["--half-life", "1d", "--time", "ts"]])
def test_a_fall_too_thin_for_any_one_shard_adds_up(run, report, write, options):
    log = write(y_true=[1] * 20, y_pred=[0, 1] * 10, ts=START)
    shards = [f"{n}.tally" for n in range(6)]
    for shard in shards:
        run("report", log, *options, "--save", shard)
    assert report(shards[0], status=0)["alerts"] == []
    run("merge", *shards, "-o", "sum.tally")
    for paths in (shards, ["sum.tally"]):
        [alert] = report(*paths)["alerts"]
        assert alert["value"] == pytest.approx(0.5, abs=0.01)
        assert 40 < alert["event"] <= 120


def test_shards_that_saw_one_fall_share_one_firing_which_can_resolve(run, report, write):
    bad = write("bad.csv", y_true=[1] * 100, y_pred=[0] * 100)
    good = write("good.csv", y_true=[1] * 100, y_pred=[1] * 100)
    report(bad, "--save", "a.tally")
    report(bad, "--save", "b.tally")
    run("report", good, "--save", "good.tally")
    assert report("a.tally", "b.tally")["rules"][0]["state"] == "firing"
    for last in (good, "good.tally"):
        report("a.tally", "b.tally", last, "--save", "all.tally")
        result = report("all.tally")
        [alert] = result["alerts"]
        assert alert["event"] < 100 and 200 < alert["resolved_event"] <= 300
        assert (result["rules"][0]["state"], result["rules"][0]["fired"]) == ("ok", 1)


def test_only_the_rules_asked_for_decide_the_status(run, report, write):
    report(write(y_true=[1] * 100, y_pred=[0, 1] * 50), "--save", "a.tally")
    assert len(run.json("a.tally")["alerts"]) == 1
    assert report("a.tally", "./a.tally", rule="precision<0.5", status=0)["alerts"] == []


@pytest.mark.parametrize("window", WINDOWS, ids=["all", "last", "sliding"])
def test_restarts_change_nothing(run, report, tmp_path, window):
    y_true, y_pred = stream(0, (600, 0.9), (600, 0.4), (600, 1), positives=0.2)
    rows, log = lines(y_true, y_pred), tmp_path / "log.csv"
    options = ["--state", "state.db", "--alert", RULE, "--until-end", "--format", "json", *window]
    for end in range(150, len(rows) + 1, 150):
        with log.open("a") as file:
            file.write("y_true,y_pred,ts\n" * (end == 150) + "".join(rows[end - 150 : end]))
        result = json.loads(run("watch", log, *options).stdout)
    expected = plain(recall_trials(y_true, y_pred), 0.75)
    assert len(expected) == 2
    assert turns(result["alerts"]) == turns(report("state.db")["alerts"]) == expected


def test_a_firing_survives_a_kill_and_a_silent_stream_has_no_data(watch, tmp_path):
    log, state = tmp_path / "log.csv", tmp_path / "state.db"
    log.write_text("y_true,y_pred\n" + "1,0\n" * 100)
    first = watch(log, "--state", state, "--alert", RULE, "--no-data-after", "1h")
    before = first.until(events=100)
    assert before["rules"][0]["state"] == "firing"
    wait_for(lambda: stored_events(state) == 100, "a checkpoint")
    first.kill()
    second = watch(log, "--state", state, "--alert", RULE, "--no-data-after", "1s", "--serve", 0)
    after = second.until(rules=[before["rules"][0] | {"state": "no_data"}])
    assert after["alerts"] == before["alerts"]
    for name in ("alert_firing", "alert_no_data", "alerts_fired_total"):
        assert f'streamtally_{name}{{rule="{RULE}"}} 1.0\n' in second.get("/metrics")
    with log.open("a") as file:
        file.write("1,1\n" * 100)
    second.until(events=200)
    assert 100 < second.stop()["alerts"][0]["resolved_event"] <= 200


TEXTS = ["<b>x</b>", "a\"b'c\\", "two\nlines", "\x1b[2Jwiped", "[red]rich[/]", "=1+1"]


@pytest.fixture
def odd_log(tmp_path):
    """Every text is a label, and a group in which an alert fires."""
    pairs = zip(TEXTS, TEXTS[1:] + TEXTS[:1], strict=True)
    rows = [json.dumps({"y_true": y, "y_pred": p, "site": y}) + "\n" for y, p in pairs]
    (path := tmp_path / "log.jsonl").write_text("".join(rows * 30))
    return [path, "--by", "site", "--alert", "accuracy<0.9"]


def test_odd_text_stays_text_in_the_terminal(run, odd_log):
    said = run("report", *odd_log, status=1).output
    alerts = [line for line in said.splitlines() if " for site=" in line]
    assert len(alerts) == len(TEXTS)
    assert "\x1b" not in said
    for text in ("<b>x</b>", r"two\nlines", r"\x1b[2Jwiped", "[red]rich[/]", "=1+1"):
        assert any(text in line for line in alerts)


def test_odd_text_stays_text_in_csv_and_json(run, odd_log):
    result = run("report", *odd_log, "--format", "csv", status=1)
    assert "\x1b" not in result.output
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    safe = {"<b>x</b>", "a\"b'c\\", r"two\nlines", r"\x1b[2Jwiped", "[red]rich[/]", "'=1+1"}
    assert {row["label"] for row in rows if row["scope"] == "class"} == safe
    assert {row["key.site"] for row in rows if row["scope"] == "group"} == safe
    alerts = json.loads(run("report", *odd_log, "--format", "json", status=1).stdout)["alerts"]
    assert {alert["key"]["site"] for alert in alerts if alert["key"]} == set(TEXTS)


def test_odd_text_stays_text_in_metrics(watch, odd_log):
    process = watch(*odd_log, "--serve", 0)
    process.until(events=180)
    families = {f.name: f.samples for f in text_string_to_metric_families(process.get("/metrics"))}
    assert {s.labels["site"] for s in families["streamtally_group_alert_firing"]} == set(TEXTS)
    assert {s.labels["class"] for s in families["streamtally_class_f1"]} == set(TEXTS)


def test_a_rule_on_another_average_than_the_reports_says_so(run, write):
    ts = [START] + [START + 7200] * 200
    log = write(y_true=[-1] + [0, 1] * 100, y_pred=[0] + [0, 1] * 100, ts=ts)
    options = ["report", log, "--time", "ts", "--sliding", "1h", "--alert", "recall<0.1"]
    assert "tested on the macro average" in " ".join(run(*options).stderr.split())
    assert run(*options, "--pos-label", 1).stderr == ""


@pytest.mark.parametrize(
    ("window", "later", "state"),
    [
        (["--sliding", "1h"], 600, "firing"),
        (["--sliding", "1h"], 7200, "ok"),
        (["--tumbling", "1h"], 3600, "firing"),
        (["--tumbling", "1h"], 7200, "ok"),
        (["--half-life", "1m"], 7200, "ok"),
        ([], 7200, "firing"),
    ],
)
def test_a_retired_group_does_not_keep_a_rule_firing(report, write, watch, window, later, state):
    hits, ts = [0] * 50 + [1] * 1000, [START] * 50 + [START + later] * 1000
    log = write(y_true=[1] * 1050, y_pred=hits, model=[f"v{hit}" for hit in hits], ts=ts)
    options = [log, "--time", "ts", "--by", "model", *window]
    found = report(*options)
    assert found["rules"][0]["state"] == state
    [own] = [alert for alert in found["alerts"] if alert["key"]]
    assert (own["resolved_event"], own["dormant"]) == (None, state == "ok")
    # A live monitor moves its clock to now, which empties the window of every group.
    live = watch(*options, "--alert", RULE, "--serve", 0)
    live.until(events=1050, caught_up=True)
    assert f'alert_firing{{rule="{RULE}"}} {float(state == "firing")}' in live.get("/metrics")
