"""The one loop: read the sources, checkpoint, and pause now and then to be shown."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from streamtally._throttle import Throttle
from streamtally.monitor.lookout import Lookout
from streamtally.monitor.outage import Outage
from streamtally.monitor.partitions import Partitions
from streamtally.monitor.snapshot import Home, Snapshot
from streamtally.report import Status
from streamtally.sources.source import OUTAGE_LIMIT, Source, Standing
from streamtally.spec import Spec
from streamtally.store.checkpoints import Store, Stream
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.alerts.tracker import detectors_of
from streamtally.trackers.shard import Shard

_CHECKPOINT_SECONDS = 1.0
_POLL_SECONDS = 0.1
# Under `run`, a monitor that has been idle for a while polls and checkpoints less often.
_REST_AFTER, _RESTING_POLL, _RESTING_CHECKPOINT = 10.0, 1.0, 3.0
_OUTAGE_PAUSE = 0.02  # so that a step which fails at once does not spin


class Input(NamedTuple):
    source: Source
    partitions: Partitions[Any]


class Run:
    """Counts its inputs until they end or it is stopped. Subclasses serve topics and joins."""

    def __init__(self, spec: Spec, inputs: Sequence[Input]) -> None:
        self._spec, self._inputs = spec, inputs
        self._lookout = Lookout(spec, self._warn)
        self._has_caught_up = False
        self._moved: tuple[Any, float] = None, 0.0  # the offsets, and when they got there
        self._checkpointed_at = 0.0
        if spec.name and spec.group:
            store, stream = self._ledger_place()
            if store is not None:
                store.adopt(stream, spec.name)
        if spec.notify:
            self._lookout.start_notices(*self._ledger_place())
        self._warnings: list[str] = []
        self._outage = Outage(self._warn)
        self.stepped_at = time.monotonic()
        self.ended = self._stopping = False
        self.latest_status: Status | None = None  # Any thread may read it.

    def follow(
        self, interval: float, stopped: Callable[[], bool] = lambda: False, until_end: bool = False
    ) -> Generator[None, None, None]:
        """Yields every `interval` seconds, or less often if the caller takes long.

        It also yields when an outage starts or ends. With `until_end`, a long one is an error.
        """
        saving, showing = Throttle(_CHECKPOINT_SECONDS), Throttle(interval)
        shown_outage = resting = False
        while not stopped():
            if not self._finished:
                with self._outage.waiting():
                    self._step(_RESTING_POLL if resting else min(showing.wait, _POLL_SECONDS))
            self.stepped_at, resting = time.monotonic(), self._may_rest()
            if (saving.due and not resting) or self._finished or self._overdue:
                with saving:
                    self._checkpoint()
                # A checkpoint that was refused leaves some of the source to be read again.
                if self._finished and self._problem is None:
                    self.ended = True
                    self._send_last_notices()
                    return
            if self._problem is not None:
                self.latest_status = self.status()
                saving.hasten()  # Only a checkpoint can tell that it is over.
                if until_end:
                    self._outage.refuse_past(OUTAGE_LIMIT)
                time.sleep(_POLL_SECONDS if self._finished else _OUTAGE_PAUSE)
            if (showing.due and not resting) or shown_outage != (self._problem is not None):
                shown_outage = self._problem is not None
                with showing:
                    try:
                        yield
                    except GeneratorExit:
                        break
        self._stopping = True
        self._checkpoint()
        self._send_last_notices()
        if self._problem is not None:
            self._warnings.append(
                "It stopped in an outage. The next run reads again from the last checkpoint."
            )

    def _offsets(self) -> list[tuple[Any, ...]]:
        """Changes whenever something has been read, by this process or by another."""
        cursors = (pair for each in self._inputs for pair in each.partitions.cursors.items())
        return [(place, cursor.offset, cursor.owned) for place, cursor in cursors]

    def _may_rest(self) -> bool:
        if not self._spec.among_many:
            return False
        if (offsets := self._offsets()) != self._moved[0] or self._problem is not None:
            self._moved = offsets, self.stepped_at
        idle, unsaved = (self.stepped_at - at for at in (self._moved[1], self._checkpointed_at))
        return idle > _REST_AFTER and unsaved < _RESTING_CHECKPOINT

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
        self._checkpointed_at = time.monotonic()
        with self._outage.waiting(checkpoint=True):
            for each in self._inputs:
                each.source.checkpoint()
            if self._problem is not None:
                self._during_outage()
            self._after_sources()
        if self._problem is not None:
            self._during_outage()
        self.latest_status = status = self.status()
        self._listen(status)
        self._lookout.tell(self._detectors(), self.whole, self._has_tested, self._finished)

    def _listen(self, status: Status) -> None:
        kept_up = status.caught_up or (self._finished and self._problem is None)
        self._lookout.note(sum(shard.events for shard in self._shards()), bool(kept_up))
        if status.caught_up and not self._has_caught_up:
            written = [each.source.last_written() for each in self._inputs]
            latest = None if None in written else max(t or 0 for t in written)
            self._lookout.silence.date_back(latest)
            self._has_caught_up = True

    def _send_last_notices(self) -> None:
        if self._lookout.sends_notices:
            self._lookout.close()
            self._checkpoint()  # A join commits what they wrote.

    def _shards(self) -> list[Shard]:
        """The shards that it counts into, or has loaded."""
        return list(self._inputs[0].partitions.states.values())

    def _detectors(self) -> list[Detector]:
        return [detector for shard in self._shards() for detector in detectors_of(shard)]

    def _has_tested(self, until: float) -> bool:
        """Whether the alerts have tested all that was counted by this monotonic time."""
        return True

    def _ledger_place(self) -> tuple[Store | None, Stream]:
        partitions = self._inputs[0].partitions
        return partitions.store, partitions.first_stream

    def _during_outage(self) -> None:
        pass

    def _after_sources(self) -> None:
        """Saves whatever else belongs to a checkpoint, once the sources' cursors are written."""

    def _warn(self, warning: str) -> None:
        self._warnings.append(warning)

    def pop_warnings(self) -> list[str]:
        own = self._warnings
        self._warnings = []
        return own + [text for each in self._inputs for text in each.source.pop_warnings()]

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
        # These leave `caught_up` as it is, so that windows move on and silence is still told.
        problems = (each.source.problem for each in self._inputs if not self.ended)
        problem = self._problem or next(filter(None, problems), None)
        return Status(
            taken_at=now,
            lag=None if None in lags else sum(lag or 0 for lag in lags),
            lag_unit=unit,
            caught_up=self.ended or (caught_up and self._problem is None),
            problem=problem or self._lookout.problem,
            only_notices=problem is None,
            silent_since=self._lookout.silence.since,
            saved_at=saved_at and min(saved_at, now - waited),
        )

    def _shown(self, to_now: bool, quiet: bool) -> Shard:
        whole = self.whole()
        whole.quiet = quiet
        if to_now:
            whole.advance_to_now()
        return whole

    def snapshot(self, live: bool) -> Snapshot:
        """If `live`, a time window ends now, unless older events are still being read."""
        status = self.latest_status = self.status()
        self._listen(status)
        partial = any(each.source.partial for each in self._inputs)
        to_now = live and bool(status.caught_up or partial or self._problem)
        whole = self._shown(to_now, quiet=live and self._lookout.silence.since is not None)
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
