"""Pickles of the first release look for this class here."""

from streamtally.trackers.alerts.records import Firing

__all__ = ["Firing"]
