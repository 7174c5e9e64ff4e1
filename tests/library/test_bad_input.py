"""Bad input raises an error that says what to do, and leaves the tally as it was."""

import math
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import streamtally
from streamtally import Confusion, Decay, InputError, Last, MergeError, Sliding, Tumbling

from .checks import cells, refused
from .recount import WINDOWS
from .streams import T0

NAN, LATER = math.nan, T0 + 1000


def holding(labels, window=None, **settings):
    cm = Confusion(window=window, **settings)
    cm.update_many(labels, labels, t=T0)
    return cm


@pytest.fixture(params=WINDOWS, ids=repr)
def window(request):
    return request.param.window


@pytest.fixture(params=[model for model in WINDOWS if model.timed], ids=repr)
def timed(request):
    return holding([0, 1], request.param.window)


def test_every_error_is_a_value_error():
    for error in (InputError, MergeError, streamtally.FormatError):
        assert issubclass(error, streamtally.Error)
    assert issubclass(streamtally.Error, ValueError)


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (None, "None"),
        (NAN, "(?i)nan"),
        (np.float32("nan"), "(?i)nan"),
        (math.inf, "inf"),
        (0.73, r"(?s)0\.73.*Scores"),
        (np.float32(0.5), r"(?s)0\.5.*Scores"),
        ("cat", "cat"),
        (b"cat", "cat"),
        (pd.NA, None),
        ([1, 0], None),
        (np.array([1, 0]), None),
        ({1}, None),
        (1 + 0j, None),
    ],
    ids=repr,
)
def test_a_bad_label(window, label, message):
    cm = holding([0, 1], window)
    for pair in ((label, 5), (5, label)):
        with refused(cm, match=message):
            cm.update(*pair, t=LATER)
    for pair in (([5, 6, label], [5, 6, 7]), ([5, 6, 7], [5, 6, label])):
        with refused(cm, match=message):
            cm.update_many(*pair, t=LATER)
    cm.update(1, 2, t=T0)
    assert cm.labels == [0, 1, 2]


