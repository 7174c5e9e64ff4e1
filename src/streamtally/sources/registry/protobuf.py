"""Reads Protobuf, with classes made from the registry's descriptors."""

from __future__ import annotations

import base64
import re
from collections.abc import Collection, Mapping, Sequence
from importlib import import_module
from operator import attrgetter
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from streamtally.events import arrays
from streamtally.events.arrays import Raw

_Field = descriptor_pb2.FieldDescriptorProto
_WELL_KNOWN = re.compile(r"google/protobuf/(\w+)\.proto")
# The registry has these built in, and does not list them among a schema's references.
_BUILT_IN = (".confluent.", ".google.type.")
_NUMBERS = {
    _Field.TYPE_FLOAT: np.float32,
    _Field.TYPE_DOUBLE: np.float64,
    _Field.TYPE_INT32: np.int64,
    _Field.TYPE_INT64: np.int64,
}


class ProtobufReader:
    """Reads the message type that `indexes` lead to in the schema's file."""

    def __init__(self, text: str, referenced: Mapping[str, str], indexes: Sequence[int]) -> None:
        pool, added = descriptor_pool.DescriptorPool(), set[str]()
        for name, each in [*referenced.items(), ("streamtally-schema.proto", text)]:
            file = _add(pool, added, name, base64.b64decode(each, validate=True))
        names, inside = [file.package] if file.package else [], file.message_type
        for index in indexes:
            names.append(inside[index].name)
            inside = inside[index].nested_type
        self._type = pool.FindMessageTypeByName(".".join(names))
        self._parse = message_factory.GetMessageClass(self._type).FromString
        self.names = list(self._type.fields_by_name)

    def record(self, body: bytes) -> Any:
        return _plain(self._parse(body))

    def columns(self, bodies: list[bytes], names: Collection[str]) -> dict[str, Raw]:
        messages = list(map(self._parse, bodies))
        return {name: _column(self._type.fields_by_name[name], messages) for name in names}


def _add(pool: Any, added: set[str], name: str, serialized: bytes) -> Any:
    file = descriptor_pb2.FileDescriptorProto.FromString(serialized)
    file.name = name
    for needed in file.dependency:
        if needed not in added and (known := _WELL_KNOWN.fullmatch(needed)):
            module = import_module(f"google.protobuf.{known[1]}_pb2")
            _add(pool, added, needed, module.DESCRIPTOR.serialized_pb)
    if not added.issuperset(file.dependency):
        file.dependency[:] = [needed for needed in file.dependency if needed in added]
        file.ClearField("public_dependency")
        _leave_unread(file.message_type)
    if name not in added:
        pool.Add(file)
        added.add(name)
    return file


def _leave_unread(types: Any) -> None:
    """Makes bytes of the fields whose types are built into the registry."""
    for each in types:
        _leave_unread(each.nested_type)
        for field in each.field:
            if field.type_name.startswith(_BUILT_IN):
                field.type = (
                    _Field.TYPE_INT32 if field.type == _Field.TYPE_ENUM else _Field.TYPE_BYTES
                )
                field.ClearField("type_name")


def _column(field: Any, messages: list[Any]) -> Raw:
    """What `_member` gives for each message, but sooner for the usual fields."""
    name = field.name
    if not field.is_repeated and not (field.has_presence and _any_lacks(messages, name)):
        found = map(attrgetter(name), messages)
        if field.type in _NUMBERS:
            return arrays.from_numpy(np.fromiter(found, _NUMBERS[field.type], len(messages)))
        if field.type in (_Field.TYPE_STRING, _Field.TYPE_BOOL):
            return list(found)
    return [_member(field, message) for message in messages]


def _any_lacks(messages: list[Any], name: str) -> bool:
    return not all(message.HasField(name) for message in messages)


def _member(field: Any, message: Any) -> Any:
    """A field without presence has its default, such as 0, when it was not sent."""
    value = getattr(message, field.name)
    if not field.is_repeated:
        absent = field.has_presence and not message.HasField(field.name)
        return None if absent else _value(field, value)
    if field.message_type is not None and field.message_type.GetOptions().map_entry:
        of_values = field.message_type.fields_by_name["value"]
        return {str(key): _value(of_values, value[key]) for key in value}
    return [_value(field, each) for each in value]


def _value(field: Any, value: Any) -> Any:
    if field.message_type is not None:
        return _plain(value)
    if field.enum_type is not None:
        known = field.enum_type.values_by_number.get(value)
        return value if known is None else known.name
    if field.type == _Field.TYPE_BYTES:
        return base64.b64encode(value).decode()
    return float(str(np.float32(value))) if field.type == _Field.TYPE_FLOAT else value


def _plain(message: Any) -> Any:
    kind = message.DESCRIPTOR
    if kind.full_name == "google.protobuf.Timestamp":
        return message.ToJsonString()
    if kind.file.name == "google/protobuf/wrappers.proto":
        return _member(kind.fields[0], message)
    if kind.file.name == "google/protobuf/struct.proto":
        return import_module("google.protobuf.json_format").MessageToDict(message)
    return {field.name: _member(field, message) for field in kind.fields}
