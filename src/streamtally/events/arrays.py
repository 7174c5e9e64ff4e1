"""Moves data between Arrow, NumPy and Python.

These go through buffers because `pa.array`, `pa.scalar` and `to_numpy` all import pandas where
it is installed, which takes longer than reading a million rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, count
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamtally._core import native, packed
from streamtally.tallies.coded import Coded

# A column as a reader found it: Arrow from CSV and Parquet, Python values from JSON and Excel.
Raw: TypeAlias = pa.Array | list[Any]
Mask = NDArray[np.bool_]
_FIRST_ROWS = 2048
_SHORT_TEXT = pa.binary(), pa.string()  # with offsets of 32 bits


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """The values of a boolean, integer or float array. Those under a null are arbitrary."""
    kind = array.type
    if pa.types.is_boolean(kind):
        return _bits(array, 1)
    letter = "f" if pa.types.is_floating(kind) else "i" if pa.types.is_signed_integer(kind) else "u"
    dtype = np.dtype(f"{letter}{kind.bit_width // 8}")
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def nulls(array: pa.Array) -> Mask:
    if array.null_count in (0, len(array)):
        return np.full(len(array), bool(array.null_count))
    return ~_bits(array, 0)


def _bits(array: pa.Array, buffer: int) -> Mask:
    if not len(array):
        return np.empty(0, np.bool_)
    bits = np.unpackbits(np.frombuffer(array.buffers()[buffer], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(np.bool_)


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """An Arrow array of these integers or floats."""
    data = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, data])


def in_64_bits(scores: NDArray[Any]) -> NDArray[Any]:
    """A float32 becomes the decimal that it stands for, so that 0.7 stays in the bin of 0.7."""
    if scores.dtype == np.float64:
        return scores
    decimals = from_numpy(scores.ravel()).cast("string").cast("float64")
    return to_numpy(decimals).reshape(scores.shape)


def from_strings(values: Sequence[str]) -> pa.Array:
    joined = "".join(values)
    data = joined.encode(errors="replace")
    parts = values if len(data) == len(joined) else [v.encode(errors="replace") for v in values]
    offsets = np.zeros(len(values) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, parts), np.int32, len(parts)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), len(values), buffers)


def from_offsets(data: Any, offsets: NDArray[np.int32]) -> pa.Array:
    """Binary values, each from one offset in the bytes to the next."""
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def from_spans(data: Any, edges: NDArray[np.int32]) -> pa.Array:
    """Binary values, copied from the bytes. `edges` has the start and the end of each, in order."""
    return from_offsets(*native.join_spans(data, edges))


def text_buffers(array: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The bytes of a text array's rows, and where in them each row starts and the last ends."""
    kind = np.dtype("i8" if array.type in (pa.large_binary(), pa.large_string()) else "i4")
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, kind, len(array) + 1, array.offset * kind.itemsize).astype("i8")
    return np.frombuffer(data or b"", np.uint8)[ends[0] : ends[-1]], ends - ends[0]


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.string(), pa.large_binary(), pa.large_string())


