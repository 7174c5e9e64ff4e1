"""Brings a batch's class scores to the classes that the whole stream has."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from streamtally._errors import InputError, show
from streamtally.events.batch import Batch
from streamtally.events.decisions import CLASSES, Decisions
from streamtally.events.score_table import in_order
from streamtally.events.screen import are_no_probabilities
from streamtally.events.skips import Skips
from streamtally.spec import Spec

_NAME_THEM = "Name every class with `classes`; for a list, in the order of its scores."
_SCALE = "A probability lies between 0 and 1. Pass `scale='real'` for other scores."


def screen(batch: Batch, spec: Spec, skips: Skips, decisions: Decisions, stop: bool) -> Batch:
    """The rows that have a score for each class, one of which is their truth.

    The others are added to `skips` or, with `stop`, raise if they suggest a wrong setting.
    """
    given, truth = batch.class_scores, batch.y_true
    assert given is not None and truth is not None
    # Scores that have no truth among their classes must not decide for the rest of a stream.
    credible = len(given.classes) > 1 and (given.places_of(truth) >= 0).any()
    decided = spec.classes or decisions.decide(CLASSES, list(given.classes) if credible else None)
    table = given.with_classes(classes := in_order(decided or given.classes))
    foreign = ~np.isnan(given.scores[:, [label not in classes for label in given.classes]])
    if given.from_maps and spec.scale == "probability":
        table = replace(table, scores=np.nan_to_num(table.scores))
    dropped, listed = np.zeros(len(batch), np.bool_), show(list(classes))

    def drop(bad: Any, reason: str, what: str, mend: str) -> None:
        if len(rows := np.flatnonzero(bad & ~dropped)):
            row = int(rows[0])
            if reason == "bad_true":
                what = f"the true label {show(truth.values[truth.codes[row]])} {what}"
            if stop and mend is _NAME_THEM:
                raise InputError(f"{batch.where(row)}: {what}. {mend}")
            skips.add(reason, len(rows), batch.where(row), what, mend)
            dropped[rows] = True

    unlike = foreign.any(axis=1) | np.isnan(table.scores).any(axis=1) | (len(classes) < 2)
    drop(unlike, "bad_score", f"its scores are not for the classes {listed}", _NAME_THEM)
    drop(table.places_of(truth) < 0, "bad_true", f"is not among the classes {listed}", _NAME_THEM)
    if spec.scale == "probability":
        outside = are_no_probabilities(table.scores).any(axis=1)
        drop(outside, "score_out_of_range", "a class's score is no probability", _SCALE)
    batch = replace(batch, class_scores=table)
    return batch.take(~dropped) if dropped.any() else batch
