"""The figures are scikit-learn's."""

import pandas as pd
import pytest

CENSUS = "census_ma_employment.parquet"


def near(value):
    return pytest.approx(value, abs=5e-7)


def check_census(report):
    assert (report["events"], report["skipped"]) == (277_677, {})
    assert report["overall"]["matrix"] == [[109_702, 28_776], [19_130, 120_069]]
    assert report["overall"]["f1"] == near(0.833685)
    assert report["overall"]["roc_auc"] == pytest.approx(0.904035, abs=2e-5)
    assert report["overall"]["average_precision"] == pytest.approx(0.884079, abs=1e-3)


def test_census(run, real_logs):
    check_census(run.json(real_logs / CENSUS))
    table = run("report", real_logs / CENSUS).stdout
    assert all(figure in table for figure in ("0.8337", "120,069", "28,776", "19,130", "109,702"))


def test_census_in_five_saved_shards(run, real_logs):
    frame = pd.read_parquet(real_logs / CENSUS)
    for shard in range(5):
        frame.iloc[shard::5].to_parquet(f"{shard}.parquet")
        run("report", f"{shard}.parquet", "--save", f"{shard}.tally")
    shards = [f"{shard}.tally" for shard in range(5)]
    run("merge", *shards, "-o", "all.tally")
    check_census(run.json("all.tally"))
    check_census(run.json(*shards))


def test_census_by_year_comes_worst_first(run, real_logs):
    groups = run.json(real_logs / CENSUS, "--by", "year")["groups"]
    assert [(group["key"]["year"], group["f1"]) for group in groups] == [
        (2016, near(0.831632)),
        (2015, near(0.832853)),
        (2018, near(0.835034)),
        (2017, near(0.835181)),
    ]


def test_cifar100(run, real_logs):
    overall = run.json(real_logs / "cifar100.csv.gz")["overall"]
    assert (overall["average"], overall["f1"]) == ("macro", near(0.692608))


def test_imdb_keeps_its_scores_just_above_one(run, real_logs):
    report = run.json(real_logs / "imdb.parquet")
    assert (report["events"], report["overall"]["f1"]) == (25_000, near(0.896101))
    assert report["overall"]["roc_auc"] == pytest.approx(0.958049, abs=2e-5)
