"""Matches a name that the user gave to one of a source's columns, or to a path into one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from streamtally._errors import InputError, show
from streamtally.events.paths import Path, fold, readings


def match(name: str, available: Sequence[str], source: str) -> str | None:
    """The column of this name, or else the name itself if it is a path into a column."""
    found = _column(name, available, source)
    return name if found is None and path_into(name, available, source) else found


def path_into(name: str, available: Sequence[str], source: str) -> Path | None:
    for path in readings(name):
        if (column := _column(path.column, available, source)) is not None:
            return replace(path, column=column)
    return None


def _column(name: str, available: Sequence[str], source: str) -> str | None:
    found = [column for column in available if column == name]
    found = found or [column for column in available if fold(column) == fold(name)]
    if len(found) > 1:
        raise InputError(
            f"{source} has {len(found)} columns named {show(name)}. Rename or drop one."
        )
    return found[0] if found else None
