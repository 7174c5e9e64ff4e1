import json
import re
import signal
import subprocess
import sys
from http.client import HTTPConnection

import pytest
from services.process import PATIENCE, wait_for


class Watch:
    """A `streamtally watch` process, with a pipe for its input and its output in files."""

    def __init__(self, stem, arguments):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        command = [sys.executable, "-m", "streamtally", "watch", "--interval", "0.1"]
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                [*command, *map(str, arguments)], 0, stdin=subprocess.PIPE, stdout=out, stderr=err
            )

    @property
    def stderr(self):
        return self._err.read_text("utf-8")

    def lines(self):
        return [json.loads(line) for line in self._out.read_text("utf-8").split("\n")[:-1]]

    def _wait_for(self, condition):
        def met():
            assert self.process.poll() is None, self.stderr
            return condition()

        return wait_for(met, lambda: f"watch; it said {self.lines()[-1:]} and {self.stderr}")

    def until(self, **fields):
        """The newest line, once it has these fields."""
        return self._wait_for(
            lambda: [line for line in self.lines()[-1:] if fields.items() <= line.items()]
        )[0]

    @property
    def address(self):
        return self._wait_for(lambda: re.search(r"http://(127\.0\.0\.1:\d+)\s", self.stderr))[1]

    def get(self, path):
        connection = HTTPConnection(self.address, timeout=PATIENCE)
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            assert reply.status == 200
            return reply.read().decode()
        finally:
            connection.close()

    def report(self):
        assert self.process.wait(PATIENCE) == 0, self.stderr
        assert "Traceback" not in self.stderr
        return self.lines()[-1]

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.report()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()


@pytest.fixture
def watch(tmp_path):
    started = []

    def start(*arguments):
        started.append(Watch(tmp_path / f"watch-{len(started)}", arguments))
        return started[-1]

    yield start
    for each in started:
        each.kill()
