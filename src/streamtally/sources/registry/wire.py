"""Confluent's wire format.

| byte 0 | bytes 1 to 4 | for Protobuf only | the rest |
|---|---|---|---|
| 0 | the schema's id, big-endian | which message type: a count, then indexes | the body |
"""

from __future__ import annotations

from collections.abc import Sequence

HEAD = 5
_MAX_INDEXES = 32


def is_framed(message: bytes | None) -> bool:
    return message is not None and len(message) >= HEAD and message[0] == 0


def looks_framed(message: bytes | None) -> bool:
    """Whether it has a likely id too, as other binary data mostly has not."""
    return message is not None and is_framed(message) and 0 < schema_id(message) < 1 << 24


def all_look_framed(messages: Sequence[bytes | None]) -> bool:
    return any(messages) and all(map(looks_framed, filter(None, messages)))


def schema_id(message: bytes) -> int:
    return int.from_bytes(message[1:HEAD])


def indexes(message: bytes) -> tuple[tuple[int, ...], int]:
    """A Protobuf message's way to its type, and where its body starts. Raises if it has none."""
    at = HEAD

    def number() -> int:  # a zigzag varint that is not negative
        nonlocal at
        value = 0
        for shift in (0, 7, 14):
            byte, at = message[at], at + 1
            value |= (byte & 127) << shift
            if byte < 128 and not value & 1:
                return value >> 1
        raise ValueError("bad message index")

    if (count := number()) > _MAX_INDEXES:
        raise ValueError("too many message indexes")
    return tuple(number() for _ in range(count)) or (0,), at
