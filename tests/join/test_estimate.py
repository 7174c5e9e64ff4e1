"""The estimate for predictions that have no label."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import f1_score

from streamtally import Decay, Estimator, InputError, Join, Monitor, Scores

from .oracle import START


def scores_of(rows, labelled=True):
    tally = Scores()
    tally.update_many(rows.y_true if labelled else [0] * len(rows), rows.score)
    return tally


def simulated(seed, size, shape=(1, 1)):
    """A model that is too sure of itself: a score s is truly positive with a chance of s * s."""
    rng = np.random.default_rng(seed)
    score = rng.beta(*shape, size).round(3)
    return pd.DataFrame(
        {
            "id": np.arange(size),
            "t": START + np.arange(size),
            "score": score,
            "y_pred": (score >= 0.5).astype(int),
            "y_true": (rng.random(size) < score**2).astype(int),
            "site": rng.choice(["a", "b"], size),
        }
    )


REFERENCE, TODAY = simulated(0, 3000), simulated(1, 600, (3, 3))
FIT = IsotonicRegression(out_of_bounds="clip").fit(REFERENCE.score, REFERENCE.y_true)


def expected(rows, known=False, w=1.0):
    """(tp, fp, fn, tn) by scikit-learn's isotonic fit, as steps. Labels stand where `known`."""
    step = np.maximum(np.searchsorted(FIT.X_thresholds_, rows.score, "right") - 1, 0)
    chance, flagged = np.where(known, rows.y_true, FIT.y_thresholds_[step]), rows.y_pred.to_numpy()
    sums = [(w * p * f).sum() for f in (flagged, 1 - flagged) for p in (chance, 1 - chance)]
    return pytest.approx(sums)


def counts(part):
    return [part[name] for name in ("tp", "fp", "fn", "tn")]


@pytest.fixture
def reference(run, write):
    run("report", write("reference.csv", REFERENCE), "--save", "reference.tally")
    return ["--reference", "reference.tally"]


def test_the_estimate_is_that_of_an_isotonic_fit_and_adds_up_over_shards():
    shards = sum(scores_of(rows, labelled=False) for _, rows in TODAY.groupby("site"))
    assert list(Estimator(scores_of(REFERENCE)).estimate(shards).counts) == expected(TODAY)


@pytest.mark.parametrize("window", [None, Decay(200)])
def test_a_join_gives_the_scores_that_have_no_label(window):
    with Join(Scores(window), 100, grace=math.inf) as join:
        join.add_predictions(TODAY.id, TODAY.score, t=TODAY.t)
        join.add_labels(TODAY.id[::2], TODAY.y_true[::2], t=TODAY.t[::2])
    rest = TODAY[1::2]
    w = 2 ** ((rest.t - TODAY.t.max()) / 200) if window else 1.0
    found = Estimator(scores_of(REFERENCE)).estimate(join.unlabelled())
    assert list(found.counts) == expected(rest, w=w)


@pytest.mark.parametrize(
    ("options", "first"),
    [([], 0), (["--last", 100], 500), (["--time", "t", "--sliding", "2m"], 480)],
)
@pytest.mark.parametrize("labels", ["none", "some"])
def test_a_log_is_estimated_under_its_window(run, write, reference, options, first, labels):
    some = TODAY.assign(y_true=TODAY.y_true.where(TODAY.id % 3 == 0))
    write("today.csv", TODAY.drop(columns="y_true") if labels == "none" else some)
    found = run.json("today.csv", *reference, *options)
    assert counts(found["estimate"]) == expected(TODAY[first:])
    assert (found["events"], found["skipped"]) == (0 if labels == "none" else 200, {})
    assert found["too_old"] == 0
    text = run("report", "today.csv", *reference, *options).stdout
    assert "not observed" in text
    assert f"{found['estimate']['f1']:.4f}" in text


def test_saved_shards_give_the_estimate_of_one_pass(run, write, reference):
    for n, rows in enumerate([TODAY[:200], TODAY[200:]]):
        write("part.csv", rows.drop(columns="y_true"))
        run("report", "part.csv", *reference, "--by", "site", "--save", f"{n}.tally")
    run("merge", "0.tally", "1.tally", "-o", "both.tally")
    found = run.json("both.tally", *reference)["estimate"]
    assert counts(found) == expected(TODAY)
    assert len(found["groups"]) == 2
    for group in found["groups"]:
        assert counts(group) == expected(TODAY[TODAY.site == group["key"]["site"]])


def test_a_topic_with_no_labels_is_estimated_over_its_partitions(kafka, run, reference):
    topic = kafka.create_topic(2)
    for part, rows in enumerate([TODAY[:200], TODAY[200:]]):
        kafka.produce(topic, [json.dumps({"score": s}).encode() for s in rows.score], part)
    options = ["--until-end", "--state", "state.db", "--group", topic, "--format", "json"]
    found = json.loads(run("watch", kafka.url(topic), *reference, *options).stdout)
    assert counts(found["estimate"]) == expected(TODAY)


