import os

import pytest

from streamtally import Confusion

from .actors import PROTOCOLS, QUICK, Loop, Stream, Watcher


@pytest.fixture
def state(request, tmp_path):
    """An empty store: SQLite, unless the test is marked with `both_stores`."""
    if getattr(request, "param", "sqlite") == "sqlite":
        return str(tmp_path / "state.db")
    return request.getfixturevalue("postgres").database()


@pytest.fixture
def stream(kafka):
    return Stream(kafka, partitions=2)


@pytest.fixture
def launch(tmp_path, tmp_path_factory, monkeypatch):
    """Starts `watch` with just the given arguments, and kills what is left at the end."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))
    if os.environ.get("PYTHONDONTWRITEBYTECODE"):  # Compiling anew would slow each of many starts.
        monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.getbasetemp() / "bytecode"))
    started = []

    def launch(*arguments):
        started.append(Watcher(tmp_path / f"watcher-{len(started)}", arguments))
        return started[-1]

    yield launch
    for watcher in started:
        watcher.kill()


@pytest.fixture
def watch(launch, state):
    """Starts `watch` on a stream, in the stream's group and with the test's store."""

    def watch(stream, *options):
        usual = ["--state", state, "--group", stream.group, "--interval", 0.2, "--format", "json"]
        return launch(stream.kafka.url(stream.topic), *usual, *options)

    return watch


@pytest.fixture
def loop(stream, state):
    made = []

    def loop(tally=None, protocol="eager", settings=None, **options):
        tally = Confusion() if tally is None else tally
        settings = PROTOCOLS[protocol] | QUICK | (settings or {})
        made.append(Loop(stream, tally, state, settings, **options))
        return made[-1]

    yield loop
    for each in made:
        each.consumer.close()
