"""What a join goes by: several models for one id, and an id of several columns."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamtally import Confusion, Grouped, InputError, Join, Monitor

from .oracle import (
    START,
    WAIT,
    cells,
    cells_by,
    cells_of,
    merged,
    sides,
    simulate,
    some,
    with_models,
)
from .test_files import FILES, TIMED, reusing_fixtures, watched
from .test_library import arrivals
from .test_traps import said

pytestmark = pytest.mark.filterwarnings("ignore:Predictions were left out", "ignore:Skipped 4 rows")
ROUTES = ["report", "watch", "Monitor.read", "Monitor.watch"]


def joined(run, route, **settings):
    """The JSON of a join of p.csv and l.csv."""
    settings = {"truth_from": "l.csv", "time": "t", "wait": WAIT} | settings
    if route == "Monitor.read":
        return Monitor(**settings).read("p.csv").report().to_dict()
    if route == "Monitor.watch":
        with Monitor(**settings, until_end=True) as monitor:
            list(monitor.watch("p.csv"))
            return monitor.report().to_dict()
    words = [
        f"--{name.replace('_', '-')}={each}"
        for name, value in settings.items()
        for each in (value if isinstance(value, list) else [value])
        if each is not None
    ]
    return run.json("p.csv", *words) if route == "report" else watched(run, "p.csv", *words)


def by_model(events):
    return {model: cells(own) for model, own in events.groupby("model")}


@settings(reusing_fixtures, max_examples=settings().max_examples // 2)
@given(sides.map(with_models), st.sampled_from([None, 0]), st.sampled_from(ROUTES))
def test_each_model_gets_the_label_of_its_id(run, put, both, assumed, route):
    put(*(side.sort_values("t") if "watch" in route else side for side in both))
    found = joined(run, route, id="id", model="model", unlabelled_as=assumed)
    events, counts, every = merged(*both, unlabelled_as=assumed)
    assert some(found["join"], counts) == counts
    assert cells_by(found, "model") == by_model(events)
    assert {group["key"]["model"]: group["coverage"] for group in found["join"]["groups"]} == {
        model: own.timely.mean() for model, own in every.groupby("model")
    }
    parts = ("matched_labels", "late", "unmatched", "duplicates", "conflicts")
    assert sum(some(found["join"], parts).values()) == len(both[1])


def counted(join):
    return {key: cells_of(own.labels, own.matrix()) for (key,), own in join.tally().items()}


def add(join, side, rows):
    if side:
        join.add_labels(rows.id, rows.y_true, rows.t)
    else:
        join.add_predictions(rows.id, rows.y_pred, t=rows.t, keys=rows[["model"]])


@settings(max_examples=settings().max_examples // 2)
@given(sides.map(with_models), st.integers(0, 9))
def test_models_and_labels_may_come_in_any_order(both, seed):
    pattern = Grouped(Confusion(), "model")
    with Join(pattern, WAIT, model="model", unlabelled_as=0, grace=math.inf) as join:
        for side, rows in arrivals(both, np.random.default_rng(seed)):
            add(join, side, rows)
        join.advance(max(side.t.max() for side in both))
    events, counts, _ = merged(*both, unlabelled_as=0)
    assert some(join.coverage(), counts) == counts
    assert counted(join) == by_model(events)


def test_a_label_outlasts_its_first_model_and_a_restart(tmp_path):
    predictions, labels = with_models(simulate(4, 300, span=20 * WAIT))
    both = predictions, labels.sort_values("t").drop_duplicates("id")
    end = max(side.t.max() for side in both)
    options = {"model": "model", "unlabelled_as": 0, "state": tmp_path / "join.db"}
    for start in range(START - 2 * WAIT, end + 1, WAIT // 2):
        with Join(Grouped(Confusion(), "model"), WAIT, **options) as join:
            for side, rows in enumerate(both):
                add(join, side, rows[rows.t.between(start, start + WAIT // 2 - 1)].sort_values("t"))
            join.advance(min(start + WAIT // 2, end))
    events, counts, _ = merged(*both, unlabelled_as=0)
    exact = ("predictions", "labelled", "expired", "pending", "matched_labels")
    assert some(join.coverage(), exact) == some(counts, exact)
    assert counted(join) == by_model(events)


def test_models_that_are_only_grouped_are_told_to_name_the_model(run, put):
    put({"id": [1, 2, 1, 2], "y_pred": 1, "model": list("aabb")}, {"id": [1, 2], "y_true": 1})
    for call in (["report"], ["watch", "--until-end", "--wait", "1h"]):
        assert "name their column with --model" in said(run(*call, *FILES, "--by", "model"))
        result = run(*call, *FILES, "--model", "model", "--format", "json")
        assert cells_by(json.loads(result.stdout), "model") == {m: {(1, 1): 2} for m in "ab"}
        assert result.stderr == ""


def test_a_prediction_that_is_only_sent_twice_is_not_taken_for_a_model(run, put):
    put({"id": [1, 1], "y_pred": 1, "t": [START, START + 1]}, {"id": [1], "y_true": 1, "t": START})
    assert run("report", *TIMED).stderr == ""


def test_the_model_is_one_of_the_groups_with_or_without_a_join(run, put, write):
    both = with_models(simulate(1, 80))
    put(*both)
    events = merged(*both)[0]
    write("joined.csv", events)
    for options in (TIMED, ["joined.csv"]):
        groups = run.json(*options, "--model", "model", "--by", "site")["groups"]
        assert {tuple(g["key"].items()): g["total"] for g in groups} == {
            (("site", site), ("model", model)): len(own)
            for (site, model), own in events.groupby(["site", "model"])
        }
    with pytest.raises(InputError, match="Give Grouped"):
        Join(Confusion(), WAIT, model="model")


@pytest.mark.parametrize("change", [["--model", "model"], ["--id", "site"]])
def test_a_state_refuses_another_key(run, put, change):
    predictions, labels = with_models(simulate(1, 20))
    put(predictions, labels.assign(site="a"))
    options = [*TIMED, "--by", "model", "--state", "join.db"]
    watched(run, *options)
    message = " ".join(run.error("watch", *options, *change, "--until-end").split())
    assert f"{change[0]} was" in message
    assert "another --state" in message
    assert "cannot change" in run.error("watch", *options, *change, "--accept-changes")


# Each pair would be taken for another if its parts were only run together.
PAIRS = [(1, 11), (11, 1), (1, 1), ("a,b", "c"), ("a", "b,c"), ("a\\", "b,c"), ("a,b\\", "c")]
PAIRS += [("a\\,b", "c"), ("é", 7)]


@pytest.mark.parametrize("route", ROUTES)
def test_an_id_of_several_columns_is_one_id(run, put, route):
    ids = pd.DataFrame([*PAIRS, (None, 1), (1, None)], columns=["user", "item"], dtype=object)
    rows = ids.assign(t=START, y_pred=range(len(ids)), y_true=range(len(ids)))
    put(rows.drop(columns="y_true"), rows[["item", "user", "t", "y_true"]][::-1])
    found = joined(run, route, id=["user", "item"])
    assert (found["events"], found["overall"]["accuracy"]) == (len(PAIRS), 1)
    assert found["skipped"] == {"missing_id": 4}


def test_the_parts_of_an_id_mean_the_same_in_any_format(run, tmp_path):
    pd.DataFrame({"user": [7.0, 8.0], "item": ["1", "1"], "y_pred": [1, 0]}).to_parquet("p.parquet")
    labels = [{"user": "8", "item": 1, "y_true": 0}, {"user": 7, "item": 1.0, "y_true": 1}]
    (tmp_path / "l.jsonl").write_text("".join(json.dumps(row) + "\n" for row in labels))
    options = ["p.parquet", "--truth-from", "l.jsonl", "--id", "user"]
    found = run.json(*options, "--id", "item")
    assert (found["events"], found["overall"]["accuracy"]) == (2, 1)
    assert "no column 'shop' for --id" in run.error("report", *options, "--id", "shop")


def test_the_library_takes_a_tuple_for_an_id_of_several_columns():
    truths = list(range(len(PAIRS)))
    with Join(Confusion(), WAIT) as join:
        join.add_predictions([*PAIRS, (None, 1)], [*truths, 0], t=START)
        join.add_labels(PAIRS[:0:-1], truths[:0:-1], t=START)
        join.add_label(("1", 11.0), 0, t=START)
    assert (join.tally().total, join.tally().accuracy()) == (len(PAIRS), 1)
    assert join.coverage()["missing_id"] == 1


def test_a_saved_monitor_keeps_its_key(run, put):
    both = with_models(simulate(2, 40))
    put(*(side.assign(shop=1) for side in both))
    settings = {"truth_from": "l.csv", "id": ["shop", "id"], "time": "t", "wait": WAIT}
    monitor = Monitor(**settings, model="model").read("p.csv")
    monitor.save("join.tally")
    found, counts = run.json("join.tally", "join.tally"), merged(*both)[1]
    for name in ("labelled", "matched_labels", "unmatched"):
        assert found["join"][name] == 2 * counts[name] > 0
    assert (monitor + monitor).report().to_dict()["join"] == found["join"]
