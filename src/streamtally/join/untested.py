"""The joined events that the alerts have yet to test, on disk, to be taken out in time order.

Events join in the order in which their rows are read, and take `unlabelled_as` in bursts. Tested in
that order, a healthy model could fire an alert.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from streamtally._core import Floats, Ints, native
from streamtally._errors import FormatError
from streamtally.join.pages import DAMAGED
from streamtally.join.pairing import Pairs
from streamtally.join.rows import WIDTH, Rows
from streamtally.join.texts import Texts

LOT_ROWS = 1024
MERGED_ROWS = 131_072  # that are in memory at once
# By whether the join has `unlabelled_as`, which decides when an event is due.
_TABLES = {False: "streamtally_untested_pairs", True: "streamtally_untested_predictions"}
_LATEST = 2**63 - 1


class Due(NamedTuple):
    """Joined events, each with the time at which it is tested."""

    times: Ints
    predictions: Rows
    labels: Texts
    sample_prob: Floats  # of the labels

    @property
    def ties(self) -> Ints:
        """Orders the events of one time by their ids alone, and so never by their labels."""
        ids = self.predictions.ids
        return native.hash_texts(ids.data, ids.offsets, 0).astype(np.int64)

    def take(self, rows: Ints) -> Due:
        predictions, labels = self.predictions.take(rows), self.labels.take(rows)
        return Due(self.times[rows], predictions, labels, self.sample_prob[rows])

    def in_order(self) -> Due:
        return self.take(np.lexsort((self.ties, self.times)))

    @classmethod
    def chain(cls, parts: Sequence[Due]) -> Due:
        times, rows, labels, chances = zip(*parts, strict=True)
        return cls(
            np.concatenate(times), Rows.chain(rows), Texts.chain(labels), np.concatenate(chances)
        )

    def to_bytes(self) -> bytes:
        rows = self.predictions
        arrays: list[Any] = [self.times, rows.numbers, self.sample_prob]
        for texts in (rows.ids, rows.values, self.labels):
            arrays += [texts.data, texts.offsets]
        return msgspec.msgpack.encode([array.tobytes() for array in arrays])

    @classmethod
    def from_bytes(cls, data: Any) -> Due:
        try:
            times, numbers, chances, *rest = msgspec.msgpack.decode(data, type=list[bytearray])
            size = len(due := np.frombuffer(times, np.int64))
            ids, values, labels = (
                _texts(text, ends, size) for text, ends in zip(rest[::2], rest[1::2], strict=True)
            )
            rows = Rows(ids, np.frombuffer(numbers, np.int64).reshape(size, WIDTH), values)
            return cls(due, rows, labels, np.frombuffer(chances, np.float64).reshape(size))
        except (ValueError, TypeError, msgspec.DecodeError):
            raise FormatError(DAMAGED) from None


def _texts(data: bytearray, ends: bytearray, size: int) -> Texts:
    offsets = np.frombuffer(ends, np.int64).reshape(size + 1)
    if offsets[0] or offsets[-1] != len(data) or (offsets[1:] < offsets[:-1]).any():
        raise ValueError("the offsets do not fit")
    return Texts(np.frombuffer(data, np.uint8), offsets)


class Untested:
    """Sorted lots of events, each under its first one's time. The caller owns the transaction.

    A pair is due at the later of its two times. If `assuming`, every event is due once its
    prediction's wait is over, whether it has a label or not.
    """

    def __init__(self, db: sqlite3.Connection, assuming: bool, wait: int | None) -> None:
        self._db, self._table = db, _TABLES[assuming]
        self._assuming, self._wait = assuming, min(wait or 0, _LATEST)
        found = db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [self._table]).fetchall()
        self.is_new = not found
        if self.is_new:
            self.drop(db)
            db.execute(f"CREATE TABLE {self._table} (time INTEGER, tie INTEGER, events BLOB)")
            db.execute(f"CREATE INDEX {self._table}_due ON {self._table} (time, tie)")

    @staticmethod
    def drop(db: sqlite3.Connection) -> None:
        for table in _TABLES.values():
            db.execute(f"DROP TABLE IF EXISTS {table}")

    def add_pairs(self, pairs: Pairs) -> None:
        rows = pairs.predictions
        times = self._ends(rows) if self._assuming else np.maximum(rows.time, pairs.label_times)
        self._write(Due(times, rows, pairs.labels, pairs.sample_prob).in_order())

    def add_assumed(self, rows: Rows, label: Any) -> None:
        labels = Texts.encoding([label]).take(np.zeros(len(rows), np.int64))
        self._write(Due(self._ends(rows), rows, labels, np.full(len(rows), np.nan)).in_order())

    def _ends(self, predictions: Rows) -> Ints:
        ends: Ints = np.minimum(predictions.time, _LATEST - self._wait) + self._wait
        return ends

    def _write(self, events: Due) -> None:
        size, ties = len(events.times), events.ties
        for start in range(0, size, LOT_ROWS):
            lot = events.take(np.arange(start, min(start + LOT_ROWS, size)))
            row = int(lot.times[0]), int(ties[start]), lot.to_bytes()
            self._db.execute(f"INSERT INTO {self._table} VALUES (?, ?, ?)", row)

    def pop(self, watermark: int | None) -> Iterator[Due]:
        """Takes out, in order, the events that are due by then. None stands for the end of time."""
        until = _LATEST
        if watermark is not None:  # A prediction expires only after its wait.
            until = max(watermark - self._assuming, -_LATEST)
        while True:
            lots, (time, tie) = self._take_lots(until)
            if not lots:
                return
            events = Due.chain(lots).in_order()
            is_due = (events.times < time) | ((events.times == time) & (events.ties <= tie))
            if not is_due[0]:
                raise FormatError(DAMAGED)
            self._write(events.take(np.flatnonzero(~is_due)))
            yield events.take(np.flatnonzero(is_due))

    def _take_lots(self, until: int) -> tuple[list[Due], tuple[int, int]]:
        """The first lots that start by then, and the time and tie before which no other does."""
        query = f"SELECT rowid, * FROM {self._table} WHERE time <= ? ORDER BY time, tie"
        lots, size, bound = dict[int, Due](), 0, (until, _LATEST)
        for number, time, tie, data in (cursor := self._db.execute(query, [until])):
            if size >= MERGED_ROWS:
                bound = time, tie
                break
            lots[number] = Due.from_bytes(data)
            size += len(lots[number].times)
        cursor.close()
        self._db.executemany(f"DELETE FROM {self._table} WHERE rowid = ?", zip(lots))
        return list(lots.values()), bound
