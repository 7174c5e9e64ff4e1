"""Every kind of column counts as its values would, one at a time."""

from collections import Counter
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamtally import Confusion, Tumbling, from_bytes

from .checks import assert_same, cells
from .streams import T0

INTEGER_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def read_only(values):
    array = np.array(values)
    array.flags.writeable = False
    return array


def unaligned(values):
    array = np.array(values)
    return np.frombuffer(b"\0" + array.tobytes(), dtype=array.dtype, offset=1)


def chunks_with_their_own_dictionaries(values):
    return pa.chunked_array([pa.array(p).dictionary_encode() for p in (values[:3], values[3:])])


class Tensor:
    """Like a CPU tensor: it has `__array__` and a length, and its items are tensors too."""

    def __init__(self, values):
        self.values = np.array(values)

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values, dtype=dtype)

    def __len__(self):
        return len(self.values)

    def __iter__(self):
        return map(Tensor, self.values)


ANY_VALUES = {
    "list": list,
    "tuple": tuple,
    "list of numpy scalars": lambda v: list(np.array(v)),
    "numpy": np.array,
    "numpy object": lambda v: np.array(v, dtype=object),
    "numpy strided": lambda v: np.repeat(v, 3)[::3],
    "numpy reversed": lambda v: np.array(v[::-1])[::-1],
    "numpy column of a table": lambda v: np.column_stack([v, v[::-1]])[:, 0],
    "numpy read-only": read_only,
    "numpy unaligned": unaligned,
    "numpy byte-swapped": lambda v: np.array(v).astype(np.array(v).dtype.newbyteorder()),
    "numpy masked, none missing": np.ma.array,
    "pandas": pd.Series,
    "pandas shuffled index": lambda v: pd.Series(v, index=range(len(v), 0, -1)),
    "pandas index": pd.Index,
    "pandas object": lambda v: pd.Series(v, dtype=object),
    "pandas nullable": lambda v: pd.Series(v).convert_dtypes(),
    "pandas arrow": lambda v: pd.Series(v).convert_dtypes(dtype_backend="pyarrow"),
    "pandas category": lambda v: pd.Series(v, dtype="category"),
    "pandas Categorical": pd.Categorical,
    "polars": pl.Series,
    "polars chunked": lambda v: pl.concat([pl.Series(v[:3]), pl.Series(v[3:])], rechunk=False),
    "arrow": pa.array,
    "arrow sliced": lambda v: pa.array(v[-3:] + v + v[:2])[3:-2],
    "arrow chunked": lambda v: pa.chunked_array([v[:3], [], v[3:]], type=pa.array(v).type),
    "arrow dictionary": lambda v: pa.array(v).dictionary_encode(),
    "arrow dictionaries": chunks_with_their_own_dictionaries,
}
INTEGERS = {
    **{f"numpy {t}": lambda v, t=t: np.array(v, dtype=t) for t in INTEGER_TYPES},
    **{f"arrow {t}": lambda v, t=t: pa.array(v, type=t) for t in INTEGER_TYPES},
    **{f"numpy float{b}": lambda v, b=b: np.array(v, dtype=f"float{b}") for b in (16, 32, 64)},
    "polars uint8": lambda v: pl.Series(v, dtype=pl.UInt8),
    "tensor": Tensor,
}
STRINGS = {
    "numpy StringDType": lambda v: np.array(v, dtype=np.dtypes.StringDType()),
    "pandas unused category": lambda v: pd.Categorical(v, categories=["unused", *sorted(set(v))]),
    "polars categorical": lambda v: pl.Series(v, dtype=pl.Categorical),
    "polars enum": lambda v: pl.Series(v, dtype=pl.Enum(["unused", *sorted(set(v))])),
    "arrow large_string": lambda v: pa.array(v, type=pa.large_string()),
    "arrow string_view": lambda v: pa.array(v, type=pa.string_view()),
    "arrow null sliced off": lambda v: pa.array([None, *v])[1:],
}
CLASSES = {
    "bools": [False, True],
    "integers": [0, 1, 2, 100],
    "wide integers": [-(2**63), -1, 70_000, 2**53 + 1, 2**63 - 1],
    "whole floats": [-1.0, 0.0, 3.0],
    "strings": ["", "a", "ab", "1", "猫", "longer than twelve bytes", "longer than twelve bytes!"],
}
CASES = [
    *[(classes, name) for classes in CLASSES for name in ANY_VALUES],
    *[("integers", name) for name in INTEGERS],
    *[("strings", name) for name in STRINGS],
]
COLUMNS = ANY_VALUES | INTEGERS | STRINGS


