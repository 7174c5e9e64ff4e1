"""Grouped: one tally for each segment, under one clock."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np

from streamtally._core import Dump, Ints, Label, Records, native
from streamtally._errors import InputError, show
from streamtally.tallies import state as states
from streamtally.tallies.counting import Undo
from streamtally.tallies.group_keys import as_value, distinct_keys, in_order, key_columns
from streamtally.tallies.labels import as_text
from streamtally.tallies.rows import Batch, Rows
from streamtally.tallies.state import Key, State
from streamtally.tallies.tally import Tally
from streamtally.windows import AllTime, Window
from streamtally.windows.base import whole_number
from streamtally.windows.times import Time

T = TypeVar("T", bound=Tally)
_UNSET: Any = object()


class Grouped(Tally, Generic[T]):
    """A tally like the empty `tally` for each distinct value of the `by` columns.

    Past `max_groups`, new keys count in `overflow`, so `overall()` stays exact. Whatever is read
    from it is an independent copy: count only through the Grouped itself.

    >>> from streamtally import Confusion
    >>> g = Grouped(Confusion(), by="model")
    >>> g.update_many({"model": ["v1", "v1", "v2"]}, [1, 1, 1], [1, 0, 1])
    >>> g["v1"].recall(), g.overall().total
    (0.5, 3.0)
    """

    _kind = "grouped"

    def __init__(self, tally: T, by: str | Sequence[str], max_groups: int = 10_000) -> None:
        if not isinstance(tally, Tally) or isinstance(tally, Grouped):
            raise InputError(
                f"Grouped takes a tally such as Confusion(), not {show(tally)}. "
                "To group by several columns, list them all in by."
            )
        if tally._store.size():
            raise InputError("Grouped takes an empty tally, as a pattern. Pass its clone().")
        names = [by] if isinstance(by, str) or not isinstance(by, Sequence) else list(by)
        if not names or not all(isinstance(n, str) for n in names) or len(set(names)) < len(names):
            raise InputError(f"by={show(by)} must name one or more different columns.")
        self._by = [as_text(name, "by") for name in names]
        self._max_groups = whole_number(max_groups, "max_groups", 10**7)
        # The pattern counts nothing itself. It turns events into cells, with the shared codebook.
        self._pattern = tally.clone()
        self._setup(tally._window, tally._store.width, tally._max_classes)
        self._book, self._shifts = self._pattern._book, tally._shifts
        self._swept: int | None = None  # the epoch in which expired groups were last freed

    def _settings(self) -> dict[str, Any]:
        return {"tally": self._pattern, "by": self.by, "max_groups": self._max_groups}

    def _like(self, window: Window) -> Self:
        return type(self)(self._pattern._like(window), self._by, self._max_groups)

    def _valid_keys(self, keys: Ints) -> bool:
        return self._pattern._valid_keys(keys)

    def _check_labels(self, found: dict[Label, str]) -> None:
        self._pattern._check_labels(found)

    def _cells_per_row(self, batch: Batch) -> int:
        return self._pattern._cells_per_row(batch)

    def _once_per_event(self, records: Records) -> Records:
        return self._pattern._once_per_event(records)

    def _as_text(self) -> None:
        with self._guard:
            self._pattern._as_text()

    def _install(self, state: State) -> Self:
        self._swept = None
        return super()._install(state)

    @property
    def by(self) -> list[str]:
        """The names of the columns that make a key."""
        return self._by[:]

    def _parts(self, key: Any) -> tuple[Any, ...]:
        parts = tuple(key) if isinstance(key, tuple | list) else (key,)
        if len(parts) != len(self._by):
            raise InputError(f"The key {show(key)} must have a value for each of {show(self._by)}.")
        return parts

    def _key(self, key: Any) -> Key:
        return tuple(map(as_value, self._parts(key), self._by))

    # Counting.

    def update(
        self,
        key: Any,
        y_true: Any,
        y_pred: Any = _UNSET,
        w: float = 1.0,
        t: Time | None = None,
        *,
        y_score: Any = _UNSET,
    ) -> None:
        """Count one event in the group `key`: a tuple, or with one `by` column a bare value."""
        other = (
            y_pred if y_score is _UNSET and y_pred is not _UNSET else self._named(y_pred, y_score)
        )
        with self._guard:
            try:
                store = self._groups.get(key if type(key) is tuple else (key,))
            except TypeError:
                store = None
            if store and self._pattern._try_in_group(store, self._store, y_true, other, w, t):
                return
        keys = [[part] for part in self._parts(key)]
        self._count(self._batch(keys, [y_true], [other], w, t, single=True))

    def update_many(
        self,
        keys: Any,
        y_true: Any,
        y_pred: Any = _UNSET,
        w: Any = None,
        t: Any = None,
        *,
        y_score: Any = _UNSET,
    ) -> None:
        """Count a batch, all of it or none. `keys` is a dict of columns, or a dataframe."""
        other = (
            y_pred if y_score is _UNSET and y_pred is not _UNSET else self._named(y_pred, y_score)
        )
        self._count(self._batch(key_columns(keys, self._by), y_true, other, w, t, single=False))

    def _named(self, y_pred: Any, y_score: Any) -> Any:
        if y_pred is not _UNSET or y_score is _UNSET or self._pattern._second != "y_score":
            raise TypeError(f"After y_true, this tally takes {self._pattern._second} alone.")
        return y_score

    def _batch(
        self, keys: list[Any], y_true: Any, other: Any, w: Any, t: Any, single: bool
    ) -> Batch:
        columns = self._pattern._columns(y_true, other)
        columns |= {f"the group {n}": column for n, column in zip(self._by, keys, strict=True)}
        return Batch(self._window, columns, w, t, single=single)

    def _encode(self, rows: Rows, columns: list[Any]) -> None:
        self._pattern._encode(rows, columns[:2])

    def _add(self, rows: Rows, columns: list[Any], undo: Undo) -> None:
        codes, keys = distinct_keys(columns[2:], self._by, rows.admission.where)
        self._prepare(rows, columns, undo)
        new = [key for key in keys if key not in self._groups]
        if len(self._groups) + len(new) <= self._max_groups:
            self._route(rows, codes, keys)
            return
        # Slots come free as the clock moves, so take the rows a period at a time.
        clocks = np.full(rows.count, rows.now) if rows.t is None else np.maximum.accumulate(rows.t)
        epochs = np.broadcast_to(self._window._epoch(clocks), rows.count)
        cuts = [0, *(np.flatnonzero(np.diff(epochs)) + 1).tolist(), rows.count]
        for start, stop in itertools.pairwise(cuts):
            if self._window._timed:
                self._store.advance(int(clocks[start]))
            self._free_expired()
            part, firsts = native.factorize_bits(codes[start:stop].view(np.uint32))
            self._route(rows.between(start, stop), part, [keys[c] for c in codes[start + firsts]])

    def _route(self, rows: Rows, codes: Any, keys: list[Key]) -> None:
        new = [key for key in keys if key not in self._groups]
        admitted = list(dict.fromkeys(new))[: self._max_groups - len(self._groups)]
        for key in admitted:
            self._groups[key] = self._window._new_store(self._store.width)
        rows.add_to(self._store, [self._groups.get(key, self._store) for key in keys], codes)
        for key in admitted:
            if not self._groups[key].size():  # its rows had no weight, or were too old
                self._free(key)

    def _free(self, key: Key) -> None:
        self._store.too_old += self._groups.pop(key).too_old

    def _free_expired(self) -> None:
        epoch = self._window._epoch(self._store.clock)
        if epoch != self._swept:
            self._swept = epoch
            self._stores()
            faded = self._faded()
            for key in [k for k, s in self._groups.items() if k in faded or not s.size()]:
                self._free(key)

    def _faded(self) -> set[Key]:
        """Under decay by time, the groups whose share of the total has fallen out of view."""
        if not (self._window._timed and self._store.floor):
            return set()
        stores = self._stores()
        with np.errstate(divide="ignore"):
            logs = np.array([np.log2(self._weight(s.cells())) + s.scale for s in stores])
        least = np.logaddexp2.reduce(logs) + np.log2(self._store.floor)
        return {key for key, log in zip(self._groups, logs[1:], strict=True) if log < least}

    def _absorb(self, theirs: State) -> None:
        super()._absorb(theirs)
        if len(self._groups.keys() | theirs.groups.keys()) > self._max_groups:
            self._swept = None
            self._free_expired()
        for key, dump in theirs.groups.items():
            self._absorb_group(key, dump)

    def _absorb_group(self, key: Key, dump: Dump) -> None:
        window = self._window
        store = self._groups.get(key) or window._new_store(self._store.width)
        if window._timed:
            store.advance(self._store.clock)
        if key not in self._groups and len(self._groups) == self._max_groups:
            self._store = window._merge(self._store, dump)
            return
        self._groups[key] = window._merge(store, dump)
        if not self._groups[key].size():
            self._free(key)

    # Reading.

    def _tally(self, labels: list[Label], dump: Dump, window: Window | None = None) -> T:
        state = states.compacted(State(labels, dump, {}), self._shifts)
        return self._pattern._like(window or self._window)._install(state)

    def _copy_of(self, store: native.Store) -> T:
        if self._window._timed:
            store.advance(self._store.clock)
        return self._tally(self._book.labels, Dump.of(store))

    def keys(self) -> list[Key]:
        """The keys of the groups that have events in view, sorted."""
        with self._guard:
            self._stores()
            shown = {key for key, store in self._groups.items() if len(store.cells())}
            return sorted(shown - self._faded(), key=in_order)

    def items(self) -> list[tuple[Key, T]]:
        """`(key, tally)` for each of `keys()`."""
        with self._guard:
            return [(key, self._copy_of(self._groups[key])) for key in self.keys()]

    def __getitem__(self, key: Any) -> T:
        """A copy of one group's tally, window and all. KeyError if nothing of it is kept."""
        with self._guard:
            store = self._groups.get(self._key(key))
            tally = None if store is None else self._copy_of(store)
        if tally is None or not tally._store.size():
            raise KeyError(key)
        return tally

    def __contains__(self, key: object) -> bool:
        return self._key(key) in self.keys()

    def __iter__(self) -> Iterator[Key]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.keys())

    def __bool__(self) -> bool:
        return True  # like every other tally, even with no groups

    @property
    def overflow(self) -> T:
        """The events of the keys that found no free slot. While it has any, groups are partial."""
        with self._guard:
            return self._copy_of(self._store)

    def overall(self) -> T:
        """The sum of every group's snapshot and the overflow's: one tally with no window."""
        view = self._view()
        records = np.concatenate([dump.records for dump in view.dumps()])
        return self._tally(view.labels, states.unwindowed(records), AllTime())

    def rollup(self, *by: str | Sequence[str]) -> Grouped[T]:
        """A new Grouped by only these columns.

        It keeps the window, but for `Last` and `Decay(events=)`, where it adds snapshots.
        """
        names = [name for item in by for name in ([item] if isinstance(item, str) else item)]
        if not names or not set(names) <= set(self._by):
            raise InputError(f"Cannot roll up by {show(names)}. Choose from {show(self._by)}.")
        places = [self._by.index(name) for name in names]
        window = AllTime() if self._window._ordered else self._window
        with self._guard:
            state = self._view() if self._window._ordered else self._export()
        result = Grouped(self._pattern._like(window), names, self._max_groups)
        result._install(state._replace(groups={}))
        for key, dump in state.groups.items():
            result._absorb_group(tuple(key[place] for place in places), dump)
        return result

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, {len(self):,} groups by {show(self._by)}>"