def test_in_a_join_the_labels_that_have_come_stand(run, write, reference):
    known = (TODAY.y_pred == 1) | (TODAY.id < 100)
    write("p.csv", TODAY.drop(columns="y_true"))
    write("l.csv", TODAY[known][["id", "t", "y_true"]])
    join = ["p.csv", "--truth-from", "l.csv", "--id", "id", "--time", "t", *reference]
    found = run.json(*join)["estimate"]
    assert counts(found) == expected(TODAY, known)
    assert counts(found["unlabelled"]) == expected(TODAY[~known])
    periods = run.json(*join, "--tumbling", "5m")["estimate"]["history"]
    for period, rows in zip(periods, [slice(300), slice(300, None)], strict=True):
        assert counts(period) == expected(TODAY[rows], known[rows])
    assert "unevenly" in run("report", *join).stderr
    assert "unevenly" not in run("report", *join, "--unlabelled-as", 0).stderr

    run("report", *join[:-2], "--score", "", "--save", "bare.tally")
    assert run.json("bare.tally", *reference)["estimate"] is None


@pytest.mark.parametrize("cut", [[], ["--threshold", 0.5]])
def test_the_positive_label_comes_from_the_reference(run, write, cut):
    names = {name: {0: "fine", 1: "fraud"} for name in ("y_true", "y_pred")}
    old, new = (
        rows.astype(dict.fromkeys(names, object)).replace(names) for rows in (REFERENCE, TODAY)
    )
    run("report", write("old.csv", old), "--pos-label", "fraud", "--save", "old.tally")
    join = [write("p.csv", new), "--truth-from", write("l.csv", new[:300]), "--id", "id"]
    found = run.json(*join, *cut, "--reference", "old.tally")
    assert counts(found["estimate"]) == expected(TODAY, TODAY.id < 300)


def held(trials, reference_size, size):
    """For each rate, the share of simulations in which its band holds the realised figure."""
    hits = []
    for trial in range(trials):
        today = scores_of(simulated([1, trial], size, (3, 3)))
        found = Estimator(scores_of(simulated([0, trial], reference_size))).estimate(today)
        real = {name: getattr(today.at(0.5), name)() for name in found.bands}
        hits.append({name: low <= real[name] <= high for name, (low, high) in found.bands.items()})
    return pd.DataFrame(hits).mean()


@pytest.mark.parametrize(("reference_size", "size"), [(10_000, 500), (1000, 10_000)])
def test_the_band_holds_the_realised_figure(reference_size, size):
    assert (held(60, reference_size, size) >= 0.87).all()


def test_the_census_log_is_estimated_from_its_first_year(real_logs, run):
    log = pd.read_parquet(real_logs / "census_ma_employment.parquet")
    first, later = log[log.year == 2015], log[log.year > 2015]
    closeness = np.exp(-(((later.score - 0.5) / 0.25) ** 2))
    hard = later[np.random.default_rng(0).random(len(later)) < 0.1 + 0.9 * closeness]
    parts = {**{str(year): rows for year, rows in later.groupby("year")}, "hard": hard}
    assert len(parts) == 4
    assert f1_score(hard.y_true, hard.y_pred) < 0.77

    first.to_parquet("first.parquet")
    run("report", "first.parquet", "--save", "first.tally")
    estimator = Estimator(scores_of(first))
    for name, rows in parts.items():
        rows.drop(columns="y_true").to_parquet("part.parquet")
        by_command = run.json("part.parquet", "--reference", "first.tally")["estimate"]
        by_library = estimator.estimate(scores_of(rows, labelled=False))
        real = f1_score(rows.y_true, rows.y_pred)
        print(name, real, by_command["f1"], by_library.f1, by_library.bands["f1"])
        assert [by_command["f1"], by_library.f1] == pytest.approx([real] * 2, abs=0.005)


def test_an_unfit_reference_is_refused(run, write):
    with pytest.raises(InputError, match="positives and negatives"):
        Estimator(scores_of(TODAY, labelled=False))
    with pytest.raises(InputError, match="scale"):
        Estimator(scores_of(REFERENCE)).estimate(Scores(scale="real"))
    assert math.isnan(Estimator(scores_of(REFERENCE)).estimate(Scores()).f1)
    run("report", write("log.csv", TODAY), "--score", "", "--save", "bare.tally")
    assert "holds no scores" in run.error("report", "log.csv", "--reference", "bare.tally")


def test_the_table_shows_the_periods_of_an_estimate_in_the_zone():
    reference = Scores()
    reference.update_many([0, 0, 1, 1], [0.2, 0.8, 0.2, 0.8])
    monitor = Monitor(reference=reference, time="ts", tumbling="1h", zone="Asia/Tokyo")
    monitor.update({"score": 0.8, "ts": "2025-03-01T03:10Z"})
    table = str(monitor.report())
    assert "start (Asia/Tokyo)" in table and "\n2025-03-01 12:00 " in table
