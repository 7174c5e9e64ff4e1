"""The names that reach inside a column, such as `outputs[0].data[*]`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from types import EllipsisType
from typing import TypeAlias

from streamtally._errors import InputError, show
from streamtally.events.limits import MAX_PATH_STEPS

EACH = ...  # the step `[*]`
# A run of dotted keys, a place in a list, or EACH. A run stays whole, as a key may hold a dot.
Step: TypeAlias = str | int | EllipsisType
Steps: TypeAlias = tuple[Step, ...]

KEY, HEADER, ROW = "@key", "@header", "@row"

_STEP = re.compile(r"\.([^\[\]]+)|\[(-?[0-9]{1,9})\]|\[\*\]")


@dataclass(frozen=True, slots=True)
class Path:
    """The user's `name` for what lies `steps` inside the source's `column`."""

    name: str
    column: str
    steps: Steps


def fold(name: str) -> str:
    """A column name without the differences that don't count."""
    return unicodedata.normalize("NFC", name.replace("\ufeff", "")).strip().casefold()


@lru_cache(maxsize=1024)
def readings(name: str) -> tuple[Path, ...]:
    """Each way to read `name` as a column and steps into it, the longest column first."""
    cuts = [found.start() for found in re.finditer(r"(?<=.)[.\[]", name)]
    if len(cuts) > MAX_PATH_STEPS:
        raise InputError(
            f"The path {show(name)} has more than {MAX_PATH_STEPS} steps. Nest the data less."
        )
    found = (Path(name, name[:cut], _steps(name[cut:].rstrip())) for cut in reversed(cuts))
    return tuple(path for path in found if path.steps)


def outer_names(name: str) -> Iterator[str]:
    """The name, and that of every column which it could reach into."""
    yield name
    yield from (path.column for path in readings(name))


def _steps(text: str) -> Steps:
    """Empty unless all of the text is steps."""
    found = list(_STEP.finditer(text))
    if sum(len(step[0]) for step in found) != len(text):
        return ()
    return tuple(step[1] or (EACH if step[2] is None else int(step[2])) for step in found)
