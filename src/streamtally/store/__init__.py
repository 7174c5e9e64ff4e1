"""Checkpoints in SQLite or PostgreSQL."""