def rows(classes, n):
    rng = np.random.default_rng(n)
    return [[classes[i] for i in rng.integers(len(classes), size=n)] for _ in range(2)]


def assert_counts(cm, true, pred):
    assert cells(cm) == Counter(zip(true, pred, strict=True))
    assert cm.labels == sorted({*true, *pred})
    assert {type(label) for label in cm.labels} == {str if isinstance(true[0], str) else int}


@pytest.mark.parametrize("n", [9, 5003])
@pytest.mark.parametrize(("classes", "column"), CASES)
def test_labels(classes, column, n):
    true, pred = rows(CLASSES[classes], n)
    make, cm = COLUMNS[column], Confusion()
    cm.update_many(make(true), make(pred))
    assert_counts(cm, true, pred)
    # Columns of unlike kinds, and single events, must find the same labels.
    cm.update_many(make(pred), true)
    cm.update(true[0], pred[0])
    assert_counts(from_bytes(cm.to_bytes()), true + pred + true[:1], pred + true + pred[:1])


@pytest.mark.parametrize("true_type", [*INTEGER_TYPES, "bool", "float32"])
@pytest.mark.parametrize("pred_type", ["bool", "int8", "uint16", "int64", "float64"])
def test_columns_of_unlike_widths(true_type, pred_type):
    (true, pred), cm = rows([0, 1], 1001), Confusion()
    cm.update_many(np.array(true, dtype=true_type), np.array(pred, dtype=pred_type))
    assert_counts(cm, true, pred)


@pytest.mark.parametrize("dtype", INTEGER_TYPES[:-1])
def test_the_ends_of_each_integer_type(dtype):
    true, pred = rows([int(np.iinfo(dtype).min), 1, int(np.iinfo(dtype).max)], 300)
    cm = Confusion()
    cm.update_many(np.array(true, dtype=dtype), np.array(pred, dtype=dtype))
    assert_counts(cm, true, pred)


@pytest.mark.parametrize("stray", [2, -1, 256, 2**32, 2**32 + 1])
@pytest.mark.parametrize("row", [0, 4097, 70_000])
def test_one_stray_label_in_a_binary_batch(stray, row):
    (true, pred), cm = rows([0, 1], 70_001), Confusion()
    pred[row] = stray
    cm.update_many(np.array(true), np.array(pred))
    assert_counts(cm, true, pred)


def test_a_list_of_integers_and_floats_keeps_every_digit():
    cm, labels = Confusion(), [2**53 + 1, 1.0, 2**53, True]
    cm.update_many(labels, labels)
    assert cm.labels == [1, 2**53, 2**53 + 1]


@pytest.mark.parametrize("names", [int, str])
def test_ten_thousand_classes(names):
    true = [names(i) for i in range(10_000)]
    cm = Confusion(window=Tumbling(1))
    for second in range(3):
        cm.update_many(true, true[:5000] + true[:5000], t=T0 + second)
    assert (len(cm.labels), cm.accuracy(), cm.recall(average="macro")) == (10_000, 0.5, 0.5)
    assert cm.counts(true[0]) == (1, 1, 0, 9998)
    assert len(cm.to_bytes()) < 3 * 10_000 * 100


def test_equal_numbers_are_one_label():
    cm = Confusion()
    for one in (True, 1, 1.0, np.int64(1), np.uint8(1), np.float32(1), np.True_):
        cm.update(one, -0.0)
    assert cells(cm) == {(1, 0): 7}
    assert [type(label) for label in cm.labels] == [int, int]


@pytest.mark.parametrize("column", ["list", "numpy", "pandas", "polars", "arrow"])
@pytest.mark.parametrize("label", [1, "a"])
def test_an_empty_batch_changes_nothing(column, label):
    cm = Confusion()
    cm.update(label, label)
    before = cm.to_bytes()
    cm.update_many(COLUMNS[column]([]), COLUMNS[column]([]))
    assert cm.to_bytes() == before


