"""Finds the data in a folder, on disk or in S3: files, Delta tables, and what Spark committed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

import msgspec

from streamtally._errors import InputError
from streamtally.sources import s3
from streamtally.sources.opening import InputFile, printable

_NOT_DATA = re.compile(r".*\.(md|crc)|readme(\..*)?|thumbs\.db|desktop\.ini", re.IGNORECASE)
_DELTA_LOG, _SINK_LOG = "_delta_log", "_spark_metadata"
_SINK_BATCH = re.compile(r"(\d{1,18})(\.compact)?")


class DeltaPath(str):
    """The path of a Delta table, or of a partition's folder in the table at `root`."""

    root: str
    below: list[str]  # the folders below the root, such as day=2026-01-31


class DeltaInput(InputFile):
    """Stands for a Delta table where a file is expected. It has no bytes of its own."""

    table: DeltaPath

    def _open(self) -> None:
        self.size = None

    def peek(self, size: int) -> bytes:
        return b""


class UnlistedError(InputError):
    """A folder that cannot be listed."""


class _SinkEntry(msgspec.Struct):
    path: str
    action: str = "add"


def open_input(path: str) -> InputFile:
    """Opens one of the paths that `data_in` gives, or any other file."""
    if not isinstance(path, DeltaPath):
        return InputFile(path)
    table = DeltaInput(path)
    table.table = path
    return table


def is_folder(path: str) -> bool:
    return s3.is_folder(path) if s3.is_address(path) else path != "-" and os.path.isdir(path)


def data_in(folder: str) -> list[str]:
    """The data files in and below a folder, sorted. A Delta table is one DeltaPath."""
    if (table := table_of(folder)) is not None:
        return [table]
    sink = next((root for root, _ in _roots(folder) if _has(root, _SINK_LOG)), None)
    return list(_walk(folder, set(), None if sink is None else _committed(sink)))


def table_of(folder: str) -> DeltaPath | None:
    """The Delta table that this folder is, or is a partition of."""
    for root, partition in _roots(folder):
        if _has(root, _DELTA_LOG):
            table = DeltaPath(folder)
            table.root, table.below = root, partition
            return table
    return None


def _roots(folder: str) -> Iterator[tuple[str, list[str]]]:
    """The folder, and each above it of which it is a partition, with the way down from there."""
    root = folder.rstrip("/") if s3.is_address(folder) else os.path.realpath(folder)
    below: list[str] = []
    yield root, below
    while "=" in (name := os.path.basename(root))[1:]:
        root, below = os.path.dirname(root), [name, *below]
        yield root, below


def _has(folder: str, log: str) -> bool:
    return is_folder(os.path.join(folder, log))


def _listing(folder: str) -> dict[str, bool]:
    """The names in a folder, and whether each is a folder itself."""
    if s3.is_address(folder):
        return s3.listing(folder)
    try:
        with os.scandir(folder) as entries:
            return {entry.name: os.path.isdir(entry) for entry in entries}
    except OSError as error:
        raise UnlistedError(f"Cannot read {printable(folder)}: {error.strerror}.") from None


def _walk(folder: str, seen: set[str], committed: set[str] | None) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    names = _listing(folder)
    if _DELTA_LOG in names and (table := table_of(folder)) is not None:
        yield table
        return
    if ".hoodie" in names:
        raise InputError(
            f"{printable(folder)} is a Hudi table, whose files hold deleted rows too. "
            "Export its current rows as Parquet."
        )
    if committed is None and names.get(_SINK_LOG):
        committed = _committed(folder)
    for name in sorted(names):
        if name.startswith((".", "_", "~$")) and not (name.startswith("_") and "=" in name):
            continue
        if names[name]:
            yield from _walk(os.path.join(folder, name), seen, committed)
        elif not _NOT_DATA.fullmatch(name) and (committed is None or name in committed):
            yield os.path.join(folder, name)


def _committed(sink: str) -> set[str]:
    """The names of the files that Spark's file sink has committed. Others are of failed batches.

    The log has whole paths, but the folder may have been moved. Each name holds a UUID.
    """
    log = os.path.join(sink, _SINK_LOG)
    batches = {int(m[1]): m for name in _listing(log) if (m := _SINK_BATCH.fullmatch(name))}
    first = max((number for number, match in batches.items() if match[2]), default=0)
    names: set[str] = set()
    for number in range(first, max(batches, default=-1) + 1):
        path = os.path.join(log, batches[number][0] if number in batches else str(number))
        with InputFile(path) as file:
            version, _, lines = file.read().partition(b"\n")
        try:
            entries = msgspec.json.Decoder(_SinkEntry).decode_lines(lines)
        except (msgspec.DecodeError, ValueError, RecursionError):
            entries = None
        if entries is None or version.strip() != b"v1":
            raise InputError(
                f"{file.name} is not a log of Spark's file sink, version 1. Copy it again."
            )
        for entry in entries:
            name = unquote(entry.path.rpartition("/")[2])
            (names.add if entry.action == "add" else names.discard)(name)
    return names
