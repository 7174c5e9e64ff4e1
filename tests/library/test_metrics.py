"""Every read of Confusion against scikit-learn."""

import math
from fractions import Fraction

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as sk

from streamtally import Confusion, InputError

from .checks import assert_close, assert_same, quietly, refused

NAN = math.nan
RATES = ["precision", "recall", "f1", "jaccard", "specificity"]
AVERAGES = ["micro", "macro", "weighted", None]
LABEL_SETS = [[0, 1], [-1, 1], [0, 1, 2], [-7, 3, 40, 1000, 2**40], ["b", "a", "B", "é"]]


class Log:
    """Weighted rows, counted by a Confusion and kept for scikit-learn."""

    def __init__(self, rows, classes):
        self.rows, self.classes, self.cm = rows, classes, Confusion()
        for row in rows:
            self.cm.update(*row)
        # scikit-learn would take labels from the rows of weight 0.
        self.true, self.pred, self.w = zip(*(row for row in rows if row[2]), strict=True)
        self.labels = sorted({*self.true, *self.pred})

    def __repr__(self):
        return f"Log({self.rows}, {self.classes})"

    def sklearn(self, function, **options):
        return quietly(function, self.true, self.pred, sample_weight=self.w, **options)

    def against_rest(self, label):
        """(tp, fp, fn, tn), each a plain sum."""
        return tuple(
            math.fsum(w for t, p, w in self.rows if (t == label, p == label) == cell)
            for cell in [(True, True), (False, True), (True, False), (False, False)]
        )


@st.composite
def logs(draw, label_sets=LABEL_SETS):
    classes = draw(st.sampled_from(label_sets))
    label = st.sampled_from(classes)
    weight = draw(st.sampled_from([st.just(1.0), st.just(0.0) | st.floats(0.01, 100)]))
    rows = draw(st.lists(st.tuples(label, label, weight), min_size=1, max_size=25))
    assume(any(w for _, _, w in rows))
    return Log(rows, classes)


def some_labels(data, log):
    """None, or classes in any order, of which some may never have come."""
    return data.draw(st.none() | st.lists(st.sampled_from(log.classes), min_size=1, unique=True))


def rates(cm, beta, **options):
    return [cm.precision(**options), cm.recall(**options), cm.fbeta(beta, **options)]


def sklearn_rates(log, beta, **options):
    return log.sklearn(sk.precision_recall_fscore_support, beta=beta, **options)[:3]


betas = st.sampled_from([0.5, 1.0, 2.0]) | st.floats(0.01, 100)


@pytest.mark.parametrize("average", AVERAGES)
@pytest.mark.parametrize("zero_division", [0, 1, NAN])
@given(log=logs(), beta=betas, data=st.data())
def test_rates_with_an_explicit_zero_division(average, zero_division, log, beta, data):
    options = {"average": average, "zero_division": zero_division, "labels": some_labels(data, log)}
    assert_close(rates(log.cm, beta, **options), sklearn_rates(log, beta, **options))
    assert_close(log.cm.f1(**options), log.sklearn(sk.f1_score, **options))


@pytest.mark.parametrize("average", AVERAGES)
@given(log=logs(), beta=betas)
def test_undefined_is_nan_alone_and_zero_within_an_average(average, log, beta):
    undefined = 0 if average in ("macro", "weighted") else NAN
    want = sklearn_rates(log, beta, average=average, zero_division=undefined)
    assert_close(rates(log.cm, beta, average=average), want)


@pytest.mark.parametrize("average", AVERAGES)
@given(log=logs(), zero_division=st.sampled_from([0, 1]), data=st.data())
def test_jaccard(average, log, zero_division, data):
    labels = some_labels(data, log)
    options = {"average": average, "zero_division": zero_division, "labels": labels}
    assert_close(log.cm.jaccard(**options), log.sklearn(sk.jaccard_score, **options))


@given(log=logs(label_sets=LABEL_SETS[:2]), beta=betas)
def test_binary_scores_label_one_by_default(log, beta):
    want = sklearn_rates(log, beta, average="binary", zero_division=NAN)
    assert_close(rates(log.cm, beta), want)
    assert_close(log.cm.f1(), log.sklearn(sk.f1_score, zero_division=NAN))


@given(log=logs(), beta=betas, data=st.data())
def test_one_class_against_the_rest(log, beta, data):
    label = data.draw(st.sampled_from(log.classes))
    want = sklearn_rates(log, beta, labels=[label], average="micro", zero_division=NAN)
    assert_close(rates(log.cm, beta, pos_label=label), want)

    own = Confusion(pos_label=label)
    own.update_many(log.true, log.pred, w=log.w)
    assert_close(rates(own, beta), want)

    counts = log.cm.counts(label)
    assert_close((counts.tp, counts.fp, counts.fn, counts.tn), log.against_rest(label))
    assert counts._fields == ("tp", "fp", "fn", "tn")


