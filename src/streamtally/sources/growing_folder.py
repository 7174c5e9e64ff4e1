"""A folder to which files are added, as a source with one partition.

The cursor's position has an entry for each file, and commits with the counts. So each row counts
once, in whatever order the files come and wherever the process is killed.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Generator
from contextlib import closing, suppress
from typing import Any

import msgspec

from streamtally._errors import InputError, OutageError
from streamtally._throttle import Throttle
from streamtally.events.batch import Batch
from streamtally.events.fields import Fields
from streamtally.sources import files, folders
from streamtally.sources.growing_text import GrowingText, TextPosition
from streamtally.sources.opening import InputFile, packing_of, printable
from streamtally.sources.source import Place, Receiver, Source, hand_over
from streamtally.sources.tail import File, is_rotation

_LISTING_SECONDS = 0.25
_COPYING_SECONDS = 1.0  # A file that changed as lately as this may be half there.
_WRITING_SECONDS = 60.0  # After this, a last line is whole without its line end.
_REMEMBER_SECONDS = 7 * 86400.0  # how long a file that has gone is remembered
_HEAD_BYTES = 4096


class _Entry(msgspec.Struct, omit_defaults=True):
    """How much of one file has been counted."""

    inode: int
    head: tuple[int, str] = (0, "")  # the size and digest of its first bytes
    seen: tuple[int, int] | None = None  # its size and time, when it was read to its end
    gone: float | None = None  # since when
    at: int = 0  # bytes of plain text
    text: TextPosition | None = None
    events: int = 0  # of any other format, which can only be read from its start
    skipped: int = 0


class GrowingFolder(Source):
    """Plain text is followed as it grows. Other files are read once they are at rest."""

    def __init__(
        self, path: str, name: str, fields: Fields, receiver: Receiver, until_end: bool
    ) -> None:
        self._folder, self._fields, self._receiver = os.path.abspath(path), fields, receiver
        self._place, self.unordered = (name, 0), until_end
        self._warnings: list[str] = []
        self._listing = Throttle(_LISTING_SECONDS)
        self._batches: Generator[Batch | None, None, None] | None = None
        receiver.follow(name)
        self._start()

    def _start(self) -> None:
        self.close()
        cursor = self._receiver.cursor(self._place)
        cursor.owned, cursor.reloaded = True, False
        # Each entry is replaced, never changed, so a shallow copy is a lasting position.
        self._entries: dict[str, Any] = dict((cursor.position or {}).get("files", {}))
        self._failed: dict[str, tuple[int, int]] = {}  # with their sizes and times
        self._unfinished: dict[str, tuple[int, int]] = {}  # texts that end in mid-line
        self._behind: dict[str, int] = {}  # bytes
        self._written: float | None = None
        self._refused: tuple[str, str] | None = None  # a path and why, until any row is read
        self._finished = False
        self._batches = self._round(self._list())

    @property
    def finished(self) -> bool:
        return self._finished and not self._receiver.cursor(self._place).reloaded

    @property
    def problem(self) -> str | None:
        return self._refused[1] if self._refused and os.path.exists(self._refused[0]) else None

    def read(self, timeout: float) -> None:
        cursor = self._receiver.cursor(self._place)
        if cursor.reloaded:
            self._start()
        if self._batches is None:
            if self._finished or not self._listing.due:
                time.sleep(timeout if self._finished else min(timeout, self._listing.wait))
                return
            with self._listing:
                try:
                    self._batches = self._round(self._list())
                except folders.UnlistedError as error:  # A subfolder may just have been removed.
                    raise OutageError(str(error)) from None
        try:
            batch = next(self._batches)
        except StopIteration:
            self._batches, self._finished = None, self.unordered
            cursor.at_end = not self._behind
            return
        if batch is not None:
            cursor.at_end, self._refused = False, None
            hand_over(self._receiver, self._place, batch)
        cursor.offset, cursor.position = max(cursor.offset, 0) + 1, {"files": dict(self._entries)}

    def _list(self) -> dict[str, os.stat_result]:
        found = {}
        for path in folders.data_in(self._folder):
            if isinstance(path, folders.DeltaPath):
                raise InputError(
                    f"{printable(path)} is a Delta table, whose files are rewritten, so it cannot "
                    "be watched. Read it with streamtally report."
                )
            if os.path.isfile(path):
                with suppress(FileNotFoundError):
                    found[path[len(self._folder) :].lstrip(os.sep)] = os.stat(path)
        return found

    def _round(self, found: dict[str, os.stat_result]) -> Generator[Batch | None, None, None]:
        """The new rows of these files, the oldest file first. It yields when an entry changes."""
        if self._follow_renames(found) | self._note_gone(found):
            yield None
        self._written = max((status.st_mtime for status in found.values()), default=None)
        self._behind = {}
        for name, status in found.items():
            entry, stamp = self._entries.get(name, {}), _stamp(status)
            if self._unfinished.get(name) == stamp and not self._at_rest(status, _WRITING_SECONDS):
                continue
            if stamp not in (tuple(entry.get("seen", ())), self._failed.get(name)):
                self._behind[name] = max(status.st_size - entry.get("at", 0), 0)
        for name in sorted(self._behind, key=lambda name: (found[name].st_mtime_ns, name)):
            try:
                yield from self._read_file(name, found[name])
            except (InputError, OSError) as error:
                if self.unordered and isinstance(error, InputError):
                    raise
                if os.path.exists(self._path(name)):
                    self._warnings.append(f"{error} The file is tried again when it changes.")
                    self._refused = self._path(name), self._warnings[-1]
                # For this run only: the next may have mended settings or permissions.
                self._failed[name] = _stamp(found[name])
                self._behind.pop(name, None)

    def _follow_renames(self, found: dict[str, os.stat_result]) -> bool:
        """Moves the entry of each file that has another name now, as after a rotation."""
        left = {
            entry["inode"]: name
            for name, entry in self._entries.items()
            if name not in found or found[name].st_ino != entry["inode"]
        }
        moves = {
            name: old
            for name, status in found.items()
            if (old := left.get(status.st_ino)) is not None and self._is_renamed(old, name, status)
        }
        self._entries |= {name: self._entries.pop(old) for name, old in moves.items()}
        return bool(moves)

    def _is_renamed(self, old: str, name: str, status: os.stat_result) -> bool:
        """Whether `name` is the file that was `old`.

        An inode may be reused, and short files may start alike by chance, so neither is proof
        alone.
        """
        entry = self._entry(old)
        size = entry.head[0]
        if size and (entry.seen == _stamp(status) or size == _HEAD_BYTES or is_rotation(name, old)):
            with suppress(OSError):
                return _head(self._path(name), size) == entry.head
        return False

    def _note_gone(self, found: dict[str, os.stat_result]) -> bool:
        now, changed = time.time(), False
        for name, entry in list(self._entries.items()):
            if (name in found) == ("gone" in entry):
                kept = {key: value for key, value in entry.items() if key != "gone"}
                self._entries[name], changed = kept if name in found else kept | {"gone": now}, True
            elif now - entry.get("gone", now) > _REMEMBER_SECONDS:
                del self._entries[name]
        return changed

    def _read_file(self, name: str, status: os.stat_result) -> Generator[Batch | None, None, None]:
        path = self._path(name)
        with closing((file := File(path)).stream):
            if file.inode != status.st_ino:  # It was renamed just now.
                return
            status, start = file.status(), file.bytes_at(0, _HEAD_BYTES)
            is_text = not (packing_of(start) or start.startswith(b"PAR1"))
            if not (is_text and len(start) > 10) and not self._at_rest(status, _COPYING_SECONDS):
                return
            entry = self._entry(name) if name in self._entries else _Entry(file.inode)
            if entry.head[0] and (
                _digest(start[: entry.head[0]]) != entry.head or status.st_size < entry.at
            ):
                self._warnings.append(f"{printable(path)} was replaced, and counts as a new file.")
                entry = _Entry(file.inode)
            entry.inode, entry.seen = file.inode, None
            final = not is_text or self._at_rest(status, _WRITING_SECONDS)
            with closing(
                self._text(file, entry, final) if is_text else self._whole(path, entry)
            ) as batches:
                for batch in batches:
                    entry.head = _digest(start[: entry.at] if is_text else start)
                    self._entries[name] = msgspec.to_builtins(entry)
                    self._behind[name] = max(status.st_size - entry.at, 0)
                    yield batch
            del self._behind[name]
            if final or entry.at >= status.st_size:
                entry.seen = _stamp(status)
                self._entries[name] = msgspec.to_builtins(entry)
                yield None
            else:
                self._unfinished[name] = _stamp(status)

    def _text(self, file: File, entry: _Entry, final: bool) -> Generator[Batch | None, None, None]:
        constants = files.folder_columns(file.path)
        text = GrowingText(printable(file.path), self._fields, constants, self._warnings.append)
        file.skip_to(entry.at)
        if entry.text is not None:
            text.resume(entry.text, file.bytes_at)
        more = True
        while more or file.pending:
            more = file.fill()
            if file.truncated or not file.pending:
                return
            batch, size = text.take(file.pending, file.at, final=final and not more, idle=not more)
            file.consume(size)
            if text.problem:
                self._refused = file.path, text.problem
            if size or batch is not None:
                entry.at, entry.text = file.at, text.progress
                yield batch
            if not (size or more):
                return

    def _whole(self, path: str, entry: _Entry) -> Generator[Batch | None, None, None]:
        events = skipped = 0
        with InputFile(path) as file, closing(files.read(file, self._fields)) as batches:
            for batch in batches:
                counted = max(entry.events - events, 0)
                events, skipped = events + len(batch), skipped + batch.skipped.total
                if counted or skipped <= entry.skipped:
                    batch = batch.take(slice(counted, None), with_skipped=skipped > entry.skipped)
                entry.events, entry.skipped = max(entry.events, events), max(entry.skipped, skipped)
                yield batch if len(batch) or batch.skipped else None

    def _at_rest(self, status: os.stat_result, seconds: float) -> bool:
        return self.unordered or abs(time.time() - status.st_mtime) > seconds

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _entry(self, name: str) -> _Entry:
        return msgspec.convert(self._entries[name], _Entry)

    def checkpoint(self) -> None:
        self._receiver.commit()

    def lag(self, place: Place) -> int | None:
        return sum(self._behind.values())

    def last_written(self) -> float | None:
        return self._written

    def pop_warnings(self) -> list[str]:
        said, self._warnings[:] = self._warnings[:], []
        return said

    def close(self) -> None:
        if self._batches is not None:
            self._batches.close()


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _digest(start: bytes) -> tuple[int, str]:
    return len(start), hashlib.blake2b(start, digest_size=8).hexdigest()


def _head(path: str, size: int) -> tuple[int, str]:
    with open(path, "rb") as file:
        return _digest(file.read(size))
