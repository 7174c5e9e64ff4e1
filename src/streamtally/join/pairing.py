"""Pairs predictions with labels by id, on disk. Both are opaque bytes here.

An id has one row, from its first sight until `wait` after its time, so that repeats can be told.
Values are bound as `bytearray`, since sqlite3 searches for an adapter for every `bytes` or None.
"""

from __future__ import annotations

import sqlite3
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from streamtally.events.join_counts import JoinCounts

SCHEMA = """
CREATE TABLE IF NOT EXISTS streamtally_pending (
    id TEXT PRIMARY KEY,
    time INTEGER NOT NULL,  -- the prediction's, or the label's until there is one
    prediction BLOB,
    label BLOB,
    joined INTEGER NOT NULL
) WITHOUT ROWID;
-- Runs of ids in time order. They do the work of an index on time, with far fewer writes.
CREATE TABLE IF NOT EXISTS streamtally_due (earliest INTEGER NOT NULL, run BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS streamtally_due_earliest ON streamtally_due (earliest);
"""
CHUNK = 50_000
_RUN = 1000
_AT_ONCE = 200  # rows in one statement; an older SQLite binds at most 999 values
_LISTED = "FROM json_each(?) AS j CROSS JOIN streamtally_pending AS p ON p.id = j.value"
_FIND = f"SELECT p.id, time, prediction, label {_LISTED}"
_PUT = "INSERT INTO streamtally_pending VALUES {} ON CONFLICT (id) DO UPDATE SET "
_PREDICTION = (
    _PUT + "time = excluded.time, prediction = excluded.prediction, joined = excluded.joined",
    "(?, ?, ?, NULL, ?)",
)
_LABEL = (
    _PUT + "time = excluded.time, label = excluded.label, joined = excluded.joined",
    "(?, ?, NULL, ?, ?)",
)
_UNLABELLED = f"""SELECT time, prediction {_LISTED}
WHERE time < ? AND prediction IS NOT NULL AND NOT joined"""
_FORGET = (
    "DELETE FROM streamtally_pending WHERE id IN (SELECT value FROM json_each(?)) AND time < ?"
)
_ESCAPES = {0: "\1\2", 1: "\1\1"}


class Packed(NamedTuple):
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


def columns(rows: Sequence[Any], count: int) -> list[list[Any]]:
    return [list(map(itemgetter(place), rows)) for place in range(count)]


def insert(db: sqlite3.Connection, statement: str, row: str, rows: Iterable[Any]) -> None:
    """Runs `statement` with many a `row` for its {}, which is quicker than once for each."""
    values, width = list(chain.from_iterable(rows)), row.count("?")
    step = _AT_ONCE * width
    whole = len(values) - len(values) % step
    many = statement.format(", ".join([row] * _AT_ONCE))
    if whole:
        db.executemany(many, (values[at : at + step] for at in range(0, whole, step)))
    rest = (values[at : at + width] for at in range(whole, len(values), width))
    db.executemany(statement.format(row), rest)


def _keys(ids: list[str]) -> list[str]:
    """SQLite's JSON ends a text at its first NUL, so that is escaped."""
    text = "".join(ids)
    return [id_.translate(_ESCAPES) for id_ in ids] if "\0" in text or "\1" in text else ids


def _listed(ids: list[str]) -> str:
    # In the order of the table, so that each page is visited once.
    return msgspec.json.encode(sorted(ids)).decode()


