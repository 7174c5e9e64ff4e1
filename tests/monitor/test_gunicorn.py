"""examples/gunicorn_server.py: every scrape, from any worker, covers the requests of all."""

import json
import os
import random
import signal
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from released.compare import series
from services.process import HOST, PATIENCE, Server, free_port, listens, wait_for

from streamtally import Monitor

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
WORKERS = 3


class Client:
    """Sends payments, and keeps its own count of what the model made of them."""

    def __init__(self, port):
        self.port, self.rng = port, random.Random(0)
        self.sent = self.frauds = self.caught = 0

    def ask_each_worker(self, path, bodies=(None,) * WORKERS):
        """Each worker's answer by its process id, in the order of the bodies."""
        answers = {}
        with ExitStack() as stack:
            # A worker waits on the connection that it has accepted. So while the earlier ones stay
            # silent, only another worker can answer the last.
            connections = [HTTPConnection(HOST, self.port, timeout=PATIENCE) for _ in bodies]
            for connection in connections:
                stack.enter_context(closing(connection)).connect()
            for connection, body in zip(reversed(connections), bodies, strict=True):
                connection.request("POST" if body else "GET", path, body)
                response = connection.getresponse()
                assert response.status == 200
                answers[int(response.getheader("X-Worker"))] = response.read().decode()
        assert len(answers) == WORKERS
        return answers

    def pay(self, rounds):
        for _ in range(rounds):
            truths = [self.rng.random() < 0.5 for _ in range(WORKERS)]
            bodies = [json.dumps({"amount": self.rng.uniform(0, 300), "fraud": t}) for t in truths]
            answers = self.ask_each_worker("/predict", bodies).values()
            for fraud, answer in zip(truths, answers, strict=True):
                self.sent += 1
                self.frauds += fraud
                self.caught += fraud and json.loads(answer)["p"] >= 0.5

    def check_scrapes(self):
        """The workers' process ids."""
        scrapes = self.ask_each_worker("/metrics")
        for found in map(series, scrapes.values()):
            assert found["streamtally_events_total[]"][1] == self.sent
            recall = found["streamtally_recall[('average', 'binary')]"][1]
            assert recall == pytest.approx(self.caught / self.frauds, abs=1e-12)
        return set(scrapes)


@pytest.mark.parametrize("options", [[], ["--preload"]], ids=["loaded in each worker", "preloaded"])
def test_every_scrape_covers_all_requests_also_after_a_kill(tmp_path, options):
    state, client = str(tmp_path / "fraud.db"), Client(free_port())
    command = [sys.executable, "-m", "gunicorn", f"--workers={WORKERS}", "--no-control-socket"]
    command += [f"--bind={HOST}:{client.port}", f"--chdir={EXAMPLES}", *options]
    command += [f"gunicorn_server:create_app({state!r})"]

    with Monitor(true="fraud", score="p", state=state) as reader:

        def pay_until_checkpointed():
            client.pay(20)
            wait_for(lambda: reader.report().events >= client.sent, "the checkpoints", 20)

        server = Server(command, tmp_path / "log", lambda: listens(client.port))
        try:
            pay_until_checkpointed()
            before = client.check_scrapes()

            os.kill(killed := min(before), signal.SIGKILL)
            wait_for(lambda: not is_running(killed), "the worker to end")
            after = client.check_scrapes()  # The new worker has served no request yet.
            assert before - after == {killed}
            pay_until_checkpointed()
            assert client.check_scrapes() == after

            client.pay(5)  # A clean stop saves these.
        finally:
            server.stop(signal.SIGTERM)
        assert reader.report().events == client.sent


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
