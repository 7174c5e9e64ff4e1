"""The shapes that users bring, each beside the plainest one. None may fall off a cliff."""

import itertools
import sys
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from streamtally import Confusion, Decay, Grouped, Last, Sliding, Tumbling

from .data import T0, labels, names
from .harness import COMMAND, run, speed

EVENTS, ROWS = 20_000, 1_000_000
WINDOWS = {
    "no window": None,
    "`Last`": Last(1000),
    "`Sliding`": Sliding("1h"),
    "`Tumbling`": Tumbling("1m"),
    "`Decay`": Decay("1m"),
    "`Decay(events=)`": Decay(events=1000),
}


def each(update, *columns):
    def loop():
        for row in zip(*columns, strict=True):
            update(*row)

    return loop


def plain_events():
    return each(Confusion().update, *(column.tolist() for column in labels(EVENTS)))


def events(shape):
    y, p = labels(EVENTS)
    true, pred, ones = y.tolist(), p.tolist(), [1.0] * EVENTS
    seconds = T0 + np.arange(EVENTS) / 100
    plain, timed = Confusion().update, Confusion(Sliding("1h")).update
    times = {
        "float times": seconds.tolist,
        "datetimes": lambda: [datetime.fromtimestamp(t, UTC) for t in seconds],
        "np.datetime64": lambda: list((seconds * 1e3).astype("M8[ms]")),
        "pandas timestamps": lambda: list(pd.to_datetime(seconds, unit="s")),
    }
    if shape in times:
        return each(timed, true, pred, ones, times[shape]())
    if shape == "1,000 groups":
        keys = np.random.default_rng(0).integers(0, 1000, EVENTS).tolist()
        return each(Grouped(Confusion(), "key").update, keys, true, pred)
    if shape == "keywords":
        return each(lambda y, p: plain(y_true=y, y_pred=p, w=1.0), true, pred)
    columns = {
        "strings": [np.array(names(2))[side].tolist() for side in (y, p)],
        "NumPy scalars": [list(y), list(p)],
        "weights": [true, pred, np.linspace(0.5, 2, EVENTS).tolist()],
        "1,000 classes": [side.tolist() for side in labels(EVENTS, classes=1000)],
    }
    return each(plain, *columns[shape])


@pytest.mark.parametrize(
    "shape",
    [
        *("strings", "NumPy scalars", "keywords", "weights", "1,000 classes", "1,000 groups"),
        *("float times", "datetimes", "np.datetime64", "pandas timestamps"),
    ],
)
@speed("`update`, {shape}", against="`update` of two ints", target=0.1, agree=False)
def test_shapes_of_events(shape):
    return events(shape), plain_events()


@pytest.mark.parametrize("window", WINDOWS)
@speed(
    "`update` with a weight, then `f1()`, {window}",
    against="`update` of two ints",
    target=0.1,
    agree=False,
)
def test_a_read_after_every_event(window):
    y, p = (column.tolist() for column in labels(EVENTS))
    times = (T0 + np.arange(EVENTS) / 4).tolist()

    def ours():
        cm = Confusion(WINDOWS[window])
        for true, pred, t in zip(y, p, times, strict=True):
            cm.update(true, pred, 0.7, t)
            cm.f1()

    return ours, plain_events()


def batch(shape):
    y, p = labels(ROWS, classes=1000 if shape == "1,000 classes" else 20)
    rng, text = np.random.default_rng(0), np.array(names(20))
    if shape == "1,000 groups":
        keys = rng.integers(0, 1000, ROWS)
        return lambda: Grouped(Confusion(), "key").update_many(keys, y % 2, p % 2)
    if shape == "shuffled times":
        t = T0 + rng.uniform(0, 3600, ROWS)
        return lambda: Confusion(Sliding("1h")).update_many(y, p, t=t)
    make = {
        "pandas strings": lambda side: pd.Series(text[side]),
        "pandas categoricals": lambda side: pd.Series(text[side], dtype="category"),
        "Polars strings": lambda side: pl.Series(text[side]),
        "Polars categoricals": lambda side: pl.Series(text[side], dtype=pl.Categorical),
        "lists": np.ndarray.tolist,
        "one class in 99.9%": lambda side: side * (rng.random(ROWS) < 0.001),
    }.get(shape, np.asarray)
    columns = make(y), make(p), rng.random(ROWS) if shape == "weights" else None
    return lambda: Confusion().update_many(*columns)


@pytest.mark.parametrize(
    "shape",
    [
        *map(" ".join, itertools.product(("pandas", "Polars"), ("strings", "categoricals"))),
        *("lists", "weights", "shuffled times", "one class in 99.9%"),
        *("1,000 classes", "1,000 groups"),
    ],
)
@speed(
    "`update_many`, 1M rows, {shape}", against="`np.bincount(20 * y + p)`", target=0.1, agree=False
)
def test_shapes_of_batches(shape):
    y, p = labels(ROWS, classes=20)
    return batch(shape), lambda: np.bincount(20 * y + p)


@speed("`streamtally --help`", against='`python -c "import numpy"`', target=0.34, agree=False)
def test_help():
    return lambda: run(*COMMAND, "--help"), lambda: run(sys.executable, "-c", "import numpy")
