"""The store: for each partition of each stream, its counts together with its position."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import msgspec

from streamtally._errors import FormatError, InputError, show
from streamtally.store import databases, format1, leases, periods, pieces, steps
from streamtally.store.database import READ, WRITE

# The versions of a checkpoint. Releases that keep no history must not go on from one that has it.
PLAIN, WITH_HISTORY = 1, 2
UNSAVED = -1  # the offset of a partition that has no checkpoint

_DECISIONS = "streamtally_decisions"
_TABLES = {
    "streamtally_checkpoints": """
        group_id TEXT NOT NULL, topic TEXT NOT NULL, part INTEGER NOT NULL,
        version INTEGER NOT NULL, next_offset BIGINT NOT NULL,
        topic_id TEXT NOT NULL, options TEXT NOT NULL, details TEXT NOT NULL, data BYTEA NOT NULL,
        PRIMARY KEY (group_id, topic, part)""",
    _DECISIONS: """
        group_id TEXT NOT NULL, topic TEXT NOT NULL, topic_id TEXT NOT NULL, options TEXT NOT NULL,
        name TEXT NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (group_id, topic, topic_id, options, name)""",
    **pieces.TABLES,
    **periods.TABLES,
    **steps.TABLES,
    **leases.TABLES,
}
_SAVE = """
INSERT INTO streamtally_checkpoints AS old VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (group_id, topic, part) DO UPDATE
SET next_offset = excluded.next_offset, details = excluded.details, data = excluded.data,
    version = excluded.version
WHERE old.next_offset BETWEEN ? AND ? AND excluded.version >= old.version
    AND excluded.topic_id = old.topic_id AND excluded.options = old.options
