"""Three gunicorn workers serve a model, and /metrics from any of them covers all their requests.

    gunicorn --workers 3 --chdir examples 'gunicorn_server:create_app("/var/lib/fraud.db")'

Run as a script, it starts such a server, sends it simulated payments, and scrapes it.
It needs `pip install gunicorn`.
"""

import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from http.client import HTTPConnection
from importlib.util import find_spec
from pathlib import Path

from prometheus_client import CollectorRegistry, make_wsgi_app

from streamtally import Monitor
from streamtally.prometheus import Collector


def model(payment):
    """A stand-in: the larger the amount, the likelier a fraud."""
    return payment["amount"] / (payment["amount"] + 100)


def create_app(state):
    # Every worker opens the same `state`, and adds its events to it about once a second.
    monitor = Monitor(true="fraud", score="p", state=state)
    registry = CollectorRegistry()
    registry.register(Collector(monitor))
    metrics = make_wsgi_app(registry)

    def app(environ, start_response):
        def respond(status, headers):
            return start_response(status, [*headers, ("X-Worker", str(os.getpid()))])

        if environ["PATH_INFO"] == "/metrics":
            return metrics(environ, respond)
        # Here a request brings its true label. For labels that come later, see late_labels.py.
        payment = json.load(environ["wsgi.input"])
        p = model(payment)
        monitor.update({"fraud": payment["fraud"], "p": p})
        respond("200 OK", [("Content-Type", "application/json")])
        return [json.dumps({"p": p}).encode()]

    return app


def request(port, path, body=None):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request("POST" if body else "GET", path, body)
        response = connection.getresponse()
        return response.getheader("X-Worker"), response.read().decode()


def send_and_scrape(port):
    rng = random.Random(0)
    for _ in range(300):
        fraud = rng.random() < 0.3
        amount = rng.lognormvariate(5.5 if fraud else 3.5, 1)
        request(port, "/predict", json.dumps({"amount": amount, "fraud": fraud}))
    time.sleep(2)  # until every worker has checkpointed
    for _ in range(3):
        worker, text = request(port, "/metrics")
        wanted = ("streamtally_events_total", 'streamtally_recall{average="binary"}')
        print(f"worker {worker}:", *(line for line in text.splitlines() if line.startswith(wanted)))


def main():
    if find_spec("gunicorn") is None:
        sys.exit("This example needs gunicorn: pip install gunicorn")
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        app = f"gunicorn_server:create_app({os.path.join(folder, 'fraud.db')!r})"
        command = [sys.executable, "-m", "gunicorn", "--workers=3", "--no-control-socket"]
        command += [f"--bind=fd://{listener.fileno()}", f"--chdir={Path(__file__).parent}", app]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                send_and_scrape(listener.getsockname()[1])
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
