"""Last: a fixed number of the newest events."""

from __future__ import annotations

import numpy as np

from streamtally._core import Dump, native
from streamtally._errors import UnorderedError
from streamtally.windows.base import Window, whole_number


class Last(Window):
    """The last `n` events to arrive. Give events a time if such tallies are to be merged."""

    _name = "last"
    _ordered = _uses_time = True

    def __init__(self, n: int) -> None:
        self._n = whole_number(n, "n", 10**9)

    @property
    def n(self) -> int:
        """How many events are in view."""
        return self._n

    def _shape(self) -> dict[str, int]:
        return {"n": self._n}

    def _new_store(self, width: int) -> native.Store:
        return native.LastStore(width, self._n)

    def _merge(self, store: native.Store, dump: Dump) -> native.Store:
        if len(dump.records) == 0:
            return store
        if store.size() > 0:
            records = np.concatenate([store.dump(), dump.records])
            if (records["tag"] == native.NO_TIME).any():
                raise UnorderedError(
                    f"Cannot merge tallies under {self!r} whose events have no times: nothing says "
                    "which are the last. Pass t= to every update, or add their snapshot()s."
                )
            # A stable sort keeps the records of one event together.
            dump = dump._replace(records=records[np.argsort(records["tag"], kind="stable")], mark=0)
        return self._restore(store.width, dump)

    def _accepts(self, dump: Dump) -> bool:
        return dump.clock == native.NO_TIME and 0 <= dump.mark <= len(dump.records)

    def __repr__(self) -> str:
        return f"Last({self._n})"

    def __str__(self) -> str:
        return f"last {self._n:,} events"
