"""Reads CSV and its kin: blocks are parsed on threads, and batches come out in order."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamtally._errors import InputError, show
from streamtally.events import arrays, values
from streamtally.events.batch import Batch, Rows, positions
from streamtally.events.clean import Cleaner
from streamtally.events.fields import Fields
from streamtally.events.paths import fold
from streamtally.events.skips import Skips
from streamtally.sources import header, plain_cells, text, threads
from streamtally.sources.records import Grammar

_STRAY_AFTER = 20
_CODED = pa.dictionary(pa.int32(), pa.binary())


def read(
    pieces: Iterator[bytes], name: str, fields: Fields, constants: Mapping[str, str]
) -> Iterator[Batch]:
    """The batches of a delimited text, of which the first piece holds the header."""
    head = next(pieces)
    layout = header.find(head, fields, name)
    parser = Parser(layout, name, fields, constants)
    pieces = chain([head[layout.size :]], pieces)
    blocks = chain.from_iterable(map(parser.parts, text.blocks(pieces, name, parser.cut)))

    first = next(blocks, b"")
    yield parser.parse(first, layout.lines + 1, lines := text.count_lines(first))
    yield from threads.parsed(parser.parse, blocks, layout.lines + 1 + lines, fields)


class Parser:
    """Turns a block of whole records into a batch."""

    def __init__(
        self, layout: header.Header, name: str, fields: Fields, constants: Mapping[str, str]
    ) -> None:
        self._layout = layout
        self._place = f"{name}, line"
        self._grammar = Grammar(layout.separator, len(layout.names), layout.backslashes)
        self._name, names = name, header.numbered(layout.names)
        found, constants = fields.find_with(names, constants, name)
        self._cleaner = Cleaner(
            fields, found, separator=layout.separator, constants=constants, learn=True
        )
        # Arrow gets positions for names, since the real ones may repeat or not be UTF-8.
        self._twins = header.twins(layout.names, self._cleaner.names)
        self._keys = {c: str(names.index(c)) for c in (*self._cleaner.names, *self._twins)}
        self._written = [layout.names[int(key)] for key in self._keys.values()]
        coded = {found.true, found.pred, *found.by}
        coded |= {own for own, first in self._twins.items() if first in coded}
        self._coded, self._places = coded, {c: int(key) for c, key in self._keys.items()}
        self._convert = pyarrow.csv.ConvertOptions(
            include_columns=list(self._keys.values()),
            column_types={k: _CODED if c in coded else pa.binary() for c, k in self._keys.items()},
        )
        self._positions = [str(i) for i in range(len(layout.names))]
        self._dialect = pyarrow.csv.ParseOptions(
            delimiter=layout.separator, newlines_in_values=True, ignore_empty_lines=False
        )
        self._names = [fold(column) for column in layout.names if column]
        self._header_cells = {_cell(column.encode()) for column in layout.names if column}
        anchor = max(re.findall(r"[ !#-~]*", next(iter(self._written), "")), key=len)
        self._anchor = re.compile(re.escape(anchor.encode()) + rb"[^\n]*", re.IGNORECASE)
        self._padding = re.compile(rb'(%b|\n|^) +"' % re.escape(layout.separator.encode()))

    def cut(self, data: bytes) -> int:
        data = self._grammar.unescaped(data, whole=False)
        if not self._layout.padded or b'"' not in data:
            return self._grammar.cut(data)
        # Moving the spaces inside the quotes keeps every position as it is.
        return self._grammar.cut(self._padding.sub(lambda m: m[1] + m[0][len(m[1]) :][::-1], data))

    def cut_past_stray_quote(self, data: bytes) -> int:
        """Like `cut`, but an open quote counts as a stray once many good rows have followed it."""
        end = self.cut(data)
        while (after := data.find(b"\n", end) + 1) and data.count(b"\n", after) >= _STRAY_AFTER:
            following = b"".join(self.parts(data[after : text.after_last_line(data)]))
            if len(self._grammar.sift(following).lines) < _STRAY_AFTER:
                break
            end = after + self.cut(data[after:])
        return end

    def parts(self, block: bytes) -> Iterator[bytes]:
        """The block ready for `parse`. One that grew while a quote was open is divided again."""
        if self._layout.padded:
            block = self._padding.sub(rb'\1"', block)
        return self._grammar.parts(self._grammar.unescaped(block, whole=True), text.BLOCK_BYTES)

    def parse(self, data: bytes, line: int, lines: int) -> Batch:
        """The batch of a block that has `lines` line ends and starts on line `line`."""
        unfinished = bool(data) and not data.endswith(b"\n")
        if unfinished:
            data, lines = data + b"\n", lines + 1
        last = line + lines - 1
        skipped = Skips()
        rows: Rows = range(line, last + 1)
        raw = self._one_row_a_line(data, lines)
        if raw is None:
            sifted = self._grammar.sift(data)
            raw, rows = self._columns(sifted.good), sifted.lines + line
            for offset, bad in sifted.bad:
                if not self._is_header(bad, line + offset):
                    reason = "cut_off" if unfinished and line + offset == last else "malformed_row"
                    self._skip(skipped, reason, line + offset, bad)
        ignore = self._not_rows(data, raw, rows, line)
        for own, first in self._twins.items():
            if not raw[own].equals(raw[first]):
                skipped.cautions |= header.about_twin(own, first, self._name)
        return self._cleaner.clean(raw, rows, self._place, skipped, ignore)

    def _skip(self, skipped: Skips, reason: str, line: int, content: bytes) -> None:
        if reason in skipped.counts:
            skipped.counts[reason] += 1
        else:
            skipped.add(reason, 1, f"{self._place} {line}", show(values.spell(content[:200])))

    def _one_row_a_line(self, data: bytes, lines: int) -> dict[str, pa.Array] | None:
        shape = self._layout.separator, len(self._positions)
        if cells := plain_cells.columns(data, lines, *shape, self._places, self._coded):
            return cells
        if self._grammar.open_quote(data, len(data)) is not None:
            return None
        try:
            raw = self._columns(data)
        except pa.ArrowInvalid:
            return None
        return raw if all(len(column) == lines for column in raw.values()) else None

    def _columns(self, data: bytes) -> dict[str, pa.Array]:
        if not data:
            return {column: arrays.from_strings([]) for column in self._keys}
        options = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=len(data) + 1, column_names=self._positions
        )
        table = pyarrow.csv.read_csv(pa.BufferReader(data), options, self._dialect, self._convert)
        return {
            column: table[key].chunk(0)
            if table[key].num_chunks == 1
            else table[key].combine_chunks()
            for column, key in self._keys.items()
        }

    def _not_rows(
        self, data: bytes, raw: dict[str, pa.Array], rows: Rows, line: int
    ) -> arrays.Mask | None:
        """Marks the empty rows and the repeated headers."""
        if not len(rows) or not raw:
            return None
        # Look at the first column's distinct values first, so that a clean block is not searched.
        probe = arrays.distinct(next(iter(raw.values())))
        cells = list(map(_cell, probe.values))
        empty = np.array([not cell.strip("\x1a") for cell in cells])
        named = not self._header_cells.isdisjoint(cells)
        if not named and not empty.any():
            return None
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        starts = np.concatenate([[0], ends[:-1] + 1])
        offsets = positions(rows) - line
        marked = ends == starts
        for i in offsets[empty[probe.codes] & ~marked[offsets]]:
            marked[i] = self._grammar.blank.fullmatch(data, starts[i], ends[i]) is not None
        if named:
            for i in {int(ends.searchsorted(m.start())) for m in self._anchor.finditer(data)}:
                if i < len(ends) and self._is_header(data[starts[i] : ends[i]], line + i):
                    marked[i] = True
        ignore: arrays.Mask = marked[offsets]
        return ignore if ignore.any() else None

    def _is_header(self, content: bytes, line: int) -> bool:
        if not self._anchor.search(content):
            return False
        cells = header.split(values.spell(content).removeprefix("# "), self._layout.separator)
        names = [fold(cell) for cell in cells if cell.strip()]
        if names != self._names and all(fold(column) in names for column in self._written):
            raise InputError(
                f"{self._place} {line} is a second header, with other columns or another order "
                "than the first. Give the files as separate paths instead of joining them."
            )
        return names == self._names


def _cell(value: bytes) -> str:
    return values.spell(value).removeprefix("# ").strip('"').strip().casefold()
