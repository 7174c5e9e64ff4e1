"""The one loop: read the sources, checkpoint, and pause now and then to be shown."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from streamtally._errors import UnreachableError
from streamtally._throttle import Throttle
from streamtally.monitor.partitions import Partitions
from streamtally.monitor.snapshot import Home, Snapshot
from streamtally.report import Status
from streamtally.sources.source import Source
from streamtally.trackers.shard import Shard

_CHECKPOINT_SECONDS = 1.0
_POLL_SECONDS = 0.1


class Input(NamedTuple):
    source: Source
    partitions: Partitions[Any]


class Run:
    """Counts its inputs until they end or it is stopped. As it is, it serves one file."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._inputs = inputs
        self._problem: str | None = None  # an outage that is being waited out
        self._warnings: list[str] = []
        self.stepped_at = time.monotonic()
        self.ended = False

    def follow(
        self, interval: float, stopped: Callable[[], bool] = bool
    ) -> Generator[None, None, None]:
        """Yields every `interval` seconds, or less often if the caller takes long."""
        saving, showing = Throttle(_CHECKPOINT_SECONDS), Throttle(interval)
        while not stopped():
            if not self._finished:
                self._step(min(showing.wait, _POLL_SECONDS))
            self.stepped_at = time.monotonic()
            if saving.due or self._finished or self._overdue:
                with saving:
                    self._checkpoint()
                # A checkpoint that was refused leaves some of the source to be read again.
                if self._finished and self._problem is None:
                    self.ended = True
                    return
                if self._finished:
                    time.sleep(_POLL_SECONDS)
            if showing.due:
                with showing:
                    try:
                        yield
                    except GeneratorExit:
                        break
        self._checkpoint()

    @property
    def _finished(self) -> bool:
        return all(each.source.finished for each in self._inputs)

    @property
    def _overdue(self) -> bool:
        return self._problem is None and any(each.partitions.overdue for each in self._inputs)

    def _step(self, timeout: float) -> None:
        for each in self._inputs:
            each.source.read(timeout)

    def _checkpoint(self) -> None:
        try:
            for each in self._inputs:
                each.source.checkpoint()
        except UnreachableError as error:
            if self._problem is None:
                self._warnings.append(f"{error} Waiting.")
            self._problem = str(error)
            self._during_outage()
        else:
            self._problem = None
            self._after_sources()

    def _during_outage(self) -> None:
        pass

    def _after_sources(self) -> None:
        """Saves whatever else belongs to a checkpoint, once the sources' cursors are written."""

    def pop_warnings(self) -> list[str]:
        said, self._warnings = self._warnings, []
        return said + [text for each in self._inputs for text in each.source.pop_warnings()]

    # What it shows.

    @property
    def home(self) -> Home | None:
        """Where its history is, unless in memory."""
        return self._inputs[0].partitions.home

    def whole(self) -> Shard:
        """A new shard of all that has been counted."""
        [shard] = self._inputs[0].partitions.states.values()
        return copy.copy(shard)  # type: ignore[no-any-return]

    @property
    def _saved_at(self) -> float | None:
        return self._inputs[0].partitions.saved_at

    @property
    def _at_end(self) -> bool:
        return all(
            source.joined and all(partitions.cursors[place].at_end for place in partitions.owned)
            for source, partitions in self._inputs
        )

    def snapshot(self, live: bool) -> Snapshot:
        """If `live`, a time window ends now, unless older events are still being read."""
        whole, partial = self.whole(), any(each.source.partial for each in self._inputs)
        if live and (self._at_end or partial or self._problem):
            whole.advance_to_now()
        # Bytes and messages cannot be added: beside a topic, a file shows only in `caught_up`.
        units = {each.source.lag_unit for each in self._inputs}
        unit = "messages" if "messages" in units else "bytes"
        lags = [
            source.lag(place)
            for source, partitions in self._inputs
            for place in (partitions.owned if source.lag_unit == unit else ())
        ]
        known = None not in lags and all(each.source.joined for each in self._inputs)
        status = Status(
            taken_at=time.time(),
            lag=sum(lag or 0 for lag in lags) if known else None,
            lag_unit=unit,
            caught_up=self.ended or (self._at_end and not partial and self._problem is None),
            problem=self._problem,
            saved_at=self._saved_at,
        )
        return Snapshot(whole, sum(each.partitions.gaps for each in self._inputs), status)