RETURNING 1"""
_WHERE = "FROM streamtally_checkpoints WHERE group_id = ? AND topic = ?"
_REPLACE = """UPDATE streamtally_checkpoints SET version = ?, options = ?, details = ?, data = ?
WHERE group_id = ? AND topic = ? AND part = ?"""
_PROPOSE = "INSERT INTO streamtally_decisions VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
_DECIDED = """SELECT value FROM streamtally_decisions
WHERE group_id = ? AND topic = ? AND topic_id = ? AND options = ? AND name = ?"""


class Details(msgspec.Struct, omit_defaults=True):
    """What a checkpoint holds beside its counts. Fields may be added, with a default."""

    gaps: int = 0
    columns: dict[str, str] | None = None  # the default fields that the messages turned out to have
    position: dict[str, Any] | None = None  # in a file
    compacted: int = 0  # offsets of a compacted topic that held no record
    last: tuple[int, int, int] | None = None  # the last message's offset, leader epoch and time
    blank: bool = False  # no message has been counted yet
    writers: dict[str, int] = {}  # of a shared row: the latest writers, and each one's last write
    next_second: int = 0  # of a topic's alerts: the first that they have not tested

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


@dataclass(frozen=True, slots=True)
class Stream:
    """A topic or a file as one group counts it. Checkpoints of unlike streams are never mixed."""

    group: str
    topic: str
    topic_id: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    anew: str = "pass another `group`"  # how the user can start again beside it


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """The count of one partition up to `offset`."""

    partition: int
    offset: int
    data: bytes
    details: Details = field(default_factory=Details)
    version: int = PLAIN


class Store:
    """Checkpoints at a path, or at a postgresql:// address. Several processes may share one."""

    def __init__(self, where: Any = None, *, create: bool = True) -> None:
        self.database = databases.connect(where, _TABLES if create else None)
        self.name, self.where = self.database.name, where

    def commit(self, stream: Stream, checkpoint: Checkpoint, on_top_of: int | None) -> bool:
        """Writes the checkpoint only if the one there is at the offset `on_top_of`; tells if so.

        None stands for any lower offset.
        """
        held, own = _cut(checkpoint)
        key = (
            stream.group,
            stream.topic,
            checkpoint.partition,
            checkpoint.version,
            checkpoint.offset,
        )
        body = (stream.topic_id, _text(stream.options), _ascii(checkpoint.details), held)
        expected = (UNSAVED, checkpoint.offset - 1) if on_top_of is None else (on_top_of,) * 2

        def write() -> bool:
            taken = bool(self.database.execute(_SAVE, (*key, *body, *expected)))
            if taken and checkpoint.version == WITH_HISTORY:
                pieces.keep_only(self.database, key[:3], own)
            return taken

        return self.database.transaction(write, WRITE)

    def load(
        self, stream: Stream, known: Mapping[int, int] | None = None, only: int | None = None
    ) -> list[Checkpoint]:
        """The checkpoints that are not at the `known` offsets. Raises for another stream's."""
        key, found = (stream.group, stream.topic), []
        listed = f"SELECT part, next_offset, version, topic_id, options {_WHERE} ORDER BY part"
        for partition, offset, *identity in self._read(listed, key):
            self._check(stream, *identity)
            if offset != (known or {}).get(partition, UNSAVED) and only in (None, partition):
                read = partial(self._latest, (*key, partition))
                found += self.database.transaction(read, READ, writes=False)
        return found

    def _latest(self, key: pieces.Key) -> list[Checkpoint]:
        """A partition's checkpoint, unless it has just been deleted."""
        query, found = f"SELECT next_offset, data, details, version {_WHERE} AND part = ?", []
        for offset, held, details, version in self.database.execute(query, key):
            if (data := pieces.joined(self.database, key, bytes(held))) is None:
                raise self._damaged()
            found.append(Checkpoint(key[2], offset, data, self._decode(details, Details), version))
        return found

    def recorded_as(self, stream: Stream, lock: bool = False) -> Stream | None:
        """The stream with the options that its checkpoints have, or None if it has none.

        With `lock`, nobody else writes to those until the transaction ends.
        """
        locking = " FOR UPDATE" * (lock and self.database.locks_rows)
        query = f"SELECT version, topic_id, options {_WHERE} ORDER BY part{locking}"
        for version, topic_id, options in self._read(query, (stream.group, stream.topic)):
            stored = replace(stream, options=self._decode(options, dict[str, Any]))
            self._check(stored, version, topic_id, options)
            return stored
        return None

    def replace_all(self, stream: Stream, checkpoints: Sequence[Checkpoint]) -> None:
        """Within a transaction: these take the place of all of the stream's checkpoints."""
        key, kept = (stream.group, stream.topic), [each.partition for each in checkpoints]
        marks = ", ".join("?" * len(kept))
        self.database.run(f"DELETE {_WHERE} AND part NOT IN ({marks})", (*key, *kept), WRITE)
        for each in checkpoints:
            held, own = _cut(each)
            values = (each.version, _text(stream.options), _ascii(each.details), held)
            self.database.run(_REPLACE, (*values, *key, each.partition), WRITE)
            pieces.keep_only(self.database, (*key, each.partition), own)

    def periods(self, stream: Stream) -> periods.PeriodRows:
        return periods.PeriodRows(self.database, stream.group, stream.topic)

    def decide(self, stream: Stream, name: str, proposal: Any) -> Any:
        """What is recorded for the whole stream under `name`: the first proposal that came."""
        key = (stream.group, stream.topic, stream.topic_id, _text(stream.options), name)
        if not (found := self._read(_DECIDED, key)) and proposal is not None:
            self.database.run(_PROPOSE, (*key, _ascii(proposal)), WRITE)
            found = self._read(_DECIDED, key)
        return self._decode(found[0][0], Any) if found else None

    def adopt(self, stream: Stream, monitor: str) -> None:
        """Records that a monitor of this name has adopted the stream."""
        self.decide(stream, f"monitor {monitor}", True)

    def group_of(self, monitor: str) -> str:
        """The group that the monitor has adopted, or else its own name."""
        query = "SELECT group_id FROM streamtally_decisions WHERE name = ?"
        has_names = self.database.attempt(partial(self.database.has_table, _DECISIONS), READ)
        adopted = self._read(query, (f"monitor {monitor}",)) if has_names else []
        return str(adopted[-1][0]) if adopted else monitor

    def forget_false_start(self, stream: Stream) -> None:
        """Drops what other options left if they counted nothing, so that a typo can be mended."""
        key = (stream.group, stream.topic)
        rows = self._read(f"SELECT options, details {_WHERE} AND version <= {WITH_HISTORY}", key)
        has_history = self.database.attempt(self.periods(stream).layout, READ)
        if not has_history and all(self._decode(details, Details).blank for _, details in rows):
            for row in {row for row in rows if row[0] != _text(stream.options)}:
                drop = f"DELETE {_WHERE} AND options = ? AND details = ?"
                self.database.run(drop, (*key, *row), WRITE)

    def streams(self) -> list[Stream]:
        query = "SELECT DISTINCT group_id, topic, topic_id, options FROM streamtally_checkpoints"
        rows = sorted(self._read(query, ()))
        return [Stream(g, t, i, self._decode(options, dict[str, Any])) for g, t, i, options in rows]

    def _read(self, query: str, values: tuple[Any, ...]) -> list[Any]:
        return self.database.run(query, values, READ)

    def _decode(self, text: str, kind: Any) -> Any:
        try:
            return msgspec.json.decode(text, type=kind)
        except (msgspec.DecodeError, TypeError):
            raise self._damaged() from None

    def _damaged(self) -> FormatError:
        return FormatError(f"A checkpoint in {self.name} is damaged. Restore a copy.")

    def _check(self, stream: Stream, version: int, topic_id: str, options: str) -> None:
        if version not in (PLAIN, WITH_HISTORY):
            raise FormatError(f"{self.name} was written by a later release. Upgrade streamtally.")
        whose = f"The checkpoints of group {show(stream.group)} in {self.name}"
        if topic_id != stream.topic_id:
            raise InputError(
                f"{whose} are of an earlier topic {show(stream.topic)}: it has been re-created, or "
                f"this is another cluster. To count anew, {stream.anew}."
            )
        now = self._decode(_text(stream.options), Any)
        if changed := format1.changes(self._decode(options, dict[str, Any]), now):
            raise InputError(
                f"{whose} were counted with other options: {changed[0]}. Go on with the same "
                f"options, or pass `accept_changes`. To count anew, {stream.anew}."
            )

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _cut(checkpoint: Checkpoint) -> tuple[bytes, pieces.Pieces]:
    """The row's data, and the pieces. A PLAIN checkpoint stays whole, for release 0.1.0 to read."""
    return (checkpoint.data, {}) if checkpoint.version == PLAIN else pieces.cut(checkpoint.data)


def _text(value: Any) -> str:
    return msgspec.json.encode(value, order="sorted").decode()


def _ascii(value: Any) -> str:
    """JSON in ASCII, for text from messages, which the database's encoding may not hold."""
    text = _text(value)
    return text if text.isascii() else json.dumps(json.loads(text))
