"""Tells where the records of delimited text end, and which of them are well formed.

Arrow's parser lets an unclosed quote swallow the lines after it. Here a quoted field may span
lines only if it closes properly in a record of the right width, so a bad line is lost alone.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from streamtally.events.limits import MAX_RECORD_BYTES
from streamtally.sources.text import after_last_line

_QUOTE = ord('"')


@dataclass(slots=True)
class Sifted:
    """A block's good records, the line of the block on which each starts, and its bad lines."""

    good: bytes
    lines: NDArray[np.int64]
    bad: list[tuple[int, bytes]] = field(default_factory=list)


class Grammar:
    """The grammar of records that have `width` fields.

    With `backslashes`, the text is known to be Spark's. Otherwise each field is read as it fits.
    """

    def __init__(self, separator: str, width: int, backslashes: bool = False) -> None:
        self._separator = separator
        self._width, self._backslashes = width, backslashes
        self._field_starts = (ord(separator), ord("\n"))
        mark = re.escape(separator.encode())
        bare = rb'(?!")[^%b\n]*+' % mark
        quoted = rb'"[^"]*+(?:""[^"]*+)*+"'
        one_line = rb'(?:%b|"[^"\n]*+(?:""[^"\n]*+)*+"[^%b\n]*+)' % (bare, mark)
        any_lines = rb"(?:%b|%b(?:(?!%b)[ \r])*+)" % (one_line, quoted, mark)

        def record(cell: bytes) -> bytes:
            return rb"(?>%b(?:%b%b){%d})" % (cell, mark, cell, width - 1)

        self._run = re.compile(rb"(?:%b\n)*+" % record(one_line))
        self._spanning = re.compile(record(any_lines) + rb"\n")
        self._too_wide = re.compile(rb'(%b)(?:[\s%b]|"")*+' % (record(one_line), mark))  # by blanks
        start = rb"(?<![^%b\n])" % mark
        self._closed = re.compile(rb'(?:[^"]++|%b%b|(?!%b)")*+' % (start, quoted, start))
        # Where both readings fit a field, or may yet, the standard one wins.
        end, escaped = rb"(?=[%b\r\n]|\Z)" % mark, rb'"(?:[^"\\]++|\\.)*+'
        standard = rb"(?!)" if backslashes else quoted[:-1]
        self._fields, self._fields_so_far = (
            re.compile(rb"%b(?:%b%b|(%b%b))" % (start, standard, close, escaped, close), re.S)
            for close in (b'"' + end, rb'(?:"%b|\\?\Z)' % end)
        )
        self.blank = re.compile(rb'(?:[\s\x1a%b]|""(?!"))*+' % mark)

    def unescaped(self, data: bytes, whole: bool) -> bytes:
        """The text with Spark's escapes inside quoted fields in the standard form.

        Unless it is `whole` records, the last field may be open, and every position is kept.
        """
        fields, backslash = (self._fields, b"\\") if whole else (self._fields_so_far, b"  ")

        def standard(found: re.Match[bytes]) -> bytes:
            return found[0] if found[1] is None else _doubled(found[1], backslash)

        has_escapes = b"\\" in data and (self._backslashes or b'\\"' in data)
        return fields.sub(standard, data) if has_escapes else data

    def cut(self, data: bytes) -> int:
        """Where the last whole record of `data` ends; 0 if more text is needed to tell."""
        end = last = after_last_line(data)
        for _ in range(1000):
            if (quote := self.open_quote(data, end)) is None:
                break
            end = data.rfind(b"\n", 0, quote) + 1
        # A quote that stays open for longer than any record may be is a stray one.
        return last if len(data) - end > MAX_RECORD_BYTES else end

    def parts(self, block: bytes, size: int) -> Iterator[bytes]:
        """A block in parts of whole records, of about `size` bytes where the records allow."""
        at = 0
        while len(block) - at > 4 * size:
            end = at + self.cut(block[at : at + size])
            if end == at:
                spanning = self._spanning.match(block, at)
                end = spanning.end() if spanning else block.find(b"\n", at) + 1 or len(block)
            yield block[at:end]
            at = end
        if at < len(block):
            yield block[at:]

    def open_quote(self, data: bytes, end: int) -> int | None:
        """The position of the quote that opens a field which is still open at `end`."""
        start = end
        # An odd run of quotes inside a field either closes the field or is plain text, so the
        # text after it is outside quotes whatever came before. There is usually one near the end.
        for _ in range(64):
            if (last := data.rfind(b'"', 0, start)) < 0:
                break
            start = last
            while start and data[start - 1] == _QUOTE and last - start < 64:
                start -= 1
            inside = start and data[start - 1] not in (*self._field_starts, _QUOTE)
            if inside and (last - start) % 2 == 0:
                return self._scan(data, last + 1, end)
        return None if start == end else self._scan(data, 0, end)

    def _scan(self, data: bytes, start: int, end: int) -> int | None:
        closed = self._closed.match(data, start, end)
        assert closed
        return closed.end() if closed.end() < end else None

    def sift(self, data: bytes) -> Sifted:
        """Separates the good records of `data`, which ends in a line end, from the bad lines."""
        good: list[bytes] = []
        starts: list[int] = []
        counts: list[int] = []
        bad = []
        at = line = 0
        while at < len(data):
            run = self._run.match(data, at)
            if run and run.end() > at:
                text = run[0]
                records = lines = text.count(b"\n")
                at = run.end()
            elif spanning := self._spanning.match(data, at):
                text, records, lines = spanning[0], 1, spanning[0].count(b"\n")
                at = spanning.end()
                if self._are_rows(text):
                    text = b"".join(self._record(row.split(b"\t")) for row in _lines(text))
                    records = lines
            else:
                original = data[at : data.index(b"\n", at) + 1]
                at += len(original)
                # In "5\", wide" the standard reading fits the field, but not the record.
                standard = _doubled(original, b"\\") if b'\\"' in original else original
                paired = (original.count(b'"') - original.count(b'\\"')) % 2 == 0
                wide = paired and self._too_wide.fullmatch(standard)
                text = wide[1] + b"\n" if wide else b""
                records, lines = (1 if text else 0), 1
                if not text and not self.blank.fullmatch(original):
                    bad.append((line, original))
            if records:
                good.append(text)
                starts.append(line)
                counts.append(records)
            line += lines
        sizes = np.array(counts, np.int64)
        shifts = np.array(starts, np.int64) - (np.cumsum(sizes) - sizes)
        return Sifted(b"".join(good), np.arange(sizes.sum()) + np.repeat(shifts, sizes), bad)

    def _are_rows(self, text: bytes) -> bool:
        """Whether a seemingly quoted record is several rows of unquoted, tab-separated text."""
        return self._separator == "\t" and all(
            line.count(b"\t") == self._width - 1 for line in _lines(text)
        )

    def _record(self, cells: list[bytes]) -> bytes:
        quoted = (b'"' + cell.replace(b'"', b'""') + b'"' for cell in cells)
        return self._separator.encode().join(quoted) + b"\n"


def has_backslash_escapes(data: bytes, separator: str, width: int) -> bool:
    """Whether these records can be read further as Spark writes them than in the standard form."""
    if b'\\"' not in data:
        return False
    mark = re.escape(separator.encode())

    def reach(inside_quotes: bytes) -> int:
        cell = rb'(?:"(?:%b)*+"|[^"%b\n]*+)' % (inside_quotes, mark)
        run = re.match(rb"(?:%b(?:%b%b){%d}\r?\n)*+" % (cell, mark, cell, width - 1), data)
        return run.end() if run else 0

    return reach(rb'[^"\\]++|\\["\\]') > reach(rb'[^"]++|""')


def _doubled(text: bytes, backslash: bytes) -> bytes:
    return backslash.join(part.replace(b'\\"', b'""') for part in text.split(b"\\\\"))


def _lines(text: bytes) -> list[bytes]:
    return text.replace(b"\r\n", b"\n").split(b"\n")[:-1]
