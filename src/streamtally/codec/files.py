"""Saved tallies on disk."""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path

from streamtally.codec.frame import HEAD, stated_size

_BLOCK = 2**24


def read_saved(path: str | os.PathLike[str]) -> bytes:
    """A file's bytes. One that is no saved tally is refused by its first few."""
    with Path(path).open("rb") as file:
        blocks = [file.read(HEAD.size)]
        # Block by block, so that a wrong length costs no more memory than the file has bytes.
        left = stated_size(blocks[0]) - HEAD.size + 1
        while block := file.read(min(left, _BLOCK)):
            blocks.append(block)
            left -= len(block)
    return b"".join(blocks)


def write_atomic(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace a file so that a reader, or a crash, finds all of the old bytes or all of the new."""
    if Path(path).exists() and not Path(path).is_file():
        Path(path).write_bytes(data)  # a pipe or a device must not be replaced
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    with contextlib.suppress(OSError):  # not every system can open or sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
