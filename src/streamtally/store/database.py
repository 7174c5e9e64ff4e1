"""What the store needs of a database."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

R = TypeVar("R")

# The usual values of `purpose`, which completes "Cannot ..." in an error.
READ, WRITE = "read checkpoints", "write a checkpoint"
_LOOP_LOCK_WAIT = 1.0


def creating(tables: Mapping[str, str]) -> str:
    return "".join(f"CREATE TABLE IF NOT EXISTS {name} ({body});" for name, body in tables.items())


class Database:
    """It connects again when it is used after `close`. Queries mark their values with `?`.

    No call waits without a limit. A failure that may pass by itself is an OutageError.
    """

    name: str
    locks_rows = False  # whether a SELECT takes FOR UPDATE and FOR SHARE
    lock_wait = 30.0  # seconds, for another client's lock
    _connection: Any = None

    def wait_briefly(self, in_turn: bool = False) -> None:
        """Shortens the wait for a lock, for a loop that retries by itself and has other work.

        One that writes `in_turn` with many others of its process allows for their writes.
        """
        self.lock_wait = _LOOP_LOCK_WAIT * (10 if in_turn else 1)

    @contextmanager
    def waiting(self, seconds: float) -> Iterator[None]:
        """Within the block, it waits that long for a lock."""
        before, self.lock_wait = self.lock_wait, seconds
        try:
            yield
        finally:
            self.lock_wait = before

    def attempt(self, work: Callable[[], R], purpose: str) -> R:
        """Runs `work`, which may be run again, and turns the driver's errors into ours."""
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
