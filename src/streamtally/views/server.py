"""A small read-only HTTP server for a running monitor."""

from __future__ import annotations

import json
import logging
import os
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, NamedTuple

from waitress import wasyncore
from waitress.server import create_server

from streamtally._errors import InputError, show
from streamtally.monitor.snapshot import Snapshot
from streamtally.views import exposition, page

_PROMPT_SECONDS = 0.25  # A wait as short as this is not worth a stale answer.
# Of the time, for each route. A monitor that has caught up has time to spare.
_SHARE_BEHIND, _SHARE_CAUGHT_UP = 0.015, 0.2
_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:\[\]]*)):)?(?P<port>[0-9]{1,5})")


Content = Callable[[Snapshot], bytes]


class Reply(NamedTuple):
    status: HTTPStatus
    content_type: str
    body: bytes


class Site:
    """The WSGI application. `routes` maps each path to the function that answers it."""

    def __init__(
        self, latest: Callable[[], Snapshot], alive: Callable[[], bool], content: Content
    ) -> None:
        self._latest, self._alive = latest, alive
        self._content = _once_per_snapshot(content)
        self._rendered_metrics = _once_per_snapshot(exposition.render)
        self.routes: dict[str, Callable[[], Reply]] = {
            "/": self._page,
            "/page.json": self._page_data,
            "/metrics": self._metrics,
            "/health": self._health,
        }

    def _page(self) -> Reply:
        body = page.render(self._content(self._latest()))
        return Reply(HTTPStatus.OK, "text/html; charset=utf-8", body)

    def _page_data(self) -> Reply:
        return Reply(HTTPStatus.OK, "application/json", self._content(self._latest()))

    def _metrics(self) -> Reply:
        snapshot = self._latest()
        # Ages go on growing when snapshots stop coming, which is just when they matter.
        body = self._rendered_metrics(snapshot) + exposition.render_ages(snapshot)
        return Reply(HTTPStatus.OK, exposition.CONTENT_TYPE, body)

    def _health(self) -> Reply:
        snapshot, alive = self._latest(), self._alive()
        health = {
            "alive": alive,
            "problem": snapshot.problem,
            "caught_up": snapshot.caught_up,
            "lag": snapshot.lag,
            "events": snapshot.ledger.events,
        }
        status = HTTPStatus.OK if alive else HTTPStatus.SERVICE_UNAVAILABLE
        return Reply(status, "application/json", json.dumps(health).encode() + b"\n")

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
        route, method = self.routes.get(environ["PATH_INFO"]), environ["REQUEST_METHOD"]
        if route is None:
            reply = _plain(HTTPStatus.NOT_FOUND, "Try /, /metrics or /health.")
        elif method not in ("GET", "HEAD"):
            reply = _plain(HTTPStatus.METHOD_NOT_ALLOWED, "This server is read-only. Use GET.")
        else:
            reply = route()
        headers = {
            "Content-Type": reply.content_type,
            "Content-Length": str(len(reply.body)),
            "Allow": "GET, HEAD",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }
        start_response(f"{reply.status.value} {reply.status.phrase}", list(headers.items()))
        return [] if method == "HEAD" else [reply.body]


def _plain(status: HTTPStatus, advice: str) -> Reply:
    return Reply(status, "text/plain; charset=utf-8", f"{status.phrase}. {advice}\n".encode())


def _once_per_snapshot(render: Content) -> Content:
    """A rendering that is costly also serves for later snapshots, to spare the counting."""
    lock, cost, ended = threading.Lock(), 0.0, 0.0
    last: tuple[Snapshot, bytes] | None = None

    def rendered(snapshot: Snapshot) -> bytes:
        nonlocal last, cost, ended
        with lock:
            share = _SHARE_CAUGHT_UP if snapshot.caught_up else _SHARE_BEHIND
            wait = ended + cost / share - time.monotonic()
            if last is None or (last[0] is not snapshot and wait < _PROMPT_SECONDS):
                started = time.thread_time()
                last = snapshot, render(snapshot)
                cost, ended = time.thread_time() - started, time.monotonic()
            return last[1]

    return rendered


def _plain_page(snapshot: Snapshot) -> bytes:
    return page.data(snapshot, None, [])


@contextmanager
def serve(
    address: str,
    latest: Callable[[], Snapshot],
    alive: Callable[[], bool],
    content: Content = _plain_page,
) -> Iterator[str]:
    """Serves on `[HOST:]PORT` in background threads, and gives the URL, without a last slash.

    The host is 127.0.0.1 unless named, and port 0 picks a free one. Raises InputError if it
    cannot listen there.
    """
    with _listen(address) as listener:
        host, port = listener.getsockname()[:2]
        # Waitress warns whenever a request has to wait, which would tear the live table.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        channels: dict[int, Any] = {}
        server: Any = create_server(
            Site(latest, alive, content),
            map=channels,
            sockets=[listener],
            ident="streamtally",
            asyncore_use_poll=True,
            max_request_body_size=1 << 16,
        )
        stopping = threading.Event()

        def run() -> None:
            while not stopping.is_set():
                wasyncore.loop(timeout=1, use_poll=True, map=channels, count=1)

        thread = threading.Thread(target=run, name="streamtally-http", daemon=True)
        thread.start()
        try:
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        finally:
            stopping.set()
            server.pull_trigger()
            thread.join()
            server.task_dispatcher.shutdown()
            wasyncore.close_all(channels)


def _listen(address: str) -> socket.socket:
    found = _ADDRESS.fullmatch(address)
    if not found or int(found["port"]) > 65535:
        raise InputError(
            f"--serve {show(address)} is not an address. Give a port up to 65535, such as 9464, "
            "or HOST:PORT."
        )
    host, port = found["v6"] or found["host"] or "127.0.0.1", int(found["port"])
    try:
        family = socket.AF_INET6 if found["v6"] else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError, ValueError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "the host is not known"
        raise InputError(
            f"Cannot serve on {show(address)}: {cause}. Give --serve a free port, or 0 to pick "
            "one, and no host but this machine's."
        ) from None
