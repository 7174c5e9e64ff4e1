"""Simulated events, with a field for every kind of tally."""

import random
from typing import NamedTuple

from hypothesis import strategies as st

T0 = 1_699_999_200  # A whole hour, in 2023.
CLASSES = [0, 1, 2, 3]
TAGS = ["art", "news", "sport"]


class Event(NamedTuple):
    true: int
    pred: int
    scores: tuple
    true_tags: frozenset
    pred_tags: frozenset
    key: str | None
    w: float
    t: float


def event(seed, weighted=True):
    """One event within 100 seconds of T0. Many fall on the edge of a period or of a score bin."""
    rng = random.Random(seed)
    true, pred = rng.choices(CLASSES, weights=[8, 8, 3, 1], k=2)
    return Event(
        true=true,
        pred=rng.choice([true, pred]),
        scores=tuple(round(rng.random(), rng.choice([1, 6])) for _ in CLASSES),
        true_tags=frozenset(rng.sample(TAGS, rng.randrange(3))),
        pred_tags=frozenset(rng.sample(TAGS, rng.randrange(3))),
        key=rng.choice(["a", "a", "b", None]),
        t=T0 + rng.choice([rng.randrange(400) / 4, rng.randrange(20) * 5.0]),
        w=rng.choice([0.0, 1.0, *(rng.uniform(0.05, 20) for _ in range(4))]) if weighted else 1.0,
    )


def stream(n, seed=0, weighted=True):
    return [event(seed * 1_000_003 + i, weighted) for i in range(n)]


def in_time_order(events):
    """The same events, a second apart, so that no two tie."""
    return [e._replace(t=T0 + float(i)) for i, e in enumerate(events)]


@st.composite
def streams(draw, weighted=True):
    """Up to 40 events, in no order or sorted by time."""
    least = draw(st.sampled_from([0, 10, 25]))
    seeds = draw(st.lists(st.integers(0, 2**20), min_size=least, max_size=40))
    events = [event(seed, weighted) for seed in seeds]
    return sorted(events, key=lambda e: e.t) if draw(st.booleans()) else events


seeds = st.integers(0, 2**16)


def cut(events, parts, seed):
    """Consecutive runs of the events, some perhaps empty."""
    edges = sorted(random.Random(seed).choices(range(len(events) + 1), k=parts - 1))
    return [events[a:b] for a, b in zip([0, *edges], [*edges, len(events)], strict=True)]


def deal(events, parts, seed):
    """Each event goes to a shard at random; each shard keeps their order."""
    rng = random.Random(seed)
    shards = [[] for _ in range(parts)]
    for e in events:
        rng.choice(shards).append(e)
    return shards
