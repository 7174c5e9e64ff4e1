"""The account of the rows that went into a join."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec

from streamtally._errors import MergeError, show

_Count = Annotated[int, msgspec.Meta(ge=0)]
_SUMMED = (
    *("predictions", "labelled", "expired", "repeated_predictions"),
    *("labels", "duplicates", "conflicts", "late"),
)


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
            raise MergeError("Cannot merge joins with different waits. Pass each the same `wait`.")
        sums = {name: getattr(self, name) + getattr(other, name) for name in _SUMMED}
        marks = [side.watermark for side in (self, other) if side.watermark is not None]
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

    def to_dict(self) -> dict[str, Any]:
        return {
            "coverage": self.labelled / self.predictions if self.predictions else None,
            "pending": self.predictions - self.labelled - self.expired,
            **{name: getattr(self, name) for name in _SUMMED},
            "unmatched": self.labels - self.labelled - self.late - self.duplicates - self.conflicts,
            "wait": None if self.wait is None else self.wait / 1e9,
        }
