"""What every type in a report shares: deferred fields, and a JSON form."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self

from streamtally.report.lazy import Deferred

Label = int | str
Interval = tuple[float, float]
GroupKey = Mapping[str, Any]  # {column: value}

# Metadata of a field that the JSON leaves out, unless the record's `measured` names it.
OPTIONAL = {"optional": True}
_SCALARS = frozenset({type(None), bool, int, float, str})


class Record:
    """The base of a frozen dataclass in which any field may be given as a `Deferred`."""

    _leading: ClassVar[tuple[str, ...]] = ("label", "key", "start")  # first in the JSON

    if not TYPE_CHECKING:

        def __getattribute__(self, name):
            value = object.__getattribute__(self, name)
            return value.get() if type(value) is Deferred else value

    def _replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. What is deferred stays so, and is shared."""
        return type(self)(**vars(self) | changes)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form: plain data, with None for what is undefined."""
        values = vars(self)
        names = _json_names(type(self), values.get("measured", ()))  # type: ignore[arg-type]
        return {name: plain(values[name]) for name in names}

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in vars(self)}


@cache
def _json_names(record: Any, measured: tuple[str, ...]) -> list[str]:
    names = [
        field.name
        for field in dataclasses.fields(record)
        if not field.metadata.get("optional") or field.name in measured
    ]
    return list(dict.fromkeys([*(name for name in record._leading if name in names), *names]))


def plain(value: Any) -> Any:
    """A field's value as new dicts, lists and scalars."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Deferred):
        return plain(value.get())
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        # A matrix has thousands of cells, which need no call each.
        is_flat = isinstance(value, tuple) and _SCALARS.issuperset(map(type, value))
        return list(value if is_flat else map(plain, value))
    return iso(value) if isinstance(value, datetime) else value


def iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
