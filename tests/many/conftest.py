import json
import subprocess
import sys
from http.client import HTTPConnection

import pytest
from command.conftest import run  # noqa: F401
from services.fixtures import webhook  # noqa: F401
from services.process import PATIENCE, wait_for
from watch.conftest import Watch


class Running(Watch):
    """A `streamtally run` process."""

    def __init__(self, stem, path):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            command = [sys.executable, "-m", "streamtally", "run", str(path)]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=out, stderr=err)

    def ask(self, path, **headers):
        connection = HTTPConnection(self.address, timeout=PATIENCE)
        try:
            connection.request("GET", path, headers=headers)
            reply = connection.getresponse()
            return reply.status, reply.read().decode()
        finally:
            connection.close()

    def health(self):
        return json.loads(self.get("/health"))["monitors"]

    def counted(self, **events):
        def reached():
            health = self.health()
            return all(health[name]["events"] == n for name, n in events.items())

        wait_for(reached, lambda: f"{events}, after {self.health()} and {self.stderr}")


@pytest.fixture
def running(tmp_path):
    started = []

    def start(text=None):
        if text is not None:
            (tmp_path / "monitors.toml").write_text(text)
        started.append(Running(tmp_path / f"run-{len(started)}", tmp_path / "monitors.toml"))
        return started[-1]

    yield start
    for each in started:
        each.kill()
