"""The join of whole files. Rows are sorted on disk, so their order does not matter."""

from __future__ import annotations

import time
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from streamtally._garbage import gc_paused
from streamtally.events.batch import Batch
from streamtally.join.joiner import Joiner
from streamtally.join.pairing import CHUNK, Packed, columns, insert, packed, unpacked
from streamtally.tallies.columns import factorize
from streamtally.windows.times import SECOND

_SETUP = (
    "PRAGMA cache_size = -8192",  # It also bounds the memory of each sort.
    "PRAGMA threads = 1",
    "CREATE TABLE predictions (id TEXT, time INTEGER, value BLOB)",
    "CREATE TABLE labels (id TEXT, time INTEGER, value BLOB)",
    "CREATE TABLE firsts (id TEXT PRIMARY KEY, time, value, duplicates, conflicts) WITHOUT ROWID",
)
_FIRST_LABELS = """
INSERT INTO firsts SELECT id, time, value, 0, 0 FROM labels WHERE true ORDER BY id, time, value
ON CONFLICT (id) DO UPDATE SET duplicates = duplicates + (value = excluded.value),
    conflicts = conflicts + (value != excluded.value)"""
_LATEST = """
SELECT max(time) FROM (SELECT time FROM predictions UNION ALL SELECT time FROM labels)
WHERE time <= ?"""
# Beside min(), SQLite takes the other columns from the row that has the minimum.
_JOINED = """
SELECT p.time, p.value, l.value, l.time
FROM (SELECT id, min(time) AS time, value FROM predictions GROUP BY id) AS p
LEFT JOIN firsts AS l ON l.id = p.id ORDER BY p.time"""


class WholeJoiner(Joiner):
    """Takes all the rows of both sides; `finish` then emits them, in time order."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        with self._state.writing():
            for statement in _SETUP:
                self._state.db.execute(statement)

    def _keep(self, table: str, ids: list[str], times: list[int], values: list[bytes]) -> None:
        rows = zip(ids, times, map(bytearray, values), strict=True)
        insert(self._state.db, f"INSERT INTO {table} VALUES {{}}", "(?, ?, ?)", rows)

    def _take_predictions(
        self, part: Batch, ids: list[str], times: list[int], rows: list[bytes]
    ) -> None:
        self._keep("predictions", ids, times, rows)
        self._counts.repeated_predictions += len(ids)  # less the firsts, once they are known
        self._counts.prediction_id = self._counts.prediction_id or ids[0]

    def _take_labels(self, ids: list[str], times: list[int], labels: list[bytes]) -> None:
        self._keep("labels", ids, times, labels)
        self._counts.labels += len(ids)
        self._counts.label_id = self._counts.label_id or ids[0]

    def finish(self) -> None:
        """With no wait nothing more can come, so every prediction without a label expires."""
        counts, db, before = self._counts, self._state.db, 2**63 - 1
        if counts.wait is not None and self._latest is not None:
            before = counts.cutoff(self._reached(self._latest))
        with self._state.writing(), gc_paused():
            db.execute(_FIRST_LABELS)
            repeats = db.execute("SELECT total(duplicates), total(conflicts) FROM firsts")
            counts.duplicates, counts.conflicts = map(int, repeats.fetchone())
            cursor = db.execute(_JOINED)
            while rows := cursor.fetchmany(CHUNK):
                times, predictions, labels, label_times = columns(rows, 4)
                self._count_all(Packed(times, predictions, labels), label_times, before)
        counts.repeated_predictions -= counts.predictions

    def _reached(self, latest: int) -> int:
        """The latest time that can be real: one mistyped year must not expire all that waits."""
        if latest <= (tomorrow := time.time_ns() + 86_400 * SECOND):
            return latest
        with self._state.writing():
            [real] = self._state.db.execute(_LATEST, (tomorrow,)).fetchone()
        return latest if real is None else int(real)

    def _count_all(self, events: Packed, label_times: list[int | None], before: int) -> None:
        counts, batch = self._counts, self._batch(events)
        wait = 2**64 if counts.wait is None else counts.wait
        pairs = zip(events.times, label_times, strict=True)
        timely = [known is not None and abs(known - t) <= wait for t, known in pairs]
        joined = np.array(timely)
        expired = ~joined & (np.array(events.times) < before)
        counts.predictions += len(batch)
        counts.labelled += int(joined.sum())
        counts.late += len(batch) - label_times.count(None) - int(joined.sum())
        counts.expired += int(expired.sum())
        labels, assumed = events.labels, np.zeros_like(expired)
        if self._spec.unlabelled_as is not None:
            [instead], assumed = packed([self._spec.unlabelled_as]), expired
            labels = [own if kept else instead for own, kept in zip(labels, timely, strict=True)]
        kept = joined | assumed
        truth = factorize(unpacked(list(compress(labels, kept.tolist()))))
        self._emit(replace(batch.take(kept), y_true=truth, assumed=assumed[kept]))
        # Last, since arrivals move the clock, which would make the first of these events too old.
        self._emit(batch)
