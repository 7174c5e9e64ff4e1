"""A score for each class, from every kind of input to every output, against scikit-learn."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import streamtally
from streamtally import InputError, MergeError, Monitor

from .logs import START, assert_equal
from .outputs import command, exported

CLASSES = ["cat", "dog", "eel", "fox"]
COLUMNS = [f"p_{name}" for name in CLASSES]


def simulated(size=400):
    """Scores have three decimals, so that each has a bin of its own and some are tied."""
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 4, size)
    scores = rng.dirichlet(np.ones(4), size) + 0.3 * np.eye(4)[truth]
    log = pd.DataFrame((scores / 1.3).round(3), columns=COLUMNS)
    return log.assign(
        y_true=np.array(CLASSES)[truth],
        site=rng.choice(["north", "south"], size),
        w=rng.choice([0.5, 1, 3], size),
        ts=START + np.sort(rng.choice(4 * 3600, size, replace=False)),
        id=np.arange(size),
    )


LOG = simulated()
SETTINGS = {"class_scores": "p_*", "top_k": 2}


def assert_right(figures, rows, weighted=False, areas=True):
    scores, how = rows[COLUMNS].to_numpy(), {"sample_weight": rows.w if weighted else None}
    highest = np.array(CLASSES)[scores.argmax(axis=1)]
    assert figures.f1 == pytest.approx(
        metrics.f1_score(rows.y_true, highest, average="macro", **how)
    )
    top = metrics.top_k_accuracy_score(rows.y_true, scores, k=2, **how)
    assert figures.top_k_accuracy == pytest.approx(top)
    each = [metrics.roc_auc_score(rows.y_true == c, rows[f"p_{c}"], **how) for c in CLASSES]
    if areas is not None:
        low, high = figures.roc_auc_bounds
        assert low <= np.mean(each) <= high
    if areas:
        assert [row.roc_auc for row in figures.classes] == pytest.approx(each)


def counted(rows=LOG, **settings):
    monitor = Monitor(**SETTINGS | settings)
    monitor.update_many(rows)
    return monitor


def assert_as_scikit_learn(path):
    found = json.loads(
        command("report", path, "--class-scores", "p*", "--top-k", 3, "--format", "json")
    )
    log, overall = pd.read_parquet(path), found["overall"]
    scores = log[[f"p{i}" for i in range(10)]].to_numpy()
    areas = [metrics.roc_auc_score(log.y_true == i, scores[:, i]) for i in range(10)]
    assert overall["roc_auc_bounds"][0] <= np.mean(areas) <= overall["roc_auc_bounds"][1]
    assert [row["roc_auc"] for row in overall["classes"]] == pytest.approx(
        areas, abs=1e-3
    )  # binned
    assert overall["top_k_accuracy"] == metrics.top_k_accuracy_score(log.y_true, scores, k=3)
    assert overall["f1"] == pytest.approx(metrics.f1_score(log.y_true, log.y_pred, average="macro"))
    assert found["top_k"] == 3


def test_cifar10(real_logs):
    assert_as_scikit_learn(real_logs / "cifar10.parquet")


def test_ten_simulated_classes_with_predictions_of_their_own(tmp_path):
    rng = np.random.default_rng(1)
    truth = rng.integers(0, 10, 2000)
    scores = (rng.dirichlet(np.ones(10), 2000) + 0.2 * np.eye(10)[truth]) / 1.2
    log = pd.DataFrame(scores.astype(np.float32)).add_prefix("p")
    log.assign(y_true=truth, y_pred=np.roll(truth, 1)).to_parquet(tmp_path / "log.parquet")
    assert_as_scikit_learn(tmp_path / "log.parquet")


ROWS = LOG[COLUMNS].to_numpy()
MAPS = [{c: p for c, p in zip(CLASSES, row.tolist(), strict=True) if p} for row in ROWS]
BACKWARDS = {"classes": ",".join(CLASSES[::-1])}
CELLS = {
    "lists": (ROWS[:, ::-1].tolist(), BACKWARDS),
    "arrays": (list(ROWS[:, ::-1].astype(np.float32)), BACKWARDS),
    "maps": (MAPS, {}),
    "pairs": ([[{"label": c, "score": p} for c, p in own.items()] for own in MAPS], {}),
}


def read(log, way, folder, **settings):
    monitor, path = Monitor(**settings), folder / f"log.{way}"
    if way == "frame":
        monitor.update_many(log)
    elif way == "events":
        for event in log.to_dict("records"):
            monitor.update(event)
    else:
        write = {
            "csv": log.to_csv,
            "parquet": log.to_parquet,
            "jsonl": lambda path: log.to_json(
                path, orient="records", lines=True, double_precision=6
            ),
        }
        write[way](path)
        monitor.read(path)
    return monitor.report()


WAYS = ["csv", "parquet", "jsonl", "frame", "events"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("form", ["columns", *CELLS])
def test_every_form_from_every_source(form, way, tmp_path):
    log, settings = LOG[LOG.columns[::-1]], SETTINGS
    if form in CELLS:
        cells, more = CELLS[form]
        log, settings = LOG[["y_true"]].assign(p=cells), {"class_scores": "p", "top_k": 2, **more}
    report = read(log, way, tmp_path, **settings)
    assert (report.events, report.skipped, report.warnings) == (len(LOG), {}, ())
    assert_right(report.overall, LOG)


def test_an_arrow_map_and_a_list_without_classes(tmp_path):
    maps = pa.array([list(own.items()) for own in MAPS], pa.map_(pa.string(), pa.float64()))
    numbers = [CLASSES.index(label) for label in LOG.y_true]
    table = pa.table({"y_true": LOG.y_true, "n": numbers, "m": maps, "l": ROWS.tolist()})
    pq.write_table(table, path := tmp_path / "log.parquet")
    for settings in {"class_scores": "m"}, {"class_scores": "l", "true": "n"}:
        monitor = Monitor(top_k=2, **settings)
        monitor.read(path)
        assert_right(monitor.report().overall, LOG)


def test_a_dict_of_columns_takes_predict_proba_as_it_is():
    rows = {"y_true": LOG.y_true, "p": ROWS}
    assert_right(counted(rows, class_scores="p", classes=CLASSES).report().overall, LOG)


def test_groups_periods_and_windows():
    report = counted(by="site", time="ts", weight="w", sliding=["1h", "5h"]).report()
    assert_right(report.overall, LOG, weighted=True)
    for group in report.groups:
        assert_right(group, LOG[LOG.site == group.key["site"]], weighted=True)
    latest = LOG[LOG.ts >= LOG.ts.max() // 60 * 60 - 59 * 60]
    assert_right(report.windows[0], latest, weighted=True, areas=None)
    periods = counted(time="ts", tumbling="1h").report().history
    for period, (_, rows) in zip(periods, LOG.groupby(LOG.ts // 3600), strict=True):
        assert_right(period, rows)
    assert_right(counted(last=100).report().overall, LOG[-100:])


@pytest.mark.parametrize("kept", ["memory", "store"])
def test_the_history(kept, tmp_path):
    settings = {"by": "site", "time": "ts", "weight": "w"}
    settings |= {"state": tmp_path / "state.db"} if kept == "store" else {}
    if kept == "store":  # It goes on from a checkpoint.
        counted(LOG[:150], **settings).close()
    monitor = counted(LOG[150:] if kept == "store" else LOG, **settings)
    later = LOG[LOG.ts >= START + 3600]
    report = monitor.report(since=START + 3600, every="1h")
    assert_right(report.overall, later, weighted=True)
    for period, (_, rows) in zip(report.history, later.groupby(later.ts // 3600), strict=True):
        assert_right(period, rows, weighted=True)
    north = monitor.report(since=START + 3600, where={"site": "north"})
    assert_right(north.overall, later[later.site == "north"], weighted=True, areas=False)
    assert_right(monitor.report(where={"site": "north"}).overall, LOG[LOG.site == "north"], True)
    monitor.close()


def test_saved_parts_merge_to_the_whole(tmp_path):
    settings = {"by": "site", "time": "ts", "tumbling": "1h"}
    parts = [LOG[:0], LOG[:100], LOG[:0], LOG[100:][LOG.columns[::-1]]]
    first, *rest = (streamtally.from_bytes(counted(p, **settings).to_bytes()) for p in parts)
    for other in rest:
        first.merge(other)
    assert_equal(first.report().to_dict(), counted(**settings).report().to_dict())

    LOG[:100].to_csv(log := tmp_path / "first.csv")
    LOG[100:].to_csv(more := tmp_path / "more.csv")
    command("report", log, "--class-scores", "p_*", "--top-k", 2, "--save", tmp_path / "a.tally")
    found = json.loads(command("report", tmp_path / "a.tally", more, "--format", "json"))
    assert_equal(found["overall"], counted().report().to_dict()["overall"])


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (lambda: counted(top_k=3), "top_k"),
        (lambda: counted(LOG.assign(p_gnu=0.0)), "gnu"),
        (lambda: counted(LOG.assign(y_pred="cat"), class_scores=None, top_k=None), "class_scores"),
    ],
)
def test_unlike_counts_do_not_merge(other, cause):
    with pytest.raises(MergeError, match=cause):
        counted().merge(other())


@pytest.mark.parametrize("form", ["columns", "maps"])
def test_a_join(form, tmp_path):
    LOG[["id", "y_true"]][::-1].to_csv(labels := tmp_path / "labels.csv")
    predictions = LOG.drop(columns="y_true").assign(p=MAPS)
    predictions.to_json(path := tmp_path / "log.jsonl", orient="records", lines=True)
    name = "p" if form == "maps" else "p_*"
    monitor = Monitor(class_scores=name, top_k=2, truth_from=labels, id="id", by="site")
    monitor.read(path)
    assert_right(monitor.report().overall, LOG)


def test_every_output(tmp_path):
    LOG.to_csv(path := tmp_path / "log.csv")
    monitor = counted(by="site")
    overall = monitor.report().overall
    arguments = "report", path, "--class-scores", "p_*", "--top-k", 2, "--by", "site"
    lines = [line.split() for line in command(*arguments).splitlines()]
    assert ["top-2", "accuracy", f"{overall.top_k_accuracy:.4f}"] in lines
    assert f"{overall.classes[1].roc_auc:.4f}" in next(own for own in lines if own[:1] == ["dog"])
    rows = list(csv.DictReader(io.StringIO(command(*arguments, "--format", "csv"))))
    assert float(rows[0]["top_k_accuracy"]) == overall.top_k_accuracy
    assert [float(row["roc_auc"]) for row in rows[1:5]] == [c.roc_auc for c in overall.classes]
    series = exported(monitor)
    assert series["streamtally_top_k_accuracy"] == overall.top_k_accuracy
    assert series['streamtally_class_roc_auc{class="dog"}'] == overall.classes[1].roc_auc
    assert 'streamtally_group_top_k_accuracy{site="north"}' in series


@pytest.mark.filterwarnings("ignore:Skipped")
def test_a_stream_skips_each_bad_event_alone():
    monitor = Monitor(class_scores="p", classes=CLASSES, top_k=2)
    bad = [[0.5, 0.5], [0.1, None, 0.2, 0.7], [2, 0, 0, 0], None, "x", [[1], {}, 0, 0], {"gnu": 1}]
    for at, (label, row) in enumerate(zip(LOG.y_true, ROWS, strict=True)):
        monitor.update({"y_true": label, "p": row})
        if at < len(bad):
            monitor.update({"y_true": label, "p": bad[at]})
    monitor.update({"y_true": "gnu", "p": ROWS[0]})
    report = monitor.report()
    assert report.skipped == {
        "bad_score": 4,
        "missing_score": 2,
        "score_out_of_range": 1,
        "bad_true": 1,
    }
    assert_right(report.overall, LOG)


def test_a_store_goes_on_only_under_the_same_settings(tmp_path):
    counted(state=(state := tmp_path / "state.db")).close()
    with pytest.raises(streamtally.Error, match="top"):
        counted(state=state, top_k=3, accept_changes=True)


def test_a_loaded_monitor_goes_on_event_by_event():
    monitor = streamtally.from_bytes(counted(LOG[:350]).to_bytes())
    for event in LOG[350:].to_dict("records"):
        monitor.update(event)
    assert_right(monitor.report().overall, LOG)


def test_events_that_a_pattern_does_not_fit_are_explained():
    monitor = Monitor(class_scores="p*")
    with pytest.warns(UserWarning, match="also 'price'"):
        monitor.update({"y_true": 0, "p0": 0.9, "p1": 0.1, "price": 3})
        assert monitor.report().events == 0


def test_alerts_test_the_highest_scores():
    plain = Monitor(alert="recall<0.9")
    plain.update_many(LOG.assign(y_pred=np.array(CLASSES)[ROWS.argmax(axis=1)]))
    assert (
        counted(alert="recall<0.9").report().to_dict()["alerts"]
        == plain.report().to_dict()["alerts"]
        != []
    )


def test_logits_take_the_real_scale():
    logits = LOG.assign(**{name: (LOG[name] * 1000).round() - 500 for name in COLUMNS})
    assert_right(counted(logits, scale="real").report().overall, LOG)


@pytest.mark.parametrize(
    ("text", "settings", "cause"),
    [
        ("y_true,p0,p1,price\n0,.9,.1,.5\n", {}, "also 'price'"),
        ("y_true,p0,p1\n1,.9,.1\n2,.1,.9\n", {}, "2 is not among the classes"),
        ("y_true,p0,p1\n0,.9,.1\n", {"classes": "0,1,2"}, "for the class 2"),
        ("y_true,p0\n0,.9\n", {}, "use `score`"),
        ("y_true,a,b\n0,.9,.1\n", {}, "no column 'p\\*'"),
        ("y_true,p0,p1\n0,3,-1\n", {}, "scale='real'"),
        ("", {"threshold": 0.5}, "`threshold` is for one class"),
        ("", {"class_scores": None, "top_k": 2}, "`top_k` needs"),
        ("", {"top_k": 0}, "whole number"),
        ("", {"classes": "a,a"}, "each once"),
    ],
)
def test_a_wrong_setting_is_named(text, settings, cause, tmp_path):
    (path := tmp_path / "log.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        Monitor(**{"class_scores": "p*"} | settings).read(path)
