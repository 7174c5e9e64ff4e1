"""SQLite and PostgreSQL behind one interface. No error repeats a password."""

from __future__ import annotations

import os
import re
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from streamtally._errors import Error, InputError

R = TypeVar("R")

_WAIT = 30  # seconds, for another process's lock or for the server
_SQLITE_MAGIC = b"SQLite format 3\0"


def default_path() -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(home) / "streamtally" / "state.db"


def is_postgres(where: object) -> bool:
    return str(where).startswith(("postgresql://", "postgres://"))


def is_store(where: str) -> bool:
    if is_postgres(where):
        return True
    if not os.path.isfile(where):
        return False
    with open(where, "rb") as file:
        return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


def is_locked(error: Exception) -> bool:
    """Whether SQLite gave up because another connection holds a lock."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def connect(where: Any, tables: Mapping[str, str] | None) -> Database:
    """With `tables`, each a name and its columns, whatever is missing is created."""
    if is_postgres(where):
        return Postgres(str(where), tables)
    if "://" in str(where) or "password=" in str(where):
        raise InputError("`state` is the path of a file, or an address like postgresql://HOST/DB.")
    return Sqlite(default_path() if where is None else Path(where), tables)


def _creating(tables: Mapping[str, str]) -> str:
    return "".join(f"CREATE TABLE IF NOT EXISTS {name} ({body});" for name, body in tables.items())


class Database:
    """It connects again when it is used after `close`. Queries mark their values with `?`."""

    name: str
    _connection: Any = None

    def attempt(self, work: Callable[[], R], purpose: str) -> R:
        """Runs `work`, which may be run twice, and turns the driver's errors into ours."""
        raise NotImplementedError

    def execute(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        """The rows of one statement. Only for use inside `attempt` or `transaction`."""
        raise NotImplementedError

    def execute_many(self, query: str, rows: Sequence[Sequence[Any]]) -> None:
        raise NotImplementedError

    def transaction(self, work: Callable[[], R], purpose: str, *, writes: bool = True) -> R:
        """Runs `work` as one unit. If it only reads, it sees the database at one moment."""
        raise NotImplementedError

    def has_table(self, name: str) -> bool:
        raise NotImplementedError

    def run(self, query: str, values: Sequence[Any], purpose: str) -> list[Any]:
        return self.attempt(lambda: self.execute(query, values), purpose)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()


class Sqlite(Database):
    def __init__(self, path: Path, tables: Mapping[str, str] | None) -> None:
        self.name = str(path)
        self._address = f"{path.absolute().as_uri()}?mode={'rwc' if tables else 'ro'}"

        def prepare() -> None:
            path.parent.mkdir(parents=True, exist_ok=True)
            deadline = time.monotonic() + _WAIT
            while not self._try_to_prepare(_creating(tables or {}), deadline):
                time.sleep(0.05)

        if tables:
            self.attempt(prepare, "keep checkpoints")

    def _try_to_prepare(self, schema: str, deadline: float) -> bool:
        try:
            # With a write-ahead log, readers never hold up a writer.
            self.connection.executescript(f"PRAGMA journal_mode = WAL; {schema}")
        except sqlite3.OperationalError as error:  # Changing the journal waits for nobody.
            if not is_locked(error) or time.monotonic() > deadline:
                raise
            return False
        return True

    @property
    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(
                self._address, _WAIT, isolation_level=None, check_same_thread=False, uri=True
            )
            # A power cut may lose the last commits, but never part of one.
            self._connection.execute("PRAGMA synchronous = NORMAL")
        connection: sqlite3.Connection = self._connection
        return connection

    def failure(self, purpose: str, error: Exception) -> Error:
        return Error(
            f"Cannot {purpose} in {self.name}: {getattr(error, 'strerror', None) or error}. "
            "Check that it is a state file of streamtally, on a local disk that has room and can "
            "be written."
        )

    def attempt(self, work: Callable[[], R], purpose: str) -> R:
        try:
            return work()
        except (sqlite3.Error, OSError) as error:
            raise self.failure(purpose, error) from None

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
        return bool(self.run(query, (name,), "read checkpoints"))


class Postgres(Database):
    def __init__(self, url: str, tables: Mapping[str, str] | None) -> None:
        try:
            import psycopg
        except ImportError:
            raise InputError(
                "PostgreSQL needs psycopg. Install streamtally with its 'postgres' extra."
            ) from None
        self._psycopg, self._in_transaction = psycopg, False
        login, _, rest = url.partition("://")[2].rpartition("@")
        passwords = [login.partition(":")[2], *re.findall(r"password=([^&]*)", url)]
        self._secrets = {form for word in passwords for form in (word, unquote(word)) if form}
        try:
            # Such a password would be cut in two, and its parts shown as the host or the database.
            if re.search(r"[@/?]", login):
                raise psycopg.ProgrammingError
            self._settings = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise InputError(
                "The PostgreSQL address cannot be read. Write postgresql://USER:PASSWORD@HOST/DB, "
                "with any @, /, ? or % in the password percent-encoded, or set PGPASSWORD."
            ) from None
        self.name = f"postgresql://{rest.partition('?')[0]}"
        if tables and not all(map(self.has_table, tables)):
            # Two processes that create one table at the same moment would otherwise collide.
            locked = f"DO $$ BEGIN PERFORM pg_advisory_xact_lock(7146); {_creating(tables)} END $$"
            self.run(locked, (), "keep checkpoints")

    def _connected(self) -> Any:
        if self._connection is None or self._connection.closed:
            settings: Any = {"connect_timeout": 10, "tcp_user_timeout": _WAIT * 1000}
            self._connection = self._psycopg.connect(autocommit=True, **settings | self._settings)
        return self._connection

    def attempt(self, work: Callable[[], R], purpose: str) -> R:
        if self._in_transaction:  # Only the transaction as a whole can be tried again.
            return work()
        try:
            try:
                return work()
            except self._psycopg.Error:
                if self._connection is None or not self._connection.closed:
                    raise
                return work()  # An idle connection may have been cut.
        except self._psycopg.Error as error:
            cause = str(error).partition("\n")[0]
            for secret in sorted(self._secrets, key=len, reverse=True):
                cause = cause.replace(secret, "***")
            raise Error(
                f"Cannot {purpose} in {self.name}: {cause}. "
                "Check the address, the login, and that the server is up."
            ) from None

    def execute(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        cursor = self._connected().execute(query.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.description else []

    def execute_many(self, query: str, rows: Sequence[Sequence[Any]]) -> None:
        self._connected().cursor().executemany(query.replace("?", "%s"), rows)

    def transaction(self, work: Callable[[], R], purpose: str, *, writes: bool = True) -> R:
        # A writer that freezes half way is cut off, so that its locks hold up nobody for long.
        timeout = "SET LOCAL idle_in_transaction_session_timeout = '10s'"
        start = timeout if writes else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"

        def as_one() -> R:
            with self._connected().transaction():
                self.execute(start)
                self._in_transaction = True
                try:
                    return work()
                finally:
                    self._in_transaction = False

        return work() if self._in_transaction else self.attempt(as_one, purpose)

    def has_table(self, name: str) -> bool:
        return self.run("SELECT to_regclass(?)", (name,), "connect")[0][0] is not None
