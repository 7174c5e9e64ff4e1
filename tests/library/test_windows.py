"""Windows against a plain count of cells, and at their edges."""

import math
import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given

from streamtally import Confusion, Decay, Last, MergeError, Sliding, Tumbling, from_bytes

from .checks import assert_close, assert_same, cells, refused
from .kinds import IntegerLabels
from .recount import WINDOWS, count
from .streams import T0, stream, streams

KIND = IntegerLabels()


@pytest.mark.parametrize("model", WINDOWS, ids=repr)
@given(events=streams())
def test_the_cells_equal_a_recount_after_every_event(model, events):
    cm = Confusion(window=model.window)
    for i, e in enumerate(events, start=1):
        cm.update(e.true, e.pred, w=e.w, t=e.t)
        want = count(model.in_view(events[:i], max(seen.t for seen in events[:i])))
        tp = want.get((1, 1), 0)
        wrong = sum(w for (true, pred), w in want.items() if (true == 1) != (pred == 1))
        assert_close(cm.f1(pos_label=1), 2 * tp / (2 * tp + wrong) if tp + wrong else math.nan)
        assert_same(cells(cm), want)
        assert cm.labels == sorted({label for cell in want for label in cell})


@pytest.mark.parametrize("model", WINDOWS, ids=repr)
@pytest.mark.parametrize("jitter", [0, 60])
def test_one_long_batch_over_many_periods_equals_a_recount(model, jitter):
    rng = np.random.default_rng(0)
    times = T0 + np.arange(20_000) / 4 + rng.integers(jitter + 1, size=20_000)
    events = [e._replace(t=t) for e, t in zip(stream(500) * 40, times.tolist(), strict=True)]
    batched = KIND.feed_batch(Confusion(window=model.window), events)
    single = KIND.of(model.window, events)
    want = count(model.in_view(events, times.max()))
    for cm in (batched, single):
        matrix = [[want.get((true, pred), 0.0) for pred in range(4)] for true in range(4)]
        np.testing.assert_allclose(cm.matrix([0, 1, 2, 3]), matrix, rtol=1e-9, atol=1e-7)
    assert batched.too_old == single.too_old


@pytest.mark.parametrize("model", [m for m in WINDOWS if not m.decays and m.window], ids=repr)
def test_unit_weights_are_counted_exactly(model):
    events = stream(2000, weighted=False)
    want = count(model.in_view(events, max(e.t for e in events)))
    assert cells(KIND.of(model.window, events)) == want


@pytest.mark.parametrize("window", [Last(50), Sliding(50, step=1), Tumbling(50)], ids=repr)
def test_a_class_that_left_leaves_no_residue(window):
    rng, cm = np.random.default_rng(0), Confusion(window=window)
    for i in range(1000):
        cm.update(*rng.integers(10, size=2), w=10 ** rng.uniform(-6, 6), t=T0 + i)
        cm.f1(average="macro")
    for i in range(1000, 1050):
        cm.update(i % 2, i % 2, w=rng.random(), t=T0 + i)
    assert (cm.labels, cm.f1(average="macro"), cm.f1(), cm.accuracy()) == ([0, 1], 1, 1, 1)
    assert cm.counts(7)[:3] == (0, 0, 0)


@pytest.mark.parametrize("window", [Last(5), Sliding(5, step=1)], ids=repr)
@pytest.mark.parametrize("huge", [1e9, 1e18, 1e100])
def test_a_huge_weight_leaves_no_trace(window, huge):
    cm, fresh = Confusion(window=window), Confusion()
    cm.update(1, 1, w=huge, t=T0)
    for i, pred in enumerate([1, 1, 0, 1, 1], start=1):
        cm.update(1, pred, w=0.1 * i, t=T0 + i)
        cm.f1()
        fresh.update(1, pred, w=0.1 * i)
    assert_same(cells(cm), cells(fresh))
    assert_close([cm.f1(), *cm.interval("recall")], [fresh.f1(), *fresh.interval("recall")])


