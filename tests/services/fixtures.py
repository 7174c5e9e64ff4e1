"""The servers as session fixtures. A missing one skips its tests, or fails them if CI=true."""

import os

import pytest

from .alertmanager import Alertmanager
from .kafka import Kafka
from .pgbouncer import PgBouncer
from .postgres import Postgres
from .process import Missing
from .prometheus import Prometheus
from .webhook import Webhook


def started(server, *arguments):
    try:
        return server(*arguments)
    except Missing as missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(missing))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    server = started(Kafka, tmp_path_factory.mktemp("kafka"))
    yield server
    server.kill()


@pytest.fixture(scope="session")
def postgres():
    server = started(Postgres)
    yield server
    server.close()


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    server = started(PgBouncer, postgres)
    yield server
    server.close()


@pytest.fixture(scope="session")
def prometheus(tmp_path_factory):
    server = started(Prometheus, tmp_path_factory.mktemp("prometheus"))
    yield server
    server.stop()


@pytest.fixture
def alertmanager(tmp_path_factory):
    server = started(Alertmanager, tmp_path_factory.mktemp("alertmanager"))
    yield server
    server.stop()


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = Webhook()
    yield server
    server.close()
