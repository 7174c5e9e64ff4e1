"""Undoing one event."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from streamtally._errors import InputError, show
from streamtally.tallies.accumulator import Undo
from streamtally.tallies.chunks import UpdateInput
from streamtally.tallies.tally import Tally

_ROUNDING = 1e-9  # the tolerance for rounding, as a share of `_peak`


class Revertible(Tally):
    """A tally whose events each add to one cell, so that one can be subtracted again."""

    _peak = 0.0  # the largest weight that a cell held at any earlier revert

    def _revert(self, y_true: Any, other: Any, w: Any, t: Any) -> None:
        window = self._window
        if window._ordered:
            raise InputError(
                f"An event cannot be reverted under {window!r}, where it has moved the others. "
                "Use a time window, or none."
            )
        if window._timed and t is None:
            raise InputError(f"Reverting under {window!r} needs the event's time. Pass it as t.")
        batch = UpdateInput(window, self._columns([y_true], [other]), w, t, single=True)
        with self._guard:
            known = len(self._book)
            with Undo(self):
                chunk, columns = batch.slice(0, 1, self._book)
                self._encode(chunk, columns)
            if len(self._book) > known:  # a label that is new has no cell
                self._book.reset(self._book.labels[:known])
            key = int(chunk.keys[0])
            found = self._store.find(key, batch.now)
            if found is None or batch.weight == 0:
                return
            self._check_held(*found, batch.weight, f"({show(y_true)}, {show(other)})")
            extras = np.empty(0) if chunk.extras is None else chunk.extras[0]
            self._store.remove(key, batch.weight, extras, batch.now)

    def _check_held(self, events: int, held: float, factor: float, w: float, event: str) -> None:
        """Raise unless a cell of `events` events and weight `held` can include one of `w`."""
        if events == 0:
            raise InputError(
                f"Cannot revert {event}: no such event is counted. "
                "Pass the values that update() was given."
            )
        # Earlier reverts have left rounding errors on the scale of what the cells held then.
        peak, left = max(self._peak, held), held - w * factor
        if left < -_ROUNDING * peak or (events == 1 and left > _ROUNDING * peak):
            raise InputError(
                f"Cannot revert {event} with weight {w:g}: its cell holds {events:,} event(s) of "
                f"weight {held / factor:g} in all. Pass the weight that update() was given."
            )
        if events > 1 and left < _ROUNDING * held and not self._store.floor:
            warnings.warn(
                f"The weight {w:g} of {event} had swamped the other events of its cell, so what "
                "is left of them is inexact. A window does not have this limit.",
                RuntimeWarning,
                stacklevel=4,
            )
        self._peak = peak
