"""Count a Dask dataframe: each partition where it lies, then the tallies merged in a tree."""

from __future__ import annotations

from typing import Any

from dask import delayed

from streamtally._errors import InputError
from streamtally.monitor.frame_plan import T, plan_for
from streamtally.tallies.frames import Names, total

__all__ = ["aggregate"]

_FAN_IN = 16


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
    return result


def _count(plan: Any, partition: Any, index: int) -> Any:
    return plan.count([partition], index)
