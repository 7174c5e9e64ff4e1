"""Follows standard input or a growing file, through rotations and restarts."""

from __future__ import annotations

import os
import stat
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import msgspec

from streamtally._errors import InputError
from streamtally.events.batch import Batch
from streamtally.events.fields import Fields
from streamtally.sources import files, tail
from streamtally.sources.growing_text import GrowingText, TextPosition
from streamtally.sources.opening import printable
from streamtally.sources.tail import File, Mark, Pipe

_POLL_SECONDS = 0.05


class _Position(msgspec.Struct):
    offset: int
    mark: Mark
    progress: TextPosition
    renamed: tuple[Mark, TextPosition] | None = None


class Follower:
    """Gives each row of a text once, as soon as its line is whole, in bounded memory.

    `offset` counts the bytes consumed over all files and never falls. `caught_up` tells that the
    last read left nothing but perhaps an unfinished record, and `finished` that nothing will
    follow. `warnings` is for the caller to drain. Every failure is an InputError.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        fields: Fields,
        *,
        position: Mapping[str, Any] | None = None,
        until_end: bool = False,
    ) -> None:
        self._path = os.fspath(path)
        self.name = "standard input" if self._path == "-" else printable(self._path)
        self.warnings: list[str] = []
        self.offset = 0
        self.caught_up = self.finished = False
        self._fields, self._until_end = fields, until_end
        self._text = self._new_text()
        # The file before the last rotation. Other writers may still have it open.
        self._renamed: tuple[File, GrowingText] | None = None
        self._leaving = False  # The writer has moved on to a new file.
        self._shown = 0  # The size of `pending` when the parser last found no record in it.
        self._input: File | Pipe
        try:
            with self._reading():
                self._open(position)
        except BaseException:
            self.close()
            raise

    def _new_text(self) -> GrowingText:
        return GrowingText(self.name, self._fields, files.folder_columns(self._path), self._warn)

    def _warn(self, message: str) -> None:
        self.warnings.append(message)

    def _open(self, position: Mapping[str, Any] | None) -> None:
        if self._path == "-":
            if sys.stdin is None:
                raise InputError("Standard input is closed. Pipe a log in, or give its path.")
            self._input = Pipe(sys.stdin.buffer)
        elif os.path.isdir(self._path):
            raise InputError(
                f"{self.name} is a folder. Watch one file, or read it with streamtally report."
            )
        elif os.path.exists(self._path) and not stat.S_ISREG(os.stat(self._path).st_mode):
            # Opening a named pipe would otherwise wait for its writer.
            self._input = Pipe(os.fdopen(os.open(self._path, os.O_RDONLY | os.O_NONBLOCK), "rb"))
        elif position is None:
            self._input = File(self._path)
        else:
            try:
                self._resume(msgspec.convert(position, _Position))
            except msgspec.ValidationError:
                raise InputError(
                    f"The saved position in {self.name} is damaged. Use a new state."
                ) from None

    def _resume(self, saved: _Position) -> None:
        self.offset, mark = saved.offset, saved.mark
        if saved.renamed and (old := tail.find_moved(self._path, saved.renamed[0])):
            self._renamed = old, self._new_text()
            self._renamed[1].resume(saved.renamed[1], old.bytes_at)
        file = File(self._path) if os.path.exists(self._path) else None
        if file is None or file.inode != mark.inode or not file.go_to(mark):
            if file is not None:
                file.stream.close()
            file = tail.find_moved(self._path, mark) or self._replacement(mark)
        if file is None:
            self._input = File(self._path)
            self._text.progress.table = saved.progress.table
            self.warnings.append(
                f"{self.name} was rotated or replaced since it was last read, and the old file "
                "is not beside it, uncompressed. Rows at its end may have been missed."
            )
            return
        self._input = file
        self._text.resume(saved.progress, file.bytes_at)

    def _replacement(self, mark: Mark) -> File | None:
        """The file at the path, if it is a copy of the one that was read, as rsync makes."""
        file = File(self._path)
        if not (mark.at and file.go_to(mark)):
            file.stream.close()
            return None
        if not mark.is_distinctive:
            self.warnings.append(
                f"{self.name} was replaced by a file with the same first {mark.at} bytes, which "
                "are not counted again. If it is a new log, their rows have been missed."
            )
        return file

    @property
    def position(self) -> dict[str, Any] | None:
        """Where a new Follower goes on after the last batch returned. None for a pipe."""
        if isinstance(self._input, Pipe):
            return None
        position = _Position(self.offset, self._input.mark(), self._text.progress)
        if self._renamed:
            position.renamed = self._renamed[0].mark(), self._renamed[1].progress
        return dict(msgspec.json.decode(msgspec.json.encode(position)))

    @property
    def lag(self) -> int | None:
        """The bytes that are written and not yet consumed. None for a pipe."""
        if isinstance(self._input, Pipe) or self._input.stream.closed:
            return None
        successor = self._successor(self._input)
        return max(self._input.status().st_size - self._input.at, 0) + (successor or 0)

    @property
    def problem(self) -> str | None:
        """Why no row can be counted, until someone mends the file."""
        file = self._input
        idle = self.caught_up and not file.stream.closed
        deleted = idle and isinstance(file, File) and not file.status().st_nlink
        if deleted and not os.path.exists(self._path):
            return f"{self.name} was deleted. It is read again once it is back."
        return self._text.problem

    def read(self, timeout: float) -> Batch | None:
        """The next rows, or None if none came within `timeout` seconds or all is `finished`."""
        deadline = time.monotonic() + timeout
        with self._reading():
            while not self.finished:
                if isinstance(self._input, Pipe):
                    batch = self._from_pipe(self._input, deadline - time.monotonic())
                else:
                    batch = self._from_renamed() if self._renamed else None
                    batch = self._from_file(self._input) if batch is None else batch
                if batch is not None and (len(batch) or batch.skipped):
                    return batch
                if (left := deadline - time.monotonic()) <= 0:
                    break
                if self.caught_up and not self.finished and isinstance(self._input, File):
                    time.sleep(min(left, _POLL_SECONDS))
        return None

    def _from_pipe(self, pipe: Pipe, timeout: float) -> Batch | None:
        more = pipe.fill(timeout if self._shown == len(pipe.pending) else 0)
        batch, drained = self._take(final=pipe.closed, idle=not more)
        self.caught_up = drained and not more
        self.finished = drained and pipe.closed
        return batch

    def _from_renamed(self) -> Batch | None:
        assert self._renamed
        file, text = self._renamed
        deleted, had = not file.status().st_nlink, len(file.pending)
        more = file.fill()
        final = not more and (deleted or self._until_end or self._leaving)
        batch, size = None, 0
        if file.pending and (final or len(file.pending) > had):
            batch, size = text.take(file.pending, file.at, final=final, idle=not more)
            file.consume(size)
            self.offset += size
        if file.truncated or (deleted and not more and not size):
            self._drop_renamed()
        self.caught_up &= batch is None
        return batch

    def _drop_renamed(self) -> None:
        if self._renamed:
            self._renamed[0].stream.close()
        self._renamed = None

    def _from_file(self, file: File) -> Batch | None:
        # The old file is read once more after its successor is seen, to get its last rows.
        self._leaving = self._leaving or bool(self._successor(file))
        more = not file.truncated and file.fill()
        self.caught_up = False
        if file.truncated and (copy := tail.find_moved(self._path, file.mark())):
            self._switch(copy)
            return None
        ended = file.truncated or (self._leaving and not more)
        deleted = ended and not file.truncated and not file.status().st_nlink
        if deleted and (copy := self._replacement(file.mark())):
            self._switch(copy)
            return None
        final = ended or (self._until_end and not more)
        try:
            batch, drained = self._take(final=final, idle=not more)
        except InputError as error:
            if not ended or self._text.progress.sample is not None:
                raise
            self.warnings.append(f"Nothing was counted in the file before the rotation. {error}")
            batch, drained = None, True
        if ended and drained:
            self._start_over(file)
        elif drained and not more:
            self.caught_up, self.finished = True, self._until_end
        return batch

    def _take(self, *, final: bool, idle: bool) -> tuple[Batch | None, bool]:
        """The next batch, and whether the pending bytes hold no other."""
        source = self._input
        if not final and self._shown == len(source.pending):
            return None, True
        batch, size = self._text.take(source.pending, source.at, final=final, idle=idle)
        source.consume(size)
        self.offset += size
        drained = not size or not source.pending
        self._shown = len(source.pending) if drained else -1
        return batch, drained

    def _successor(self, file: File) -> int | None:
        """The size of the file that has taken the path. While it is empty, the old may yet grow."""
        try:
            status = os.stat(self._path)
        except OSError:
            return None
        return None if os.path.samestat(status, file.status()) else status.st_size

    def _start_over(self, old: File) -> None:
        if old.truncated:
            self.warnings.append(
                f"{self.name} was truncated, and is read from its start. "
                "Rows written just before that may have been missed."
            )
        try:
            new = File(self._path)
        except FileNotFoundError:  # It is being rotated again.
            self.caught_up = True
            return
        passed = [
            printable(other)
            for other, status in tail.neighbours(self._path)
            if tail.is_rotation(other, self._path)
            and status.st_mtime_ns > old.mark().modified
            and status.st_ino
            not in (old.inode, new.inode, self._renamed and self._renamed[0].inode)
            and status.st_size
        ]
        if passed:
            self.warnings.append(
                f"{self.name} may have been rotated more than once: rows in "
                f"{', '.join(passed[:5])} may have been missed."
            )
        self._drop_renamed()
        text, self._text = self._text, self._new_text()
        self._text.progress.table = text.progress.table
        if not old.truncated and text.progress.sample is not None:
            self._renamed = old, text
        self._switch(new)

    def _switch(self, file: File) -> None:
        if not self._renamed or self._renamed[0] is not self._input:
            self._input.stream.close()
        self._input, self._leaving, self._shown = file, False, 0

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise InputError(f"{self.name} does not exist. Check the path.") from None
        except OSError as error:
            raise InputError(f"Cannot read {self.name}: {error.strerror}.") from None

    def close(self) -> None:
        if self._renamed:
            self._renamed[0].stream.close()
        if self._path != "-" and hasattr(self, "_input"):
            self._input.stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
