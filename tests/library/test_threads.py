"""Threads that share a tally lose no count, and each read sees one consistent state."""

import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from streamtally import Confusion, Decay, Last, Sliding, Tumbling, from_bytes

from .checks import assert_same, cells
from .kinds import KINDS
from .streams import T0, stream

WINDOWS = [None, Last(10**7), Sliding("1h"), Tumbling("1h"), Decay("1h")]


@pytest.fixture(autouse=True)
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def race(writers, read):
    """Runs the writers at once, and `read` again and again until they are done."""
    start = threading.Barrier(len(writers) + 1, timeout=60)

    def run(writer):
        start.wait()
        writer()

    with ThreadPoolExecutor(len(writers)) as pool:
        running = [pool.submit(run, writer) for writer in writers]
        start.wait()
        for _ in range(100_000):
            read()
            if all(future.done() for future in running):
                break
        for future in running:
            future.result(timeout=120)


@pytest.mark.parametrize("window", WINDOWS, ids=repr)
def test_four_writers_and_a_reader_lose_no_count(window):
    cm, rows = Confusion(window=window), np.arange(40_000) % 2

    def events():
        for i in range(10_000):
            cm.update(i % 50, i % 50, t=T0)

    def long_batches():
        for _ in range(5):
            cm.update_many(rows, rows, t=T0)

    def short_batches():
        for i in range(500):
            cm.update_many([i % 50, 0], [i % 50, 0], t=T0)

    totals = []

    def read():
        snapshot = cm.snapshot()
        totals.append(snapshot.total)
        assert snapshot.matrix().trace() == pytest.approx(snapshot.total)
        if snapshot.total:
            assert cm.f1(average="macro") == pytest.approx(1)

    race([events, events, long_batches, short_batches], read)
    want = {(i, i): 410.0 for i in range(50)} | {(0, 0): 100_910.0, (1, 1): 100_410.0}
    assert_same(cells(cm), want)
    assert totals == sorted(totals)


@pytest.mark.parametrize("window", [None, Sliding("1h")], ids=repr)
def test_a_reader_sees_all_of_a_batch_or_none(window):
    cm = Confusion(window=window)
    # The right answers all come first, so part of a batch would read too well.
    true, pred = np.ones(200_000, dtype=int), np.repeat([1, 0], 100_000)
    cm.update_many(true, pred, t=T0)

    def write():
        for _ in range(10):
            cm.update_many(true, pred, t=T0)

    def read():
        assert cm.recall() == cm.accuracy() == from_bytes(cm.to_bytes()).recall() == 0.5
        assert cm.total % 200_000 == 0

    race([write] * 4, read)
    assert cm.total == 41 * 200_000


@pytest.mark.parametrize("kind", KINDS, ids=repr)
def test_every_kind_of_tally_takes_events_batches_and_merges_at_once(kind):
    window, events = Sliding(120, step=10), stream(1200, weighted=False)
    tally = kind.make(window)

    def batches():
        for i in range(600, 900, 10):
            kind.feed_batch(tally, events[i : i + 10])

    def merges():
        for i in range(900, 1200, 10):
            tally.merge(kind.of(window, events[i : i + 10]))

    singles = [lambda i=i: kind.feed(tally, events[i : i + 300]) for i in (0, 300)]
    race([*singles, batches, merges], lambda: kind.read(tally))
    assert_same(kind.read(tally), kind.read(kind.of(window, events)))


def test_two_tallies_merging_each_other_do_not_deadlock():
    a, b = Confusion(), Confusion()
    a.update(1, 1)
    finished = []

    def merge(left, right):
        for _ in range(15):
            left.merge(right)
        for _ in range(500):
            _ = left + right
        finished.append(left)

    threads = [threading.Thread(target=merge, args=p, daemon=True) for p in ((a, b), (b, a))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(timeout=60)
    assert len(finished) == 2


@pytest.mark.parametrize("kind", KINDS, ids=repr)
def test_metrics_reports_and_frames_each_read_one_moment(kind):
    events = stream(60, weighted=False)
    tally, moments = kind.make(None), set()
    reads = [
        lambda: repr(tally.metrics()),
        lambda: repr(tally.report().to_dict()),
        lambda: repr(tally.to_frame().to_numpy().tolist()),
        lambda: tally._repr_html_(),
    ]
    for event in [None, *events]:
        kind.feed(tally, [event] if event else [])
        moments.update(read() for read in reads)
    tally = kind.make(None)

    def write():
        for event in events:
            kind.feed(tally, [event])
            time.sleep(1e-4)

    def check():
        assert {read() for read in reads} <= moments

    race([write], check)
