"""The fixed score bins. Saved tallies hold bin numbers, so a scheme never changes once named."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints, Label, Records, native, packed
from streamtally._errors import InputError, show
from streamtally.metrics.curves import Histogram
from streamtally.tallies.columns import is_bfloat16, plain_scalar, round_to_bfloat16, to_floats
from streamtally.tallies.state import HIGH, LOW, half, has_labels
from streamtally.windows.times import as_float

NAMES = {"probability": "probability-3", "real": "real-3"}
WIDTHS = {"probability": 5, "real": 2}  # the number of sums in a cell
_BFLOAT16 = 3  # stands for it among the sizes of floats
SCORE, LOG_LOSS, BRIER = 2, 3, 4  # a probability's sums, after the weight and its square


@cache
def edges(scale: str) -> Floats:
    """The lower edge of every bin: each the float nearest its decimal value."""
    digits = np.arange(100, 1000)
    if scale == "probability":
        near = np.concatenate([digits * 10**power for power in range(8)])  # in units of 1e-11
        middle = np.arange(100, 901) * 10**8
        return np.asarray(np.r_[0, near, middle, 10**11 - near[::-1], 10**11] / 1e11)
    sizes = [float(f"{d}e{power}") for power in range(-32, 28) for d in range(100, 1000)]
    upper = np.array([*sizes, 1e30])
    return np.concatenate([[-np.inf], -upper[::-1], [0.0], upper])


@cache
def finder(scale: str, size: int) -> native.Bins:
    """The bin lookup for floats of `size` bytes, with the edges rounded to that precision."""
    with np.errstate(over="ignore", under="ignore"):
        rounded = edges(scale).astype(f"f{4 if size == _BFLOAT16 else size}")
    rounded = round_to_bfloat16(rounded) if size == _BFLOAT16 else rounded
    return native.Bins(rounded.astype(np.float64), scale == "probability")


def first_at(scale: str, threshold: Any) -> int:
    """The first bin whose scores all reach a threshold, which is rounded to 12 digits."""
    if not isinstance(threshold, numbers.Real) or threshold != threshold:
        raise InputError(
            f"threshold={show(threshold)} is not a number. (best_threshold() and "
            "threshold_for() give NaN when there is no such threshold.)"
        )
    # A float32 means the decimal that it prints as, not its longer float64 expansion.
    value = as_float(str(threshold) if isinstance(threshold, np.floating) else threshold)
    return int(np.searchsorted(edges(scale), float(f"{value:.12g}")))


def place(
    scale: str, scores: Any, high: Ints, positive: NDArray[np.bool_], where: Callable[[int], str]
) -> tuple[Ints, Floats]:
    """The key and the extra sums of each score. `high` is the upper half of each key."""
    values = to_floats(scores)
    arguments = packed(values, np.float64), high, positive.view(np.uint8)
    size = _BFLOAT16 if is_bfloat16(values) else min(values.itemsize, 8)
    keys, extras, refused = finder(scale, size).place_all(*arguments)
    if refused < 0:
        if scores.dtype == object:
            sizes = np.fromiter(map(_float_size, scores), np.int64, len(scores))
            for size in {2, _BFLOAT16, 4}.intersection(sizes.tolist()):
                keys = np.where(sizes == size, finder(scale, size).place_all(*arguments)[0], keys)
        return keys, extras
    found = f"y_score is {show(plain_scalar(scores[refused : refused + 1][0]))}{where(refused)}"
    if np.isfinite(values[refused]):
        raise InputError(
            f"{found}, which is not a probability. For logits or margins, use scale='real'."
        )
    raise InputError(f"{found}, which is not a finite number. Leave out events with no score.")


def _float_size(score: Any) -> int:
    """The bytes of a NumPy, Arrow or tensor scalar's float type; 8 for any other number."""
    name = str(getattr(score, "dtype", getattr(score, "type", ""))).removeprefix("torch.")
    return {"float32": 4, "float": 4, "bfloat16": _BFLOAT16, "float16": 2, "halffloat": 2}.get(
        name, 8
    )


def as_pairs(records: Records, labels: list[Label], positive: Label, first: int) -> Records:
    """The cells of a Scores as those of a Confusion of 0 and 1, flagged from the bin `first` on."""
    keys, pairs = records["key"], np.zeros(len(records), native.record_type(2))
    truth = half(keys, HIGH) == (labels.index(positive) if positive in labels else -1)
    flagged = half(keys, LOW) >= first
    pairs["key"] = np.where(has_labels(keys), truth.astype(np.int64) << HIGH | flagged, keys)
    pairs["tag"], pairs["n"], pairs["sums"] = records["tag"], records["n"], records["sums"][:, :2]
    return pairs


def histogram(scale: str, records: Records, positive: NDArray[np.bool_]) -> Histogram:
    used, places = _places(records)
    w = records["sums"][:, 0]
    sums = (np.bincount(places, w * side, len(used)) for side in (positive, ~positive))
    return Histogram(edges(scale)[used], *(side.astype(np.float64) for side in sums))


def score_sums(records: Records) -> Floats:
    """The weighted sum of the scores in each bin of `histogram`."""
    return np.bincount(_places(records)[1], records["sums"][:, SCORE]).astype(np.float64)


def _places(records: Records) -> tuple[Ints, Ints]:
    """The bins in use, highest first, and each record's place among them."""
    used, places = np.unique(-half(records["key"], LOW), return_inverse=True)
    return -used, places
