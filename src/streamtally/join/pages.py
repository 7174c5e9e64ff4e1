"""Rows on disk, in numbered pages. SQLite's cost for a row of its own is thus shared by many."""

from __future__ import annotations

import sqlite3
from dataclasses import replace

import numpy as np

from streamtally._core import Ints, native
from streamtally._errors import FormatError, InputError
from streamtally.join.rows import WIDTH, Rows
from streamtally.join.texts import Texts

SCHEMA = """CREATE TABLE IF NOT EXISTS streamtally_pages (
    number INTEGER PRIMARY KEY, rows BLOB NOT NULL)"""
PAGE_ROWS = 64
DAMAGED = "The pending rows in the join's state are damaged. Restore a copy of it."
_MOST_ROWS = 2**32  # The index has 32 bits for a place.
_CACHE_BYTES = 160 << 20
_PAGES_AT_ONCE = 4096
_READ = """SELECT number, rows FROM streamtally_pages
WHERE number IN (SELECT value FROM json_each(?)) AND typeof(rows) = 'blob'"""
_DROP = "DELETE FROM streamtally_pages WHERE number IN (SELECT value FROM json_each(?))"


class Pages:
    """A row's place is `page * PAGE_ROWS + row`, and never changes. Nor does the row.

    New pages reach the database when they leave the cache, or with `flush`. The caller owns the
    transaction.
    """

    def __init__(self, db: sqlite3.Connection, in_use: list[int]) -> None:
        self._db = db
        self.count = max(in_use, default=-1) + 1  # the numbers given out so far
        self._free = sorted(set(range(self.count)).difference(in_use), reverse=True)
        self._open: tuple[int, Rows] | None = None  # the page that has room, and its rows
        # The cache, by page number.
        self._pages: list[bytes | None] = []
        self._sizes = np.zeros(0, np.int64)  # 0 unless the page is cached
        self._cached_at = np.zeros(0, np.int64)  # by a clock that counts pages
        self._unwritten = np.zeros(0, np.bool_)
        self._cached_bytes = self._clock = 0
        self._make_room()

    @property
    def room(self) -> int:
        """A little more than `count`: the length for a table that has an entry for each page."""
        return len(self._pages)

    def _make_room(self) -> None:
        if self.count > self.room:
            more = self.count * 5 // 4 - self.room
            self._pages += [None] * more
            self._sizes = np.pad(self._sizes, (0, more))
            self._cached_at = np.pad(self._cached_at, (0, more))
            self._unwritten = np.pad(self._unwritten, (0, more))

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
        self._cache(numbers, pages)
        self._unwritten[numbers] = True
        self._trim_cache()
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
        self._make_room()
        return numbers

    def read(self, places: Ints) -> Rows:
        numbers = places // PAGE_ROWS
        if (absent := self._sizes[numbers] == 0).any():
            missing = np.unique(numbers[absent])
            if len(missing) > _PAGES_AT_ONCE:
                parts = np.searchsorted(missing[_PAGES_AT_ONCE::_PAGES_AT_ONCE], numbers, "right")
                return self._read_in_parts(places, np.where(absent, parts + 1, 0))
            found = self._db.execute(_READ, (str(missing.tolist()),)).fetchall()
            self._cache([number for number, _ in found], [page for _, page in found])
        try:
            columns, ids, id_ends, values, value_ends = native.unpack_rows(
                self._pages, places, PAGE_ROWS, WIDTH
            )
        except ValueError:
            raise FormatError(DAMAGED) from None
        self._trim_cache()
        return Rows(Texts(ids, id_ends), columns, Texts(values, value_ends), places)

    def _read_in_parts(self, places: Ints, parts: Ints) -> Rows:
        """Rows that lie far apart would otherwise hold a page each in memory."""
        chosen = [np.flatnonzero(parts == part) for part in range(parts.max() + 1)]
        back = np.empty(len(places), np.int64)
        back[np.concatenate(chosen)] = np.arange(len(places))
        rows = Rows.chain([self.read(places[own]) for own in chosen])
        return replace(rows.take(back), places=places)

    def _cache(self, numbers: list[int], pages: list[bytes]) -> None:
        for number, page in zip(numbers, pages, strict=True):
            self._pages[number] = page
        at, sizes = np.array(numbers, np.int64), np.fromiter(map(len, pages), np.int64, len(pages))
        self._cached_bytes += int((sizes - self._sizes[at]).sum())
        self._sizes[at], self._cached_at[at] = sizes, self._clock + np.arange(len(at))
        self._clock += len(at)

    def _trim_cache(self) -> None:
        while self._cached_bytes > _CACHE_BYTES:
            cached = np.flatnonzero(self._sizes)
            most = len(cached) // 16
            oldest = np.sort(cached[np.argpartition(self._cached_at[cached], most)[: most + 1]])
            self._write(oldest[self._unwritten[oldest]])
            self._uncache(oldest)

    def _uncache(self, numbers: Ints) -> None:
        for number in numbers.tolist():
            self._pages[number] = None
        self._cached_bytes -= int(self._sizes[numbers].sum())
        self._sizes[numbers], self._unwritten[numbers] = 0, False

    def _write(self, numbers: Ints) -> None:
        pages = [(number, self._pages[number]) for number in numbers.tolist()]
        self._db.executemany("INSERT OR REPLACE INTO streamtally_pages VALUES (?, ?)", pages)
        self._unwritten[numbers] = False

    def drop(self, numbers: Ints) -> None:
        """Deletes these pages. Their numbers will be given out again."""
        listed = numbers.tolist()
        self._db.execute(_DROP, (str(listed),))
        self._uncache(numbers)
        self._free += reversed(listed)
        if self._open is not None and self._open[0] in listed:
            self._open = None

    def flush(self) -> None:
        self._write(np.flatnonzero(self._unwritten))


def places_in(pages: Ints) -> Ints:
    return (pages[:, None] * PAGE_ROWS + np.arange(PAGE_ROWS)).ravel()
