"""Stores behind a pooler, in odd encodings, and where the reader may not write."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from kafka.actors import stored, stored_events
from services.process import PATIENCE, wait_for

from streamtally import Monitor


def count(log, state, **settings):
    with Monitor(by="site", time="ts", state=state, until_end=True, **settings) as monitor:
        list(monitor.watch(log.path))
        return monitor.report().to_dict()


def test_several_clients_share_one_session_behind_pgbouncer(log, pgbouncer):
    state = pgbouncer.database()
    monitors = [Monitor(by="site", time="ts", state=state, name="web") for _ in range(2)]
    for _ in range(8):  # psycopg would prepare a statement at its fifth use.
        for monitor in monitors:
            monitor.read(log.path)
            monitor.checkpoint()
    for monitor in monitors:
        monitor.close()
    assert stored(state, "--group", "web")["events"] == 16 * log.events
    for _ in range(2):
        log.grow()
        log.check(count(log, state))
    log.check(stored(state, "--group", "streamtally", "--every", "year"))


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_need_not_be_in_utf8(log, postgres, encoding):
    state = postgres.database(encoding)
    for _ in range(2):
        log.grow()
        log.check(count(log, state, group="größe"))
    log.check(stored(state, "--group", "größe", "--every", "year"))


# File permissions do not bind root, so the reader drops that once it has its modules.
READER = """
import os, sys
from streamtally.cli import app
try:
    app(["report", sys.argv[1], *sys.argv[3:]], standalone_mode=False)
finally:
    print(flush=True)
if os.geteuid() == 0:
    os.setuid(65534)
app(["report", *sys.argv[2:]])
"""


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_store_in_a_folder_that_cannot_be_written_is_read(log, watch, tmp_path, ending):
    """A writer that is killed leaves its last checkpoints in the write-ahead log."""
    state = tmp_path / "state.db"
    watcher = watch(log.path, "--state", state, "--by", "site", "--time", "ts")
    wait_for(lambda: state.exists() and stored_events(state) == log.events, "a checkpoint")
    getattr(watcher, ending)()
    with tempfile.TemporaryDirectory() as name:  # pytest's folders are closed to other users.
        folder = Path(name)
        for file in tmp_path.glob("state.db*"):
            if not file.name.endswith("-shm"):
                os.chmod(shutil.copy(file, folder), 0o444)
        folder.chmod(0o555)
        before = sorted(folder.iterdir())
        words = [state, folder / "state.db", "--every", "year", "--format", "json"]
        result = subprocess.run(
            [sys.executable, "-c", READER, *words], capture_output=True, timeout=PATIENCE
        )
        assert sorted(folder.iterdir()) == before
    assert result.returncode == 0, result.stderr
    log.check(json.loads(result.stdout.splitlines()[-1]))
