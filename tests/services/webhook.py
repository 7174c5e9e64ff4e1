"""A receiver of JSON posts, which a test can make fail or hang."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .process import HOST, PATIENCE, wait_for

SECRET = "s3cr3t-t0ken"


class Webhook:
    def __init__(self):
        self.status, self.taken, self.refused = 200, [], []
        self.awake = threading.Event()
        self.awake.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                content = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.awake.wait(PATIENCE)
                (hook.taken if (status := hook.status) == 200 else hook.refused).append(content)
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer((HOST, 0), Handler)
        self.url = f"http://{HOST}:{self._server.server_port}/{SECRET}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def wait(self, count):
        wait_for(lambda: len(self.taken) >= count, lambda: f"{count} notices, after {self.taken}")
        return self.taken

    def close(self):
        self.awake.set()
        self._server.shutdown()
        self._server.server_close()
