"""The stream in stretches of time or of events, for the page's chart over time."""

from __future__ import annotations

import copy
import math
from typing import Self

from streamtally.events.prepare import Events
from streamtally.report import Report
from streamtally.spec import Spec
from streamtally.trackers.coverage import CoverageTracker
from streamtally.trackers.stretches import Trend
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker
from streamtally.trackers.units import UnitTracker
from streamtally.windows.times import SECOND


class TrendTracker(Tracker):
    """Kept only for a page. It is not saved, and starts again after a merge."""

    def __init__(self, spec: Spec, first_event: int = 0) -> None:
        super().__init__(spec)
        columns = dict.fromkeys(filter(None, (spec.model, *spec.by, *spec.explain)))
        self.trend = Trend(spec.time is not None, tuple(columns), first_event)

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        wanted = peers.spec.for_page and not peers.spec.multilabel
        return cls(peers.spec, peers.events) if wanted else None

    def update(self, events: Events) -> None:
        self.trend.add(events)

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self | None:
        if not second.events or first.get(cls) is None:
            return copy.deepcopy(first.get(cls))
        if not first.events and (theirs := second.get(cls)):
            return copy.deepcopy(theirs)
        return cls(first.spec, first.events + second.events)

    def save(self) -> Saved:
        return Saved()

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> None:
        return None

    def section(self, peers: Peers, report: Report) -> Section:
        from streamtally.trackers.sections import trend

        band = peers.get(UnitTracker) is None
        coverage, final_until = peers.get(CoverageTracker), math.inf
        if coverage and (join := coverage.join) and join.wait is not None:
            known = join.watermark is not None
            final_until = ((join.watermark or 0) - join.wait) / SECOND if known else -math.inf
        return trend.fields(report, self.trend, band, final_until, peers.spec.model)
