"""The server's routes, as a WSGI application."""

from __future__ import annotations

import base64
import hmac
import io
import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode
from weakref import WeakKeyDictionary

import msgspec

from streamtally._errors import Error, OutageError, show
from streamtally.outputs import exports, page, prometheus
from streamtally.outputs.served import NO_SOURCE, Content, Served, once_per_report
from streamtally.report import Report

MAX_ROWS = 50_000  # of periods times groups, in the answer to a question
_QUESTION = ("since", "until", "where", "every", "baseline")
_MAX_PARAMETERS = 100
_JSON, _HTML = "application/json", "text/html; charset=utf-8"


class Reply(NamedTuple):
    status: HTTPStatus
    content_type: str
    body: bytes


class RefusedError(Exception):
    def __init__(self, status: HTTPStatus, cause: str) -> None:
        self.reply = Reply(status, _JSON, json.dumps({"error": cause}).encode() + b"\n")


class Query(NamedTuple):
    monitor: str | None
    question: dict[str, Any]

    @classmethod
    def of(cls, text: str, more: Sequence[str] = ()) -> Query:
        """Parses a query string. `more` are the parameters allowed beside the usual ones."""
        try:
            pairs = parse_qsl(text, errors="strict", max_num_fields=_MAX_PARAMETERS)
        except ValueError:
            raise RefusedError(HTTPStatus.BAD_REQUEST, "The query cannot be read.") from None
        given: dict[str, Any] = dict(pairs)
        if unknown := sorted(given.keys() - {"monitor", *_QUESTION, *more}):
            cause = f"There is no {show(unknown[0])}. Give monitor, {', '.join(_QUESTION)}."
            raise RefusedError(HTTPStatus.BAD_REQUEST, cause)
        if "where" in given:
            given["where"] = [value for name, value in pairs if name == "where"]
        return cls(given.pop("monitor", None), given)


