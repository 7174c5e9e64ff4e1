"""Which keys get a group of their own, and when a group gives its slot up."""

from __future__ import annotations

import itertools
import math
from typing import Any, Self

import numpy as np

from streamtally._core import Dump, native
from streamtally.tallies.accumulator import Undo
from streamtally.tallies.chunks import Chunk
from streamtally.tallies.group_keys import distinct_keys
from streamtally.tallies.state import Key, State
from streamtally.tallies.tally import Tally
from streamtally.windows import Last


class Slotted(Tally):
    """Up to `_max_groups` stores by key. The main store takes the keys that find no slot."""

    _by: list[str]
    _max_groups: int
    # The window's epoch at the last search for expired groups. The search visits every group, so
    # it runs at most once in an epoch.
    _swept: int | None = None

    def _install(self, state: State) -> Self:
        self._swept = None
        return super()._install(state)

    def _add(self, chunk: Chunk, columns: list[Any], undo: Undo) -> None:
        codes, keys = distinct_keys(columns[-len(self._by) :], self._by, chunk.admission.where)
        self._prepare(chunk, columns, undo)
        if all(stores := list(map(self._groups.get, keys))):
            chunk.add_to(self._store, stores, codes)
            return
        new = [key for key in keys if key not in self._groups]
        if len(self._groups) + len(new) <= self._max_groups:
            self._route(chunk, codes, keys, list(dict.fromkeys(new)))
            return
        # Slots come free as the clock moves, so take the rows a period at a time.
        window = self._window
        times = np.full(chunk.count, chunk.now) if chunk.t is None else chunk.t
        clocks = np.maximum(np.maximum.accumulate(times), self._store.clock)
        w = np.ones(chunk.count) if chunk.w is None else chunk.w
        claims = window._keeps(times, clocks) & ((w > 0) | isinstance(window, Last))
        epochs = np.broadcast_to(window._epoch(clocks), chunk.count)
        cuts = [0, *(np.flatnonzero(np.diff(epochs)) + 1).tolist(), chunk.count]

        def newcomers(start: int, stop: int) -> dict[Key, int]:
            """Each key in these rows that needs a slot, with its first row, in order of arrival."""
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
                self._route(chunk.between(start, stop), part, used, admitted)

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

    def _route(self, chunk: Chunk, codes: Any, keys: list[Key], admitted: list[Key]) -> None:
        """Give slots to `admitted`, then add row `i` to the group `keys[codes[i]]`, or overflow."""
        for key in admitted:
            self._groups[key] = self._window._new_store(self._store.width)
        chunk.add_to(self._store, [self._groups.get(key, self._store) for key in keys], codes)
        for key in admitted:
            if not self._groups[key].size():  # its rows had no weight, or were too old
                self._free(key)

    def _free(self, key: Key) -> None:
        self._store.too_old += self._groups.pop(key).too_old

    def _free_expired(self, coming: float) -> None:
        """Free the slots of groups that are empty or have decayed away; `coming` as in `_faded`."""
        self._swept = self._window._epoch(self._store.clock)
        self._stores()
        faded = self._faded(coming)
        for key in [k for k, s in self._groups.items() if k in faded or not s.size()]:
            self._free(key)

    def _faded(self, coming: float = -math.inf) -> set[Key | None]:
        """The groups whose share has decayed below the floor. None stands for the overflow.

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
            # Which groups have expired depends on the merged clock and total, so merge them all
            # first, and only then move those past the limit into the overflow.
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
