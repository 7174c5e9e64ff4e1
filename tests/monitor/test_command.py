"""A Monitor gives the command's JSON, in one pass or from shards."""

import pickle

import pytest
from released.cases import report, run

import streamtally
from streamtally import Monitor

from .logs import assert_equal, simulated

SETTINGS = {
    "plain": {},
    "groups": {"by": "site", "weight": "w", "beta": 2},
    "threshold": {"threshold": 0.7, "pos_label": 0},
    "last": {"time": "ts", "last": 500, "by": "site"},
    "sliding": {"time": "ts", "sliding": "2h"},
    "tumbling": {"time": "ts", "tumbling": "1h", "by": "site"},
    "half-life": {"time": "ts", "half_life": "1h"},
}
each_settings = pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)


def flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


@each_settings
@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
@pytest.mark.filterwarnings("ignore:Skipped 1 row")
def test_a_log_gives_the_commands_json(tmp_path, settings, name):
    log, path = simulated(), tmp_path / name
    log.loc[7, "y_true"] = None
    (log.to_csv if name.endswith("csv") else log.to_parquet)(path, index=False)
    settings = settings | {"alert": "recall<0.95"}
    expected = report(path, *flags(settings))
    assert (expected["events"], expected["skipped"]) == (1999, {"missing_true": 1})
    assert expected["alerts"]
    assert Monitor(**settings).read(path).report().to_dict() == expected


@each_settings
def test_five_shards_pickled_and_added_equal_one(settings):
    log, whole, pickles = simulated(), Monitor(**settings), []
    whole.update_many(log)
    for number in range(5):
        shard = Monitor(**settings)
        shard.update_many(log[number::5])
        pickles.append(pickle.dumps(shard))
    assert_equal(sum(map(pickle.loads, pickles)).report().to_dict(), whole.report().to_dict())


def test_a_saved_monitor_goes_on_and_the_command_reads_it(tmp_path):
    settings = {"true": "label", "by": "site", "weight": "w"}
    log = simulated().rename(columns={"y_true": "label"})
    whole, first = Monitor(**settings), Monitor(**settings)
    whole.update_many(log)
    first.update_many(log[:900])
    first.save(path := tmp_path / "monitor.tally")
    assert report(path) == first.report().to_dict()

    resumed = streamtally.load(path)
    resumed.update_many(log[900:])
    assert_equal(resumed.report().to_dict(), whole.report().to_dict())


def test_a_report_prints_as_the_command_does(tmp_path):
    simulated().to_parquet(path := tmp_path / "log.parquet")
    found = Monitor(by="site").read(path).report()
    assert str(found).split() == run("report", path, "--by=site").stdout.split()
    assert found.to_frame()["f1"].tolist() == [group.f1 for group in found.groups]
    assert found.metrics()["recall"] == found.to_dict()["overall"]["recall"]
    assert "north" in found.to_html()
    assert "north" in found._repr_html_()
