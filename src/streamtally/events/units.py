"""Hashes the values of the `unit` column, such as users or sessions."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamtally._core import native
from streamtally.events import arrays, columns
from streamtally.events.arrays import Raw


def read(column: Raw) -> columns.Converted:
    """A unit is spelled as an id is, so 7 and "7" are one."""
    texts, faults = columns.identifiers(column)
    return hashes(texts), faults


def hashes(texts: pa.Array) -> NDArray[np.uint64]:
    """64 well-mixed bits for each text. Saved counts rely on their never changing."""
    if not len(texts):
        return np.zeros(0, np.uint64)
    data, offsets = arrays.text_buffers(texts)
    high, low = (native.hash_texts(data, offsets, seed).astype(np.uint64) for seed in (1, 2**40))
    return mixed(high << np.uint64(32) | low)  # Both halves are odd.


def mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's last step, which spreads each bit over all the others."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    result: NDArray[np.uint64] = bits ^ bits >> np.uint64(31)
    return result
