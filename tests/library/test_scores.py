"""Scores and ClassScores against scikit-learn."""

import math

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from streamtally import ClassScores, InputError, MergeError, Monitor, Scores

from .checks import assert_close, quietly, refused

weights = st.just(1.0) | st.floats(0.01, 100)
# Each of these has a bin to itself, so binning loses nothing and the results must be exact.
on_edges = st.integers(0, 1000).map(lambda i: i / 1000) | st.sampled_from([0.0, 0.5, 1.0])


@st.composite
def logs(draw, scores):
    """Columns of truth, score and weight, with both classes."""
    rows = draw(st.lists(st.tuples(st.integers(0, 1), scores, weights), max_size=30))
    rows += [(label, draw(scores), 1.0) for label in (0, 1)]
    return [np.array(column) for column in zip(*rows, strict=True)]


def counted(y, score, w=None, **settings):
    sc = Scores(**settings)
    sc.update_many(y, score, w=w)
    return sc


@given(log=logs(on_edges))
def test_ranking_metrics_and_curves(log):
    (y, score, w), sc = log, counted(*log)
    assert_close(quietly(sc.roc_auc), sk.roc_auc_score(y, score, sample_weight=w))
    assert_close(sc.average_precision(), sk.average_precision_score(y, score, sample_weight=w))
    assert_close(sc.roc_curve(), sk.roc_curve(y, score, sample_weight=w, drop_intermediate=False))
    want = sk.precision_recall_curve(y, score, sample_weight=w)
    for ours, theirs in zip(sc.pr_curve(), want, strict=True):
        assert_close(ours, theirs)


@given(log=logs(st.floats(0, 1)))
def test_losses_are_exact_for_any_probability(log):
    (y, score, w), sc = log, counted(*log)
    assert_close(sc.log_loss(), sk.log_loss(y, score, sample_weight=w))
    assert_close(sc.brier(), sk.brier_score_loss(y, score, sample_weight=w))


@pytest.mark.parametrize(
    ("scale", "scores"),
    [
        ("probability", st.floats(0, 1) | st.floats(0.5, 0.502)),
        ("real", st.floats(-1e6, 1e6) | st.floats(-1.02, -1)),
    ],
    ids=["probability", "real"],
)
@given(data=st.data())
def test_the_bounds_hold_the_exact_auc(scale, scores, data):
    y, score, w = data.draw(logs(scores))
    sc = counted(y, score, w, scale=scale)
    low, high = sc.roc_auc_bounds()
    assert low - 1e-9 <= sk.roc_auc_score(y, score, sample_weight=w) <= high + 1e-9
    assert_close(quietly(sc.roc_auc), (low + high) / 2)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@given(log=logs(on_edges | st.floats(0, 1)), data=st.data())
def test_at_an_edge_is_the_confusion_of_score_at_least_threshold(dtype, log, data):
    y, score, w = log[0], log[1].astype(dtype), log[2]
    threshold = round(data.draw(st.sampled_from(log[1].tolist())), 3)
    single = Scores()
    for row in zip(y, score, w, strict=True):
        single.update(*row)
    want = sk.confusion_matrix(y, score >= threshold, sample_weight=w, labels=[0, 1])
    for sc in (single, counted(y, score, w)):
        assert_close(sc.at(threshold).matrix([0, 1]), want)


def test_a_threshold_is_rounded_and_then_takes_the_next_edge_up():
    sc = counted([1, 1, 1], [0.3, 0.3005, 0.301])
    assert [sc.at(x).counts(1).tp for x in (0.3, 0.1 + 0.2, 0.3001)] == [3, 3, 1]


@given(log=logs(on_edges), beta=st.sampled_from([0.5, 1, 2]), floor=st.floats(0.05, 0.95))
def test_thresholds_are_the_best_of_a_search(log, beta, floor):
    (y, score, w), sc = log, counted(*log)

    def rates(threshold):
        said, positive = score >= threshold, y == 1
        tp, alarms, cases = w[said & positive].sum(), w[said].sum(), w[positive].sum()
        return tp / alarms, tp / cases, (1 + beta**2) * tp / (beta**2 * cases + alarms)

    precision, recall, f = np.transpose([rates(threshold) for threshold in score])
    assert_close(rates(sc.best_threshold(beta))[2], f.max())
    assert_close(rates(sc.threshold_for(recall=floor))[0], precision[recall >= floor].max())
    found = sc.threshold_for(precision=floor)
    if (precision >= floor).any():
        assert_close(rates(found)[1], recall[precision >= floor].max())
    else:
        assert math.isnan(found)


def test_auc_is_nan_with_one_class_and_warns_when_ties_blur_it():
    assert math.isnan(Scores().roc_auc()) and math.isnan(counted([1, 1], [0.2, 0.9]).roc_auc())
    with pytest.warns(Warning, match="tie"):
        assert counted([0, 1], [0.5, 0.5]).roc_auc() == 0.5


