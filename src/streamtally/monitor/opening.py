"""Opens the run that follows a source, with its store of checkpoints."""

from __future__ import annotations

import os
from contextlib import ExitStack
from functools import partial
from typing import Any
from urllib.parse import quote

from streamtally._errors import InputError
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.events.prepare import Doubt
from streamtally.join.state import JoinState
from streamtally.monitor import floors, modes, stream_changes
from streamtally.monitor.join_run import JoinRun
from streamtally.monitor.partitions import Partitions
from streamtally.monitor.policy import Policy
from streamtally.monitor.run import Input, Run
from streamtally.monitor.saved_settings import recorded
from streamtally.monitor.snapshot import Home
from streamtally.monitor.topic_counts import keeping_file, keeping_partitions, of_partition
from streamtally.monitor.topic_run import TopicRun
from streamtally.sources import s3
from streamtally.sources.growing_file import GrowingFile
from streamtally.sources.growing_folder import GrowingFolder
from streamtally.sources.kafka import settings
from streamtally.sources.source import Source
from streamtally.spec import Spec
from streamtally.store.checkpoints import Store, Stream
from streamtally.store.databases import default_path
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.shard import Shard


def check(spec: Spec, address: str) -> tuple[list[str], dict[str, str]]:
    """Raises unless the settings suit the source. Gives its addresses, and {address: topic}."""
    addresses = [address] if spec.truth_from is None else [address, spec.truth_from]
    if any(map(s3.is_address, addresses)):
        raise InputError("S3 cannot be watched. Read it with streamtally report.")
    topics = {each: settings.address(each)[1] for each in addresses if "://" in each}
    if (spec.kafka or spec.properties) and not topics:
        raise InputError("`kafka` and `properties` are for Kafka. Leave them out.")
    if spec.schema_registry and not topics:
        raise InputError("`schema_registry` is for Kafka. Leave it out.")
    if "-" in addresses and spec.state:
        raise InputError(
            "Standard input cannot be read again from a checkpoint. "
            "Leave out `state`, and save the counts at the end or watch a file."
        )
    if spec.truth_from is not None:
        if spec.wait is None:
            raise InputError(
                "A running join needs `wait`, such as 48h, so that pending rows can go."
            )
        if address == spec.truth_from == "-":
            raise InputError("Only one of the two sources can be standard input.")
    settings.read(spec.kafka or {}, spec.properties)
    return addresses, topics


def open_run(stack: ExitStack, spec: Spec, address: str) -> Run:
    """Whatever it opens is closed with `stack`."""
    addresses, topics = check(spec, address)
    client = settings.read(spec.kafka or {}, spec.properties)
    group = spec.group or spec.name or client.get("group.id") or spec.checkpoint_group
    # A join of a topic with a file has no store unless it is given one.
    lasting = spec.state or all(each in topics for each in addresses)
    stamped = bool(topics) or spec.truth_from is not None
    spec = modes.for_store(spec, stamped) if lasting else modes.in_memory(spec)
    name = topics.get(address) or os.path.abspath(address)
    if floors.needed(spec):
        has_store = spec.truth_from is None and bool(lasting)
        spec = floors.in_range(
            spec, Home(spec.state, group, name) if has_store else None, [address]
        )
    open_source = partial(_open_source, stack, spec, group, client)
    if spec.truth_from is not None:
        labels = topics.get(spec.truth_from) or os.path.abspath(spec.truth_from)
        path = spec.state
        if path is None and all(each in topics for each in addresses):
            path = str(default_path().with_name(f"join-{quote(group, safe='')}-{name}.db"))
        state = JoinState(
            path, group, name, recorded(spec, labels), partial(stream_changes.prepare, spec=spec)
        )
        stack.callback(state.close)
        return JoinRun(spec, address, state, open_source)

    store = stack.enter_context(Store(spec.state)) if topics or spec.state else None
    policy = Policy(Doubt.GO_ON, Decisions())
    if topics:
        keeping = keeping_partitions(Shard(of_partition(spec)), policy)
    else:
        keeping = keeping_file(Shard(spec), policy)
    partitions = Partitions(keeping, policy.decisions, store, Stream(group, "", "", recorded(spec)))
    source = open_source(address, Fields.of(spec), partitions)
    run = TopicRun(spec, source, partitions) if topics else Run(spec, [Input(source, partitions)])
    if store is not None:
        store.database.wait_briefly(spec.among_many)
    return run


def _open_source(
    stack: ExitStack,
    spec: Spec,
    group: str,
    client: dict[str, str],
    address: str,
    fields: Fields,
    partitions: Partitions[Any],
) -> Source:
    joining, source = spec.truth_from is not None, Source()
    if "://" in address:
        from streamtally.sources.kafka.decoder import TopicDecoder, registry_at
        from streamtally.sources.kafka.topic import GroupTopic, WholeTopic

        brokers, topic = settings.address(address)
        config = settings.for_watching(brokers, group, client)
        stamped = joining or (spec.window is not None and spec.window._uses_time)
        dated, registry = HistoryTracker.wanted(spec), registry_at(spec.schema_registry)
        decoder = TopicDecoder(fields, stamped, partitions.decisions, dated, registry)
        decoder.for_steps = bool(spec.alert) and not joining
        # A join runs in one process, so it reads every partition.
        kind = WholeTopic if joining else GroupTopic
        source = kind(topic, config, decoder, partitions, spec.until_end)
    else:
        name = f"file of {fields.carries}" if joining else os.path.abspath(address)
        growing = GrowingFolder if address != "-" and os.path.isdir(address) else GrowingFile
        source = growing(address, name, fields, partitions, spec.until_end)
    stack.callback(source.close)
    return source
