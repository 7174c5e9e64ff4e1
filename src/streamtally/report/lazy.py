"""Values that are computed when first read, so that an output pays only for what it shows."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar, overload

T = TypeVar("T")


class Deferred(Generic[T]):
    """A value that is worked out once, when it is first read, by whichever thread comes first."""

    __slots__ = ("_locks", "_value", "_work")
    _value: T

    def __init__(self, work: Callable[[], T]) -> None:
        self._work: Callable[[], T] | None = work
        # A lock for each process id, since a lock that is held during a fork is never released.
        self._locks: dict[int, threading.Lock] = {}

    def get(self) -> T:
        if self._work is not None:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                if self._work is not None:
                    self._value, self._work = self._work(), None
        return self._value


class cached(Generic[T]):
    """`functools.cached_property` without Python 3.11's lock, which a fork can leave held."""

    def __init__(self, work: Callable[[Any], T]) -> None:
        self._work, self.__doc__ = work, work.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self._work.__name__, self._work(instance))
        return value


class LazySequence(Sequence[T]):
    """`make(source)` for each of `sources`, worked out at every read and never kept.

    A slice is lazy too. It pickles as a tuple of its items, and is equal to that tuple.
    `make_plain` gives an item's JSON form, where that is quicker than making the item.
    """

    def __init__(
        self,
        make: Callable[[Any], T],
        sources: Sequence[Any],
        make_plain: Callable[[Any], Any] | None = None,
    ) -> None:
        self._make, self._sources, self._make_plain = make, sources, make_plain

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self._sources)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        if isinstance(index, slice):
            return LazySequence(self._make, self._sources[index])
        return self._make(self._sources[index])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LazySequence | tuple | list):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)

    def __repr__(self) -> str:
        return f"<LazySequence of {len(self):,}>"
