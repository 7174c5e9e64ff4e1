"""A column of byte strings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamtally._core import Ints, native, packed
from streamtally.tallies.coded import Coded

_MOST_SHARED = 8


@dataclass(frozen=True, slots=True)
class Texts:
    """Row `i` is `data[offsets[i]:offsets[i + 1]]`, as in Arrow. The rows fill `data`."""

    data: NDArray[np.uint8]
    offsets: Ints

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> Texts:
        offsets = np.zeros(len(texts) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)), out=offsets[1:])
        return cls(np.frombuffer(b"".join(texts), np.uint8), offsets)

    @classmethod
    def encoding(cls, values: Sequence[Any]) -> Texts:
        """Each value in MessagePack."""
        return cls.of(list(map(msgspec.msgpack.Encoder().encode, values)))

    @classmethod
    def chain(cls, parts: Sequence[Texts]) -> Texts:
        ends, size = [np.zeros(1, np.int64)], 0
        for part in parts:
            ends.append(part.offsets[1:] + size)
            size += len(part.data)
        return cls(np.concatenate([part.data for part in parts]), np.concatenate(ends))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: NDArray[Any]) -> Texts:
        return Texts(*native.take_texts(self.data, self.offsets, packed(rows, np.int64)))

    def equals(self, other: Texts, rows: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether each row equals the one of `other` that `rows` picks for it."""
        rows = packed(rows, np.int64)
        return native.equal_texts(self.data, self.offsets, other.data, other.offsets, rows)

    def distinct(self) -> tuple[NDArray[np.int32], Texts]:
        """Each row's code, and the text of each code, in order of first appearance."""
        codes, firsts = native.factorize_bytes(self.data, self.offsets)
        return codes, self if len(firsts) == len(self) else self.take(firsts)

    def distinct_ids(self) -> tuple[NDArray[np.int32], Texts]:
        """As `distinct`, but quicker where no text repeats: hashes rule out all but a few rows."""
        hashes = native.hash_texts(self.data, self.offsets, 0)
        ordered = np.sort(hashes)
        if len(shared := ordered[1:][ordered[1:] == ordered[:-1]]) <= _MOST_SHARED:
            suspects = self.take(np.flatnonzero(np.isin(hashes, shared)))
            if len(suspects.distinct()[1]) == len(suspects):
                return np.arange(len(self), dtype=np.int32), self
        return self.distinct()

    def to_list(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[start:end] for start, end in pairwise(self.offsets.tolist())]

    def decoded(self) -> Coded:
        """The values that `encoding` wrote. Each distinct one is read once."""
        codes, distinct = self.distinct()
        array = b"\xdd" + len(distinct).to_bytes(4, "big") + distinct.data.tobytes()
        return Coded(codes, msgspec.msgpack.decode(array))
