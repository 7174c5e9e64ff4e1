"""The account of the rows that went into a join."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec

from streamtally._errors import MergeError, show

_Count = Annotated[int, msgspec.Meta(ge=0)]
_SHOWN = (
    *("predictions", "labelled", "expired", "repeated_predictions"),
    *("labels", "duplicates", "conflicts", "late", "overdue"),
)
_SUMMED = (*_SHOWN, "shared_labels", "differing_predictions", "skipped_labels")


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
    overdue: _Count = 0  # rows without their other half, which may have been forgotten before them
    shared_labels: _Count = 0  # pairs whose label had joined another model's prediction already
    differing_predictions: _Count = 0  # repeats with another prediction, score or group
    skipped_labels: _Count = 0  # rows of the labels' source that could not be used
    skipped_label: str | None = None  # the first of them, in words
    expired_until: int | None = None  # the time of the latest prediction that has expired
    unmatched_until: int | None = None  # and of the latest label that was forgotten unmatched

    def __post_init__(self) -> None:
        # Release 0.1.0 did not note that time, which lay before its last cutoff.
        if self.expired and self.expired_until is None and self.watermark is not None:
            self.expired_until = max(self.watermark - (self.wait or 0) - 1, -(2**63))

    def __add__(self, other: JoinCounts) -> JoinCounts:
        if self.wait != other.wait:
            raise MergeError("Cannot merge joins with different waits. Pass each the same `wait`.")
        sums = {name: getattr(self, name) + getattr(other, name) for name in _SUMMED}
        marks = [side.watermark for side in (self, other) if side.watermark is not None]
        sums["skipped_label"] = self.skipped_label or other.skipped_label
        return msgspec.structs.replace(self, watermark=min(marks, default=None), **sums)

    def cutoff(self, watermark: int) -> int:
        """Moves the watermark forward, and gives the time before which pending rows expire."""
        assert self.wait is not None
        self.watermark = watermark if self.watermark is None else max(watermark, self.watermark)
        return max(self.watermark - self.wait, -(2**63))

    def no_shared_id(self, least: int = 1) -> str | None:
        """What to say if both sides have had `least` rows, and none has met its other half."""
        if self.labelled or self.late or min(self.predictions, self.labels) < least:
            return None
        return (
            f"The two sources share no id: a prediction has {show(self.prediction_id)}, and a "
            f"label has {show(self.label_id)}. Check that `id` names the same thing in both."
        )

    def no_usable_label(self) -> str | None:
        """What to say if the labels' source has had rows, and all of them were skipped."""
        if self.labels or not self.skipped_labels:
            return None
        return (
            f"No row of the labels can be used ({self.skipped_labels:,} skipped). "
            f"{self.skipped_label}"
        )

    def to_dict(self) -> dict[str, Any]:
        matched = self.labelled - self.shared_labels
        return {
            "coverage": self.labelled / self.predictions if self.predictions else None,
            "pending": self.predictions - self.labelled - self.expired,
            **{name: getattr(self, name) for name in _SHOWN},
            "matched_labels": matched,
            "unmatched": self.labels - matched - self.late - self.duplicates - self.conflicts,
            "wait": None if self.wait is None else self.wait / 1e9,
        }
