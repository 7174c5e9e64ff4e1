"""Input with a row for each event and a column for each label."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally.tallies.columns import as_array, as_column, is_from


def column_names(values: Any) -> list[Any] | None:
    """The names of a dataframe's columns; None for anything else."""
    if is_from(values, "pyarrow", "Table", "RecordBatch"):
        return list(values.column_names)
    if is_from(values, "pandas", "DataFrame") or is_from(values, "polars", "DataFrame"):
        return list(values.columns)
    return list(values.dtype.names or ()) or None if isinstance(values, np.ndarray) else None


def as_table(values: Any, name: str) -> Any:
    """A two-dimensional array (sparse, if it came so), or else a list with an item for each row."""
    if is_from(values, "scipy.sparse", "sparray", "spmatrix"):
        return values.tocsr()
    if is_from(values, "pyarrow", "Table", "RecordBatch"):
        return np.column_stack([column.to_numpy(zero_copy_only=False) for column in values.columns])
    if len(getattr(values, "shape", ())) == 2:
        return as_array(values, name)
    column = as_column(values, name)
    if isinstance(column, np.ndarray):
        return column.tolist()
    return column.to_pylist() if hasattr(column, "to_pylist") else column


def dense(table: Any) -> NDArray[Any]:
    return np.asarray(table.toarray() if hasattr(table, "toarray") else table)
