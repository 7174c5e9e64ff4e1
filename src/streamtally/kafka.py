"""Count a topic in your own consumer loop: each event once, through crashes and rebalances.

    counter = streamtally.kafka.attach(consumer, Confusion(), config)
    counter.subscribe(["predictions"])
    while running:
        counter.update_many(consumer.consume(10_000, timeout=1))
    counter.close()

docs/kafka.md has the guarantee and its terms.
"""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Generic, Self, TypeVar, cast

from confluent_kafka import Consumer, TopicPartition

from streamtally._errors import InputError, OutageError
from streamtally._throttle import Throttle
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.events.prepare import Doubt
from streamtally.events.skips import Skips
from streamtally.monitor import modes, own_decoder
from streamtally.monitor.frame_plan import empty_like
from streamtally.monitor.lookout import Lookout
from streamtally.monitor.monitor import Monitor
from streamtally.monitor.notices.pace import Pace
from streamtally.monitor.outage import Outage
from streamtally.monitor.own_decoder import Decode, OwnDecoder
from streamtally.monitor.partitions import Partitions
from streamtally.monitor.policy import Policy
from streamtally.monitor.saved_settings import recorded
from streamtally.monitor.topic_alerts import TopicAlerts
from streamtally.monitor.topic_counts import keeping_partitions, merged, of_partition
from streamtally.sources.kafka import settings
from streamtally.sources.kafka.cluster import Cluster, NoTopicError
from streamtally.sources.kafka.decoder import TopicDecoder, registry_at
from streamtally.sources.kafka.probe import Probe
from streamtally.sources.kafka.user_offsets import UserOffsets
from streamtally.store.checkpoints import Store, Stream
from streamtally.tallies import Confusion, Scores, Tally, read
from streamtally.tallies.paired import refuse_paired
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.sections.warnings import about_gaps
from streamtally.trackers.shard import Shard

__all__ = ["TopicCounter", "attach"]

T = TypeVar("T", bound=Tally | Monitor)
_Callback = Callable[[Consumer, list[TopicPartition]], object]
_CHECKPOINT_PATIENCE = 30.0


def attach(
    consumer: Consumer,
    tally: T,
    config: Mapping[str, Any],
    *,
    state: str | os.PathLike[str] | None = None,
    decode: Decode | None = None,
    schema_registry: str | None = None,
    skip: tuple[type[Exception], ...] = (ValueError, LookupError, TypeError),
) -> TopicCounter[T]:
    """Count what `consumer` reads into tallies or monitors like the empty `tally`.

    `config` is what the consumer was made with. `state` is the path of a SQLite file or a
    postgresql:// address: by default the monitor's, or else the command's. `decode(messages)` gives
    the arguments of a tally's `update_many` as a dict, or for a monitor a list of dicts, and by
    default reads JSON. A message for which it raises one of `skip` is skipped and counted; any
    other error is raised, and its messages are read again. With the address of a
    `schema_registry`, by default the monitor's, it reads Avro, Protobuf and JSON Schema instead.
    """
    if not config.get("group.id"):
        raise InputError("config has no group.id. Pass the dict that the consumer was made with.")
    if settings.value_of(config, "isolation.level", "read_committed") != "read_committed":
        raise InputError("Aborted transactions must not count. Set isolation.level=read_committed.")
    policy, pattern = Policy(Doubt.GO_ON, Decisions()), None
    if isinstance(tally, Monitor):
        schema_registry = schema_registry or tally._spec.schema_registry
        pattern, state = empty_like(tally), state or tally._spec.state
        spec = modes.for_store(pattern._spec, stamped=decode is None)
        empty, fields = Shard(of_partition(spec)), Fields.of(spec)
        options = recorded(spec) | ({"decode": "own"} if decode else {})
        add = own_decoder.to_monitor(policy, fields)
    else:
        empty, fields, options = _for_tally(tally, decode is not None)
        add = own_decoder.to_tally(policy.decisions)
    if decode and schema_registry:
        raise InputError("`decode` gets the messages as they are. Leave out `schema_registry`.")
    window = empty.spec.window
    if window is not None and window._ordered and not window._uses_time:
        raise InputError(f"Partitions share no order, so {window!r} cannot serve. Use time.")
    cluster, dated = Cluster(config), HistoryTracker.wanted(empty.spec)
    json = TopicDecoder(
        fields, window is not None, policy.decisions, dated, registry_at(schema_registry)
    )
    json.for_steps = empty.spec.for_steps
    keeping = keeping_partitions(empty, policy, decode and OwnDecoder(decode, skip, add))
    template = Stream(config["group.id"], "", "", options, "use another group.id")
    partitions = Partitions(keeping, policy.decisions, Store(state), template)
    json.probe = probe = Probe(cluster)
    offsets = UserOffsets(consumer, cluster, probe, partitions, (lambda m: m) if decode else json)
    offsets.check_decoder = json.check
    incremental = settings.is_incremental(config)
    notify = tally._spec.notify if isinstance(tally, Monitor) else ()
    return TopicCounter(consumer, offsets, partitions, empty, pattern, incremental, notify)


