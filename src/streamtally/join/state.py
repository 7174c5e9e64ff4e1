"""A join's SQLite file: its pending rows, tallies and offsets, which commit together."""

from __future__ import annotations

import ctypes
import os
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from streamtally._errors import InputError
from streamtally.join import format1
from streamtally.join.pending import Pending
from streamtally.store import databases
from streamtally.store.checkpoints import Checkpoint, Details, Store, Stream
from streamtally.store.format1 import LIBRARY_JOIN, OFFSETS
from streamtally.store.sqlite import is_locked

ANEW = "pass another `state`"  # A join has its file to itself, so another group would be refused.
_CACHE_KIB = 8 * 1024  # Pending rows have a cache of their own.


class JoinState:
    """One open transaction, for one process. With no path, the file is a temporary one."""

    def __init__(
        self,
        path: Any,
        group: str,
        name: str,
        options: Mapping[str, Any],
        prepare: Callable[[Store, Stream], None] | None = None,
    ) -> None:
        if databases.is_postgres(path):
            raise InputError("A join keeps its state in SQLite. Give the path of a file.")
        self._pid = os.getpid()
        with ExitStack() as stack:
            self.lasting = path is not None
            if path is None:
                folder = tempfile.mkdtemp(prefix="streamtally-")
                stack.callback(weakref.finalize(self, _remove, folder, os.getpid()))
                path = os.path.join(folder, "join.db")
            self.store = stack.enter_context(_alone(path))
            database: Any = self.store.database
            self.db: sqlite3.Connection = database.connection
            self._failure = database.failure
            self.group, self.stream = group, Stream(group, name, options=options, anew=ANEW)
            for other in self.store.streams():
                own = other.group == group and other.topic == name
                if not own and not other.group.endswith(OFFSETS):
                    raise InputError(
                        f"{path} holds other checkpoints, and a join needs a file of its own. "
                        "Give another `state`."
                    )
            if prepare is not None:
                prepare(self.store, self.stream)
            found = self.store.load(self.stream)
            self.saved = found[0] if found else None
            self._commits = found[0].offset if found else 0
            with self.writing():
                self.db.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
                self.db.execute("PRAGMA wal_autocheckpoint = 20000")
                if not self.lasting:
                    self.db.executescript(
                        "PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = OFF"
                    )
                self.db.execute("BEGIN IMMEDIATE")
                self.pending = Pending(self.db)
                format1.upgrade(self.db, self.pending, (group, name) == LIBRARY_JOIN)
            self._open = stack.pop_all()
        _OPEN.add(self)

    @property
    def inherited(self) -> bool:
        """Whether this is a forked child, which must not touch its parent's open transaction."""
        return self._pid != os.getpid()

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._failure("keep the join's state", error) from None

    def commit(
        self, data: bytes, details: Details | None = None, save: Callable[..., bool] = Store.commit
    ) -> None:
        """Saves `data`, the counts, as one unit with all that was written since the last commit."""
        if self.lasting:
            with self.writing():
                self.pending.flush()
        self._commits += 1
        checkpoint = Checkpoint(0, self._commits, data, details or Details())
        save(self.store, self.stream, checkpoint, None)
        with self.writing():
            self.db.execute("COMMIT")
            self.db.execute("BEGIN IMMEDIATE")

    def close(self) -> None:
        """What has not been committed is dropped."""
        self._open.close()


def _keep_for_ever() -> None:
    """If a forked child freed a connection as it ended, SQLite would undo the parent's writes."""
    for state in _OPEN:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(state))


_OPEN: weakref.WeakSet[JoinState] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_for_ever)


def _remove(folder: str, owner: int) -> None:
    if owner == os.getpid():
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _alone(path: Any) -> Iterator[Store]:
    """The store, unless another join has it. The system lifts the lock when a process dies."""
    real = Path(os.path.realpath(path))
    with ExitStack() as stack:
        try:
            real.parent.mkdir(parents=True, exist_ok=True)
            lock = sqlite3.connect(
                f"{real}.lock", timeout=0, isolation_level=None, check_same_thread=False
            )
            stack.callback(lock.close)
            lock.execute("BEGIN EXCLUSIVE")
        except (sqlite3.Error, OSError) as error:
            if is_locked(error):
                raise InputError(
                    f"Another process is running the join in {path}. A join runs in one process: "
                    "stop that one, or give this one another state."
                ) from None
            raise InputError(f"Cannot keep a join in {path}: {error}. Check the folder.") from None
        yield stack.enter_context(Store(path))
