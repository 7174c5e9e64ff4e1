"""The tallies of the frozen files. Changing how they are counted would break that comparison."""

import itertools
import math

from streamtally import (
    ClassScores,
    Confusion,
    Decay,
    Grouped,
    Last,
    MultiLabel,
    Scores,
    Sliding,
    Tumbling,
)

START = 1_700_000_000
WINDOWS = {
    "all": None,
    "last": Last(7),
    "sliding": Sliding("10s"),
    "tumbling": Tumbling("5s", keep=3, max_future=math.inf),
    "decay": Decay("4s"),
    "events": Decay(events=5),
}
KINDS = {
    "integers": (Confusion, lambda i: (i % 3 - 1, i % 2 * 2**63)),
    "text": (lambda w: Confusion(w, "é", 50), lambda i: ("é1a"[i % 3], "é1"[i % 2])),
    "scores": (Scores, lambda i: (i % 3 == 0, i * 37 % 101 / 100)),
    "real": (lambda w: Scores(w, "a", "real"), lambda i: ("ab"[i % 2], (i - 9) * 1.7)),
    "classes": (lambda w: ClassScores([5, 2], w), lambda i: (2 + i % 2 * 3, [i / 64, 0.5])),
    "labels": (MultiLabel, lambda i: (set("abc"[: i % 4]), {"a": i % 2, "d": False})),
    "groups": (
        lambda w: Grouped(Confusion(w), ["u", "v"], max_groups=3),
        lambda i: (([None, 1.5, "x", 7][i % 4], "v"), i % 2, i % 3),
    ),
}
NAMES = ["-".join(pair) for pair in itertools.product(KINDS, WINDOWS)]


def feed(name, tally, start, stop):
    event = KINDS[name.split("-")[0]][1]
    for i in range(start, stop):
        tally.update(*event(i), i % 5 / 3, START + i - 14 * (i == 19))
    return tally


def sample(name):
    kind, window = name.split("-")
    return feed(name, KINDS[kind][0](WINDOWS[window]), 0, 24)
