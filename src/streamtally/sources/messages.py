"""Decodes JSON messages, from a topic or the lines of a file, to batches."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streamtally._errors import InputError, show
from streamtally.events import values
from streamtally.events.batch import Batch, Rows
from streamtally.events.clean import Cleaner
from streamtally.events.fields import DEFAULT_NAMES, Columns, Fields, fold
from streamtally.events.limits import MAX_COLUMNS, MAX_RECORD_BYTES
from streamtally.events.skips import Skips
from streamtally.sources.text import count_lines

Path = tuple[str, ...]
_Scalar = bool | int | float | str | None
_UNREADABLE = (ValueError, TypeError, RecursionError, msgspec.DecodeError)
_MAX_PATH_DEPTH = 32
_SAMPLE = 1000
_STRAY_SHARE = 0.1
_REFUSED = object()


class JsonDecoder:
    """Decodes lists of messages, each one JSON object, into batches.

    No message makes `decode` raise or costs another its place: a bad one is skipped and counted.
    Which default fields exist, and how keys are spelled, is settled by `settle`, or else by the
    first messages that have the fields. Messages before those are skipped. A default field that
    turns up later is not read, and is named once in a batch's `skipped.unread`. `asked` is what the
    user asked for, where `fields` holds what an earlier run settled.
    """

    def __init__(
        self,
        fields: Fields,
        source: str = "the stream",
        *,
        constants: Mapping[str, str] | None = None,
        learn: bool = False,
        asked: Fields | None = None,
    ) -> None:
        self._fields, self._asked = fields, asked or fields
        self._source = source
        self._constants = constants or {}
        self._learn = learn
        self._shape: _Shape | None = None

    @property
    def columns(self) -> Columns | None:
        """The fields being read, once that is settled."""
        return None if self._shape is None else self._shape.cleaner.columns

    def settle(self, sample: Sequence[bytes | None]) -> None:
        """Reads from now on the fields that `sample` has, or raises InputError listing them."""
        self._shape = self._shape_of(self._survey(sample))

    def _survey(self, sample: Sequence[bytes | None]) -> dict[str, Path]:
        paths = _paths(sample[:_SAMPLE])
        present = set(map(fold, paths))
        # A field may be rare, so the rest of the sample is searched for any name not yet seen.
        for name in self._fields.wanted():
            if fold(name) not in present:
                key = name.rpartition(".")[2].encode(errors="replace")
                holders = [message for message in sample[_SAMPLE:] if message and key in message]
                paths = _paths(holders[:_SAMPLE]) | paths
        for name in self._fields.optional:  # Later messages may have it.
            if fold(name) not in {*map(fold, paths), *map(fold, self._constants)}:
                paths[name] = tuple(name.split("."))
        # What an earlier run settled is spelled as the stream spells it, whatever these have.
        for role in DEFAULT_NAMES if self._asked is not self._fields else ():
            if (name := getattr(self._fields, role)) and name != getattr(self._asked, role):
                paths.setdefault(name, (name,))
        return paths

    def _shape_of(self, paths: Mapping[str, Path]) -> _Shape:
        found, constants = self._fields.find_with(list(paths), self._constants, self._source)
        cleaner = Cleaner(self._fields, found, constants=constants, learn=self._learn)
        return _Shape(cleaner, paths, self._source, self._asked.absent(found))

    def decode(
        self,
        messages: Sequence[bytes | None],
        rows: Rows | None = None,
        place: str = "message",
        *,
        lines: bool = False,
        unfinished: bool = False,
    ) -> Batch:
        """The batch of these messages; None is a tombstone.

        `rows` gives each message's position, such as its offset; by default that is its index.
        With `lines`, blank messages are passed over. With `unfinished`, the last may be cut off.
        """
        rows = range(len(messages)) if rows is None else rows
        shape = self._shape or self.guess(messages)
        records, failed = shape.decode(messages, check_sizes=not lines)
        skipped = Skips()
        ignore = np.zeros(len(messages), np.bool_) if failed else None
        for i in failed:
            message = messages[i]
            for name in shape.newcomers(message):
                skipped.unread[name] = f"{place} {rows[i]}"
            outcome = shape.salvage(message)
            if not isinstance(outcome, str):
                records[i] = outcome
                continue
            assert ignore is not None
            ignore[i] = True
            if lines and message is not None and not message.strip(b" \t\r\n\x1a"):
                continue
            if unfinished and i == len(messages) - 1 and outcome == "malformed_json":
                outcome = "cut_off"
            content = "no value" if message is None else show(values.spell(bytes(message[:200])))
            skipped.add(outcome, 1, f"{place} {rows[i]}", content)
        return shape.cleaner.clean(shape.columns(records), rows, place, skipped, ignore)

    def decode_lines(self, block: bytes, line: int, place: str) -> tuple[Batch, int]:
        """The batch of a block of JSON Lines that starts on `line`, and its number of lines."""
        if self._shape is not None and (records := self._shape.decode_clean_lines(block)):
            raw, rows = self._shape.columns(records), range(line, line + len(records))
            return self._shape.cleaner.clean(raw, rows, place), len(rows)
        lines = block.removesuffix(b"\n").split(b"\n")
        rows, unfinished = range(line, line + len(lines)), not block.endswith(b"\n")
        return self.decode(lines, rows, place, lines=True, unfinished=unfinished), len(rows)

    def guess(self, messages: Sequence[bytes | None]) -> _Shape:
        """Settles the fields if these messages have them, and gives a way to read them anyway."""
        paths = self._survey(messages)

        def assuming(*names: str | None) -> dict[str, Path]:
            present = set(map(fold, paths))
            absent = [name for name in names if name is not None and fold(name) not in present]
            return paths | {name: tuple(name.split(".")) for name in absent}

        fields = self._fields
        try:
            # These few messages may just lack a group or a time that later ones have.
            later = (fields.weight, fields.sample_prob, fields.unit, fields.time)
            self._shape = self._shape_of(assuming(*later, *fields.id, *fields.by))
        except InputError:
            # Read for now the names as given, so that each message is skipped for its own fault.
            everything = assuming(*fields.wanted())
            given = {name: everything.get(name, (name,)) for name in fields.wanted()}
            return self._shape_of(given)
        return self._shape


class _Shape:
    """A msgspec decoder for just the wanted fields, which also notices the `absent` ones."""

    def __init__(
        self, cleaner: Cleaner, paths: Mapping[str, Path], source: str, absent: Sequence[str]
    ) -> None:
        self.cleaner = cleaner
        self._getters: dict[str, Callable[[Any], Any]] = {}
        wanted = {name: paths[name] for name in cleaner.names}
        self._type = self._struct(wanted, "", source)
        self._decode = msgspec.json.Decoder(self._type).decode
        self._empty = self._type()
        keys = {path[0] for path in wanted.values()}
        self._look_out_for([name for name in absent if name not in keys])

    def _look_out_for(self, absent: list[str]) -> None:
        # A field that may only be null fails the messages that have it, so no other is searched.
        self._absent = absent
        members = [(name, None, None) for name in absent]
        wary = msgspec.defstruct("Record", members, bases=(self._type,), rename={}, gc=False)
        self._decoder = msgspec.json.Decoder(wary)

    def newcomers(self, message: bytes | None) -> list[str]:
        """The absent fields that a failed message has. Each is given once."""
        record = parse(message) if self._absent else None
        found = [name for name in self._absent if record and record.get(name) is not None]
        if found:
            self._look_out_for([name for name in self._absent if name not in found])
        return found

    def _struct(self, wanted: Mapping[str, Path], prefix: str, source: str) -> Any:
        members: list[tuple[str, Any, Any]] = []
        keys = list(dict.fromkeys(path[0] for path in wanted.values()))
        for i, key in enumerate(keys):
            here = {name: path[1:] for name, path in wanted.items() if path[0] == key}
            if any(character in '"\\' or character < " " for character in key):
                raise InputError(f"The key {show(key)} of {source} cannot be read. Rename it.")
            if all(here.values()):
                inner = self._struct(here, f"{prefix}f{i}.", source)
                members.append((f"f{i}", inner | None, None))
            else:
                members.append((f"f{i}", _Scalar, None))
                for name, rest in here.items():
                    self._getters[name] = attrgetter(f"{prefix}f{i}" + ".absent" * bool(rest))
        rename = {f"f{i}": key for i, key in enumerate(keys)}
        return msgspec.defstruct("Record", members, rename=rename, gc=False)

    def decode(self, messages: Sequence[Any], check_sizes: bool) -> tuple[list[Any], list[int]]:
        """A record for each message, and the indices of those left empty."""
        if check_sizes and max(map(len, filter(None, messages)), default=0) > MAX_RECORD_BYTES:
            messages = [_REFUSED if m and len(m) > MAX_RECORD_BYTES else m for m in messages]
        records: list[Any] = []
        failed: list[int] = []
        decoded = map(self._decoder.decode, messages)
        while True:
            try:
                records.extend(decoded)  # It keeps what came before an error, and resumes after.
                return records, failed
            except _UNREADABLE:
                failed.append(len(records))
                records.append(self._empty)

    def decode_clean_lines(self, block: bytes) -> list[Any] | None:
        """A record for each line, or None unless all are good."""
        try:
            records: list[Any] = self._decoder.decode_lines(block)
        except _UNREADABLE:
            return None
        return records if block.endswith(b"\n") and len(records) == count_lines(block) else None

    def salvage(self, message: bytes | None) -> Any:
        """The record of a message that strict JSON refuses, or the reason to skip it."""
        if message is None:
            return "tombstone"
        if len(message) > MAX_RECORD_BYTES:
            return "too_large"
        with suppress(*_UNREADABLE):  # Its only fault may be one of the absent fields.
            return self._decode(message)
        try:
            return self._decode(_strict(message))
        except msgspec.ValidationError:
            return "wrong_type"
        except RecursionError:
            return "too_large"
        except _UNREADABLE:
            return "malformed_json"

    def columns(self, records: list[Any]) -> dict[str, list[Any]]:
        return {name: _column(records, getter) for name, getter in self._getters.items()}


def _column(records: list[Any], getter: Callable[[Any], Any]) -> list[Any]:
    column: list[Any] = []
    found = map(getter, records)
    while True:
        try:
            column.extend(found)
            return column
        except AttributeError:  # An object on the way to the field is null or absent.
            column.append(None)


def _strict(message: bytes) -> bytes:
    """Strict JSON for a message that has a BOM, Windows-1252, NaN, or a comma after it."""
    text = values.decode(bytes(message)).lstrip("\ufeff").rstrip().removesuffix(",")
    return msgspec.json.encode(json.loads(text, parse_constant=_constant))


def _constant(word: str) -> str | None:
    return None if word == "NaN" else word


def parse(message: bytes | None) -> dict[str, Any] | None:
    """The object that a message holds, if it holds one."""
    if not message or len(message) > MAX_RECORD_BYTES:
        return None
    try:
        try:
            value = msgspec.json.decode(message)
        except _UNREADABLE:
            value = msgspec.json.decode(_strict(message))
    except _UNREADABLE:
        return None
    return value if isinstance(value, dict) else None


def typical(messages: Sequence[bytes | None], fields: Fields) -> list[bytes | None]:
    """Without the few that have a default field which its rivals far outnumber.

    Such is a stray `y_pred` among scores. If it were read, every other message would lack it.
    """
    names = [set(_paths([message])) for message in messages]
    counts, strays = Counter(chain.from_iterable(names)), set[str]()
    named = {fold(name) for name in (fields.true, fields.pred, fields.score) if name}
    for roles in (("true",), ("pred", "score")):
        wanted = {fold(name) for role in roles for name in fields.candidates(role)}
        rivals = {name: count for name, count in counts.items() if fold(name) in wanted}
        few = _STRAY_SHARE * max(rivals.values(), default=0)
        strays |= {name for name in rivals if rivals[name] < few and fold(name) not in named}
    return [message for message, own in zip(messages, names, strict=True) if not own & strays]


def _paths(messages: Iterable[bytes | None]) -> dict[str, Path]:
    """The dotted name and the keys of every field in these messages."""
    paths: dict[str, Path] = {}

    def walk(record: dict[str, Any], above: Path) -> None:
        for key, value in record.items():
            path = (*above, key)
            if isinstance(value, dict) and len(path) < _MAX_PATH_DEPTH:
                walk(value, path)
            elif len(paths) < MAX_COLUMNS:
                paths.setdefault(".".join(path), path)

    for record in filter(None, map(parse, messages)):
        walk(record, ())
    return paths
