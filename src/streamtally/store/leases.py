"""Gives a job to one of the processes that share a stream, and keeps the job's notes."""

from __future__ import annotations

import os
import time

from streamtally.store.database import WRITE, Database

TABLES = {
    "streamtally_leases": """
        group_id TEXT NOT NULL, topic TEXT NOT NULL, job TEXT NOT NULL, holder TEXT NOT NULL,
        beat BIGINT NOT NULL, notes BYTEA NOT NULL, PRIMARY KEY (group_id, topic, job)""",
}
_OWN = "WHERE group_id = ? AND topic = ? AND job = ?"
_BEGIN = "INSERT INTO streamtally_leases VALUES (?, ?, ?, '', 0, ?) ON CONFLICT DO NOTHING"
_TAKE = f"UPDATE streamtally_leases SET holder = ?, beat = beat + 1 {_OWN} AND beat = ? RETURNING 1"
_RENEW_SECONDS, _LAPSE_SECONDS = 1.5, 5.0


class Lease:
    """A lease lapses once others have seen no heartbeat for a while, so clocks need not agree."""

    def __init__(self, database: Database, group: str, topic: str, job: str) -> None:
        self._database, self._key = database, (group, topic, job)
        self._name = os.urandom(8).hex()
        self._beat, self._since = -1, 0.0
        self.held = False
        self.passed = False  # set when another process is seen to have had it

    def hold(self, seize: bool = False) -> bool:
        """Renews or takes it, and tells whether this process has it. `seize` does not wait."""
        query = f"SELECT holder, beat FROM streamtally_leases {_OWN}"
        if not (found := self._database.run(query, self._key, WRITE)):
            self._database.run(_BEGIN, (*self._key, b""), WRITE)
        (holder, beat), now = found[0] if found else ("", 0), time.monotonic()
        if beat != self._beat:
            self._beat, self._since = beat, now
        self.held, waited = holder == self._name, now - self._since
        self.passed |= not self.held
        free = seize or not holder or waited > _LAPSE_SECONDS
        if waited > _RENEW_SECONDS if self.held else free:
            self.held = bool(self._database.run(_TAKE, (self._name, *self._key, beat), WRITE))
            self._beat, self._since = beat + 1, now
        return self.held

    def exists(self) -> bool:
        """Whether anyone has ever asked for it."""
        query = f"SELECT 1 FROM streamtally_leases {_OWN}"
        return bool(self._database.run(query, self._key, WRITE))

    def release(self) -> None:
        if self.held:
            self.held, query = False, f"UPDATE streamtally_leases SET holder = '' {_OWN}"
            self._database.run(f"{query} AND holder = ?", (*self._key, self._name), WRITE)

    def notes(self) -> bytes:
        query = f"SELECT notes FROM streamtally_leases {_OWN}"
        return bytes(self._database.run(query, self._key, WRITE)[0][0])

    def write(self, notes: bytes) -> bool:
        """Saves the notes, unless the lease has passed to another."""
        query = f"UPDATE streamtally_leases SET notes = ? {_OWN} AND holder = ? RETURNING 1"
        self.held = bool(self._database.run(query, (notes, *self._key, self._name), WRITE))
        return self.held
