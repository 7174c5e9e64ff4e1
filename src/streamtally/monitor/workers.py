"""Shares many log files among the machine's cores."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import Any

import numpy as np

from streamtally._errors import Error, MergeError
from streamtally.monitor.listener import Listener
from streamtally.sources.threads import cores
from streamtally.tallies import Grouped
from streamtally.trackers.shard import Shard

# Below this, starting the workers would take longer than they save.
WORTHWHILE_BYTES = 48 << 20
_SHARES_PER_CORE = 4
_PACKED = (".parquet", ".gz", ".zst", ".bz2", ".zip", ".xlsx")


def shares(paths: Sequence[str]) -> list[Sequence[str]]:
    """The files in order, cut into runs of about equal work; one run if they are not worth it."""
    if len(paths) < 2 or cores() < 2 or not all(map(_any_process_can_open, paths)):
        return [paths]
    work = np.cumsum([os.path.getsize(p) * (4 if p.endswith(_PACKED) else 1) for p in paths])
    if work[-1] < WORTHWHILE_BYTES:
        return [paths]
    marks = np.linspace(0, work[-1], cores() * _SHARES_PER_CORE + 1)[1:-1]
    cuts = sorted({0, len(paths), *np.searchsorted(work, marks, "right").tolist()})
    return [paths[start:stop] for start, stop in pairwise(cuts)]


def _any_process_can_open(path: str) -> bool:
    """/dev/stdin and /dev/fd/3 can be files too, but in a worker they would be other ones."""
    own = ("/dev/std", "/dev/fd/", "/proc/")
    return path != "-" and os.path.isfile(path) and not os.path.abspath(path).startswith(own)


def merged(
    count: Callable[[Sequence[str]], Shard],
    runs: Sequence[Sequence[str]],
    listener: Listener,
) -> Shard | None:
    """The shard of all the runs, or None if only one pass over them can give the answer."""
    shard, title = None, f"{sum(map(len, runs)):,} files"
    listener.progress(title, 0)
    with closing(counted(count, runs)) as parts:
        for done, part in enumerate(parts, 1):
            try:
                shard = part if shard is None else shard.merge(part)
            except MergeError:  # One pass names the file that does not go with the others.
                return None
            if any(isinstance(t, Grouped) and t.overflow.total for t in part.counts.windowed()):
                return None  # A group that other runs keep may have lost rows to the overflow.
            if "score_out_of_range" in shard.skips.counts and not shard.seen.has_scores:
                return None  # One pass may have given up the scores before it came to those rows.
            listener.progress(f"{shard.events:,} events  {title}", done / len(runs))
    return shard


def counted(
    count: Callable[[Sequence[str]], Shard], runs: Sequence[Sequence[str]]
) -> Generator[Shard, None, None]:
    """The shard of each run, in order, each counted in a worker process."""
    import multiprocessing.connection

    # A forked child would inherit Arrow's threads in whatever state they were.
    context = multiprocessing.get_context("spawn")
    # Each worker has a pipe of its own, which ends when it dies. A ProcessPoolExecutor waits for
    # ever if one is ended while it sends a result.
    workers: dict[Any, Any] = {}
    waiting = list(enumerate(runs))[::-1]
    done: dict[int, Shard | Exception] = {}
    try:
        for _ in range(min(cores(), len(runs))):
            pipe, theirs = context.Pipe()
            worker = context.Process(target=_work, args=(count, theirs), daemon=True)
            worker.start()
            workers[pipe] = worker
            theirs.close()
        for index in range(len(runs)):
            try:
                if index == 0:
                    for pipe in workers:
                        pipe.send(waiting.pop())
                while index not in done:
                    ready: list[Any] = multiprocessing.connection.wait(workers)
                    for pipe in ready:
                        done.update([pipe.recv()])
                        if waiting:
                            pipe.send(waiting.pop())
            except (EOFError, OSError):
                raise Error(
                    "A worker process died. Check that the machine has memory to spare."
                ) from None
            if isinstance(result := done.pop(index), Exception):
                raise result
            yield result
    finally:
        for pipe, worker in workers.items():
            worker.kill()
            worker.join()
            pipe.close()


def _work(count: Callable[[Sequence[str]], Shard], pipe: Any) -> None:
    _follow_the_parent()
    with suppress(EOFError, ConnectionError):
        while True:
            index, run = pipe.recv()
            try:
                result: Shard | Exception = count(run)
            except Exception as error:
                result = error
            pipe.send((index, result))


def _follow_the_parent() -> None:
    """Leaves Ctrl-C to the parent, and stops counting if that is killed."""
    import multiprocessing

    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_it() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_it, daemon=True).start()
