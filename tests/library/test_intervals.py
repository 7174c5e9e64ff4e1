"""Intervals against an independent formula, and their coverage in seeded simulations."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from streamtally import Confusion, Decay, Last, Sliding, from_bytes
from streamtally.metrics import intervals, rates

from .checks import assert_close, refused
from .streams import T0

# The cells that count as a success and as a failure, for each metric that is a proportion.
TP, FP, FN, TN = (1, 1), (0, 1), (1, 0), (0, 0)
CELLS = [TP, FP, FN, TN]
PROPORTIONS = {
    "precision": ({TP}, {FP}),
    "recall": ({TP}, {FN}),
    "specificity": ({TN}, {FP}),
    "jaccard": ({TP}, {FP, FN}),
    "accuracy": ({TP, TN}, {FP, FN}),
}
METRICS = [*PROPORTIONS, "f1"]
levels = st.sampled_from([0.5, 0.9, 0.95, 0.999])


def wilson(metric, rows, level=0.95):
    """The roots of (observed - p)^2 = z^2 p (1 - p) / n, at the effective sample size n."""
    if metric == "f1":
        return [2 * j / (1 + j) for j in wilson("jaccard", rows, level)]
    good, bad = PROPORTIONS[metric]
    w = np.array([w for *cell, w in rows if tuple(cell) in good | bad])
    if not w.sum():
        return [math.nan, math.nan]
    observed = sum(w for *cell, w in rows if tuple(cell) in good) / w.sum()
    k = stats.norm.ppf((1 + level) / 2) ** 2 * (w**2).sum() / w.sum() ** 2
    return sorted(np.roots([1 + k, -2 * observed - k, observed**2]).real)


def counted(rows, window=None):
    cm = Confusion(window=window)
    for i, row in enumerate(rows):
        cm.update(*row, t=T0 + i)
    return cm


weighted_rows = st.lists(
    st.tuples(st.integers(0, 1), st.integers(0, 1), st.floats(0.1, 10)), min_size=1, max_size=30
)


@given(hits=st.integers(0, 200), misses=st.integers(1, 200), level=levels)
def test_unit_weights_give_scipys_wilson_interval(hits, misses, level):
    cm = counted([TP] * hits + [FN] * misses + [FP] * 3)
    want = stats.binomtest(hits, hits + misses).proportion_ci(level, method="wilson")
    assert_close(cm.interval("recall", level=level), tuple(want))


@pytest.mark.parametrize("metric", METRICS)
@given(rows=weighted_rows, level=levels)
def test_weights_that_cells_share_enter_through_the_effective_sample_size(metric, rows, level):
    rows = [(*cell, w) for *_, w in rows for cell in (TP, TP, FP, FN, TN)]
    assert_close(counted(rows).interval(metric, level), wilson(metric, rows, level))


def test_a_miss_that_was_not_seen_weighs_as_its_prediction_does():
    """The hits are all but certain, so the lower end is near Poisson's score bound, z² misses."""
    low, high = counted([(*TP, 1)] * 200 + [(*TN, 100)] * 200).interval("recall")
    assert (low, high) == pytest.approx((200 / (200 + 100 * stats.norm.ppf(0.975) ** 2), 1), 0.02)


def test_a_prediction_that_was_never_made_is_no_certainty():
    low, high = counted([(*TP, 1)] * 20 + [(*FP, 100)] * 20).interval("recall")
    assert_close([low, high], wilson("recall", [(*TP, 1)] * 20))


def recounted(rows):
    """The interval of F1, from sums that no tally has made."""
    w, w2 = (
        [sum(w**k for *cell, w in rows if tuple(cell) == own) for own in CELLS] for k in (1, 2)
    )
    cells = intervals.Cells(*np.array(CELLS).T, np.array(w, float), np.array(w2, float))
    return intervals.for_class(rates.F1, cells, 1, 0.95)


@pytest.mark.parametrize(
    ("window", "share"),
    [
        (None, lambda age: 1),
        (Last(10), lambda age: age < 10),
        (Sliding(10, step=1), lambda age: age < 10),
        (Decay(4), lambda age: 2 ** (-age / 4)),
        (Decay(events=4), lambda age: 2 ** (-age / 4)),
    ],
)
@given(rows=weighted_rows)
def test_squared_weights_survive_windows_batches_snapshots_and_saving(window, share, rows):
    want = recounted([(y, p, w * share(age)) for age, (y, p, w) in enumerate(rows[::-1])])
    cm, batched = counted(rows, window), Confusion(window=window)
    batched.update_many(*zip(*rows, strict=True), t=T0 + np.arange(len(rows)))
    for same in (cm, batched, cm.snapshot(), from_bytes(cm.to_bytes()), cm.clone() + cm):
        assert_close(same.interval("f1"), want)


def test_squared_weights_follow_merge_and_revert():
    rows = [(1, 1, 2.0), (1, 1, 0.5), (1, 0, 3.0), (0, 1, 1.0), (1, 1, 7.0)]
    cm = counted(rows[:2]) + counted(rows[2:])
    assert_close(cm.interval("f1"), recounted(rows))
    cm.revert(*rows[-1])
    assert_close(cm.interval("f1"), recounted(rows[:-1]))


