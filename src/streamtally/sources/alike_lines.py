"""Reads JSON lines that differ only in their values, as one program's do, without an object each.

The real decoder reads the first line, and shows where in it each wanted value stands.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamtally._core import native
from streamtally.events import arrays
from streamtally.events.arrays import Raw
from streamtally.sources.text import is_ascii

FEWEST_LINES = 100  # Fewer are decoded sooner than their pattern is found.
_LONGEST_LINE = 1 << 16
_KEY_OR_VALUE = re.compile(rb'"(?:[^"\\]|\\.)*+"(\s*:)?|[^\s,:\[\]{}"]+')
_VALUES = msgspec.json.Decoder(list[bool | int | float | str | None])


def columns(
    text: bytes, lines: int, decode: Callable[[bytes], Mapping[str, list[Any]]]
) -> dict[str, Raw] | None:
    """The columns of these lines, or None unless all are good and alike.

    `decode` gives those of one line, in which each must hold a plain value, or raises ValueError.
    """
    first = text[: text.find(b"\n", 0, _LONGEST_LINE) + 1]
    if lines < FEWEST_LINES or not first:
        return None
    try:
        decode(first)
        pieces = _pieces(first)
        numbered = b"".join(b'%b"%d"' % (piece, i) for i, piece in enumerate(pieces[:-1]))
        places = {name: place for name, (place,) in decode(numbered + pieces[-1]).items()}
        wanted = [place for place in dict.fromkeys(places.values()) if place is not None]
        found = native.split_lines(text, lines, pieces, list(map(int, wanted)))
        if found is None:
            return None
        if not is_ascii(text):
            text.decode()  # only to check it
        read = {place: _column(text, *own) for place, *own in zip(wanted, *found, strict=True)}
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
    return {name: [None] * lines if at is None else read[at] for name, at in places.items()}


def _pieces(line: bytes) -> list[bytes]:
    """What stands before, between and after the values."""
    spans = (token.span() for token in _KEY_OR_VALUE.finditer(line) if token[1] is None)
    edges = [0, *(edge for span in spans for edge in span), len(line)]
    return [line[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def _column(text: bytes, kinds: int, edges: NDArray[np.int32], numbers: NDArray[np.float64]) -> Raw:
    if kinds == native.KIND_WHOLE:
        return arrays.from_numpy(numbers.astype(np.int64))
    if kinds == native.KIND_FRACTION:
        return arrays.from_numpy(numbers.copy())
    if kinds == native.KIND_TEXT:
        edges[::2] += 1
        edges[1::2] -= 1
        return arrays.from_spans(text, edges).view(pa.string())
    edges[1::2] += 1  # room for a comma
    data, ends = arrays.text_buffers(arrays.from_spans(text, edges))
    data = data.copy()
    data[ends[1:] - 1] = ord(",")
    return _VALUES.decode(b"[%b]" % data[:-1].tobytes())
