"""Sends a notice to a webhook, Alertmanager or Apprise.

An address may hold a secret, so no error repeats it.
"""

from __future__ import annotations

import re
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

import msgspec

from streamtally._errors import InputError, show
from streamtally.outputs.notices import details, headline
from streamtally.report.notice import SILENCE, Notice

TIMEOUT = 10.0  # seconds, for a receiver to answer


class NotTakenError(Exception):
    """The message completes a sentence that begins "The receiver"."""


class Receiver:
    repeat_seconds: float | None = None  # how often an open firing must be sent again

    def __init__(self, address: str) -> None:
        self._address = address

    def send(self, notice: Notice) -> None:
        """Raises NotTakenError unless the receiver took it."""
        raise NotImplementedError


class _Webhook(Receiver):
    def send(self, notice: Notice) -> None:
        summary = f"{headline(notice)}. {details(notice)}"
        _post(self._address, msgspec.to_builtins(notice) | {"summary": summary})


class _Alertmanager(Receiver):
    repeat_seconds = 60.0
    _LASTS = timedelta(minutes=15)  # unless it is sent again; long enough for a restart

    def send(self, notice: Notice) -> None:
        scheme, rest = self._address.split("://", 1)
        base = f"{'https' if scheme.lower().endswith('s') else 'http'}://{rest.rstrip('/')}"
        name = "StreamtallyNoData" if notice.rule == SILENCE else "StreamtallyAlert"
        labels = {"alertname": name, "monitor": notice.monitor, "rule": notice.rule}
        for column, value in (notice.key or {}).items():
            label = re.sub(r"\W", "_", column, flags=re.ASCII)
            while label in labels or not label[:1].isalpha():
                label = f"by_{label}"
            labels[label] = show(value) if value in (None, "") else str(value)
        now, words = datetime.now(UTC), {"summary": headline(notice)}
        alert = {
            "labels": labels,
            "annotations": words | {"description": details(notice), "incident": notice.incident},
            "startsAt": min(notice.since, now),
            "endsAt": now + self._LASTS if notice.status == "firing" else now,
        }
        _post(
            f"{base}/api/v2/alerts", [alert | ({"generatorURL": notice.url} if notice.url else {})]
        )


class _Apprise(Receiver):
    def __init__(self, address: str) -> None:
        import apprise

        self._apprise: Any = apprise.Apprise()
        if not self._apprise.add(address):
            raise ValueError

    def send(self, notice: Notice) -> None:
        kind = "failure" if notice.status == "firing" else "success"
        body = f"{details(notice)} Incident {notice.incident}."
        if not self._apprise.notify(body, headline(notice), notify_type=kind, body_format="text"):
            raise NotTakenError("did not take a notice")


def _post(url: str, content: Any) -> None:
    import requests

    body, headers = msgspec.json.encode(content), {"Content-Type": "application/json"}
    try:  # A redirect would turn it into a GET, and lose the notice.
        with requests.post(
            url, body, headers=headers, timeout=TIMEOUT, allow_redirects=False, stream=True
        ) as response:
            status = response.status_code
    except requests.RequestException as error:
        raise NotTakenError(f"cannot be reached ({type(error).__name__})") from None
    if not 200 <= status < 300:
        raise NotTakenError(f"answers with status {status}")


def receiver(address: str, number: int) -> Receiver:
    """`number` is the address's place among those given, from 1."""
    kinds = {"http": _Webhook, "alertmanager": _Alertmanager}
    try:
        if "://" not in address:
            raise ValueError
        if (kind := kinds.get(address.split(":")[0].lower().removesuffix("s"))) is None:
            return _Apprise(address)
        if not (parts := urlsplit(address)).hostname or parts.port == 0:
            raise ValueError
        return kind(address)
    except ImportError:
        raise InputError(
            f"`notify` number {number} needs Apprise: pip install 'streamtally[notify]'. Without "
            "it, give alertmanager://HOST:PORT or a webhook at http(s)://."
        ) from None
    except ValueError:
        raise InputError(
            f"`notify` number {number} cannot be read. Give alertmanager://HOST:PORT, a webhook at "
            "http(s)://, or an address that Apprise knows, such as slack:// or mailto://."
        ) from None
