"""Notices a column of ids or scores that was named as labels or groups."""

from __future__ import annotations

import re
from collections.abc import Sequence

from streamtally._errors import InputError, show
from streamtally.events.batch import Batch
from streamtally.events.limits import ID_REPEATS, ID_ROWS

_FRACTION = re.compile(r"-?\d*[.,]\d+(e[+-]?\d+)?|-?\d+e-\d+", re.IGNORECASE)
_MENDS = {
    "`true`": "Name a column of labels.",
    "`pred`": "Name a column of labels, or name scores with `score`.",
}


def scores_as_labels(true: Sequence[object], predicted: Sequence[object]) -> str | None:
    """What to tell the user, if the distinct predicted labels look like scores."""
    truths, predictions = (
        [value for value in values if isinstance(value, str) and _FRACTION.fullmatch(value)]
        for values in (true, predicted)
    )
    # Fractions in both columns are classes, such as ratings in half stars.
    if truths or len(predictions) <= len(predicted) / 2:
        return None
    return (
        f"The predictions are numbers such as {show(predictions[0])}, not labels. "
        "Name their column with `score`."
    )


class IdCheck:
    """Judges the first rows of a stream, however they are divided into batches.

    A window forgets classes and groups, so their limits alone would let ids pass for ever.
    """

    def __init__(self) -> None:
        self._rows = 0
        self._seen: dict[str, set[object]] = {}
        self._cleared: set[str] = set()

    def check(self, batch: Batch) -> None:
        """Raises InputError once a column has shown itself to hold ids."""
        size = min(len(batch), ID_ROWS - self._rows)
        if not size:
            return
        rows = self._rows + size
        columns = {"`true`": batch.y_true, "`pred`": batch.y_pred}
        columns |= {f"`by` {show(name)}": column for name, column in batch.by.items()}
        for setting, column in columns.items():
            if column is None or setting in self._cleared:
                continue
            seen = self._seen.setdefault(setting, set())
            seen.update(column.values[code] for code in set(column.codes[:size].tolist()))
            if rows - len(seen) > ID_REPEATS:
                self._cleared.add(setting)
                del self._seen[setting]
            elif rows == ID_ROWS:
                mend = _MENDS.get(setting, "Name a column of groups, such as a country.")
                raise InputError(
                    f"The column of {setting} has {len(seen):,} different values in its first "
                    f"{rows:,} rows, such as {show(column.values[column.codes[0]])}: they look "
                    f"like ids or scores. {mend}"
                )
        self._rows = rows
