"""Counts by sets of columns, and the search among them for where a model is bad or got worse."""
