"""`report`, `metrics`, `to_frame` and the notebook display, on every kind of tally."""

import base64
import math
import pickle
import posixpath
import re
import sys

import numpy as np
import pytest
from sklearn import metrics as sk

from streamtally import (
    ClassScores,
    Confusion,
    Decay,
    Grouped,
    InputError,
    Last,
    MultiLabel,
    Scores,
    Sliding,
    Tumbling,
)

from .checks import assert_same
from .kinds import KINDS
from .streams import T0, stream

WINDOWS = [None, Last(50), Sliding("1m"), Tumbling("30s"), Decay("20s"), Decay(events=30)]
RATES = ("precision", "recall", "f1")
RANDOM = np.random.default_rng(0)
W = RANDOM.uniform(0.1, 3, 400)
TRUE, PRED = RANDOM.integers(0, 3, (2, 400))
SCORE = np.clip(RANDOM.normal(0.35 + 0.3 * (TRUE == 1), 0.2), 0.01, 0.99).round(2)


def counted(tally, *columns, **options):
    tally.update_many(*columns, **options)
    return tally


def sk_rates(true, pred, average, **options):
    found = sk.precision_recall_fscore_support(
        true, pred, average=average, sample_weight=W, zero_division=0, **options
    )
    return dict(zip(RATES, found, strict=False))


def assert_has(got, want):
    assert_same({name: got[name] for name in want}, want)


@pytest.mark.parametrize("events", [0, 1, 200])
@pytest.mark.parametrize("window", WINDOWS, ids=repr)
@pytest.mark.parametrize("kind", KINDS, ids=repr)
def test_every_tally_shows_itself_without_a_warning(kind, window, events):
    tally = kind.of(window, stream(events))
    saved, flat, report = tally.to_bytes(), tally.metrics(), tally.report()
    assert {type(value) for value in flat.values()} == {float}
    assert_same(flat["total"], float(tally.total))
    assert_same(report.to_dict()["total"], float(tally.total))
    assert flat.keys() >= kind.make(window).metrics().keys()
    assert str(pickle.loads(pickle.dumps(report))) == str(report)
    assert "<table>" in report._repr_html_() and "<table>" in tally._repr_html_()
    assert list(tally.to_frame().columns) == list(kind.make(window).to_frame().columns)
    assert tally.to_bytes() == saved


@pytest.mark.parametrize("kind", KINDS, ids=repr)
def test_with_no_events_every_rate_is_nan(kind):
    flat = kind.make(None).metrics()
    weights = {name for name, value in flat.items() if not math.isnan(value)}
    assert weights <= {"total", "support", "ungrouped"}


@pytest.mark.parametrize("kind", KINDS, ids=repr)
def test_rates_outlast_any_idle_time_under_decay(kind):
    tally = kind.of(Decay("20s"), stream(200))
    before = tally.metrics()
    tally.advance(T0 + 10**6)
    rates = {n: v for n, v in before.items() if not n.endswith(("total", "support", "ungrouped"))}
    assert_has(tally.metrics(), rates)
    assert tally.metrics()["total"] < 1e-100


@pytest.mark.parametrize("kind", KINDS, ids=repr)
def test_a_report_never_changes(kind):
    tally = kind.of(None, stream(50))
    report = tally.report()
    before = repr(report.to_dict())
    kind.feed(tally, stream(50, seed=1))
    for value in report.to_dict().values():
        if isinstance(value, list | dict):
            value.clear()
    assert repr(report.to_dict()) == before


def test_a_confusion_scores_its_positive_label_or_else_the_macro_average():
    many = counted(Confusion(), TRUE, PRED, w=W)
    assert_same(
        many.metrics(),
        {
            "total": W.sum(),
            "support": W.sum(),
            **sk_rates(TRUE, PRED, "macro"),
            "accuracy": sk.accuracy_score(TRUE, PRED, sample_weight=W),
            "balanced_accuracy": sk.balanced_accuracy_score(TRUE, PRED, sample_weight=W),
            "mcc": sk.matthews_corrcoef(TRUE, PRED, sample_weight=W),
            "cohen_kappa": sk.cohen_kappa_score(TRUE, PRED, sample_weight=W),
        },
    )
    want = sk_rates(TRUE == 2, PRED == 2, "binary") | {"support": W[TRUE == 2].sum()}
    assert_has(counted(Confusion(pos_label=2), TRUE, PRED, w=W).metrics(), want)
    assert_has(counted(Confusion(), TRUE == 2, PRED == 2, w=W).metrics(), want)
    frame = many.to_frame()
    cells = sk.multilabel_confusion_matrix(TRUE, PRED, sample_weight=W).reshape(3, 4)
    assert_same(frame[["tn", "fp", "fn", "tp"]].to_numpy(), cells)
    assert_has(frame.to_dict("list"), {"label": [0, 1, 2], **sk_rates(TRUE, PRED, None)})