@given(log=logs())
def test_specificity_is_the_recall_of_the_rest(log):
    tp, fp, fn, tn = np.transpose([log.against_rest(label) for label in log.labels])
    each = [
        quietly(
            sk.recall_score,
            [t != label for t in log.true],
            [p != label for p in log.pred],
            sample_weight=log.w,
            zero_division=NAN,
        )
        for label in log.labels
    ]
    cm, filled = log.cm, np.nan_to_num(each)
    assert_close(cm.specificity(average=None), each)
    assert_close([cm.specificity(pos_label=label) for label in log.labels], each)
    assert_close(cm.specificity(average="macro"), filled.mean())
    assert_close(cm.specificity(average="weighted"), np.average(filled, weights=tp + fn))
    assert_close(cm.specificity(average="micro"), quietly(np.divide, sum(tn), sum(tn + fp)))


@given(log=logs())
def test_metrics_of_the_whole_matrix(log):
    cm, constant = log.cm, len(set(log.true)) == 1 or len(set(log.pred)) == 1
    assert_close(cm.accuracy(), log.sklearn(sk.accuracy_score))
    assert_close(cm.balanced_accuracy(), log.sklearn(sk.balanced_accuracy_score))
    assert_close(cm.mcc(), NAN if constant else log.sklearn(sk.matthews_corrcoef))
    assert_close(cm.cohen_kappa(), log.sklearn(sk.cohen_kappa_score) if cm.labels[1:] else NAN)


@given(log=logs(), data=st.data())
def test_matrix_labels_and_total(log, data):
    assert log.cm.labels == log.labels
    assert_close(log.cm.total, math.fsum(log.w))
    assert_close(log.cm.matrix(), log.sklearn(sk.confusion_matrix))
    order = data.draw(st.permutations(log.classes))
    want = log.sklearn(sk.confusion_matrix, labels=order)
    assert_close(log.cm.matrix(order), want)
    assert_close(log.cm.matrix(labels=order[:2]), want[:2, :2])


@given(log=logs())
def test_report(log):
    report = log.cm.report().to_dict()
    assert report.keys() == {"total", "accuracy", "classes", "macro", "weighted"}
    assert_close(report["total"], math.fsum(log.w))
    assert_close(report["accuracy"], log.sklearn(sk.accuracy_score))
    assert [row["label"] for row in report["classes"]] == log.labels
    fields = ["precision", "recall", "f1", "support"]
    want = log.sklearn(sk.precision_recall_fscore_support, zero_division=NAN)
    assert_close([[row[field] for row in report["classes"]] for field in fields], want)
    for average in ("macro", "weighted"):
        want = sklearn_rates(log, 1, average=average, zero_division=0)
        assert_close([report[average][field] for field in fields[:3]], want)


def test_a_report_shows_labels_as_text():
    cm = Confusion()
    cm.update_many(["<b>cat</b>", "dog\x1b[2J", "dog\x1b[2J"], ["<b>cat</b>"] * 3)
    text, html = str(cm.report()), cm.report()._repr_html_()
    assert "<b>cat</b>" in text and "0.333" in text and "\x1b" not in text
    assert "&lt;b&gt;cat" in html and "<b>cat" not in html


@pytest.mark.parametrize("average", ["binary", "micro", "macro", "weighted"])
def test_an_empty_tally_reads_nan(average):
    cm = Confusion()
    assert all(math.isnan(getattr(cm, rate)(average=average)) for rate in RATES)
    assert np.isnan([cm.accuracy(), cm.balanced_accuracy(), cm.mcc(), cm.cohen_kappa()]).all()
    assert (cm.labels, cm.total, cm.matrix().shape, cm.counts(1)) == ([], 0, (0, 0), (0, 0, 0, 0))
    assert cm.f1(average=None).shape == (0,)
    assert cm.report().to_dict()["classes"] == []


def test_a_model_that_is_always_wrong_has_an_f1_of_zero():
    cm = Confusion()
    cm.update_many([0, 1], [1, 0])
    assert (cm.f1(), cm.fbeta(2), cm.f1(average="macro"), cm.mcc()) == (0, 0, 0, -1)


@pytest.mark.parametrize(("beta", "want"), [(0, 1 / 2), (1e-200, 1 / 2), (1e200, 1 / 3)])
def test_beta_runs_from_precision_to_recall(beta, want):
    cm = Confusion()
    cm.update_many([1, 1, 1, 0], [1, 0, 0, 1])
    assert_close(cm.fbeta(beta), want)
    assert_close(cm.fbeta(beta, average=None)[1], want)
    assert_close(cm.fbeta(math.inf), 1 / 3)


