"""What the launchers share: ports, waiting, and a server's process."""

import contextlib
import random
import shutil
import signal
import socket
import subprocess
import time

HOST = "127.0.0.1"
PATIENCE = 120  # Seconds. Only a failing test waits this long, so it can be generous.

_given = set()


class Missing(Exception):
    """A server's program is not installed. The text says what to install."""


def program(name, package, path=None):
    if found := shutil.which(name, path=path):
        return found
    raise Missing(f"`{name}` is missing: install it, on Debian with `apt-get install {package}`")


def free_port():
    """A port that nothing listens on, and that this process has not been given before."""
    # Below the ports of outgoing connections, one of which could take it while a server restarts.
    for port in random.SystemRandom().sample(range(20_000, 32_000), 100):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        if port not in _given:
            _given.add(port)
            return port
    raise OSError("found no free port")


def wait_for(condition, what, seconds=PATIENCE, pause=0.05):
    """The first true value of `condition()`. `what` names it if none comes in time."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what() if callable(what) else what}")
        time.sleep(pause)
    return value


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Server:
    """A child process with its output in a file."""

    def __init__(self, command, log, ready, **options):
        with log.open("ab") as file:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, **options
            )

        def started():
            if self.process.poll() is not None:
                raise RuntimeError(f"{command[0]} ended:\n{log.read_text('utf-8')[-4000:]}")
            return ready()

        try:
            wait_for(started, f"{command[0]} to start; see {log}")
        except BaseException:
            self.kill()
            raise

    @contextlib.contextmanager
    def frozen(self):
        """Within the block it answers nothing, though its connections stay open."""
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def stop(self, how):
        self.process.send_signal(how)
        try:
            self.process.wait(PATIENCE)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
