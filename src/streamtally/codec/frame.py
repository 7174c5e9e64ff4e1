"""The frame round a saved file's body. Numbers are little-endian.

| magic: 8 bytes | version: u32 | length of the body: u64 | body | CRC-32 of all before it: u32 |
"""

from __future__ import annotations

import struct
import zlib

import msgspec

from streamtally._errors import FormatError
from streamtally.codec.schema import SavedFile

MAGIC = b"\x89TALLY\r\n"  # the first and last two bytes do not survive a transfer as text
VERSION = 1
MAX_BYTES = 2**30

HEAD = struct.Struct("<8sIQ")
_CHECKSUM = struct.Struct("<I")
_DECODER = msgspec.msgpack.Decoder(SavedFile)


def damaged(cause: str) -> FormatError:
    return FormatError(f"The saved tally is damaged: {cause}. Restore a copy, or count it again.")


def encode(saved: SavedFile) -> bytes:
    body = msgspec.msgpack.encode(saved)
    del saved  # It is as large as the body, which is about to be copied.
    head = HEAD.pack(MAGIC, VERSION, len(body))
    stated_size(head)  # raises if the file would be too large to load again
    return b"".join((head, body, _CHECKSUM.pack(zlib.crc32(body, zlib.crc32(head)))))


def stated_size(head: bytes) -> int:
    """The size of the whole file that begins with these bytes."""
    if not head or not MAGIC.startswith(head[: len(MAGIC)]):
        raise FormatError(
            "This is not a saved tally: it does not start like one. "
            "Give what to_bytes(), save() or --save wrote."
        )
    if len(head) < HEAD.size:
        raise damaged(f"it is cut off after {len(head)} bytes")
    _, version, length = HEAD.unpack(head)
    if version > VERSION:
        raise FormatError(
            f"The saved tally has format version {version}, and this release reads up to "
            f"{VERSION}. Upgrade streamtally."
        )
    if version < 1:
        raise damaged("it has no format version")
    size: int = HEAD.size + length + _CHECKSUM.size
    if size > MAX_BYTES:
        raise FormatError(
            f"A saved tally of {size:,} bytes is past the limit of {MAX_BYTES:,}. "
            "Keep fewer groups or periods in one file."
        )
    return size


def decode(data: bytes | bytearray | memoryview) -> SavedFile:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise FormatError(
            f"A saved tally is bytes, not {type(data).__name__}. To open a file, use load(path)."
        )
    data = bytes(data)
    size = stated_size(data[: HEAD.size])
    if len(data) != size:
        raise damaged(f"it should have {size:,} bytes and has {len(data):,}")
    checked = memoryview(data)[: -_CHECKSUM.size]
    if _CHECKSUM.pack(zlib.crc32(checked)) != data[-_CHECKSUM.size :]:
        raise damaged("its checksum does not match")
    try:
        return _DECODER.decode(checked[HEAD.size :])
    except (msgspec.MsgspecError, RecursionError, OverflowError, ValueError) as error:
        raise damaged(f"its body cannot be decoded ({ascii(str(error))[1:-1][:200]})") from None
