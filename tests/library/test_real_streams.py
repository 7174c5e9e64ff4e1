"""Whole logs against scikit-learn: real ones, and simulated scores that defeat even bins."""

from decimal import Decimal

import numpy as np
import pyarrow.parquet
import pytest
from river import datasets
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from sklearn.linear_model import RidgeClassifier

from streamtally import ClassScores, Confusion, Decay, Grouped, MultiLabel, Scores, Sliding

from .checks import assert_close, assert_same, quietly

AUC_ERROR, AP_ERROR = 2e-5, 1e-3
floats = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def counted(y, score, **settings):
    sc = Scores(**settings)
    sc.update_many(y, score)
    return sc


def assert_ranks_like_scikit_learn(sc, y, score):
    auc, (low, high) = sk.roc_auc_score(y, score), sc.roc_auc_bounds()
    assert low - 1e-12 <= auc <= high + 1e-12
    assert abs(sc.roc_auc() - auc) <= AUC_ERROR
    assert abs(sc.average_precision() - sk.average_precision_score(y, score)) <= AP_ERROR


def read(folder, name):
    table = pyarrow.parquet.read_table(folder / f"{name}.parquet")
    return {column: table[column].to_numpy() for column in table.column_names}


@pytest.mark.parametrize("name", ["census_ma_employment", "imdb"])
def test_a_binary_log(real_logs, name):
    log = read(real_logs, name)
    y, score = log["y_true"], log["score"]
    sc = counted(y, score)
    assert_ranks_like_scikit_learn(sc, y, score)
    assert_close(sc.at(0.3).matrix(), sk.confusion_matrix(y, score >= 0.3))
    clipped = score.astype(np.float64).clip(0, 1)
    assert_close(sc.log_loss(), sk.log_loss(y, clipped))
    assert_close(sc.brier(), sk.brier_score_loss(y, clipped))


def test_cifar10(real_logs):
    log = read(real_logs, "cifar10")
    score = np.column_stack([log[f"p{label}"] for label in range(10)])
    truth, cs = np.eye(10)[log["y_true"]], ClassScores(range(10))
    cs.update_many(log["y_true"], score)
    for average in ("macro", "weighted", "micro", None):
        auc = sk.roc_auc_score(truth, score, average=average)
        precision = sk.average_precision_score(truth, score, average=average)
        assert cs.roc_auc(average) == pytest.approx(auc, abs=AUC_ERROR)
        assert cs.average_precision(average) == pytest.approx(precision, abs=AP_ERROR)


def test_census_by_year(real_logs):
    log, g = read(real_logs, "census_ma_employment"), Grouped(Confusion(), by=["year", "sex"])
    g.update_many(log, log["y_true"], log["y_pred"])
    f1 = [cm.f1() for _, cm in g.rollup("year").items()]
    assert f1 == pytest.approx([0.832853, 0.831632, 0.835181, 0.835034], abs=5e-7)
    assert g.overall().counts(1) == (120_069, 28_776, 19_130, 109_702)


CROWDS = {"near 0": (1, -9), "near 1": (1, 9), "at both ends": (5, -5)}


def simulated(crowd, dtype):
    """1% positives with an AUC of about 0.95. Only where the scores sit differs by crowd."""
    rng, (slope, offset) = np.random.default_rng(0), CROWDS[crowd]
    y = rng.random(200_000) < 0.01
    logit = slope * rng.normal(2.35 * y) + offset
    return y, (1 / (1 + np.exp(-logit))).astype(dtype)


@floats
@pytest.mark.parametrize("crowd", CROWDS)
def test_crowded_scores(crowd, dtype):
    y, score = simulated(crowd, dtype)
    assert np.median(np.minimum(score, 1 - score)) < 0.01
    assert_ranks_like_scikit_learn(counted(y, score), y, score)


