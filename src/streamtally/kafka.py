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
from typing import Any, Generic, Self, TypeVar, cast

from confluent_kafka import Consumer, TopicPartition

from streamtally._errors import FormatError, InputError
from streamtally.monitor.checkpoints import Store
from streamtally.monitor.counters import Counter, Decode, Decoded, DecodingCounter, JsonCounter
from streamtally.monitor.feeds import Chore
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.partitions import Partitions
from streamtally.sources import kafka_settings
from streamtally.sources.batch import Skips
from streamtally.sources.fields import Fields
from streamtally.sources.kafka_cluster import Cluster, UnreachableError
from streamtally.tallies import Grouped, Scores, Tally

__all__ = ["TopicCounter", "attach"]

T = TypeVar("T", bound=Tally)
_Callback = Callable[[Consumer, list[TopicPartition]], object]


def attach(
    consumer: Consumer,
    tally: T,
    config: Mapping[str, Any],
    *,
    state: str | os.PathLike[str] | None = None,
    decode: Decode | None = None,
    skip: tuple[type[Exception], ...] = (ValueError, LookupError, TypeError),
) -> TopicCounter[T]:
    """Count what `consumer` reads into tallies like the empty `tally`, with checkpoints.

    `config` is what the consumer was made with. `state` is the path of a SQLite file, by default
    the command's, or a postgresql:// address. `decode(messages)` gives the arguments of
    `update_many` as a dict, and by default reads JSON. A message for which it raises one of `skip`
    is skipped and counted; any other error is raised, and its messages are read again.
    """
    if not isinstance(tally, Tally) or tally.total:
        raise InputError("attach() takes an empty tally, as a pattern, such as Confusion().")
    if tally._window._ordered and not tally._window._uses_time:
        raise InputError(f"Partitions share no order, so {tally.window!r} cannot serve. Use time.")
    if not config.get("group.id"):
        raise InputError("config has no group.id. Pass the dict that the consumer was made with.")
    if config.get("isolation.level", "read_committed") != "read_committed":
        raise InputError("Aborted transactions must not count. Set isolation.level=read_committed.")
    cluster, counter = Cluster(config), _counter(tally.clone(), decode, skip)
    store = Store(state)
    partitions = Partitions(consumer, cluster, store, config["group.id"], counter)
    return TopicCounter(consumer, partitions, store, kafka_settings.is_incremental(config))


def _counter(tally: Tally, decode: Decode | None, skip: tuple[type[Exception], ...]) -> Counter:
    pattern = tally._pattern if isinstance(tally, Grouped) else tally
    by = tuple(tally.by) if isinstance(tally, Grouped) else ()
    options = {
        "tally": pattern._kind,
        **{k: v for k, v in pattern._settings().items() if not k.startswith("max_")},
        "window": {tally._window._name: tally._window._shape()},
        "by": by,
        "decode": "json" if decode is None else "own",
    }
    if decode is not None:
        return DecodingCounter(tally, decode, skip, options)
    try:
        ledger = Ledger.from_bytes(tally.to_bytes())
    except FormatError:
        raise InputError(f"A {type(pattern).__name__} needs a decoder. Pass decode=.") from None
    fields = Fields(pred="", by=by) if isinstance(pattern, Scores) else Fields(score="", by=by)
    if isinstance(pattern, Scores) and pattern.scale == "real":
        ledger.choose_threshold(0.0)  # It needs one, although scores alone are kept.
    return JsonCounter(ledger, fields, options)


class TopicCounter(Generic[T]):
    """Made by `attach`. Other threads may read it while the consumer's thread feeds it."""

    def __init__(
        self, consumer: Consumer, partitions: Partitions, store: Store, incremental: bool
    ) -> None:
        self._consumer, self._partitions, self._store = consumer, partitions, store
        self._incremental, self._closed = incremental, False
        self._saving, self._lock = Chore(1.0), threading.RLock()
        self._told: set[str] = set()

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
            for topic in topics:
                if not topic.startswith("^"):
                    self._partitions.check_ends(topic)

        def releasing(callback: _Callback | None) -> Callable[..., None]:
            def release(consumer: Consumer, places: list[TopicPartition]) -> None:
                try:
                    with self._lock:
                        if not self._closed:
                            self._partitions.release(places)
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
        asked = [TopicPartition(place.topic, place.partition) for place in places]
        committed = consumer.committed(asked, timeout=30) if asked else []
        with self._lock:
            if not self._closed:
                self._partitions.assign(places)
        for place, done in zip(places, committed, strict=True):
            if 0 <= done.offset < place.offset:
                place.offset = done.offset
        starts = [place.offset for place in places]
        if own:
            own(consumer, places)
        if any(
            p.offset != s and not 0 <= p.offset < s for p, s in zip(places, starts, strict=False)
        ):
            with self._lock:
                self._partitions.release(places)
            raise InputError(
                "on_assign moved a partition past its checkpoint. Leave its offset be."
            )
        held = {(place.topic, place.partition) for place in consumer.assignment()}
        if not places or (places[0].topic, places[0].partition) not in held:
            (consumer.incremental_assign if self._incremental else consumer.assign)(places)

    def update_many(self, messages: Sequence[Any]) -> None:
        """Count what `consume` gave. Pass every message, errors and empty lists too.

        It checkpoints about once a second, and warns of gaps and of each new reason to skip.
        """
        with self._lock:
            self._partitions.add([message for message in messages if message is not None])
            if not self._saving.wait:
                with self._saving, suppress(UnreachableError):
                    self._partitions.checkpoint()
            said, self._partitions.warnings = self._partitions.warnings, []
            # A decoder with a bug would otherwise skip the whole topic without a word.
            for held in self._partitions.each.values():
                for reason in sorted(held.counts.skips.examples.keys() - self._told):
                    self._told.add(reason)
                    said.append(f"Skipping {reason}: {held.counts.skips.examples[reason]}")
        for warning in said:
            warnings.warn(warning, stacklevel=2)

    def checkpoint(self) -> None:
        """Save all that has been counted. Raises if the brokers or the store do not answer."""
        with self._lock:
            self._partitions.checkpoint(timeout=30.0)

    def _refreshed(self) -> Partitions:
        if not self._closed:
            self._partitions.refresh()
        return self._partitions

    def tally(self) -> T:
        """A new tally of the whole topics: this consumer's counts, and the others' checkpoints."""
        with self._lock:
            whole = self._refreshed().merged()
        tally = whole.tally if isinstance(whole, Decoded) else next(iter(whole.tallies.values()))
        return cast(T, tally)

    @property
    def skipped(self) -> dict[str, int]:
        """How many messages of the whole topics could not be counted, by reason."""
        skips = Skips()
        with self._lock:
            for held in self._refreshed().each.values():
                skips.merge(held.counts.skips)
        return skips.counts

    @property
    def gaps(self) -> int:
        """How many offsets were removed from the topics before they were read."""
        with self._lock:
            return self._refreshed().gaps

    def close(self) -> None:
        """Checkpoint, and let go of the store. The consumer is yours to close, after this."""
        with self._lock:
            if not self._closed:
                try:
                    with suppress(UnreachableError):  # What is not saved will be read again.
                        self._partitions.checkpoint()
                    self._partitions.refresh()
                finally:
                    self._closed = True
                    self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
