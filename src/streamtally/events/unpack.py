"""Takes the columns that paths name out of a source's records, and makes a row of each event.

Every reader's columns pass through here, by way of the `Cleaner`, so a path means the same in a
CSV cell, a Parquet list, a message and a dict.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from streamtally._core import Ints
from streamtally._errors import InputError, show
from streamtally.events import arrays, nested, walk
from streamtally.events.arrays import Raw
from streamtally.events.batch import positions
from streamtally.events.fields import Columns
from streamtally.events.limits import MAX_RECORD_BYTES, MAX_RECORD_EVENTS
from streamtally.events.objects import PLAIN, Unusable, plain
from streamtally.events.paths import EACH, Path, Steps
from streamtally.events.records import Records


def unpack(records: Records, found: Columns) -> None:
    """Gives `records` a column for each of `found.names`, and a row for each event."""
    columns = {name: records.raw[name] for name in found.names if name in records.raw}
    known: dict[tuple[str, Steps], Raw] = {}  # by the steps that led there
    rest: dict[str, Steps] = {}
    for path in found.paths:
        stop = path.steps.index(EACH) if EACH in path.steps else len(path.steps)
        columns[path.name] = _follow(
            records.raw[path.column], path.column, path.steps[:stop], known
        )
        rest[path.name] = path.steps[stop:]
    records.raw = columns
    if any(rest.values()):
        _spread(records, rest)


def _follow(column: Raw, name: str, steps: Steps, known: dict[tuple[str, Steps], Raw]) -> Raw:
    for at, step in enumerate(steps):
        assert step is not EACH
        if (name, steps[:at]) not in known:
            known[name, steps[:at]] = nested.opened(column)
        column = known[name, steps[:at]]
        column = nested.member(column, step) if isinstance(step, str) else nested.item(column, step)
    return column


def _spread(records: Records, rest: dict[str, Steps]) -> None:
    """Makes a row of each list item. Paths with `[*]` are zipped, and other columns repeat."""
    columns, count = dict(records.raw), len(records.rows)
    owner = np.arange(count)  # each row's record
    while batches := {name: nested.items(columns[name]) for name, steps in rest.items() if steps}:
        lengths = np.stack([own for own, _ in batches.values()])
        sizes = np.abs(lengths.max(axis=0))  # With no list at all, it is one event with gaps.
        if (odd := ((lengths >= 0) & (lengths != sizes)).any(axis=0)).any():
            marked = records.kept(np.bincount(owner[odd], minlength=count) > 0)
            row = int((odd & marked[owner]).argmax())
            pairs = zip(batches, lengths[:, row].tolist(), strict=True)
            words = ", ".join(f"{show(name)} has {n:,}" for name, n in pairs if n >= 0)
            records.skip(marked, "unequal_lengths", words)
        repeated = [column for name, column in columns.items() if name not in batches]
        _skip_large(records, owner, sizes, repeated)
        if records.dropped is not None:
            sizes = np.where(records.dropped[owner], 0, sizes)
        parent = np.repeat(np.arange(len(sizes)), sizes)
        within = np.arange(len(parent)) - (np.cumsum(sizes) - sizes)[parent]
        for name, column in columns.items():
            if name not in batches:
                columns[name] = nested.take(column, parent)
                continue
            own, members = batches[name]
            if (own != sizes).any():
                held = np.maximum(own, 0)
                starts = np.cumsum(held) - held
                members = nested.take(members, starts[parent] + within, (own < 0)[parent])
            steps = rest[name][1:]
            stop = steps.index(EACH) if EACH in steps else len(steps)
            columns[name], rest[name] = _follow(members, name, steps[:stop], {}), steps[stop:]
        owner = owner[parent]
    records.raw, records.rows, records.dropped = columns, positions(records.rows)[owner], None


def _skip_large(records: Records, owner: Ints, sizes: Ints, repeated: list[Raw]) -> None:
    """Skips the records with too many events, or whose text would be repeated too often."""
    count, width = len(records.rows), sum(map(_text_lengths, repeated))
    many = np.bincount(owner, sizes, count) > MAX_RECORD_EVENTS
    wide = np.bincount(owner, sizes * width, count) > MAX_RECORD_BYTES
    for marked, problem in (
        (many, f"it holds more than {MAX_RECORD_EVENTS:,} events"),
        (wide, f"its events repeat more than {MAX_RECORD_BYTES >> 20} MB of text"),
    ):
        if (marked := records.kept(marked)).any():
            records.skip(marked, "too_large", problem, "Write smaller batches.")


def _text_lengths(column: Raw) -> Any:
    if isinstance(column, list):
        return np.array([len(v) if type(v) in (str, bytes) else 0 for v in column], np.int64)
    if not len(column) or not arrays.is_text((column := arrays.decoded(column)).type):
        return 0
    return np.diff(arrays.text_buffers(column)[1])


def make_single(
    records: Records, found: Columns, objects: Collection[str], zoned: Any, spare: str | None
) -> None:
    """Leaves one plain value in each cell, and skips the rows that have something else.

    Of the columns that are Python lists, only those in `objects` are looked through. Times in the
    column `zoned` keep their offset. In the column `spare`, something else is just a bad score.
    """
    for name, column in records.raw.items():
        if isinstance(column, list):
            if name not in objects:
                continue
        elif pa.types.is_nested(arrays.plain(column).type):
            column = nested.listed(column) if name in found.whole else nested.single(column)
        if isinstance(column, list) and not PLAIN.issuperset(map(type, column)):
            column = [None if cell is walk.ABSENT else cell for cell in column]
            if name in found.whole:
                column = [walk.listed(cell) if type(cell) is dict else cell for cell in column]
            else:
                column = [plain(cell, name == zoned) for cell in column]
            if name == spare:
                column = [cell.shown if type(cell) is Unusable else cell for cell in column]
            column = _usable(records, name, column)
        records.raw[name] = column


def _usable(records: Records, name: str, cells: list[Any]) -> list[Any]:
    if Unusable not in map(type, cells):
        return cells
    if (marked := records.kept(np.array([type(cell) is Unusable for cell in cells]))).any():
        first = cells[int(marked.argmax())]
        mend = first.mend or (_how_to_pick(name) if first.shown[:1] in "[{" else None)
        records.skip(marked, "wrong_type", f"{show(name)} is {first.shown}", mend)
    return [None if type(cell) is Unusable else cell for cell in cells]


def _how_to_pick(name: str) -> str:
    return (
        f"Name one value of it, as in {show(name + '[1]')} or {show(name + '.KEY')}; "
        f"for a batch of events, {show(name + '[*]')}. "
        "For a set of labels pass `multilabel`, and for a score each `class_scores`."
    )


def refuse_many(name: str, column: pa.Array, source: str) -> None:
    """Raises if the first rows of a column hold lists or objects, and never just one value."""
    if not pa.types.is_nested(column.type) or not isinstance(cells := nested.single(column), list):
        return
    cells = [cell for cell in cells if cell is not None]
    if cells and all(type(plain(cell)) is Unusable for cell in cells):
        raise InputError(
            f"The column {show(name)} of {source} holds {_outline(cells[0])}, not one value a row. "
            + _how_to_pick(name)
        )


def refuse_dead_end(path: Path, records: Records) -> None:
    """Raises if the column has values, and the path leads to nothing in any: it is mistyped."""
    column, example = records.raw[path.column], None
    for start in range(0, len(column), 256):
        cells = nested.as_python(column[start : start + 256])
        for row, cell in enumerate(cells, start):
            if records.dropped is not None and records.dropped[row]:
                continue
            if arrives := _arrives(cell, path.steps):
                return
            if example is None and arrives is False:
                example = f"{records.place} {records.rows[row]} has {_outline(cell)}"
    if example is not None:
        raise InputError(
            f"The path {show(path.name)} leads to nothing in the first rows. "
            f"In {show(path.column)}, {example}. Check the path against that."
        )


def _arrives(value: Any, steps: Steps) -> bool | None:
    """Whether the steps end at a value or a null. None if a null or an empty list is in the way."""
    for at, step in enumerate(steps):
        inner = walk.opened(value)
        if type(value) is walk.Tensor and type(inner) is Unusable and step is not EACH:
            return True  # Its row is skipped, with better advice than a dead end gets.
        if value is not walk.ABSENT and (inner is walk.ABSENT or inner == []):
            return None
        if step is EACH:
            found = {_arrives(each, steps[at + 1 :]) for each in walk.items(value) or [value]}
            return True if True in found else False if False in found else None
        value = walk.pick(inner, (step,))
    return value is not walk.ABSENT and type(value) is not Unusable


def _outline(value: Any, depth: int = 0) -> str:
    """The keys and first members of a value, safe to print."""
    if type(inner := walk.listed(value)) is list:
        first = _outline(inner[0], depth + 1) if inner and depth < 4 else ""
        return f"[{first}{f', and {len(inner) - 1:,} more' if len(inner) > 1 else ''}]"
    if not isinstance(inner, Mapping):
        single = plain(value)
        return single.shown if type(single) is Unusable else show(single)
    members = islice(inner.items(), 8 >> depth)
    shown = [f"{show(key)}: {_outline(each, depth + 1)}" for key, each in members]
    return "{" + ", ".join(shown + ["..."] * (len(inner) > len(shown))) + "}"
