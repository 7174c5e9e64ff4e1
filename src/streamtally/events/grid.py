"""The fixed grid on which numbers are counted for `explain`: two significant digits."""

from __future__ import annotations

import math
import re
from typing import Any

import numpy as np

from streamtally._core import Floats, Ints, native
from streamtally.events import arrays, columns, values
from streamtally.events.arrays import Raw
from streamtally.events.values import Fault
from streamtally.tallies.coded import Coded

_FRACTION = re.compile(r"[+-]?(\d+\.\d*|\.\d+|\d+(?=e))(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_SLACK = 1e-6  # so that 0.7 is not taken for 0.69 because it came as a float32


def floor(numbers: Floats) -> Floats:
    """The point of the grid at or below each number."""
    size = abs(numbers).clip(1e-20, 1e20)
    power = np.floor(np.log10(size * (1 + _SLACK))) - 1
    up, down = 10.0 ** np.maximum(-power, 0), 10.0 ** np.maximum(power, 0)
    digits = np.floor(np.sign(numbers) * size * up / down + 100 * _SLACK)
    points: Floats = digits * down / up + 0.0
    return points


def read(column: Raw, exact: bool) -> Coded:
    """A column's values as groups have them. No value costs its row: one too long is missing.

    Unless they must be `exact`, fractions go straight to the grid, which is much quicker.
    """
    first = arrays.distinct(
        column[:20] if isinstance(column, list) else arrays.decoded(column[:20])
    )
    if not exact and any(type(as_number(_value(value))) is float for value in first.values):
        numbers, faults = columns.numbers(column)
        if faults is None or faults.max() <= Fault.MISSING.value:
            missing = np.zeros(len(numbers), bool) if faults is None else faults > 0
            points = np.where(missing, np.nan, floor(np.where(missing, 0, numbers).astype(float)))
            codes, firsts = native.factorize_bits(points.view(np.uint64))
            on_grid = Coded(codes, [x if x == x else None for x in points[firsts].tolist()])
            return _with_words(on_grid, column, missing.nonzero()[0]) if missing.any() else on_grid
    return columns.coded(column, _value)[0]


def _with_words(numbers: Coded, column: Raw, rows: Ints) -> Coded:
    """These rows hold no number. As in a group, a word such as NA stays: it may be a name."""
    if isinstance(column, list):
        words = columns.coded([column[row] for row in rows.tolist()], _value)[0]
    else:
        words = columns.coded(column.take(arrays.from_numpy(rows)), _value)[0]
    codes = numbers.codes.copy()
    codes[rows] = words.codes + len(numbers.values)
    return Coded(codes, [*numbers.values, *words.values])


def _value(raw: object) -> int | str | None:
    value = values.group(raw)
    return None if isinstance(value, Fault) else value


def as_number(value: Any) -> Any:
    """A float for the text of a fraction, and any other value as it is."""
    is_fraction = type(value) is str and _FRACTION.fullmatch(value)
    return float(value) if is_fraction and math.isfinite(float(value)) else value
