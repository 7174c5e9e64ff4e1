"""Opens the source that `watch` follows, with its store of checkpoints."""

from __future__ import annotations

import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from streamtally._errors import InputError
from streamtally.monitor.checkpoints import DEFAULT_GROUP, Store
from streamtally.monitor.counters import options_of
from streamtally.monitor.counting import Counting
from streamtally.monitor.databases import default_path
from streamtally.monitor.feeds import Feed, FileFeed
from streamtally.monitor.join.joiner import Joining
from streamtally.monitor.join.state import JoinState, check_window
from streamtally.monitor.rules import Rules
from streamtally.sources import kafka_settings
from streamtally.sources.fields import Fields
from streamtally.windows.times import SECOND, duration_text


@dataclass(frozen=True)
class Place:
    """The options that say where to start, where to stop, and how to get there."""

    state: str | None
    group: str | None
    settings: list[str]
    properties: Path | None
    until_end: bool


def feed(
    stack: ExitStack,
    source: str,
    counting: Counting,
    fields: Fields,
    place: Place,
    rules: Rules,
    joining: Joining | None,
) -> Feed:
    sources = [source] if joining is None else [source, joining.source]
    topics = {each: kafka_settings.address(each) for each in sources if "://" in each}
    if (place.settings or place.properties) and not topics:
        raise InputError("-X and --properties are for Kafka. Leave them out.")
    if "-" in sources and place.state:
        raise InputError(
            "Standard input cannot be read again from a checkpoint. "
            "Leave out --state, and use --save or watch a file."
        )
    given = kafka_settings.read(place.settings, place.properties)
    group = place.group or given.get("group.id") or DEFAULT_GROUP
    configs = {
        each: (topic, kafka_settings.for_watching(brokers, group, given))
        for each, (brokers, topic) in topics.items()
    }
    opened: Feed
    if joining is not None:
        opened = _join(
            stack, source, counting, fields, replace(place, group=group), rules, joining, configs
        )
    elif topics:
        from streamtally.monitor.topic import TopicFeed

        store = stack.enter_context(Store(place.state))
        opened = TopicFeed(*configs[source], counting, fields, store, place.until_end, rules)
    else:
        kept = stack.enter_context(Store(place.state)) if place.state else None
        opened = FileFeed(source, counting, fields, kept, group, place.until_end, rules)
    stack.callback(opened.close)
    return opened


def _join(
    stack: ExitStack,
    source: str,
    counting: Counting,
    fields: Fields,
    place: Place,
    rules: Rules,
    joining: Joining,
    configs: dict[str, tuple[str, dict[str, Any]]],
) -> Feed:
    from streamtally.monitor.join.feed import JoinFeed
    from streamtally.monitor.join.sides import FileSide, Side, Take, TopicSide

    if joining.wait is None:
        raise InputError("A running join needs --wait, such as 48h, so that pending rows can go.")
    if source == joining.source == "-":
        raise InputError("Only one of the two sources can be standard input.")
    check_window(counting.window, joining.wait, joining.unlabelled_as is not None)
    name, labels = (
        configs[s][0] if s in configs else os.path.abspath(s) for s in (source, joining.source)
    )
    group, path = place.group or DEFAULT_GROUP, place.state
    if path is None and len(configs) == len({source, joining.source}):
        path = str(default_path().with_name(f"join-{quote(group, safe='')}-{name}.db"))
    options = {
        **options_of(counting, fields),
        "--truth-from": labels,
        "--wait": duration_text(joining.wait / SECOND),
        "--unlabelled-as": joining.unlabelled_as,
        "--truth-time": joining.truth_time,
    }
    state = JoinState(path, group, name, {k: v for k, v in options.items() if v is not None})
    stack.callback(state.close)

    def side(where: str, own: Fields, take: Take) -> Side:
        if where in configs:
            return TopicSide(*configs[where], own, state, take, place.until_end)
        return FileSide(where, own, state, take, place.until_end)

    predictions, truth = joining.sides(fields)
    sides = partial(side, source, predictions), partial(side, joining.source, truth)
    return JoinFeed(state, counting, joining, rules, *sides)
