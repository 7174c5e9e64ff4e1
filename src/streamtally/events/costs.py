"""Costs that come with each row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Label
from streamtally._errors import show
from streamtally.events import labels
from streamtally.events.batch import Batch
from streamtally.events.columns import Converted
from streamtally.events.skips import Skips
from streamtally.events.values import Fault
from streamtally.spec import Spec
from streamtally.spec.parse import MAX_COST
from streamtally.tallies.coded import Coded


def checked(amounts: Any, faults: Any) -> Converted:
    """A column of costs. A missing one is NaN, since the row's truth may not need it."""
    faults = np.zeros(len(amounts), np.uint8) if faults is None else faults.copy()
    missing = faults == Fault.MISSING.value
    faults[(amounts > MAX_COST) & (faults == 0)] = Fault.BAD.value
    faults[missing] = 0
    return np.where(missing, np.nan, amounts), faults


def are_positive(column: Coded, pos_label: Label | None) -> NDArray[np.bool_]:
    positive = str(labels.positive(pos_label))
    found = np.array([str(value) == positive for value in column.values], np.bool_)
    return np.asarray(found[column.codes])


def at_stake(costs: Mapping[str, Floats], positive: NDArray[np.bool_]) -> Floats:
    """What each row costs if it is predicted wrongly. A cost that is no column counts as 1."""
    return np.where(positive, costs.get("cost_fn", 1.0), costs.get("cost_fp", 1.0))


def screen(batch: Batch, spec: Spec, skips: Skips) -> Batch:
    """The labelled rows that have the cost which they need. The others are added to `skips`."""
    if not batch.costs or batch.y_true is None:
        return batch
    positive = are_positive(batch.y_true, spec.pos_label)
    if not (missing := np.isnan(at_stake(batch.costs, positive))).any():
        return batch
    row = int(missing.argmax())
    column = spec.cost_fn if positive[row] else spec.cost_fp
    skips.add("missing_cost", int(missing.sum()), batch.where(row), f"{show(column)} is empty")
    return batch.take(~missing)
