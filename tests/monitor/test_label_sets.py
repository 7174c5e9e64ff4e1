"""Sets of labels, from every kind of input to every output, against scikit-learn."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from river.datasets import Yeast
from sklearn import metrics

import streamtally
from streamtally import InputError, MergeError, Monitor

from .logs import START, assert_equal
from .outputs import command, exported
from .test_class_scores import WAYS, read

NAMES = np.array(["art", "news", "sport", "world news"])


def simulated(size=300):
    rng = np.random.default_rng(0)
    truth = rng.random((size, 4)) < 0.35
    said = truth ^ (rng.random((size, 4)) < 0.2)
    columns = {
        "y_true": [NAMES[row].tolist() for row in truth],
        "y_pred": [NAMES[row].tolist() for row in said],
        "site": rng.choice(["north", "south"], size),
        "w": rng.choice([0.5, 1, 3], size),
        "ts": START + np.sort(rng.choice(4 * 3600, size, replace=False)),
        "id": np.arange(size),
    }
    return pd.DataFrame(columns)


LOG = simulated()


def assert_right(figures, rows, weighted=False, names=NAMES):
    sides = [np.array([np.isin(names, own) for own in side]) for side in (rows.y_true, rows.y_pred)]
    how = {"sample_weight": rows.w if weighted else None}
    each = metrics.f1_score(*sides, average=None, **how)
    assert [row.f1 for row in figures.classes] == pytest.approx(each)
    assert figures.f1 == pytest.approx(each.mean())
    assert figures.accuracy == pytest.approx(metrics.accuracy_score(*sides, **how))
    assert figures.hamming_loss == pytest.approx(metrics.hamming_loss(*sides, **how))


def counted(rows=LOG, **settings):
    monitor = Monitor(multilabel=True, **settings)
    monitor.update_many(rows)
    return monitor


@pytest.mark.parametrize("way", ["jsonl", "csv"])
def test_yeast(way, tmp_path):
    """Each event is predicted to have the labels of the one before."""
    sets = [[name for name, on in labels.items() if on] for _, labels in Yeast()]
    log = pd.DataFrame({"y_true": sets[1:], "y_pred": sets[:-1]})
    report = read(log, way, tmp_path, multilabel=True)
    assert (report.events, report.warnings) == (2416, ())
    assert_right(report.overall, log, names=sorted(set().union(*sets)))


FORMS = {
    "lists": list,
    "arrays": lambda own: np.array(own, str),  # A CSV has these without commas.
    "sets": set,
    "text": ";".join,
    "scalars": lambda own: list(np.array(own)),
    "flags": lambda own: {name: name in own for name in NAMES.tolist()},
    "indicators": lambda own: np.isin(NAMES, own).astype(int).tolist(),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_from_every_source(form, way, tmp_path):
    log = pd.DataFrame({side: list(map(FORMS[form], LOG[side])) for side in ("y_true", "y_pred")})
    classes = NAMES.tolist() if form == "indicators" else None
    report = read(log, way, tmp_path, multilabel=True, classes=classes)
    assert (report.events, report.skipped, report.warnings) == (len(LOG), {}, ())
    assert_right(report.overall, LOG)


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("[a, b]", ("a", "b")),
        ("{a,b}", ("a", "b")),
        ("('a',)", ("a",)),
        ("[3 1]", (1, 3)),
        ("10;9", (9, 10)),
        ("[1, 0]", (0, 1)),
        ("[True, False]", (0, 1)),
        (7, (7,)),
        ("[1, 1]", None),
        ("[0.2, 0.9]", None),
        ("['a', 'b'", None),
        ("[1 2 ... 9]", None),
        ("[['a'], 'b']", None),
        ("[None]", None),
        ("[__import__('os')]", None),
        ("[" * 5000, None),
        ("a;" * 200_000, None),
        (None, None),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.filterwarnings("ignore:Skipped")
def test_what_a_cell_means(cell, labels):
    monitor = Monitor(multilabel=True)
    monitor.update({"y_true": [], "y_pred": []})
    monitor.update({"y_true": cell, "y_pred": cell})
    report = monitor.report()
    assert (report.events, report.overall.labels) == (2 if labels else 1, labels or ())


def test_groups_periods_and_windows():
    report = counted(by="site", time="ts", weight="w", sliding=["1h", "5h"]).report()
    assert_right(report.overall, LOG, weighted=True)
    for group in report.groups:
        assert_right(group, LOG[LOG.site == group.key["site"]], weighted=True)
    assert_right(report.windows[0], LOG[LOG.ts >= LOG.ts.max() // 60 * 60 - 59 * 60], True)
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
    assert report.events == len(later)
    assert_right(report.overall, later, weighted=True)
    for period, (_, rows) in zip(report.history, later.groupby(later.ts // 3600), strict=True):
        assert_right(period, rows, weighted=True)
    north = monitor.report(since=START + 3600, where={"site": "north"})
    assert_right(north.overall, later[later.site == "north"], weighted=True)
    monitor.close()


def test_saved_parts_merge_to_the_whole():
    settings = {"by": "site", "time": "ts", "tumbling": "1h"}
    first, rest = (counted(part, **settings).to_bytes() for part in (LOG[:100], LOG[100:]))
    whole = streamtally.from_bytes(first)
    whole.merge(streamtally.from_bytes(rest))
    assert_equal(whole.report().to_dict(), counted(**settings).report().to_dict())
    with pytest.raises(MergeError, match="multilabel"):
        counted().merge(Monitor())


def test_a_join_in_which_no_label_means_the_empty_set(tmp_path):
    LOG[LOG.y_true.map(bool)][["id", "y_true"]].to_csv(labels := tmp_path / "labels.csv")
    LOG.drop(columns="y_true").to_parquet(path := tmp_path / "log.parquet")
    monitor = Monitor(multilabel=True, truth_from=labels, id="id", unlabelled_as="[]")
    monitor.read(path)
    assert_right(monitor.report().overall, LOG)


def test_a_join_whose_labels_are_only_ids(tmp_path):
    (labels := tmp_path / "labels.csv").write_text("id\n" + "\n".join(map(str, range(100))) + "\n")
    LOG.drop(columns="y_true").to_parquet(path := tmp_path / "log.parquet")
    join = {"truth_from": labels, "id": "id", "labelled_as": "art;news", "unlabelled_as": ["sport"]}
    truth = [["art", "news"]] * 100 + [["sport"]] * 200
    report = Monitor(multilabel=True, **join).read(path).report()
    assert_right(report.overall, LOG.assign(y_true=truth))


def test_every_output(tmp_path):
    LOG.to_csv(path := tmp_path / "log.csv")
    monitor, arguments = counted(), ("report", path, "--multilabel")
    loss = monitor.report().overall.hamming_loss
    assert ["Hamming", "loss", f"{loss:.4f}"] in map(str.split, command(*arguments).splitlines())
    assert json.loads(command(*arguments, "--format", "json"))["overall"]["hamming_loss"] == loss
    row = next(csv.DictReader(io.StringIO(command(*arguments, "--format", "csv"))))
    assert float(row["hamming_loss"]) == exported(monitor)["streamtally_hamming_loss"] == loss


def test_sets_that_all_differ_are_not_taken_for_ids():
    sets = [f"{at % 150};x{at // 150}" for at in range(20_001)]
    assert counted({"y_true": sets, "y_pred": sets}).report().overall.f1 == 1


@pytest.mark.parametrize(
    "setting",
    [
        {"alert": "recall<0.5"},
        {"threshold": 0.5},
        {"pos_label": "art"},
        {"unit": "user"},
        {"ignore": "?"},
        {"baseline": "7d"},
        {"class_scores": "p*"},
    ],
    ids=lambda setting: next(iter(setting)),
)
def test_what_needs_one_label_is_refused(setting):
    with pytest.raises(InputError, match=f"`{next(iter(setting))}` is for events that have one"):
        Monitor(multilabel=True, **setting)


@pytest.mark.parametrize(
    ("cell", "warns"),
    [("['a', 'b']", True), ("['a' 'b']", True), ("[1, 2]", True), ("a;b", True)]
    + [(label, False) for label in ("[UNK]", "(0, 10]", "cold; wet")],
)
def test_cells_that_look_like_sets_warn_of_multilabel(cell, warns, tmp_path):
    report = read(pd.DataFrame({"y_true": [cell, "c"], "y_pred": cell}), "csv", tmp_path)
    assert any("`multilabel`" in warning for warning in report.warnings) == warns


def test_text_with_commas_is_one_label_and_warns():
    [warning] = counted({"y_true": ["a,b"], "y_pred": ["a"]}).report().warnings
    assert "'a,b' counts as one label" in warning
