"""Opens the database that a `state` names."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from streamtally._errors import InputError
from streamtally.store.database import Database
from streamtally.store.sqlite import Sqlite

__all__ = ["Database", "connect", "default_path", "is_postgres", "is_store", "of_join"]

_SQLITE_MAGIC = b"SQLite format 3\0"


def default_path() -> Path:
    home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(home) / "streamtally" / "state.db"


def of_join(where: Any, monitor: str) -> str | None:
    """The file beside a shared store in which one monitor's join is kept, if it is a file."""
    if where is None or "://" in str(where):
        return None
    path = Path(where)
    return str(path.with_name(f"{path.stem}-{quote(monitor, safe='')}{path.suffix}"))


def is_postgres(where: object) -> bool:
    return str(where).startswith(("postgresql://", "postgres://"))


def is_store(where: str) -> bool:
    if is_postgres(where):
        return True
    if not os.path.isfile(where):
        return False
    with open(where, "rb") as file:
        return file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


def connect(where: Any, tables: Mapping[str, str] | None) -> Database:
    """With `tables`, each a name and its columns, whatever is missing is created."""
    if is_postgres(where):
        try:
            from streamtally.store.postgres import Postgres
        except ImportError:
            raise InputError(
                "PostgreSQL needs psycopg. Install streamtally with its 'postgres' extra."
            ) from None
        return Postgres(str(where), tables)
    if "://" in str(where) or "password=" in str(where):
        raise InputError("`state` is the path of a file, or an address like postgresql://HOST/DB.")
    return Sqlite(default_path() if where is None else Path(where), tables)
