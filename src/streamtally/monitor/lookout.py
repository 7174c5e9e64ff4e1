"""Follows a stream from checkpoint to checkpoint, to tell of its silence and its firings."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from streamtally.monitor.silence import Silence
from streamtally.spec import Spec
from streamtally.store.checkpoints import Store, Stream
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.shard import Shard

if TYPE_CHECKING:
    from streamtally.monitor.notices.notifier import Notifier


class Lookout:
    """It sends no notice before `start_notices` or after `close`."""

    def __init__(self, spec: Spec, warn: Callable[[str], None]) -> None:
        self._spec, self._warn = spec, warn
        self.silence = Silence(spec.no_data_after)
        self._notifier: Notifier | None = None
        self._events = 0
        self._kept_up_since: float | None = None  # a monotonic time

    def start_notices(self, store: Store | None, stream: Stream) -> None:
        """What has been told is saved under `stream`. With no `notify`, this does nothing."""
        if self._spec.notify and self._notifier is None:
            from streamtally.monitor.notices.notifier import Notifier

            self._notifier = Notifier(self._spec, store, stream, self._warn)

    @property
    def sends_notices(self) -> bool:
        return self._notifier is not None

    @property
    def problem(self) -> str | None:
        """Why a receiver is not taking its notices."""
        return self._notifier.problem if self._notifier else None

    def note(self, events: int, kept_up: bool) -> None:
        """`events` have been counted in all. `kept_up` tells that there is no backlog."""
        self._events = events
        self.silence.note(events)
        self._kept_up_since = (self._kept_up_since or time.monotonic()) if kept_up else None

    def tell(
        self,
        detectors: Sequence[Detector],
        whole: Callable[[], Shard],
        has_tested: Callable[[float], bool],
        ending: bool = False,
    ) -> None:
        """Call it after each checkpoint. A firing is news once the backlog has been tested.

        `has_tested` tells whether the alerts have tested all that was counted by a monotonic time.
        """
        if self._notifier is None:
            return
        from streamtally.monitor.notices.ledger import Alarms

        # A run that is to stop at the source's end has no silence to tell of.
        silent_since = None if self._spec.until_end else self.silence.since
        alarms = Alarms(detectors, self._events, silent_since, cache(whole))
        since = self._kept_up_since
        self._notifier.look(alarms, since is not None and (ending or has_tested(since)), ending)

    def close(self) -> None:
        notifier, self._notifier = self._notifier, None
        if notifier is not None:
            notifier.close()
