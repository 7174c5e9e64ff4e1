"""A store that is down, locked or frozen is waited out, in sight, and never for ever."""

import contextlib
import json
import sqlite3
import threading

import psycopg
import pytest
from kafka.actors import stored, stored_events
from services.process import wait_for

from streamtally import Error, Monitor
from streamtally.monitor import run
from streamtally.store import postgres as driver

OPTIONS = ["--by", "site", "--time", "ts", "--format", "json", "--serve", "0"]


@contextlib.contextmanager
def locked(state):
    if state.startswith("postgresql:"):
        with psycopg.connect(state) as connection:
            connection.execute("LOCK TABLE streamtally_checkpoints")
            yield
    else:
        with contextlib.closing(sqlite3.connect(state, timeout=60)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield


def checkpointed(log, state):
    wait_for(lambda: stored_events(state) == log.events, "a checkpoint")


def problem_of(watcher):
    health = wait_for(
        lambda: (found := json.loads(watcher.get("/health")))["problem"] and found, "a problem"
    )
    assert (health["alive"], health["caught_up"]) == (True, False)
    assert "streamtally_source_up 0.0" in watcher.get("/metrics")
    return watcher.until(caught_up=False, problem=health["problem"])["problem"]


def test_a_restart_of_postgres_is_waited_out(log, watch, postgres):
    watcher = watch(log.path, "--state", state := postgres.database(), *OPTIONS)
    checkpointed(log, state)
    with postgres.stopped():
        log.grow()
        wait_for(lambda: json.loads(watcher.get("/health"))["problem"], "a problem")
        assert "streamtally_source_up 0.0" in watcher.get("/metrics")
    log.grow()
    checkpointed(log, state)
    log.check(watcher.until(events=log.events, problem=None, caught_up=True))
    log.check(stored(state, "--every", "year"))


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_lock_is_a_problem_and_a_signal_still_ends_the_run(log, watch, tmp_path, request, kind):
    state = str(tmp_path / "state.db")
    if kind == "postgres":
        state = request.getfixturevalue("postgres").database()
    watcher = watch(log.path, "--state", state, *OPTIONS)
    checkpointed(log, state)
    with locked(state):
        log.grow()
        assert "lock" in problem_of(watcher)
        assert watcher.stop()["problem"]
    assert "reads again from the last checkpoint" in " ".join(watcher.stderr.split())
    assert stored_events(state) == 4
    with Monitor(by="site", time="ts", state=state, until_end=True) as monitor:
        list(monitor.watch(log.path))
    log.check(stored(state))


def test_a_run_to_the_end_gives_up_on_a_long_outage(log, postgres, monkeypatch):
    monkeypatch.setattr(run, "OUTAGE_LIMIT", 2.0)
    with Monitor(by="site", state=(state := postgres.database()), until_end=True) as monitor:
        reports = monitor.watch(log.path)
        with locked(state), pytest.raises(Error, match=r"holds a lock .* waits for 2 s at most"):
            list(reports)
    assert stored_events(state) == 0


def test_a_server_that_says_nothing_is_a_problem_too(log, pgbouncer, monkeypatch):
    monkeypatch.setattr(driver, "_SILENCE_SECONDS", 1.5)
    state, stop = pgbouncer.database(), threading.Event()
    with Monitor(by="site", state=state, interval=0.1) as monitor:
        reports = monitor.watch(log.path, stop)
        with pgbouncer.frozen():
            problems = (report.status.problem for report, _ in zip(reports, range(600)))  # noqa: B905
            assert "has said nothing" in next(filter(None, problems))
        assert any(not report.status.problem for report, _ in zip(reports, range(600)))  # noqa: B905
    log.check(stored(state))
