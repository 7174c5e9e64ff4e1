"""Precision, recall and their kin, from rows of (tp, fp, fn, tn, support)."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

from streamtally._core import Floats
from streamtally._core.native import Rate
from streamtally._errors import InputError, show

TP, FP, FN, TN, SUPPORT = range(5)

PRECISION = Rate(per_fn=0, per_fp=1)
RECALL = Rate(per_fn=1, per_fp=0)
F1 = Rate(per_fn=0.5, per_fp=0.5)
JACCARD = Rate(per_fn=1, per_fp=1)
SPECIFICITY = Rate(per_fn=0, per_fp=1, of_negatives=True)

BY_NAME = {
    "precision": PRECISION,
    "recall": RECALL,
    "f1": F1,
    "jaccard": JACCARD,
    "specificity": SPECIFICITY,
}


class Counts(NamedTuple):
    """One label against the rest, in weight."""

    tp: float
    fp: float
    fn: float
    tn: float


def fbeta(beta: Any) -> Rate:
    """F-beta, in a form that holds from beta 0 (precision) to infinity (recall)."""
    if not isinstance(beta, float | int | numbers.Real) or beta < 0 or beta != beta:
        raise InputError(
            f"beta={show(beta)} is out of range. Give 0 or more: 2 favours recall, 0.5 precision."
        )
    size: Any = beta
    square = float(size) ** 2 if size < math.inf and int(size) < 10**150 else math.inf
    return RECALL if square == math.inf else Rate(square / (1 + square), 1 / (1 + square))


def check_choice(name: str, value: object, choices: tuple[str | None, ...]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise InputError(f"{name}={show(value)} is not known here. Choose from {listed}.")


def averaged(
    rate: Rate, counts: Floats, average: str | None, zero_division: Any, *, empty: bool
) -> Any:
    """The rate of each row if `average` is None, else one number, by scikit-learn's rules."""
    if zero_division is None:
        undefined = 0.0 if average in ("macro", "weighted") and not empty else math.nan
    elif isinstance(zero_division, numbers.Real) and (
        zero_division in (0, 1) or zero_division != zero_division
    ):
        undefined = float(zero_division)
    else:
        raise InputError(
            f"zero_division={show(zero_division)} is not known. Give 0, 1 or float('nan')."
        )
    if average is not None and len(counts) == 0:
        return undefined
    return rate.over(counts, average, undefined)
