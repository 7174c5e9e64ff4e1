"""Text in any encoding and with any line ends, as blocks of whole lines."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from streamtally._errors import InputError
from streamtally.events.limits import MAX_RECORD_BYTES
from streamtally.sources.opening import InputFile

BLOCK_BYTES = 1 << 20


def chunks(source: InputFile) -> Iterator[bytes]:
    """The text in pieces without a BOM, in which ASCII is ASCII and every line ends in LF or CRLF.

    UTF-16 and UTF-32 become UTF-8. Other bytes pass as they are, to be decoded value by value.
    """
    encoding = wide_encoding(source.peek(256))
    decoder = codecs.getincrementaldecoder(encoding)("replace") if encoding else None
    held = b""
    first = True
    while data := source.read(BLOCK_BYTES):
        if decoder:
            data = decoder.decode(data).encode()
        if first:
            data, first = data.removeprefix(codecs.BOM_UTF8), False
        data, held = held + data, b""
        if b"\r" in data:
            if data.endswith(b"\r"):  # Its LF may be in the next piece.
                data, held = data[:-1], b"\r"
            data = without_lone_returns(data)
        if data:
            yield data
    if held:
        yield b"\n"


def wide_encoding(head: bytes) -> str | None:
    for encoding in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"):
        if head.startswith("\ufeff".encode(encoding)):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 32:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def without_lone_returns(data: bytes) -> bytes:
    array = np.frombuffer(data, np.uint8)
    lone = array == ord("\r")
    lone[:-1] &= array[1:] != ord("\n")
    return np.where(lone, np.uint8(ord("\n")), array).tobytes() if lone.any() else data


def after_last_line(data: bytes) -> int:
    return data.rfind(b"\n") + 1


def blocks(
    pieces: Iterable[bytes], name: str, cut: Callable[[bytes], int] = after_last_line
) -> Iterator[bytes]:
    """Joins and cuts the pieces where `cut` says that a record ends.

    Only the last block can lack its line end, and then it holds the lines before that one too.
    """
    ready = rest = b""
    for piece in pieces:
        data = rest + piece
        if len(data) > MAX_RECORD_BYTES and data.find(b"\n", 0, MAX_RECORD_BYTES + 1) < 0:
            raise too_long(name)
        end = cut(data)
        if end:
            if ready:
                yield ready
            ready = data[:end]
        rest = data[end:]
    if ready or rest:
        yield ready + rest


def too_long(name: str) -> InputError:
    return InputError(
        f"{name} has a line or record of more than {MAX_RECORD_BYTES >> 20} MiB. "
        "Write one event a line."
    )


def count_lines(data: bytes) -> int:
    # Several times faster than `bytes.count`, and other threads run meanwhile.
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
