"""Takes one step of a path through a whole column: in Arrow where its type allows."""

from __future__ import annotations

from contextlib import suppress
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa

from streamtally._core import Ints
from streamtally.events import arrays, walk
from streamtally.events.arrays import Mask, Raw
from streamtally.events.paths import fold


def is_vector(kind: pa.DataType) -> bool:
    """Whether it is the struct in which Spark ML keeps a vector."""
    return pa.types.is_struct(kind) and {field.name for field in kind} == walk.VECTOR_KEYS


def _has_shape(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and "shape" in kind.names


def is_list(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    )


def opened(column: Raw) -> Raw:
    """The column ready for a step: text is parsed here, once for all the paths into it."""
    if not isinstance(column, list) and pa.types.is_nested((column := arrays.decoded(column)).type):
        return column
    cells = as_python(column)
    return cells if {dict, list}.issuperset(map(type, cells)) else list(map(walk.opened, cells))


def as_python(column: Raw) -> list[Any]:
    if isinstance(column, list):
        return column
    if not pa.types.is_nested(column.type):
        if pa.types.is_string(column.type):
            column = column.view(pa.binary())  # Parquet does not check that its text is UTF-8.
        return list(column.to_pylist())
    return list(column.to_pylist(maps_as_pydicts="lossy"))


def member(column: Raw, keys: str) -> Raw:
    """What each row has under dotted keys."""
    if isinstance(column, list):
        if keys not in walk.SPECIAL_KEYS:
            with suppress(Exception):  # Some row is not a dict with just this key.
                return list(map(itemgetter(keys), column))
        return [walk.member(cell, keys) for cell in column]
    kind = column.type
    if is_vector(kind) or (fold(keys) == "data" and _has_shape(kind)):
        return member(as_python(column), keys)
    if pa.types.is_struct(kind):
        names, parts = [field.name for field in kind], keys.split(".")
        for same in (str, fold):
            for count in range(len(parts), 0, -1):
                if (key := same(".".join(parts[:count]))) in (own := list(map(same, names))):
                    # Unlike `field`, `flatten` makes a member null where its struct is.
                    found, rest = column.flatten()[own.index(key)], ".".join(parts[count:])
                    return member(opened(found), rest) if rest else found
        return [walk.ABSENT] * len(column)
    if pa.types.is_map(kind) and kind.key_type == pa.string() and "." not in keys:
        import pyarrow.compute as pc

        found = pc.map_lookup(column, arrays.from_strings([keys])[0], "last")
        if found.null_count < len(found):
            return found
    if is_list(kind) and _spans(column)[0].max(initial=0) <= 1:
        return member(opened(item(column, 0)), keys)
    return member(as_python(column), keys)


def item(column: Raw, index: int) -> Raw:
    """What each row has at a place in its list."""
    column = _dense(column)
    if isinstance(column, list) or not is_list(column.type):
        return [walk.item(cell, index) for cell in as_python(column)]
    lengths, members = _spans(column)
    places = np.cumsum(lengths) - (lengths if index >= 0 else 0) + index
    return take(members, places, (lengths <= index) | (lengths < -index))


def items(column: Raw) -> tuple[Ints, Raw]:
    """The length of each row's batch, or -1 where it has none; and all their members in order."""
    column = listed(column)
    if not isinstance(column, list) and is_list(column.type):
        lengths, members = _spans(column)
        return np.where(arrays.nulls(column), -1, lengths), members
    cells = as_python(column)
    if {list}.issuperset(map(type, cells)):
        return np.fromiter(map(len, cells), np.int64, len(cells)), list(chain.from_iterable(cells))
    batches = list(map(walk.items, cells))
    lengths = np.array([-1 if batch is None else len(batch) for batch in batches], np.int64)
    return lengths, list(chain.from_iterable(filter(None, batches)))


def listed(column: Raw) -> Raw:
    """A column of Spark ML's vectors as one of lists. Any other stays as it is."""
    if isinstance(column := _dense(column), list) or not is_vector(column.type):
        return column
    return [None if cell is None else walk.listed(cell) for cell in as_python(column)]


def _dense(column: Raw) -> Raw:
    """The lists of a column of Spark ML's vectors, if none of them is sparse."""
    if isinstance(column, list) or not is_vector((column := arrays.plain(column)).type):
        return column
    parts = dict(zip(column.type.names, column.flatten(), strict=True))
    kinds = arrays.distinct(parts["type"]).values
    return parts["values"] if {1, None}.issuperset(kinds) else column


def single(column: pa.Array) -> Raw:
    """A nested column in which a list of one value is that value. Others become Python objects."""
    found = listed(column)
    while not isinstance(found, list) and pa.types.is_nested(found.type):
        if not is_list(found.type) or (_spans(found)[0] != ~arrays.nulls(found)).any():
            return as_python(found)
        found = item(found, 0)
    return found


def take(column: Raw, rows: Ints, missing: Mask | None = None) -> Raw:
    """The values at `rows`, and a null where `missing` is set."""
    if isinstance(column, list):
        if missing is not None:
            column, rows = [*column, None], np.where(missing, len(column), rows)
        return list(map(column.__getitem__, rows.tolist()))
    valid = None if missing is None else pa.py_buffer(np.packbits(~missing, bitorder="little"))
    data = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    return arrays.plain(column).take(pa.Array.from_buffers(pa.int64(), len(rows), [valid, data]))


def _spans(column: pa.Array) -> tuple[Ints, pa.Array]:
    """The length of each list, 0 for a null, and all their members."""
    import pyarrow.compute as pc

    lengths = arrays.to_numpy(pc.list_value_length(column)).astype(np.int64)
    return np.where(arrays.nulls(column), 0, lengths), column.flatten()
