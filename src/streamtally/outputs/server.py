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
from streamtally.outputs import page, prometheus
from streamtally.report import Report, Status

_PROMPT_SECONDS = 0.25  # A wait as short as this is not worth a stale answer.
# Of the time, for each route. A monitor that has caught up, or waits, has time to spare.
_SHARE_BEHIND, _SHARE_IDLE = 0.015, 0.2
_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:\[\]]*)):)?(?P<port>[0-9]{1,5})")
_NO_SOURCE = Status(taken_at=0.0, caught_up=True)  # stands in where a report has no status

Content = Callable[[Report], bytes]


class Reply(NamedTuple):
    status: HTTPStatus
    content_type: str
    body: bytes


class Site:
    """The WSGI application. `routes` maps each path to the function that answers it."""

    def __init__(
        self,
        latest: Callable[[], Report],
        alive: Callable[[], bool],
        note: str,
        status: Callable[[], Status | None] = lambda: None,
    ) -> None:
        self._latest, self._alive, self._status = latest, alive, status
        self._content = _once_per_report(lambda report: page.data(report, live=True, note=note))
        self._rendered_metrics = _once_per_report(prometheus.render)
        self.routes: dict[str, Callable[[], Reply]] = {
            "/": self._page,
            "/page.json": self._page_data,
            "/metrics": self._metrics,
            "/health": self._health,
        }

    def _page(self) -> Reply:
        body = page.render(self._content(self._latest())[1])
        return Reply(HTTPStatus.OK, "text/html; charset=utf-8", body)

    def _page_data(self) -> Reply:
        return Reply(HTTPStatus.OK, "application/json", self._content(self._latest())[1])

    def _metrics(self) -> Reply:
        latest = self._latest()
        report, figures = self._rendered_metrics(latest)
        # Ages go on growing when reports stop coming, which is just when they matter.
        body = figures + prometheus.render_status(report, self._status() or latest.status)
        return Reply(HTTPStatus.OK, prometheus.CONTENT_TYPE, body)

    def _health(self) -> Reply:
        report, alive = self._latest(), self._alive()
        then = report.status or _NO_SOURCE
        source = self._status() or then
        health = {
            "alive": alive,
            "problem": source.problem,
            "caught_up": then.caught_up and source.caught_up,
            "lag": source.lag,
            "events": report.events,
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


def _in_outage(report: Report) -> bool:
    return not (report.status or _NO_SOURCE).source_up


def _once_per_report(render: Content) -> Callable[[Report], tuple[Report, bytes]]:
    """A rendering that is costly also serves for later reports, to spare the counting.

    Each comes with the report that it is of. The start or the end of an outage is never held back.
    """
    lock, cost, ended = threading.Lock(), 0.0, 0.0
    last: tuple[Report, bytes] | None = None

    def rendered(report: Report) -> tuple[Report, bytes]:
        nonlocal last, cost, ended
        with lock:
            idle = (report.status or _NO_SOURCE).caught_up or _in_outage(report)
            wait = ended + cost / (_SHARE_IDLE if idle else _SHARE_BEHIND) - time.monotonic()
            if last is not None and _in_outage(last[0]) != _in_outage(report):
                last = None
            if last is None or (last[0] is not report and wait < _PROMPT_SECONDS):
                started = time.thread_time()
                last = report, render(report)
                cost, ended = time.thread_time() - started, time.monotonic()
            return last

    return rendered


@contextmanager
def serve(
    address: str,
    latest: Callable[[], Report],
    alive: Callable[[], bool],
    note: str = "",
    status: Callable[[], Status | None] = lambda: None,
) -> Iterator[str]:
    """Serves on `[HOST:]PORT` in background threads, and gives the URL, without a last slash.

    The host is 127.0.0.1 unless named, and port 0 picks a free one. Raises InputError if it
    cannot listen there. `latest` must give the same object until there is a newer report, since
    each is rendered once. `note` is shown at the top of the page. `status` gives how the source
    stands now, where reports come seldom.
    """
    with _listen(address) as listener:
        host, port = listener.getsockname()[:2]
        # Waitress warns whenever a request has to wait, which would tear the live table.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        channels: dict[int, Any] = {}
        server: Any = create_server(
            Site(latest, alive, note, status),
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
            f"`serve` {show(address)} is not an address. Give a port up to 65535, such as 9464, "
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
            f"Cannot serve on {show(address)}: {cause}. Give `serve` a free port, or 0 to pick "
            "one, and no host but this machine's."
        ) from None
