"""The compiled counting core, and the types of what it hands out. Nothing here is public."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamtally._core.native import Store

Label: TypeAlias = int | str
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Records: TypeAlias = NDArray[Any]  # with the fields tag, key, n and sums


class Dump(NamedTuple):
    """All that a store holds, as plain values."""

    records: Records
    clock: int  # the latest time seen, in nanoseconds; under Decay(events=), the number of events
    mark: int  # Decay's landmark, or Last's summing position: see docs/format.md
    too_old: int

    @classmethod
    def of(cls, store: Store) -> Dump:
        return cls(store.dump(), store.clock, store.mark, store.too_old)


def packed(array: NDArray[Any], dtype: Any = None) -> NDArray[Any]:
    """The array as the kernels take it, contiguous and aligned: itself, if it is so already."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()