@pytest.mark.parametrize("scale", [1e-100, 1e-12, 1e12, 1e100])
def test_metrics_ignore_the_scale_of_the_weights(scale):
    def read(w):
        cm = Confusion()
        cm.update_many([1, 1, 1, 0, 0, 0, 0], [1, 1, 0, 1, 0, 0, 0], w=w)
        return cm.f1(), cm.mcc(), cm.cohen_kappa(), cm.specificity(), *cm.interval("f1")

    assert_close(read(scale), read(1.0))


@pytest.mark.parametrize("heavy", [(0, 0), (1, 1)])
def test_a_heavy_cell_does_not_blur_the_light_ones(heavy):
    weights = {(0, 0): 0.7, (0, 1): 0.3, (1, 0): 0.1, (1, 1): 0.9} | {heavy: 1e15}
    cm = Confusion()
    for (true, pred), w in weights.items():
        cm.update(true, pred, w)
    tn, fp, fn, tp = map(Fraction, weights.values())
    assert_same(cm.counts(1), [float(count) for count in (tp, fp, fn, tn)])
    assert_close(cm.specificity(), float(tn / (tn + fp)))
    margins = (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)
    assert_close(cm.mcc(), (tp * tn - fp * fn) / math.sqrt(margins))
    chance = (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)
    assert_close(cm.cohen_kappa(), float(2 * (tp * tn - fp * fn) / chance))


def test_unit_counts_are_exact_up_to_two_to_the_53():
    cm = Confusion()
    cm.update(1, 1)
    for _ in range(52):
        cm += cm
        cm.update(1, 1)
    assert cm.total == cm.counts(1).tp == 2**53 - 1


@pytest.mark.parametrize("labels", [[0, 2], [0, 1, 2], [-1, 0], [-1, 0, 1], ["no", "yes"]])
@pytest.mark.parametrize("rate", RATES)
def test_binary_never_guesses_the_positive_label(labels, rate):
    cm = Confusion()
    cm.update_many(labels, labels)
    with pytest.raises(InputError, match=r"(?s)(?=.*pos_label)(?=.*average)"):
        getattr(cm, rate)()


def test_the_pos_label_of_the_call_wins():
    cm = Confusion(pos_label="cat")
    cm.update_many(["cat", "cat", "dog"], ["cat", "dog", "dog"])
    assert (cm.recall(), cm.recall(pos_label="dog")) == (0.5, 1)


@pytest.mark.parametrize(("labels", "pos_label"), [([0, 1], "1"), (["0", "1"], 1)])
def test_a_pos_label_of_the_wrong_type_raises_at_the_read(labels, pos_label):
    plain, own = Confusion(), Confusion(pos_label=pos_label)
    for cm in (plain, own):
        cm.update_many(labels, labels)
    for read in (lambda: plain.f1(pos_label=pos_label), own.f1, lambda: plain.counts(pos_label)):
        with pytest.raises(InputError):
            read()


@pytest.mark.parametrize(
    "read",
    [
        lambda cm: cm.f1(average="mean"),
        lambda cm: cm.f1(average="samples"),
        lambda cm: cm.f1(zero_division=0.5),
        lambda cm: cm.f1(pos_label=0.5),
        lambda cm: cm.f1(average="macro", labels=["0", "1"]),
        lambda cm: cm.fbeta(-1),
        lambda cm: cm.fbeta(NAN),
        lambda cm: cm.counts(None),
    ],
)
def test_a_read_that_makes_no_sense_is_refused(read):
    cm = Confusion()
    cm.update_many([0, 1], [1, 1])
    with refused(cm):
        read(cm)


def test_what_a_read_returns_is_the_callers_own():
    cm = Confusion()
    cm.update_many([0, 1], [1, 1])
    cm.matrix()[:] = 9
    cm.labels.append(7)
    cm.recall(average=None)[:] = 9
    assert_same([cm.matrix(), cm.labels], [[[0, 1], [0, 1]], [0, 1]])
    assert_same(cm.recall(average=None), [0, 1])


def test_the_census_log_whole_and_in_shards(real_logs):
    log = pyarrow.parquet.read_table(real_logs / "census_ma_employment.parquet")
    whole, shards = Confusion(), [Confusion() for _ in range(5)]
    whole.update_many(log["y_true"], log["y_pred"])
    for i, shard in enumerate(shards):
        shard.update_many(log["y_true"][i::5], log["y_pred"][i::5])
    for cm in (whole, sum(shards)):
        assert cm.counts(1) == (120069, 28776, 19130, 109702)
        assert round(cm.f1(), 6) == 0.833685


def test_the_cifar100_log(real_logs):
    log, cm = pyarrow.csv.read_csv(real_logs / "cifar100.csv.gz"), Confusion()
    cm.update_many(log["y_true"], log["y_pred"])
    assert round(cm.f1(average="macro"), 6) == 0.692608
