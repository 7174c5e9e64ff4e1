"""Pairs predictions with labels by id, on disk. Both are opaque bytes here.

An id has one row, from its first sight until `wait` after its time, so that repeats can be told.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from streamtally.monitor.coverage import JoinCounts

SCHEMA = """
CREATE TABLE IF NOT EXISTS streamtally_pending (
    id TEXT PRIMARY KEY,
    time INTEGER NOT NULL,  -- the prediction's, or the label's until there is one
    prediction BLOB,
    label BLOB,
    joined INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS streamtally_pending_time ON streamtally_pending (time);
"""
CHUNK = 50_000
_FOREVER = 2**64
_FIND = """
SELECT p.id, time, prediction, label FROM json_each(?) AS j
CROSS JOIN streamtally_pending AS p ON p.id = j.value"""
_WRITE = "INSERT OR REPLACE INTO streamtally_pending VALUES (?, ?, ?, ?, ?)"
_LABEL = "UPDATE streamtally_pending SET label = ?, joined = ? WHERE id = ?"


class Events(NamedTuple):
    """Predictions with their times, and their labels if they have any."""

    times: list[int]
    predictions: list[bytes]
    labels: list[bytes]


def packed(rows: Any) -> list[bytes]:
    return list(map(msgspec.msgpack.Encoder().encode, rows))


def unpacked(values: Sequence[bytes]) -> list[Any]:
    array = b"\xdd" + len(values).to_bytes(4, "big") + b"".join(values)  # one MessagePack array
    decoded: list[Any] = msgspec.msgpack.decode(array)
    return decoded


class Pairing:
    """The caller owns the transaction, and saves `counts` in it."""

    def __init__(self, connection: sqlite3.Connection, counts: JoinCounts) -> None:
        self._db, self.counts = connection, counts
        self._wait = _FOREVER if counts.wait is None else counts.wait

    def _find(self, ids: list[str]) -> dict[str, tuple[Any, ...]]:
        # In the order of the table, so that each page is visited once.
        listed = msgspec.json.encode(sorted(ids)).decode()
        return {row[0]: row for row in self._db.execute(_FIND, (listed,))}

    def add_predictions(
        self, ids: list[str], times: list[int], predictions: list[bytes]
    ) -> tuple[list[int], Events]:
        """Which rows were the first for their id, and those whose label was waiting."""
        known, counts = self._find(ids), self.counts
        firsts, joined, written = [], Events([], [], []), {}
        for row, (id_, time, prediction) in enumerate(zip(ids, times, predictions, strict=True)):
            old = known.get(id_)
            if id_ in written or (old and old[2] is not None):
                counts.repeated_predictions += 1
                continue
            firsts.append(row)
            timely = old is not None and abs(old[1] - time) <= self._wait
            written[id_] = (id_, time, prediction, old and old[3], timely)
            if old and timely:
                joined.times.append(time)
                joined.predictions.append(prediction)
                joined.labels.append(old[3])
            elif old:
                counts.late += 1
        self._db.executemany(_WRITE, map(written.__getitem__, sorted(written)))
        counts.predictions += len(firsts)
        counts.labelled += len(joined.times)
        counts.prediction_id = counts.prediction_id or (ids[0] if ids else None)
        return firsts, joined

    def add_labels(self, ids: list[str], times: list[int], labels: list[bytes]) -> Events:
        """The predictions that have got their label.

        The first label for an id wins: the earliest, among those that come before its prediction.
        """
        known, counts = self._find(ids), self.counts
        joined, written, labelled = Events([], [], []), {}, []
        for id_, time, label in zip(ids, times, labels, strict=True):
            old = known.get(id_)
            if old and old[3] is None:
                timely = abs(time - old[1]) <= self._wait
                known[id_] = (id_, old[1], old[2], label)
                labelled.append((label, timely, id_))
                if timely:
                    joined.times.append(old[1])
                    joined.predictions.append(old[2])
                    joined.labels.append(label)
                else:
                    counts.late += 1
                continue
            if old and (label == old[3] or unpacked([label]) == unpacked([old[3]])):
                counts.duplicates += 1
            elif old:
                counts.conflicts += 1
            if old is None or (old[2] is None and time < old[1]):
                known[id_] = written[id_] = (id_, time, None, label, False)
        self._db.executemany(_WRITE, map(written.__getitem__, sorted(written)))
        self._db.executemany(_LABEL, sorted(labelled, key=lambda row: row[2]))
        counts.labels += len(ids)
        counts.labelled += len(joined.times)
        counts.label_id = counts.label_id or (ids[0] if ids else None)
        return joined

    def cutoff(self, watermark: int) -> int:
        """Takes the sources to be complete up to here, and gives the time before which rows go."""
        known = self.counts.watermark
        self.counts.watermark = watermark if known is None else max(watermark, known)
        return max(self.counts.watermark - self._wait, -(2**63))

    def expire(self, watermark: int) -> Iterator[Events]:
        """Forgets every id whose wait is over, and gives the predictions that got no label."""
        before = (self.cutoff(watermark),)
        query = """SELECT time, prediction FROM streamtally_pending
            WHERE time < ? AND prediction IS NOT NULL AND NOT joined ORDER BY time"""
        cursor = self._db.execute(query, before)
        while rows := cursor.fetchmany(CHUNK):
            self.counts.expired += len(rows)
            yield Events([row[0] for row in rows], [row[1] for row in rows], [])
        self._db.execute("DELETE FROM streamtally_pending WHERE time < ?", before)

    def in_time_order(self) -> Iterator[list[tuple[int, bytes, bytes | None]]]:
        """Every prediction that is held, with its label if it has joined one."""
        cursor = self._db.execute(
            """SELECT time, prediction, iif(joined, label, NULL) FROM streamtally_pending
            WHERE prediction IS NOT NULL ORDER BY time"""
        )
        while rows := cursor.fetchmany(CHUNK):
            yield rows