@pytest.mark.parametrize("span", [3600, 3600.0, "3600s", "60m", "1h", timedelta(hours=1)])
def test_sliding_drops_a_sixtieth_of_its_span_at_a_time(span):
    cm = Confusion(window=Sliding(span))
    cm.update_many([1, 1, 1], [1, 1, 1], t=[T0, T0 + 59.999, T0 + 60])
    totals = []
    for seconds in (3599.999, 3600, 3659.999, 3660):
        cm.advance(T0 + seconds)
        totals.append(cm.total)
    assert totals == [3, 1, 1, 0]
    assert math.isnan(cm.f1())
    assert (cm + Confusion(window=Sliding("1h", step="1m"))).labels == []


@pytest.mark.parametrize("span", [1, 7, 100, "90s", "7d", 0.5])
def test_any_span_has_a_default_step(span):
    cm = Confusion(window=Sliding(span))
    cm.update(1, 1, t=T0)
    assert cm.total == 1


def test_period_edges_are_exact_to_the_nanosecond():
    edge = np.datetime64(T0, "s").astype("M8[ns]")
    times = edge + np.array([-1, 0, 1], dtype="m8[ns]")
    batched, single = Confusion(window=Tumbling("1h")), Confusion(window=Tumbling("1h"))
    batched.update_many([1, 1, 1], [1, 1, 1], t=times)
    for t in times:
        single.update(1, 1, t=t)
    for cm in (batched, single):
        assert [period.total for _, period in cm.history()] == [1, 2]


def test_decimal_seconds_fall_in_the_period_that_they_name():
    times = [float(f"{T0}.{tenth}") for tenth in range(10)]
    batched, single = Confusion(window=Tumbling(0.1)), Confusion(window=Tumbling(0.1))
    batched.update_many([1] * 10, [1] * 10, t=times)
    for t in times:
        single.update(1, 1, t=t)
    for cm in (batched, single):
        assert [period.total for _, period in cm.history()] == [1] * 10


def test_periods_are_aligned_to_the_epoch_on_both_sides_of_it():
    cm = Confusion(window=Tumbling("1d"))
    cm.update_many([1, 1], [1, 1], t=[-86_401, -1])
    cm.update(1, 1, t=-0.5)
    cm.update(1, 1, t=0)
    history = [(start, period.total) for start, period in cm.history()]
    day = [datetime(1969, 12, 30, tzinfo=UTC) + timedelta(days=i) for i in range(3)]
    assert history == [(day[0], 1), (day[1], 2), (day[2], 1)]
    assert all(start.utcoffset() == timedelta(0) for start, _ in history)


def test_tumbling_keeps_a_thousand_periods_and_late_events_land_in_theirs():
    cm = Confusion(window=Tumbling(1))
    cm.update_many([1] * 1500, [1] * 1500, t=T0 + np.arange(1500))
    cm.update(0, 0, t=T0 + 500)
    cm.update(0, 0, t=T0 + 499)
    history = cm.history()
    assert (len(history), history[0][1].labels, cm.labels, cm.too_old) == (1000, [0, 1], [1], 1)


@pytest.mark.parametrize("window", [Sliding("1h"), Tumbling("1d"), Decay("1h")], ids=repr)
def test_a_missing_time_is_now(window):
    for tick in (lambda c: c.update(1, 1), lambda c: c.update_many([1], [1]), Confusion.advance):
        cm = Confusion(window=window)
        cm.update(0, 0, t=time.time() - 3 * 86_400)
        assert cm.counts(0).tp == pytest.approx(1)
        tick(cm)
        assert cm.counts(0).tp < 1e-20


@pytest.mark.parametrize("window", [None, Decay(events=10)], ids=repr)
def test_times_are_ignored_where_nothing_uses_them(window):
    cm, plain = Confusion(window=window), Confusion(window=window)
    cm.update(1, 1, t=T0 * 1000)
    cm.update_many([1, 0], [0, 0], t=[math.nan, 0])
    plain.update_many([1, 1, 0], [1, 0, 0])
    assert_same(cells(cm), cells(plain))