def plain(array: pa.Array) -> pa.Array:
    """The same values in the simplest type that holds them. A dictionary is left as it is."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name == "arrow.uuid":
        return from_strings(["" if value is None else str(value) for value in array.to_pylist()])
    if isinstance(kind, pa.BaseExtensionType):
        return plain(array.storage)
    if pa.types.is_float16(kind):
        return array.cast(pa.float32())
    if pa.types.is_decimal(kind) and kind.bit_width < 128:  # Few functions take these.
        return array.cast(pa.decimal128(kind.precision, kind.scale))
    if kind in (pa.string_view(), pa.binary_view()):
        return array.cast(pa.binary())
    if pa.types.is_null(kind):
        return pa.nulls(len(array), pa.binary())
    return array


def decoded(array: pa.Array) -> pa.Array:
    """As `plain`, but a dictionary array is decoded too."""
    return plain(array.dictionary_decode() if pa.types.is_dictionary(array.type) else array)


def encoded(array: pa.Array) -> pa.Array:
    """The array as a dictionary, whose values are in order of first appearance."""
    if not _is_simple(array):
        return array.dictionary_encode()
    if is_text(array.type):
        text, ends = _short_text_buffers(array)
        if ends[-1] - ends[0] == len(array) and (ends[1:] > ends[:-1]).all():  # as labels often are
            codes, firsts = native.factorize_bits(text[ends[0] : ends[-1]])
        else:
            codes, firsts = native.factorize_bytes(text, ends)
    else:
        numbers = packed(to_numpy(array))
        codes, firsts = native.factorize_bits(numbers.view(f"u{numbers.itemsize}"))
    return pa.DictionaryArray.from_arrays(from_numpy(codes), take(array, firsts), safe=False)


def take(array: pa.Array, rows: NDArray[Any]) -> pa.Array:
    """These rows of the array."""
    if not _is_simple(array):
        return array.take(from_numpy(rows))
    if not is_text(array.type):
        return from_numpy(to_numpy(array)[rows])
    text, ends = _short_text_buffers(array)
    return from_spans(text, np.column_stack([ends[rows], ends[1:][rows]]).ravel()).view(array.type)


def _is_simple(array: pa.Array) -> bool:
    """Whether it is numbers or text that the core can handle, without `pyarrow.compute`.

    That module takes as long to load as a million rows take to read.
    """
    kind = array.type
    known = pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind in _SHORT_TEXT
    return known and len(array) > 0 and not array.null_count


def _short_text_buffers(array: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int32]]:
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset)
    return np.frombuffer(data or b"", np.uint8), packed(ends)


def distinct(column: Raw, as_labels: bool = False) -> Coded:
    """The column as codes into Python values, among which a null is None.

    `as_labels` allows True, 1 and 1.0 to share a code, which is faster.
    """
    if isinstance(column, list):
        return _distinct_objects(column, as_labels)
    column = plain(column)
    if not pa.types.is_dictionary(column.type):
        small = pa.types.is_integer(column.type) and len(column) and not column.null_count
        if small:
            numbers = to_numpy(column)
            if (top := numbers.view(f"u{numbers.itemsize}").max()) < 128:  # so none is negative
                return Coded(numbers, range(int(top) + 1))
        column = encoded(column)
    codes, values = to_numpy(column.indices), _to_python(plain(column.dictionary))
    if column.null_count:
        codes = np.where(nulls(column.indices), len(values), codes.astype(np.int32))
        values.append(None)
    return Coded(codes, values)


def _to_python(array: pa.Array) -> list[Any]:
    if pa.types.is_float32(array.type):
        # By its shortest spelling, so that 0.1 is the 0.1 of a CSV.
        values = zip(to_numpy(array), nulls(array), strict=True)
        return [None if null else float(x if x.is_integer() else str(x)) for x, null in values]
    if pa.types.is_timestamp(array.type):
        ticks = to_numpy(array.view(pa.int64())).view(f"M8[{array.type.unit}]")
        return [None if null else x for x, null in zip(ticks, nulls(array), strict=True)]
    if pa.types.is_temporal(array.type):
        array = array.cast(pa.string())
    if array.type == pa.string():
        array = array.view(pa.binary())  # Parquet does not check that its text is UTF-8.
    return list(array.to_pylist())


def _distinct_objects(column: list[Any], as_labels: bool) -> Coded:
    if as_labels:
        with suppress(TypeError, ValueError):  # Unless all are booleans or ints from 0 to 255.
            small = np.frombuffer(bytearray(column), np.uint8)
            return Coded(small, range(int(small.max(initial=0)) + 1))
    index: defaultdict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(index.__getitem__, column), np.int32, len(column))
    # True, 1 and 1.0 are one key of a dict, yet they are not one group or id.
    has_numbers = not as_labels and any(isinstance(value, (int, float)) for value in index)
    if has_numbers and len(set(map(type, column)) & {bool, int, float}) > 1:
        index = defaultdict(count().__next__)
        keys = zip(map(type, column), column, strict=True)
        codes = np.fromiter(map(index.__getitem__, keys), np.int32, len(column))
        return Coded(codes, [value for _, value in index])
    return Coded(codes, list(index))


def compact(column: Coded) -> Coded:
    """The same column without the values that no row uses."""
    used = np.zeros(len(column.values), np.bool_)
    used[column.codes[:_FIRST_ROWS]] = True  # These often show that all are in use.
    if len(column) > _FIRST_ROWS and not used.all():
        used[column.codes] = True
    if used.all():
        return column
    renumbered = np.cumsum(used, dtype=np.int32) - 1
    return Coded(renumbered[column.codes], list(compress(column.values, used.tolist())))
