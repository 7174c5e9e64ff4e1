"""Each metric's alert follows that metric: against a plain loop, and against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from .streams import checked, each_event, plain, recall_trials, stream, turns

TRIALS = {
    "precision": lambda y, p: y if p else None,
    "recall": lambda y, p: p if y else None,
    "f1": lambda y, p: y and p if y or p else None,
    "accuracy": lambda y, p: y == p,
    "specificity": lambda y, p: None if y else not p,
}


def oracle(metric, y_true, y_pred, average, w=None):
    if metric == "accuracy":
        return metrics.accuracy_score(y_true, y_pred, sample_weight=w)
    if metric == "specificity":
        cells = metrics.multilabel_confusion_matrix(y_true, y_pred, sample_weight=w)
        each = cells[:, 0, 0] / cells[:, 0].sum(axis=1)
        return each[1] if average == "binary" else each.mean()
    return getattr(metrics, f"{metric}_score")(y_true, y_pred, average=average, sample_weight=w)


@pytest.mark.parametrize("metric", TRIALS)
def test_it_fires_and_resolves_where_a_plain_loop_does(metric, report, parquet):
    rng = np.random.default_rng(0)
    y_true = rng.integers(0, 2, 1100)
    y_pred = y_true ^ (rng.random(1100) < np.repeat([0.03, 0.7, 0.03, 0.7], [200, 200, 500, 200]))
    hits = map(TRIALS[metric], y_true, y_pred)
    trials = [(row, hit) for row, hit in enumerate(hits, 1) if hit is not None]
    expected = plain(trials, 0.75 / 1.25 if metric == "f1" else 0.75)
    assert np.digitize(expected, [200, 400, 900]).tolist() == [1, 2, 3]
    rule = f"{metric}<0.75"
    assert turns(checked(y_true, y_pred, 1, rule).firings) == expected
    assert turns(report(parquet(y_true, y_pred), rule=rule)["alerts"]) == expected


@given(st.integers(0, 999), st.integers(1, 6), st.sampled_from([37, 500, 4096]))
def test_each_group_turns_as_it_would_alone(seed, groups, chunk):
    y_true, y_pred = stream(seed, *[(400, 0.2), (600, 1)] * 2, positives=0.7)
    by = np.random.default_rng(seed + 1).integers(0, groups, len(y_true))
    firings = each_event(y_true, y_pred, by=by, rate=0.01, chunk=chunk).firings
    assert [f.event for f in firings] == sorted(f.event for f in firings)
    for key, among in [(None, True), *(((g,), by == g) for g in range(groups))]:
        assert turns(firings, key) == plain(recall_trials(y_true, y_pred, among), 0.75, 0.005)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("average", ["binary", "macro"])
@pytest.mark.parametrize("metric", TRIALS)
def test_it_fires_just_above_the_true_value_and_not_just_below(metric, average, weighted):
    rng, size = np.random.default_rng(0), 60_000
    shares = [0.8, 0.2] if average == "binary" else [0.7, 0.2, 0.07, 0.03]
    y_true = rng.choice(len(shares), size, p=shares)
    right = rng.random(size) < 0.85 - 0.15 * y_true
    y_pred = np.where(right, y_true, rng.integers(0, len(shares), size))
    w = rng.random(size) * (2 - right) if weighted else None
    value = oracle(metric, y_true, y_pred, average, w)
    for floor, fires in [(value + 0.04, True), (value - 0.02, False)]:
        rule = f"{metric}<{floor:.6f}"
        assert bool(each_event(y_true, y_pred, rule, w).fired) == fires
        assert bool(checked(y_true, y_pred, 5000, rule, w).firings) == fires
    [firing] = checked(y_true, y_pred, size, f"{metric}<{value + 0.04:.6f}", w).firings
    assert firing.value == pytest.approx(value, abs=1e-9)


def test_the_value_is_the_metric_since_the_fall():
    y_pred = np.array([1] * 5000 + [0, 0, 1, 0] * 50)
    [firing] = each_event(np.ones_like(y_pred), y_pred, chunk=5010).firings
    assert firing.value == pytest.approx(y_pred[5000 : firing.event].mean())


@pytest.mark.parametrize("metric", ["precision", "recall", "f1"])
def test_classes_that_have_yet_to_show_do_not_fire_a_macro_alert(metric):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        y_true = rng.integers(0, 300, 2000)
        y_pred = np.where(rng.random(2000) < 0.8, y_true, rng.integers(0, 300, 2000))
        assert checked(y_true, y_pred, 100, f"{metric}<0.75").firings == []


def test_a_class_that_is_never_predicted_counts_as_zero():
    y_true = np.arange(3000) % 4
    y_pred = np.minimum(y_true, 2)
    [firing] = checked(y_true, y_pred, 3000, "precision<0.75").firings
    assert firing.value == pytest.approx((1 + 1 + 0.5 + 0) / 4)
