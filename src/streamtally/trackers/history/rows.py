"""Cells as bytes: MessagePack under zlib. docs/format.md describes the fields."""

from __future__ import annotations

import zlib
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from streamtally._core import native, packed
from streamtally._errors import FormatError
from streamtally.events import labels
from streamtally.spec import Spec
from streamtally.tallies import bins
from streamtally.trackers.history.cells import Cells

_FEW_NAMES = 100  # up to here, a row keeps labels and keys that it does not use
_MOST_BYTES = 1 << 30
# Most rows are shorter. To compress one takes longer than to count it, and saves only a third.
_WORTH_COMPRESSING = 8192


class Terms(NamedTuple):
    """The settings that give cells their meaning."""

    by: tuple[str, ...]
    scale: str
    positive: str

    @classmethod
    def of(cls, spec: Spec) -> Self:
        return cls(spec.by, spec.scale, str(labels.positive(spec.pos_label)))


class _Row(msgspec.Struct):
    terms: Terms
    labels: list[str]
    keys: list[tuple[int | float | str | None, ...]]
    cell: bytes  # varints: each number less the one before
    events: bytes  # varints
    weights: list[bytes]  # none, or the weights and their squares
    start: bytes = b""  # as `cell`; empty where the row's key in a store gives it


_decoder = msgspec.msgpack.Decoder(_Row)


def encode(cells: Cells, terms: Terms, with_starts: bool = False) -> bytes:
    """Cells that are in order take the least room."""
    if len(cells.labels) + len(cells.keys) > _FEW_NAMES:
        cells = cells.trimmed()
    cell, events = _varints(steps(cells.cell)), _varints(cells.sums[:, 0])
    weights = [planes(column.astype("<f8")) for column in cells.sums.T[1:]]
    start = _varints(steps(cells.start)) if with_starts else b""
    row = _Row(terms, [*cells.labels], [*cells.keys], cell, events, weights, start)
    data = msgspec.msgpack.encode(row)
    return zlib.compress(data, 1 if weights or len(data) >= _WORTH_COMPRESSING else 0)


def _varints(values: Any) -> bytes:
    return native.pack_varints(packed(values, np.int64).view(np.uint64))


def decode(data: bytes, start: int = 0) -> tuple[Cells, Terms]:
    try:
        row = _decoder.decode(inflated(data))
        cell, starts = (native.unpack_varints(own).cumsum() for own in (row.cell, row.start))
        starts = starts if row.start else np.full(len(cell), start)
        columns = [native.unpack_varints(row.events), *(numbers(own, "<f8") for own in row.weights)]
        sums = np.stack(columns, axis=1, dtype=np.float64)
        cells = Cells(starts, cell, sums, row.labels, row.keys)
        if _are_sound(cells, row.terms):
            return cells, row.terms
    except (zlib.error, ValueError, KeyError, msgspec.DecodeError):
        pass
    raise FormatError("A period of the history is damaged. Restore a copy.")


def inflated(data: bytes) -> bytes:
    return zlib.decompressobj().decompress(data, _MOST_BYTES)


def _are_sound(cells: Cells, terms: Terms) -> bool:
    if len(cells.start) != len(cells) or cells.sums.shape not in ((len(cells), 1), (len(cells), 3)):
        return False
    kind, names, edges = cells.kind, len(cells.labels), len(bins.edges(terms.scale))
    # For each kind, the ends of its last two fields.
    truths = np.array([names, 2, 2, names, names, 1, names, 1 << 20])
    others = np.array([names, edges, edges, 2 * edges, 2 * edges, 2, 4, 1 << 22])
    fits = (
        (kind >= 0) & (cells.group <= len(cells.keys))
        & (cells.truth < truths[kind]) & (cells.other < others[kind])
    )  # fmt: skip
    sums_fit = (cells.sums >= 0).all() and np.isfinite(cells.sums).all()
    return bool(fits.all() and sums_fit and all(len(key) == len(terms.by) for key in cells.keys))


def steps(values: Any) -> Any:
    """Each less the one before."""
    differences = values.astype("<i8")
    differences[1:] -= values[:-1]
    return differences


def planes(values: Any) -> bytes:
    """All first bytes, then all second ones, and so on: most such planes are zeros."""
    return bytes(values.view(np.uint8).reshape(-1, 8).T.tobytes())


def numbers(data: bytes, kind: str) -> Any:
    """The values that `planes` was given."""
    return np.frombuffer(data, np.uint8).reshape(8, -1).T.copy().view(kind).ravel()
