"""Reads JSON Lines, JSON arrays, and indented objects that follow one another."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import numpy as np

from streamtally._errors import InputError
from streamtally.events.batch import Batch
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_RECORD_BYTES
from streamtally.events.paths import ROW
from streamtally.sources import text, threads
from streamtally.sources.json_objects import parse
from streamtally.sources.messages import JsonDecoder
from streamtally.sources.user_decoder import LineDecoder

NOT_BY_LINE = ("array", "objects")  # the layouts in which a record may span lines
# Some records, and whether the text stops in the middle of the last.
_Part = tuple[list[bytes], bool]

_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1
_STRUCTURAL = _STEP != 0
_STRUCTURAL[list(b'",')] = True


def layout(head: bytes) -> str | None:
    """One of "lines", "array" and "objects" if the text starts as JSON does, else None."""
    lines = [line for line in head.lstrip().split(b"\n", 20)[:20] if line.strip()]
    if re.match(rb"\s*\[\s*(?:[\[{\]]|$)", head):
        return "array"
    whole = sum(line.startswith(b"{") and parse(line) is not None for line in lines)
    if re.match(rb'\s*\{\s*["}]', head):
        return "lines" if whole and not re.search(rb'\}\s*\{"', lines[0]) else "objects"
    # A banner, or the tail of a line, may come first.
    return "lines" if whole and whole * 2 >= len(lines) else None


def layout_for(head: bytes, fields: Fields) -> str | None:
    """As `layout`. With `decode` any text is lines, but in a join one side may be a table."""
    own = fields.decode is not None and fields.carries in ("both", "any")
    return layout(head) or ("lines" if own else None)


def read(
    pieces: Iterator[bytes], name: str, fields: Fields, constants: Mapping[str, str]
) -> Iterator[Batch]:
    """The batches of a JSON text, whose layout shows in its first piece."""
    head = next(pieces)
    kind = layout_for(head, fields)
    pieces = chain([head], pieces)
    if kind == "lines":
        yield from _lines(text.blocks(pieces, name), name, fields, constants)
        return
    decoder, position = None, 1
    for records, unfinished in _values(pieces, name, kind == "array"):
        decoder = decoder or decoder_for(records, name, fields, constants)
        rows = range(position, position + len(records))
        yield decoder.decode(records, rows, f"{name}, record", unfinished=unfinished)
        position += len(records)


def _lines(
    blocks: Iterator[bytes], name: str, fields: Fields, constants: Mapping[str, str]
) -> Iterator[Batch]:
    """Blocks of alike lines are read on threads. Others may change the decoder, so go in order."""
    first, place = next(blocks), f"{name}, line"
    decoder = decoder_for(first.rstrip().split(b"\n"), name, fields, constants)
    batch, done = decoder.decode_lines(first, 1, place)
    yield batch
    if isinstance(decoder, LineDecoder) or ROW in fields.wanted():
        for block in blocks:
            batch, lines = decoder.decode_lines(block, done + 1, place)
            done += lines
            yield batch
        return

    def parse(block: bytes, line: int, lines: int) -> tuple[Batch | None, bytes, range]:
        rows = range(line, line + lines)
        return decoder.decode_alike_lines(block, rows, place), block, rows

    for alike, block, rows in threads.parsed(parse, blocks, done + 1, fields):
        yield decoder.decode_any_lines(block, rows, place)[0] if alike is None else alike


def decoder_for(
    records: list[bytes], name: str, fields: Fields, constants: Mapping[str, str]
) -> JsonDecoder | LineDecoder:
    """A decoder of the fields that these first records have."""
    if fields.decode is not None:
        return LineDecoder(fields, constants)
    decoder = JsonDecoder(fields, name, constants=constants, learn=True)
    first = next(filter(None, map(parse, records)), None)
    if first is None:
        raise InputError(
            f"{name} starts as JSON but holds no whole object. Write one object a line."
        )
    try:
        decoder.settle(records)
    except InputError as error:
        if len(records) > 1 or not any(isinstance(v, (list, dict)) for v in first.values()):
            raise
        raise InputError(
            f"{error} If this one object holds all the events, write one object for each "
            "(in pandas, to_json(orient='records', lines=True)), "
            "or name its lists, as in 'items[*].score'."
        ) from None
    return decoder


def _values(pieces: Iterable[bytes], name: str, array: bool) -> Iterator[_Part]:
    """The elements of top-level arrays, or else the top-level values."""
    rest = b""
    depth = 0
    for piece in pieces:
        data = rest + piece
        records, end, depth = split(data, depth, array, name)
        rest = data[end:]
        if len(rest) > MAX_RECORD_BYTES:
            raise text.too_long(name)
        if records:
            yield records, False
    if array and depth:
        raise never_closed(name)
    if rest.strip():
        yield [rest], True


def never_closed(name: str) -> InputError:
    return InputError(
        f"{name} is cut off or damaged: its JSON array is never closed. Copy or write it again."
    )


def split(data: bytes, depth: int, array: bool, name: str) -> tuple[list[bytes], int, int]:
    """The whole records of `data`, where they end, and the depth of brackets there."""
    # Escapes are blanked first, so that every quote left opens or closes a string.
    bare = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
    characters = np.frombuffer(bare, np.uint8)
    at = np.flatnonzero(_STRUCTURAL[characters])
    quotes = characters[at] == ord('"')
    at = at[~(np.logical_xor.accumulate(quotes) | quotes)]
    steps = _STEP[characters[at]]
    depths = depth + np.cumsum(steps, dtype=np.int32)
    if (depths < 0).any():
        raise InputError(f"{name} is damaged: its JSON brackets do not pair up. Write it again.")
    edges = (depths == 0) & (steps < 0)
    if array:
        edges |= (depths == 1) & (steps >= 0)
    if not edges.any():
        return [], 0, depth
    ends = (at[edges] + 1).tolist()
    spans = zip([0, *ends], ends, strict=False)
    if array:
        records = [record for a, b in spans if (record := data[a : b - 1].strip())]
    else:
        records = [data[a:b].lstrip(b", \t\r\n") for a, b in spans]
    return records, ends[-1], int(depths[edges][-1])
