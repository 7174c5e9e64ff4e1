"""Every kind of tracker, in the order in which they count, save and report."""

from typing import Any

from streamtally.trackers.alerts.growth import GrowthTracker
from streamtally.trackers.alerts.steps import StepTracker
from streamtally.trackers.alerts.tracker import AlertTracker
from streamtally.trackers.changes import ChangeTracker
from streamtally.trackers.comparison.tracker import ComparisonTracker
from streamtally.trackers.cost_hours import CostHours
from streamtally.trackers.costs import CostTracker
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.coverage import CoverageTracker
from streamtally.trackers.examples import ExampleTracker
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.hourly import Hourly
from streamtally.trackers.selection import SelectionTracker
from streamtally.trackers.slices.tracker import SliceTracker
from streamtally.trackers.span import SpanTracker
from streamtally.trackers.tracker import Tracker
from streamtally.trackers.trend import TrendTracker
from streamtally.trackers.units import UnitTracker
from streamtally.trackers.windows import WindowsTracker

HOURLY: list[type[Hourly[Any]]] = [SliceTracker, ExampleTracker, ComparisonTracker, CostHours]
TRACKERS: list[type[Tracker]] = [
    CountTracker,
    SpanTracker,
    UnitTracker,
    CostTracker,
    WindowsTracker,
    HistoryTracker,
    SelectionTracker,
    *HOURLY,
    ChangeTracker,
    GrowthTracker,
    StepTracker,
    CoverageTracker,
    AlertTracker,
    TrendTracker,
]
