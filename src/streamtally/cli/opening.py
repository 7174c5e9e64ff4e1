"""Opens the source that `watch` follows, with its store of checkpoints."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from streamtally._errors import InputError
from streamtally.monitor.checkpoints import DEFAULT_GROUP, Store
from streamtally.monitor.counting import Counting
from streamtally.monitor.feeds import Feed, FileFeed
from streamtally.monitor.rules import Rules
from streamtally.sources import kafka_settings
from streamtally.sources.fields import Fields


@dataclass(frozen=True)
class Place:
    """The options that say where to start, where to stop, and how to get there."""

    state: str | None
    group: str | None
    settings: list[str]
    properties: Path | None
    until_end: bool


def feed(
    stack: ExitStack, source: str, counting: Counting, fields: Fields, place: Place, rules: Rules
) -> Feed:
    opened: Feed
    if "://" in source:
        from streamtally.monitor.topic import TopicFeed

        brokers, topic = kafka_settings.address(source)
        given = kafka_settings.read(place.settings, place.properties)
        group = place.group or given.get("group.id") or DEFAULT_GROUP
        config = kafka_settings.for_watching(brokers, group, given)
        store = stack.enter_context(Store(place.state))
        opened = TopicFeed(topic, config, counting, fields, store, place.until_end, rules)
    else:
        if place.settings or place.properties:
            raise InputError("-X and --properties are for Kafka. Leave them out.")
        if source == "-" and place.state:
            raise InputError(
                "Standard input cannot be read again from a checkpoint. "
                "Leave out --state, and use --save or watch a file."
            )
        kept = stack.enter_context(Store(place.state)) if place.state else None
        group = place.group or DEFAULT_GROUP
        opened = FileFeed(source, counting, fields, kept, group, place.until_end, rules)
    stack.callback(opened.close)
    return opened
