"""Corners where a number could go wrong unseen: full groups, faded classes, odd columns."""

import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from streamtally import (
    ClassScores,
    Confusion,
    Decay,
    Grouped,
    Last,
    MultiLabel,
    Scores,
    Sliding,
    Tumbling,
    river,
)

from .checks import cells, refused
from .streams import T0

WINDOWS = [None, Sliding(7, 1), Tumbling(3, keep=2), Decay(2), Decay(events=3), Last(5)]


def totals(grouped):
    return {key: group.total for key, group in [*grouped.items(), (None, grouped.overflow)]}


@pytest.mark.parametrize("window", WINDOWS, ids=repr)
@pytest.mark.parametrize("seed", range(12))
def test_a_batch_fills_the_slots_as_its_events_would(window, seed):
    random, n = np.random.default_rng(seed), 60
    gaps = random.exponential(1, n) * random.choice([1, 100], n, p=[0.95, 0.05])
    t = T0 + gaps.cumsum() - random.choice([0, 1, 50], n, p=[0.7, 0.1, 0.2])
    keys, w = random.integers(0, 7, n), random.choice([0, 1, 2.5], n)
    events, batch = (Grouped(Confusion(window), "user", max_groups=3) for _ in range(2))
    for key, weight, when in zip(keys, w, t, strict=True):
        events.update(key, 1, 1, weight, when)
    batch.update_many(keys, [1] * n, [1] * n, w, t)
    assert totals(batch) == pytest.approx(totals(events), rel=1e-9)
    assert batch.too_old == events.too_old


@pytest.mark.parametrize("idle", [{"w": [1, 0, 1], "t": T0}, {"t": [T0, T0 - 600, T0]}])
def test_a_row_that_counts_for_nothing_takes_no_slot(idle):
    g = Grouped(Confusion(Sliding(60)), "user", max_groups=2)
    g.update_many(["a", "idle", "b"], [1] * 3, [1] * 3, **idle)
    assert totals(g) == {("a",): 1, ("b",): 1, None: 0}


@pytest.mark.parametrize("merged", [False, True])
def test_groups_that_faded_in_an_idle_time_give_up_their_slots(merged):
    g = Grouped(Confusion(Decay(60)), "user", max_groups=2)
    g.update_many(["a", "b", "c"], [1] * 3, [1] * 3, t=T0)
    later = g.clone() if merged else g
    later.update("new", 1, 1, t=T0 + 6000)
    if merged:
        g.merge(later)
    assert totals(g) == totals(g.snapshot()) == pytest.approx({("new",): 1, None: 0}, abs=0)


def test_a_class_of_a_faded_group_is_not_in_the_overall_average():
    g = Grouped(Confusion(Decay(60)), "model")
    g.update("old", "cat", "dog", t=T0)
    g.update("new", "fox", "fox", t=T0 + 6000)
    assert (g.overall().labels, g.overall().f1(average="macro")) == (["fox"], 1)
    assert g.snapshot().keys() == g.keys() == [("new",)]


@pytest.mark.parametrize("window", WINDOWS, ids=repr)
@pytest.mark.parametrize("grouped", [False, True])
def test_a_bad_last_row_of_a_long_batch_changes_nothing(window, grouped):
    tally, n = Confusion(window), 140_000
    tally = Grouped(tally, "user", max_groups=2) if grouped else tally
    tally.update(*[0] * grouped, 0, 1, t=T0)
    y = np.arange(n) % 5
    with refused(tally, match="row 139999"):
        tally.update_many(*[y] * grouped, y, np.append(y[1:], 0.5), t=T0 + np.arange(n) / 1000)


EDGE = np.float32(0.7)  # just under 0.7 once it is widened


@pytest.mark.parametrize(
    "scores", [[EDGE, 0.1], [np.array(EDGE), 0], pa.array([0.7, 0.1], pa.float32())]
)
def test_a_float32_meets_the_edge_among_other_numbers(scores):
    sc = Scores()
    sc.update_many([1, 0], list(scores))
    sc.update(1, scores[0])
    assert cells(sc.at(0.7)) == {(1, 1): 2, (0, 0): 1}


@pytest.mark.parametrize(
    "scores",
    [
        [{"a": EDGE}],
        [[EDGE, 0.3]],
        pa.array([[0.7, 0.3]], pa.list_(pa.float32())),
        pl.Series([[0.7, 0.3]], dtype=pl.Array(pl.Float32, 2)),
        pl.DataFrame({"b": [0.3], "a": [0.7]}).cast(pl.Float32).to_struct(),
        pl.DataFrame({"b": [0.3], "a": np.array([EDGE])}),
        pd.DataFrame({"b": [0.3], "a": [0.7]}, dtype="Float32"),
        np.array([(0.3, 0.7)], [("b", "f8"), ("a", "f4")]),
        [pd.Series({"b": 0.3, "a": 0.7}, dtype="float32")],
    ],
    ids=type,
)
def test_class_scores_keep_their_names_and_their_precision(scores):
    cs = ClassScores(["a", "b"])
    cs.update_many(["a"], scores)
    assert (cells(cs["a"].at(0.7)), cells(cs["b"].at(0.7))) == ({(1, 1): 1}, {(0, 0): 1})


