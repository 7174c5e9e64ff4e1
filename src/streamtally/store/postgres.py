"""A store in PostgreSQL. No error repeats a password.

Nothing is kept in the server's session, so a pooler may give each transaction another one.
"""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import psycopg

from streamtally._errors import Error, InputError, OutageError
from streamtally.store.database import Database, R, creating

_SILENCE_SECONDS = 15.0
_CONNECT_SECONDS = 10
# After a failover, the server that was the primary may come back as a standby.
_DEMOTED = psycopg.errors.ReadOnlySqlTransaction
_PROGRAM_LIMIT = "54"  # the one class of OperationalError that the same statement meets again


class _SilenceError(psycopg.OperationalError):
    pass


class _Connection(psycopg.Connection[Any]):
    """Gives up on a server that is frozen. TCP cannot tell, since the kernel still answers."""

    def wait(self, gen: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().wait(_until_silent(gen), *arguments, **keywords)
        except _SilenceError:
            self.close()
            raise


def _until_silent(steps: Generator[Any, Any, R]) -> Generator[Any, Any, R]:
    """psycopg resumes a wait with what the socket is ready for, or now and then with nothing."""
    heard = time.monotonic()
    try:
        wanted = next(steps)
        while True:
            if ready := (yield wanted):
                heard = time.monotonic()
            elif time.monotonic() - heard > _SILENCE_SECONDS:
                raise _SilenceError(f"the server has said nothing for {_SILENCE_SECONDS:g} s")
            wanted = steps.send(ready)
    except StopIteration as done:
        result: R = done.value
        return result


class Postgres(Database):
    locks_rows = True

    def __init__(self, url: str, tables: Mapping[str, str] | None) -> None:
        self._in_transaction = False
        login, _, rest = url.partition("://")[2].rpartition("@")
        passwords = [login.partition(":")[2], *re.findall(r"password=([^&]*)", url)]
        self._secrets = {form for word in passwords for form in (word, unquote(word)) if form}
        try:
            # Such a password would be cut in two, and its parts shown as the host or the database.
            if re.search(r"[@/?]", login):
                raise psycopg.ProgrammingError
            given = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.ProgrammingError:
            raise InputError(
                "The PostgreSQL address cannot be read. Write postgresql://USER:PASSWORD@HOST/DB, "
                "with any @, /, ? or % in the password percent-encoded, or set PGPASSWORD."
            ) from None
        # A SQL_ASCII database would otherwise give its text as bytes.
        self._settings: Any = {"connect_timeout": _CONNECT_SECONDS, **given}
        self._settings["client_encoding"] = "UTF8"
        self.name = f"postgresql://{rest.partition('?')[0]}"
        if tables and not all(map(self.has_table, tables)):
            # Two processes that create one table at the same moment would otherwise collide.
            locked = f"DO $$ BEGIN PERFORM pg_advisory_xact_lock(7146); {creating(tables)} END $$"
            self.run(locked, (), "keep checkpoints")

    def _connected(self) -> Any:
        # Part of a transaction must never go to a new connection.
        if not self._in_transaction and (self._connection is None or self._connection.closed):
            self._connection = None
            self._connection = _Connection.connect(
                autocommit=True, prepare_threshold=None, **self._settings
            )
        return self._connection

    def attempt(self, work: Callable[[], R], purpose: str) -> R:
        # The limit on waiting for a lock can only be set for a transaction.
        return self.transaction(work, purpose)

    def _reconnecting(self, work: Callable[[], R], purpose: str) -> R:
        try:
            try:
                return work()
            except psycopg.Error as error:
                cut = self._connection is not None and self._connection.closed
                if not cut or isinstance(error, _SilenceError):
                    raise
                return work()  # An idle connection may have been cut.
        except psycopg.Error as error:
            raise self._failure(purpose, error) from None

    def _failure(self, purpose: str, error: psycopg.Error) -> Error:
        cause = str(error).partition("\n")[0]
        for secret in sorted(self._secrets, key=len, reverse=True):
            cause = cause.replace(secret, "***")
        start = f"Cannot {purpose} in {self.name}: {cause}."
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return OutageError(f"{start} Another client holds a lock there: see pg_locks.")
        if isinstance(error, _DEMOTED):
            self.close()  # The address may lead to the new primary by now.
        passing = isinstance(error, psycopg.OperationalError)
        passing = passing and not (error.sqlstate or "").startswith(_PROGRAM_LIMIT)
        lost = self._connection is None or self._connection.closed
        kind = OutageError if passing or lost else Error
        return kind(f"{start} Check the address, the login, and that the server is up.")

    def execute(self, query: str, values: Sequence[Any] = ()) -> list[Any]:
        cursor = self._connected().execute(query.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.description else []

    def execute_many(self, query: str, rows: Sequence[Sequence[Any]]) -> None:
        self._connected().cursor().executemany(query.replace("?", "%s"), rows)

    def transaction(self, work: Callable[[], R], purpose: str, *, writes: bool = True) -> R:
        lock_wait = min(self.lock_wait, _SILENCE_SECONDS - 1)
        start = (
            f"BEGIN ISOLATION LEVEL {'READ COMMITTED' if writes else 'REPEATABLE READ'}; "
            f"SET LOCAL lock_timeout = {max(round(lock_wait * 1000), 1)}"
        )
        if writes:  # One that freezes half way is cut off, so that its locks hold up nobody long.
            start += "; SET LOCAL idle_in_transaction_session_timeout = '10s'"

        def as_one() -> R:
            self._connected()
            try:
                self._in_transaction = True
                self.execute(start)
                result = work()
                self._connection.commit()
                return result
            except BaseException:
                self._roll_back()
                raise
            finally:
                self._in_transaction = False

        # Only a transaction as a whole can be tried again.
        return work() if self._in_transaction else self._reconnecting(as_one, purpose)

    def _roll_back(self) -> None:
        try:
            self._connection.rollback()
        except psycopg.Error:
            self._connection.close()

    def has_table(self, name: str) -> bool:
        return self.run("SELECT to_regclass(?)", (name,), "connect")[0][0] is not None
