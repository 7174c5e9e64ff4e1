"""Takes over the pending rows of release 0.1.0, which kept a row of SQLite for each id."""

from __future__ import annotations

import re
import sqlite3
from typing import Any

import msgspec
import numpy as np

from streamtally._errors import FormatError
from streamtally.join import pending
from streamtally.join.pages import DAMAGED
from streamtally.join.pending import JOINED, LATE, MATCHED, UNMATCHED, WAITING, Pending
from streamtally.join.rows import Rows
from streamtally.join.texts import Texts

_HAS_ROWS = "SELECT 1 FROM sqlite_master WHERE name = 'streamtally_pending'"
_ROWS = "SELECT id, time, prediction, label, joined FROM streamtally_pending ORDER BY time"
_ESCAPED = re.compile("\1(.)")  # It wrote NUL as \1\2, and \1 twice.
# Stops release 0.1.0 from opening an upgraded state: it tries to index this view, and fails.
_BAR = "CREATE VIEW IF NOT EXISTS streamtally_due AS SELECT 'Upgrade streamtally' AS earliest"


def upgrade(db: sqlite3.Connection, into: Pending, of_library: bool) -> None:
    """Moves the rows within the open transaction, so a crash leaves the state as it was."""
    if db.execute(_HAS_ROWS).fetchall():
        cursor = db.execute(_ROWS)
        while rows := cursor.fetchmany(pending.CHUNK):
            try:
                _add_predictions(into, [row for row in rows if row[2] is not None], of_library)
                _add_labels(into, [row for row in rows if row[3] is not None])
            except (ValueError, TypeError):
                raise FormatError(DAMAGED) from None
        db.execute("DROP TABLE streamtally_pending")
        db.execute("DROP TABLE IF EXISTS streamtally_due")
    db.execute(_BAR)


def _ids(ids: Any) -> Texts:
    plain = (_ESCAPED.sub(lambda mark: "\0" if mark[1] == "\2" else "\1", id_) for id_ in ids)
    return Texts.of([id_.encode() for id_ in plain])


def _add_predictions(into: Pending, rows: list[Any], of_library: bool) -> None:
    if not rows:
        return
    ids, times, saved, _, joined = zip(*rows, strict=True)
    fields = map(msgspec.msgpack.decode, saved)
    values, scores, weights = zip(*(_parts(own, of_library) for own in fields), strict=True)
    score, weight = np.array(scores, np.float64), np.array(weights, np.float64)  # None is NaN.
    new = Rows.of(_ids(ids), times, Texts.encoding(values), score, weight)
    into.add(new, np.where(joined, JOINED, WAITING))


def _parts(fields: list[Any], of_library: bool) -> tuple[list[Any], Any, Any]:
    """A prediction's value, score and weight."""
    if of_library:
        said, weight, keys = fields
        y_pred, score = (None, said) if isinstance(said, float) else (said, None)
    else:
        y_pred, score, weight, *keys = fields
    return [y_pred, *(keys or ())], score, weight


def _add_labels(into: Pending, rows: list[Any]) -> None:
    if not rows:
        return
    ids, times, predictions, labels, joined = zip(*rows, strict=True)
    met = [prediction is not None for prediction in predictions]
    states = np.where(joined, MATCHED, np.where(met, LATE, UNMATCHED))
    into.add(Rows.of(_ids(ids), times, Texts.of(labels)), states)
