"""Pickles of the first release look for these classes here."""

from streamtally.trackers.estimator import Estimate, Estimator

__all__ = ["Estimate", "Estimator"]