class Pairing:
    """The caller owns the transaction, and saves `counts` in it."""

    def __init__(self, connection: sqlite3.Connection, counts: JoinCounts) -> None:
        assert counts.wait is not None
        self._db, self.counts, self._wait = connection, counts, counts.wait

    def _find(self, ids: list[str]) -> dict[str, tuple[Any, ...]]:
        return {row[0]: row for row in self._db.execute(_FIND, (_listed(ids),)).fetchall()}

    def _write(self, how: tuple[str, str], rows: list[tuple[Any, ...]]) -> None:
        insert(self._db, *how, sorted(rows, key=itemgetter(0)))

    def _schedule(self, rows: list[tuple[Any, ...]]) -> None:
        """Notes when each of these `(id, time, ...)` falls due."""
        ids, times = columns(sorted(rows, key=itemgetter(1)), 2)
        for at in range(0, len(ids), _RUN):
            self._keep_run(ids[at : at + _RUN], times[at : at + _RUN])

    def _keep_run(self, ids: list[str], times: list[int]) -> None:
        run = msgspec.msgpack.encode((ids, times))
        self._db.execute("INSERT INTO streamtally_due VALUES (?, ?)", (times[0], run))

    def add_predictions(
        self, ids: list[str], times: list[int], predictions: list[bytes]
    ) -> tuple[Sequence[int], Packed]:
        """Which rows were the first for their id, and those whose label was waiting."""
        counts, joined = self.counts, Packed([], [], [])
        counts.prediction_id = counts.prediction_id or next(iter(ids), None)
        known = self._find(ids := _keys(ids))
        rows: list[Any] = list(zip(ids, times, map(bytearray, predictions), repeat(0)))
        firsts: Sequence[int] = range(len(ids))
        if len(set(ids)) < len(ids):
            firsts = sorted(dict(zip(ids[::-1], firsts[::-1], strict=True)).values())
        if known:
            fresh = []
            for place in firsts:
                id_, time, prediction, _ = rows[place]
                if old := known.get(id_):
                    if old[2] is not None:
                        continue
                    if abs(old[1] - time) <= self._wait:
                        rows[place] = (id_, time, prediction, 1)
                        joined.times.append(time)
                        joined.predictions.append(predictions[place])
                        joined.labels.append(old[3])
                    else:
                        counts.late += 1
                fresh.append(place)
            firsts = fresh
        rows = [rows[place] for place in firsts]
        self._write(_PREDICTION, rows)
        self._schedule(rows)
        counts.predictions += len(firsts)
        counts.repeated_predictions += len(ids) - len(firsts)
        counts.labelled += len(joined.times)
        return firsts, joined

    def add_labels(self, ids: list[str], times: list[int], labels: list[bytes]) -> Packed:
        """The predictions that have got their label.

        The first label for an id wins: the earliest, among those that come before its prediction.
        """
        counts, joined = self.counts, Packed([], [], [])
        counts.label_id = counts.label_id or next(iter(ids), None)
        known = self._find(ids := _keys(ids))
        waiting: dict[str, tuple[Any, ...]] = {}
        met: list[tuple[Any, ...]] = []
        for id_, time, label in zip(ids, times, labels, strict=True):
            old = known.get(id_)
            if old and old[3] is None:
                known[id_] = (id_, old[1], old[2], label)
                if abs(time - old[1]) <= self._wait:
                    met.append((id_, old[1], bytearray(label), 1))
                    joined.times.append(old[1])
                    joined.predictions.append(old[2])
                    joined.labels.append(label)
                else:
                    met.append((id_, old[1], bytearray(label), 0))
                continue
            if old and (label == old[3] or unpacked([label]) == unpacked([old[3]])):
                counts.duplicates += 1
            elif old:
                counts.conflicts += 1
            if old is None or (old[2] is None and time < old[1]):
                known[id_] = (id_, time, None, label)
                waiting[id_] = (id_, time, bytearray(label), 0)
        early = list(waiting.values())
        self._write(_LABEL, early + met)
        self._schedule(early)
        counts.labels += len(ids)
        counts.labelled += len(joined.times)
        counts.late += len(met) - len(joined.times)
        return joined

    def expire(self, watermark: int) -> Iterator[Packed]:
        """Forgets every id whose wait is over, and gives the predictions that got no label."""
        before = self.counts.cutoff(watermark)
        while ids := self._take_due(before):
            # An id is listed again if its time has changed, so its row has the last word.
            values = _listed(list(dict.fromkeys(ids))), before
            rows = sorted(self._db.execute(_UNLABELLED, values).fetchall())
            self._db.execute(_FORGET, values)
            self.counts.expired += len(rows)
            times, predictions = columns(rows, 2)
            yield Packed(times, predictions, [])

    def _take_due(self, before: int) -> list[str]:
        query = (
            "SELECT rowid, run FROM streamtally_due WHERE earliest < ? ORDER BY earliest LIMIT ?"
        )
        due: list[str] = []
        for place, run in self._db.execute(query, (before, CHUNK // _RUN)).fetchall():
            ids, times = msgspec.msgpack.decode(run)
            due += ids[: (end := bisect_left(times, before))]
            self._db.execute("DELETE FROM streamtally_due WHERE rowid = ?", (place,))
            if end < len(ids):
                self._keep_run(ids[end:], times[end:])
        return due
