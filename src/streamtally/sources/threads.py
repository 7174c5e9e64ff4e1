"""Reads a file on several cores, and hands its batches on in order."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from streamtally.events.fields import Fields
from streamtally.events.paths import ROW
from streamtally.sources import text

T = TypeVar("T")

# Each thread holds a block and its columns, so this also bounds memory.
_MAX_THREADS = 4
_KEPT_BYTES = 16 << 20


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def parsed(
    parse: Callable[[bytes, int, int], T], blocks: Iterable[bytes], line: int, fields: Fields
) -> Generator[T, None, None]:
    """`parse(block, its first line, its line ends)` of each block. The first starts on `line`."""
    threads = 1 if ROW in fields.wanted() else min(cores(), _MAX_THREADS)  # It counts in order.
    pending: deque[Future[T]] = deque()
    with _pool(threads) as pool:
        for block in blocks:
            pending.append(pool.submit(parse, block, line, lines := text.count_lines(block)))
            line += lines
            if len(pending) > threads + 1 or len(block) > 4 * text.BLOCK_BYTES:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """The same items, none of which is None. Another thread makes the next two meanwhile."""
    with _pool(1) as pool:
        pending = deque(pool.submit(next, items, None) for _ in range(2))
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item


def _pool(threads: int) -> ThreadPoolExecutor:
    # Once glibc has seen so large a buffer freed, it keeps smaller ones for reuse. Otherwise each
    # batch's arrays would be fresh memory, at the cost of a page fault every 4 kB.
    bytes(_KEPT_BYTES)
    return ThreadPoolExecutor(threads, "streamtally-read")
