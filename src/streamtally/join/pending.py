"""The rows that a join remembers: found by id, and taken out by time."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Ints
from streamtally._errors import Error, FormatError
from streamtally.join import pages
from streamtally.join.index import Index
from streamtally.join.pages import DAMAGED, PAGE_ROWS, Pages, places_in
from streamtally.join.rows import Rows
from streamtally.join.texts import Texts

SCHEMA = (
    pages.SCHEMA,
    """CREATE TABLE IF NOT EXISTS streamtally_page_states (
    number INTEGER PRIMARY KEY, states BLOB NOT NULL)""",
)
CHUNK = 32_768  # rows that are handled at once

# A row's state, one byte. These numbers are saved.
GONE = 0
WAITING, OVERDUE, JOINED = 1, 2, 3  # predictions
UNMATCHED, OVERDUE_LABEL, LATE, MATCHED = 4, 5, 6, 7  # labels

_NEVER = np.iinfo(np.int64).max
States = NDArray[np.uint8]


class Held(NamedTuple):
    """Rows that are remembered, with the state of each."""

    rows: Rows
    states: States

    @property
    def places(self) -> Ints:
        assert self.rows.places is not None
        return self.rows.places

    def take(self, rows: NDArray[Any]) -> Held:
        return Held(self.rows.take(rows), self.states[rows])


class Pending:
    """Rows are on disk. Memory holds the index and the states, and a cache of pages.

    The caller owns the transaction, and calls `flush` before it commits.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._index = db, Index()
        self.whole = True  # False once a change has been cut short
        for table in SCHEMA:
            db.execute(table)
        saved = dict(db.execute("SELECT number, states FROM streamtally_page_states"))
        if not all(
            0 <= number < 2**32 // PAGE_ROWS and type(own) is bytes and len(own) == PAGE_ROWS
            for number, own in saved.items()
        ):
            raise FormatError(DAMAGED)
        self.pages = Pages(db, list(saved))
        self._states = np.zeros(0, np.uint8)  # by place
        self._earliest = np.zeros(0, np.int64)  # by page: the least `kept_from` of its rows
        self._changed = np.zeros(0, np.bool_)  # by page: whether its states are yet to be saved
        self._make_room()
        states = np.frombuffer(b"".join(saved.values()), np.uint8).reshape(-1, PAGE_ROWS)
        self._states.reshape(-1, PAGE_ROWS)[list(saved)] = states
        self.reserve(int(np.count_nonzero(states)))
        for held in self._in_pages(np.array(sorted(saved), np.int64)):
            self._enter(held.rows, held.places)

    def _make_room(self) -> None:
        if more := self.pages.room - len(self._earliest):
            self._states = np.append(self._states, np.zeros(more * PAGE_ROWS, np.uint8))
            self._earliest = np.append(self._earliest, np.full(more, _NEVER))
            self._changed = np.append(self._changed, np.zeros(more, np.bool_))

    def _in_pages(self, numbers: Ints) -> Iterator[Held]:
        step = max(CHUNK // PAGE_ROWS, 1)
        for start in range(0, len(numbers), step):
            places = places_in(numbers[start : start + step])
            places = places[self._states[places] != GONE]
            yield Held(self.pages.read(places), self._states[places])

    def _enter(self, rows: Rows, places: Ints) -> None:
        self._index.add(rows.ids, places)
        np.minimum.at(self._earliest, places // PAGE_ROWS, rows.kept_from)

    def __len__(self) -> int:
        return self._index.size

    def reserve(self, rows: int) -> None:
        """Makes room for so many more rows at once, which saves time and memory."""
        self._index.reserve(rows)

    # Reading.

    def find(self, ids: Texts) -> tuple[Ints, Held]:
        """Every row that has one of these distinct ids, and which of them it has."""
        self._check_whole()
        which, places = self._index.candidates(ids)
        held = Held(self.pages.read(places), self._states[places])
        same = held.rows.ids.equals(ids, which)
        return which[same], held.take(same)

    def everything(self) -> Iterator[Held]:
        return self._in_pages(np.flatnonzero(self._earliest < _NEVER))

    def due(self, before: int) -> Iterator[Held]:
        """The rows that are kept from before this time, roughly in order. Remove each lot."""
        self._check_whole()
        numbers = np.flatnonzero(self._earliest < before)
        for held in self._in_pages(numbers[np.argsort(self._earliest[numbers], kind="stable")]):
            due = held.rows.kept_from < before
            yield held.take(due)
            self._earliest[held.places // PAGE_ROWS] = _NEVER
            np.minimum.at(self._earliest, held.places[~due] // PAGE_ROWS, held.rows.kept_from[~due])

    # Changing.

    @contextmanager
    def changing(self) -> Iterator[None]:
        """After a full disk or Ctrl-C in here, only the last commit can be trusted."""
        self.whole = False
        yield
        self.whole = True

    def _check_whole(self) -> None:
        if not self.whole:
            raise Error(
                "The join was stopped half way through a change. Open it again, to go on from "
                "its last commit."
            )

    def add(self, rows: Rows, states: Any) -> None:
        if len(rows):
            places = self.pages.append(rows) if rows.places is None else rows.places
            self._make_room()
            self._enter(rows, places)
            self.mark(places, states)

    def mark(self, places: Ints, states: Any) -> None:
        self._states[places] = states
        self._changed[places // PAGE_ROWS] = True

    def remove(self, held: Held) -> None:
        if len(held.rows):
            self._index.remove(held.rows.ids, held.places)
            self.mark(held.places, GONE)
            numbers = np.unique(held.places // PAGE_ROWS)
            empty = numbers[~self._states.reshape(-1, PAGE_ROWS)[numbers].any(axis=1)]
            self._earliest[empty] = _NEVER
            self.pages.drop(empty)

    def flush(self) -> None:
        """Writes all that has changed into the open transaction."""
        self._check_whole()
        self.pages.flush()
        numbers = np.flatnonzero(self._changed)
        states = self._states.reshape(-1, PAGE_ROWS)[numbers]
        used = states.any(axis=1)
        self._db.executemany(
            "INSERT OR REPLACE INTO streamtally_page_states VALUES (?, ?)",
            zip(numbers[used].tolist(), map(bytearray, states[used]), strict=True),
        )
        self._db.executemany(
            "DELETE FROM streamtally_page_states WHERE number = ?", zip(numbers[~used].tolist())
        )
        self._changed[numbers] = False
