"""Whole columns at a time."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import streamtally
from streamtally import Confusion, Decay, Grouped, Sliding

from .data import T0, labels, names
from .harness import scaled, speed


def matrix(y, p, window=None, t=None):
    cm = Confusion(window=window)
    cm.update_many(y, p, t=t)
    return cm.matrix().ravel()


@speed("`update_many`, 256 int64 rows, 10,000 times", against="`np.bincount(2 * y + p)`", target=2)
def test_short_batches():
    y, p = labels(256)

    def ours():
        cm = Confusion()
        for _ in range(10_000):
            cm.update_many(y, p)
        return cm.matrix().ravel() / 10_000

    def peer():
        for _ in range(10_000):
            counts = np.bincount(2 * y + p)
        return counts

    return ours, peer


@speed(
    "`update_many`, 10M binary int64 rows", against="`y.max(), p.max()`", target=0.85, agree=False
)
def test_long_binary_batch():
    y, p = labels(scaled(10_000_000))
    return lambda: matrix(y, p), lambda: (y.max(), p.max())


@speed("`update_many`, 10M rows, 20 classes", against="`np.bincount(20 * y + p)`", target=2.5)
def test_long_batch_of_20_classes():
    y, p = labels(scaled(10_000_000), classes=20)
    return lambda: matrix(y, p), lambda: np.bincount(20 * y + p)


@speed(
    "`update_many`, 10M rows, 1,000 classes",
    against="`np.bincount(1000 * y + p)`",
    target=0.8,
    agree=False,  # They are compared once, untimed: the row times the counting alone.
)
def test_long_batch_of_1000_classes():
    y, p = labels(scaled(10_000_000), classes=1000)

    def ours():
        cm = Confusion()
        cm.update_many(y, p)
        return cm

    def peer():
        return np.bincount(1000 * y + p)

    np.testing.assert_array_equal(ours().matrix().ravel(), peer())
    return ours, peer


@speed(
    "`update_many`, 10M rows in 1,000 integer groups",
    against="`np.bincount(4 * key + 2 * y + p)`",
    target=0.8,
)
def test_long_batch_in_1000_groups():
    y, p = labels(scaled(10_000_000))
    keys = np.random.default_rng(1).integers(1000, size=len(y))

    def ours():
        grouped = Grouped(Confusion(), "key")
        grouped.update_many(keys, y, p)
        return grouped[999].matrix().ravel()

    return ours, lambda: np.bincount(4 * keys + 2 * y + p)[-4:]


@speed(
    "`update_many`, 1M Arrow strings, 20 classes",
    against="Polars `group_by().len()`, one thread",
    target=1,
)
def test_arrow_strings():
    assert pl.thread_pool_size() == 1
    y, p = (pa.array(names(20)).take(codes) for codes in labels(1_000_000, classes=20))
    frame = pl.DataFrame({"y": y, "p": p})
    return (
        lambda: np.sort(matrix(y, p)),
        lambda: np.sort(frame.group_by("y", "p").len()["len"].to_numpy()),
    )


@pytest.mark.parametrize("classes", [2, 20])
@pytest.mark.parametrize("window", ["Sliding", "Decay"])
@speed(
    "`update_many` with times, `{window}`, 10M rows, {classes} classes",
    against="the same rows with no window",
    target=0.45,
    agree=False,
)
def test_timed_batch(window, classes):
    y, p = labels(scaled(10_000_000), classes)
    # Two hours of float seconds, in order, so periods both open and expire within the batch.
    t = T0 + np.linspace(0, 7200, len(y))
    chosen = {"Sliding": Sliding("1h"), "Decay": Decay("10m")}[window]
    return lambda: matrix(y, p, chosen, t), lambda: matrix(y, p)


@speed(
    "`Scores.update_many` and `roc_auc`, 1M rows", against="scikit-learn `roc_auc_score`", target=10
)
def test_scores():
    y, _ = labels(1_000_000)
    score = 1 / (1 + np.exp(np.random.default_rng(1).normal(1 - 2 * y, 1.5)))

    def ours():
        sc = streamtally.Scores()
        sc.update_many(y, score)
        return sc.roc_auc()

    return ours, lambda: roc_auc_score(y, score)
