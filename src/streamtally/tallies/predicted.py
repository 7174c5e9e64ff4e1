"""The settings that Confusion and Paired share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from streamtally._core import Label
from streamtally.tallies.labels import as_label, implies_one
from streamtally.tallies.tally import Tally
from streamtally.windows import Window


class PredictedLabels(Tally):
    """A tally whose events each have one true label, and one predicted by each model."""

    def __init__(
        self,
        window: Window | None = None,
        pos_label: Label | None = None,
        max_classes: int = 10_000,
    ) -> None:
        self._setup(window, 2, max_classes)
        self._pos_label = None if pos_label is None else as_label(pos_label, "pos_label")

    def _settings(self) -> dict[str, Any]:
        return {"pos_label": self._pos_label, "max_classes": self._max_classes}

    def _as_text(self) -> None:
        super()._as_text()
        self._pos_label = None if self._pos_label is None else str(self._pos_label)

    @property
    def pos_label(self) -> Label | None:
        """The label that a binary rate scores, if one was given."""
        return self._pos_label

    def _positive_among(self, tallies: Iterable[Any]) -> Label | None:
        if self._pos_label is not None:
            return self._pos_label
        labels = {label for tally in tallies for label in tally.labels}
        return 1 if labels and implies_one(labels) else None
