"""Cuts the wanted columns out of delimited text that has no quotes, faster than a parser can."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamtally.events import arrays


def columns(
    data: bytes,
    lines: int,
    separator: str,
    width: int,
    places: Mapping[str, int],
    coded: Collection[str | None],
) -> dict[str, pa.Array] | None:
    """Just what Arrow's parser gives, or None unless each of the `lines` has `width` plain cells.

    The columns at `places` are binary, and those in `coded` are dictionaries of it.
    """
    if not lines or b'"' in data or b"\r" in data or data.startswith(codecs.BOM_UTF8):
        return None
    text = np.frombuffer(data, np.uint8)
    marks = text == ord(separator)
    marks |= text == ord("\n")
    found = np.flatnonzero(marks)
    if len(found) != lines * width:
        return None
    ends = found.reshape(lines, width)
    if (text[ends[:, -1]] != ord("\n")).any():
        return None
    result = {}
    for name, place in places.items():
        starts = ends[:, place - 1] + 1 if place else np.concatenate([[0], ends[:-1, -1] + 1])
        result[name] = _cells(text, starts, ends[:, place], name in coded)
    return result


def _cells(
    text: NDArray[np.uint8], starts: NDArray[Any], ends: NDArray[Any], coded: bool
) -> pa.Array:
    if coded and (ends - starts == 1).all():  # as labels often are
        encoded = arrays.from_numpy(text[starts]).dictionary_encode()
        letters = arrays.to_numpy(encoded.dictionary)
        values = arrays.from_offsets(letters, np.arange(len(letters) + 1, dtype=np.int32))
        return pa.DictionaryArray.from_arrays(encoded.indices, values, safe=False)
    edges = np.empty(2 * len(starts), np.int32)
    edges[::2], edges[1::2] = starts, ends
    cells = arrays.from_spans(text, edges)
    return cells.dictionary_encode() if coded else cells
