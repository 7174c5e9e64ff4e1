"""The feed of a running join.

Rows, counts and both sources' offsets are written in one transaction, so a crash goes back to a
moment at which they all agreed, and reads on from there.
"""

from __future__ import annotations

import copy
import time
from collections.abc import Callable

from streamtally.monitor.checkpoints import Details
from streamtally.monitor.counting import Counting
from streamtally.monitor.join.joiner import Joining, LiveJoiner
from streamtally.monitor.join.sides import Side, Take
from streamtally.monitor.join.state import JoinState
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.rules import Rules
from streamtally.monitor.snapshot import Snapshot
from streamtally.sources.batch import Skips
from streamtally.sources.kafka_cluster import UnreachableError


class JoinFeed:
    def __init__(
        self,
        state: JoinState,
        counting: Counting,
        joining: Joining,
        rules: Rules,
        predictions: Callable[[Take], Side],
        labels: Callable[[Take], Side],
    ) -> None:
        self._state = state
        self._ledger = Ledger.from_bytes(state.saved.data) if state.saved else Ledger(counting)
        self._joiner = LiveJoiner(self._ledger, joining, state)
        self._wait = joining.wait or 0
        if not rules.rules:
            self._ledger.alerts = []
        rules.apply(self._ledger)
        self._problem: str | None = None
        self._warnings: list[str] = []
        self._told_of_order = False
        self._saved_at = time.time() if state.lasting else None
        self._sides = [predictions(self._joiner.add_predictions)]
        try:
            self._sides.append(labels(self._joiner.add_labels))
        except BaseException:
            self.close()
            raise

    @property
    def finished(self) -> bool:
        return all(side.finished for side in self._sides) and self._problem is None

    @property
    def _caught_up(self) -> bool:
        return all(at_end for side in self._sides for _, at_end in side.clocks())

    def step(self, timeout: float) -> None:
        behind = [not all(at_end for _, at_end in side.clocks()) for side in self._sides]
        reached = list(map(_reached, self._sides))
        for side, has_more, own, other in zip(
            self._sides, behind, reached, reached[::-1], strict=True
        ):
            # Rows far ahead of the other side's backlog would only fill the disk.
            if own is None or other is None or own - other <= self._wait:
                # Waiting on a side that has nothing would slow the other's backlog.
                side.step(timeout / 2 if has_more or not any(behind) else 0)

    def _watermark(self) -> int | None:
        """The event time of the slowest partition that is not idle; the latest, if all are."""
        clocks = [pair for side in self._sides for pair in side.clocks()]
        ended = all(side.finished for side in self._sides)
        busy = [
            clock.reached
            for clock, at_end in clocks
            if not (clock.is_idle(at_end) or (ended and at_end))
        ]
        if None in busy or (all(side.whole for side in self._sides) and not ended):
            return None
        seen = [clock.latest for clock, _ in clocks if clock.latest is not None]
        return min((t for t in busy if t is not None), default=max(seen, default=None))

    def checkpoint(self) -> None:
        try:
            for side in self._sides:
                side.checkpoint()
        except UnreachableError as error:
            # Nothing expires meanwhile, since a source that cannot be reached only looks idle.
            if self._problem is None:
                self._warnings.append(f"{error} Waiting.")
            self._problem = str(error)
            for clock, _ in (pair for side in self._sides for pair in side.clocks()):
                clock.hear(None)
            return
        self._problem = None
        if (watermark := self._watermark()) is not None:
            self._joiner.expire(watermark)
        self._state.commit(self._ledger.to_bytes(), Details(gaps=self._gaps))
        self._saved_at = self._saved_at and time.time()

    @property
    def _gaps(self) -> int:
        return sum(side.gaps for side in self._sides)

    def snapshot(self, live: bool) -> Snapshot:
        # Bytes and messages cannot be added: beside a topic, a file shows only in `caught_up`.
        ledger, unit = copy.copy(self._ledger), max(side.lag_unit for side in self._sides)
        lags = [side.lag for side in self._sides if side.lag_unit == unit]
        if live and self._caught_up:
            ledger.advance()
        return Snapshot(
            ledger,
            lag=None if None in lags else sum(lag or 0 for lag in lags),
            lag_unit=unit,
            gaps=self._gaps,
            caught_up=(self._caught_up or self.finished) and self._problem is None,
            saved_at=self._saved_at,
            problem=self._problem,
        )

    def skips(self) -> list[Skips]:
        return [self._ledger.skips]

    def warnings(self) -> list[str]:
        said, self._warnings = self._warnings, []
        if self._joiner.out_of_order and not self._told_of_order:
            self._told_of_order = True
            said.append(
                "Rows are coming far out of time order, so predictions may have expired before "
                "their labels were read. Lengthen --wait, or join whole files with report."
            )
        return said + [warning for side in self._sides for warning in side.warnings()]

    def close(self) -> None:
        for side in self._sides:
            side.close()


def _reached(side: Side) -> int | None:
    """The time that a side's backlog has got to, if it has one and that is known."""
    times = [clock.reached for clock, at_end in side.clocks() if not at_end]
    return None if None in times else min((t for t in times if t is not None), default=None)
