"""Child processes that may use 1 GB of memory and 10 seconds of processor time."""

import json
import subprocess
import sys

import pytest

# Processor time, so that a busy machine fails nothing. RLIMIT_DATA counts the memory that can be
# written; RLIMIT_AS would count mapped libraries and unused reserves too. Threads have stacks and
# buffers, so their number is held down to make the cap mean the same on every machine.
CAPS = """
import os, resource
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
resource.setrlimit(resource.RLIMIT_CPU, (10, 11))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:4])
"""
COMMAND = "from streamtally.cli import main; main()"


class Capped:
    def python(self, script, *arguments):
        command = [sys.executable, "-c", CAPS + script, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=300)

    def run(self, *arguments):
        return self.python(COMMAND, *arguments)

    def report(self, *arguments, command="report"):
        """The JSON result and the warnings of a run that succeeds."""
        done = self.run(command, *arguments, "--format", "json")
        assert done.returncode == 0, done.stderr[-2000:]
        return json.loads(done.stdout), done.stderr

    def error(self, *arguments, command="report"):
        """The message of a run that is refused, which is one short line."""
        done = self.run(command, *arguments)
        assert (done.returncode, done.stdout) == (2, ""), done.stderr[-2000:]
        message = done.stderr.splitlines()[-1]
        assert message.startswith("error: ")
        assert len(done.stderr) < 2000
        return message


@pytest.fixture
def capped(tmp_path, monkeypatch):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces these caps")
    monkeypatch.chdir(tmp_path)
    yield Capped()
    for path in tmp_path.iterdir():  # pytest would keep these large files for three runs.
        path.unlink()
