"""Every kind of tracker, in the order in which they count, save and report."""

from streamtally.trackers.alerts.growth import GrowthTracker
from streamtally.trackers.alerts.steps import StepTracker
from streamtally.trackers.alerts.tracker import AlertTracker
from streamtally.trackers.changes import ChangeTracker
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.coverage import CoverageTracker
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.selection import SelectionTracker
from streamtally.trackers.span import SpanTracker
from streamtally.trackers.tracker import Tracker
from streamtally.trackers.trend import TrendTracker
from streamtally.trackers.units import UnitTracker
from streamtally.trackers.windows import WindowsTracker

TRACKERS: list[type[Tracker]] = [
    CountTracker,
    SpanTracker,
    UnitTracker,
    WindowsTracker,
    HistoryTracker,
    SelectionTracker,
    ChangeTracker,
    GrowthTracker,
    StepTracker,
    CoverageTracker,
    AlertTracker,
    TrendTracker,
]
