"""Opens a file or standard input once, and takes off its compression."""

from __future__ import annotations

import io
import os
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import IO, Any, Self

from streamtally._errors import Error, InputError, show
from streamtally.sources import s3

TALLY_MAGIC = b"\x89TALLY\r\n"
_MAX_LAYERS = 3
_PACKINGS = {
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ\0": "xz",
    b"PK\x03\x04": "zip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
}
_MODULES = {"gzip": "gzip", "bzip2": "bz2", "xz": "lzma"}  # Arrow reads the rest.
# By name, since their modules are loaded only for the files that need them.
_DAMAGE = ("LZMAError", "ArrowInvalid", "BadZipFile")


class _Peekable(io.RawIOBase):
    """A stream whose next bytes can be looked at. Reads fall short only at its end."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self._ahead = b""
        self.count = 0

    def readable(self) -> bool:
        return True

    def peek(self, size: int) -> bytes:
        while len(self._ahead) < size and (more := self._stream.read(size - len(self._ahead))):
            self._ahead += more
            self.count += len(more)
        return self._ahead[:size]

    def read(self, size: int = -1) -> bytes:
        if size < 0:
            return b"".join(iter(lambda: self.read(1 << 20), b""))
        data = self.peek(size)
        self._ahead = self._ahead[size:]
        return data


class InputFile:
    """An open file, or standard input for "-", read as its bytes once decompressed.

    Every failure to open or read it is an InputError. `name` is safe to print.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = None if path == "-" else os.fspath(path)
        self.name = "standard input" if self.path is None else printable(self.path)
        self._stack = ExitStack()
        self._packing: str | None = None
        self._workbook: IO[bytes] | None = None
        try:
            with self.reading():
                self._open()
        except BaseException:
            self.close()
            raise

    def _open(self) -> None:
        remote_size = None
        if self.path is not None and s3.is_address(self.path):
            remote, remote_size = s3.open_object(self.path)
            self._file: IO[bytes] = self._stack.enter_context(remote)
        elif self.path is not None:
            self._file = self._stack.enter_context(open(self.path, "rb"))  # noqa: SIM115
        elif sys.stdin is None:
            raise InputError("Standard input is closed. Pipe a file in, or give its path.")
        else:
            self._file = sys.stdin.buffer
        self.size = _size(self._file) if remote_size is None else remote_size
        self._stream = self._stored = _Peekable(self._file)
        for _ in range(_MAX_LAYERS):
            if (inner := self._unpack(self._stream.peek(10))) is None:
                break
            self._stream = _Peekable(self._stack.enter_context(inner))

    def _unpack(self, head: bytes) -> Any:
        stream: Any = self._stream
        packing = packing_of(head)
        if packing is None or packing == "zip":
            return packing and self._unzip()
        self._packing = packing
        if packing in _MODULES:
            return import_module(_MODULES[packing]).open(stream)
        import pyarrow as pa

        return pa.input_stream(pa.PythonFile(stream, mode="r"), compression=packing)

    def _unzip(self) -> IO[bytes] | None:
        import zipfile

        file = self.seekable()
        try:
            archive = zipfile.ZipFile(file)
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
            names = [name for name in names if not name.endswith(("/", ".DS_Store"))]
            if "xl/workbook.xml" in names:
                self._workbook = file
                return None
            self._packing = "zip"
            if len(names) == 1:
                return archive.open(names[0])
        except (zipfile.BadZipFile, RuntimeError, ValueError, OSError) as error:
            raise self.damaged("zip or Excel", error) from None
        raise InputError(
            f"{self.name} is a zip archive of {len(names)} files, and no .xlsx workbook. "
            "Unpack it and give the folder, or save the table as CSV."
        )

    @property
    def is_plain_file(self) -> bool:
        """Whether `path` leads to these very bytes, on this machine."""
        return self._can_seek and not s3.is_address(self.path)

    @property
    def _can_seek(self) -> bool:
        return self.size is not None and self.path is not None and self._packing is None

    @property
    def is_workbook(self) -> bool:
        return self._workbook is not None

    @property
    def is_tally(self) -> bool:
        """Whether this is a saved tally. Ask before reading."""
        return self.peek(len(TALLY_MAGIC)) == TALLY_MAGIC

    @property
    def consumed(self) -> int:
        """The bytes read so far, as stored: `size` at the end, where that is known."""
        return self._stored.count if self.size is None else min(self._file.tell(), self.size)

    def peek(self, size: int) -> bytes:
        """The next `size` bytes, which stay unread."""
        with self.reading():
            return self._stream.peek(size)

    def read(self, size: int = -1) -> bytes:
        """The next `size` bytes, or all that are left; fewer only at the end."""
        with self.reading():
            return self._stream.read(size)

    def seekable(self) -> IO[bytes]:
        """All the bytes as a file that can seek: a temporary copy, unless it is one already."""
        if self._workbook is not None:
            return self._workbook
        if self._can_seek:
            self._file.seek(0)
            return self._file
        import tempfile

        with self.reading():
            copy = self._stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            while data := self.read(1 << 20):
                copy.write(data)
            copy.seek(0)
        return copy

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns the errors of files and decompressors into InputError."""
        try:
            yield
        except FileNotFoundError:
            raise InputError(f"{self.name} does not exist. Check the path.") from None
        except Exception as error:
            if isinstance(error, OSError) and error.errno:
                raise InputError(f"Cannot read {self.name}: {error.strerror}.") from None
            damage = isinstance(error, (OSError, EOFError, zlib.error))
            if not damage and type(error).__name__ not in _DAMAGE:
                raise
            raise self.damaged(self._packing or "data", error) from None

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Puts the file's name in front of an error from a layer that does not know it."""
        try:
            yield
        except Error as error:
            if str(error).startswith(f"{self.name}, "):
                raise
            raise type(error)(f"{self.name}: {error}", setting=error.setting) from None

    def damaged(self, kind: str, error: Exception) -> InputError:
        return InputError(
            f"{self.name} is cut off or damaged: it is not a whole {kind} file "
            f"({show(str(error))}). Copy or write it again."
        )

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def packing_of(head: bytes) -> str | None:
    """The compression of the bytes that start so, if they have one."""
    if head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return "bzip2"
    return next((name for magic, name in _PACKINGS.items() if head.startswith(magic)), None)


def printable(path: str) -> str:
    return path if path.isprintable() and path else repr(path)


def _size(file: IO[bytes]) -> int | None:
    try:
        status = os.fstat(file.fileno())
    except (OSError, ValueError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None
