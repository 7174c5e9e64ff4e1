"""Tells when a stream has had no event for too long."""

from __future__ import annotations

import time


class Silence:
    def __init__(self, limit: float) -> None:
        self._limit, self._events = limit, -1
        self._heard = time.monotonic()

    def note(self, events: int) -> None:
        if events != self._events:
            self._events, self._heard = events, time.monotonic()

    def date_back(self, written: float | None) -> None:
        """Starts the silence when the source was last written, not when its backlog was read."""
        if written is not None:
            self._heard = min(self._heard, time.monotonic() - (time.time() - written))

    @property
    def since(self) -> float | None:
        """When the silence began, in epoch seconds; None unless it has passed the limit."""
        age = time.monotonic() - self._heard
        return time.time() - age if age > self._limit else None
