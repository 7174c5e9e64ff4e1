"""Asks a schema registry for schemas, by Confluent's REST interface."""

from __future__ import annotations

import time
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import msgspec
import requests

from streamtally._errors import InputError, UnreachableError, show

_ANSWER_SECONDS = 3.0
_RETRY_SECONDS = 0.5
_MAX_REFERENCES = 200
_NOT_FOUND = (40401, 40402, 40403)  # of a subject, a version and a schema


class Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class Schema(msgspec.Struct, rename={"text": "schema", "kind": "schemaType"}):
    text: str
    kind: str | None = None  # None for Avro
    references: list[Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class Client:
    """Raises UnreachableError for whatever may pass by waiting. No message shows the login."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            # With a "/" in the password, part of it would pass for the host.
            usable = parts.hostname and parts.port != 0 and "@" not in url.split(parts.netloc, 1)[1]
        except ValueError:
            usable = False
        if not usable or parts.scheme not in ("http", "https"):
            raise InputError(
                "`schema_registry` is written http(s)://HOST:PORT, with USER:PASSWORD@ before the "
                "host if it needs a login. Write / in a password as %2F, ? as %3F and # as %23."
            )
        host = parts.netloc.rpartition("@")[2]
        self.name = f"The schema registry at {show(host)}"
        self._base = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
        login = (unquote(parts.username or "").encode(), unquote(parts.password or "").encode())
        self._login: Any = login if any(login) else None
        self._failure: tuple[float, str] | None = None

    def schema(self, number: int) -> Schema | None:
        """None if the registry answers that it has none of this id."""
        return self._get(f"schemas/ids/{number}")

    def referenced(self, schema: Schema) -> dict[str, Schema]:
        """The schemas that this one needs, by name, each after those that it needs itself."""
        found: dict[str, Schema] = {}
        asked: set[Reference] = set()

        def add(needing: Schema) -> None:
            for each in needing.references or ():
                if each in asked or len(asked) >= _MAX_REFERENCES:
                    continue
                asked.add(each)
                path = f"subjects/{quote(each.subject, safe='')}/versions/{each.version}"
                if (needed := self._get(path, deleted="true")) is not None:
                    add(needed)
                    found[each.name] = needed

        add(schema)
        return found

    def _get(self, path: str, **more: str) -> Schema | None:
        schema = self._ask(path, more)
        if schema is not None and schema.kind == "PROTOBUF":  # as a descriptor, not as source
            return self._ask(path, more | {"format": "serialized"})
        return schema

    def _ask(self, path: str, query: dict[str, str]) -> Schema | None:
        if self._failure and time.monotonic() - self._failure[0] < _RETRY_SECONDS:
            raise UnreachableError(self._failure[1])
        try:
            answer = requests.get(
                f"{self._base}/{path}", query, auth=self._login, timeout=_ANSWER_SECONDS
            )
            if answer.status_code in (401, 403):
                raise InputError(
                    f"{self.name} refuses the login ({answer.status_code}). "
                    "Give USER:PASSWORD@ before the host in `schema_registry`."
                )
            if answer.status_code == 200:
                return msgspec.json.decode(answer.content, type=Schema)
            if answer.status_code == 404:
                refusal = msgspec.json.decode(answer.content, type=_Refusal)
                if refusal.error_code in _NOT_FOUND:
                    return None
            problem = f"answers with status {answer.status_code}"
        except requests.exceptions.SSLError:
            problem = "is not trusted: name its certificate in REQUESTS_CA_BUNDLE"
        except requests.RequestException:
            problem = "gives no answer"
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            problem = "does not answer as a registry does"
        self._failure = time.monotonic(), f"{self.name} {problem}. Check `schema_registry`."
        raise UnreachableError(self._failure[1])
