"""Which columns `class_scores` names, and the class of each."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache

from streamtally._core import Label
from streamtally._errors import InputError, show
from streamtally.events import values
from streamtally.events.limits import MAX_SCORED_CLASSES

_STAR = re.compile(r"(?<!\[)\*")  # One in brackets belongs to a path.


@cache
def _pattern(name: str) -> re.Pattern[str]:
    before, rest = _STAR.split(name, maxsplit=1)
    return re.compile(f"{re.escape(before)}(.+){re.escape(rest)}", re.IGNORECASE | re.DOTALL)


def is_pattern(name: str) -> bool:
    return bool(_STAR.search(name))


def varying_part(name: str, column: str) -> str | None:
    found = _pattern(name).fullmatch(column.strip()) if is_pattern(name) else None
    return found[1] if found else None


def spelled_out(name: str, parts: Iterable[object]) -> list[str]:
    """The columns of a pattern that have these varying parts."""
    return [str(part).join(_STAR.split(name, maxsplit=1)) for part in parts]


def find(
    name: str, classes: Sequence[Label], available: Iterable[str], source: str
) -> dict[str, Label]:
    """The class of each column that fits the pattern.

    With `classes`, each of them must have one.
    """
    found: dict[Label, str] = {}
    for column in available:
        label = values.label(varying_part(name, column), keep_na=True)
        if isinstance(label, values.Fault) or (classes and label not in classes):
            continue
        if label in found:
            raise _error(f"{source} has two columns for the class {show(label)}. Drop one.")
        found[label] = column
    if found and (lacking := [label for label in classes if label not in found]):
        raise _error(
            f"{source} has no column {show(name)} for the class {show(lacking[0])}. "
            "Check `classes`."
        )
    words = [column for label, column in found.items() if isinstance(label, str)]
    if not classes and 0 < len(words) <= len(found) - 2:
        raise _error(
            f"{show(name)} fits numbered columns of {source}, and also {show(words[0])}. "
            "Name the classes with `classes`, such as 0,1,2."
        )
    if found and not 2 <= len(found) <= MAX_SCORED_CLASSES:
        raise _error(
            f"{show(name)} fits {len(found):,} of the columns of {source}, and `class_scores` "
            f"takes 2 to {MAX_SCORED_CLASSES:,}. For one class against the rest, use `score`."
        )
    return {column: label for label, column in found.items()}


def also_classes(
    name: str, classes: Sequence[Label], sliced: Iterable[str], others: Iterable[str]
) -> list[str]:
    """The columns of `explain` that are a class's scores too, as p0 is and price is not."""

    def fitting(columns: Iterable[str]) -> dict[str, Label]:
        labels = {each: values.label(varying_part(name, each), keep_na=True) for each in columns}
        return {each: own for each, own in labels.items() if not isinstance(own, values.Fault)}

    found = fitting(sliced)
    if classes:
        return list(found)
    words = [column for column, label in found.items() if isinstance(label, str)]
    if words and any(isinstance(label, str) for label in fitting(others).values()):
        raise _error(
            f"{show(words[0])} is in `explain`, and also fits {show(name)}. "
            "Name the classes with `classes`, to say whether it is one."
        )
    return [column for column in found if column not in words]


def _error(message: str) -> InputError:
    return InputError(message, setting="class_scores")
