"""Text in any encoding and with any line ends, as blocks of whole lines."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat

import numpy as np

from streamtally._core import native
from streamtally._errors import InputError
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_RECORD_BYTES
from streamtally.sources.opening import InputFile

BLOCK_BYTES = 1 << 20
_WIDE = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")
_GUESSED = "cp1252"


class Encoding:
    """The encoding of one text. Unless it is given, `name` is None while all has been ASCII."""

    def __init__(self, given: str | None, found: str | None = None) -> None:
        self._given, self.name = given, found

    def settle(self, data: bytes, at_start: bool) -> None:
        """Looks at the next bytes. ASCII needs no detection, which is slow to load."""
        if self.name is not None:
            return
        if self._given not in (None, "utf-16", "utf-32"):  # Those two leave the byte order open.
            self.name = self._given
        elif not is_ascii(data) or (at_start and b"\0" in data[:4]):
            import chardet

            among = ["utf-8", _GUESSED, *(_WIDE if at_start else ())]
            found = chardet.detect(data, include_encodings=among, max_bytes=len(data))
            self.name = codecs.lookup(found["encoding"] or "utf-8").name

    @property
    def unless_utf8(self) -> str | None:
        """The name, unless the bytes are UTF-8 as they stand."""
        return None if self.name == "utf-8" else self.name

    def cautions(self, source: str) -> dict[str, str]:
        """A warning, for `Skips`, if a one-byte encoding was guessed: bytes cannot prove one."""
        if self._given or self.name != _GUESSED:
            return {}
        return {
            "encoding": f"{source} is not UTF-8, and is read as Windows-1252. That is a guess: if "
            "labels look wrong, name the encoding, as in `encoding='cp1251'`."
        }


def unused_encoding(fields: Fields, source: str) -> dict[str, str]:
    """Refuses `encoding` for what is no text file. In a join, it gives a caution for `Skips`."""
    if fields.encoding is None:
        return {}
    problem = f"{source} is no text file, so `encoding` does not apply to it."
    if fields.carries in ("truth", "predictions"):  # The other side may need it.
        return {"encoding_unused": problem}
    raise InputError(f"{problem} Leave it out.")


def chunks(source: InputFile, encoding: Encoding) -> Iterator[bytes]:
    """The text in pieces of UTF-8 without a BOM, in which every line ends in LF or CRLF."""
    decoder = None
    held = b""
    first = True
    # Each batch has a fixed cost, so a long text goes on in larger pieces.
    sizes = chain(repeat(BLOCK_BYTES, 16), repeat(2 * BLOCK_BYTES))
    while data := source.read(next(sizes)):
        if encoding.name is None and (first or not is_ascii(data)):
            # With a little more, in case a character is cut in two.
            encoding.settle(data + source.peek(64), first)
        if encoding.unless_utf8:
            decoder = decoder or codecs.getincrementaldecoder(encoding.unless_utf8)("replace")
            data = decoder.decode(data).encode(errors="replace")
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


def is_ascii(data: bytes) -> bool:
    # Faster than `bytes.isascii`, and other threads run meanwhile.
    return bool(np.frombuffer(data, np.uint8).max(initial=0) < 128)


def count_lines(data: bytes) -> int:
    # Many times faster than `bytes.count`, and other threads run meanwhile.
    return native.count_lines(data)
