"""`aggregate` gives the single pass, on a two-process Dask cluster and on Spark alike."""

import functools

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from streamtally import (
    ClassScores,
    Confusion,
    Decay,
    Grouped,
    InputError,
    Last,
    MergeError,
    MultiLabel,
    Scores,
    Sliding,
    Tumbling,
)

from .common import START, assert_same_counts, single_pass

KINDS = {
    "confusion": (Confusion, "y_pred"),
    "scores": (Scores, "score"),
    "grouped": (lambda window: Grouped(Confusion(window), ["year", "sex"]), "y_pred"),
}
WINDOWS = [None, Sliding("10d", "1d"), Tumbling("7d"), Decay("3d"), Last(1000)]
GOOD = pd.DataFrame({"y_true": [1, 0, 1], "y_pred": [1, 1, 0], "score": [0.9, 0.6, 0.2]})


@pytest.fixture(scope="module")
def logs(request, engine):
    @functools.cache
    def load(name):
        log = request.getfixturevalue(name)
        return log, engine.split(log, 3)

    return load


@pytest.mark.parametrize("window", WINDOWS, ids=repr)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", ["simulated", "census"])
def test_partitions_give_the_single_pass(engine, logs, name, kind, window):
    log, frame = logs(name)
    make, second = KINDS[kind]
    pattern = make(window)
    got = engine.aggregate(frame, pattern, t="ts")
    ordered = log.sort_values("ts") if isinstance(window, Last) else log
    want = single_pass(pattern, ordered, second, t="ts")
    assert_same_counts(got, want, 1e-9 if isinstance(window, Decay) else 0)
    assert pattern.total == 0


def test_the_census_log_gives_scikit_learns_figures(engine, logs):
    _, frame = logs("census")
    years = engine.aggregate(frame, Grouped(Confusion(), "year"))
    assert years.overall().counts(1) == (120_069, 28_776, 19_130, 109_702)
    f1 = [round(cm.f1(), 6) for _, cm in years.items()]
    assert f1 == [0.832853, 0.831632, 0.835181, 0.835034]


def test_equal_rows_stay_events_of_their_own(engine, simulated):
    log = simulated[["y_true", "y_pred"]].assign(count=simulated.index % 3)
    pattern = Grouped(Confusion(), "count")
    got = engine.aggregate(engine.split(log, 3), pattern).overall()
    want = single_pass(pattern, log).overall()
    assert got.interval("f1") == want.interval("f1")
    for tally in (got, want):
        tally.revert(1, 1)
    assert got.counts(1) == want.counts(1)


def test_weights_and_other_column_names(engine, simulated):
    log = simulated.rename(columns={"y_true": "a.b", "y_pred": "it`s said"})
    got = engine.aggregate(
        engine.split(log, 2), Confusion(), y_true="a.b", y_pred="it`s said", w="w"
    )
    want = metrics.confusion_matrix(simulated.y_true, simulated.y_pred, sample_weight=log.w)
    np.testing.assert_allclose(got.matrix(), want, rtol=1e-9)


def test_groups_of_scores_and_groups_by_a_counted_column(engine, logs):
    log, frame = logs("simulated")
    pattern = Grouped(Scores(), "sex")
    assert_same_counts(engine.aggregate(frame, pattern), single_pass(pattern, log, "score"))
    pattern = Grouped(Confusion(), "y_true")
    assert_same_counts(engine.aggregate(frame, pattern), single_pass(pattern, log))


def test_class_scores_from_columns_or_from_lists(engine):
    rng, labels = np.random.default_rng(0), ["cat", "dog", "owl"]
    table, y_true = rng.dirichlet([1, 1, 1], 200), rng.choice(labels, 200)
    want = ClassScores(labels)
    want.update_many(y_true, table)
    log = pd.DataFrame(table, columns=labels).assign(y_true=y_true, score=table.tolist())
    frame = engine.split(log, 2) if engine.name == "spark" else objects(log)
    for y_score in (["owl", "cat", "dog"], "score"):
        got = engine.aggregate(frame, ClassScores(labels), y_score=y_score)
        assert got.roc_auc(average=None).tolist() == want.roc_auc(average=None).tolist()


def test_label_sets_from_indicators_or_from_lists(engine):
    table = np.random.default_rng(0).integers(0, 2, (200, 4))
    log = pd.DataFrame(table, columns=list("abcd")).assign(
        y_true=[list(map(str, np.flatnonzero(row))) for row in table[:, :2]],
        y_pred=[list(map(str, np.flatnonzero(row))) for row in table[:, 2:]],
    )
    frame = engine.split(log, 2) if engine.name == "spark" else objects(log)
    want = metrics.f1_score(table[:, :2], table[:, 2:], average=None)
    for columns in ({}, {"y_true": ["a", "b"], "y_pred": ["c", "d"]}):
        got = engine.aggregate(frame, MultiLabel(), **columns)
        np.testing.assert_allclose(got.f1(average=None), want)


