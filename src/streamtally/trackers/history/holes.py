"""The events that a monitor has counted but that are in no period of its history."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from streamtally.report import Caution

# The reasons. They are saved, so they never change.
EARLIER, FUTURE, UNTIMED, OFF = "earlier", "future", "untimed", "off"
_WORDS = {
    EARLIER: "counted before the history began, or in another monitor's",
    FUTURE: "from the future when counted",
    UNTIMED: "without a time",
    OFF: "counted under `retention=0`",
}


class Hole(NamedTuple):
    """So many events, at times from `first` to `last`, in nanoseconds."""

    events: int
    first: int
    last: int


Holes: TypeAlias = Mapping[str, Hole]  # by reason


def added(holes: Holes, more: Holes) -> Holes:
    result = dict(holes)
    for reason, (events, first, last) in more.items():
        old = result.get(reason, Hole(0, first, last))
        result[reason] = Hole(old.events + events, min(old.first, first), max(old.last, last))
    return {reason: hole for reason, hole in result.items() if hole.events}


def in_words(reason: str, hole: Hole) -> str:
    return f"{hole.events:,} event{'s' * (hole.events != 1)} {_WORDS.get(reason, reason)}"


def within(holes: Holes, since: int, until: int, what: str) -> Iterator[Caution]:
    """A warning for each hole that may reach into [since, until)."""
    for reason, hole in holes.items():
        if hole.first < until and since <= hole.last:
            text = f"The history lacks {in_words(reason, hole)}, which may belong in the {what}."
            yield Caution(text, f"history:{reason}:{what}")
