"""Parses whole JSON objects, leniently and slowly, and tells which fields a sample of them has."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import chain
from typing import Any

import msgspec

from streamtally.events import values, walk
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_COLUMNS, MAX_PATH_STEPS, MAX_RECORD_BYTES
from streamtally.events.paths import fold

Keys = tuple[str, ...]  # those that lead to a field, from the outermost in
UNREADABLE = (ValueError, TypeError, RecursionError, msgspec.DecodeError)
STRAY_SHARE = 0.1  # of some messages: what fewer than this have is taken for an oddity


def strict_json(message: bytes) -> bytes:
    """Strict JSON for a message that has a BOM, Windows-1252, NaN, or a comma after it."""
    text = values.decode(bytes(message)).lstrip("\ufeff").rstrip().removesuffix(",")
    return msgspec.json.encode(json.loads(text, parse_constant=_constant))


def _constant(word: str) -> str | None:
    return None if word == "NaN" else word


def parse(message: bytes | None) -> dict[str, Any] | None:
    """The object that a message holds, if it holds one."""
    if not message or len(message) > MAX_RECORD_BYTES:
        return None
    try:
        try:
            value = msgspec.json.decode(message)
        except UNREADABLE:
            value = msgspec.json.decode(strict_json(message))
    except UNREADABLE:
        return None
    return value if isinstance(value, dict) else None


def typical(messages: Sequence[bytes | None], fields: Fields) -> list[bytes | None]:
    """The messages, without the few that have a default field which nearly all others lack.

    An example is one `y_pred` among scores. If it were read, every other message would lack it.
    """
    names = [set(fields_in([message])) for message in messages]
    counts, strays = Counter(chain.from_iterable(names)), set[str]()
    named = {fold(name) for name in (fields.true, fields.pred, fields.score) if name}
    for roles in (("true",), ("pred", "score")):
        wanted = {fold(name) for role in roles for name in fields.candidates(role)}
        rivals = {name: count for name, count in counts.items() if fold(name) in wanted}
        few = STRAY_SHARE * max(rivals.values(), default=0)
        strays |= {name for name in rivals if rivals[name] < few and fold(name) not in named}
    return [message for message, own in zip(messages, names, strict=True) if not own & strays]


def fields_in(messages: Iterable[bytes | None], whole: Collection[str] = ()) -> dict[str, Keys]:
    """The dotted name and the keys of every field in these messages. `whole` objects are one."""
    paths: dict[str, Keys] = {}

    def visit(record: dict[str, Any], above: Keys) -> None:
        for key, value in record.items():
            path = (*above, key)
            inner = isinstance(value, dict) and not walk.is_vector(value)
            if inner and len(path) <= MAX_PATH_STEPS and fold(".".join(path)) not in whole:
                visit(value, path)
            elif len(paths) < MAX_COLUMNS:
                paths.setdefault(".".join(path), path)

    for record in filter(None, map(parse, messages)):
        visit(record, ())
    return paths
