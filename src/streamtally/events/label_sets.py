"""Sets of labels, for `multilabel`.

A set travels as one text, such as {"a":true,"b":false}, so a batch or a join holds it as it would
any label. A label that is false was named, and so counts in the Hamming loss.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamtally._core import Ints, Label
from streamtally.events import arrays, columns, containers, values
from streamtally.events.arrays import Raw
from streamtally.events.limits import MAX_SET_LABELS
from streamtally.events.objects import plain
from streamtally.events.values import Fault
from streamtally.tallies.coded import Coded

Meaning = Callable[[Any], Label | Fault]
FP, FN, TP = 1, 2, 3  # A label's outcome is 2 if it is true, plus 1 if it is predicted.
_FORM = (
    "Write a set as a list of labels, or as a;b. A row of zeros and ones needs `classes`, and "
    "with those no other label can be used."
)
_NULL = "Write the empty set as [], not as a null."
MENDS = {"bad_true": _FORM, "bad_pred": _FORM, "missing_true": _NULL, "missing_pred": _NULL}

_decode = msgspec.json.Decoder(dict[str, bool]).decode


def read(column: Raw, label: Meaning, classes: Sequence[Label]) -> tuple[Coded, columns.Faults]:
    """The text of each row's set. `label` tells what one label means."""
    if isinstance(column, list) or not arrays.is_text(column.type):
        # Its repr tells [1] from [True], and spares reading a set that comes again.
        cells, known = containers.cells(column), {}
        for cell in cells:
            if (key := repr(cell)) not in known:
                known[key] = of(cell, label, classes)
        return columns.coded([known[repr(cell)] for cell in cells], lambda text: text)
    return columns.coded(column, lambda cell: of(cell, label, classes))


def of(cell: Any, label: Meaning, classes: Sequence[Label] = ()) -> str | Fault:
    """The one text of the set in a cell. An empty text is the empty set, and a null is missing."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return Fault.MISSING
    found = containers.read(cell)
    if isinstance(found, str):
        if found and label(found) is Fault.MISSING:
            return Fault.MISSING
        flags: Any = [(item, True) for item in found.split(";") if item.strip()]
    else:
        flags = found if isinstance(found, Fault) else _flags(found, classes)
    if isinstance(flags, Fault):
        return flags
    members = dict.fromkeys(map(str, classes), False)
    for given, flag in flags:
        item = plain(given) if type(given) is not list else given
        is_score = isinstance(item, float) and not item.is_integer()
        own = (
            Fault.BAD
            if is_score or not isinstance(item, str | bytes | int | float)
            else label(item)
        )
        if (
            isinstance(own, Fault)
            or plain(flag) not in (0, 1)
            or (classes and str(own) not in members)
        ):
            return Fault.BAD
        members[str(own)] = members.get(str(own), False) or bool(flag)
    if len(members) > MAX_SET_LABELS:
        return Fault.TOO_LARGE
    return msgspec.json.encode(members, order="sorted").decode()


def _flags(found: containers.Container, classes: Sequence[Label]) -> list[Any] | Fault:
    """Pairs of a label and whether it is in the set."""
    if isinstance(found, dict):  # A struct has nulls for absent keys.
        return [(label, flag) for label, flag in found.items() if flag is not None]
    if found and all(isinstance(item, Real | np.bool_) and item in (0, 1) for item in found):
        # Three or more zeros and ones cannot be a list of labels, nor can booleans.
        if len(found) == len(classes) or len(found) > 2 or isinstance(found[0], bool | np.bool_):
            names = classes or range(len(found))
            return list(zip(names, found, strict=True)) if len(names) == len(found) else Fault.BAD
        if len(set(found)) < len(found):
            return Fault.BAD
    return [(item, True) for item in found]


@lru_cache(maxsize=1 << 14)
def _label(name: str) -> Any:
    return values.label(name, keep_na=True)


def has_text(used: set[Any]) -> bool:
    """Whether any of the `used` sets has a label that is no integer."""
    return any(isinstance(_label(name), str) for text in used for name in _decode(text))


def as_dicts(column: Coded, text: bool) -> list[dict[Any, bool]]:
    """Each row as MultiLabel takes it.

    Unless `text`, labels are ints, and any others are dropped.
    """
    sets: list[dict[Any, bool]] = list(map(_decode, column.values))
    if not text:
        sets = [{_label(n): on for n, on in own.items() if _label(n) != n} for own in sets]
    return [sets[code] for code in column.codes.tolist()]


class Outcomes(NamedTuple):
    """An entry for each label that an event names, in the order of the events."""

    rows: Ints
    labels: Ints  # places in `names`
    outcomes: Ints
    names: list[str]


def outcomes(y_true: Coded, y_pred: Coded) -> Outcomes:
    names: dict[str, int] = {}
    places, bits = [], []
    for side, bit in (y_true, FN), (y_pred, FP):
        sets = list(map(_decode, side.values))
        codes = np.array([names.setdefault(n, len(names)) for own in sets for n in own], np.int64)
        on = np.array([flag for own in sets for flag in own.values()], np.int64)
        sizes = np.array(list(map(len, sets)), np.int64)
        lengths = sizes[side.codes]
        rows = np.repeat(np.arange(len(side)), lengths)
        at = np.arange(len(rows)) + (sizes.cumsum()[side.codes] - lengths.cumsum())[rows]
        places.append(rows << 32 | codes[at])
        bits.append(on[at] * bit)
    pairs, index = np.unique(np.concatenate(places), return_inverse=True)
    summed = np.bincount(index, np.concatenate(bits), len(pairs)).astype(np.int64)
    return Outcomes(pairs >> 32, pairs & 0xFFFFFFFF, summed, list(names))
