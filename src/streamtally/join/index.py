"""Where the rows of an id may be. It lives in memory, and is made again from the pages."""

from __future__ import annotations

import os

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Ints, native
from streamtally.join.texts import Texts

_FULLEST = 0.75
_MOVED_AT_ONCE = 1 << 20


class Index:
    """It holds hashes, so it may name a row of another id too: the caller must compare the ids."""

    def __init__(self) -> None:
        self._slots = np.zeros(1024, np.uint64)
        self.size = 0
        # At random, so that no set of ids is slow every time.
        self._seed = int.from_bytes(os.urandom(8), "little")

    def _hashes(self, ids: Texts) -> NDArray[np.uint32]:
        return native.hash_texts(ids.data, ids.offsets, self._seed)

    def _entries(self, ids: Texts, places: Ints) -> NDArray[np.uint64]:
        entries = self._hashes(ids).astype(np.uint64)
        entries <<= np.uint64(32)
        entries |= places.view(np.uint64)
        return entries

    def reserve(self, more: int) -> None:
        slots = len(self._slots)
        while self.size + more > slots * _FULLEST:
            slots *= 2
        if slots > len(self._slots):
            old, self._slots = self._slots, np.zeros(slots, np.uint64)
            # Both are in the order of the hashes, so the one takes memory as the other gives it up.
            while len(old):
                rest = max(len(old) - _MOVED_AT_ONCE, 0)
                native.index_add(self._slots, old[rest:])
                old.resize(rest, refcheck=False)

    def add(self, ids: Texts, places: Ints) -> None:
        self.reserve(len(places))
        native.index_add(self._slots, self._entries(ids, places))
        self.size += len(places)

    def remove(self, ids: Texts, places: Ints) -> None:
        self.size -= native.index_remove(self._slots, self._entries(ids, places))

    def candidates(self, ids: Texts) -> tuple[Ints, Ints]:
        """For each row that may have one of the ids: which id, in rising order, and its place."""
        return native.index_find(self._slots, self._hashes(ids))
