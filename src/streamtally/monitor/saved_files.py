"""Reads saved tallies as inputs, and converts them so that they merge with counted logs."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence, Set
from dataclasses import replace
from typing import Any

from streamtally._errors import InputError
from streamtally.codec.frame import HEAD, stated_size
from streamtally.events import values
from streamtally.sources import s3
from streamtally.sources.opening import InputFile
from streamtally.spec import Spec
from streamtally.tallies import Grouped, convert, read
from streamtally.tallies.state import Key
from streamtally.trackers.shard import Shard

_BOOLEANS = {0: "false", 1: "true"}


def first(paths: Sequence[str], spec: Spec) -> tuple[int, Shard] | None:
    """The first saved tally among the paths, with its index."""
    for index, path in enumerate(paths):
        if s3.is_address(path) and not path.endswith(".tally"):  # Each look is a download.
            continue
        # Pipes are passed over, since they can be read only once. A missing path raises here.
        if path != "-" and (os.path.isfile(path) or not os.path.exists(path)):
            with InputFile(path) as file:
                if file.is_tally:
                    return index, load(file, spec)
    return None


def load(file: InputFile, spec: Spec) -> Shard:
    data = bytearray(file.read(HEAD.size))
    with file.named_in_errors():
        size = stated_size(bytes(data))
    while piece := file.read(min(size + 1 - len(data), 1 << 24)):
        data += piece
    with file.named_in_errors():
        saved = Shard.from_bytes(bytes(data))
    if _from_library(saved):  # Its keys 1.5 and "7" would be "1.5" and 7 in a log.
        _rekey(saved, lambda key: tuple(map(_as_in_a_log, key)))
    return agreed(saved, file.name, spec)


def agreed(saved: Shard, name: str, spec: Spec) -> Shard:
    """The saved shard, if it was counted with all the settings that the user gave."""
    if spec.strict:
        saved.skips.refuse()
    in_force = saved.seen.threshold(saved.spec)
    free = saved.counts.only_scores and saved.counts.takes_rows
    if spec.threshold is not None and (free or in_force == spec.threshold):
        saved.spec, in_force = replace(saved.spec, threshold=spec.threshold), spec.threshold
    if difference := spec.difference(replace(saved.spec, threshold=in_force), only_given=True):
        what, asked, its = difference
        raise InputError(
            f"{name} was counted with {what} {its}, not {asked}. Leave out that option, "
            "or count the log again with it."
        )
    return saved


def _from_library(saved: Shard) -> bool:
    """Whether it is a library's Grouped. A monitor's file starts with the ungrouped tally."""
    return isinstance(saved.counts.first, Grouped)


def _as_in_a_log(value: Any) -> Any:
    return meant if (meant := values.group(value)) is not values.Fault.TOO_LARGE else value


def _rekey(shard: Shard, change: Callable[[Key], Key]) -> None:
    tallies = shard.counts.tallies
    for name, tally in tallies.items():
        if isinstance(tally, Grouped) and any(change(key) != key for key in read.group_keys(tally)):
            tallies[name] = convert.with_keys(tally, change)


def _columns_with(shard: Shard, wanted: Any) -> set[str]:
    keys = read.group_keys(shard.counts.first)
    return {name for at, name in enumerate(shard.spec.by) if any(key[at] in wanted for key in keys)}


def numbered_columns(saved: Shard) -> set[str]:
    """The group columns that hold 0 or 1, which is also how the library keeps a boolean key."""
    return _columns_with(saved, _BOOLEANS) if _from_library(saved) else set()


def match_booleans(shard: Shard, numbered: Set[str]) -> None:
    """Where a log shows that such a column holds booleans, its 0 and 1 are false and true."""
    boolean = numbered and numbered & _columns_with(shard, _BOOLEANS.values())
    places = {at for at, name in enumerate(shard.spec.by) if name in boolean}

    def as_booleans(key: Any) -> Key:
        return tuple(_BOOLEANS.get(v, v) if at in places else v for at, v in enumerate(key))

    if places:
        _rekey(shard, as_booleans)