@floats
def test_every_edge_parts_its_neighbours(dtype):
    """The edges are built here from their description, not taken from the library."""
    near = [
        Decimal(digits).scaleb(power) for power in range(-11, -3) for digits in range(100, 1000)
    ]
    exact = {*near, *(1 - x for x in near), *(Decimal(i) / 1000 for i in range(1001))}
    edges = np.array(sorted(map(float, exact)))
    on = edges.astype(dtype)
    score = np.sort(np.concatenate([np.nextafter(on, 0), on, np.nextafter(on, 1)]))
    sc = counted(np.ones(len(score), int), score)
    flagged = len(score) - np.searchsorted(score, on)
    # One curve holds the counts at all edges; `at` reads every cell each time, so it gets a sample.
    _, recall, thresholds = sc.pr_curve()
    assert np.isin(thresholds, edges).all()
    assert_close(recall[np.searchsorted(thresholds, edges)], flagged / len(score))
    for i in [*range(0, len(edges), 97), -2, -1]:
        assert sc.at(edges[i]).counts(1).tp == flagged[i]


def test_yeast():
    features, truths = zip(*datasets.Yeast(), strict=True)
    names = sorted(truths[0])
    x = np.array([list(row.values()) for row in features])
    y = np.array([[row[name] for name in names] for row in truths])
    p = RidgeClassifier().fit(x[:500], y[:500]).predict(x).astype(bool)
    dicts, sets, arrays = tallies = [MultiLabel() for _ in range(3)]
    for truth, guess in zip(truths, p.tolist(), strict=True):
        dicts.update(truth, dict(zip(names, guess, strict=True)))
    sets.update_many(*([set(np.array(names)[row]) for row in side] for side in (y, p)))
    arrays.update_many(y, p)
    assert dicts.labels == sets.labels == names
    for average in ("micro", "macro", "weighted", "samples", None):
        options = {"average": average, "zero_division": 0}
        want = sk.precision_recall_fscore_support(y, p, **options)[:3]
        for ml in tallies:
            assert_close([ml.precision(**options), ml.recall(**options), ml.f1(**options)], want)
            assert_close(ml.jaccard(**options), quietly(sk.jaccard_score, y, p, **options))
    for ml in tallies:
        assert_close(ml.hamming_loss(), sk.hamming_loss(y, p))
        assert_close(ml.exact_match(), sk.accuracy_score(y, p))


@pytest.mark.parametrize("n_bins", [2, 10, 25])
def test_calibration_of_simulated_scores(n_bins):
    rng = np.random.default_rng(0)
    score = rng.beta(0.5, 2, size=50_000)
    y = rng.random(len(score)) < score**1.5
    sc = counted(y, score)
    seen, said = calibration_curve(y, score, n_bins=n_bins, strategy="uniform")
    assert_close(sc.calibration_curve(n_bins), (seen, said))
    sizes = np.histogram(score, n_bins, (0, 1))[0]
    assert_close(sc.calibration_error(n_bins), np.average(abs(seen - said), weights=sizes))


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("jitter", [0, 400])
@pytest.mark.parametrize("window", [None, Sliding("1h"), Decay("1h")], ids=repr)
def test_a_long_timed_batch_equals_a_recount(window, jitter, classes):
    """Long runs of rows take loops of their own, which short streams never reach."""
    rng, rows = np.random.default_rng(0), 150_001
    y, p = rng.choice(classes, size=(2, rows), p=[0.7, 0.3] if classes == 2 else [0.6, 0.3, 0.1])
    t = 1_700_000_000 + np.linspace(0, 7200, rows) + jitter * rng.random(rows)
    w = np.ones(rows)
    if isinstance(window, Sliding):
        w = 1.0 * (t // 60 > t.max() // 60 - 60)
    elif isinstance(window, Decay):
        w = 2 ** ((t - t.max()) / 3600)
    cm, recount = Confusion(window=window), Confusion()
    cm.update_many(y, p, t=t)
    recount.update_many(y, p, w=w)
    assert_same(cm.matrix(), sk.confusion_matrix(y, p, sample_weight=w), 1e-11)
    for rate in ("precision", "recall"):  # Intervals read the squared weights.
        assert_close(cm.interval(rate, pos_label=1), recount.interval(rate, pos_label=1))


def test_long_batches_of_scores_equal_short_ones():
    rng, rows = np.random.default_rng(0), 40_000
    y, score, w = rng.integers(3, size=rows), rng.beta(0.2, 0.2, rows), rng.integers(3, size=rows)
    long, short = Scores(pos_label=2), Scores(pos_label=2)
    for sc, size in [(long, rows), (short, 1000)] * 2:
        for part in np.arange(rows).reshape(-1, size):
            sc.update_many(y[part], score[part], w=w[part])
    assert long.to_bytes() == short.to_bytes()