def test_a_positive_label_of_the_wrong_type_is_named():
    cm = counted(Confusion(pos_label="1"), [1], [1])
    with pytest.raises(InputError, match="pos_label"):
        cm.metrics()
    assert "pos_label" in counted(Grouped(cm.clone(), "k"), ["a"], [1], [1])._repr_html_()


def test_scores_agree_with_scikit_learn():
    true, weighed = TRUE == 1, {"sample_weight": W}
    sc = counted(Scores(), true, SCORE, w=W)
    assert_same(
        sc.metrics(),
        {
            "total": W.sum(),
            "support": W[true].sum(),
            "roc_auc": sk.roc_auc_score(true, SCORE, **weighed),
            "average_precision": sk.average_precision_score(true, SCORE, **weighed),
            "accuracy": sk.accuracy_score(true, SCORE >= 0.5, **weighed),
            **sk_rates(true, SCORE >= 0.5, "binary"),
            "log_loss": sk.log_loss(true, SCORE, **weighed),
            "brier": sk.brier_score_loss(true, SCORE, **weighed),
            "calibration_error": sc.calibration_error(),
        },
    )
    precision, recall, thresholds = sk.precision_recall_curve(true, SCORE, **weighed)
    want = {"threshold": thresholds, "precision": precision[:-1], "recall": recall[:-1]}
    assert_has(sc.to_frame().to_dict("list"), want)
    for row in sc.to_frame()[::10].itertuples():
        assert_same([row.tp, row.fp, row.fn, row.tn], sc.at(row.threshold).counts(1))


@pytest.mark.parametrize("scale", ["probability", "real"])
def test_a_report_of_scores_has_the_rates_at_its_thresholds(scale):
    sc = counted(Scores(scale=scale), TRUE == 1, SCORE, w=W)
    whole = sc.report().to_dict()
    assert whole["best_threshold"] == sc.best_threshold()
    assert len(whole["thresholds"]) in (9, 10) and "(best f1)" in str(sc.report())
    assert ("f1" in whole) == ("log_loss" in whole) == (scale == "probability")
    for row in whole["thresholds"]:
        flagged = np.greater_equal(SCORE, row["threshold"])
        assert_has(row, sk_rates(TRUE == 1, flagged, "binary") | {"flagged": W[flagged].sum()})


def test_tied_scores_give_no_warning():
    assert counted(Scores(), [0, 1], [0.5, 0.5]).metrics()["roc_auc"] == 0.5
    assert counted(ClassScores([0, 1]), [0, 1], [[0.5, 0.5]] * 2).metrics()["roc_auc"] == 0.5


def test_class_scores_agree_with_scikit_learn():
    scores, true = np.column_stack([SCORE[::-1], SCORE, np.roll(SCORE, 1)]), np.eye(3)[TRUE]
    cs = counted(ClassScores([0, 1, 2]), TRUE, scores, w=W)

    def want(average):
        how = {"average": average, "sample_weight": W}
        return {
            "roc_auc": sk.roc_auc_score(true, scores, **how),
            "average_precision": sk.average_precision_score(true, scores, **how),
        }

    assert_same(cs.metrics(), {"total": W.sum(), **want("macro")})
    assert_same(cs.report().to_dict()["weighted"], want("weighted"))
    assert_same(
        cs.to_frame().to_dict("list"), {"label": [0, 1, 2], "support": W @ true, **want(None)}
    )
    assert cs.report().to_dict()["classes"] == cs.to_frame().to_dict("records")


def test_multilabel_agrees_with_scikit_learn():
    true, pred = np.random.default_rng(1).random((2, 400, 4)) < 0.4
    ml = counted(MultiLabel(), true, pred, w=W)
    figures = {
        "total": W.sum(),
        "exact_match": sk.accuracy_score(true, pred, sample_weight=W),
        "hamming_loss": sk.hamming_loss(true, pred, sample_weight=W),
    }
    assert_same(ml.metrics(), figures | sk_rates(true, pred, "macro"))
    averages = {a: sk_rates(true, pred, a) for a in ("micro", "macro", "weighted", "samples")}
    assert_has(ml.report().to_dict(), figures | averages)
    assert_has(ml.to_frame().to_dict("list"), sk_rates(true, pred, None))


@pytest.mark.parametrize("window", WINDOWS, ids=repr)
@pytest.mark.parametrize("kind", [k for k in KINDS if "Grouped" in repr(k)], ids=repr)
def test_a_grouped_has_the_metrics_of_each_group_and_of_the_whole(kind, window):
    g = kind.of(window, stream(400))
    flat, whole, frame = g.metrics(), g.report().to_dict(), g.to_frame()
    assert_same(whole["overall"], g.overall().metrics())
    assert_has(flat, whole["overall"])
    assert len(frame) == len(whole["groups"]) == len(g)
    for place, ((site,), group) in enumerate(g.items()):
        want = group.metrics()
        assert_same(whole["groups"][place], {"key": {"site": site}, **want})
        assert_has(flat, {f"site.{site}/{name}": value for name, value in want.items()})
        assert_has(frame.iloc[place], want)


