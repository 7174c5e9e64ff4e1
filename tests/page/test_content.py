"""The numbers behind the charts, against a recount."""

import copy
import itertools
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_recall_fscore_support

from streamtally import Confusion, Monitor, Scores
from streamtally.metrics import intervals, rates
from streamtally.monitor.origin import Origin
from streamtally.outputs import page
from streamtally.report import Status
from streamtally.spec import Spec


def simulated(size, classes):
    rng = np.random.default_rng(0)
    y_true = rng.integers(classes, size=size)
    return y_true, np.where(rng.random(size) < 0.7, y_true, rng.integers(classes, size=size))


def trend_of(monitor):
    return json.loads(page.data(monitor.report()))["trend"]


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
            assert [point["precision"], point["recall"], point["f"]] == pytest.approx(expected[:3])


def test_a_steady_macro_average_does_not_read_low_or_says_why():
    monitor = Monitor()
    add(monitor, *simulated(1000, 100))
    assert "read low" in trend_of(monitor)["notes"][-1]
    add(monitor, *simulated(9000, 100))
    trend = trend_of(monitor)
    assert "read low" not in trend["notes"][-1]
    assert np.mean([point["f"] for point in trend["points"]]) == pytest.approx(0.703, abs=0.02)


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
    assert before["points"][0]["from"] == "2024-01-01T00:00:00Z"


def test_without_a_trend_the_readings_are_drawn():
    monitor, (y_true, y_pred) = Monitor(), simulated(100, 2)
    add(monitor, y_true, y_pred)
    report = monitor.report()._replace(_trend=None, status=Status(taken_at=60))
    content = json.loads(page.data(report._replace(_readings=[report._reading()])))
    (point,) = content["trend"]["points"]
    assert point["x"] == 60_000
    assert point["recall"] == pytest.approx(y_pred[y_true == 1].mean())


def test_periods_without_events_break_the_line(content, write, log):
    log = log.drop(range(120, 300))
    data = content(write(frame=log), "--time", "ts", "--tumbling", "1h")
    points = data["trend"]["points"]
    assert ["f" in point for point in points] == [True] * 2 + [False] + [True] * 5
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
    sent = content(name, "--scale", scale, "--threshold", "0.0123")["scores"]
    best = [scores.best_threshold(beta) for beta in (0.1, 0.5, 1, 2, 10)]
    assert {0.0123, *best} <= set(sent["thresholds"])
    for threshold, tp, fp in zip(sent["thresholds"], sent["tp"], sent["fp"], strict=True):
        flagged = y_true[score >= threshold]
        assert (tp, fp) == (flagged.sum(), len(flagged) - flagged.sum())


def test_large_integers_reach_the_page_as_text(content, write):
    big = 2**53 + 1
    data = content(write(y_true=[big], y_pred=[big], site=[big]), "--by", "site")
    assert data["matrix"]["labels"] == [str(big)]
    assert [data["tables"][n]["rows"][0]["cells"][0] for n in ("classes", "groups")] == [
        str(big)
    ] * 2


@pytest.mark.parametrize("shuffled", [False, True])
def test_stretches_of_time_and_their_parts_equal_a_recount(shuffled):
    rng, size = np.random.default_rng(2), 20_000
    log = pd.DataFrame(dict(zip(("y_true", "y_pred"), simulated(size, 3), strict=True)))
    log["ts"] = 1_700_000_000 + np.sort(rng.integers(0, 40 * 86_400, size))
    log["site"], log["device"] = rng.choice(["a", "b", None], size), rng.choice(["x", "y"], size)
    # It has too many values only once many stretches have been counted.
    log["user"] = np.where(log.index < 9000, 0, rng.integers(900, size=size))
    log = log.sample(frac=1, random_state=0) if shuffled else log
    monitor = Monitor(time="ts", by="site", explain=["device", "user"], beta=2)
    for start, stop in itertools.pairwise([0, 1, 500, 9000, size]):
        monitor.update_many(log[start:stop])
    report = monitor.report()
    parts = [
        ({}, None, log),
        ({"site": None}, None, log[log.site.isna()]),
        ({"site": "a", "device": "y"}, None, log[(log.site == "a") & (log.device == "y")]),
        ({"site": "b"}, "2", log[log.site == "b"]),
    ]
    for key, label, rows in parts:
        points = json.loads(page.trend(report, key, label))["points"]
        assert 20 < len(points) <= 150
        assert sum(p["support"] for p in points) == (sum(rows.y_true == 2) if label else len(rows))
        for point in points[1::20]:
            since, until = (pd.Timestamp(point[end]).timestamp() for end in ("from", "to"))
            own, labels = rows[(since <= rows.ts) & (rows.ts < until)], label and [int(label)]
            expected = precision_recall_fscore_support(
                own.y_true, own.y_pred, beta=2, average="macro", labels=labels, zero_division=0
            )
            assert [point["precision"], point["recall"], point["f"]] == pytest.approx(expected[:3])
    assert json.loads(page.trend(report, {"user": "0"}, None)) is None


