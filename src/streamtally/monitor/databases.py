"""SQLite and PostgreSQL behind one method. No error repeats a password."""

from __future__ import annotations

import os
import re
import sqlite3
import time
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import unquote

from streamtally._errors import Error, InputError

_WAIT = 30  # seconds, for another process's lock or for the server
_SQLITE_MAGIC = b"SQLite format 3\0"


class Database(Protocol):
    name: str

    def run(self, query: str, values: tuple[Any, ...], purpose: str) -> list[Any]: ...

    def close(self) -> None: ...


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


def connect(where: Any, schema: str | None) -> Database:
    """With a `schema`, the database and its tables are made if need be."""
    if is_postgres(where):
        return Postgres(str(where), schema)
    if "://" in str(where) or "password=" in str(where):
        raise InputError(
            "The state is the path of a file, or an address like postgresql://HOST/DB."
        )
    return Sqlite(default_path() if where is None else Path(where), schema)


class Sqlite:
    def __init__(self, path: Path, schema: str | None) -> None:
        self.name = str(path)
        try:
            if schema:
                path.parent.mkdir(parents=True, exist_ok=True)
            self.connection = sqlite3.connect(
                f"{path.absolute().as_uri()}?mode={'rwc' if schema else 'ro'}",
                uri=True,
                timeout=_WAIT,
                isolation_level=None,
                check_same_thread=False,
            )
            if schema:
                self._prepare(schema)
        except (sqlite3.Error, OSError) as error:
            raise self.failure("keep checkpoints", error) from None

    def _prepare(self, schema: str) -> None:
        deadline = time.monotonic() + _WAIT
        while True:
            try:
                # With a write-ahead log, readers never hold up a writer. A power cut may lose
                # the last commits but never part of one, so their events are only read again.
                self.connection.execute("PRAGMA journal_mode = WAL")
                self.connection.execute("PRAGMA synchronous = NORMAL")
                self.connection.executescript(schema)
                return
            except sqlite3.OperationalError as error:  # Changing the journal waits for nobody.
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def failure(self, purpose: str, error: Exception) -> Error:
        return Error(
            f"Cannot {purpose} in {self.name}: {getattr(error, 'strerror', None) or error}. "
            "Check that it is a state file of streamtally, on a local disk that has room and can "
            "be written."
        )

    def run(self, query: str, values: tuple[Any, ...], purpose: str) -> list[Any]:
        try:
            return self.connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self.failure(purpose, error) from None

    def close(self) -> None:
        self.connection.close()


class Postgres:
    def __init__(self, url: str, schema: str | None) -> None:
        try:
            import psycopg
        except ImportError:
            raise InputError(
                "PostgreSQL needs psycopg. Install streamtally with its 'postgres' extra."
            ) from None
        self._psycopg, self._url = psycopg, url
        self._connection: Any = None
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
        if schema:
            # Two processes that create one table at the same moment would otherwise collide.
            locked = f"DO $$ BEGIN PERFORM pg_advisory_xact_lock(7146); {schema}; END $$"
            [(exists,)] = self.run("SELECT to_regclass('streamtally_checkpoints')", (), "connect")
            if not exists:
                self.run(locked, (), "keep checkpoints")

    def _execute(self, query: str, values: tuple[Any, ...]) -> list[Any]:
        if self._connection is None or self._connection.closed:
            settings: Any = {"connect_timeout": 10, "tcp_user_timeout": _WAIT * 1000}
            self._connection = self._psycopg.connect(autocommit=True, **settings | self._settings)
        cursor = self._connection.execute(query.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.description else []

    def run(self, query: str, values: tuple[Any, ...], purpose: str) -> list[Any]:
        try:
            try:
                return self._execute(query, values)
            except self._psycopg.OperationalError:
                if self._connection is None:
                    raise
                # An idle connection may have been cut, and every statement here can be repeated.
                return self._execute(query, values)
        except self._psycopg.Error as error:
            cause = str(error).partition("\n")[0]
            for secret in sorted(self._secrets, key=len, reverse=True):
                cause = cause.replace(secret, "***")
            raise Error(
                f"Cannot {purpose} in {self.name}: {cause}. "
                "Check the address, the login, and that the server is up."
            ) from None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
