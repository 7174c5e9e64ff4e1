"""A file that is read to its end, as a source with one partition."""

from __future__ import annotations

from collections.abc import Iterator

from streamtally.events.batch import Batch
from streamtally.sources.source import Receiver, Source


class WholeFile(Source):
    def __init__(self, name: str, batches: Iterator[Batch], receiver: Receiver) -> None:
        self._place, self._batches, self._receiver = (name, 0), batches, receiver
        self._finished = False

    @property
    def finished(self) -> bool:
        return self._finished

    def read(self, timeout: float) -> None:
        if (batch := next(self._batches, None)) is None:
            self._finished = True
        else:
            self._receiver.take(self._place, batch)
