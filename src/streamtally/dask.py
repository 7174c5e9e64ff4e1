"""Count a Dask dataframe: each partition where it lies, then the tallies merged in a tree."""

from __future__ import annotations

import warnings
from typing import Any

from dask import config, delayed

from streamtally._errors import InputError, show
from streamtally.events import values
from streamtally.monitor.frame_plan import T, plan_for
from streamtally.tallies import Confusion, Tally, read
from streamtally.tallies.frames import Names, total

__all__ = ["aggregate"]

_FAN_IN = 16
_MADE_TEXT = (
    "Dask turns columns of dtype object into text. Cast the labels with astype() before they go "
    "to Dask, or call dask.config.set({'dataframe.convert-string': False})."
)


def aggregate(
    frame: Any,
    tally: T,
    *,
    y_true: Names = "y_true",
    y_pred: Names = "y_pred",
    y_score: Names = "score",
    w: str | None = None,
    t: str | None = None,
) -> T:
    """The tally that one pass over `frame` would give, computed on the current scheduler.

    `tally` is the empty pattern, and stays empty. The other arguments name columns; a `Grouped`
    reads its `by` columns too, and a `Monitor` names its own. A task that is retried counts once.
    """
    plan = plan_for(tally, y_true, y_pred, y_score, w, t)
    if not hasattr(frame, "to_delayed") or not hasattr(frame, "columns"):
        raise InputError(f"frame is a {type(frame).__name__}. Give a Dask dataframe.")
    partitions = frame[plan.columns(list(frame.columns))].to_delayed()
    shared = delayed(plan, traverse=False)
    level = [delayed(_count)(shared, part, index) for index, part in enumerate(partitions)]
    while len(level) > 1:
        level = [delayed(total)(level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)]
    result: T = level[0].compute() if level else plan.pattern
    if isinstance(result, Tally) and config.get("dataframe.convert-string", None) is not False:
        _check_text_labels(result)
    return result


def _check_text_labels(tally: Tally) -> None:
    """Raises or warns if Dask has turned 0, 1 or booleans into text, which changes the metrics."""
    spellings: dict[Any, str] = {}
    for label in read.known_labels(tally):
        if not isinstance(label, str):
            return
        meant = values.label(label, keep_na=True)
        if isinstance(meant, int) and (other := spellings.get(meant)) is not None:
            raise InputError(
                f"The labels {show(other)} and {show(label)} would count as two. {_MADE_TEXT}"
            )
        spellings[meant] = label
    pattern = read.pattern(tally)
    unnamed = isinstance(pattern, Confusion) and pattern.pos_label is None
    if unnamed and spellings.keys() in ({0, 1}, {-1, 1}):
        warnings.warn(
            f"The label {show(spellings[1])} is text, so it is not taken as positive. {_MADE_TEXT}",
            stacklevel=3,
        )


def _count(plan: Any, partition: Any, index: int) -> Any:
    return plan.count([partition], index)
