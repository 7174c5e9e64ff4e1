"""Long batches of plain arrays take shortcuts, which must count as single events do."""

import time

import numpy as np
import pytest

from streamtally import Confusion, Decay, Grouped, Sliding, Tumbling
from streamtally._core import native
from streamtally.tallies import accumulator, read

from .checks import refused
from .streams import T0

ROWS = 6000
WINDOWS = [Sliding("10m", "2m"), Tumbling("3m", keep=2), Decay("1h"), Decay("2s"), Decay("9h")]


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr(accumulator, "CHUNK_CELLS", 300)


def rows(labels, dtype=np.int64):
    """Times in order, then jittered, then too old, then shuffled; and labels for them."""
    rng = np.random.default_rng(0)
    t = T0 + np.linspace(0, 900, ROWS)
    t[::3] = t[::3].round(3)
    t[2000:3000] += rng.uniform(-1, 1, 1000)
    t[4000:4700] = T0 - 5000
    rng.shuffle(t[5000:5600])
    y = rng.choice(labels, ROWS)
    p = np.where(rng.random(ROWS) < 0.9, y, rng.choice(labels, ROWS))
    return y.astype(dtype), p.astype(dtype), t


def assert_counts_as_events(window, y, p, t):
    batch, single = Confusion(window), Confusion(window)
    batch.update_many(y, p, t=t)
    for true, pred, when in zip(y.tolist(), p.tolist(), t, strict=True):
        single.update(true, pred, t=when)
    assert (read.clock(batch), batch.too_old) == (read.clock(single), single.too_old)
    views = [[period for _, period in cm.history()] + [cm.snapshot()] for cm in (batch, single)]
    for got, want in zip(*views, strict=True):
        assert (got.labels, read.events_in_view(got)) == (want.labels, read.events_in_view(want))
        np.testing.assert_allclose(read.pairs(got), read.pairs(want), rtol=1e-12)


@pytest.mark.parametrize("window", WINDOWS, ids=repr)
@pytest.mark.parametrize(
    ("labels", "dtype"),
    [([1, 0], "i8"), ([0, 1], "?"), ([1], "i4"), ([3, 7, 31], "i2"), (range(20), "u8")],
)
def test_a_timed_batch_counts_as_its_events_do(window, labels, dtype):
    assert_counts_as_events(window, *rows(labels, dtype))


@pytest.mark.parametrize("window", WINDOWS[::2], ids=repr)
@pytest.mark.parametrize("unit", ["M8[ns]", "M8[ms]", "M8[m]", "i8", "from 0", "before 1970"])
def test_times_of_every_kind(window, unit):
    y, p, t = rows([0, 1, 2])
    if unit.startswith("M8"):
        t = (t * 1e6).astype("M8[us]").astype(unit)
    else:
        t = t.astype(unit) if unit == "i8" else t - T0 - (500 if unit == "before 1970" else 0)
    assert_counts_as_events(window, y, p, t)


@pytest.mark.parametrize("unit", ["M8[ns]", "M8[us]", "f8"])
@pytest.mark.parametrize("days", [10, 50])
def test_times_that_lie_weeks_apart_under_a_half_life_of_years(unit, days):
    y, p, _ = rows([0, 1])
    t = T0 - np.random.default_rng(2).uniform(0, days * 86400, ROWS)
    t = t if unit == "f8" else (t * 1e6).astype("M8[us]").astype(unit)
    assert_counts_as_events(Decay("1000d"), y, p, t)


@pytest.mark.parametrize("window", WINDOWS[::2], ids=repr)
@pytest.mark.parametrize("labels", [[0], [0, 1], [0, 1, 3]], ids=str)
@pytest.mark.parametrize("new", [1, 2, 40, -1])
def test_a_label_that_first_comes_late(window, labels, new):
    y, p, t = rows(labels)
    y[1500] = p[4400] = new
    p[3500] = new + 3
    assert_counts_as_events(window, y, p, t)


@pytest.mark.parametrize("window", WINDOWS[::2], ids=repr)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e13, time.time() + 1e6], ids="nimxf")
def test_a_bad_time_late_in_a_batch_changes_nothing(window, bad):
    cm, (y, p, t) = Confusion(window), rows([0, 1])
    cm.update(1, 1, t=T0)
    t[3333] = bad
    with refused(cm, match="in row 3333"):
        cm.update_many(y, p, t=t)


@pytest.mark.parametrize("window", WINDOWS, ids=repr)
def test_the_shortcut_takes_every_whole_step_of_plain_rows(window):
    book = native.Codebook()
    book.reset([1, 0])
    taken = native.add_timed_pairs(window._new_store(2), book, *rows([0, 1]), 2**62)
    assert ROWS - 256 < taken <= ROWS


def test_lists_and_integer_groups_equal_a_bincount():
    y, p, _ = rows([0, 1, 2])
    y[:1000] %= 2
    keys = np.random.default_rng(1).choice([-5, 0, 7, 2**40], ROWS)
    cm, grouped = Confusion(), Grouped(Confusion(), "key")
    cm.update_many(y.tolist(), p.tolist())
    grouped.update_many(keys, y, p)
    np.testing.assert_array_equal(cm.matrix().ravel(), np.bincount(3 * y + p))
    assert grouped.keys() == [(-5,), (0,), (7,), (2**40,)]
    for (key,), group in grouped.items():
        want = np.bincount((3 * y + p)[keys == key], minlength=9)
        np.testing.assert_array_equal(group.matrix().ravel(), want)
