"""How far in time all of a topic's active partitions have been counted."""

from __future__ import annotations

import time
from collections.abc import Mapping

from streamtally.sources.source import Cursor, Place

IDLE_SECONDS = 5.0  # A partition at its end is idle after this long with no message.
# A partition that is behind is no longer waited for after this long. A rebalance takes less.
_ABANDONED_SECONDS = 120.0


class Frontier:
    def __init__(self) -> None:
        self._moved: dict[Place, tuple[int, float]] = {}  # each offset, and when it was first seen
        self._behind: dict[Place, float] = {}  # since when there have been messages past it

    def note(self, cursors: Mapping[Place, Cursor]) -> None:
        for place, cursor in cursors.items():
            if self._moved.get(place, (None,))[0] != cursor.offset:
                self._moved[place] = cursor.offset, time.monotonic()
                self._behind.pop(place, None)

    def forget(self) -> None:
        """Restarts the idle timers, since in an outage every partition looks idle."""
        self._moved.clear()
        self._behind.clear()

    def second(
        self, cursors: Mapping[Place, Cursor], ends: Mapping[Place, int], ending: bool
    ) -> int | None:
        """The first second that may still get events. None while a busy partition has no position.

        `cursors` are those of the checkpoints, and `ends` were fetched after them. A run that is
        `ending` takes a partition at its end for idle at once.
        """
        now, present, passed = time.monotonic(), int(time.time()), []
        for place, end in ends.items():
            cursor = cursors.get(place) or Cursor()
            silence = now - self._moved.setdefault(place, (cursor.offset, now))[1]
            if end <= max(cursor.offset, 0):
                if ending or cursor.last is None or silence > IDLE_SECONDS:
                    continue
            elif now - self._behind.setdefault(place, now) > _ABANDONED_SECONDS:
                continue
            if cursor.last is None:
                return None
            stamp = cursor.last.timestamp
            passed.append(min(stamp // 1000, present) if stamp >= 0 else present)
        return min(passed, default=present + 1)
