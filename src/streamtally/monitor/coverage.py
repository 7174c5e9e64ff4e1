"""How many predictions have got their label, by class, group and period."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from streamtally._errors import FormatError, MergeError
from streamtally.tallies import Confusion, Grouped, Scores, Tally
from streamtally.tallies.coded import Coded
from streamtally.windows import Window

# The stages of a prediction. They stand where a tally has the true label, so they are saved.
ARRIVED, LABELLED, ASSUMED = "arrived", "labelled", "assumed"
NAMES = ("coverage", "coverage_scores")
CLASS_PREFIX = "="  # before a predicted class, which keeps it apart from the stages

_Count = Annotated[int, msgspec.Meta(ge=0)]


class JoinCounts(msgspec.Struct):
    """All that a join has seen. Fields may be added, with a default."""

    wait: int | None = None  # nanoseconds
    watermark: int | None = None  # the time up to which the sources are taken to be complete
    predictions: _Count = 0
    labelled: _Count = 0
    expired: _Count = 0
    repeated_predictions: _Count = 0
    labels: _Count = 0
    duplicates: _Count = 0
    conflicts: _Count = 0
    late: _Count = 0
    prediction_id: str | None = None  # an example from each side, for when they share none
    label_id: str | None = None

    def __add__(self, other: JoinCounts) -> JoinCounts:
        if self.wait != other.wait:
            raise MergeError("Cannot merge joins with different waits. Pass each the same --wait.")
        sums = {name: getattr(self, name) + getattr(other, name) for name in _SUMMED}
        marks = [side.watermark for side in (self, other) if side.watermark is not None]
        return msgspec.structs.replace(self, watermark=min(marks, default=None), **sums)

    def cutoff(self, watermark: int) -> int:
        """Takes the sources to be complete up to here, and gives the time before which rows go."""
        assert self.wait is not None
        self.watermark = watermark if self.watermark is None else max(watermark, self.watermark)
        return max(self.watermark - self.wait, -(2**63))

    def to_dict(self) -> dict[str, Any]:
        return {
            "coverage": self.labelled / self.predictions if self.predictions else None,
            "pending": self.predictions - self.labelled - self.expired,
            **{name: getattr(self, name) for name in _SUMMED},
            "unmatched": self.labels - self.labelled - self.late - self.duplicates - self.conflicts,
            "wait": None if self.wait is None else self.wait / 1e9,
        }


_SUMMED = JoinCounts.__struct_fields__[2:-2]


class Coverage:
    """Predictions at each stage, under the window of their metrics. Nothing is ever taken out,
    so these merge like any tallies; what still has no label is worked out when it is read.

    `join` is None where labels come in the same rows as their predictions.
    """

    def __init__(
        self, window: Window | None, scale: str, by: tuple[str, ...], join: JoinCounts | None
    ) -> None:
        self.join, self.arrived = join, 0
        plain = (Confusion(window, max_classes=2**20), Scores(window, ARRIVED, scale))
        self.tallies: dict[str, Any] = {
            name: Grouped(tally, by) if by else tally
            for name, tally in zip(NAMES, plain, strict=True)
        }

    def note(
        self,
        stage: str,
        predicted: Coded,
        positive: str,
        score: Any,
        w: Any,
        t: Any,
        by: Mapping[str, Any],
    ) -> None:
        """Counts predictions as having reached a stage. `positive` is the class of the scores."""
        keys, names = [by] if by else [], list(map(str, predicted.values))
        stages = Coded(np.zeros(len(predicted), np.int32), [stage])
        classes = Coded(predicted.codes, [(CLASS_PREFIX + name)[:4096] for name in names])
        self.tallies["coverage"].update_many(*keys, stages, classes, w=w, t=t)
        self.arrived += len(predicted) * (stage == ARRIVED)
        if score is not None:
            marks = Coded(predicted.codes, [stage + "+" * (name == positive) for name in names])
            self.tallies["coverage_scores"].update_many(*keys, marks, score, w=w, t=t)

    def __add__(self, other: Coverage) -> Coverage:
        if (self.join is None) != (other.join is None):
            raise MergeError("Cannot merge a join with counts of a plain log. Report them apart.")
        both = copy.copy(self)
        both.join = self.join and other.join and self.join + other.join
        both.arrived += other.arrived
        for name, tally in both.tallies.items():
            tally.merge(other.tallies[name])
        return both

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.join, twin.arrived = copy.copy(self.join), self.arrived
        twin.tallies = {name: copy.copy(tally) for name, tally in self.tallies.items()}
        return twin

    def restore(self, tallies: Mapping[str, Tally], arrived: int = 0) -> Self:
        self.arrived = arrived
        try:
            for name, tally in self.tallies.items():
                tally.merge(tallies[name])
        except (KeyError, MergeError):
            raise FormatError(
                "Its coverage does not belong to its counts. Save it again."
            ) from None
        return self
