"""The laws of tallies, each run for every window and every kind of tally."""

import copy
import pickle
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamtally
from streamtally import FormatError, MergeError

from .checks import assert_same, refused
from .kinds import KINDS
from .recount import WINDOWS
from .streams import T0, cut, deal, in_time_order, seeds, stream, streams

# Each law runs for dozens of pairs of window and kind, so each pair gets fewer examples.
law = settings(max_examples=settings().max_examples // 3)


def windows(where=lambda model: True, kinds=KINDS):
    pairs = [(model, kind) for model in WINDOWS if where(model) for kind in kinds]
    return pytest.mark.parametrize(("model", "kind"), pairs, ids=repr)


def state(kind, tally):
    return kind.read(tally), [(start, kind.read(period)) for start, period in tally.history()]


def recounted(kind, model, events, clock=T0):
    """The state that the window must show, from unwindowed tallies of the events that count."""
    clock = max([clock, *(e.t for e in events)])
    in_view = [e for run in kind.streams_within(events) for e in model.in_view(run, clock)]
    history = [(start, kind.read(kind.of(None, es))) for start, es in model.history(events, clock)]
    return kind.read(kind.of(None, in_view)), history


@windows()
@law
@given(events=streams(), seed=seeds)
def test_window_equals_a_recount_whenever_it_is_read(kind, model, events, seed):
    tally, seen = kind.make(model.window), []
    for run in cut(events, 3, seed):
        kind.feed(tally, run)
        seen += run
        assert_same(state(kind, tally), recounted(kind, model, seen))
        assert tally.too_old == model.too_old(seen)


@windows()
@law
@given(events=streams(), seed=seeds)
def test_batches_equal_single_events(kind, model, events, seed):
    single, batched = kind.of(model.window, events), kind.make(model.window)
    for run in cut(events, 3, seed):
        kind.feed_batch(batched, run)
    assert_same(state(kind, batched), state(kind, single))
    assert batched.too_old == single.too_old


@windows(lambda model: model.any_order)
@law
@given(events=streams(), seed=seeds)
def test_any_order_and_split_equals_a_single_pass(kind, model, events, seed):
    shuffled = random.Random(seed).sample(events, len(events))
    shards = [kind.of(model.window, shard) for shard in deal(shuffled, 3, seed)]
    merged = sum(shards)
    assert_same(state(kind, merged), state(kind, kind.of(model.window, events)))
    assert merged.too_old == sum(shard.too_old for shard in shards)


@windows(lambda model: model.any_order and not model.decays)
def test_unit_weights_merge_exactly(kind, model):
    events = stream(300, weighted=False)
    merged = sum(kind.feed_batch(kind.make(model.window), s) for s in deal(events[::-1], 5, 0))
    single = kind.of(model.window, events)
    assert merged.total == single.total > 0
    assert [(s, p.total) for s, p in merged.history()] == [
        (s, p.total) for s, p in single.history()
    ]


@windows(lambda model: model.merges)
@law
@given(events=streams().map(in_time_order), seed=seeds)
def test_merging_is_associative_and_commutative_and_can_go_on(kind, model, events, seed):
    early, late = events[: len(events) * 3 // 4], events[len(events) * 3 // 4 :]
    a, b, c = (kind.of(model.window, shard) for shard in deal(early, 3, seed))
    now, later = recounted(kind, model, early), recounted(kind, model, events)
    for merged in ((a + b) + c, a + (b + c), (c + a) + b):
        assert_same(state(kind, merged), now)
        assert_same(state(kind, kind.feed(merged, late)), later)


@windows()
@law
@given(events=streams(), seed=seeds)
def test_an_empty_tally_is_the_identity(kind, model, events, seed):
    early, late = cut(events, 2, seed)
    tally = kind.of(model.window, early)
    now, later = state(kind, tally), recounted(kind, model, events)
    for merged in (tally + tally.clone(), tally.clone() + tally, sum([tally])):
        assert merged is not tally
        assert_same(state(kind, merged), now)
        assert_same(state(kind, kind.feed(merged, late)), later)


@windows(lambda model: model.merges)
def test_merging_changes_only_its_left_side(kind, model):
    events = in_time_order(stream(60))
    a, b = (kind.of(model.window, shard) for shard in deal(events[:40], 2, 0))
    before = a.to_bytes(), b.to_bytes()
    added = a + b
    want = state(kind, added)
    kind.feed(added, events[40:])
    assert (a.to_bytes(), b.to_bytes()) == before

    in_place = alias = copy.copy(a)
    in_place += b
    assert in_place is alias
    assert a.merge(b) is a
    for merged in (a, in_place):
        assert_same(state(kind, merged), want)
        kind.feed(merged, events[40:])
    assert b.to_bytes() == before[1]


@windows(lambda model: model.any_order)
def test_merging_with_itself_counts_everything_twice(kind, model):
    events = stream(30)
    tally = kind.of(model.window, events)
    assert_same(state(kind, tally.merge(tally)), recounted(kind, model, events * 2))


@windows(lambda model: not model.merges)
def test_a_merge_that_cannot_be_right_points_to_snapshots(kind, model):
    a, b = kind.of(model.window, stream(9, 1)), kind.of(model.window, stream(9, 2))
    with refused(a, b, error=MergeError, match="snapshot"):
        a.merge(b)
    assert (a.snapshot() + b.snapshot()).total == pytest.approx(a.total + b.total)


@windows()
def test_unlike_windows_do_not_merge(kind, model):
    tally = kind.of(model.window, stream(9))
    for other in (kind.of(m.window, stream(9)) for m in WINDOWS if m is not model):
        with refused(tally, other, error=MergeError):
            tally.merge(other)


COPIES = [
    lambda tally: streamtally.from_bytes(tally.to_bytes()),
    lambda tally: pickle.loads(pickle.dumps(tally)),
    copy.copy,
    copy.deepcopy,
]


@windows()
@law
@given(events=streams(), seed=seeds)
def test_a_restored_tally_goes_on_exactly_as_the_original(kind, model, events, seed):
    first, second, third = cut(events, 3, seed)
    original = kind.of(model.window, first)
    saved, now = original.to_bytes(), state(kind, original)
    copies = [make(original) for make in COPIES]
    for restored in copies:
        assert type(restored) is type(original)
        assert restored.to_bytes() == saved
        assert_same(state(kind, restored), now, tolerance=0)
        kind.feed_batch(kind.feed(restored, second), third)
    assert original.to_bytes() == saved

    later = state(kind, kind.feed_batch(kind.feed(original, second), third))
    for restored in copies:
        assert_same(state(kind, restored), later, tolerance=0)
        assert restored.too_old == original.too_old


@windows()
def test_save_and_load(kind, model, tmp_path):
    tally = kind.of(model.window, stream(30))
    tally.save(tmp_path / "a.tally")
    assert streamtally.load(tmp_path / "a.tally").to_bytes() == tally.to_bytes()
    assert [path.name for path in tmp_path.iterdir()] == ["a.tally"]


@windows()
def test_damaged_bytes_are_refused(kind, model):
    saved = kind.of(model.window, stream(30)).to_bytes()
    for at in range(0, len(saved), len(saved) // 20):
        flipped = saved[:at] + bytes([saved[at] ^ 1]) + saved[at + 1 :]
        for damaged in (flipped, saved[:at], saved + b"\0"):
            with pytest.raises(FormatError):
                streamtally.from_bytes(damaged)


@windows()
def test_a_snapshot_is_independent_and_has_no_window(kind, model):
    events, more = stream(30, 1), stream(30, 2)
    tally = kind.of(model.window, events)
    snapshot, want = tally.snapshot(), kind.read(tally)
    kind.feed(tally, more)
    snapshot.advance(T0 + 10_000)
    assert_same(state(kind, snapshot), (want, []))

    saved = tally.to_bytes()
    kind.feed(snapshot, more)
    assert snapshot.total == pytest.approx(want["total"] + sum(e.w for e in more))
    assert tally.to_bytes() == saved


@windows()
def test_a_clone_is_as_new(kind, model):
    clone = kind.of(model.window, stream(30)).clone()
    assert clone.to_bytes() == kind.make(model.window).to_bytes()
    assert (clone.total, clone.too_old, clone.history()) == (0, 0, [])


@windows()
@law
@given(events=streams(), seconds=st.integers(0, 150))
def test_advance_moves_only_a_time_window_and_only_forward(kind, model, events, seconds):
    tally = kind.of(model.window, events)
    tally.advance(T0 + seconds)
    assert_same(state(kind, tally), recounted(kind, model, events, clock=T0 + seconds))


@windows(lambda model: model.timed)
def test_a_merge_takes_the_later_clock_even_from_an_empty_tally(kind, model):
    events = stream(40)
    tally, ahead = kind.of(model.window, events), kind.make(model.window)
    ahead.advance(T0 + 115)
    for merged in (tally + ahead, ahead + tally):
        assert_same(state(kind, merged), recounted(kind, model, events, clock=T0 + 115))


@windows(lambda model: model.any_order, [k for k in KINDS if hasattr(k.make(None), "revert")])
@law
@given(events=streams(), seed=seeds)
def test_reverted_events_might_never_have_come(kind, model, events, seed):
    events = [e for e in events if e.w]
    kept, undone = deal(events, 2, seed)
    tally = kind.of(model.window, events)
    for e in undone:
        tally.revert(*kind.row(e), w=e.w, t=e.t)
    clock = max((e.t for e in events), default=T0)
    assert_same(state(kind, tally), recounted(kind, model, kept, clock), tolerance=1e-8)


@windows()
@pytest.mark.parametrize("fault", [{"w": -1.0}, {"w": float("nan")}, {"w": float("inf")}], ids=str)
def test_a_refused_update_changes_nothing(kind, model, fault):
    tally = kind.of(model.window, [e for e in stream(30) if e.key == "a" and e.true < 2])
    # These would bring new labels and groups, and move the clock past all that is held.
    later = [e._replace(t=e.t + 1000) for e in stream(30, 1)]
    bad = later[-1]._replace(**fault)
    with refused(tally):
        kind.feed(tally, [bad])
    with refused(tally, match=r"\b30\b"):
        kind.feed_batch(tally, [*later, bad])
