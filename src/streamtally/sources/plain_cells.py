"""Cuts the wanted columns out of delimited text that has no quotes, faster than a parser can."""

from __future__ import annotations

import codecs
from collections.abc import Collection, Mapping

import pyarrow as pa

from streamtally._core import native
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
    edges = native.split_cells(data, lines, ord(separator), width, list(places.values()))
    if edges is None:
        return None
    cells = {name: arrays.from_spans(data, own) for name, own in zip(places, edges, strict=True)}
    return {name: arrays.encoded(own) if name in coded else own for name, own in cells.items()}
