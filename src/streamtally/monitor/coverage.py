"""How many predictions have got their label, by class, group and period."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from streamtally._errors import FormatError, MergeError
from streamtally.metrics.estimate import Unlabelled
from streamtally.tallies import Confusion, Grouped, Scores, Tally, bins
from streamtally.tallies.coded import Coded
from streamtally.tallies.state import HIGH, LOW, half
from streamtally.windows import Sliding, Window

# The stages of a prediction. They stand where a tally has the true label, so they are saved.
ARRIVED, LABELLED, ASSUMED = "arrived", "labelled", "assumed"
NAMES = ("coverage", "coverage_scores")
_CLASS = "="  # before a predicted class, which keeps it apart from the stages
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")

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
        classes = Coded(predicted.codes, [(_CLASS + name)[:4096] for name in names])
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


def shares(stages: Confusion, text: bool = True) -> dict[str, Any]:
    """`{predictions, labelled, assumed, coverage, classes}` of what is in view, in weight."""
    view = stages._view()
    by_class: dict[str, dict[str, float]] = {}
    for key, (w, _) in zip(view.main.records["key"], view.main.records["sums"], strict=True):
        stage, name = (str(view.labels[half(key, shift)]) for shift in (HIGH, LOW))
        by_class.setdefault(name.removeprefix(_CLASS), {})[stage] = float(w)

    def share(rows: list[dict[str, float]]) -> dict[str, Any]:
        arrived, labelled, assumed = (
            sum(row.get(stage, 0.0) for row in rows) for stage in (ARRIVED, LABELLED, ASSUMED)
        )
        coverage = min(labelled / arrived, 1.0) if arrived else None
        return {
            "predictions": arrived,
            "labelled": labelled,
            "assumed": assumed,
            "coverage": coverage,
        }

    typed = str if text or not all(map(_INTEGER.fullmatch, by_class)) else int
    classes = [
        {"label": typed(name), **share([by_class[name]])} for name in sorted(by_class, key=typed)
    ]
    return {**share(list(by_class.values())), "classes": classes}


def unlabelled(stages: Scores) -> tuple[Any, Unlabelled]:
    """The bins and cells of the predictions in view that have no label."""
    view = stages._view()
    records, marks = view.main.records, list(map(str, view.labels))
    code = half(records["key"], HIGH)
    sign = np.array([1 if mark.startswith(ARRIVED) else -1 for mark in marks], int)[code]
    flagged = np.array([mark.endswith("+") for mark in marks], bool)[code]
    keys, place = np.unique(half(records["key"], LOW) * 2 + flagged, return_inverse=True)
    left = np.zeros(len(keys), records.dtype)
    np.add.at(left["n"], place, records["n"] * sign)
    np.add.at(left["sums"], place, records["sums"] * sign[:, None])
    left["key"] = keys >> 1
    # The count of events is exact, where subtracted weights leave residue.
    kept = (left["n"] > 0) & (left["sums"][:, 0] > 0)
    left, flagged = left[kept], (keys[kept] & 1).astype(bool)
    left["sums"] = np.maximum(left["sums"], 0)
    return left, Unlabelled(bins.edges(stages.scale)[left["key"]], flagged, *left["sums"][:, :2].T)


def whole(tally: Any) -> Any:
    return tally.overall() if isinstance(tally, Grouped) else tally


def summarise(coverage: Coverage, text: bool) -> dict[str, Any]:
    """The join's counts over all time, with the coverage in view by class, group and period.

    Classes are integers where they can be, unless the labels are `text`.
    """
    assert coverage.join is not None
    stages, join = coverage.tallies["coverage"], coverage.join
    history = []
    for start, period in stages.history():
        row = shares(whole(period), text)
        window = stages.window
        end = start.timestamp() + (window.step if isinstance(window, Sliding) else window.size)
        closed = join.wait is None or (
            join.watermark is not None and end * 1e9 + join.wait <= join.watermark
        )
        history.append({"start": start, **row, "open": not closed})
    groups = [
        {"key": dict(zip(stages.by, key, strict=True)), **shares(own, text)}
        for key, own in (stages.items() if isinstance(stages, Grouped) else ())
    ]
    classes = shares(whole(stages), text)["classes"]
    return {**join.to_dict(), "classes": classes, "groups": groups, "history": history}
