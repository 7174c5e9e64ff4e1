"""A growing file as a source with one partition."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from streamtally.events.fields import Fields
from streamtally.sources.follow import Follower
from streamtally.sources.source import Place, Receiver, Source, hand_over


class GrowingFile(Source):
    """Standard input or a file that is still written. It goes on from its checkpoint."""

    def __init__(
        self, path: str, name: str, fields: Fields, receiver: Receiver, until_end: bool
    ) -> None:
        self._path, self._fields, self._receiver = path, fields, receiver
        self._place, self.unordered = (name, 0), until_end
        receiver.follow(self._place[0])
        self._follower = self._open()

    def _open(self) -> Follower:
        cursor = self._receiver.cursor(self._place)
        cursor.owned, cursor.reloaded = True, False
        position = cursor.position
        return Follower(self._path, self._fields, position=position, until_end=self.unordered)

    @property
    def finished(self) -> bool:
        return self._follower.finished and not self._receiver.cursor(self._place).reloaded

    @property
    def problem(self) -> str | None:
        return self._follower.problem

    def read(self, timeout: float) -> None:
        cursor = self._receiver.cursor(self._place)
        if cursor.reloaded:
            self._follower.close()
            self._follower = self._open()
        if self._follower.finished:  # The other side of a join goes on.
            time.sleep(timeout)
        elif (batch := self._follower.read(timeout)) is not None:
            hand_over(self._receiver, self._place, batch)
        cursor.at_end = self._follower.caught_up or self._follower.finished
        if self._follower.offset > max(cursor.offset, 0):
            cursor.offset, cursor.position = self._follower.offset, self._follower.position

    def checkpoint(self) -> None:
        self._receiver.commit()

    def lag(self, place: Place) -> int | None:
        return self._follower.lag

    def last_written(self) -> float | None:
        with suppress(OSError):
            return os.path.getmtime(self._path) if os.path.isfile(self._path) else None
        return None

    def pop_warnings(self) -> list[str]:
        said, self._follower.warnings[:] = self._follower.warnings[:], []
        return said

    def close(self) -> None:
        self._follower.close()
