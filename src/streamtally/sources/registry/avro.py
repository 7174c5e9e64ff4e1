"""Reads Avro: to Arrow with pyruhvro where it knows the schema's types, else with fastavro."""

from __future__ import annotations

import io
import json
from collections.abc import Collection, Sequence
from typing import Any

import fastavro
import numpy as np
import pyarrow as pa
import pyruhvro

from streamtally.events.arrays import Raw

_PRIMITIVES = ("boolean", "int", "long", "float", "double", "string")
_TIMES = ("timestamp-millis", "timestamp-micros")
_FLOAT = "streamtally"  # a logical type, so that 0.9 is not read as 0.8999999762

fastavro.read.LOGICAL_READERS[f"float-{_FLOAT}"] = lambda x, *_: float(str(np.float32(x)))


class AvroReader:
    def __init__(self, text: str, referenced: Sequence[str]) -> None:
        schema, named = json.loads(text), dict[str, Any]()
        for each in referenced:
            fastavro.parse_schema(_with_short_floats(json.loads(each)), named)
        self._schema = fastavro.parse_schema(_with_short_floats(schema), named)
        self._text, self.names = text, list[str]()
        if isinstance(schema, dict) and schema["type"] == "record" and _is_plain(schema):
            self.names = [field["name"] for field in schema["fields"]]

    def record(self, body: bytes) -> Any:
        return fastavro.schemaless_reader(io.BytesIO(body), self._schema)

    def columns(self, bodies: list[bytes], names: Collection[str]) -> dict[str, Raw]:
        records = pyruhvro.deserialize_array(bodies, self._text)
        records.validate(full=True)  # It does not check that text is UTF-8.
        return {name: _as_instants(records.column(name)) for name in names}


def _as_instants(column: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type):
        return column.view(pa.timestamp(column.type.unit, "UTC"))
    return column


def _is_plain(kind: Any, depth: int = 0) -> bool:
    """Whether pyruhvro reads it as fastavro does. On some other types it panics."""
    if isinstance(kind, list):
        others = [each for each in kind if each != "null"]
        return len(kind) == 2 and len(others) == 1 and _is_plain(others[0], depth)
    if isinstance(kind, str):
        return kind in _PRIMITIVES
    if "logicalType" in kind:  # Inside a record or a list, a time would lose its zone.
        return kind["logicalType"] in _TIMES and kind["type"] == "long" and depth == 1
    if kind["type"] == "record":
        fields = kind["fields"]
        return bool(fields) and all(_is_plain(field["type"], depth + 1) for field in fields)
    if kind["type"] in ("array", "map"):
        return _is_plain(kind["items" if kind["type"] == "array" else "values"], depth + 1)
    return kind["type"] == "enum" or kind["type"] in _PRIMITIVES


def _with_short_floats(kind: Any) -> Any:
    if isinstance(kind, list):
        return list(map(_with_short_floats, kind))
    if kind == "float" or (isinstance(kind, dict) and kind["type"] == "float"):
        return {"type": "float", "logicalType": _FLOAT}
    if not isinstance(kind, dict):
        return kind
    inner = {key: _with_short_floats(kind[key]) for key in ("items", "values") if key in kind}
    if "fields" in kind:  # Defaults serve only a reader's schema, and fastavro is strict on them.
        inner["fields"] = [
            {"name": field["name"], "type": _with_short_floats(field["type"])}
            for field in kind["fields"]
        ]
    return kind | inner
