"""What became of each event, in a form that holds whether or not a label turns out positive."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamtally._core import Floats, Ints
from streamtally.events import labels
from streamtally.events.prepare import Events
from streamtally.spec import Spec

# The last two have the positive label on neither side. Saved counts depend on these numbers.
TP, FN, FP, RIGHT, WRONG = range(KINDS := 5)
# Which outcomes are each metric's hits and misses. F1's are the Jaccard index's, a proportion.
TRIALS = {
    "precision": ([TP], [FP]),
    "recall": ([TP], [FN]),
    "f1": ([TP], [FN, FP]),
    "accuracy": ([TP, RIGHT], [FN, FP, WRONG]),
}


def positive_of(spec: Spec) -> str:
    return str(labels.positive(spec.pos_label))


def of_events(events: Events, spec: Spec) -> Ints:
    names = {positive_of(spec): 0}
    truth, said = (
        np.array([names.setdefault(str(value), len(names)) for value in side.values]).take(
            side.codes
        )
        for side in (events.y_true, events.y_pred)
    )
    # Three bits: the truth is not the positive label, the prediction is not, and the two differ.
    kind = 4 * (truth > 0).view(np.int8) + 2 * (said > 0).view(np.int8) + (truth != said)
    outcomes: Ints = np.array([TP, TP, FN, FN, FP, FP, RIGHT, WRONG]).take(kind)
    return outcomes


def value(metric: str, weights: Floats) -> Any:
    """The metric of weights by outcome, along the last axis. NaN where it is undefined."""
    hits, misses = (weights[..., kinds].sum(axis=-1) for kinds in TRIALS[metric])
    hits = hits * (2 if metric == "f1" else 1)
    with np.errstate(invalid="ignore"):
        return hits / (hits + misses)