@pytest.mark.parametrize("names", [[True, False], [1.0, 0.0], ["1", "0"]], ids=str)
def test_score_columns_go_by_any_spelling_of_their_labels(names):
    cs = ClassScores([0, 1])
    cs.update_many([1, 0], pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=names))
    assert cs.roc_auc() == 1


@pytest.mark.parametrize(
    "scores", [pd.DataFrame({"dog": [0.9], "bird": [0.1]}), pd.Categorical([0.5])], ids=type
)
def test_score_columns_that_cannot_be_placed_are_refused(scores):
    cs = ClassScores(["cat", "dog"])
    with refused(cs):
        cs.update_many(["dog"], scores)


def test_a_frame_without_the_positive_class_is_not_read_as_its_scores():
    metric = river.ROCAUC()
    metric.update_many([True, False], pd.DataFrame({False: [1.0, 1.0]}))
    assert cells(metric.scores.at(0.5)) == {(1, 0): 1, (0, 0): 1}
    metric = river.ROCAUC(pos_val="fraud")
    with refused(metric.scores, match="pos_val"):
        metric.update_many(["fine"], pd.DataFrame({"fine": [1.0]}))
    metric.update_many(["fine", "fraud"], pa.table({"fine": [0.9, 0.2], "fraud": [0.1, 0.8]}))
    assert metric.get() == 1


@pytest.mark.parametrize(
    ("truth", "guess"),
    [([[], [1], [0, 1]], [[], [1], [0, 1]]), ([[1]], [[]]), ([{1}, [0, 1]], [{1}, [1]])],
)
def test_ragged_lists_of_integers_are_not_read_as_indicators(truth, guess):
    ml = MultiLabel()
    with refused(ml, match="as sets"):
        ml.update_many(truth, guess)


@pytest.mark.parametrize(
    "guess",
    [pd.Series({"war": 0, "art": 1}), np.array([1, 0]), sparse.csr_array([[1, 0]]), {"art"}],
    ids=type,
)
def test_a_row_of_a_dataframe_keeps_its_labels(guess):
    ml = MultiLabel()
    ml.update(pd.Series({"art": 1, "war": 0}), guess)
    assert (ml.labels, ml.exact_match()) == (["art", "war"], 1)


@pytest.mark.parametrize("seed", range(10))
def test_a_label_that_every_event_has_has_no_specificity(seed):
    random, ml = np.random.default_rng(seed), MultiLabel()
    truth, guess = random.integers(0, 2, (2, 50, 4))
    truth[:, 0] = 1
    ml.update_many(truth, guess, w=random.random(50))
    assert math.isnan(ml.specificity(pos_label=0))


def chunked_dictionary(values, kind):
    parts = (pa.array([value], pa.float64()).cast(kind) for value in values)
    return pa.chunked_array([pa.DictionaryArray.from_arrays([0], part) for part in parts])


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([2, 1], dtype=pl.Int128),
        pa.array([Decimal(2), Decimal(1)]),
        chunked_dictionary([2, 1], pa.float16()),
    ],
    ids=["int128", "decimal", "half floats"],
)
def test_rare_number_types_serve_in_every_role(column):
    g = Grouped(Confusion(Sliding(60)), "key")
    g.update_many(column, column, column, w=column, t=column)
    assert (cells(g[1]), cells(g[2])) == ({(1, 1): 1}, {(2, 2): 2})
    assert [start.timestamp() for start, _ in g.history()] == [1, 2]


def test_a_null_in_a_chunked_dictionary_is_a_missing_key():
    g = Grouped(Confusion(), "key")
    g.update_many(chunked_dictionary([1, None], pa.int64()), [1, 1], [1, 1])
    assert g.keys() == [(1,), (None,)]


@pytest.mark.parametrize(
    "column",
    [
        pd.period_range("2024-01", periods=2, freq="M"),
        np.array([1, 2], "m8[ns]"),
        pl.Series([1, 2]).cast(pl.Time),
        [Decimal("sNaN")] * 2,
    ],
    ids=["periods", "durations", "times of day", "nan"],
)
@pytest.mark.parametrize("role", ["y_true", "w", "t"])
def test_columns_that_only_look_like_numbers_are_refused(column, role):
    cm = Confusion(Sliding(60))
    with refused(cm):
        cm.update_many(**{"y_true": [1, 1], "y_pred": [1, 1], role: column})


def test_one_event_may_come_as_a_table_of_one_row():
    cs, ml = ClassScores(["a", "b"]), MultiLabel()
    cs.update("a", np.array([[0.8, 0.2]]))
    cs.update("b", pd.DataFrame({"b": [0.9], "a": [0.1]}))
    ml.update(pd.DataFrame({"art": [1], "war": [0]}), np.array([[1, 0]]))
    assert (cs.roc_auc(), ml.labels, ml.exact_match()) == (1, ["art", "war"], 1)


def test_beta_may_be_a_float32():
    cm = Confusion()
    cm.update_many([1, 1], [1, 0])
    assert cm.fbeta(np.float32(2)) == pytest.approx(5 / 9)
