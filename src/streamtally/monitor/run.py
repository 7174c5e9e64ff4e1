"""The one loop: read the sources, checkpoint, and pause now and then to be shown."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from streamtally._throttle import Throttle
from streamtally.monitor.outage import Outage
from streamtally.monitor.partitions import Partitions
from streamtally.monitor.snapshot import Home, Snapshot
from streamtally.report import Status
from streamtally.sources.source import OUTAGE_LIMIT, Source, Standing
from streamtally.trackers.shard import Shard

_CHECKPOINT_SECONDS = 1.0
_POLL_SECONDS = 0.1
_OUTAGE_PAUSE = 0.02  # so that a step which fails at once does not spin


class Input(NamedTuple):
    source: Source
    partitions: Partitions[Any]


class Run:
    """Counts its inputs until they end or it is stopped. As it is, it serves one file."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._inputs = inputs
        self._warnings: list[str] = []
        self._outage = Outage(lambda warning: self._warnings.append(warning))
        self.stepped_at = time.monotonic()
        self.ended = self._stopping = False
        self.latest_status: Status | None = None  # Any thread may read it.

    def follow(
        self, interval: float, stopped: Callable[[], bool] = bool, until_end: bool = False
    ) -> Generator[None, None, None]:
        """Yields every `interval` seconds, or less often if the caller takes long.

        It also yields when an outage starts or ends. With `until_end`, a long one is an error.
        """
        saving, showing = Throttle(_CHECKPOINT_SECONDS), Throttle(interval)
        shown_outage = False
        while not stopped():
            if not self._finished:
                with self._outage.waiting():
                    self._step(min(showing.wait, _POLL_SECONDS))
            self.stepped_at = time.monotonic()
            if saving.due or self._finished or self._overdue:
                with saving:
                    self._checkpoint()
                # A checkpoint that was refused leaves some of the source to be read again.
                if self._finished and self._problem is None:
                    self.ended = True
                    return
            if self._problem is not None:
                self.latest_status = self.status()
                saving.hasten()  # Only a checkpoint can tell that it is over.
                if until_end:
                    self._outage.refuse_past(OUTAGE_LIMIT)
                time.sleep(_POLL_SECONDS if self._finished else _OUTAGE_PAUSE)
            if showing.due or shown_outage != (self._problem is not None):
                shown_outage = self._problem is not None
                with showing:
                    try:
                        yield
                    except GeneratorExit:
                        break
        self._stopping = True
        self._checkpoint()
        if self._problem is not None:
            self._warnings.append(
                "It stopped in an outage. The next run reads again from the last checkpoint."
            )

    @property
    def _problem(self) -> str | None:
        return self._outage.problem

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
        with self._outage.waiting(checkpoint=True):
            for each in self._inputs:
                each.source.checkpoint()
            if self._problem is not None:
                self._during_outage()
            self._after_sources()
        if self._problem is not None:
            self._during_outage()
        self.latest_status = self.status()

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

    def status(self) -> Status:
        """How the whole stream stands now, with what other processes have checkpointed."""
        standings = [(each.source.lag_unit, _standing(each)) for each in self._inputs]
        # Bytes and messages cannot be added: beside a topic, a file shows only in `caught_up`.
        unit = "messages" if any(unit == "messages" for unit, _ in standings) else "bytes"
        lags = [standing.lag for own, standing in standings if own == unit]
        caught_up = all(standing.caught_up for _, standing in standings)
        now, saved_at = time.time(), self._saved_at
        waited = max(standing.others_waited for _, standing in standings)
        return Status(
            taken_at=now,
            lag=None if None in lags else sum(lag or 0 for lag in lags),
            lag_unit=unit,
            caught_up=self.ended or (caught_up and self._problem is None),
            problem=self._problem,
            saved_at=saved_at and min(saved_at, now - waited),
        )

    def snapshot(self, live: bool) -> Snapshot:
        """If `live`, a time window ends now, unless older events are still being read."""
        status = self.latest_status = self.status()
        whole, partial = self.whole(), any(each.source.partial for each in self._inputs)
        if live and (status.caught_up or partial or self._problem):
            whole.advance_to_now()
        gaps = sum(each.partitions.gaps for each in self._inputs)
        compacted = sum(each.partitions.compacted for each in self._inputs)
        return Snapshot(whole, gaps, status, compacted=compacted)


def _standing(each: Input) -> Standing:
    source, partitions = each
    if (standing := source.standing()) is not None:
        return standing
    lags = [source.lag(place) for place in partitions.owned]
    at_end = source.finished or all(partitions.cursors[place].at_end for place in partitions.owned)
    return Standing(at_end, None if None in lags else sum(lag or 0 for lag in lags))
