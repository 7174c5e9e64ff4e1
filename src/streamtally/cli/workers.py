"""Shares many log files among the machine's cores."""

from __future__ import annotations

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from itertools import pairwise

import numpy as np

from streamtally._errors import Error
from streamtally.monitor.ledger import Ledger

# Below this, starting the workers would take longer than they save.
WORTHWHILE_BYTES = 48 << 20
_SHARES_PER_CORE = 4
_PACKED = (".parquet", ".gz", ".zst", ".bz2", ".zip", ".xlsx")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def shares(paths: Sequence[str]) -> list[Sequence[str]]:
    """The files in order, cut into runs of about equal work; one run if they are not worth it."""
    if len(paths) < 2 or cores() < 2 or not all(map(os.path.isfile, paths)):
        return [paths]
    work = np.cumsum([os.path.getsize(p) * (4 if p.endswith(_PACKED) else 1) for p in paths])
    if work[-1] < WORTHWHILE_BYTES:
        return [paths]
    marks = np.linspace(0, work[-1], cores() * _SHARES_PER_CORE + 1)[1:-1]
    cuts = sorted({0, len(paths), *np.searchsorted(work, marks, "right").tolist()})
    return [paths[start:stop] for start, stop in pairwise(cuts)]


def counted(
    count: Callable[[Sequence[str]], Ledger], runs: Sequence[Sequence[str]]
) -> Iterator[Ledger]:
    """The ledger of each run, in order, each counted in a worker process."""
    # A forked child would inherit Arrow's threads in whatever state they were.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(min(cores(), len(runs)), context, _leave_signals_to_the_parent)
    try:
        yield from pool.map(count, runs)
    except BrokenExecutor:
        raise Error("A worker process died. Check that the machine has memory to spare.") from None
    finally:
        workers = multiprocessing.active_children()
        pool.shutdown(wait=False, cancel_futures=True)
        for worker in workers:  # After an error, the others' files are of no use.
            worker.terminate()


def _leave_signals_to_the_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
