"""One Alertmanager, which keeps the alerts that it is sent and passes none on."""

import json

from .process import HOST, PATIENCE, Server, free_port, listens, program
from .prometheus import open_url


class Alertmanager:
    def __init__(self, folder):
        port = free_port()
        self.address, settings = f"{HOST}:{port}", folder / "alertmanager.yml"
        settings.write_text(json.dumps({"route": {"receiver": "a"}, "receivers": [{"name": "a"}]}))
        command = [
            program("prometheus-alertmanager", "prometheus-alertmanager"),
            f"--config.file={settings}",
            f"--storage.path={folder / 'data'}",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
        ]
        self._server = Server(command, folder / "log", lambda: listens(port))

    def stop(self):
        self._server.kill()

    def alerts(self):
        """Those that have not ended."""
        with open_url(f"http://{self.address}/api/v2/alerts", timeout=PATIENCE) as response:
            return json.load(response)
