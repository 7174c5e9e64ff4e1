"""The oracle is scikit-learn, read back through the text format."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from sklearn import metrics

from streamtally import (
    ClassScores,
    Confusion,
    Grouped,
    InputError,
    Monitor,
    MultiLabel,
    Scores,
    Sliding,
)
from streamtally.monitor.snapshot import Share, Snapshot
from streamtally.outputs.prometheus import render, render_status
from streamtally.prometheus import Collector
from streamtally.report import Status

RNG = np.random.default_rng(0)
TRUE, PRED, SITE = RNG.integers(0, 3, (3, 300))
SCORE, WEIGHT = RNG.random((2, 300)).round(3)
ODD = ['a"b', "c\\d", "e\nf} 1", "é", ""]


class Page:
    def __init__(self, text):
        self.text = text.decode()
        families = text_string_to_metric_families(self.text)
        self.samples = [sample for family in families for sample in family.samples]
        identities = {(s.name, *sorted(p for p in s.labels.items() if p[1])) for s in self.samples}
        assert len(identities) == len(self.samples)

    def all(self, name, /, **labels):
        wanted = {key.rstrip("_"): str(value) for key, value in labels.items()}.items()
        named = (sample for sample in self.samples if sample.name == f"streamtally_{name}")
        return [sample for sample in named if wanted <= sample.labels.items()]

    def __call__(self, name, **labels):
        (sample,) = self.all(name, **labels)
        return pytest.approx(sample.value, nan_ok=True)

    def sum(self, name, **labels):
        return sum(sample.value for sample in self.all(name, **labels))


def scrape(tally, **options):
    registry = CollectorRegistry()
    registry.register(Collector(tally, **options))
    return Page(generate_latest(registry))


def filled(tally, *columns, **options):
    tally.update_many(*columns, **options)
    return tally


def test_confusion():
    page = scrape(filled(Confusion(), TRUE, PRED, w=WEIGHT))
    weighted = {"sample_weight": WEIGHT}
    assert page("accuracy") == metrics.accuracy_score(TRUE, PRED, **weighted)
    for name in ("precision", "recall", "f1"):
        oracle = getattr(metrics, f"{name}_score")
        for average in ("macro", "weighted"):
            assert page(name, average=average) == oracle(TRUE, PRED, average=average, **weighted)
        assert page(f"class_{name}", class_=2) == oracle(TRUE, PRED, average=None, **weighted)[2]
    for label, table in enumerate(metrics.multilabel_confusion_matrix(TRUE, PRED, **weighted)):
        assert [page(n, class_=label) for n in ("tn", "fp", "fn", "tp")] == table.ravel().tolist()
    assert page.all("f1", average="binary") == []


def test_scores():
    truth = TRUE == 1
    scores = filled(Scores(), truth, SCORE)
    page = scrape(scores)
    assert page("roc_auc") == metrics.roc_auc_score(truth, SCORE)
    assert page("brier") == metrics.brier_score_loss(truth, SCORE)
    assert page("f1", average="binary") == metrics.f1_score(truth, SCORE >= 0.5)
    assert scrape(scores, threshold=0.2)("tp", class_=1) == (truth & (SCORE >= 0.2)).sum()
    real = scrape(filled(Scores(scale="real"), truth, SCORE))
    assert real.all("roc_auc") and not real.all("tp") and not real.all("log_loss")


def test_class_scores():
    table = RNG.random((300, 3)).round(3)
    page = scrape(filled(ClassScores([2, 0, 1]), TRUE, table))
    each = [metrics.roc_auc_score(c == TRUE, table[:, i]) for i, c in enumerate([2, 0, 1])]
    assert [page("class_roc_auc", class_=c) for c in (2, 0, 1)] == each
    assert (page("roc_auc"), page("weight")) == (np.mean(each), 300)


def test_multilabel():
    truth, guess = RNG.integers(0, 2, (2, 50, 4))
    page = scrape(filled(MultiLabel(), truth, guess))
    assert page("f1", average="micro") == metrics.f1_score(truth, guess, average="micro")
    assert page("hamming_loss") == metrics.hamming_loss(truth, guess)
    table = metrics.multilabel_confusion_matrix(truth, guess)[3]
    assert [page(n, class_=3) for n in ("tn", "fp", "fn", "tp")] == table.ravel().tolist()


def test_groups_have_names_of_their_own():
    page = scrape(filled(Grouped(Confusion(), "site", max_groups=2), {"site": SITE}, TRUE, PRED))
    here = SITE[0] == SITE
    expected = metrics.f1_score(TRUE[here], PRED[here], average="macro")
    assert page("group_f1", site=SITE[0], average="macro") == expected
    assert page.sum("tp") == (TRUE == PRED).sum()
    assert page.sum("group_weight") + page.sum("ungrouped_weight") == page.sum("weight") == 300


def test_undefined_is_nan_and_an_absent_positive_class_has_its_negatives():
    assert scrape(Confusion())("f1", average="macro") == math.nan
    page = scrape(filled(Confusion(), [0, 0], [0, 0]))
    assert (page("f1", average="binary"), page("tn", class_=1)) == (math.nan, 2)


def test_a_scrape_leaves_the_clock_alone():
    tally = filled(Confusion(window=Sliding("1h")), [1], [1], t=1000)
    before = tally.to_bytes()
    assert scrape(lambda: tally)("weight") == 1
    assert tally.to_bytes() == before


@pytest.mark.parametrize("most", [1, 12, 25, 60, 100])
def test_the_cap_holds_and_tells_what_it_dropped(most):
    tally = filled(Grouped(Confusion(), "site"), {"site": SITE}, TRUE, PRED)
    whole, page = scrape(tally), scrape(tally, max_series=most)
    assert len(page.samples) <= most
    assert page("dropped_series") == len(whole.samples) - len(page.samples)
    assert len(page.all("tp")) == len(page.all("fp")) == len(page.all("tn"))
    heaviest = [str(site) for site in np.argsort(-np.bincount(SITE))]
    kept = [sample.labels["site"] for sample in page.all("group_weight")]
    assert kept == heaviest[: len(kept)]


@pytest.mark.parametrize(
    ("pattern", "columns"),
    [
        (Confusion(), (SITE == 1, SITE == 1)),
        (Scores(), (TRUE == 1, SCORE)),
        (Scores(scale="real"), (TRUE == 1, SCORE)),
        (ClassScores([0, 1, 2]), (TRUE, np.tile(SCORE, (3, 1)).T)),
        (MultiLabel(), (np.eye(3)[TRUE], np.eye(3)[PRED])),
    ],
)
def test_dropped_groups_of_every_kind_are_counted(pattern, columns):
    tally = filled(Grouped(pattern, "site"), {"site": SITE}, *columns)
    assert scrape(tally, max_series=1)("dropped_series") == len(scrape(tally).samples) - 1


def odd_groups():
    tally = Grouped(Confusion(), ["class", "model.Version", "model version", "国", "__name__"])
    for value in [*ODD, None, 1, "1", '"1"']:
        for label in ODD:
            tally.update((value, 1, 2, 3, 4), label, label)
    return tally


def test_users_text_stays_text_and_distinct():
    page = scrape(odd_groups(), labels={"note": ODD[2]})
    assert {sample.labels["class"] for sample in page.all("tp", note=ODD[2])} == set(ODD)
    groups = page.all("group_weight", model_version=1, by_model_version=2, by=3, name=4)
    assert len(groups) == 9
    assert {sample.labels["by_class"] for sample in groups} > set(ODD)


@pytest.mark.parametrize(
    "options",
    [
        {"tally": Confusion},
        {"tally": 3},
        {"prefix": "my-model"},
        {"labels": {"a b": 1}},
        {"labels": {"class": 1}},
        {"max_series": 0},
        {"threshold": math.nan},
    ],
)
def test_bad_settings_are_refused(options):
    with pytest.raises(InputError):
        Collector(**{"tally": Confusion(), **options})


def test_a_registry_refuses_a_prefix_twice():
    registry = CollectorRegistry()
    registry.register(Collector(Confusion()))
    registry.register(Collector(Confusion(), prefix="other"))
    with pytest.raises(ValueError, match="Duplicated"):
        registry.register(Collector(Scores()))


def shard(*pairs):
    monitor = Monitor(by="site")
    rows = [{"y_true": y_true, "y_pred": y_pred, "site": "a"} for y_true, y_pred in pairs]
    with pytest.warns(UserWarning, match="missing_true"):
        monitor.update_many([*rows, {}])
    return monitor._shard()


def served(snapshot):
    return Page(render(snapshot.report) + render_status(snapshot.report))


def consumers():
    """Two consumers of one topic. Only the second has a text label."""
    parts = [[(1, 1), (1, 2)], [("cat", 1)]]
    whole = shard(*parts[0]).merge(shard(*parts[1]))
    shares = [Share("t", i, shard(*part), lag=5, gaps=i) for i, part in enumerate(parts)]
    return [Snapshot(whole, 0, Status(taken_at=0, saved_at=0), [share]) for share in shares]


def test_plain_sums_over_consumers_are_the_topics_counts():
    pages = [served(snapshot) for snapshot in consumers()]
    tables = metrics.multilabel_confusion_matrix(["1", "1", "cat"], ["1", "2", "1"])
    for label, table in zip(["1", "2", "cat"], tables, strict=True):
        for name, count in zip(("tn", "fp", "fn", "tp"), table.ravel(), strict=True):
            assert sum(page.sum(name, class_=label) for page in pages) == count
            assert sum(page.sum(f"group_{name}", class_=label) for page in pages) == count
    totals = {"events_total": 3, "skipped_rows_total": 2, "lag_offsets": 10, "gap_offsets_total": 1}
    assert {name: sum(page.sum(name) for page in pages) for name in totals} == totals
    assert [page("accuracy") for page in pages] == [1 / 3, 1 / 3]


def test_a_consumer_without_partitions_has_nothing_to_sum():
    page = served(Snapshot(consumers()[0].shard, shares=[]))
    assert page("accuracy") == 1 / 3
    assert [page.all(name) for name in ("tp", "weight", "events_total", "group_tp")] == [[]] * 4


def every_kind():
    patterns = [
        (Scores(), TRUE == 1, SCORE),
        (ClassScores([0, 1, 2]), TRUE, np.tile(SCORE, (3, 1)).T),
        (MultiLabel(), np.eye(3)[TRUE], np.eye(3)[PRED]),
    ]
    yield scrape(odd_groups())
    for pattern, *columns in patterns:
        yield scrape(pattern)
        yield scrape(filled(Grouped(pattern, "siteName"), {"siteName": SITE}, *columns))
    for snapshot in (consumers()[0], Snapshot(shard((1, 0)), status=Status(taken_at=0, lag=3))):
        yield served(snapshot)


def test_promtool_finds_no_fault(prometheus):
    for page in every_kind():
        checked = prometheus.check_metrics(page.text)
        assert (checked.returncode, checked.stderr) == (0, "")


def test_every_name_is_documented():
    manual = (Path(__file__).parents[2] / "docs" / "prometheus.md").read_text("utf-8")
    names = {sample.name for page in every_kind() for sample in page.samples}
    short = {re.sub("^streamtally_(group_)?", "", name) for name in names}
    assert short - set(re.findall(r"`(\w+)`", manual)) == set()
