"""The Paired tally: its figures, its intervals, and how often its verdicts are wrong."""

import math
import pickle

import numpy as np
import pytest
from library.checks import assert_same
from library.kinds import Groups, TwoModels
from library.recount import WINDOWS
from library.streams import stream
from library.test_laws import recounted, state

import streamtally
from streamtally import Confusion, Grouped, InputError, Join, Monitor, Paired
from streamtally.metrics.paired import METRICS
from streamtally.prometheus import Collector

from . import models


def of(*columns, **settings):
    ab = Paired(**settings)
    ab.update_many(*columns)
    return ab


def classes(count, size=3000):
    rng = np.random.default_rng(count)
    y = rng.integers(0, count, size)
    a, b = (np.where(rng.random(size) < p, y, rng.integers(0, count, size)) for p in (0.6, 0.7))
    return y, a, b, rng.choice([0.5, 1, 3], size)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("count", "average"), [(2, "binary"), (4, "macro")])
def test_the_difference_and_its_width_are_those_of_a_jackknife(metric, count, average):
    y, a, b, w = classes(count)
    diff, low, high = of(y, a, b, w).difference(metric, average=average)
    one, other = (models.scored(metric, y, p, w, average=average) for p in (a, b))
    assert diff == pytest.approx(other - one)

    def figure(said, weights):
        cm = Confusion()
        cm.update_many(y, said, weights)
        return cm.accuracy() if metric == "accuracy" else getattr(cm, metric)(average=average)

    variance, cell = 0, (y * count + a) * count + b
    for own in np.unique(cell):
        nudged = w.copy()
        nudged[(cell == own).argmax()] += 0.01
        slope = (figure(b, nudged) - figure(a, nudged) - diff) / 0.01
        variance += slope**2 * (w[cell == own] ** 2).sum()
    matters = a != b
    if metric == "accuracy" or (metric, average) == ("recall", "macro"):
        matters = (a == y) != (b == y)
    elif metric == "recall":
        matters &= y == 1
    width = models.half_width(variance, w[matters].sum() ** 2 / (w[matters] ** 2).sum())
    assert (diff - low, high - diff) == pytest.approx((width, width), rel=0.01)


def test_equal_models_seldom_have_a_winner_however_often_one_looks():
    runs = [models.looks(seed, 0, 1000, 100) for seed in range(60)]
    assert sum(models.first_winner(run) is not None for run in runs) <= 3
    assert sum(map(models.mcnemar_names_one, runs)) >= 12


def test_a_gain_of_two_points_is_found_early():
    found = [models.first_winner(models.looks(seed, 0.02, 1000, 100)) for seed in range(60)]
    assert {verdict for _, verdict in found} == {"better"}
    assert np.median([events for events, _ in found]) <= 16_000


def test_the_simulation_reads_what_a_tally_would():
    counts = models.looks(0, 0.02, 40_000, 1)
    ab = of(
        *(np.repeat(own, counts[0]) for own in (models.TRUTH, models.CHAMPION, models.CHALLENGER))
    )
    assert models.first_winner(counts) == (40_000, ab.verdict())
    figures = [
        f(side)
        for side in (ab.champion, ab.challenger)
        for f in (Confusion.precision, Confusion.recall)
    ]
    assert figures == pytest.approx([0.8, 0.8, 0.82, 0.82], abs=0.015)


def test_verdicts():
    y, a, b, _ = classes(2, 20_000)
    assert [of(y, a, b).verdict(), of(y, b, a).verdict()] == ["better", "worse"]
    assert of(y, a, b).verdict(margin=0.2) == "equivalent"  # though it is better, too
    assert of(y, a, b).verdict(margin=0.01) == "better"
    assert of(y, a, a).verdict(margin=0.2) == Paired().verdict() == "undecided"
    assert [of([1] * n, [0] * n, [1] * n).verdict("recall") for n in (29, 30)] == [
        "undecided",
        "better",
    ]


def test_a_figure_from_a_few_events_decides_nothing():
    # Three positives, and many disagreements that recall cannot see.
    ab = of([1] * 3 + [0] * 100, [0] * 103, [1] * 103)
    assert ab.difference("recall").diff == 1 and math.isnan(ab.difference("recall").low)
    assert math.isnan(ab.difference("precision").diff)
    # The champion's precision of 1 rests on one event.
    assert of([1] * 80 + [0] * 20, [1] + [0] * 99, [1] * 100).verdict("precision") == "undecided"


@pytest.mark.parametrize("metric", ["precision", "recall", "f1"])
def test_one_stray_prediction_decides_no_macro_average(metric):
    y, a, _, _ = classes(3, 20_000)
    both = np.append(a, y), np.append(y, a)  # Each is right where the other may not be.
    both[1][0] = 7
    ab = of(np.append(y, y), *both)
    assert ab.difference(metric, average="macro").diff < -0.2
    assert ab.verdict(metric, average="macro") == "undecided"


@pytest.mark.parametrize("model", WINDOWS, ids=repr)
def test_groups_and_sides_follow_the_window(model):
    kind, events = Groups(TwoModels()), stream(60)
    grouped = kind.feed_batch(kind.of(model.window, events[:20]), events[20:])
    grouped = pickle.loads(pickle.dumps(grouped))
    assert isinstance(grouped, Grouped)
    assert_same(state(kind, grouped), recounted(kind, model, events))
    ab, cm = TwoModels().of(model.window, events), Confusion(model.window)
    for e in events:
        cm.update(e.true, e.pred, e.w, e.t)
    assert ab.champion.window == cm.window
    assert_same([ab.champion.matrix(), ab.champion.too_old], [cm.matrix(), cm.too_old])


def test_groups_are_shown_by_their_differences():
    y, a, b, _ = classes(2)
    grouped = Grouped(Paired(), by="site")
    grouped.update_many({"site": ["x"] * len(y)}, y, b, a)
    diff = of(y, b, a).difference().diff
    assert grouped.metrics()["site.x/f1_diff"] == grouped.to_frame().f1_diff[0] == diff
    assert f"{diff:.4f}" in repr(grouped.report())
    assert grouped.plot().layout.xaxis.range is None  # It is below 0.


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ab: ab.update(1, 1, None), "y_challenger is missing"),
        (lambda ab: ab.update(1, 1, 0.3), "looks like a score"),
        (lambda ab: ab.update(1, 7, "1"), "cannot be mixed"),
        (lambda ab: ab.update_many([1], [1], [1, 0]), "y_challenger has 2"),
        (lambda ab: ab.difference("auc"), "Choose from"),
        (lambda ab: ab.difference("f1"), "average='macro'"),
        (lambda ab: ab.verdict("accuracy", margin=-1), "margin=-1"),
        (lambda ab: Join(ab.clone(), wait="1h"), "Join cannot take a Paired"),
        (Collector, "Collector cannot take a Paired"),
    ],
)
def test_what_is_refused_changes_nothing(call, message):
    ab = of([0, 1, 2], [0, 1, 1], [0, 2, 2])
    before = ab.to_bytes()
    with pytest.raises(InputError, match=message):
        call(ab)
    assert ab.to_bytes() == before


def test_a_saved_one_loads_but_is_no_report(tmp_path):
    ab = of(["a", "b"], ["a", "a"], ["a", "b"], pos_label="b")
    ab.save(path := tmp_path / "ab.tally")
    assert streamtally.load(path).difference().diff == 1
    with pytest.raises(InputError, match="cannot take a Paired"):
        Monitor().read(path)
