"""The command's join of two files."""

import csv
import io
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from streamtally.join import pending

from .oracle import IDS, START, WAIT, cells, cells_of, merged, sides, simulate, some

FILES = ["p.csv", "--truth-from", "l.csv", "--id", "id"]
TIMED = [*FILES, "--time", "t", "--wait", WAIT]
reusing_fixtures = settings(suppress_health_check=list(HealthCheck))


def watched(run, *arguments):
    return json.loads(run("watch", *arguments, "--until-end", "--format", "json").stdout)


@reusing_fixtures
@given(sides, st.sampled_from([None, 0]), st.booleans())
def test_the_join_equals_a_pandas_merge(run, put, monkeypatch, both, assumed, live):
    monkeypatch.setattr(pending, "CHUNK", 25)
    predictions, labels = both
    # A running join goes by arrival, so there an id's rows must come in the order of their times.
    put(*(side.sort_values("t") if live else side for side in both))
    options = [*TIMED, "--weight", "w", "--by", "site"]
    options += [] if assumed is None else ["--unlabelled-as", assumed]
    found = watched(run, *options) if live else run.json(*options)

    events, counts, every = merged(predictions, labels, unlabelled_as=assumed)
    assert some(found["join"], counts) == counts
    assert found["events"] == len(events)
    assert cells_of(found["overall"]["labels"], found["overall"]["matrix"]) == cells(events, True)
    assert {g["key"]["site"]: cells_of(g["labels"], g["matrix"]) for g in found["groups"]} == {
        site: cells(own, True) for site, own in events.groupby("site")
    }
    assert {row["label"]: row["coverage"] for row in found["join"]["classes"]} == {
        label: own.w[own.timely].sum() / own.w.sum() for label, own in every.groupby("y_pred")
    }


def test_periods_take_the_predictions_time_and_stay_open_for_the_wait(run, put):
    put(*(both := simulate(1, 400)))
    found = run.json(*TIMED, "--tumbling", "1m", "--save", "join.tally")
    events, _, every = merged(*both)
    assert [period["total"] for period in found["history"]] == list(
        events.groupby(events.t // 60).size()
    )
    end = max(side.t.max() for side in both)
    wanted = [
        (own.timely.mean(), (minute + 1) * 60 + WAIT > end)
        for minute, own in every.groupby(every.t // 60)
    ]
    assert {is_open for _, is_open in wanted} == {False, True}
    for history in (found["history"], found["join"]["history"]):
        assert [(period["coverage"], period["open"]) for period in history] == wanted
    assert run.json("join.tally") == found
    assert run.json("join.tally", "join.tally")["join"]["labelled"] == 2 * len(events)


def test_no_event_is_too_old_for_a_report(run, put):
    put(*(both := simulate(1, 400)))
    found, events = run.json(*TIMED, "--sliding", "2m"), merged(*both)[0]
    in_view = events.t // 2 > both[0].groupby("id").t.min().max() // 2 - 60
    assert (found["too_old"], found["overall"]["total"]) == (0, in_view.sum())


def test_a_period_with_no_label_is_shown(run, put):
    put(
        {"id": [1, 2], "y_pred": [1, 0], "t": [START, START + 60]},
        {"id": [1], "y_true": [1], "t": [START]},
    )
    options = ["report", *TIMED, "--tumbling", "1m"]
    text = " ".join(run(*options).stdout.split())
    assert "50.0% of 2 predictions" in text
    assert "2023-11-15 00:01 1 open" in text
    rows = csv.DictReader(io.StringIO(run(*options, "--format", "csv").stdout))
    periods = [(row["coverage"], row["open"]) for row in rows if row["scope"] == "period"]
    assert periods == [("1.0", "True"), ("0.0", "True")]


def test_without_times_the_first_row_wins_and_nothing_stays_pending(run, put):
    put(
        {"id": ["b", "a", "c", "a"], "y_pred": ["cat", "dog", "cat", "cat"]},
        {"id": ["a", "b", "a"], "y_true": ["dog", "7", "cat"]},
    )
    found = run.json(*FILES)
    assert cells_of(found["overall"]["labels"], found["overall"]["matrix"]) == {
        ("dog", "dog"): 1,
        ("7", "cat"): 1,
    }
    counts = {"pending": 0, "expired": 1, "conflicts": 1, "repeated_predictions": 1}
    assert some(found["join"], counts) == counts


@pytest.mark.parametrize("live", [False, True])
def test_ids_are_never_rounded_or_cut(run, tmp_path, live):
    ids = [2**53, 2**53 + 1, 2**70, 2**70 + 1, "a\0b", "a\0c", "a\1\2b", "007", 7]
    lines = {
        "p.jsonl": [{"id": id_, "y_pred": n} for n, id_ in enumerate(ids)] + [{"y_pred": 0}],
        "l.jsonl": [{"id": str(id_), "y_true": n} for n, id_ in enumerate(ids)][::-1],
    }
    for name, rows in lines.items():
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    options = ["p.jsonl", "--truth-from", "l.jsonl", "--id", "id"]
    found = watched(run, *options, "--wait", "1h") if live else run.json(*options)
    assert (found["events"], found["overall"]["accuracy"]) == (len(ids), 1)
    assert found["skipped"] == {"missing_id": 1}


def test_a_row_without_an_id_is_skipped_and_counted(run, put):
    put({"id": ["a", None, "b"], "y_pred": 1}, {"id": ["a", "b", None], "y_true": 1})
    for found in (run.json(*FILES), watched(run, *FILES, "--wait", "1h")):
        assert (found["events"], found["skipped"]) == (2, {"missing_id": 2})
    assert "Give every row an id" in run.error("report", *FILES, "--strict")


def test_sources_that_share_no_id_are_told_with_an_example_of_each(run, put):
    put({"id": ["order-1", "order-2"], "y_pred": 1}, {"id": ["1", "2"], "y_true": 1})
    for call in (["report"], ["watch", "--until-end", "--wait", "1h"]):
        message = " ".join(run.error(*call, *FILES).split())
        assert "share no id: a prediction has 'order-1', and a label has '1'" in message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["report", "p.csv", "--wait", "1h"], "--truth-from"),
        (["report", *FILES[:3]], "needs --id"),
        (["report", *FILES, "--wait", "1h"], "--time"),
        (["report", *FILES, "--truth-time", "t"], "--time"),
        (["report", *TIMED, "--sliding", "1m"], "shorter than the wait"),
        (["report", *TIMED, "--last", "10"], "favours the quick"),
        (["watch", *FILES], "needs --wait"),
        (["watch", *TIMED, "--sliding", "1m"], "shorter than the wait"),
    ],
)
def test_a_wrong_call_names_its_mend(run, put, options, words):
    put(*simulate(0, 5))
    assert words in " ".join(run.error(*options).split())


