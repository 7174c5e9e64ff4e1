"""One Prometheus server, which scrapes the targets that a test gives it every second."""

import itertools
import json
import signal
import subprocess
import urllib.parse
import urllib.request

from .process import HOST, PATIENCE, Server, free_port, program

# No proxy, whatever the environment says: the server is on this machine.
open_url = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


class Prometheus:
    """A running server: `job = scrape("127.0.0.1:9100")`, then `query(f'up{{job="{job}"}}')`."""

    def __init__(self, folder):
        self.address, self._names = f"{HOST}:{free_port()}", itertools.count()
        self._settings = folder / "prometheus.yml"
        self._configure([])
        command = [
            program("prometheus", "prometheus"),
            f"--config.file={self._settings}",
            f"--storage.tsdb.path={folder / 'data'}",
            f"--web.listen-address={self.address}",
        ]
        self._server = Server(command, folder / "log", self._ready)

    def stop(self):
        self._server.kill()

    def scrape(self, *targets, job=None):
        """Scrapes these `host:port`s in place of any before, and returns the name of their job."""
        job = job or f"job-{next(self._names)}"
        targets = [{"targets": list(targets)}]
        self._configure([{"job_name": job, "static_configs": targets}])
        self._server.process.send_signal(signal.SIGHUP)
        return job

    def query(self, promql):
        """An instant query's result, as `[(labels, value), ...]`."""
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': promql})}"
        with open_url(url, timeout=PATIENCE) as response:
            result = json.load(response)["data"]["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    @staticmethod
    def check_metrics(text):
        """The finished process of `promtool check metrics` on this text."""
        command = [program("promtool", "prometheus"), "check", "metrics"]
        return subprocess.run(command, input=text, capture_output=True, text=True, timeout=PATIENCE)

    def _configure(self, jobs):
        # JSON is YAML.
        settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": jobs}
        self._settings.write_text(json.dumps(settings))

    def _ready(self):
        try:
            open_url(f"http://{self.address}/-/ready", timeout=5).close()
        except OSError:
            return False
        return True
