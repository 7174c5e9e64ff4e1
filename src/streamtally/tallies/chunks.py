"""The arguments of an update, cut into chunks whose weights and times have been checked."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from streamtally._core import Floats, Ints, native, packed
from streamtally._errors import InputError, show
from streamtally.tallies.columns import as_column, is_column, plain_scalar, to_floats, to_numpy
from streamtally.tallies.labels import Admission
from streamtally.windows import Window, times


@dataclass(slots=True)
class Chunk:
    """Consecutive events, as the compiled core takes them. The tally's `_encode` sets `keys`."""

    count: int
    w: Floats | None
    t: Ints | None
    now: int  # the time of every row, if `t` is None
    admission: Admission
    keys: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    starts: Ints | None = None  # where each row's keys start, if a row has several
    extras: Floats | None = None  # for probabilities: each key's score, log loss and squared error
    classes: int = 0  # if not 0, each key is a pair of label codes below this number
    room: Ints | None = None  # a reusable buffer that `keys` may be written into

    def between(self, start: int, stop: int) -> Chunk:
        part = replace(self, count=stop - start)
        part.w = None if self.w is None else self.w[start:stop]
        part.t = None if self.t is None else self.t[start:stop]
        if self.starts is None:
            part.keys = self.keys[start:stop]
            part.extras = None if self.extras is None else self.extras[start:stop]
        else:
            part.starts = self.starts[start : stop + 1]
        return part

    def add_to(
        self, store: native.Store, stores: list[Any] | None = None, groups: Any = None
    ) -> None:
        cells = (self.keys, self.starts, self.extras)
        native.add_rows(store, *cells, self.w, self.t, self.now, self.classes, stores, groups)


class UpdateInput:
    """The columns, weights and times of one call, checked to be of equal length.

    `single` means that the call was `update`, so error messages give no row number.
    """

    def __init__(
        self, window: Window, columns: dict[str, Any], w: Any, t: Any, *, single: bool = False
    ) -> None:
        self.window, self.single = window, single
        self.columns = list(columns.values())
        lengths = {name: _length(column) for name, column in columns.items()}
        self.w = self.t = None
        self._room: Any = None, None
        self.weight, self.now = 1.0, native.NO_TIME
        if is_column(w) and not single:
            self.w = as_column(w, "w")
            lengths["w"] = len(self.w)
        elif w is not None:
            self.weight = float(_weights([w], None, window)[0])
        if is_column(t) and not single:
            self.t = as_column(t, "t")
            lengths["t"] = len(self.t)
        else:
            self.now = one_time(window, t)
        self.count = lengths["y_true"]
        if any(length != self.count for length in lengths.values()):
            listed = ", ".join(f"{name} has {length:,}" for name, length in lengths.items())
            raise InputError(f"The columns differ in length: {listed}. Give each the same rows.")

    def slice(self, start: int, stop: int, book: native.Codebook) -> tuple[Chunk, list[Any]]:
        """The chunk of these rows, and the same rows of each column.

        A chunk is valid only until the next call. Chunks share their buffers, because fresh memory
        for each would cost a page fault every 4 kB.
        """
        count, first_row = stop - start, None if self.single else start
        if self._room[0] is None and stop < self.count:
            self._room = np.empty((2, count), np.int64)
        w = t = None
        if self.w is not None:
            w = _weights(self.w[start:stop], start, self.window)
        elif self.weight != 1:
            w = np.full(count, self.weight)
        if self.t is not None and self.window._uses_time:
            t = times.nanos_column(to_numpy(self.t[start:stop]), start, self._room[0])
            if self.window._timed and t.max() > self.window._horizon():
                latest = int(t.argmax())
                self.window._check_future(int(t[latest]), f" in row {start + latest}")
        chunk = Chunk(count, w, t, self.now, Admission(book, first_row, w), room=self._room[1])
        if count == self.count:
            return chunk, self.columns
        return chunk, [column[start:stop] for column in self.columns]


def one_time(window: Window, t: Any) -> int:
    """`t` in nanoseconds: now if a time window got none, NO_TIME if the window needs none."""
    if t is None or not window._uses_time:
        return time.time_ns() if window._timed else native.NO_TIME
    nanos = times.nanos(plain_scalar(t))
    window._check_future(nanos)
    return nanos


def _length(column: Any) -> int:
    return int(column.shape[0]) if hasattr(column, "shape") else len(column)


def _weights(column: Any, first_row: int | None, window: Window) -> Floats:
    w = packed(to_floats(column), np.float64)
    if not (w.min() >= 0 and w.max() <= window._heaviest):
        row = int(np.argmin((w >= 0) & (w <= window._heaviest)))
        where = "" if first_row is None else f" in row {first_row + row}"
        raise InputError(
            f"The weight {show(plain_scalar(to_numpy(column)[row]))}{where} cannot be counted. "
            f"Give a finite number that is not negative, at most {window._heaviest:g}; to undo an "
            "event, use revert()."
        )
    return w
