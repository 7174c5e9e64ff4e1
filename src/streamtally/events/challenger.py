"""Reads the challenger's column. A row with no usable value there still counts for the champion."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Label
from streamtally.events.columns import Faults
from streamtally.events.screen import are_no_probabilities
from streamtally.events.values import Fault
from streamtally.tallies.coded import Coded


def of_labels(column: Coded) -> Coded:
    """The challenger's predicted labels, with None where it has no usable one."""
    return Coded(column.codes, [None if isinstance(v, Fault) else v for v in column.values])


def of_scores(
    scores: NDArray[Any], faults: Faults, threshold: float, classes: Sequence[Label], real: bool
) -> Coded:
    """The predictions, made as the champion's are. `classes` are the rest and the positive one."""
    unusable = np.zeros(len(scores), np.bool_) if faults is None else faults > 0
    if not real:
        unusable |= are_no_probabilities(scores)
        scores = scores.clip(0, 1)
    return Coded(np.where(unusable, 2, scores >= threshold).astype(np.int32), [*classes, None])
