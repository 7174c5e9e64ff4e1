"""What is saved of a detector. docs/alerts.md describes each field."""

from __future__ import annotations

from typing import Annotated

import msgspec
import numpy as np

from streamtally.tallies.state import Key
from streamtally.trackers.alerts.places import Places


class Firing(msgspec.Struct):
    """One time that an alert fired: for the whole if `key` is None, else for that group."""

    key: Key | None
    event: int  # the number of the event at which it fired
    value: float  # the metric since the fall seems to have begun
    time: float | None = None  # that event's, or that of the check, in epoch seconds
    resolved_event: int | None = None
    resolved_time: float | None = None


class SavedAlert(msgspec.Struct, omit_defaults=True):
    """Fields may be added, with a default."""

    rule: str
    rate: float
    by: list[str]
    pos_label: int | str | None
    events: Annotated[int, msgspec.Meta(ge=0)]
    fired: Annotated[int, msgspec.Meta(ge=0)]
    firings: list[Firing]
    labels: list[str]
    keys: list[Key]
    state: bytes
    sums: bytes
    levels: bytes = b""
    heard: bytes = b""
    units: bytes = b""
    floors: list[tuple[Key | None, Annotated[float, msgspec.Meta(gt=0, lt=1)]]] = []

    def fill(self, places: Places) -> None:
        """Sets the arrays of places that have room for them. Raises ValueError if it is damaged."""
        arrays = [(places.state, self.state), (places.sums, self.sums)]
        if self.levels:
            arrays += [(places.levels, self.levels), (places.heard, self.heard)]
        for array, data in arrays:
            array[:] = np.frombuffer(data, "<f8").reshape(array.shape)
        firings = self.firings
        if any(f.key is not None and len(f.key) != len(self.by) for f in firings):
            raise ValueError("a key does not fit")
        if not all(abs(t or 0) <= 2**63 / 1e9 for f in firings for t in (f.time, f.resolved_time)):
            raise ValueError("a time is out of range")
        shown = [x for f in firings for x in (f.value, *(f.key or ())) if type(x) is float]
        if not all(np.isfinite(part).all() for part in [*(a for a, _ in arrays), np.array(shown)]):
            raise ValueError("a value is not a number")
