"""Columns from lists, NumPy, pandas, Polars, Arrow and tensors, brought to three forms.

A column is a list, a NumPy array or an Arrow array; or it comes already coded. None of these
libraries is imported here: a value of theirs shows that the caller has done so.
"""

from __future__ import annotations

import numbers
import sys
from collections.abc import Iterable, Mapping, Set
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import native, packed
from streamtally._errors import InputError, show
from streamtally.tallies.coded import Coded
from streamtally.windows.times import as_float

# NumPy has no bfloat16. Such values are held as float32, with a mark that slices keep.
_BFLOAT16 = np.dtype(np.float32, metadata={"bfloat16": True})


def is_bfloat16(array: NDArray[Any]) -> bool:
    return "bfloat16" in (array.dtype.metadata or ())


def round_to_bfloat16(numbers: NDArray[Any]) -> NDArray[np.float32]:
    """It is the upper half of a float32, and a tie rounds to even."""
    bits = numbers.astype(np.float32).view(np.uint32)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).view(np.float32)


def without_bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    """Each bfloat16 as the shortest decimal that stands for it, so that 0.7 reaches 0.7."""
    if not is_bfloat16(array):
        return array
    distinct, places = np.unique(array.ravel(), return_inverse=True)
    decimals = distinct.astype(np.float64)
    for digits in (3, 2, 1):
        short = np.array([float(f"{value:.{digits}g}") for value in distinct.tolist()])
        decimals = np.where(round_to_bfloat16(short) == distinct, short, decimals)
    return decimals[places].reshape(array.shape)


def is_from(value: object, module: str, *names: str) -> bool:
    """`isinstance` for the named classes of a module, without importing that module."""
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, n, ()) for n in names))


def is_column(value: object) -> bool:
    if isinstance(value, str | bytes) or getattr(value, "ndim", 1) == 0:
        return False
    return isinstance(value, Iterable | Coded) or hasattr(value, "__array__")


