"""Adds up a stream's partitions, even if one of them does not merge with the rest.

Release 0.1.0 let each partition decide for itself what its first messages meant, so its stores may
hold such a one. Its events are set aside, and show as skipped.
"""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from contextlib import suppress

from streamtally._errors import MergeError
from streamtally.events.skips import Skips
from streamtally.sources.source import Place
from streamtally.tallies import convert
from streamtally.trackers.shard import Shard


def total(shards: Mapping[Place, Shard], empty: Shard | None = None) -> Shard:
    """The sum of the shards as a new one, starting from a copy of `empty` if that is given."""
    ordered, start = sorted(shards), [] if empty is None else [empty]
    try:
        return _sum(*start, *(shards[place] for place in ordered))
    except MergeError:
        aside = find(shards)
    whole = _sum(*start, *(shards[place] for place in ordered if place not in aside))
    for skips in aside.values():
        whole.skips.merge(skips)
    return whole


def find(shards: Mapping[Place, Shard]) -> dict[Place, Skips]:
    """The partitions that do not merge with the larger ones, each with all its rows as skipped."""
    whole, aside = None, {}
    for place in largest_first(shards):
        shard = shards[place]
        try:
            whole = copy.copy(shard) if whole is None else _add(whole, shard)
        except MergeError as error:
            aside[place] = Skips().merge(shard.skips)
            where = f"{place[0]}, partition {place[1]}"
            cause = f"its checkpoint does not merge with the others' ({str(error).rstrip('.')})"
            aside[place].add("set_aside", shard.events, where, cause)
    return aside


def emptied(topic: str, shards: Mapping[int, Shard]) -> dict[int, Shard]:
    """A topic's shards by partition, where those that are set aside hold only skipped rows."""
    result = dict(shards)
    for (_, part), skips in find({(topic, part): own for part, own in shards.items()}).items():
        result[part] = Shard(shards[part].spec)
        result[part].skips = skips
    return result


def largest_first(shards: Mapping[Place, Shard]) -> Iterable[Place]:
    return sorted(shards, key=lambda place: (-shards[place].events, place))


def _sum(first: Shard, *rest: Shard) -> Shard:
    with suppress(MergeError):
        whole = copy.copy(first)
        for shard in rest:
            whole.merge(shard, atomic=False)
        return whole
    whole = copy.copy(first)
    for shard in rest:
        _add(whole, shard)
    return whole


def _add(whole: Shard, shard: Shard) -> Shard:
    try:
        return whole.merge(shard)
    except MergeError:  # The limit on classes holds for each partition, and not for their sum.
        for tally in whole.counts.tallies.values():
            convert.lift_class_limit(tally)
        return whole.merge(shard)
