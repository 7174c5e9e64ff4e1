"""Decodes each message with the schema that it was written with."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Protocol

import msgspec

from streamtally._errors import Error, InputError, OutageError, show
from streamtally.events.arrays import Raw
from streamtally.events.batch import Batch, Rows
from streamtally.events.clean import Cleaner
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_RECORD_BYTES
from streamtally.events.skips import Skips
from streamtally.sources.registry import wire
from streamtally.sources.registry.client import Client, Schema

_UNKNOWN_SECONDS = 10.0  # for how long an id that the registry lacks is not asked for again
_MAX_REMEMBERED = 10_000


class Reader(Protocol):
    """Reads the bodies of one schema. It may raise anything for one that does not fit."""

    names: list[str]  # those that `columns` can give

    def record(self, body: bytes) -> Any: ...

    def columns(self, bodies: list[bytes], names: Collection[str]) -> dict[str, Raw]: ...


class Unread(NamedTuple):
    """Why a message is skipped."""

    reason: str
    detail: str


class RegistryDecoder:
    """`as_json` serves any message. `by_column` is the fast path, and gives the same events.

    Both raise OutageError while a schema that they need cannot be had.
    """

    def __init__(self, url: str) -> None:
        self._client = Client(url)
        self._schemas: dict[int, tuple[Schema, dict[str, Schema]]] = {}
        self._unknown: dict[int, float] = {}  # ids, and when they were asked for
        self._awaited: int | None = None
        self._readers: dict[bytes, Reader | Unread] = {}  # by all that comes before the body
        self._cleaners: dict[bytes, Cleaner | None] = {}

    def check(self) -> None:
        """Raises for as long as an outage lasts."""
        if self._awaited is not None:
            self._schema(self._awaited)

    def refuse_strangers(self, messages: Sequence[bytes | None]) -> None:
        """Raises if the registry knows none of a topic's first messages."""
        if wire.all_look_framed(messages):
            numbers = sorted(set(map(wire.schema_id, filter(None, messages))))
            if not any(map(self._schema, numbers)):
                raise InputError(
                    f"{self._client.name} has no schema {numbers[0]}, with which the topic was "
                    "written. Give the producers' own registry as `schema_registry`."
                )

    def as_json(
        self, messages: Sequence[bytes | None], rows: Rows, place: str
    ) -> tuple[list[bytes | None], list[int], Skips]:
        """The messages that can be read, their indices, and the account of the others."""
        values, kept, skipped = [], [], Skips()
        for index, value in enumerate(map(self._json, messages)):
            if isinstance(value, Unread):
                skipped.add(value.reason, 1, f"{place} {rows[index]}", value.detail)
            else:
                values.append(value)
                kept.append(index)
        return values, kept, skipped

    def key(self, key: bytes | None) -> bytes | None:
        """As JSON, if it was written with a schema."""
        value = self._json(key) if wire.looks_framed(key) else key
        return key if isinstance(value, Unread) else value

    def _json(self, message: bytes | None) -> bytes | Unread | None:
        """A message that is not in the wire format stays as it is."""
        if message is None or not wire.is_framed(message) or len(message) > MAX_RECORD_BYTES:
            return message
        number = wire.schema_id(message)
        if (found := self._schema(number)) is None:
            return Unread("unknown_schema", f"its schema's id is {number}")
        if found[0].kind == "JSON":
            return message[wire.HEAD :]
        try:
            head, reader = self._reader(message, *found)
            if isinstance(reader, Unread):
                return reader
            return msgspec.json.encode(reader.record(message[len(head) :]))
        except Error:
            raise
        except Exception as error:
            return Unread("schema_mismatch", f"under schema {number}, {show(repr(error))}")

    def by_column(
        self,
        messages: list[Any],
        fields: Fields,
        rows: Rows,
        place: str,
        outside: Sequence[str],
        beside: Callable[[str], list[Any]],
    ) -> Batch | None:
        """The batch, if all messages fit one schema that has been seen and has the fields.

        `beside` gives the columns that come with a message, which `outside` names.
        """
        first = messages[0]
        if not wire.is_framed(first) or (found := self._schema(wire.schema_id(first))) is None:
            return None
        if found[0].kind == "JSON":
            return None
        try:
            head, reader = self._reader(first, *found)
            if isinstance(reader, Unread) or max(map(len, messages)) > MAX_RECORD_BYTES:
                return None
            if head not in self._cleaners:
                # A schema's first batch goes as JSON, where fields that it adds are noticed.
                self._cleaners[head] = None
                names = [*reader.names, *outside]
                if reader.names and fields.fits(names):
                    self._cleaners[head] = Cleaner(fields, fields.find(names, "The topic"))
                return None
            cleaner = self._cleaners[head]
            if cleaner is None or set(map(itemgetter(slice(len(head))), messages)) != {head}:
                return None
            bodies = list(map(itemgetter(slice(len(head), None)), messages))
            raw = reader.columns(bodies, [name for name in cleaner.names if name not in outside])
        except Error:
            raise
        except Exception:  # A tombstone or a bad message, which `as_json` finds.
            return None
        raw |= {name: beside(name) for name in cleaner.names if name in outside}
        return cleaner.clean(raw, rows, place, objects=raw)

    def _schema(self, number: int) -> tuple[Schema, dict[str, Schema]] | None:
        if number in self._schemas:
            return self._schemas[number]
        if number in self._unknown and time.monotonic() < self._unknown[number] + _UNKNOWN_SECONDS:
            return None
        self._awaited = None
        try:
            schema = self._client.schema(number) if 0 < number < 1 << 31 else None
            if schema is not None:
                self._schemas[number] = schema, self._client.referenced(schema)
                return self._schemas[number]
        except OutageError:
            self._awaited = number
            raise
        if len(self._unknown) >= _MAX_REMEMBERED:
            self._unknown.clear()
        self._unknown[number] = time.monotonic()
        return None

    def _reader(
        self, message: bytes, schema: Schema, referenced: dict[str, Schema]
    ) -> tuple[bytes, Reader | Unread]:
        indexes, start = wire.indexes(message) if schema.kind == "PROTOBUF" else ((), wire.HEAD)
        if (head := message[:start]) not in self._readers:
            if len(self._readers) >= _MAX_REMEMBERED:
                self._readers.clear()
            self._readers[head] = _new_reader(wire.schema_id(head), schema, referenced, indexes)
        return head, self._readers[head]


def _new_reader(
    number: int, schema: Schema, referenced: dict[str, Schema], indexes: tuple[int, ...]
) -> Reader | Unread:
    texts = {name: each.text for name, each in referenced.items()}
    try:
        if schema.kind == "PROTOBUF":
            from streamtally.sources.registry.protobuf import ProtobufReader

            return ProtobufReader(schema.text, texts, indexes)
        from streamtally.sources.registry.avro import AvroReader

        return AvroReader(schema.text, list(texts.values()))
    except ImportError:
        raise InputError(
            "Avro and Protobuf need their readers: pip install 'streamtally[registry]'"
        ) from None
    except IndexError:
        return Unread("schema_mismatch", f"schema {number} has no message type {list(indexes)}")
    except Exception as error:
        # Its messages are sound, so to skip them would lose events.
        raise InputError(
            f"Schema {number} of the registry cannot be read: {show(repr(error))}. "
            "Decode the topic with `decode` instead of `schema_registry`."
        ) from None
