"""The state of an outage that is being waited out."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from streamtally._errors import OutageError


class Outage:
    """An outage starts with any failure, and ends when a whole checkpoint interval has none."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self.problem: str | None = None
        self._since = self._longest_try = 0.0
        self._failed_since_checkpoint = False

    @contextmanager
    def waiting(self, checkpoint: bool = False) -> Iterator[None]:
        """Notes an OutageError of the block, in place of raising it."""
        started = time.monotonic()
        try:
            yield
        except OutageError as error:
            if self.problem is None:
                self._warn(f"{error} Waiting.")
                self._since, self._longest_try = started, 0.0
            self.problem, self._failed_since_checkpoint = str(error), not checkpoint
            self._longest_try = max(self._longest_try, time.monotonic() - started)
        else:
            if checkpoint:
                self.problem = self.problem if self._failed_since_checkpoint else None
                self._failed_since_checkpoint = False

    def refuse_past(self, seconds: float) -> None:
        """Raises if another try could make the outage last longer than that."""
        if self.problem and time.monotonic() - self._since + self._longest_try >= seconds:
            raise OutageError(
                f"{self.problem} `until_end` waits for {seconds:g} s at most. The next run goes "
                "on from the last checkpoint."
            )
