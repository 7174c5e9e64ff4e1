"""Pickles of the first release look for this class here."""

from streamtally.trackers.alerts.detector import Firing

__all__ = ["Firing"]
