"""Which keys get a group of their own, and when a group gives its slot up."""

from __future__ import annotations

import itertools
import math
from typing import Any, Self

import numpy as np

from streamtally._core import Dump, native
from streamtally.tallies.counting import Undo
from streamtally.tallies.group_keys import distinct_keys
from streamtally.tallies.rows import Rows
from streamtally.tallies.state import Key, State
from streamtally.tallies.tally import Tally
from streamtally.windows import Last


class Slotted(Tally):
    """Up to `_max_groups` stores by key. The main store takes the keys that find no slot."""

    _by: list[str]
    _max_groups: int
    # Freeing slots looks at every group, so it is done once an epoch: this is the latest such.
    _swept: int | None = None

    def _install(self, state: State) -> Self:
        self._swept = None
        return super()._install(state)

    def _add(self, rows: Rows, columns: list[Any], undo: Undo) -> None:
        codes, keys = distinct_keys(columns[2:], self._by, rows.admission.where)
        self._prepare(rows, columns, undo)
        new = [key for key in keys if key not in self._groups]
        if len(self._groups) + len(new) <= self._max_groups:
            self._route(rows, codes, keys, list(dict.fromkeys(new)))
            return
        # Slots come free as the clock moves, so take the rows a period at a time.
        window = self._window
        times = np.full(rows.count, rows.now) if rows.t is None else rows.t
        clocks = np.maximum(np.maximum.accumulate(times), self._store.clock)
        w = np.ones(rows.count) if rows.w is None else rows.w
        claims = window._keeps(times, clocks) & ((w > 0) | isinstance(window, Last))
        epochs = np.broadcast_to(window._epoch(clocks), rows.count)
        cuts = [0, *(np.flatnonzero(np.diff(epochs)) + 1).tolist(), rows.count]

        def newcomers(start: int, stop: int) -> dict[Key, int]:
            """The first row of each key that asks for a slot, in that order."""
            asking = start + np.flatnonzero(claims[start:stop])
            firsts: dict[Key, int] = {}
            for row in asking[native.factorize_bits(codes[asking].view(np.uint32))[1]].tolist():
                if keys[codes[row]] not in self._groups:
                    firsts.setdefault(keys[codes[row]], row)
            return firsts

        def route(start: int, stop: int) -> None:
            if start < stop:
                admitted = list(newcomers(start, stop))[: self._max_groups - len(self._groups)]
                part, firsts = native.factorize_bits(codes[start:stop].view(np.uint32))
                used = [keys[code] for code in codes[start + firsts]]
                self._route(rows.between(start, stop), part, used, admitted)

        for start, stop in itertools.pairwise(cuts):
            rest = start
            if window._timed and epochs[start] != self._swept:
                unseated = list(newcomers(start, stop).values())
                if unseated := unseated[self._max_groups - len(self._groups) :]:
                    rest = unseated[0]
                    route(start, rest)
                    self._store.advance(int(clocks[rest]))
                    age = window._halvings(int(times[rest]), self._store.clock)
                    self._free_expired(math.log2(w[rest]) - age)
            route(rest, stop)

    def _route(self, rows: Rows, codes: Any, keys: list[Key], admitted: list[Key]) -> None:
        for key in admitted:
            self._groups[key] = self._window._new_store(self._store.width)
        rows.add_to(self._store, [self._groups.get(key, self._store) for key in keys], codes)
        for key in admitted:
            if not self._groups[key].size():  # its rows had no weight, or were too old
                self._free(key)

    def _free(self, key: Key) -> None:
        self._store.too_old += self._groups.pop(key).too_old

    def _free_expired(self, coming: float) -> None:
        self._swept = self._window._epoch(self._store.clock)
        self._stores()
        faded = self._faded(coming)
        for key in [k for k, s in self._groups.items() if k in faded or not s.size()]:
            self._free(key)

    def _faded(self, coming: float = -math.inf) -> set[Key | None]:
        """Under decay by time, the groups (None: the overflow) with too small a share to show.

        `coming` is the base-2 logarithm of a weight that is about to join the total.
        """
        if not (self._window._timed and self._store.floor):
            return set()
        with np.errstate(divide="ignore"):
            logs = [np.log2(self._weight(s.cells())) + s.scale for s in self._stores()]
        least = np.logaddexp2.reduce([*logs, coming]) + np.log2(self._store.floor)
        return {key for key, log in zip([None, *self._groups], logs, strict=True) if log < least}

    def _absorb(self, theirs: State) -> None:
        super()._absorb(theirs)
        limit = self._max_groups
        if self._window._timed and len(self._groups.keys() | theirs.groups.keys()) > limit:
            # Only the two together show which groups, of either side, have expired or faded.
            for key, dump in theirs.groups.items():
                self._absorb_group(key, dump, math.inf)
            self._free_expired(-math.inf)
            self._swept = None
            for key in list(self._groups)[limit:]:
                self._store = self._window._merge(self._store, Dump.of(self._groups.pop(key)))
            return
        for key, dump in theirs.groups.items():
            self._absorb_group(key, dump, limit)

    def _absorb_group(self, key: Key, dump: Dump, limit: float) -> None:
        window = self._window
        store = self._groups.get(key) or window._new_store(self._store.width)
        if window._timed:
            store.advance(self._store.clock)
        if key not in self._groups and len(self._groups) == limit:
            self._store = window._merge(self._store, dump)
            return
        self._groups[key] = window._merge(store, dump)
        if not self._groups[key].size():
            self._free(key)
