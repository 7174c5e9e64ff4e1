"""Floors on a metric, tested as the events come."""
