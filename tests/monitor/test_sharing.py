"""Threads share a monitor, and processes share a `state`. Each event counts once."""

import multiprocessing
import pickle
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from prometheus_client import CollectorRegistry
from services.process import PATIENCE, wait_for

from streamtally import InputError, MergeError, Monitor
from streamtally.prometheus import Collector

HIT, MISS = {"y_true": 1, "y_pred": 1}, {"y_true": 1, "y_pred": 0}


def hits_and_misses(monitor):
    overall = monitor.report().overall
    hits = round(overall.total * overall.recall)
    return hits, overall.total - hits


def test_threads_update_and_read_at_once(state):
    with Monitor(state=state) as monitor:

        def work(_):
            for _ in range(10):
                for _ in range(300):
                    monitor.update(HIT)
                monitor.update_many({"y_true": [1] * 100, "y_pred": [0] * 100})
                monitor.report()
                monitor.checkpoint()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    assert hits_and_misses(Monitor().read(state)) == (12_000, 4000)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_children_save_their_own_events_and_not_their_parents(state):
    def work():
        for _ in range(10):
            monitor.update(MISS)

    with Monitor(state=state) as monitor:
        for _ in range(5):
            monitor.update(HIT)
        children = [multiprocessing.get_context("fork").Process(target=work) for _ in range(3)]
        for child in children:
            child.start()
        for child in children:
            child.join(PATIENCE)
        assert [child.exitcode for child in children] == [0, 0, 0]
        assert hits_and_misses(monitor) == (5, 30)


def test_a_scrape_covers_every_monitor_of_the_same_name(state):
    first, second, other = (Monitor(state=state, name=name) for name in ("a", "a", "b"))
    with first, second, other:
        registry = CollectorRegistry()
        registry.register(Collector(first))
        first.update(HIT)
        for monitor in (second, other):
            monitor.update_many([MISS] * 3)
            monitor.checkpoint()
        assert registry.get_sample_value("streamtally_recall", {"average": "binary"}) == 0.25
        assert hits_and_misses(other) == (0, 3)


def test_a_copy_is_detached_from_the_state(state):
    with Monitor(state=state, group="g") as monitor:
        monitor.update(HIT)
        pickled = pickle.dumps(monitor)
        assert state.encode() not in pickled  # It may hold a password.
        with pickle.loads(pickled) as twin:
            twin.update(MISS)
        assert (hits_and_misses(monitor), hits_and_misses(twin)) == ((1, 0), (1, 1))


def test_monitors_on_one_state_do_not_add_up_to_twice_its_events(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = Monitor(state="state.db"), Monitor(state=tmp_path / "state.db")
    with first, second, Monitor(state="state.db", name="other") as other:
        first.update(HIT)
        first.checkpoint()
        other.update(MISS)
        for start in (first, other + first, 0 + first):
            with pytest.raises(MergeError, match="twice"):
                start += second
        assert (hits_and_misses(first), hits_and_misses(second + other)) == ((1, 0), (1, 1))


def test_a_short_list_of_events_does_not_wait_for_a_locked_store(tmp_path):
    with Monitor(state=(state := tmp_path / "state.db")) as monitor, ThreadPoolExecutor(2) as pool:
        monitor.update_many([HIT])
        with closing(sqlite3.connect(state, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            monitor.update(HIT)
            saving = pool.submit(monitor.checkpoint)
            for _ in range(200):
                pool.submit(monitor.update_many, [MISS] * 2).result(PATIENCE)
            assert not saving.done()
        saving.result(PATIENCE)
    assert hits_and_misses(Monitor().read(state)) == (2, 400)


@pytest.mark.filterwarnings("ignore:.*The counts are kept")
def test_counting_goes_on_through_an_outage(postgres):
    with Monitor(state=(state := postgres.database())) as monitor:
        monitor.update(HIT)
        monitor.checkpoint()
        postgres.stop()
        try:
            monitor.update_many([MISS] * 3)
            assert hits_and_misses(monitor) == (1, 3)
            assert [warning.kind for warning in monitor.report().warnings] == ["store"]
        finally:
            postgres.start()
    assert hits_and_misses(Monitor().read(state)) == (1, 3)


def test_other_settings_on_the_same_state_are_refused(state):
    with Monitor(state=state) as monitor:
        monitor.update(HIT)
    with pytest.raises(InputError, match="`by`"):
        Monitor(state=state, by="site")


@pytest.mark.filterwarnings("ignore:Skipped")
def test_checkpoints_start_although_the_first_event_is_refused(tmp_path):
    state = tmp_path / "state.db"
    with Monitor(state=state) as monitor, Monitor(state=state) as reader:
        for label in ("spam", 1, 1):
            monitor.update({"y_true": label, "score": 0.9})
        wait_for(lambda: reader.report().events == 2, "a checkpoint", 20)
        assert sum(reader.report().skipped.values()) == 1


def test_another_thread_may_close_a_monitor_that_watches(tmp_path):
    (log := tmp_path / "log.csv").write_text("y_true,y_pred\n1,1\n1,0\n")
    monitor, seen = Monitor(interval=0.02, state=tmp_path / "state.db"), []
    reports = monitor.watch(log)
    thread = threading.Thread(target=lambda: seen.extend(r.events for r in reports), daemon=True)
    thread.start()
    wait_for(lambda: 2 in seen, "the rows")
    monitor.close()
    thread.join(PATIENCE)
    assert not thread.is_alive()
    assert hits_and_misses(Monitor().read(tmp_path / "state.db")) == (1, 1)


def test_a_buffered_event_outlasts_a_change_of_the_decoder():
    """Another thread's `read` or merge may replace the decoder that took it."""
    monitor = Monitor()
    monitor.update(HIT)
    monitor.update(HIT | {"y_true": {"a": 1}})
    monitor._counts._install(monitor._counts.shard)
    with pytest.warns(UserWarning, match="wrong_type"):
        report = monitor.report()
    assert (report.events, report.skipped) == (1, {"wrong_type": 1})
