"""Pickles of `Confusion.report()` from release 0.1.0 refer to their class by this name."""

from streamtally.tallies.display.reports import ConfusionReport

Report = ConfusionReport
