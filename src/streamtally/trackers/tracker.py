"""What every tracker can do. To add one, subclass Tracker and list it in `registry.py`."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, TypeVar

import msgspec

from streamtally._errors import FormatError
from streamtally.events.prepare import Events, Seen
from streamtally.events.skips import Skips
from streamtally.report import Report
from streamtally.spec import Spec
from streamtally.tallies import Tally

K = TypeVar("K", bound="Tracker")
N = TypeVar("N")
Section = dict[str, Any]  # fields of the report, by name


@dataclass
class Saved:
    """Named tallies and notes, as a saved file holds them. All trackers share one set of names."""

    tallies: dict[str, Tally] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)

    def note(self, name: str, kind: type[N], default: N) -> N:
        """A note, checked against its type."""
        try:
            return msgspec.convert(self.notes.get(name, default), kind)
        except msgspec.ValidationError as error:
            raise FormatError(f"Its note {name!r} is damaged: {error}. Save it again.") from None


class Peers(Protocol):
    """What a tracker may read of the shard that holds it."""

    spec: Spec
    seen: Seen
    skips: Skips
    events: int
    quiet: bool

    def get(self, kind: type[K]) -> K | None: ...


class Tracker:
    """One thing that a monitor keeps about its events. It is copied with `copy.deepcopy`.

    A tracker needs `update`, `merge`, `save`, `load` and `section`. The rest have defaults.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def update(self, events: Events) -> None:
        """Counts events. Only the first tracker may refuse them."""
        raise NotImplementedError

    def merge(self, other: Self) -> None:
        """Adds what `other` has counted, and leaves `other` as it is."""
        raise NotImplementedError

    def save(self) -> Saved:
        raise NotImplementedError

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        """The tracker that `save` wrote, or None if the file holds none of this kind."""
        raise NotImplementedError

    def section(self, peers: Peers, report: Report) -> Section:
        """The fields that it adds to the `report` so far. A new name goes into the JSON too."""
        raise NotImplementedError

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return True

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        """The tracker that goes on from here, under `peers.spec`.

        A new one does not start late, since its figures would pass for those of all the events.
        """
        if (own := peers.get(cls)) is not None:
            own.spec = peers.spec
            return own
        return cls(peers.spec) if cls.wanted(peers.spec) and not peers.events else None

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self | None:
        """A new tracker for two shards together, or None unless it would cover all their events."""
        mine, theirs = first.get(cls), second.get(cls)
        if mine is None or theirs is None:
            lacking = first if mine is None else second
            return None if lacking.events else copy.deepcopy(mine or theirs)
        both = copy.deepcopy(mine)
        both.merge(theirs)
        return both

    def remember(self, events: Events) -> None:
        """Counts events for other ranges than the selected one. It is given all, of any time."""

    def expect(self, predictions: Events) -> None:
        """Counts predictions as they come, where their labels may come later or never."""

    def windowed(self) -> Iterable[Tally]:
        """Its tallies that are under the monitor's window. The shard keeps their clocks equal."""
        return ()
