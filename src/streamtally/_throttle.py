"""Limits the share of the time that a recurring job takes."""

import sys
import time

_MOST_SHARE = 0.04
_LONGEST_PAUSE = 30.0


class Throttle:
    """A job is due every so many seconds, or less often if it would use over 4% of the time.

    Do the job inside `with throttle:`.
    """

    def __init__(self, every: float) -> None:
        self._every, self._next = every, time.monotonic() + every

    @property
    def wait(self) -> float:
        return max(self._next - time.monotonic(), 0.0)

    @property
    def due(self) -> bool:
        return not self.wait

    def hasten(self) -> None:
        """Makes the job due within its usual period, whatever it cost last time."""
        self._next = min(self._next, time.monotonic() + self._every)

    def __enter__(self) -> None:
        self._started, self._modules = time.thread_time(), len(sys.modules)

    def __exit__(self, *_: object) -> None:
        # Only work counts: waiting for a broker that is down must not put off the next try.
        cost = time.thread_time() - self._started
        if len(sys.modules) > self._modules:  # It paid for imports, which the next one will not.
            cost = 0.0
        self._next = time.monotonic() + max(self._every, min(cost / _MOST_SHARE, _LONGEST_PAUSE))
