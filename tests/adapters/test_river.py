"""The drop-in metrics, in river's own machinery and against river's own numbers."""

import copy
import pickle

import pandas as pd
import pytest
from river import (
    datasets,
    evaluate,
    forest,
    linear_model,
    metrics,
    model_selection,
    naive_bayes,
    optim,
    preprocessing,
    utils,
)
from sklearn.metrics import roc_auc_score

import streamtally.river as ours
from streamtally import Confusion, InputError, Last, MergeError

NAMES = [name for name in ours.__all__ if name != "ROCAUC"]
MULTI_CLASS = [n for n in NAMES if issubclass(getattr(metrics, n), metrics.base.MultiClassMetric)]


def make(module, name, **options):
    return getattr(module, name)(**({"beta": 2} if name.endswith("FBeta") else {}), **options)


def logistic(rate=0.1):
    return preprocessing.StandardScaler() | linear_model.LogisticRegression(optim.SGD(rate))


def predictions(model, stream):
    pairs = []
    for x, y in stream:
        pairs.append((y, model.predict_one(x)))
        model.learn_one(x, y)
    return pairs


@pytest.fixture(scope="module")
def phishing():
    return predictions(logistic(), datasets.Phishing())


@pytest.fixture(scope="module")
def segments():
    pairs = predictions(naive_bayes.GaussianNB(), datasets.ImageSegments())
    assert pairs[0][1] is None
    return pairs


def assert_same_at_every_step(name, pairs):
    mine, theirs = make(ours, name), make(metrics, name)
    assert mine.get() == theirs.get() == 0.0
    for step, (y, p) in enumerate(pairs):
        for metric in (mine, theirs):
            metric.update(y, p, 1 + step % 3 / 2)
        assert mine.get() == pytest.approx(theirs.get(), abs=1e-9), step


@pytest.mark.parametrize("name", NAMES)
def test_rivers_numbers_on_phishing(name, phishing):
    assert_same_at_every_step(name, phishing)


@pytest.mark.parametrize("name", MULTI_CLASS)
def test_rivers_numbers_on_image_segments(name, segments):
    assert_same_at_every_step(name, segments)


@pytest.mark.parametrize("name", ours.__all__)
def test_they_are_rivers_kind_of_metric(name):
    mine, theirs = make(ours, name, window=Last(5)), make(metrics, name)
    for base in (metrics.base.BinaryMetric, metrics.base.MultiClassMetric):
        assert isinstance(mine, base) == isinstance(theirs, base)
    assert (mine.requires_labels, mine.bigger_is_better) == (theirs.requires_labels, True)
    assert set(theirs._get_params()) <= set(mine._get_params())
    mine.update_many([True, False], [True, False])
    assert (mine.clone().get(), mine.clone().window) == (0.0, Last(5))
    assert pickle.loads(pickle.dumps(mine)).get() == copy.deepcopy(mine).get() == 1.0


def test_progressive_validation_takes_a_list_of_them():
    def scored(module):
        metric = module.F1() + module.Accuracy() + module.ROCAUC() + metrics.LogLoss()
        assert isinstance(metric, metrics.base.Metrics)
        return evaluate.progressive_val_score(datasets.Phishing(), logistic(), metric).get()

    mine, theirs = scored(ours), scored(metrics)
    assert mine[:2] == pytest.approx(theirs[:2])
    model, truth, scores = logistic(), [], []
    for x, y in datasets.Phishing():
        truth.append(y)
        scores.append(model.predict_proba_one(x)[True])
        model.learn_one(x, y)
    assert mine[2] == pytest.approx(roc_auc_score(truth, scores), abs=1e-4)


def test_rolling_equals_rivers_and_our_own_window(segments):
    rolled = [utils.Rolling(module.MacroF1, window_size=50) for module in (ours, metrics)]
    windowed = ours.MacroF1(window=Last(50))
    for y, p in segments:
        for metric in (*rolled, windowed):
            metric.update(y, p)
        assert rolled[0].get() == pytest.approx(rolled[1].get()) == windowed.get()


def test_rolling_roc_auc_forgets():
    rolled = utils.Rolling(ours.ROCAUC, window_size=2)
    for y, p in [(True, 0.1), (False, 0.9), (True, 0.8), (False, 0.3)]:
        rolled.update(y, {True: p, False: 1 - p})
    assert rolled.get() == 1.0


def test_successive_halving_picks_the_same_model():
    def best(metric):
        models = [logistic(rate) for rate in (1e-4, 1e-3, 0.03, 0.1)]
        search = model_selection.SuccessiveHalvingClassifier(models, metric, budget=2000)
        predictions(search, datasets.Phishing())
        return models.index(search.best_model)

    assert best(ours.F1()) == best(metrics.F1())


@pytest.mark.parametrize("name", ["Accuracy", "MacroF1"])
def test_a_forest_weighs_its_trees_alike(name):
    def run(module):
        model = forest.ARFClassifier(n_models=3, metric=make(module, name), seed=1)
        return predictions(model, datasets.ImageSegments().take(400))

    assert run(ours) == run(metrics)


def test_a_positive_label_that_is_text():
    f1, auc = ours.F1(pos_val="fraud"), ours.ROCAUC(pos_val="fraud")
    for y, p in [("fraud", 0.9), ("fine", 0.2), ("fraud", 0.4)]:
        f1.update(y, "fraud" if p > 0.5 else "fine")
        auc.update(y, {"fraud": p, "fine": 1 - p})
    assert (f1.get(), auc.get()) == (pytest.approx(2 / 3), 1.0)


def test_text_labels_without_a_positive_one_are_refused_not_read_as_zero():
    f1 = ours.F1()
    f1.update("fraud", "fraud")
    with pytest.raises(InputError, match="pos_label"):
        f1.get()


def test_batches_and_merged_shards_equal_events(segments):
    whole, left, right = ours.MacroF1(), ours.MacroF1(), ours.MacroF1()
    for y, p in segments:
        whole.update(y, p)
    left.update_many(*map(list, zip(*segments[:700], strict=True)))
    right.update_many(*map(list, zip(*segments[700:], strict=True)))
    assert left.merge(right).get() == pytest.approx(whole.get())


def test_roc_auc_takes_a_frame_of_probabilities():
    auc = ours.ROCAUC()
    auc.update_many(pd.Series([True, False]), pd.DataFrame({False: [0.1, 0.8], True: [0.9, 0.2]}))
    assert auc.get() == 1.0


@pytest.mark.parametrize("other", [ours.Recall(), metrics.F1(), ours.F1(pos_val=False)], ids=repr)
def test_unlike_metrics_do_not_merge(other):
    with pytest.raises(MergeError):
        ours.F1().merge(other)


def test_metrics_share_a_confusion():
    cm = Confusion()
    precision, recall = ours.Precision(cm), ours.Recall(cm=cm)
    cm.update_many([1, 1, 0], [1, 0, 0])
    assert (precision.get(), recall.get()) == (1.0, 0.5)
    with pytest.raises(InputError, match=r"streamtally\.Confusion"):
        ours.F1(cm=metrics.ConfusionMatrix())
