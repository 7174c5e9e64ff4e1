"""The second that all of a topic's partitions have passed, but for the idle ones."""

from __future__ import annotations

import time
from collections.abc import Mapping

from streamtally.sources.source import Cursor, Place

IDLE_SECONDS = 5.0  # at its end, with nothing new
_ABANDONED_SECONDS = 120.0  # behind, with no checkpoint: longer than a rebalance takes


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
        """In an outage, a partition only looks idle."""
        self._moved.clear()
        self._behind.clear()

    def second(
        self, cursors: Mapping[Place, Cursor], ends: Mapping[Place, int], ending: bool
    ) -> int | None:
        """Earlier seconds are whole. None if not even one partition's first is known.

        The cursors are as checkpointed, and the ends were asked for after that. A run that is
        `ending` cannot wait to see whether a partition at its end stays there.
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
