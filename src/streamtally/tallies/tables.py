"""Input with a row for each event and a column for each label."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._errors import InputError
from streamtally.tallies.coded import Coded
from streamtally.tallies.columns import as_array, as_column, is_from, to_numpy, whole_arrow


def column_names(values: Any) -> list[Any] | None:
    """The names of a dataframe's columns; None for anything else."""
    if is_from(values, "pyarrow", "Table", "RecordBatch"):
        return list(values.column_names)
    if is_from(values, "pandas", "DataFrame") or is_from(values, "polars", "DataFrame"):
        return list(values.columns)
    return list(values.dtype.names or ()) or None if isinstance(values, np.ndarray) else None


def unwrapped(values: Any) -> Any:
    """Turns `[table]` into `table` if it has one row, as `predict_proba` gives for one event."""
    alone = type(values) is list and len(values) == 1
    shape: Any = getattr(values[0], "shape", ()) if alone else ()
    return values[0] if len(shape) == 2 and shape[0] == 1 else values


def as_table(values: Any, name: str) -> Any:
    """A two-dimensional array (sparse, if it came so), or else a list with an item for each row."""
    if is_sparse(values) and values.ndim == 2:
        return values.tocsr()
    if columns := _unlike_columns(values):
        return _stacked([to_numpy(as_column(column, name)) for column in columns])
    if len(getattr(values, "shape", ())) == 2:
        return as_array(values, name)
    column = as_column(values, name)
    if isinstance(column, Coded):
        raise InputError(
            f"{name} is a categorical column, with one value a row. Give a table with a column "
            "for each label, or count single labels with Confusion."
        )
    if isinstance(column, np.ndarray):
        return column.tolist()
    return _arrow_rows(whole_arrow(column)) if hasattr(column, "to_pylist") else column


def _unlike_columns(values: Any) -> list[Any]:
    """A table's columns, if converting it to NumPy whole could change their types; else []."""
    if is_from(values, "pyarrow", "Table", "RecordBatch"):
        return list(values.columns)
    if is_from(values, "polars", "DataFrame") and len(set(values.dtypes)) > 1:
        return list(values.get_columns())
    if is_from(values, "pandas", "DataFrame"):
        kinds = set(values.dtypes)
        if len(kinds) > 1 or not all(isinstance(kind, np.dtype) for kind in kinds):
            return [column for _, column in values.items()]
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return [values[name] for name in values.dtype.names or ()]
    return []


def _stacked(columns: list[NDArray[Any]]) -> NDArray[Any]:
    kinds = {column.dtype for column in columns}
    if len(kinds) > 1 and not all(kind.kind in "biu" or kind == np.float64 for kind in kinds):
        columns = [np.fromiter(column, object, len(column)) for column in columns]
    return np.column_stack(columns)


def _arrow_rows(array: Any) -> Any:
    """The rows of an Arrow array of lists or structs. Unlike `to_pylist`, keeps float32."""
    types = sys.modules["pyarrow"].types
    inner = [array.type.field(i).type for i in range(array.type.num_fields)]
    if len(array) and not array.null_count and inner and all(map(types.is_floating, inner)):
        if types.is_struct(array.type):
            rows = zip(*map(to_numpy, array.flatten()), strict=True)
            names = [field.name for field in array.type]
            return [dict(zip(names, row, strict=True)) for row in rows]
        if hasattr(array, "value_lengths") and len(array.value_lengths().unique()) == 1:
            return to_numpy(array.flatten()).reshape(len(array), len(array[0]))
    return array.to_pylist()


def is_sparse(values: Any) -> bool:
    return is_from(values, "scipy.sparse", "sparray", "spmatrix")


def dense(table: Any) -> NDArray[Any]:
    return np.asarray(table.toarray() if hasattr(table, "toarray") else table)