def objects(log):
    """A Dask dataframe that keeps lists, which Dask would otherwise turn into strings."""
    import dask
    import dask.dataframe as dd

    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_pandas(log, npartitions=2)


def test_a_deep_tree_keeps_the_order_of_rows_with_one_time(engine, request):
    log = pd.DataFrame({"y_true": range(70), "y_pred": 0, "ts": START})
    if engine.name == "spark":
        rows = request.getfixturevalue("spark").range(0, 70, 1, 35)
        frame = rows.selectExpr("id y_true", "0 y_pred", f"{START} ts")
    else:
        frame = engine.split(log, 35)
    pattern = Confusion(Last(69))
    got = engine.aggregate(frame, pattern, t="ts")
    assert_same_counts(got, single_pass(pattern, log, t="ts"))


def test_without_times_a_time_window_counts_every_row_now(engine):
    got = engine.aggregate(engine.frame(GOOD, GOOD), Confusion(Tumbling(0.001)))
    assert (got.total, len(got.history())) == (6, 1)


def test_empty_partitions_are_fine(engine):
    empty = GOOD[:0]
    got = engine.aggregate(engine.frame(empty, GOOD, empty), Confusion())
    assert got.counts(1) == (1, 1, 1, 0)
    pattern = Grouped(Scores(Sliding("1h")), "y_pred")
    nothing = engine.aggregate(engine.frame(empty, empty), pattern)
    assert nothing is not pattern
    assert nothing.to_bytes() == pattern.to_bytes()


@pytest.fixture(scope="module")
def unreadable(engine):
    """A frame whose every task fails, so that any other error shows that no task ran."""
    frame = engine.frame(GOOD)
    if engine.name == "dask":
        frame = frame.map_partitions(lambda part: 1 / 0, meta=GOOD[:0])
    else:
        frame = frame.mapInArrow(lambda batches: 1 / 0, frame.schema)
    with pytest.raises(Exception, match="division by zero"):
        engine.aggregate(frame, Confusion())
    return frame


def used():
    tally = Confusion()
    tally.update(1, 1)
    return tally


@pytest.mark.parametrize(
    ("pattern", "columns", "error", "message"),
    [
        (Confusion(), {"y_true": "label"}, InputError, "no column 'label' for y_true.*'score'"),
        (Confusion(), {"y_pred": "a.b"}, InputError, "no column 'a.b' for y_pred"),
        (Scores(), {"y_score": "p"}, InputError, "no column 'p' for y_score"),
        (ClassScores([0, 1]), {"y_score": ["score", "p"]}, InputError, "no column 'p'"),
        (Confusion(), {"w": "weight"}, InputError, "no column 'weight' for w"),
        (Confusion(Sliding("1h")), {"t": "ts"}, InputError, "no column 'ts' for t"),
        (Grouped(Confusion(), "site"), {}, InputError, "no column 'site' for by"),
        (Confusion(), {"y_pred": None}, InputError, "y_pred must name a column"),
        (Confusion(), {"w": GOOD.score}, InputError, "w must name a column"),
        (Confusion(), {"t": ["score"]}, InputError, "t must name a column"),
        (Scores(), {"y_score": []}, InputError, "y_score must name a column"),
        (Confusion(Decay(events=9)), {"t": "score"}, MergeError, "no order.*Decay by time"),
        (Grouped(Scores(Last(9)), "y_pred"), {}, MergeError, "no order.*t="),
        (used(), {}, InputError, "empty tally"),
        (Confusion, {}, InputError, "empty tally"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(
    engine, unreadable, pattern, columns, error, message
):
    with pytest.raises(error, match=message):
        engine.aggregate(unreadable, pattern, **columns)


def test_another_kind_of_frame_is_refused(engine):
    with pytest.raises(InputError, match=f"Give a {engine.name.title()} dataframe"):
        engine.aggregate(GOOD, Confusion())


@pytest.mark.parametrize(
    ("pattern", "columns", "bad", "message"),
    [
        (Scores(), {}, {"score": [0.5, 0.5, 7.5]}, r"7\.5 in row 2.*scale="),
        (Scores(), {}, {"score": [0.5, None, 0.5]}, "in row 1"),
        (Confusion(), {"w": "score"}, {"score": [1, -2.0, 1]}, r"weight -2\.0 in row 1"),
        (Scores(Last(5)), {"t": "y_pred"}, {"score": [0.5, 0.5, 7.5]}, r"7\.5 in row 2"),
    ],
)
def test_a_bad_rows_error_reaches_the_driver_with_its_cause(engine, pattern, columns, bad, message):
    with pytest.raises(InputError, match=f"^Partition 1: .*{message}"):
        engine.aggregate(engine.frame(GOOD, GOOD.assign(**bad)), pattern, **columns)


def test_a_merge_that_is_refused_reaches_the_driver(engine):
    frame = engine.frame(GOOD, GOOD.assign(y_true=2, y_pred=3))
    with pytest.raises(MergeError, match="max_classes"):
        engine.aggregate(frame, Confusion(max_classes=3))
