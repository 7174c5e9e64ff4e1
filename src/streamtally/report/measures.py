"""What is exported to Prometheus. NaN means undefined."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any, NamedTuple

from streamtally.report.record import Label, Record


class Measure(NamedTuple):
    name: str
    value: float
    average: str | None = None


class Measures(Record):
    """The figures of one set of events.

    Only `weight`, `ungrouped` and `outcomes` add up across partitions.
    """

    weight: float = 0.0
    labels: Sequence[Label] = ()
    has_predictions: bool = True
    figures: Sequence[Measure] = ()  # of all classes together
    # For each figure's name, its values in the order of `labels`.
    class_figures: Mapping[str, Sequence[float]] = field(default_factory=dict)
    # (tp, fp, fn, tn) by each label's text: a partition may hold as 1 what the whole holds as "1".
    outcomes: Mapping[str, Sequence[float]] = field(default_factory=dict)
    groups: Sequence[tuple[tuple[Any, ...], Measures]] = ()  # with the values of each one's key
    ungrouped: float | None = None  # None where nothing is grouped


class PartitionCounts(Record):
    """What this process has counted of one partition that it owns."""

    topic: str
    partition: int
    events: int
    too_old: int
    skipped: Mapping[str, int]
    ignored: int = 0
    gaps: int  # offsets that were removed before they were read
    compacted: int = 0
    lag: int | None  # offsets not yet read, if known
    measures: Measures | None  # None if the partitions' windows do not add up to the topic's
