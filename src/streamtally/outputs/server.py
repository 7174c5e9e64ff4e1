"""A small read-only HTTP server for running monitors."""

from __future__ import annotations

import ipaddress
import logging
import os
import re
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from waitress import wasyncore
from waitress.server import create_server

from streamtally._errors import InputError, show
from streamtally.outputs.served import Served
from streamtally.outputs.site import Site
from streamtally.report import Report, Status

TOKEN = "STREAMTALLY_TOKEN"
_ADDRESS = re.compile(r"(?:(?:\[(?P<v6>[^\]]+)\]|(?P<host>[^:\[\]]*)):)?(?P<port>[0-9]{1,5})")


@contextmanager
def serve(
    address: str,
    latest: Callable[[], Report],
    alive: Callable[[], bool],
    note: str = "",
    status: Callable[[], Status | None] = lambda: None,
    ask: Callable[..., Report] = Served.ask,
) -> Iterator[str]:
    """Serves one monitor, which by default takes no question, and gives the URL."""
    monitors = [Served("", latest, alive, status, ask=ask)]
    with listen(address) as listener, serving(listener, lambda: monitors, note):
        yield url_of(listener)


def url_of(listener: socket.socket, for_others: bool = False) -> str:
    """The URL, with no last slash. `for_others` puts the machine's name for "any address"."""
    host, port = listener.getsockname()[:2]
    if for_others and ipaddress.ip_address(host).is_unspecified:
        host = socket.gethostname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def may_show_rows(listener: socket.socket) -> bool:
    return (
        bool(os.environ.get(TOKEN)) or ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    )


def check_examples(listener: socket.socket, wanted: bool) -> None:
    if wanted and not may_show_rows(listener):
        raise InputError(
            f"`examples` are rows of your data, and `serve` reaches beyond this machine. "
            f"Set {TOKEN} to a secret that readers must give, or serve on 127.0.0.1."
        )


@contextmanager
def serving(
    listener: socket.socket, monitors: Callable[[], Sequence[Served]], note: str = ""
) -> Iterator[None]:
    """Serves in background threads. `note` is shown at the top of the page."""
    # Waitress warns whenever a request has to wait, which would tear the live table.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    channels: dict[int, Any] = {}
    server: Any = create_server(
        Site(monitors, note, os.environ.get(TOKEN, ""), may_show_rows(listener)),
        map=channels,
        sockets=[listener],
        ident="streamtally",
        threads=6,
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
        yield
    finally:
        stopping.set()
        server.pull_trigger()
        thread.join()
        server.task_dispatcher.shutdown()
        wasyncore.close_all(channels)


def address_of(address: str) -> tuple[str, int]:
    """The host and the port of `[HOST:]PORT`. The host is 127.0.0.1 unless named."""
    found = _ADDRESS.fullmatch(address)
    if not found or int(found["port"]) > 65535:
        raise InputError(
            f"`serve` {show(address)} is not an address. Give a port up to 65535, such as 9464, "
            "or HOST:PORT."
        )
    return found["v6"] or found["host"] or "127.0.0.1", int(found["port"])


def listen(address: str) -> socket.socket:
    """A listening socket. Port 0 picks a free port."""
    host, port = address_of(address)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError, ValueError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else "the host is not known"
        raise InputError(
            f"Cannot serve on {show(address)}: {cause}. Give `serve` a free port, or 0 to pick "
            "one, and no host but this machine's."
        ) from None
