"""Counts by period of time: how they are held, saved and summed over a range."""
