"""A stream's history in a store: a row for each period and partition, and one that describes them.

Every function here runs inside the caller's transaction.
"""

from __future__ import annotations

from collections.abc import Sequence

from streamtally.store.database import Database

TABLES = {
    "streamtally_histories": """
        group_id TEXT NOT NULL, topic TEXT NOT NULL, layout TEXT NOT NULL,
        PRIMARY KEY (group_id, topic)""",
    "streamtally_periods": """
        group_id TEXT NOT NULL, topic TEXT NOT NULL, level INTEGER NOT NULL,
        start INTEGER NOT NULL, part INTEGER NOT NULL, era INTEGER NOT NULL, data BYTEA NOT NULL,
        PRIMARY KEY (group_id, topic, level, start, part, era)""",
}
_OWN = "WHERE group_id = ? AND topic = ?"
_LEVEL = f"FROM streamtally_periods {_OWN} AND level = ?"
_PUT = """INSERT INTO streamtally_periods VALUES (?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (group_id, topic, level, start, part, era) DO UPDATE SET data = excluded.data"""
_AT_ONCE = 500  # rows, so that no query has too many values and no answer is too large


class PeriodRows:
    def __init__(self, database: Database, group: str, topic: str) -> None:
        self._database, self._key = database, (group, topic)

    def layout(self, lock: str = "") -> str | None:
        """None if there is no history. Writers of periods `lock` it for "SHARE", and those who
        change it for "UPDATE", before any other row. SQLite has one writer at a time anyway.
        """
        locking = f" FOR {lock}" if lock and self._database.locks_rows else ""
        query = f"SELECT layout FROM streamtally_histories {_OWN}{locking}"
        return next((row[0] for row in self._database.execute(query, self._key)), None)

    def begin(self, layout: str) -> bool:
        """Tells whether this began the history. If not, another process has."""
        query = (
            "INSERT INTO streamtally_histories VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"
        )
        return bool(self._database.execute(query, (*self._key, layout)))

    def set_layout(self, layout: str) -> None:
        query = f"UPDATE streamtally_histories SET layout = ? {_OWN}"
        self._database.execute(query, (layout, *self._key))

    def of_partition(
        self, level: int, starts: Sequence[int], part: int, era: int
    ) -> dict[int, bytes]:
        found: dict[int, bytes] = {}
        for at in range(0, len(starts), _AT_ONCE):
            some = starts[at : at + _AT_ONCE]
            marks = ", ".join("?" * len(some))
            query = f"SELECT start, data {_LEVEL} AND start IN ({marks}) AND part = ? AND era = ?"
            found.update(self._database.execute(query, (*self._key, level, *some, part, era)))
        return found

    def put(self, level: int, part: int, era: int, rows: Sequence[tuple[int, bytes]]) -> None:
        values = [(*self._key, level, start, part, era, data) for start, data in rows]
        self._database.execute_many(_PUT, values)

    def between(self, level: int, first: int, end: int) -> list[tuple[int, int, bytes]]:
        """The start, the era and the data of each row that starts in [first, end)."""
        query = f"SELECT start, era, data {_LEVEL} AND start >= ? AND start < ?"
        return self._database.execute(query, (*self._key, level, first, end))

    def earliest(self, level: int) -> int | None:
        [(start,)] = self._database.execute(f"SELECT min(start) {_LEVEL}", (*self._key, level))
        return None if start is None else int(start)

    def drop_before(self, level: int, start: int) -> None:
        self._database.execute(f"DELETE {_LEVEL} AND start < ?", (*self._key, level, start))

    def drop_partition(self, part: int) -> None:
        query = f"DELETE FROM streamtally_periods {_OWN} AND part = ?"
        self._database.execute(query, (*self._key, part))
