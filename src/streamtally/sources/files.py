"""Reads any supported file as batches, telling its format by its content."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from urllib.parse import unquote

from streamtally._errors import InputError
from streamtally.events.batch import Batch
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_LINES_ABOVE_HEADER, MAX_RECORD_BYTES
from streamtally.sources import folders, text
from streamtally.sources.opening import TALLY_MAGIC, InputFile, printable

__all__ = ["InputFile", "expand", "read"]

Progress = Callable[[int, int | None], None]

_SAVE_AS = "Save it as CSV, JSON Lines or Parquet."
_OTHER_FORMATS = {
    TALLY_MAGIC: "is a saved tally, not a log of rows. Give the log itself.",
    b"\xd0\xcf\x11\xe0": f"is an old or password-protected Excel workbook. {_SAVE_AS}",
    b"ARROW1": f"is an Arrow or Feather file. {_SAVE_AS}",
    b"Obj\x01": f"is an Avro file. {_SAVE_AS}",
    b"SQLite format 3\0": f"is an SQLite database. {_SAVE_AS}",
    b"\x93NUMPY": f"is a NumPy file. {_SAVE_AS}",
    b"%PDF-": f"is a PDF document. {_SAVE_AS}",
    b"version https://git-lfs": "is a Git LFS pointer. Fetch its data with git lfs pull.",
}
_REMARKS = re.compile(rb"(?:\s*+(?://|/\*|#|```)[^\n]*+\n)++")
_ARFF = re.compile(rb"(?:\s*+%[^\n]*+)*+\s*+@relation\s", re.IGNORECASE)


def read(
    source: str | os.PathLike[str] | InputFile, fields: Fields, *, progress: Progress | None = None
) -> Generator[Batch, None, None]:
    """The rows of a file, of "-" or of an open InputFile, in order and in bounded memory.

    A bad row is counted in its batch's `skipped`; a batch may hold nothing else. Input that cannot
    be read raises InputError, perhaps after some batches. An empty file gives no batch.
    `progress` gets the bytes done and the total, which is None for a pipe.
    """
    with nullcontext(source) if isinstance(source, InputFile) else InputFile(source) as opened:
        for batch in _batches(opened, fields, progress or (lambda done, total: None)):
            batch.skipped.refuse_ambiguous()
            yield batch
        if progress and opened.size is not None:
            progress(opened.size, opened.size)


def _batches(source: InputFile, fields: Fields, progress: Progress) -> Iterator[Batch]:
    constants = folder_columns(source.path)
    if source.is_workbook or is_parquet(source.peek(32)):
        unused = text.unused_encoding(fields, source.name)
        for batch in _typed_batches(source, fields, constants, progress):
            batch.skipped.cautions |= unused
            yield batch
        return
    from streamtally.sources import delimited, jsonfiles

    refuse_other_formats(source.peek(32), source.name)
    encoding = text.Encoding(fields.encoding)

    def reported() -> Iterator[bytes]:
        for piece in text.chunks(source, encoding):
            progress(source.consumed, source.size)
            yield piece

    pieces = reported()
    head = _first_lines(pieces)
    if not head.strip():
        if len(head) > MAX_RECORD_BYTES:
            raise InputError(f"{source.name} starts with {len(head):,} blank bytes. Remove them.")
        return
    refuse_odd_text(head, source.name)
    reader = jsonfiles.read if jsonfiles.layout_for(head, fields) else delimited.read
    for batch in reader(chain([head], pieces), source.name, fields, constants):
        batch.skipped.cautions |= encoding.cautions(source.name)
        yield batch


def _typed_batches(
    source: InputFile, fields: Fields, constants: dict[str, str], progress: Progress
) -> Iterator[Batch]:
    if source.is_workbook:
        from streamtally.sources import excel

        for batch in excel.read(source, fields, constants):
            progress(source.consumed, source.size)
            yield batch
        return
    from streamtally.sources import parquet

    def share(done: float) -> None:
        progress(int(done * source.size) if source.size else source.consumed, source.size)

    yield from parquet.read(source, fields, constants, share)


def is_parquet(head: bytes) -> bool:
    return head.startswith(b"PAR1") and head[4:5] < b" "


def refuse_other_formats(head: bytes, name: str) -> None:
    for magic, problem in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise InputError(f"{name} {problem}")


def refuse_odd_text(head: bytes, name: str) -> None:
    from streamtally.sources import jsonfiles

    if sum(byte < 9 or 13 < byte < 26 for byte in head[:1024]) > max(2, len(head[:1024]) // 32):
        raise InputError(f"{name} is not text, or any format that is read. {_SAVE_AS}")
    if _ARFF.match(head):
        raise InputError(f"{name} is an ARFF file, as Weka and MOA write. {_SAVE_AS}")
    if (remark := _REMARKS.match(head)) and jsonfiles.layout(
        head[remark.end() :]
    ) in jsonfiles.NOT_BY_LINE:
        raise InputError(f"{name} has a comment or code fence before its JSON. Remove it.")


def _first_lines(pieces: Iterator[bytes]) -> bytes:
    """Enough of a text to tell its format and find its header."""
    head = b""
    for piece in pieces:
        head += piece
        if len(head) > MAX_RECORD_BYTES or (head.strip() and len(head) >= 4 * text.BLOCK_BYTES):
            break
        if head.strip() and text.count_lines(head) > MAX_LINES_ABOVE_HEADER:
            break
    return head


def folder_columns(path: str | None) -> dict[str, str]:
    """The columns that Spark and Hive keep in folder names, such as year=2026."""
    folders = os.path.dirname(path or "").split(os.sep)
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
    return {
        unquote(key): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for key, value in pairs
    }


def expand(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """The paths, with each folder replaced by the data files in and below it, sorted.

    Hidden files, markers such as _SUCCESS, and notes are left out of a folder. A Delta table
    stays one path. Open each with `folders.open_input`.
    """
    expanded = []
    for path in [os.fspath(path) for path in paths]:
        if not folders.is_folder(path):
            expanded.append(path)
        elif found := folders.data_in(path):
            expanded += found
        else:
            raise InputError(f"The folder {printable(path)} holds no data files. Check the path.")
    return expanded
