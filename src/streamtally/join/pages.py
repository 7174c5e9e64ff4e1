"""Rows on disk, in numbered pages. SQLite's cost for a row of its own is thus shared by many."""

from __future__ import annotations

import sqlite3
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from streamtally._core import Ints, native, packed
from streamtally._errors import FormatError, InputError
from streamtally.join.rows import WIDTH, Rows
from streamtally.join.texts import Texts

SCHEMA = """CREATE TABLE IF NOT EXISTS streamtally_pages (
    number INTEGER PRIMARY KEY, rows BLOB NOT NULL)"""
PAGE_ROWS = 64
DAMAGED = "The pending rows in the join's state are damaged. Restore a copy of it."
_MOST_ROWS = 2**32  # The index has 32 bits for a place.
_CACHE_BYTES = 96 << 20
_PAGES_AT_ONCE = 4096
_READ = """SELECT number, rows FROM streamtally_pages
WHERE number IN (SELECT value FROM json_each(?))"""


class Pages:
    """A row's place is `page * PAGE_ROWS + row`, and never changes. Nor does the row.

    New pages reach the database when they leave the cache, or with `flush`. The caller owns the
    transaction.
    """

    def __init__(self, db: sqlite3.Connection, in_use: list[int]) -> None:
        self._db = db
        self.count = max(in_use, default=-1) + 1  # the numbers given out so far
        self._free = sorted(set(range(self.count)).difference(in_use), reverse=True)
        self._cache: dict[int, bytes] = {}  # oldest first
        self._cached_bytes = 0
        self._unwritten: set[int] = set()
        self._open: tuple[int, Rows] | None = None  # the page that has room, and its rows

    def append(self, rows: Rows) -> Ints:
        """Gives the places of the rows."""
        numbers, earlier = [], 0
        if self._open is not None:
            numbers, earlier = [self._open[0]], len(self._open[1])
            rows = Rows.chain([self._open[1], rows])
        ids, values = rows.ids, rows.values
        pages = native.pack_pages(
            rows.numbers, ids.data, ids.offsets, values.data, values.offsets, PAGE_ROWS
        )
        numbers += self._new_numbers(len(pages) - len(numbers))
        self._unwritten.update(numbers)
        self._keep(dict(zip(numbers, pages, strict=True)))
        rest = np.arange(len(rows) - len(rows) % PAGE_ROWS, len(rows))
        self._open = (numbers[-1], rows.take(rest)) if len(rest) else None
        return places_in(np.array(numbers, np.int64))[earlier : len(rows)]

    def _new_numbers(self, wanted: int) -> list[int]:
        numbers = [self._free.pop() for _ in range(min(wanted, len(self._free)))]
        end = self.count + wanted - len(numbers)
        if end * PAGE_ROWS > _MOST_ROWS:
            raise InputError(
                f"A join holds at most {_MOST_ROWS:,} rows. Shorten the wait, or join on Spark."
            )
        numbers += range(self.count, end)
        self.count = end
        return numbers

    def read(self, places: Ints) -> Rows:
        numbers = places // PAGE_ROWS
        codes, firsts = native.factorize_bits(numbers.view(np.uint64))
        wanted = numbers[firsts].tolist()
        pages: list[Any] = list(map(self._cache.get, wanted))
        if missing := [n for n, page in zip(wanted, pages, strict=True) if page is None]:
            if len(missing) > _PAGES_AT_ONCE:
                return self._read_in_parts(places, codes // _PAGES_AT_ONCE)
            loaded = dict(self._db.execute(_READ, (msgspec.json.encode(missing).decode(),)))
            pages = [page or loaded.get(n) for n, page in zip(wanted, pages, strict=True)]
            self._keep(loaded)
        listed = packed(codes, np.int64) * PAGE_ROWS + places % PAGE_ROWS
        try:
            found, ids, id_ends, values, value_ends = native.unpack_rows(
                pages, listed, PAGE_ROWS, WIDTH
            )
        except ValueError:
            raise FormatError(DAMAGED) from None
        return Rows(Texts(ids, id_ends), found, Texts(values, value_ends), places)

    def _read_in_parts(self, places: Ints, parts: Any) -> Rows:
        """Rows that lie far apart would otherwise hold a page each in memory."""
        chosen = [np.flatnonzero(parts == part) for part in range(parts.max() + 1)]
        back = np.empty(len(places), np.int64)
        back[np.concatenate(chosen)] = np.arange(len(places))
        rows = Rows.chain([self.read(places[own]) for own in chosen])
        return replace(rows.take(back), places=places)

    def _keep(self, pages: dict[int, bytes]) -> None:
        self._uncache(list(pages.keys() & self._cache.keys()))
        self._cache.update(pages)
        self._cached_bytes += sum(map(len, pages.values()))
        while self._cached_bytes > _CACHE_BYTES:
            oldest = list(self._cache)[: len(self._cache) // 8 + 1]
            self._write(self._unwritten.intersection(oldest))
            self._uncache(oldest)

    def _uncache(self, numbers: list[int]) -> None:
        self._cached_bytes -= sum(len(self._cache.pop(number, b"")) for number in numbers)

    def _write(self, numbers: set[int]) -> None:
        pages = ((number, self._cache[number]) for number in sorted(numbers))
        self._db.executemany("INSERT OR REPLACE INTO streamtally_pages VALUES (?, ?)", pages)
        self._unwritten -= numbers

    def drop(self, numbers: list[int]) -> None:
        """Deletes these pages. Their numbers will be given out again."""
        self._db.executemany("DELETE FROM streamtally_pages WHERE number = ?", zip(numbers))
        self._uncache(numbers)
        self._unwritten.difference_update(numbers)
        self._free += reversed(numbers)
        if self._open is not None and self._open[0] in numbers:
            self._open = None

    def flush(self) -> None:
        self._write(set(self._unwritten))


def places_in(pages: Ints) -> Ints:
    return (pages[:, None] * PAGE_ROWS + np.arange(PAGE_ROWS)).ravel()
