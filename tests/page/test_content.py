"""The numbers behind the charts, against a recount."""

import copy
import itertools
import json

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from streamtally import Confusion, Monitor, Scores
from streamtally.outputs import page
from streamtally.report import Status


def simulated(size, classes):
    rng = np.random.default_rng(0)
    y_true = rng.integers(classes, size=size)
    return y_true, np.where(rng.random(size) < 0.7, y_true, rng.integers(classes, size=size))


def trend_of(monitor):
    return json.loads(page.data(monitor.report()))["charts"]["trend"]


def add(monitor, y_true, y_pred, **more):
    monitor.update_many({"y_true": y_true, "y_pred": y_pred, **more})


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [2, 5, 300])
def test_each_stretch_equals_a_recount(classes, weighted):
    y_true, y_pred = simulated(25_030, classes)
    w = np.random.default_rng(1).choice([0, 0.5, 3], len(y_true)) if weighted else None
    monitor = Monitor(weight="weight" if weighted else None)
    for rows in itertools.starmap(slice, itertools.pairwise([0, 1, 150, 11_990, 12_345, None])):
        add(monitor, y_true[rows], y_pred[rows], weight=w if w is None else w[rows])
    points = trend_of(monitor)["points"]
    assert len(points) > 3 and points[-1]["x"] == len(y_true)

    how, so_far, start = {"average": "binary" if classes == 2 else "macro"}, Confusion(), 0
    for point in points:
        rows = np.arange(start, start := point["x"])
        rows = rows if w is None else rows[w[rows] > 0]
        columns, weights = (y_true[rows], y_pred[rows]), w if w is None else w[rows]
        cm = Confusion()
        cm.update_many(*columns, weights)
        assert point["so_far"] == pytest.approx(so_far.merge(cm).f1(**how))
        if classes == 2:
            assert point["interval"] == pytest.approx(cm.interval("f1"))
            assert point["support"] == pytest.approx(cm.matrix()[1].sum())
        if point in points[:3] + points[-3:]:
            expected = precision_recall_fscore_support(
                *columns, sample_weight=weights, zero_division=0, **how
            )
            assert [point["precision"], point["recall"], point["f1"]] == pytest.approx(expected[:3])


def test_a_steady_macro_average_does_not_read_low_or_says_why():
    monitor = Monitor()
    add(monitor, *simulated(1000, 100))
    assert trend_of(monitor)["thin"]
    add(monitor, *simulated(9000, 100))
    trend = trend_of(monitor)
    assert not trend["thin"]
    assert np.mean([point["f1"] for point in trend["points"]]) == pytest.approx(0.703, abs=0.02)


def test_a_copy_keeps_its_trend_while_the_count_goes_on():
    monitor = Monitor()
    add(monitor, *simulated(250, 2))
    twin, before = copy.copy(monitor), trend_of(monitor)
    add(monitor, *simulated(20_000, 3))
    assert trend_of(twin) == before


def test_the_trend_keeps_its_average_when_the_window_empties(tmp_path):
    y_true, y_pred = simulated(500, 2)
    rows = "".join(f"{y},{p},2024-01-01\n" for y, p in zip(y_true, y_pred, strict=True))
    (log := tmp_path / "log.csv").write_text("y_true,y_pred,ts\n" + rows)
    before = trend_of(Monitor(time="ts", sliding="1m").read(log))
    with Monitor(time="ts", sliding="1m", interval=0.01) as monitor:
        live = next(r for r in itertools.islice(monitor.watch(log), 1000) if r.status.caught_up)
        assert (live.overall.total, trend_of(monitor)) == (0, before)
    assert before["points"][0]["time"] == "2024-01-01T00:00:00Z"


def test_without_a_trend_the_readings_are_drawn():
    monitor, (y_true, y_pred) = Monitor(), simulated(100, 2)
    add(monitor, y_true, y_pred)
    report = monitor.report().replace(trend=None, status=Status(taken_at=60))
    content = json.loads(page.data(report.replace(readings=[report.reading()])))
    (point,) = content["charts"]["trend"]["points"]
    assert point["x"] == "1970-01-01T00:01:00Z"
    assert point["recall"] == pytest.approx(y_pred[y_true == 1].mean())


def test_periods_without_events_break_the_line(content, write, log):
    log = log.drop(range(120, 300))
    data = content(write(frame=log), "--time", "ts", "--tumbling", "1h")
    points = data["charts"]["trend"]["points"]
    assert ["f1" in point for point in points] == [True] * 2 + [False] + [True] * 5
    last = log[-60:]
    assert points[-1]["recall"] == pytest.approx(last.y_pred[last.y_true == 1].mean())


@pytest.mark.parametrize("scale", ["probability", "real"])
def test_every_threshold_is_exact_and_the_best_are_among_them(content, write, scale):
    rng = np.random.default_rng(0)
    y_true = (rng.random(20_000) < 0.05).astype(int)
    score = rng.normal(-11 + 3 * y_true, 1.5)
    score = np.exp(score).clip(0, 1) if scale == "probability" else score
    scores = Scores(scale=scale)
    scores.update_many(y_true, score)
    name = write(y_true=y_true, score=score)
    sent = content(name, "--scale", scale, "--threshold", "0.0123")["charts"]["scores"]
    best = [scores.best_threshold(beta) for beta in (0.1, 0.5, 1, 2, 10)]
    assert {0.0123, *best} <= set(sent["thresholds"])
    for threshold, tp, fp in zip(sent["thresholds"], sent["tp"], sent["fp"], strict=True):
        flagged = y_true[score >= threshold]
        assert (tp, fp) == (flagged.sum(), len(flagged) - flagged.sum())


def test_large_integers_reach_the_page_as_text(content, write):
    big = 2**53 + 1
    data = content(write(y_true=[big], y_pred=[big], site=[big]), "--by", "site")
    assert data["charts"]["heat"]["labels"] == [str(big)]
    assert data["summary"]["overall"]["classes"][0]["label"] == str(big)
    assert data["summary"]["groups"][0]["key"] == [["site", str(big)]]
