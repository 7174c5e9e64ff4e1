"""The feed of a Kafka topic, read as one member of a consumer group."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException, TopicPartition

from streamtally._errors import InputError
from streamtally.monitor.checkpoints import Store
from streamtally.monitor.counters import JsonCounter, options_of
from streamtally.monitor.counting import Counting
from streamtally.monitor.feeds import Chore
from streamtally.monitor.garbage import gc_paused
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.partitions import Partitions
from streamtally.monitor.rules import Rules, TopicAlerts
from streamtally.monitor.snapshot import Share, Snapshot
from streamtally.sources import kafka_settings
from streamtally.sources.batch import Skips
from streamtally.sources.fields import Fields
from streamtally.sources.kafka_cluster import Cluster, UnreachableError

_BATCH = 10_000
STALLED_SECONDS = 15.0


class TopicFeed:
    """With `until_end`, it finishes once the group has counted what was there at the start."""

    def __init__(
        self,
        topic: str,
        config: Mapping[str, Any],
        counting: Counting,
        fields: Fields,
        store: Store,
        until_end: bool,
        rules: Rules,
    ) -> None:
        self._topic, self._incremental = topic, kafka_settings.is_incremental(config)
        self._cluster = Cluster(config)
        self._counter = JsonCounter(
            rules.cover(Ledger(counting)), fields, options_of(counting, fields)
        )
        self._consumer = self._cluster.consumer()
        self._partitions = Partitions(
            self._consumer, self._cluster, store, config["group.id"], self._counter
        )
        self._rules = rules
        self._problem: str | None = None
        self._joined = self._closing = False
        self._others = Chore(STALLED_SECONDS)
        self._behind: set[tuple[int, int]] = set()  # others' partitions, with their offsets
        self._stalled: list[int] = []
        try:
            ends = self._partitions.check_ends(topic)
            self._ends = ends if until_end else None
            stream = self._partitions.follow(topic)
            self._alerts = TopicAlerts(rules, counting, store, stream) if rules.rules else None
            self._counter.all_time, self._testing = bool(rules.rules), Chore(0.1)
            self._consumer.subscribe([topic], on_assign=self._assign, on_revoke=self._release)
        except BaseException:
            self.close()
            raise

    def _assign(self, consumer: Any, places: list[TopicPartition]) -> None:
        if not self._closing:
            self._partitions.assign(places)
            (consumer.incremental_assign if self._incremental else consumer.assign)(places)
            self._joined = True

    def _release(self, consumer: Any, places: list[TopicPartition]) -> None:
        if not self._closing:
            self._partitions.release(places)

    @property
    def finished(self) -> bool:
        if self._ends is None or not self._partitions.reached(self._topic, self._ends):
            return False
        if self._partitions.unsaved:
            self.checkpoint()
        return not self._partitions.unsaved

    def step(self, timeout: float) -> None:
        try:
            with gc_paused():
                self._partitions.add(self._consumer.consume(_BATCH, timeout), self._topic)
        except KafkaException as error:
            raise InputError(f"Kafka refuses to go on: {self._cluster.words(error)}") from None
        if not self._testing.wait:
            with self._testing:
                self._test_alerts()

    def _test_alerts(self) -> None:
        if self._alerts is not None:
            self._alerts.check([held.counts for held in self._partitions.each.values()])

    def checkpoint(self) -> None:
        partitions, changed = self._partitions, self._partitions.unsaved
        try:
            partitions.checkpoint()
            self._problem = None
        except UnreachableError as error:
            if self._problem is None:
                partitions.warnings.append(f"{error} Waiting.")
            self._problem = str(error)
        partitions.refresh()
        if self._alerts is not None and self._problem is None:
            self._test_alerts()
            self._alerts.checkpoint()
        if self._joined and self._problem is None and not self._others.wait:
            with self._others, suppress(UnreachableError):
                self._check_others()
        owned = [key for key, held in partitions.each.items() if held.owned and held.saved >= 0]
        if changed and owned and self._problem is None:
            # Nothing is read from these offsets again: they are for tools that watch lag.
            offsets = [TopicPartition(*key, partitions.each[key].saved) for key in owned]
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def _check_others(self) -> None:
        """A member with another store takes partitions whose counts never get here."""
        behind = self._partitions.others_behind(self._topic)
        stalled = sorted(index for index, _ in behind & self._behind)
        if stalled and not self._stalled:
            self._partitions.warnings.append(
                f"The figures are partial: partition {stalled[0]} has messages that no checkpoint "
                "in this store is taking in. Check that the group's other consumers are running "
                "and use the same --state, or pass another --group."
            )
        self._behind, self._stalled = behind, stalled

    def snapshot(self, live: bool) -> Snapshot:
        partitions = self._partitions
        owned = {key: held for key, held in sorted(partitions.each.items()) if held.owned}
        caught_up = self._joined and all(held.at_end for held in owned.values())
        whole: Ledger = self._rules.cover(partitions.merged())
        if self._alerts is not None:
            whole.alerts = [detector.copy() for detector in self._alerts.detectors]
        caught_up = caught_up and not self._stalled
        if live and (caught_up or self._stalled or self._problem):
            whole.advance()
        shares = []
        for key, held in owned.items():
            own: Ledger = copy.copy(held.counts)
            own.advance_with(whole)
            shares.append(Share(*key, own, partitions.lag(key), held.gaps))
        lags = [share.lag for share in shares if share.lag is not None]
        return Snapshot(
            whole,
            shares,
            lag=sum(lags) if self._joined and len(lags) == len(shares) else None,
            gaps=partitions.gaps,
            caught_up=(caught_up or (not live and self.finished)) and self._problem is None,
            saved_at=partitions.saved_at,
            problem=self._problem,
        )

    def skips(self) -> list[Skips]:
        return [held.counts.skips for held in self._partitions.each.values()]

    def warnings(self) -> list[str]:
        said, self._partitions.warnings = self._partitions.warnings, []
        return said + self._counter.reader.take_complaint()

    def close(self) -> None:
        """Leaves the group. What was not checkpointed before this will be read again."""
        self._closing = True
        with suppress(KafkaException):
            self._consumer.close()