def test_a_running_join_is_served_and_keeps_its_state_to_itself(run, put, watch, log, write):
    both = [side.sort_values("t") for side in simulate(2, 300, IDS[2])]
    put(*both)
    run("report", write("log.csv", log), "--save", "reference.tally")
    options = [*TIMED, "--state", "join.db", "--by", "site", "--reference", "reference.tally"]
    running = watch(*options, "--serve", 0)
    line = running.until(caught_up=True, events=len(merged(*both)[0]))
    served = {
        (sample.name.removeprefix("streamtally_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(running.get("/metrics"))
        for sample in family.samples
    }
    _, counts, every = merged(*both)
    for name in ("predictions", "labelled", "labels", "late", "duplicates", "conflicts"):
        assert served[f"join_{name}_total",] == counts[name] > 0
    waiting = served["join_pending",] + served["join_expired_total",]
    assert waiting == counts["pending"] + counts["expired"]
    assert served["coverage",] == counts["coverage"]
    assert served["class_coverage", "1"] == every[every.y_pred == 1].timely.mean()
    assert served["group_coverage", "b"] == every[every.site == "b"].timely.mean()
    assert len(json.loads(running.get("/page.json"))["tables"]["label-groups"]["rows"]) == 2
    estimate = line["estimate"]
    assert [served[f"estimated_f1{end}",] for end in ("", "_low", "_high")] == [
        estimate["f1"],
        *estimate["bands"]["f1"],
    ]
    for group in estimate["groups"]:
        assert served["group_estimated_recall", group["key"]["site"]] == group["recall"]

    assert "Another process is running the join" in " ".join(run.error("watch", *options).split())
    running.kill()
    assert some(watched(run, *options)["join"], counts) == counts
    assert some(run.json("join.db")["join"], counts) == counts
    assert "--wait was" in " ".join(run.error("watch", *options, "--wait", "1h").split())


@pytest.mark.parametrize("live", [False, True], ids=["report", "watch"])
@pytest.mark.parametrize("by", [[], ["--by", "site"]], ids=["any column", "a group's"])
def test_a_range_and_a_filter_pick_among_the_predictions(run, put, by, live):
    put(*(side.sort_values("t") for side in simulate(1, 400)))
    since, until = START + 120, START + 420
    options = [*TIMED, *by, "--since", since, "--until", until, "--where", "site=a"]
    found = watched(run, *options) if live else run.json(*options)
    events, _, every = merged(*simulate(1, 400))
    events, every = (
        rows[rows.t.between(since, until - 1) & (rows.site == "a")] for rows in (events, every)
    )
    assert cells_of(found["overall"]["labels"], found["overall"]["matrix"]) == cells(events)
    assert found["overall"]["coverage"] == pytest.approx(every.timely.mean())
