"""Confusion counts with no window, for alerts that test how they have grown."""

from __future__ import annotations

from typing import Self

from streamtally.events import labels
from streamtally.events.prepare import Events
from streamtally.report import Report
from streamtally.spec import Spec
from streamtally.tallies import Confusion, Grouped, Tally
from streamtally.trackers.counts import ANY_CLASSES, CountTracker
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker


class GrowthTracker(Tracker):
    """Kept beside a window, in a shard that sees only a part of the stream."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        each = Confusion(max_classes=ANY_CLASSES)
        self.tally: Tally = Grouped(each, spec.by) if spec.by else each

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return spec.for_growth and spec.window is not None

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        """It may start late: only its growth is ever read."""
        return peers.get(cls) or (cls(peers.spec) if cls.wanted(peers.spec) else None)

    def update(self, events: Events) -> None:
        keys = (events.by,) if self.spec.by else ()
        texts = labels.typed(events.y_true, True), labels.typed(events.y_pred, True)
        self.tally.update_many(*keys, *texts, w=events.weight)

    def merge(self, other: Self) -> None:
        self.tally.merge(other.tally)

    def save(self) -> Saved:
        return Saved({"all_time": self.tally})

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        if "all_time" not in saved.tallies:
            return None
        growth = cls(spec)
        growth.tally = saved.tallies["all_time"]
        return growth

    def section(self, peers: Peers, report: Report) -> Section:
        return {}


def growing_counts(peers: Peers) -> Tally | None:
    """A shard's confusion counts that no window takes away, if it keeps any."""
    if peers.spec.window is None:
        return CountTracker.of(peers).predictions(peers)
    growth = peers.get(GrowthTracker)
    return None if growth is None else growth.tally
