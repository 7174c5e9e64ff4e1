"""Simulated events, with the settings to count them under, as Hypothesis draws them."""

import random
from dataclasses import dataclass

from hypothesis import strategies as st

from streamtally import Decay, Last, Sliding, Tumbling

START = 1_700_006_400
SPAN = 4 * 3600  # of the events' times: the windows below drop some events, and keep several
PARTITIONS = 4

# Each window as the command and as the library take it.
WINDOWS = {
    "none": ([], None),
    "last": (["--last", "12"], Last(12)),
    "sliding": (["--sliding", "2h"], Sliding("2h")),
    "tumbling": (["--tumbling", "90m"], Tumbling("90m")),
    "half-life": (["--half-life", "1h"], Decay("1h")),
}
LABELS = {
    "0/1": [0, 1],
    "-1/1": [-1, 1],
    "text": ["ham", "spam"],
    "classes": [0, 1, 2, 10],
    "text classes": ["cat", "dog", "émeu"],
    "integers and text": [0, 1, "other"],
}
KEYS = {"site": ["north", "north", "south", "île", None], "version": [1, 1, 2]}


@dataclass(frozen=True)
class Case:
    window: str
    labels: str = "0/1"
    columns: tuple[str, ...] = ("y_pred",)  # what the model gives: labels, scores or both
    pos_label: int | str | None = None
    threshold: float | None = None
    scale: str = "probability"
    weighted: bool = False
    by: tuple[str, ...] = ()
    size: int = 60
    seed: int = 0

    def rows(self):
        """The events, in order of arrival. No two have the same time."""
        rng, labels = random.Random(self.seed), LABELS[self.labels]
        times = rng.sample(range(START, START + SPAN), self.size)
        if self.window == "last":  # Its merge equals a single pass only in time order.
            times.sort()
        # Unequal shares, so that a rare label is missing from some partitions, groups and periods.
        shares = [0.05 + rng.random() ** 2 for _ in labels]
        rows = []
        for time in times:
            truth, other = rng.choices(labels, shares, k=2)
            score = round(rng.random(), rng.choice([1, 4]))
            given = {
                "y_pred": truth if rng.random() < 0.5 else other,
                "score": score if self.scale == "probability" else round(20 * score - 10, 3),
            }
            rows.append(
                {"y_true": truth, "ts": time, "w": rng.choice([0, 0.1, 1, 1, 2.5, 7])}
                | {name: given[name] for name in self.columns}
                | {name: rng.choice(values) for name, values in KEYS.items()}
            )
        return rows

    def partitions(self):
        """The rows keyed by their truth, as far as can be: uneven, and the second is empty."""
        labels, parts = LABELS[self.labels], [[] for _ in range(PARTITIONS)]
        for row in self.rows():
            keyed = [0, 2, 3, 3][labels.index(row["y_true"])]
            parts[3 if row["ts"] % 5 == 0 else keyed].append(row)
        return parts

    def options(self):
        words = ["--time", "ts", *WINDOWS[self.window][0], "--scale", self.scale]
        words += [f"--by={name}" for name in self.by]
        words += ["--weight=w"] * self.weighted
        words += [f"--pos-label={self.pos_label}"] * (self.pos_label is not None)
        return words + [f"--threshold={self.threshold}"] * (self.threshold is not None)

    @property
    def predicts_from_scores(self):
        return self.threshold is not None or "y_pred" not in self.columns


@st.composite
def cases(draw):
    """Cases with no window. A test gives each its own."""
    labels = draw(st.sampled_from(list(LABELS)))
    columns = draw(st.sampled_from([("y_pred",), ("y_pred", "score"), ("score",)]))
    scale, threshold = "probability", None
    if "score" in columns:
        scale = draw(st.sampled_from(["probability", "real"]))
        thresholds = [0.3, 0.75] if scale == "probability" else [-2.5, 0.0]
        has_default = scale == "probability" or "y_pred" in columns
        threshold = draw(st.sampled_from([None] * has_default + thresholds))
    # Predictions from scores need a positive label, which only 0/1 and -1/1 imply.
    optional = labels in ("0/1", "-1/1") or (threshold is None and "y_pred" in columns)
    return Case(
        "none",
        labels,
        columns,
        pos_label=draw(st.sampled_from([None, None] * optional + LABELS[labels][-2:])),
        threshold=threshold,
        scale=scale,
        weighted=draw(st.booleans()),
        by=draw(st.sampled_from([(), ("site",), ("site", "version")])),
        size=draw(st.sampled_from([60, 150, 15, 4, 1])),
        seed=draw(st.integers(0, 999)),
    )
