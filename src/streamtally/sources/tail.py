"""The bytes of a pipe or of a growing file, as they come."""

from __future__ import annotations

import hashlib
import os
import select
import time
from contextlib import suppress
from typing import IO

import msgspec

from streamtally.sources import text

_EDGE_BYTES = 1024
# A writer that keeps a pipe full still needs a moment to refill it.
_LINGER_SECONDS = 0.02


class Mark(msgspec.Struct):
    """A place in a file, with enough to know the file again under any name."""

    inode: int
    modified: int
    at: int
    digest: str

    @property
    def is_distinctive(self) -> bool:
        """Whether another log is unlikely to start with the same bytes."""
        return self.at >= _EDGE_BYTES


class Pipe:
    """`pending` holds the bytes that were read and not yet consumed."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream = stream
        self.pending = b""
        self.at = 0
        self.closed = False

    def fill(self, timeout: float) -> bool:
        """Reads up to a block within `timeout`, and tells whether more may be waiting."""
        deadline, pieces, room = time.monotonic() + timeout, [self.pending], text.BLOCK_BYTES
        while room and not self.closed:
            piece = self._read(room, max(deadline - time.monotonic(), 0))
            if piece is None:
                break
            self.closed = not piece
            pieces.append(piece)
            room -= len(piece)
            deadline = min(deadline, time.monotonic() + _LINGER_SECONDS)
        self.pending = b"".join(pieces)
        return not room

    def _read(self, size: int, timeout: float) -> bytes | None:
        try:
            number = self.stream.fileno()
        except (OSError, ValueError):  # A stream in memory, which never waits.
            return self.stream.read(size)
        if select.select([number], [], [], timeout)[0]:
            with suppress(BlockingIOError):
                return os.read(number, size)
        return None

    def consume(self, size: int) -> None:
        self.pending = self.pending[size:]
        self.at += size


class File:
    """A regular file, held open so that it can be finished after a rename.

    `pending` holds the bytes from `at` on that were read and not yet consumed.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.stream = open(path, "rb", buffering=0)  # noqa: SIM115
        status = self.status()
        self.inode, self._modified = status.st_ino, status.st_mtime_ns
        self.pending = self._first = self._last = b""
        self.at = 0
        self.truncated = False

    def status(self) -> os.stat_result:
        return os.fstat(self.stream.fileno())

    def bytes_at(self, start: int, size: int) -> bytes:
        self.stream.seek(start)
        return self.stream.read(size)

    def fill(self) -> bool:
        """Reads up to a block, and tells whether more is waiting. May set `truncated`."""
        end, status = self.at + len(self.pending), self.status()
        piece = self.bytes_at(end, text.BLOCK_BYTES)
        # The size tells nothing if the file has grown again since it was emptied, so what was
        # read before must still be there. Looking afterwards leaves no moment for a truncation.
        last = (self._last + self.pending[-_EDGE_BYTES:])[-_EDGE_BYTES:]
        seen = ((0, self._first), (end - len(last), last))
        if any(self.bytes_at(start, len(known)) != known for start, known in seen):
            self.truncated = True
            return False
        self.pending += piece
        self._modified = status.st_mtime_ns
        return end + len(piece) < status.st_size

    def consume(self, size: int) -> None:
        self._first += self.pending[: min(size, _EDGE_BYTES - len(self._first))]
        self._last = (self._last + self.pending[max(size - _EDGE_BYTES, 0) : size])[-_EDGE_BYTES:]
        self.pending = self.pending[size:]
        self.at += size

    def mark(self) -> Mark:
        return Mark(self.inode, self._modified, self.at, _digest(self._first, self._last))

    def skip_to(self, at: int) -> None:
        size = min(at, _EDGE_BYTES)
        self._first, self._last = self.bytes_at(0, size), self.bytes_at(at - size, size)
        self.at, self.pending = at, b""

    def go_to(self, mark: Mark) -> bool:
        """Moves to `mark` if this file has the bytes that it was made from."""
        size = min(mark.at, _EDGE_BYTES)
        first, last = self.bytes_at(0, size), self.bytes_at(mark.at - size, size)
        if _digest(first, last) != mark.digest:
            return False
        self._first, self._last, self.at, self.pending = first, last, mark.at, b""
        return True


def _digest(first: bytes, last: bytes) -> str:
    return hashlib.blake2b(first + last, digest_size=16).hexdigest()


def neighbours(path: str) -> list[tuple[str, os.stat_result]]:
    """The other regular files in the folder of `path`, the last one changed first."""
    folder, own = os.path.split(path)
    found = []
    with suppress(OSError), os.scandir(folder or ".") as entries:
        for entry in entries:
            with suppress(OSError):
                if entry.name != own and entry.is_file():
                    found.append((os.path.join(folder, entry.name), entry.stat()))
    return sorted(found, key=lambda pair: -pair[1].st_mtime_ns)


def is_rotation(other: str, path: str) -> bool:
    """Whether `other` is named like log.csv.1, log.csv-20260131.gz or log.2.csv for log.csv."""
    stem, suffix = os.path.splitext(path)
    for start, end in ((path, ""), (stem, suffix)):
        rest = other[len(start) :]
        if other.startswith(start) and rest[:1] in "._-" and rest[1:2].isdigit() and end in rest:
            return True
    return False


def find_moved(path: str, mark: Mark) -> File | None:
    """The file of `mark`, open there, if it was renamed or copied within its folder."""
    others = neighbours(path)
    renamed = [other for other, status in others if status.st_ino == mark.inode]
    # An earlier rotation may start with the same bytes, but is older than the mark.
    copies = [
        other
        for other, status in others
        if mark.at and status.st_mtime_ns >= mark.modified and is_rotation(other, path)
    ]
    for other in renamed + copies[::-1]:
        with suppress(OSError):
            file = File(other)
            if file.go_to(mark):
                return file
            file.stream.close()
    return None
