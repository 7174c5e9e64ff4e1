"""Tells whether the consumers of some topics, all together, have a backlog."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Mapping

from streamtally.sources.source import Cursor, Place

_ALLOWED_SECONDS = 5.0  # for a message to be read, and to show in its consumer's checkpoint


class Pace:
    def __init__(self) -> None:
        self._looks: deque[tuple[float, Mapping[Place, int]]] = deque()
        self.keeps_up = False

    def note(self, cursors: Mapping[Place, Cursor], ends: Mapping[Place, int]) -> None:
        """They keep up if every partition has got to where it ended a few seconds ago."""
        self._looks.append((now := time.monotonic(), ends))
        while len(self._looks) > 1 and self._looks[1][0] <= now - _ALLOWED_SECONDS:
            self._looks.popleft()
        self.keeps_up = not any(
            end > max((cursors.get(place) or Cursor()).offset, 0)
            for place, end in self._looks[0][1].items()
            if place in ends
        )

    def forget(self) -> None:
        """Starts afresh after an outage, during which a backlog may have built up."""
        self._looks.clear()
        self.keeps_up = False