def _for_tally(tally: Any, own_decoder: bool) -> tuple[Shard, Fields, dict[str, Any]]:
    """A shard round the empty tally, the fields that it reads, and what its checkpoints record."""
    if not isinstance(tally, Tally) or tally.total:
        raise InputError("attach() takes an empty tally, as a pattern, such as Confusion().")
    refuse_paired(tally, "attach()")
    pattern, by = read.pattern(tally), read.group_columns(tally)
    if not own_decoder and not isinstance(pattern, Confusion | Scores):
        raise InputError(f"A {type(pattern).__name__} needs a decoder. Pass decode=.")
    options = {
        "tally": pattern._kind,
        **{k: v for k, v in pattern._settings().items() if not k.startswith("max_")},
        "window": {tally._window._name: tally._window._shape()},
        "by": by,
        "decode": "own" if own_decoder else "json",
    }
    empty = Shard.from_bytes(tally.clone().to_bytes())
    if isinstance(pattern, Scores) and pattern.scale == "real":
        # A monitor needs a threshold for real scores, though only the scores are kept here.
        empty.spec = replace(empty.spec, threshold=0.0)
    fields = Fields(pred="", by=by) if isinstance(pattern, Scores) else Fields(score="", by=by)
    return empty, fields, options


class TopicCounter(Generic[T]):
    """Made by `attach`. Other threads may read it while the consumer's thread feeds it."""

    def __init__(
        self,
        consumer: Consumer,
        offsets: UserOffsets,
        partitions: Partitions[Shard],
        empty: Shard,
        monitor: Monitor | None,
        incremental: bool,
        notify: tuple[str, ...] = (),
    ) -> None:
        self._notifies = bool(notify)
        self._lookout = Lookout(replace(empty.spec, notify=notify), self._warn)
        self._pace = Pace()
        self._consumer, self._offsets, self._partitions = consumer, offsets, partitions
        self._empty, self._monitor = empty, monitor
        self._incremental, self._closed = incremental, False
        self._saving, self._lock = Throttle(1.0), threading.RLock()
        self._alerts: TopicAlerts | None = None
        self._told: set[str] = set()
        self._outage = Outage(self._warn)

    def subscribe(
        self,
        topics: Sequence[str],
        on_assign: _Callback | None = None,
        on_revoke: _Callback | None = None,
        on_lost: _Callback | None = None,
    ) -> None:
        """Use this in place of the consumer's `subscribe`. Your callbacks run as before.

        A partition starts at its checkpoint, or at the group's committed offset if that is
        earlier, so your loop never misses a message but may see one again.
        """
        if isinstance(topics, str):
            raise InputError(f"topics must be a list, such as [{topics!r}].")
        with self._lock:
            for topic in sorted(topics):
                if not topic.startswith("^"):
                    self._offsets.check_ends(topic)
            if self._partitions.store is not None:
                self._partitions.store.database.wait_briefly()

        def releasing(callback: _Callback | None) -> Callable[..., None]:
            def release(consumer: Consumer, places: list[TopicPartition]) -> None:
                try:
                    with self._lock:
                        if not self._closed:
                            self._offsets.release(places)
                finally:
                    if callback:
                        callback(consumer, places)

            return release

        self._consumer.subscribe(
            list(topics),
            on_assign=lambda consumer, places: self._assign(consumer, places, on_assign),
            on_revoke=releasing(on_revoke),
            on_lost=releasing(on_lost or on_revoke),
        )

    def _assign(self, consumer: Any, places: list[TopicPartition], own: _Callback | None) -> None:
        with self._lock:
            if not self._closed:
                self._offsets.assign(places)
        starts = {(place.topic, place.partition): place.offset for place in places}
        if own:
            own(consumer, places)
        if self._closed:  # The consumer may be closing too, and would then refuse every question.
            return
        moved = [p for p in places if p.offset != starts.get((p.topic, p.partition), p.offset)]
        if any(map(self._offsets.skips_ahead, moved)):
            with self._lock:
                self._offsets.release(places)
            raise InputError(
                "on_assign moved a partition past its checkpoint. Leave its offset be."
            )
        held = {(place.topic, place.partition) for place in consumer.assignment()}
        if not places or (places[0].topic, places[0].partition) not in held:
            (consumer.incremental_assign if self._incremental else consumer.assign)(places)

    def update_many(self, messages: Sequence[Any]) -> None:
        """Count what `consume` gave. Pass every message, errors and empty lists too.

        It checkpoints about once a second, and warns of gaps, of an outage, and of each new reason
        to skip.
        """
        with self._lock:
            with self._outage.waiting():
                self._offsets.add([message for message in messages if message is not None])
                self._offsets.check_decoder()
            if self._saving.due:
                with self._saving:
                    with self._outage.waiting():
                        self._offsets.look_after_idle()
                    with self._outage.waiting(checkpoint=True):
                        self._checkpoint(2.0)
                    if self._outage.problem is not None:  # A silent source is told of too.
                        self._pace.forget()
                        with suppress(OutageError):
                            self._look_out()
            said = self._pop_warnings()
        for warning in said:
            warnings.warn(warning, stacklevel=2)
        self._offsets.refuse_halted()

    def _pop_warnings(self) -> list[str]:
        said, self._offsets.warnings = self._offsets.warnings, []
        # A decoder with a bug would otherwise skip the whole topic without a word.
        for shard in self._partitions.states.values():
            for reason in sorted(shard.skips.examples.keys() - self._told):
                self._told.add(reason)
                said.append(f"Skipping {reason}: {shard.skips.examples[reason]}")
        for caution in about_gaps(0, self._partitions.compacted):
            if caution.kind not in self._told:
                self._told.add(caution.kind)
                said.append(str(caution))
        return said

    def checkpoint(self) -> None:
        """Save all that has been counted. Raises if the brokers or the store do not answer."""
        with self._lock:
            self._last_checkpoint(_CHECKPOINT_PATIENCE)

    def _last_checkpoint(self, patience: float) -> None:
        """A checkpoint that may be the last, and so waits longer for the store's lock."""
        assert self._partitions.store is not None
        with self._partitions.store.database.waiting(_CHECKPOINT_PATIENCE):
            if self._outage.problem is None:
                with self._outage.waiting():
                    self._offsets.pass_empty_tails()
            self._checkpoint(patience, ending=True)

    def _checkpoint(self, timeout: float, ending: bool = False) -> None:
        try:
            self._offsets.checkpoint(timeout)
        except NoTopicError as error:  # The other topics have been saved.
            if str(error) not in self._told:
                self._told.add(str(error))
                self._offsets.warnings.append(f"{error} Its last checkpoints stay in the counts.")
        self._partitions.refresh()
        if alerts := self._topic_alerts():
            if self._outage.problem is not None:
                alerts.frontier.forget()
            alerts.checkpoint(ending)
            if self._notifies:
                self._pace.note(self._partitions.cursors, self._offsets.ends())
        self._look_out()

    def _note_events(self) -> None:
        events = sum(shard.events for shard in self._partitions.states.values())
        self._lookout.note(events, self._pace.keeps_up)

    def _look_out(self) -> None:
        self._note_events()
        if self._notifies and self._partitions.streams:
            alerts = self._topic_alerts()  # Without them, open incidents would be told as ended.
            self._lookout.start_notices(self._partitions.store, self._partitions.first_stream)
            has_tested = alerts.has_tested if alerts else lambda _: False
            self._lookout.tell(alerts.saved if alerts else [], self._whole, has_tested)

    def _warn(self, warning: str) -> None:
        self._offsets.warnings.append(warning)

    def _whole(self) -> Shard:
        whole = merged(self._empty, self._partitions)
        if self._alerts is not None:
            self._alerts.add_to(whole)
        return whole

    def _topic_alerts(self) -> TopicAlerts | None:
        if self._monitor is not None and self._monitor._spec.alert and self._partitions.streams:
            spec, ends = self._monitor._spec, self._offsets.ends
            self._alerts = self._alerts or TopicAlerts(spec, self._partitions, ends)
        return self._alerts

    def _refreshed(self) -> Partitions[Shard]:
        """In an outage, the others' checkpoints stay as they were last loaded."""
        if not self._closed and self._outage.problem is None:
            with self._outage.waiting():
                self._partitions.refresh()
        return self._partitions

    @property
    def problem(self) -> str | None:
        """The outage of the brokers or the store that is being waited out, or of a receiver."""
        return self._outage.problem or self._lookout.problem

    def tally(self) -> T:
        """A new count of the whole topics: this consumer's own, and the others' checkpoints."""
        with self._lock:
            whole = merged(self._empty, self._refreshed())
            if self._monitor is None:
                return cast(T, whole.counts.first)
            with self._outage.waiting():
                if alerts := self._topic_alerts():
                    alerts.add_to(whole)
            self._note_events()
            whole.quiet = self._lookout.silence.since is not None
        return cast(T, Monitor._holding(whole.adopt(replace(self._monitor._spec, selection=None))))

    @property
    def skipped(self) -> dict[str, int]:
        """How many messages of the whole topics could not be counted, by reason."""
        skips = Skips()
        with self._lock:
            for shard in self._refreshed().states.values():
                skips.merge(shard.skips)
        return skips.counts

    @property
    def gaps(self) -> int:
        """How many offsets were removed from the topics before they were read."""
        with self._lock:
            return self._refreshed().gaps

    @property
    def compacted(self) -> int:
        """How many offsets of compacted topics held no record. Each may be a lost event."""
        with self._lock:
            return self._refreshed().compacted

    def close(self) -> None:
        """Checkpoint, and let go of the store. The consumer is yours to close, after this."""
        with self._lock:
            if not self._closed:
                try:
                    with suppress(OutageError):  # What is not saved will be read again.
                        self._last_checkpoint(2.0)
                finally:
                    self._closed = True
                    self._lookout.close()
                    self._offsets.close()
                    self._partitions.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