GAPS = {
    "list": list,
    "numpy object": lambda v: np.array(v, dtype=object),
    "numpy masked": lambda v: np.ma.array([x or v[0] for x in v], mask=[x is None for x in v]),
    "pandas": pd.Series,
    "pandas nullable": lambda v: pd.Series(v).convert_dtypes(),
    "pandas category": lambda v: pd.Series(v, dtype="category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunked": lambda v: pa.chunked_array([v[:100], v[100:]]),
    "arrow dictionary": lambda v: pa.array(v).dictionary_encode(),
    "arrow null in the dictionary": lambda v: pa.array(v).dictionary_encode("encode"),
}


@pytest.mark.parametrize("column", GAPS)
@pytest.mark.parametrize("value", [True, 3, "cat"])
def test_a_missing_label_is_named_by_its_row(column, value):
    cm, whole = holding([value]), [value] * 140_000
    gap = GAPS[column]([*whole[:139_123], None, *whole[139_124:]])
    for pair in ((gap, whole), (whole, gap)):
        with refused(cm, match=r"\b139,?123\b"):
            cm.update_many(*pair)


@pytest.mark.parametrize("column", GAPS)
def test_a_missing_weight_or_time_is_named_by_its_row(column):
    cm, labels = holding([1], Sliding(60)), [1] * 200
    gap = GAPS[column]([T0] * 123 + [None] + [T0] * 76)
    with refused(cm, match=r"\b123\b"):
        cm.update_many(labels, labels, w=gap, t=T0)
    with refused(cm, match=r"\b123\b"):
        cm.update_many(labels, labels, t=gap)


@pytest.mark.parametrize("column", [list, np.array, np.float32, pd.Series, pl.Series, pa.array])
def test_scores_passed_as_labels_point_to_scores(column):
    cm = holding([0, 1])
    with refused(cm, match="Scores"):
        cm.update_many([0, 1, 1], column([0.0, 1.0, 0.75]))


@pytest.mark.parametrize(
    ("true", "pred"),
    [
        ([1, "1"], [1, 1]),
        (["1", 1], ["1", "1"]),
        ([1, 0], ["1", "0"]),
        (np.array(["1", "0"]), np.array([1, 0])),
        (pa.array([1, 0]), pa.array(["1", "0"])),
        (pd.Series(["a", 1]), ["a", "a"]),
        (["a", NAN], ["a", "a"]),
    ],
)
def test_strings_and_numbers_do_not_mix_in_a_new_tally(true, pred):
    cm = Confusion()
    with refused(cm):
        cm.update_many(true, pred)
    with refused(cm):
        cm.update("1", 1)


@pytest.mark.parametrize(("first", "then"), [(1, "a"), ("a", 1)])
def test_only_what_was_counted_settles_the_type_of_the_labels(window, first, then):
    cm = Confusion(window=window)
    with refused(cm):
        cm.update_many([first, None], [first, first], t=T0)
    with refused(cm):
        cm.update(first, first, w=-1, t=T0)
    cm.update(then, then, t=T0)
    assert cm.labels == [then]
    with refused(cm):
        cm.update_many([first], [first], t=T0)


@pytest.mark.parametrize(
    "batch",
    [
        {"y_pred": [1, 0]},
        {"y_pred": [1]},
        {"y_pred": np.array([1, 0, 1, 1])},
        {"y_pred": 1},
        {"y_pred": None},
        {"y_pred": {0, 1, 2}},
        {"y_pred": {0: 1, 1: 1, 2: 0}},
        {"y_pred": np.eye(3, dtype=int)},
        {"y_pred": np.array([1, 0, 1], dtype="M8[s]")},
        {"y_true": 1, "y_pred": 1},
        {"w": [1, 2]},
        {"w": [1]},
        {"w": ["1", "2", "3"]},
        {"w": np.ones((3, 2))},
        {"t": [T0, T0]},
    ],
    ids=str,
)
def test_columns_of_the_wrong_shape(batch):
    cm = holding([0, 1], Sliding(60))
    with refused(cm):
        cm.update_many(**{"y_true": [1, 0, 1], "y_pred": [1, 1, 1], "t": LATER} | batch)


def test_a_string_is_not_a_column_of_letters():
    cm = Confusion()
    with refused(cm):
        cm.update_many("cat", "cow")


@pytest.mark.parametrize("w", [-1, -1e-300, NAN, math.inf, -math.inf, "2", 1j, 10**400], ids=type)
def test_a_bad_weight(window, w):
    cm = holding([0, 1], window)
    with refused(cm):
        cm.update(5, 6, w=w, t=LATER)
    with refused(cm):
        cm.update_many([5, 5], [6, 6], w=w, t=LATER)
    with refused(cm):
        cm.update_many([5, 5], [6, 6], w=[1, w], t=LATER)


@pytest.mark.parametrize(
    "t",
    [NAN, math.inf, -math.inf, -1e30, 10**30, np.datetime64("NaT", "s"), pd.NaT, "soon"],
    ids=repr,
)
def test_a_bad_time(timed, t):
    with refused(timed):
        timed.update(5, 6, t=t)
    with refused(timed):
        timed.update_many([5, 5], [6, 6], t=[t, t])
    with refused(timed):
        timed.advance(t)


@pytest.mark.parametrize("year", ["1500", "2600"])
def test_a_date_beyond_the_range_does_not_wrap_around(year):
    cm, t = holding([1], Sliding(60, max_future=math.inf)), np.datetime64(f"{year}-01-01", "s")
    for value in (t, t.item(), np.array([t])):
        with refused(cm):
            cm.update_many([1], [1], t=value)


@pytest.mark.parametrize("t", [T0 * 1000, T0 * 1000.0])
def test_milliseconds_are_named_as_such(timed, t):
    with refused(timed, match="millisecond"):
        timed.update(1, 1, t=t)
    with refused(timed, match=r"(?s)(?=.*millisecond)(?=.*\b2\b)"):
        timed.update_many([1, 1, 1], [1, 1, 1], t=np.array([LATER, LATER, t]))
    with refused(timed, match="millisecond"):
        timed.advance(t)


def test_a_time_in_the_future_names_the_setting(timed):
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    with refused(timed, match="max_future"):
        timed.update(1, 1, t=tomorrow)
    with refused(timed, match="max_future"):
        timed.update_many([1, 1], [1, 1], t=[LATER, tomorrow.timestamp()])


@pytest.mark.parametrize("make", [Sliding, Tumbling, Decay])
@pytest.mark.parametrize(
    ("length", "settings", "allowed", "too_far"),
    [
        (3, {}, 0.9, 30),
        ("10m", {}, 59, 90),
        ("7d", {}, 299, 330),
        ("1m", {"max_future": "1h"}, 3599, 3630),
    ],
)
def test_how_far_ahead_a_time_may_be(make, length, settings, allowed, too_far):
    cm = Confusion(window=make(length, **settings))
    cm.update(1, 1, t=time.time() + allowed)
    assert cm.total == pytest.approx(1)
    with refused(cm):
        cm.update(1, 1, t=time.time() + too_far)


@pytest.mark.parametrize("make", [Sliding, Tumbling, Decay])
def test_an_infinite_max_future_lifts_the_limit(make):
    cm = Confusion(window=make("1h", max_future=math.inf))
    cm = streamtally.from_bytes(cm.to_bytes())
    cm.update(1, 1, t=datetime(2200, 1, 1))
    assert cm.total == pytest.approx(1)


@pytest.mark.parametrize(
    "make",
    [
        *[lambda n=n: Last(n) for n in (0, -1, 2.5, "10", None)],
        *[lambda s=s: Sliding(s) for s in (0, -60, NAN, math.inf, "", "1 fortnight", None)],
        lambda: Sliding(60, step=7),
        lambda: Sliding(60, step=120),
        lambda: Sliding(60, step=0),
        lambda: Sliding(60, max_future=-1),
        lambda: Tumbling(timedelta(0)),
        lambda: Tumbling(60, keep=0),
        lambda: Decay(),
        lambda: Decay(0),
        lambda: Decay(events=0),
        lambda: Decay(60, events=10),
        lambda: Confusion(window="1h"),
        lambda: Confusion(window=1000),
        lambda: Confusion(max_classes=0),
        lambda: Confusion(pos_label=0.5),
    ],
)
def test_a_setting_that_makes_no_sense(make):
    with pytest.raises(InputError):
        make()


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (Sliding(60), Sliding(120)),
        (Sliding(60, step=1), Sliding(60, step=2)),
        (Sliding(60, step=60), Tumbling(60, keep=1)),
        (Tumbling(60), Tumbling(30)),
        (Decay(60), Decay(300)),
        (Decay(60), Decay(events=60)),
        (Last(5), Last(6)),
        (None, Last(5)),
    ],
    ids=repr,
)
def test_unlike_windows_do_not_merge(left, right):
    a, b = holding([0, 1], left), holding([0, 1], right)
    for one, other in ((a, b), (b, a), (a, b.clone()), (a.clone(), b)):
        with refused(one, other, error=MergeError, match="snapshot"):
            one.merge(other)


def test_unlike_labels_do_not_merge(window):
    numbers = holding([0, 1], window)
    for other in (holding(["0", "1"], window), holding([0, 1], window, pos_label=0)):
        with refused(numbers, other, error=MergeError):
            numbers.merge(other)


def test_only_a_tally_merges():
    cm = holding([0, 1])
    with refused(cm, error=MergeError):
        cm.merge({(1, 1): 3})
    with refused(cm, error=TypeError):
        _ = cm + 1


def test_limits_need_not_match_and_the_left_ones_hold():
    strict = holding([0, 1], Sliding(60), max_classes=2)
    lax = holding([0, 1], Sliding(60, max_future=math.inf))
    merged = strict + lax
    assert cells(merged) == {(0, 0): 2, (1, 1): 2}
    with refused(merged, match="max_classes"):
        merged.update(2, 2, t=T0)
    with refused(merged, match="max_future"):
        merged.update(1, 1, t=time.time() + 3600)
    (lax + strict).update(2, 2, t=time.time() + 3600)