@pytest.mark.parametrize("window", [Sliding(60), Tumbling(1, keep=60), Decay(60)], ids=repr)
def test_size_follows_the_periods_and_not_the_events(window):
    def size(events):
        cm, ones = Confusion(window=window), np.ones(events, dtype=int)
        cm.update_many(ones, ones, t=T0 + np.arange(events) / 10)
        return len(cm.to_bytes())

    assert size(200_000) < 1.5 * size(1000)


@pytest.mark.parametrize("half_lives", [40, 600, 1100, 10**7])
def test_decayed_ratios_survive_any_idle_time(half_lives):
    cm = Confusion(window=Decay(1))
    cm.update_many([1, 1, 1, 0], [1, 1, 0, 0], t=T0)
    want = [cm.f1(), cm.f1(average="macro"), cm.mcc(), *cm.interval("f1")]
    cm.advance(T0 + half_lives)
    for idle in (cm, from_bytes(cm.to_bytes()), cm + cm.clone(), cm.clone() + cm):
        assert_close([idle.f1(), idle.f1(average="macro"), idle.mcc(), *idle.interval("f1")], want)
        assert idle.labels == [0, 1]
        assert_same(idle.total, 4 * 2.0**-half_lives)
    cm.update(1, 1, t=T0 + half_lives)
    assert_close([cm.total, cm.recall()], [1, 1])


@pytest.mark.parametrize("window", [Decay(1), Decay(events=1)], ids=repr)
def test_decay_does_not_overflow_in_a_long_run(window):
    single, batched, n = Confusion(window=window), Confusion(window=window), 5000
    for i in range(n):
        single.update(1, i % 2, t=T0 + i)
    batched.update_many(np.ones(n, dtype=int), np.arange(n) % 2, t=T0 + np.arange(n))
    for cm in (single, batched):
        assert_same(cells(cm), {(1, 1): 4 / 3, (1, 0): 2 / 3})
        assert np.isfinite(cm.interval("recall")).all()


def test_decayed_tallies_far_apart_in_time_merge():
    old, new = Confusion(window=Decay(1)), Confusion(window=Decay(1))
    old.update(0, 0, t=T0)
    new.update(1, 1, t=T0 + 10**6)
    for merged in (old + new, new + old):
        assert_same(cells(merged), {(1, 1): 1.0})


@pytest.mark.parametrize(("age", "labels", "macro"), [(29, [1, 2], 0.5), (31, [1], 1)])
def test_a_class_below_a_billionth_is_passed_over(age, labels, macro):
    cm = Confusion(window=Decay(1))
    cm.update(2, 1, t=T0)
    cm.update(1, 1, t=T0 + age)
    for same in (cm, cm.snapshot()):
        assert same.labels == labels
        assert same.f1(average="macro") == pytest.approx(macro)


def test_a_light_class_is_never_passed_over_without_decay():
    cm = Confusion()
    cm.update_many([1, 2], [1, 1], w=[1, 1e-15])
    assert cm.labels == [1, 2]


def test_last_needs_times_only_to_merge():
    a, b = Confusion(window=Last(3)), Confusion(window=Last(3))
    a.update_many([0, 1, 2, 3], [0, 1, 2, 3])
    b.update(4, 4, t=T0)
    assert a.labels == (a + a.clone()).labels == (a.clone() + a).labels == [1, 2, 3]
    for left, right in ((a, b), (b, a)):
        with refused(a, b, error=MergeError, match="snapshot"):
            left.merge(right)


def test_last_goes_by_arrival_and_merges_by_time():
    a, b = Confusion(window=Last(3)), Confusion(window=Last(3))
    a.update_many([0, 1, 2, 3], [0, 1, 2, 3], t=T0 + np.array([99, 50, 10, 40]))
    b.update_many([4, 5], [4, 5], t=T0 + np.array([45, 20]))
    assert a.labels == [1, 2, 3]
    assert (a + b).labels == (b + a).labels == [1, 3, 4]


def test_one_window_object_serves_many_tallies():
    window = Last(2)
    a, b = Confusion(window=window), Confusion(window=window)
    a.update(1, 1)
    assert (a.total, b.total) == (1, 0)