@pytest.mark.parametrize(
    ("score", "message"), [(1.01, "real"), (-3.0, "real"), (math.nan, None), (None, None)]
)
def test_a_bad_score_changes_nothing(score, message):
    sc = counted([1, 0], [1.00001, -0.00001])
    assert sc.brier() == 0
    with refused(sc, match=message):
        sc.update(1, score)
    with refused(sc, match=message):
        sc.update_many([1, 1], [0.5, score])


def test_real_scores_have_no_losses_and_do_not_merge_with_probabilities():
    real, probabilities = counted([0, 1], [-2.0, 3.0], scale="real"), counted([0, 1], [0.1, 0.9])
    for read in (real.log_loss, real.brier, real.calibration_error):
        with pytest.raises(InputError):
            read()
    with refused(real, probabilities, error=MergeError):
        real.merge(probabilities)


def test_pos_label_names_the_class_that_the_score_is_for():
    assert counted(["ham", "spam"], [0.1, 0.9], pos_label="spam").roc_auc() == 1
    assert counted([0, 1], [0.1, 0.9], pos_label=0).roc_auc() == 0


@pytest.mark.parametrize("average", ["macro", "weighted", None])
def test_class_scores(average):
    rng, names = np.random.default_rng(0), np.array(["owl", "cat", "dog"])
    truth, w = np.eye(3)[rng.choice(3, size=500, p=[0.6, 0.3, 0.1])], rng.random(500)
    score = np.round(0.3 * truth + 0.7 * rng.random((500, 3)), 3)
    cs = ClassScores(names.tolist())
    cs.update_many(names[truth.argmax(axis=1)], score, w=w)
    options = {"average": average, "sample_weight": w}
    assert_close(cs.roc_auc(average=average), sk.roc_auc_score(truth, score, **options))
    want = sk.average_precision_score(truth, score, **options)
    assert_close(cs.average_precision(average=average), want)
    assert_close(cs["cat"].roc_auc(), sk.roc_auc_score(truth[:, 1], score[:, 1], sample_weight=w))


def test_a_macro_auc_leaves_out_a_class_that_never_came():
    cs = ClassScores([0, 1, 2])
    cs.update_many([0, 1], [[0.8, 0.1, 0.1], [0.2, 0.7, 0.1]])
    assert cs.roc_auc(average="macro") == 1


def test_the_auc_of_real_logs(real_logs):
    for name, auc in [("census_ma_employment", 0.904035), ("imdb", 0.958049)]:
        log = pyarrow.parquet.read_table(real_logs / f"{name}.parquet")
        assert counted(log["y_true"], log["score"]).roc_auc() == pytest.approx(auc, abs=1e-4)


@pytest.mark.parametrize(
    "names", [("proba_cat", "proba_dog"), ("P(Cat)", "P(Dog)"), ("cat_score", "dog_score")]
)
def test_class_scores_go_by_the_label_in_each_name(names):
    frame = pd.DataFrame([[0.8, 0.2], [0.1, 0.9]], columns=names)
    whole, by_row = ClassScores(["dog", "cat"]), ClassScores(["dog", "cat"])
    whole.update_many(["cat", "dog"], frame)
    for label, (_, row) in zip(["cat", "dog"], frame.iterrows(), strict=True):
        by_row.update(label, row)
    assert whole.roc_auc() == by_row.roc_auc() == 1


def test_names_that_go_against_their_place_are_refused():
    frame = pd.DataFrame([[0.8, 0.2]], columns=["proba_cat", "other"])
    with pytest.raises(InputError, match="only partly match"):
        ClassScores(["dog", "cat"]).update_many(["cat"], frame)


@pytest.mark.parametrize("row", [list, tuple, np.array])
def test_rows_of_one_score_are_a_column(row):
    scores = Scores()
    scores.update_many([1, 0], [row([0.9]), row([0.2])])
    assert scores.roc_auc() == 1


@pytest.mark.parametrize("table", [list, np.array, pd.DataFrame])
def test_both_columns_of_predict_proba_get_advice(table):
    with pytest.raises(InputError, match=r"\[:, 1\]"):
        Scores().update_many([1, 0], table([[0.1, 0.9], [0.8, 0.2]]))


@pytest.mark.parametrize("scale", ["probability", "real"])
def test_bfloat16_is_flagged_as_in_torch(scale):
    torch = pytest.importorskip("torch")
    values = (torch.arange(1, 100) / 100).bfloat16()
    whole, singly, classes = (
        Scores(scale=scale),
        Scores(scale=scale),
        ClassScores([0, 1], scale=scale),
    )
    whole.update_many([1] * 99, values)
    classes.update_many([1] * 99, torch.stack([1 - values, values], dim=1))
    for value in values:
        singly.update(1, value)
    monitor = Monitor(threshold=0.7, scale=scale)
    monitor.update_many({"y_true": [1] * 99, "score": values})
    monitor.update({"y_true": 1, "score": values[69]})
    assert monitor.report().overall.recall == pytest.approx(0.31)
    for threshold in (0.1, 0.3, 0.699, 0.7, 0.701, 0.702, 0.9):
        flagged = [own.at(threshold).counts(1).tp for own in (whole, singly, classes[1])]
        assert flagged == [int((values >= threshold).sum())] * 3
