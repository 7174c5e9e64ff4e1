"""What a command was asked to follow beside the counts: alerts, a trend, an estimate."""

from __future__ import annotations

import time
from dataclasses import dataclass

from streamtally._errors import InputError
from streamtally.monitor import increments
from streamtally.monitor.alert import Watched
from streamtally.monitor.checkpoints import Checkpoint, Details, Store, Stream
from streamtally.monitor.counting import Counting
from streamtally.monitor.detector import DEFAULT_RATE, Detector
from streamtally.monitor.estimator import Estimator
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.trend import Trend

_PARTITION = -1  # where a topic's alerts are checkpointed, with their events for an offset


@dataclass(frozen=True)
class Rules:
    rules: tuple[str, ...] = ()
    rate: float = DEFAULT_RATE
    trend: bool = False  # whether a page will draw the stream over time
    estimator: Estimator | None = None

    def __post_init__(self) -> None:
        self.detectors(Counting(), [])

    def detectors(self, counting: Counting, saved: list[Detector]) -> list[Detector]:
        """One for each rule: the saved one, if there is one, and else a new one."""
        known = {detector.rule: detector for detector in saved}
        chosen = {}
        for rule in self.rules:
            new = Detector(rule, self.rate, counting.by, counting.pos_label)
            chosen[new.rule] = known.get(new.rule, new)
            chosen[new.rule].rate = self.rate
        return list(chosen.values())

    def apply(self, ledger: Ledger) -> Ledger:
        """Has the ledger watch these rules, if any. A new one first tests all that is in view."""
        ledger.trend = Trend(ledger.events) if self.trend else None
        self.cover(ledger)
        if not self.rules:
            return ledger
        known, ledger.alerts = ledger.alerts, self.detectors(ledger.counting, ledger.alerts)
        new = [detector for detector in ledger.alerts if detector not in known]
        if new and ledger.events:
            counts = increments.counts_of([ledger.predictions()])
            increments.add_growth(new, {}, counts, ledger.events, None)
        return ledger

    def cover(self, ledger: Ledger) -> Ledger:
        """Has the ledger keep what an estimate needs, if one is wanted."""
        ledger.estimator = self.estimator
        if self.estimator is not None and ledger.coverage is None:
            if ledger.events:
                raise InputError(
                    "The saved counts hold nothing to estimate from. "
                    "Count the log again with --reference."
                )
            ledger.cover(None)
        return ledger

    def narrow(self, ledger: Ledger) -> Ledger:
        """Drops the alerts of other rules from a ledger that is to be merged into a watched one."""
        if self.rules:
            wanted = self.detectors(ledger.counting, ledger.alerts)
            ledger.alerts = [detector for detector in wanted if detector in ledger.alerts]
        return ledger


NO_RULES = Rules()


class TopicAlerts:
    """Tests the growth of all of a topic's partitions together, whichever consumer counts them."""

    def __init__(self, rules: Rules, counting: Counting, store: Store, stream: Stream) -> None:
        self._store, self._stream = store, stream
        saved, self._seen = _saved(store.load(stream))
        self.detectors = rules.detectors(counting, saved)
        self._saved = max((detector.events for detector in saved), default=0)
        new = [detector for detector in self.detectors if detector not in saved]
        increments.add_growth(new, {}, self._seen, self._saved, time.time())

    def check(self, partitions: list[Ledger]) -> None:
        _test_growth(self.detectors, self._seen, partitions, time.time())

    def checkpoint(self) -> None:
        if (events := self.detectors[0].events) > self._saved:
            data = Watched.pack(self.detectors, self._seen)
            self._store.save(self._stream, [Checkpoint(_PARTITION, events, data, Details())])
            self._saved = events


def _test_growth(
    detectors: list[Detector], seen: increments.Counts, partitions: list[Ledger], now: float | None
) -> None:
    totals = [ledger.all_time() for ledger in partitions]
    counts = increments.counts_of([tally for tally in totals if tally is not None])
    # After a rebalance, the counts may stand behind what has been tested.
    events = max(sum(ledger.events for ledger in partitions), detectors[0].events)
    increments.add_growth(detectors, seen, counts, events, now)


def stored(checkpoints: list[Checkpoint], partitions: list[Ledger]) -> list[Detector]:
    """A topic's alerts, brought up to its counts: a run without them may have gone on."""
    detectors, seen = _saved(checkpoints)
    if detectors:
        _test_growth(detectors, seen, partitions, None)
    return detectors


def _saved(checkpoints: list[Checkpoint]) -> tuple[list[Detector], increments.Counts]:
    """The alerts among a topic's checkpoints, and the counts that they have seen."""
    found = [each for each in checkpoints if each.partition == _PARTITION]
    return Watched.unpack(found[0].data)[:2] if found else ([], {})
