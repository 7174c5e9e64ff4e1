"""The counts that a topic's alerts have yet to test: a row for each checkpoint of a partition."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from streamtally.store.database import READ, WRITE, Database

TABLE = "streamtally_steps"
TABLES = {
    TABLE: """
        group_id TEXT NOT NULL, topic TEXT NOT NULL, part INTEGER NOT NULL,
        next_offset BIGINT NOT NULL, earliest BIGINT NOT NULL, events BIGINT NOT NULL,
        data BYTEA NOT NULL, PRIMARY KEY (group_id, topic, part, next_offset)""",
}
_OF_TOPIC = "FROM streamtally_steps WHERE group_id = ? AND topic = ?"
_ONE = f"{_OF_TOPIC} AND part = ? AND next_offset = ?"


class Waiting(NamedTuple):
    topic: str
    partition: int
    offset: int
    earliest: int  # the second of its earliest message
    events: int
    size: int = 0  # in bytes


class StepRows:
    def __init__(self, database: Database, group: str) -> None:
        self._database, self._group = database, group

    def waiting(self, topics: Collection[str]) -> list[Waiting]:
        query = f"SELECT topic, part, next_offset, earliest, events, length(data) {_OF_TOPIC}"
        found = (self._database.run(query, (self._group, topic), READ) for topic in topics)
        return sorted(Waiting(*row) for rows in found for row in rows)

    def read(self, row: Waiting) -> bytes | None:
        """None if another process has tested it meanwhile."""
        found = self._database.run(f"SELECT data {_ONE}", (self._group, *row[:3]), READ)
        return bytes(found[0][0]) if found else None

    def add(self, row: Waiting, data: bytes) -> None:
        query = "INSERT INTO streamtally_steps VALUES (?, ?, ?, ?, ?, ?, ?)"
        self._database.run(query, (self._group, *row[:5], data), WRITE)

    def remove(self, row: Waiting) -> None:
        self._database.run(f"DELETE {_ONE}", (self._group, *row[:3]), WRITE)

    def clear(self, topic: str, partition: int | None = None) -> None:
        query, key = f"DELETE {_OF_TOPIC} AND part = coalesce(?, part)", (self._group, topic)
        self._database.run(query, (*key, partition), WRITE)
