"""The options that decide counts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from streamtally._errors import show
from streamtally.tallies import Confusion, Grouped, Scores, Tally
from streamtally.windows import Window

Label = int | str
DEFAULT_THRESHOLD = 0.5


@dataclass(frozen=True, slots=True)
class Counting:
    """Two runs over the same rows with an equal Counting have equal counts."""

    window: Window | None = None
    pos_label: Label | None = None
    threshold: float | None = None
    scale: str = "probability"
    by: tuple[str, ...] = ()

    @property
    def timed(self) -> bool:
        """Whether the window follows the events' times."""
        return self.window is not None and self.window._timed

    def tallies(self) -> dict[str, Tally]:
        """Every tally that these options can fill, empty, by name and in their saved order."""
        confusion = Confusion(window=self.window, pos_label=self.pos_label)
        scores = Scores(window=self.window, pos_label=self.pos_label, scale=self.scale)
        tallies: dict[str, Tally] = {"confusion": confusion, "scores": scores}
        if self.by:
            # Under Last each group has a window of its own, so together they hold more classes
            # than the whole. The whole's limit is the one that must be met first.
            each = Confusion(window=self.window, pos_label=self.pos_label, max_classes=2**20)
            tallies["groups"] = Grouped(each, by=list(self.by))
            tallies["group_scores"] = Grouped(scores.clone(), by=list(self.by))
        return tallies

    def difference(self, other: Counting) -> tuple[str, str, str] | None:
        """The first setting that differs, in words: (its name, this value, the other's)."""
        for field, name in _NAMES.items():
            mine, theirs = getattr(self, field), getattr(other, field)
            if not _same(mine, theirs):
                return name, _words(mine), _words(theirs)
        return None


_NAMES = {
    "window": "window",
    "pos_label": "positive label",
    "threshold": "threshold",
    "scale": "scale",
    "by": "grouping",
}


def _same(one: object, other: object) -> bool:
    if isinstance(one, Window) and isinstance(other, Window):
        return one._same_counts(other)
    if isinstance(one, Label) and isinstance(other, Label):
        # 1 and "1" are one label: which of them a tally holds depends on its other labels.
        return str(one) == str(other)
    return one == other


def _words(value: Any) -> str:
    if value is None or value == ():
        return "none"
    if isinstance(value, tuple):
        return ", ".join(map(show, value))
    return show(value) if isinstance(value, str) else str(value)
