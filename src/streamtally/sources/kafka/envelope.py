"""A message's key and headers, as the columns `@key` and `@header`. Paths reach into both."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from streamtally.events.objects import Unusable
from streamtally.events.paths import HEADER, KEY
from streamtally.sources.kafka.cluster import column

NAMES = (KEY, HEADER)

_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1f]")
_NOT_TEXT = "Write keys and headers as text, or read them with `decode`."


def of(
    messages: Sequence[Any], name: str, unframe: Callable[[Any], Any] | None = None
) -> list[Any]:
    """The column of one of NAMES. Of headers that share a name, the last counts.

    `unframe` makes JSON of a key that was written with a schema.
    """
    if name == KEY:
        keys = column(messages, "key")
        return _texts(keys if unframe is None else list(map(unframe, keys)))
    headers = column(messages, "headers")
    return [{key: _text(value) for key, value in own or ()} for own in headers]


def _texts(keys: list[Any]) -> list[Any]:
    joined = b"".join(filter(None, keys))
    plain = joined.isascii() and b'"' not in joined and not _CONTROL.search(joined)
    return keys if plain else list(map(_text, keys))


def _text(value: bytes | None) -> Any:
    """Binary is refused: read as text, unequal numbers could become one id."""
    if value is None:
        return None
    if value.startswith(b'"'):  # as a JSON serializer writes a string
        with suppress(ValueError, msgspec.DecodeError):
            return msgspec.json.decode(value, type=str)
    with suppress(UnicodeDecodeError):
        if not _CONTROL.search(value):
            return value.decode()
    return Unusable(f"binary ({value[:16].hex()})", _NOT_TEXT)