class Site:
    """With a `token`, every route but /health asks for it. Examples are served only if `rows`."""

    def __init__(
        self, monitors: Callable[[], Sequence[Served]], note: str, token: str, rows: bool
    ) -> None:
        self._monitors, self._token, self._rows = monitors, token.encode(), rows
        self._page_data: Content = lambda r: page.data(self._shown(r), live=True, note=note)
        self._renderings: WeakKeyDictionary[Served, dict[str, Any]] = WeakKeyDictionary()
        # One question runs at a time and two may wait, which leaves a thread for the other routes.
        self._working, self._waiting = threading.Lock(), threading.Semaphore(3)
        self._routes: dict[str, Callable[[str], Reply]] = {
            "/": lambda query: Reply(HTTPStatus.OK, _HTML, page.render(self._page(query))),
            "/page.json": lambda query: Reply(HTTPStatus.OK, _JSON, self._page(query)),
            "/trend.json": self._trend,
            "/api/report": self._report,
            "/metrics": self._metrics,
            "/health": self._health,
        }

    def _shown(self, report: Report) -> Report:
        return report if self._rows else report._replace(examples=())

    def _json(self, report: Report) -> bytes:
        exports.write_json(self._shown(report), text := io.StringIO())
        return text.getvalue().encode()

    def _once(
        self, monitor: Served, name: str, render: Content, of: Report
    ) -> tuple[Report, bytes]:
        own = self._renderings.setdefault(monitor, {})
        rendered: tuple[Report, bytes] = own.setdefault(name, once_per_report(render))(of)
        return rendered

    def _chosen(self, name: str | None) -> Served:
        monitors = self._monitors()
        for monitor in monitors:
            if monitor.name in (name, "") or (name is None and len(monitors) == 1):
                return monitor
        names = ", ".join(show(monitor.name) for monitor in monitors)
        raise RefusedError(HTTPStatus.BAD_REQUEST, f"Give monitor, as one of {names}.")

    def _answer(self, query: Query, name: str | None, render: Content) -> bytes:
        """Renders the latest report, or the answer to the query's question.

        `name` is the key under which a rendering of the latest report is cached. A chart has none:
        it is not cached, and lists no groups, so `MAX_ROWS` does not apply to it.
        """
        monitor = self._chosen(query.monitor)
        if (latest := monitor.latest()) is None:
            cause = monitor.failure() or "The monitor is starting. Try again."
            raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, cause)
        if not query.question:
            return self._once(monitor, name, render, latest)[1] if name else render(latest)
        if not self._waiting.acquire(blocking=False):
            cause = "Other questions are being worked out. Try again."
            raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, cause)
        try:
            with self._working:
                report = monitor.ask(**query.question)
                if name and len(report.history) * (1 + len(report.groups)) > MAX_ROWS:
                    cause = (
                        f"That is over {MAX_ROWS:,} rows. Give a longer every, or a shorter range."
                    )
                    raise RefusedError(HTTPStatus.BAD_REQUEST, cause)
                return render(report)
        except OutageError as error:
            raise RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, str(error)) from None
        except Error as error:
            raise RefusedError(HTTPStatus.BAD_REQUEST, str(error)) from None
        finally:
            self._waiting.release()

    def _page(self, text: str) -> bytes:
        query, monitors = Query.of(text), self._monitors()
        if query.monitor is None and len(monitors) > 1:
            return page.overview(monitors)
        monitor = self._chosen(query.monitor)
        if monitor.latest() is None and not query.question:
            content = self._page_data(Report())
        else:
            content = self._answer(query, "page", self._page_data)
        return page.of_monitor(content, monitor, len(monitors) > 1, bool(query.question))

    def _page_without_question(self, text: str) -> bytes:
        """For a browser whose question was refused. The page asks again, and shows the cause."""
        name = dict(parse_qsl(text[:10_000])).get("monitor")
        known = any(monitor.name == name for monitor in self._monitors())
        return page.render(self._page(urlencode({"monitor": name}) if known else ""))

    def _trend(self, text: str) -> Reply:
        """The page's chart. `key` is a JSON object of columns and values, and `label` a class.

        With `usual`, the range is the one that the monitor's page opens with.
        """
        query = Query.of(text, more=("key", "label", "usual"))
        if query.question.pop("usual", None):
            query.question.update(page.usual_question(self._chosen(query.monitor).latest()))
        label, given = query.question.pop("label", None), query.question.pop("key", "{}")
        try:
            key = msgspec.json.decode(given, type=dict[str, str | None])
        except msgspec.DecodeError:
            raise RefusedError(HTTPStatus.BAD_REQUEST, "The key cannot be read.") from None
        body = self._answer(query, None, lambda report: page.trend(report, key, label))
        return Reply(HTTPStatus.OK, _JSON, body)

    def _report(self, text: str) -> Reply:
        return Reply(HTTPStatus.OK, _JSON, self._answer(Query.of(text), "json", self._json))

    def _metrics(self, _: str) -> Reply:
        texts = []
        for monitor in self._monitors():
            latest, name, failed = monitor.latest(), monitor.name, monitor.failure() is not None
            texts += [prometheus.render_failed(name, failed)] if name else []
            if latest is not None:
                render = partial(prometheus.render, monitor=name)
                report, figures = self._once(monitor, "metrics", render, latest)
                # Ages go on growing when reports stop coming, which is just when they matter.
                now = monitor.status() or latest.status
                texts += [figures, prometheus.render_status(report, now, name)]
        return Reply(HTTPStatus.OK, prometheus.CONTENT_TYPE, prometheus.together(texts))

    def _health(self, _: str) -> Reply:
        """A failed monitor does not fail the process, since a restart would stop the others."""
        each = {monitor.name: _health_of(monitor) for monitor in self._monitors()}
        alive = all(health["alive"] for health in each.values())
        body = each.get("") or {"alive": alive, "monitors": each}
        if self._token:  # A problem's text may name paths and hosts.
            for health in each.values():
                health["problem"] = health["problem"] and "See the page."
        status = HTTPStatus.OK if alive else HTTPStatus.SERVICE_UNAVAILABLE
        return Reply(status, _JSON, json.dumps(body).encode() + b"\n")

    def _admits(self, authorization: str) -> bool:
        """Whether the header has the token: as a bearer, or as the password of Basic auth."""
        scheme, _, given = authorization.encode("latin-1").partition(b" ")
        if scheme.lower() == b"basic":
            with suppress(ValueError):
                given = base64.b64decode(given).partition(b":")[2]
        return not self._token or hmac.compare_digest(given.strip(), self._token)

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
        path, method = environ["PATH_INFO"], environ["REQUEST_METHOD"]
        headers = {
            "Allow": "GET, HEAD",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }
        if (route := self._routes.get(path)) is None:
            reply = _plain(HTTPStatus.NOT_FOUND, "Try /, /api/report, /metrics or /health.")
        elif method not in ("GET", "HEAD"):
            reply = _plain(HTTPStatus.METHOD_NOT_ALLOWED, "This server only reads.")
        elif path != "/health" and not self._admits(environ.get("HTTP_AUTHORIZATION", "")):
            reply = _plain(HTTPStatus.UNAUTHORIZED, "Give the token, as a password or a bearer.")
            headers["WWW-Authenticate"] = 'Basic realm="streamtally", charset="UTF-8"'
        else:
            try:
                reply = route(environ.get("QUERY_STRING", ""))
            except RefusedError as refusal:
                reply = refusal.reply
                if path == "/" and "text/html" in environ.get("HTTP_ACCEPT", ""):
                    body = self._page_without_question(environ.get("QUERY_STRING", ""))
                    reply = Reply(reply.status, _HTML, body)
        headers |= {"Content-Type": reply.content_type, "Content-Length": str(len(reply.body))}
        start_response(f"{reply.status.value} {reply.status.phrase}", list(headers.items()))
        return [] if method == "HEAD" else [reply.body]


def _health_of(monitor: Served) -> dict[str, Any]:
    report, failure = monitor.latest(), monitor.failure()
    then = (report and report.status) or NO_SOURCE
    source = monitor.status() or then
    health = {
        "alive": monitor.alive(),
        "problem": failure or source.problem,
        "caught_up": bool(report and not failure) and then.caught_up and source.caught_up,
        "lag": source.lag,
        "events": report.events if report else 0,
    }
    return health | ({"failed": failure is not None} if monitor.name else {})


def _plain(status: HTTPStatus, advice: str) -> Reply:
    return Reply(status, "text/plain; charset=utf-8", f"{status.phrase}. {advice}\n".encode())
