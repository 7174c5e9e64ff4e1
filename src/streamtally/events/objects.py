"""Python objects as the plain values that a JSON file would hold."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamtally._errors import show
from streamtally.events import values
from streamtally.tallies.columns import as_array, is_column, is_from, plain_scalar, without_bfloat16

PLAIN = {type(None), bool, int, float, str, bytes}


@dataclass(frozen=True, slots=True)
class Unusable:
    """Stands for a list, or for any other object that is not one label, number or time."""

    shown: str
    mend: str | None = None


def plain(value: Any, with_offset: bool = False) -> Any:
    """The value as a JSON file would hold it, or else an Unusable. It never raises."""
    if type(value) in PLAIN or type(value) is Unusable:
        return value
    try:
        return _as_in_a_file(value, with_offset)
    except Exception:  # The methods of a user's object may raise anything.
        return Unusable(f"of type {type(value).__name__}")


def _as_in_a_file(value: Any, with_offset: bool) -> Any:
    if isinstance(value, enum.Enum):  # Its name would not match the same label read from a log.
        return plain(value.value)
    if isinstance(value, list | tuple) and len(value) == 1:
        return plain(value[0], with_offset)
    if not isinstance(value, np.generic) and math.prod(getattr(value, "shape", [0])) == 1:
        tensor = is_from(value, "torch", "Tensor")
        array = as_array(value.cpu() if tensor else value, "It")
        value = without_bfloat16(array).flat[0]  # as in model.predict([x])
    if isinstance(value, np.float32 | np.float16):
        return float(str(value))  # the decimal that it stands for, which keeps its bin
    if type(value := plain_scalar(value)) in PLAIN:
        return value
    if isinstance(value, datetime | np.datetime64):
        if value != value:  # NaT
            return None
        if isinstance(value, datetime) and value.tzinfo is not None:
            value = value.astimezone(UTC)
            value = value if with_offset else value.replace(tzinfo=None)
    elif is_from(value, "pandas.api.typing", "NAType"):
        return None
    elif is_column(value) or type(value) is dict:
        return Unusable(" ".join(show(value).split()))
    elif type(value).__hash__ is None or _has_no_text(value):
        return Unusable(f"of type {type(value).__name__}")
    return values.spell(value)


def _has_no_text(value: Any) -> bool:
    """Whether it prints as its address in memory, which would make each one a class of its own."""
    kind: Any = type(value)
    return bool(kind.__str__ is object.__str__ and kind.__repr__ is object.__repr__)
