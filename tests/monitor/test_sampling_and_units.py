"""`sample_prob` and `unit` reach the trackers from every kind of source."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix

from streamtally import InputError, Monitor
from streamtally.events import units
from streamtally.trackers.counts import CountTracker


@pytest.fixture
def rows():
    random, size = np.random.default_rng(0), 300
    return pd.DataFrame(
        {
            "id": np.arange(size),
            "y_true": random.integers(0, 2, size),
            "y_pred": random.integers(0, 2, size),
            "w": random.integers(1, 4, size),
            "p": random.choice([0.1, 0.25, 1.0], size),
            "user": random.integers(0, 40, size),
            "t": 1_700_000_000 + np.arange(size),
        }
    )


@pytest.fixture
def counted(monkeypatch):
    """The (unit, weight) of each event that the trackers get."""
    seen, update = [], CountTracker.update

    def spy(self, events):
        seen.extend(zip(events.unit.tolist(), events.weight.tolist(), strict=True))
        update(self, events)

    monkeypatch.setattr(CountTracker, "update", spy)
    return seen


def check(report, rows, counted):
    weights = rows.w / rows.p
    wanted = confusion_matrix(rows.y_true, rows.y_pred, sample_weight=weights)
    assert np.allclose(report.overall.matrix, wanted)
    hashes = units.read([str(user) for user in rows.user])[0]
    assert sorted(counted) == sorted(zip(hashes.tolist(), weights, strict=True))


def write(frame, path):
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")))
    else:
        getattr(frame, "to_" + path.suffix[1:])(path, index=False)
    return path


SETTINGS = {"weight": "w", "sample_prob": "p", "unit": "user"}


@pytest.mark.parametrize("way", ["frame", "dicts", "csv", "jsonl", "parquet", "watch"])
def test_weights_are_divided_and_units_hashed(way, rows, counted, tmp_path):
    monitor = Monitor(**SETTINGS, until_end=way == "watch")
    if way in ("frame", "dicts"):
        monitor.update_many(rows if way == "frame" else rows.to_dict("records"))
    elif way == "watch":
        list(monitor.watch(write(rows, tmp_path / "log.jsonl")))
    else:
        monitor.read(write(rows, tmp_path / f"log.{way}"))
    check(monitor.report(), rows, counted)


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@pytest.mark.parametrize("side", ["predictions", "labels"])
def test_either_source_of_a_join_has_the_chance(side, kind, live, rows, counted, tmp_path):
    labelled = rows[::3]
    predictions = rows.drop(columns=["y_true"] + ["p"] * (side == "labels"))
    labels = labelled[["id", "t", "y_true"] + ["p"] * (side == "labels")]
    join = {"truth_from": write(labels, tmp_path / f"labels.{kind}"), "id": "id", "time": "t"}
    monitor = Monitor(**SETTINGS, **join, wait="1h", until_end=live)
    path = write(predictions, tmp_path / f"predictions.{kind}")
    list(monitor.watch(path)) if live else monitor.read(path)
    check(monitor.report(), labelled, counted)
    assert monitor.report().join.coverage == pytest.approx(1 / 3)


def test_a_join_whose_sources_both_lack_the_chance_is_refused(rows, tmp_path):
    path = write(rows, tmp_path / "log.csv")
    with pytest.raises(InputError, match="Neither source has chances in a column 'q'"):
        Monitor(sample_prob="q", truth_from=path, id="id").read(path)


@pytest.mark.filterwarnings("ignore:Skipped")
def test_rows_without_a_usable_chance_or_unit_are_skipped():
    monitor = Monitor(sample_prob="p", unit="user")
    chances, users = [0.5, 0, 5, None, "x", 1e-200, 1], ["a"] * 6 + [None]
    monitor.update_many({"y_true": [1] * 7, "y_pred": [1] * 7, "p": chances, "user": users})
    report = monitor.report()
    assert report.overall.total == 2
    assert report.skipped == {"bad_sample_prob": 4, "missing_sample_prob": 1, "missing_unit": 1}


def test_hashes_never_change():
    assert units.read(["7", "a user with a long name"])[0].tolist() == [
        14001173096806236480,
        7124723923717564521,
    ]
