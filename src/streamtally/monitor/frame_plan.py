"""How Dask and Spark count a dataframe's partitions into a monitor or a tally."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from streamtally._errors import InputError, MergeError
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.events.prepare import Doubt
from streamtally.monitor.monitor import Monitor
from streamtally.monitor.policy import Policy
from streamtally.sources import frames
from streamtally.tallies import Tally
from streamtally.tallies.frames import Names, Plan
from streamtally.trackers.shard import Shard

T = TypeVar("T", bound=Tally | Monitor)

_USUAL = ("y_true", "y_pred", "score", None, None)


def plan_for(
    pattern: Any, y_true: Names, y_pred: Names, y_score: Names, w: str | None, t: str | None
) -> Any:
    if not isinstance(pattern, Monitor):
        return Plan(pattern, y_true, y_pred, y_score, w, t)
    if (y_true, y_pred, y_score, w, t) != _USUAL:
        raise InputError("A Monitor names its own columns. Give it `true`, `time` and the rest.")
    return MonitorPlan(pattern)


class MonitorPlan:
    """The counterpart of a tally's `Plan` for a Monitor. It reads a frame by the rules of a log."""

    unweighted_pairs = False

    def __init__(self, monitor: Monitor) -> None:
        self.pattern = empty_like(monitor)
        spec = self.pattern._spec
        if spec.window is not None and spec.time is None:
            raise MergeError(
                f"Partitions share no order or clock, so the window ({spec.window}) needs the time "
                "of each row. Name its column with `time`."
            )

    def columns(
        self, available: Sequence[Any], has: Callable[[str], bool] | None = None
    ) -> list[str]:
        """The columns to read, once each. Raises for one that is not there."""
        fields, names = Fields.of(self.pattern._spec), [str(name) for name in available]
        return fields.find(names, "The frame").outer

    def count(self, batches: Iterable[Any], partition: int) -> Monitor:
        spec = self.pattern._spec
        empty, policy = Shard(spec), Policy(Doubt.STOP, Decisions())
        shard, in_order = copy.copy(empty), spec.window is not None and spec.window._ordered
        for frame in batches:
            for batch in frames.read(frame, Fields.of(spec), f"Partition {partition}"):
                if in_order and batch.time is not None:
                    # A frame has no order of arrival, so its last rows are its latest.
                    part, order = copy.copy(empty), np.argsort(batch.time, kind="stable")
                    policy.count(part, batch.take(order, with_skipped=True))
                    shard.merge(part)
                else:
                    policy.count(shard, batch)
        return Monitor._holding(shard)


def empty_like(pattern: Monitor) -> Monitor:
    """An empty, detached monitor with the pattern's settings. Raises if it cannot be one."""
    if pattern._counts is not None and pattern._counts.has_counted:
        raise InputError("The monitor must be empty, as a pattern. Pass its clone().")
    if pattern._spec.truth_from is not None:
        raise InputError("A join runs in one process. Leave out `truth_from`, and join first.")
    if pattern._lacks_floors:
        raise InputError("Here, an alert's `baseline` must be the path of a log or a saved report.")
    return pattern.clone()