def as_column(values: Any, name: str) -> Any:
    """`values` in a form that can be sliced without a copy."""
    if type(values) is list or isinstance(values, Coded):
        return values
    if not is_column(values) or isinstance(values, Mapping | Set):
        raise InputError(
            f"{name} must be a column, not {show(values)}. "
            "Give a list or an array, or use update() for one event."
        )
    if is_from(values, "pandas", "Series", "Index", "Categorical") or is_from(
        values, "pandas.api.extensions", "ExtensionArray"
    ):
        values = _from_pandas(values)
    elif is_from(values, "polars", "Series"):
        beyond_arrow = values.dtype.is_object() or str(values.dtype) in ("Int128", "UInt128")
        values = values.to_list() if beyond_arrow else values.to_arrow()
    if is_from(values, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow(values)
    if isinstance(values, Coded):
        return values
    if not hasattr(values, "__array__"):
        return list(values)
    array = as_array(values, name)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise InputError(
            f"{name} has the shape {array.shape}, and must be one column. Take its argmax for "
            "labels, or use ClassScores for a score per class, or MultiLabel for indicators."
        )
    return array


def as_array(values: Any, name: str) -> NDArray[Any]:
    if is_from(values, "torch", "Tensor"):
        if values.device.type != "cpu":
            raise InputError(f"{name} is a tensor on {values.device}. Pass {name}.cpu().")
        values = values.detach()
        if str(values.dtype) == "torch.bfloat16":  # which NumPy lacks
            return np.asarray(values.float().numpy().view(_BFLOAT16))
    if is_from(values, "numpy.ma", "MaskedArray") and np.ma.is_masked(values):
        return np.where(values.mask, np.array(None), values.data.astype(object))
    return np.asarray(values)


def _from_pandas(values: Any) -> Any:
    if isinstance(values.dtype, np.dtype):
        return values.to_numpy()
    array = getattr(values, "array", values)
    if hasattr(array, "categories"):
        return Coded(array.codes, array.categories.tolist())
    if getattr(array, "tz", None) is not None:
        return np.asarray(array.tz_convert(None))
    # Arrow would hold a period as its ordinal, which would pass for a label or for seconds.
    if hasattr(array, "__arrow_array__") and not is_from(array, "pandas.arrays", "PeriodArray"):
        return array.__arrow_array__()
    return np.asarray(array, dtype=object)


def _from_arrow(array: Any) -> Any:
    types = sys.modules["pyarrow"].types
    if getattr(array, "num_chunks", 0) == 1:
        array = array.chunk(0)
    plain = types.is_integer(array.type) or types.is_floating(array.type)
    if plain and not array.null_count and not hasattr(array, "chunks"):
        return array.to_numpy()
    return array


def whole_arrow(array: Any) -> Any:
    """An Arrow array in one piece, whether or not it was chunked."""
    if not hasattr(array, "chunks"):
        return array
    if array.num_chunks == 1:
        return array.chunk(0)
    arrow = sys.modules["pyarrow"]
    # Arrow cannot join dictionaries that hold a null, and garbles those of half floats.
    if arrow.types.is_dictionary(array.type) and (
        arrow.types.is_float16(array.type.value_type)
        or any(chunk.dictionary.null_count for chunk in array.chunks)
    ):
        return arrow.array(array.to_pylist(), array.type.value_type)
    return array.combine_chunks()


def factorize(column: Any) -> Coded:
    """A column as contiguous int32 codes and plain Python values."""
    if isinstance(column, Coded):
        return Coded(packed(column.codes, np.int32), column.values)
    if isinstance(column, list):
        return Coded(*native.factorize_objects(column))
    if not isinstance(column, np.ndarray):
        return _factorize_arrow(whole_arrow(column))
    size = column.itemsize
    if column.dtype.kind in "biuf" and size <= 8:
        codes, firsts = native.factorize_bits(packed(column).view(f"u{size}"))
    elif column.dtype.kind == "U" and size:
        data = np.ascontiguousarray(column).view(np.uint8)
        codes, firsts = native.factorize_bytes(data, np.arange(len(column) + 1) * size)
    else:
        # `tolist` would turn times into integers.
        return factorize(list(column) if column.dtype.kind in "mM" else column.tolist())
    return Coded(codes, column[firsts].tolist())


def _factorize_arrow(array: Any) -> Coded:
    arrow = sys.modules["pyarrow"]
    types = arrow.types
    if types.is_dictionary(array.type):
        indices = array.indices
        if indices.null_count:
            indices = indices.cast(arrow.int32()).fill_null(-1)
        return factorize(Coded(indices.to_numpy(), array.dictionary.to_pylist()))
    if str(array.type) == "string_view":
        array = array.cast(arrow.large_string())
    text = types.is_string(array.type) or types.is_large_string(array.type)
    number = types.is_integer(array.type) or types.is_floating(array.type)
    if not (text or number or types.is_boolean(array.type)) or len(array) == 0:
        return factorize(array.to_pylist())
    if array.null_count:
        return _factorize_arrow(array.dictionary_encode())
    if not text:
        return factorize(array.to_numpy(zero_copy_only=False))
    _, offsets, data = array.buffers()
    ends = np.frombuffer(offsets, np.int32 if types.is_string(array.type) else np.int64)
    ends = packed(ends[array.offset : array.offset + len(array) + 1])
    codes, firsts = native.factorize_bytes(np.frombuffer(data or b"", np.uint8), ends)
    chosen = arrow.Array.from_buffers(arrow.int32(), len(firsts), [None, arrow.py_buffer(firsts)])
    return Coded(codes, array.take(chosen).to_pylist())


def to_numpy(column: Any) -> NDArray[Any]:
    """A column of numbers or times as an array; of objects, if they are of no one plain type."""
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, Coded):
        return to_numpy(np.array([*column.values, None], dtype=object)[column.codes].tolist())
    if not isinstance(column, list):
        try:
            return np.asarray(whole_arrow(column).to_numpy(zero_copy_only=False))
        except (ValueError, NotImplementedError):  # a type that Arrow cannot hand to NumPy
            return to_numpy(column.to_pylist())
    if column and isinstance(column[0], numbers.Real | np.generic):
        try:
            array = np.asarray(column)
            if array.dtype.kind in "biufM":
                return array
        except (TypeError, ValueError, OverflowError):
            pass
    return np.fromiter(column, object, len(column))


def to_scores(column: Any) -> NDArray[Any]:
    """As `to_numpy`, but a float32 among other numbers stays float32, which decides its bin."""
    if isinstance(column, list):
        kinds = set(map(type, column))
        if len(kinds) > 1 and not kinds <= {float, int, np.float64}:
            return np.fromiter(column, object, len(column))
    return to_numpy(column)


def plain_scalar(value: Any) -> Any:
    """The Python value in a NumPy, Arrow or tensor scalar; any other value as it is."""
    if is_from(value, "pyarrow", "Scalar"):
        return value.as_py()
    timelike = getattr(getattr(value, "dtype", None), "kind", "") in ("m", "M")
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        return value[()] if timelike else value.item()
    return value


def to_floats(column: Any) -> NDArray[Any]:
    """A column as floats of its own precision, with NaN for whatever is not a number."""
    array = to_numpy(column)
    if array.dtype.kind == "f":
        return array
    if array.dtype.kind in "biu":
        return array.astype(np.float64)
    return np.fromiter(map(_float_or_nan, array), np.float64, len(array))


def _float_or_nan(value: Any) -> float:
    value = plain_scalar(value)
    number = isinstance(value, numbers.Real | Decimal) and not isinstance(value, np.timedelta64)
    return as_float(value) if number else np.nan
