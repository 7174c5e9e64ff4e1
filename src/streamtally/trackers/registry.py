"""Every kind of tracker, in the order in which they count, save and report."""

from streamtally.trackers.alerts.growth import GrowthTracker
from streamtally.trackers.alerts.tracker import AlertTracker
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.coverage import CoverageTracker
from streamtally.trackers.tracker import Tracker
from streamtally.trackers.trend import TrendTracker

TRACKERS: list[type[Tracker]] = [
    CountTracker,
    GrowthTracker,
    CoverageTracker,
    AlertTracker,
    TrendTracker,
]
