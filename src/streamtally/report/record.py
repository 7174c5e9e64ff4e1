"""What every type in a report shares: deferred fields, and a JSON form."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, Field, FrozenInstanceError, dataclass, field, fields
from datetime import datetime
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from streamtally.report.lazy import Deferred, LazySequence

Label = int | str
Interval = tuple[float, float]
GroupKey = Mapping[str, Any]  # {column: value}

# Metadata of a field that the JSON leaves out, unless the record's `measured` names it.
OPTIONAL = {"optional": True}
_SCALARS = frozenset({type(None), bool, int, float, str})


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
class Record:
    """Each subclass is a frozen dataclass in which any field may be given as a `Deferred`.

    They share these methods, since `dataclass` takes a millisecond to write them for each class.
    """

    _leading: ClassVar[tuple[str, ...]] = ("label", "key", "start")  # first in the JSON

    def __init_subclass__(cls) -> None:
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would make one up, slowly
        dataclass(cls, init=False, repr=False, eq=False, kw_only=True)

    if not TYPE_CHECKING:

        def __init__(self, **given):
            defaults, without_default = _defaults(type(self))
            values = object.__getattribute__(self, "__dict__")
            values.update(defaults)
            values.update(given)
            if len(values) > len(defaults):
                unknown = sorted(given.keys() - defaults)
                raise TypeError(f"{type(self).__name__} has no field {unknown[0]!r}.")
            for own in without_default:
                if own.name not in given:
                    if own.default_factory is MISSING:
                        raise TypeError(f"{type(self).__name__} needs the field {own.name!r}.")
                    values[own.name] = own.default_factory()

        def __setattr__(self, name, value=None):
            raise FrozenInstanceError(f"cannot change the field {name!r}")

        __delattr__ = __setattr__

        def __getattribute__(self, name):
            value = object.__getattribute__(self, name)
            return value.get() if type(value) is Deferred else value

    def __eq__(self, other: object) -> bool:
        return _compared(self) == _compared(other) if type(other) is type(self) else NotImplemented

    def __hash__(self) -> int:
        return hash(_compared(self))

    def __repr__(self) -> str:
        shown = (own.name for own in fields(self) if own.repr)  # type: ignore[arg-type]
        return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in shown)})"

    def _replace(self, **changes: Any) -> Self:
        """A copy with some fields changed. What is deferred stays so, and is shared."""
        return type(self)(**vars(self) | changes)

    def to_dict(self) -> dict[str, Any]:
        """The JSON form: plain data, with None for what is undefined."""
        return {name: plain(value) for name, value in self._json_fields()}

    def _json_fields(self) -> Iterator[tuple[str, Any]]:
        """The JSON's names in order, with their values still typed and lazy."""
        values = vars(self)
        names = _json_names(type(self), values.get("measured", ()))  # type: ignore[arg-type]
        return zip(names, map(values.__getitem__, names), strict=True)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in vars(self)}


@cache
def _defaults(record: Any) -> tuple[dict[str, Any], list[Field[Any]]]:
    """Every field's default, in their order, and the fields for which that is MISSING."""
    every = fields(record)
    return {own.name: own.default for own in every}, [o for o in every if o.default is MISSING]


def _compared(record: Any) -> tuple[Any, ...]:
    return tuple(getattr(record, own.name) for own in fields(record) if own.compare)


@cache
def _json_names(record: Any, measured: tuple[str, ...]) -> list[str]:
    names = [
        own.name
        for own in fields(record)
        if not own.metadata.get("optional") or own.name in measured
    ]
    return list(dict.fromkeys([*(name for name in record._leading if name in names), *names]))


def plain(value: Any) -> Any:
    """A field's value as new dicts, lists and scalars."""
    if (kind := type(value)) in _SCALARS:
        return value
    if kind is tuple:  # A matrix has thousands of cells, which need no call each.
        return list(value if _SCALARS.issuperset(map(type, value)) else map(plain, value))
    if kind is Deferred:
        return plain(value.get())
    if kind is LazySequence and value._make_plain:
        return list(map(value._make_plain, value._sources))
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return list(map(plain, value))
    return iso(value) if isinstance(value, datetime) else value


def iso(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")