@pytest.mark.parametrize(
    ("weights", "column"),
    [
        *[([0.5, 2.0, 0.0, 4.25, 1.0], name) for name in ANY_VALUES],
        *[([5, 2, 0, 4, 1], name) for name in INTEGERS],
        ([True, True, False, True, True], "numpy"),
    ],
)
def test_weights(weights, column):
    cm = Confusion()
    cm.update_many([1, 1, 7, 0, 1], [1, 0, 8, 0, 1], w=COLUMNS[column](weights))
    want = {(1, 1): weights[0] + weights[4], (1, 0): weights[1], (0, 0): weights[3]}
    assert (cells(cm), cm.labels) == (want, [0, 1])


@pytest.mark.parametrize("w", [2, 2.0, np.float32(2), np.int8(2)])
def test_one_weight_and_one_time_serve_a_whole_batch(w):
    cm = Confusion(window=Tumbling(60))
    cm.update_many([1, 1, 0], [1, 1, 1], w=w, t=T0)
    assert cells(cm) == {(1, 1): 4, (0, 1): 2}
    assert [start.timestamp() for start, _ in cm.history()] == [T0]


SECONDS = [T0, T0 + 59, T0 + 60, T0 + 61, T0 + 185]
AWARE = [datetime.fromtimestamp(s, UTC) for s in SECONDS]
NAIVE = [moment.replace(tzinfo=None) for moment in AWARE]
ZONED = [moment.astimezone(timezone(timedelta(hours=5, minutes=30))) for moment in AWARE]
TIMES = {
    "integers": SECONDS,
    "floats": [float(s) for s in SECONDS],
    "numpy int32": np.array(SECONDS, dtype=np.int32),
    "numpy uint64": np.array(SECONDS, dtype=np.uint64),
    "numpy strided floats": np.repeat(np.array(SECONDS, dtype=float), 2)[::2],
    "aware datetimes": AWARE,
    "naive datetimes": NAIVE,
    "zoned datetimes": ZONED,
    **{f"datetime64[{u}]": np.array(NAIVE, dtype=f"M8[{u}]") for u in ("s", "ms", "us", "ns")},
    "pandas naive": pd.Series(NAIVE),
    "pandas zoned": pd.Series(ZONED),
    "pandas index": pd.DatetimeIndex(ZONED).as_unit("ms"),
    "polars naive": pl.Series(NAIVE),
    "polars zoned": pl.Series(AWARE).dt.convert_time_zone("Asia/Tokyo"),
    "arrow naive": pa.array(NAIVE, type=pa.timestamp("s")),
    "arrow zoned": pa.chunked_array([AWARE[:2], AWARE[2:]], type=pa.timestamp("ms", "+09:00")),
}


@pytest.mark.parametrize("name", TIMES)
@pytest.mark.usefixtures("far_from_utc")
def test_times(name):
    times = TIMES[name]
    batched, single = Confusion(window=Tumbling(60)), Confusion(window=Tumbling(60))
    batched.update_many([1] * 5, [1] * 5, t=times)
    for t in times.to_pylist() if name.startswith("arrow") else times:
        single.update(1, 1, t=t)
    for cm in (batched, single):
        history = [(start.timestamp() - T0, period.total) for start, period in cm.history()]
        assert_same(history, [(0, 2), (60, 2), (180, 1)])


@pytest.mark.parametrize("odd", [999, 1023, 1024, -1])
@pytest.mark.parametrize("kind", [np.int16, np.int64])
def test_a_long_batch_of_many_classes(kind, odd):
    y, p = np.random.default_rng(0).integers(990, 1000, (2, 300_000)).astype(kind)
    y[-1] = odd
    cm = Confusion()
    cm.update(995, 5)  # so that codes are not in the order of the labels
    cm.update_many(y, p)
    labels, places = np.unique(np.c_[[y, p], [995, 5]], return_inverse=True)
    expected = np.zeros((len(labels), len(labels)))
    np.add.at(expected, tuple(places.reshape(2, -1)), 1)
    assert cm.labels == labels.tolist()
    np.testing.assert_array_equal(cm.matrix(), expected)
