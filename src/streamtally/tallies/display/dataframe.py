"""Columns as a pandas DataFrame. pandas is optional, and is imported only here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def from_columns(columns: Mapping[str, Any]) -> Any:
    """A DataFrame of these columns: arrays of figures, and lists of labels or group values."""
    try:
        import pandas
    except ImportError as error:
        raise ImportError(
            "to_frame() needs pandas. Run `pip install pandas`, or use report().to_dict().",
            name="pandas",
        ) from error
    return pandas.DataFrame(
        {
            name: pandas.Series(values, dtype=object) if _needs_objects(values) else values
            for name, values in columns.items()
        }
    )


def _needs_objects(values: Any) -> bool:
    """Whether pandas would make floats of these: of integers beside None, or of an empty list."""
    if not isinstance(values, list):
        return False
    kinds = set(map(type, values))
    return not kinds or (int in kinds and len(kinds) > 1)
