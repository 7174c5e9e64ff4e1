"""Notices of incidents: which are due, which process sends them, and their delivery."""