def test_all_groups_share_one_average():
    g = counted(Grouped(Confusion(), "k"), ["a", "a", "b"], [0, 1, 2], [1, 1, 2])
    assert g["a"].metrics()["recall"] == 1
    assert g.metrics()["k.a/recall"] == 0.5
    assert g.report().to_dict()["pos_label"] is None


def test_a_grouped_report_prints_its_overflow():
    g = Grouped(Confusion(), ["model", "year"], max_groups=2)
    g.update_many({"model": ["v1", "v2", "v3"], "year": [2024, None, 1]}, [1, 1, 1], [1, 0, 0])
    assert str(g.report()).splitlines() == [
        "Positive label: 1.",
        "model     year  precision  recall      f1  total",
        "v1        2024     1.0000  1.0000  1.0000      1",
        "v2        None          -  0.0000  0.0000      1",
        "",
        "overflow                                       1",
        "overall            1.0000  0.3333  0.5000      3",
    ]
    assert g.metrics()["ungrouped"] == 1


def test_a_frame_keeps_group_values_as_they_are():
    g = counted(Grouped(Confusion(), "total"), [2**60 + 1, None], [1, 1], [1, 0])
    assert g.to_frame()["key.total"].tolist() == [2**60 + 1, None]
    assert g.to_frame()["total"].tolist() == [1, 1]


def test_the_names_of_groups_are_distinct_and_valid_for_mlflow():
    keys = ["a b", "a/b", "a=b", "a_b", "..", "", "\n", 1, "1", 1.5, None, "None", "é" * 4000]
    keys += ["é" * 3999, "/", "50%", "😀"]
    ones = [1] * len(keys)
    flat = counted(Grouped(Confusion(), "../k"), keys, ones, ones).metrics()
    assert sum(name.endswith("/f1") for name in flat) == len(keys)
    for name in flat:
        assert re.fullmatch(r"[\w./ -]{1,250}", name)
        assert posixpath.normpath(name) == name and not name.startswith(("/", ".."))


def test_to_frame_names_pandas_if_it_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        Confusion().to_frame()


def named_tallies(names):
    ones, sets = [1] * len(names), [{name} for name in names]
    return [
        counted(Confusion(), names, names),
        counted(MultiLabel(), sets, sets),
        counted(ClassScores(names), names[:1], [{names[0]: 1.0}]),
        counted(Grouped(Scores(), "k"), names, ones, ones),
    ]


def test_the_display_stays_small_and_shows_the_largest():
    names = [f"{'x' * 200}{i}" for i in range(10_000)]
    confusion, _, _, grouped = tallies = named_tallies(names)
    confusion.update(names[7777], names[0])
    grouped.update(names[7777], 1, 0.5)
    for tally in tallies:
        page = tally._repr_html_()
        assert len(page) < 10_000 and "The 20 largest of 10,000." in page
        assert ("7777" in page) == (tally is confusion or tally is grouped)


def test_html_escapes_the_users_text():
    tag = "<i>x</i>"
    by_tag = counted(Grouped(Confusion(pos_label=tag), tag), ["a"], [tag], [tag])
    for tally in [*named_tallies([tag, "a&b"]), by_tag]:
        for page in (tally._repr_html_(), tally.report()._repr_html_()):
            assert "<i>" not in page and "&lt;i&gt;" in page


# Release 0.1.0's pickle of the report of the truth ["a", "b"] against ["a", "a"].
RELEASED_REPORT = """
gASVUwEAAAAAAACMGnN0cmVhbXRhbGx5LnRhbGxpZXMucmVwb3J0lIwGUmVwb3J0lJOUKYGUfZQojAdfbGFiZWxzlF2UKIwB
YZSMAWKUZYwHX2NvdW50c5SMFm51bXB5Ll9jb3JlLm11bHRpYXJyYXmUjAxfcmVjb25zdHJ1Y3SUk5SMBW51bXB5lIwHbmRh
cnJheZSTlEsAhZRDAWKUh5RSlChLAUsCSwWGlGgNjAVkdHlwZZSTlIwCZjiUiYiHlFKUKEsDjAE8lE5OTkr/////Sv////9L
AHSUYolDUAAAAAAAAPA/AAAAAAAA8D8AAAAAAAAAAAAAAAAAAAAAAAAAAAAA8D8AAAAAAAAAAAAAAAAAAAAAAAAAAAAA8D8A
AAAAAADwPwAAAAAAAPA/lHSUYowHX2ZhY3RvcpRHP/AAAAAAAACMCV9hY2N1cmFjeZRHP+AAAAAAAAB1Yi4=
"""


def test_a_report_pickled_by_release_0_1_0_loads():
    old = pickle.loads(base64.b64decode(RELEASED_REPORT))
    new = counted(Confusion(), ["a", "b"], ["a", "a"]).report()
    assert_same(old.to_dict(), new.to_dict())
    assert (str(old), old._repr_html_()) == (str(new), new._repr_html_())