def test_a_time_from_the_future_is_in_the_whole_and_on_no_chart():
    monitor = Monitor(time="ts")
    add(monitor, [1, 1, 1], [1, 0, 0], ts=["2024-01-01", "2200-01-01", "2024-01-01"])
    trend = monitor.report()._trend
    assert ([point.recall for point in trend.points], trend.whole["recall"]) == ([0.5], 1 / 3)


@pytest.mark.parametrize("beta", [0.5, 2])
@pytest.mark.parametrize("size", [100, 2000])
def test_the_interval_of_fbeta_covers(beta, size):
    shares, rate = np.array([0.2, 0.1, 0.04, 0.66]), rates.fbeta(beta)  # TP, FP, FN and TN
    truth = shares[0] / (shares[0] + rate.per_fp * shares[1] + rate.per_fn * shares[2])
    covered = 0
    for tp, fp, fn, tn in np.random.default_rng(0).multinomial(size, shares, 1500).tolist():
        weights = (intervals.Weight(n, n) for n in (tp, fp, fn, fn + tn))
        low, high = intervals.for_fbeta(rate, *weights, level=0.95)
        covered += low <= truth <= high
    assert 0.935 <= covered / 1500 <= 0.985


def test_the_cost_at_each_threshold_is_a_recount(content, write, log):
    data = content(write(frame=log), "--cost-fp", 0.25, "--cost-fn", "w")["scores"]
    for threshold, cost in list(zip(data["thresholds"], data["cost"], strict=True))[::37]:
        flagged = log.score >= threshold
        missed = log.w[~flagged & (log.y_true == 1)].sum()
        assert cost == pytest.approx(0.25 * (flagged & (log.y_true == 0)).sum() + missed)


def test_confusions_are_in_the_weight_of_now_under_a_decay(content, write, log):
    data = content(write(frame=log), "--time", "ts", "--half-life", "20m")
    cells, row = data["matrix"]["cells"], data["tables"]["classes"]["rows"][0]
    assert len(row["part"]["confusions"]) == 2
    for truth, guess, weight in row["part"]["confusions"]:
        assert weight == pytest.approx(cells[int(truth)][int(guess)])


@pytest.mark.parametrize("folder", ["private", "my own/private (1)"])
def test_no_folder_is_named(run, tmp_path, folder):
    (tmp_path / folder).mkdir(parents=True)
    (path := tmp_path / folder / "log.csv").write_text("y_true,y_pred\n1,1\n,1\n")
    run("report", path, "--save", "saved.tally")
    for source in (path, f"{folder}/log.csv", "saved.tally"):
        html = run("report", source, "--format", "html").stdout
        own = html.partition("<body>")[2].partition("<script>")[0]
        assert "log.csv, line 3" in own
        assert "private" not in own and tmp_path.name not in own


def test_a_source_is_named_without_its_password():
    origin, spec = Origin(), Spec()
    origin.note(["postgresql://me:se/cr@et@db/counts?password=x", "kafka://a:1/scores", "-"], spec)
    names = ("counts (postgresql)", "scores (kafka)", "standard input")
    assert origin.about(spec, spec, in_store=False).sources == names
