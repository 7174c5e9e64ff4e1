"""A table as the page's scripts take it: plain values, and how to show each column."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

import msgspec

from streamtally.report.charts import Mistake

# `bar` is a rate and `coverage` a share, each drawn with a bar. `guess` is an estimated rate.
Kind = Literal[
    "name", "text", "rate", "bar", "guess", "interval", "amount", "share", "coverage", "signed", "p"
]


class Column(NamedTuple):
    name: str
    kind: Kind
    read: Callable[[Any], Any]


class Part(msgspec.Struct, omit_defaults=True):
    """A group, a slice or a class, which a click on its row opens."""

    title: str
    key: dict[str, str | None] = {}
    label: str | None = None
    confusions: Sequence[Mistake] | None = None  # None if they were too many to send


class Row(msgspec.Struct, omit_defaults=True):
    cells: list[Any]
    mark: str = ""  # "firing", "open" or "over"
    part: Part | None = None


class Table(msgspec.Struct):
    title: str
    note: str
    columns: list[tuple[str, Kind]]
    rows: list[Row]


def table(
    title: str,
    note: str,
    columns: Iterable[Column | None],
    items: Sequence[Any],
    most: int | None = None,
    mark: Callable[[Any], str] = lambda item: "",
    part: Callable[[Any], Part | None] = lambda item: None,
) -> Table:
    """A table of the first `most` items. A column that is None is left out."""
    shown = list(filter(None, columns))
    rows = [Row([c.read(item) for c in shown], mark(item), part(item)) for item in items[:most]]
    if len(rows) < len(items):
        note += f" These are the first {len(rows):,} of {len(items):,}; the JSON has all."
    return Table(title, note.strip(), [(c.name, c.kind) for c in shown], rows)


def field(name: str, kind: Kind, attribute: str | None = None) -> Column:
    """The column of an attribute, which by default has the column's name."""
    return Column(name, kind, lambda item: getattr(item, attribute or name))