def test_pos_label_picks_the_class():
    cm = counted([("a", "a"), ("a", "b"), ("b", "b"), ("c", "a"), ("a", "a"), ("b", "c")])
    rows = [(*cell, 1) for cell in (TP, FN, TN, FP, TP, TN)]
    for metric in ("precision", "recall", "specificity", "f1"):
        assert_close(cm.interval(metric, pos_label="a"), wilson(metric, rows))


@pytest.mark.parametrize("average", ["binary", "micro", "macro", "weighted"])
def test_an_empty_tally_has_no_interval(average):
    assert np.isnan(Confusion().interval("f1", average=average)).all()


JOINT = np.array([[0.40, 0.05, 0.03], [0.06, 0.22, 0.04], [0.03, 0.04, 0.13]])


def true_value(metric, average):
    """The metric of the whole population JOINT."""
    tp, truth, predicted = np.diag(JOINT), JOINT.sum(axis=1), JOINT.sum(axis=0)
    top, bottom = {
        "precision": (tp, predicted),
        "recall": (tp, truth),
        "f1": (2 * tp, truth + predicted),
        "jaccard": (tp, truth + predicted - tp),
        "specificity": (1 - truth - predicted + tp, 1 - truth),
    }[metric]
    each = top / bottom
    by_average = {"binary": each[1], "macro": each.mean(), "weighted": each @ truth}
    return by_average.get(average, top.sum() / bottom.sum())


def sample(rng, n, weighted=False):
    true, pred = np.divmod(rng.choice(9, size=n, p=JOINT.ravel()), 3)
    cm = Confusion()
    cm.update_many(true, pred, w=rng.exponential(size=n) if weighted else None)
    return cm


@pytest.mark.parametrize(
    ("metric", "average", "weighted"),
    [
        ("precision", "binary", False),
        ("f1", "binary", False),
        ("f1", "binary", True),
        ("f1", "micro", True),
        ("jaccard", "micro", False),
        ("specificity", "micro", False),
        ("f1", "macro", False),
        ("f1", "macro", True),
        ("recall", "macro", False),
        ("precision", "weighted", True),
    ],
)
def test_nine_in_ten_intervals_at_level_90_hold_the_truth(metric, average, weighted):
    rng, truth, trials = np.random.default_rng(0), true_value(metric, average), 400
    options = {"average": average, "pos_label": 1 if average == "binary" else None}
    found = [sample(rng, 400, weighted).interval(metric, 0.9, **options) for _ in range(trials)]
    coverage = sum(low <= truth <= high for low, high in found) / trials
    # Three standard errors either way: an interval that is too wide fails too.
    assert abs(coverage - 0.9) <= 3 * math.sqrt(0.9 * 0.1 / trials)


@pytest.mark.parametrize("metric", ["precision", "recall", "f1"])
def test_pooling_a_large_matrix_gives_the_interval_of_drawing_every_cell(metric, monkeypatch):
    rng, cm = np.random.default_rng(0), Confusion()
    true = rng.choice(100, 40_000, p=np.arange(50, 150) / 9950)
    cm.update_many(true, np.where(rng.random(40_000) < 0.7, true, rng.integers(100, size=40_000)))
    monkeypatch.setattr("streamtally.metrics.intervals._suits_bootstrap", lambda *_: True)
    pooled = cm.interval(metric, average="macro")
    monkeypatch.setattr("streamtally.metrics.intervals._MOST_CELLS", 10**4)
    low, high = cm.interval(metric, average="macro")
    assert pooled != (low, high)
    assert pooled == pytest.approx((low, high), abs=(high - low) / 12)


def test_macro_intervals_hold_the_truth_with_many_small_classes():
    rng, classes, held = np.random.default_rng(0), 50, 0
    for _ in range(60):
        true = rng.integers(classes, size=1000)
        wrong = (true + rng.integers(1, classes, size=1000)) % classes
        cm = Confusion()
        cm.update_many(true, np.where(rng.random(1000) < 0.8, true, wrong))
        low, high = cm.interval("f1", average="macro")
        held += low <= 0.8 <= high
    assert held >= 51


@pytest.mark.parametrize("average", ["micro", "macro", "weighted"])
def test_a_few_right_answers_are_not_certainty(average):
    low, high = counted([(0, 0), (1, 1), (2, 2)] * 3).interval("f1", average=average)
    assert low < 0.95 and high == pytest.approx(1)


def test_a_macro_interval_depends_on_the_counts_alone():
    rows = [(i % 3, i * i % 7 % 3) for i in range(90)]
    want = counted(rows).interval("f1", average="macro")
    assert counted(rows).interval("f1", average="macro") == want
    assert counted(rows[::-1]).interval("f1", average="macro") == want
    low, high = counted(rows).interval("f1", 0.5, average="macro")
    assert want[0] < low < counted(rows).f1(average="macro") < high < want[1]


@pytest.mark.parametrize(
    "options",
    [{"metric": "auc"}, {"level": 95}, {"level": 0}, {"level": math.nan}, {"average": "mean"}],
    ids=str,
)
def test_an_interval_that_makes_no_sense_is_refused(options):
    cm = counted([TP, FN])
    with refused(cm):
        cm.interval(**{"metric": "f1"} | options)
