"""Checkpoints, and the one table that holds them in SQLite or PostgreSQL."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from streamtally._errors import FormatError, InputError, show
from streamtally.monitor import databases

VERSION = 1
DEFAULT_GROUP = "streamtally"
OFFSETS = "/join-offsets"  # ends the group of checkpoints that hold only where a join has got to

_TABLE = """
CREATE TABLE IF NOT EXISTS streamtally_checkpoints (
    group_id TEXT NOT NULL, topic TEXT NOT NULL, part INTEGER NOT NULL,
    version INTEGER NOT NULL, next_offset BIGINT NOT NULL,
    topic_id TEXT NOT NULL, options TEXT NOT NULL, details TEXT NOT NULL, data BYTEA NOT NULL,
    PRIMARY KEY (group_id, topic, part)
)"""
# One statement, so that no process holds a lock between two steps of its own.
_SAVE = """
INSERT INTO streamtally_checkpoints AS old VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (group_id, topic, part) DO UPDATE
SET next_offset = excluded.next_offset, details = excluded.details, data = excluded.data
WHERE excluded.next_offset > old.next_offset AND excluded.version = old.version
    AND excluded.topic_id = old.topic_id AND excluded.options = old.options"""
_WHERE = "FROM streamtally_checkpoints WHERE group_id = ? AND topic = ?"


class Details(msgspec.Struct, omit_defaults=True):
    """What a checkpoint holds beside its counts. Fields may be added, with a default."""

    gaps: int = 0
    columns: dict[str, str] | None = None  # the default fields that the messages turned out to have
    position: dict[str, Any] | None = None  # in a file
    blank: bool = False  # no message has been counted yet


@dataclass(frozen=True, slots=True)
class Stream:
    """A topic or a file as one group counts it. Checkpoints of unlike streams are never mixed."""

    group: str
    topic: str
    topic_id: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The count of one partition up to `offset`."""

    partition: int
    offset: int
    data: bytes
    details: Details


class Store:
    """Checkpoints at a path, or at a postgresql:// address. Several processes may share one."""

    def __init__(self, where: Any = None, *, create: bool = True) -> None:
        self._database = databases.connect(where, _TABLE if create else None)
        self.name = self._database.name

    def save(self, stream: Stream, checkpoints: Iterable[Checkpoint]) -> None:
        """Writes each checkpoint as one unit, unless one with as high an offset is there."""
        options = _text(stream.options)
        for each in checkpoints:
            key = (stream.group, stream.topic, each.partition)
            body = (stream.topic_id, options, _text(each.details), each.data)
            self._database.run(_SAVE, (*key, VERSION, each.offset, *body), "write a checkpoint")

    def load(self, stream: Stream, known: Mapping[int, int] | None = None) -> list[Checkpoint]:
        """The checkpoints that are past the `known` offsets. Raises if any is another stream's."""
        key, found = (stream.group, stream.topic), []
        listed = f"SELECT part, next_offset, version, topic_id, options {_WHERE} ORDER BY part"
        for partition, offset, *identity in self._read(listed, key):
            self._check(stream, *identity)
            if offset > (known or {}).get(partition, -1):
                whole = f"SELECT next_offset, data, details {_WHERE} AND part = ?"
                for latest, data, details in self._read(whole, (*key, partition)):
                    details = self._decode(details, Details)
                    found.append(Checkpoint(partition, latest, bytes(data), details))
        return found

    def forget_false_start(self, stream: Stream) -> None:
        """Drops what other options left if they counted nothing, so that a typo can be mended."""
        key = (stream.group, stream.topic)
        rows = self._read(f"SELECT options, details {_WHERE} AND version = {VERSION}", key)
        if all(self._decode(details, Details).blank for _, details in rows):
            for row in {row for row in rows if row[0] != _text(stream.options)}:
                drop = f"DELETE {_WHERE} AND options = ? AND details = ?"
                self._database.run(drop, (*key, *row), "write a checkpoint")

    def streams(self) -> list[Stream]:
        query = "SELECT DISTINCT group_id, topic, topic_id, options FROM streamtally_checkpoints"
        rows = sorted(self._read(query, ()))
        return [Stream(g, t, i, self._decode(options, dict[str, Any])) for g, t, i, options in rows]

    def _read(self, query: str, values: tuple[Any, ...]) -> list[Any]:
        return self._database.run(query, values, "read checkpoints")

    def _decode(self, text: str, kind: Any) -> Any:
        try:
            return msgspec.json.decode(text, type=kind)
        except (msgspec.DecodeError, TypeError):
            raise FormatError(f"A checkpoint in {self.name} is damaged. Restore a copy.") from None

    def _check(self, stream: Stream, version: int, topic_id: str, options: str) -> None:
        if version != VERSION:
            raise FormatError(f"{self.name} was written by a later release. Upgrade streamtally.")
        whose = f"The checkpoints of group {show(stream.group)} in {self.name}"
        mend = "To count anew, pass another --group."
        if topic_id != stream.topic_id:
            raise InputError(
                f"{whose} are of an earlier topic {show(stream.topic)}: it has been re-created, or "
                f"this is another cluster. {mend}"
            )
        theirs, ours = (
            self._decode(options, dict[str, Any]),
            self._decode(_text(stream.options), Any),
        )
        for name in sorted(theirs.keys() | ours.keys()):
            if theirs.get(name) != ours.get(name):
                then, now = (show(s[name]) if name in s else "left out" for s in (theirs, ours))
                raise InputError(
                    f"{whose} were counted with other options: {name} was {then}, and is {now} "
                    f"now. Go on with the same options. {mend}"
                )

    def close(self) -> None:
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _text(value: Any) -> str:
    return msgspec.json.encode(value, order="sorted").decode()
