"""A store in a SQLite file."""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from streamtally._errors import Error, OutageError
from streamtally.store.database import READ, Database, R, creating

_BUSY_SECONDS = 0.5  # SQLite's own wait hears no signal, so a longer one is made of several.
_COPY_TRIES = 5


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_locked(error: Exception) -> bool:
    """Whether SQLite gave up because another connection holds a lock."""
    return _code(error) == sqlite3.SQLITE_BUSY


class Sqlite(Database):
    def __init__(self, path: Path, tables: Mapping[str, str] | None) -> None:
        self.name, self._path, self._writes = str(path), path.absolute(), bool(tables)
        self._copies = ExitStack()

        def prepare() -> None:
            path.parent.mkdir(parents=True, exist_ok=True)
            # With a write-ahead log, readers never hold up a writer. Pages of 16 KiB halve the time
            # that a large checkpoint takes. A file that exists keeps the size that it has.
            settings = "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL;"
            self.connection.executescript(settings + creating(tables or {}))

        if tables:
            self.attempt(prepare, "keep checkpoints")

    @property
    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = _open(self._path, "rwc") if self._writes else self._open_to_read()
        connection: sqlite3.Connection = self._connection
        return connection

    def _open_to_read(self) -> sqlite3.Connection:
        """Even a reader makes files beside the database. Where it may not, it reads a copy."""
        try:
            return _open(self._path, "ro")
        except sqlite3.OperationalError as error:
            if _code(error) not in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
                raise
        import tempfile

        folder = self._copies.enter_context(tempfile.TemporaryDirectory(prefix="streamtally-"))
        return _open(_copy_at_rest(self._path.resolve(), Path(folder)), "ro")

    def failure(self, purpose: str, error: Exception) -> Error:
        return Error(
            f"Cannot {purpose} in {self.name}: {getattr(error, 'strerror', None) or error}. "
            "Check that it is a state file of streamtally, on a local disk that has room and can "
            "be written."
        )

    def attempt(self, work: Callable[[], R], purpose: str) -> R:
        deadline = time.monotonic() + self.lock_wait
        # Only a transaction as a whole can be tried again.
        inside = self._connection is not None and self._connection.in_transaction
        while True:
            try:
                return work()
            except (sqlite3.Error, OSError) as error:
                if inside or _code(error) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL):
                    raise self.failure(purpose, error) from None
                if not is_locked(error) or time.monotonic() > deadline:
                    raise self._outage(purpose, error) from None
            time.sleep(0.05)  # Some statements, such as a change of journal, wait for nobody.

    def _outage(self, purpose: str, error: Exception) -> OutageError:
        mend = "End the process that holds its lock." if is_locked(error) else "Make room on it."
        return OutageError(f"Cannot {purpose} in {self.name}: {error}. {mend}")

    def execute(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        return self.connection.execute(query, values).fetchall()

    def execute_many(self, query: str, rows: Sequence[Sequence[Any]]) -> None:
        self.connection.executemany(query, rows)

    def transaction(self, work: Callable[[], R], purpose: str, *, writes: bool = True) -> R:
        def as_one() -> R:
            if self.connection.in_transaction:  # A join holds one open, and commits it itself.
                return work()
            self.connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            with self.connection:
                return work()

        return self.attempt(as_one, purpose)

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM sqlite_master WHERE name = ?"
        return bool(self.run(query, (name,), READ))

    def close(self) -> None:
        with self._copies:
            super().close()


def _open(path: Path, mode: str) -> sqlite3.Connection:
    address = f"{path.as_uri()}?mode={mode}"
    connection = sqlite3.connect(
        address, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    try:
        # A power cut may lose the last commits, but never part of one.
        connection.execute("PRAGMA synchronous = NORMAL")
        # Some builds overwrite every freed page with zeros, which doubles what is written.
        connection.execute("PRAGMA secure_delete = FAST")
        connection.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()  # opens its log
    except BaseException:
        connection.close()
        raise
    return connection


def _copy_at_rest(path: Path, folder: Path) -> Path:
    """A copy of the database and its write-ahead log, made while nothing wrote to either."""
    files = {path: folder / "state.db", Path(f"{path}-wal"): folder / "state.db-wal"}

    def versions() -> list[tuple[Path, int, int]]:
        found = []
        for file in files:
            with suppress(FileNotFoundError):
                found.append((file, (status := os.stat(file)).st_mtime_ns, status.st_size))
        return found

    import shutil

    for _ in range(_COPY_TRIES):
        before = versions()
        for file, copy in files.items():
            copy.unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.copyfile(file, copy)
        if versions() == before:
            return files[path]
    raise OutageError(
        f"Cannot read {path}: it keeps changing, and SQLite cannot share it without leave to "
        "write in its folder. Read it as the user who writes it."
    )
