"""Decodes JSON messages, from a topic or the lines of a file, to batches."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streamtally._core import native
from streamtally._errors import InputError, show
from streamtally.events import nested, values, walk
from streamtally.events.arrays import Raw
from streamtally.events.batch import Batch, Rows
from streamtally.events.clean import Cleaner
from streamtally.events.fields import DEFAULT_NAMES, Columns, Fields, fold
from streamtally.events.limits import MAX_COLUMNS, MAX_PATH_STEPS, MAX_RECORD_BYTES
from streamtally.events.objects import PLAIN
from streamtally.events.paths import ROW, outer_names
from streamtally.events.skips import Skips
from streamtally.sources import alike_lines
from streamtally.sources.registry import wire
from streamtally.sources.text import count_lines

Path = tuple[str, ...]
_Scalar = bool | int | float | str | None
_UNREADABLE = (ValueError, TypeError, RecursionError, msgspec.DecodeError)
_SAMPLE = 1000
_STRAY_SHARE = 0.1
_REFUSED = object()


class JsonDecoder:
    """Decodes lists of messages, each one JSON object, into batches.

    No message makes `decode` raise or costs another its place: a bad one is skipped and counted.
    Which default fields exist, and how keys are spelled, is settled by `settle`, or else by the
    first messages that have the fields. Messages before those are skipped. A default field that
    turns up later is not read, and is named once in a batch's `skipped.unread`. `asked` is what the
    user asked for, where `fields` holds what an earlier run settled. `beside` names the columns
    that come with a message, outside its JSON.
    """

    def __init__(
        self,
        fields: Fields,
        source: str = "the stream",
        *,
        constants: Mapping[str, str] | None = None,
        learn: bool = False,
        asked: Fields | None = None,
        beside: Sequence[str] = (),
    ) -> None:
        self._fields, self._asked = fields, asked or fields
        self._source = source
        self._constants = constants or {}
        self._learn, self._beside = learn, beside
        self._shape: _Shape | None = None

    @property
    def columns(self) -> Columns | None:
        """The fields being read, once that is settled."""
        return None if self._shape is None else self._shape.cleaner.columns

    def settle(self, sample: Sequence[bytes | None]) -> None:
        """Reads from now on the fields that `sample` has, or raises InputError listing them."""
        self._shape = self._shape_of(self._survey(sample))

    def _survey(self, sample: Sequence[bytes | None]) -> dict[str, Path]:
        whole = set(map(fold, self._fields.whole))
        paths = _paths(sample[:_SAMPLE], whole)
        # A field may be rare, so the rest of the sample is searched for any name not yet seen.
        for keys in self._lacking(self._fields.wanted(), paths).values():
            key = keys[-1].encode(errors="replace")
            holders = [message for message in sample[_SAMPLE:] if message and key in message]
            paths = _paths(holders[:_SAMPLE], whole) | paths
        # Later messages may have these.
        paths |= self._lacking(self._fields.optional, [*paths, *self._constants])
        # What an earlier run settled is spelled as the stream spells it, whatever these have.
        for role in DEFAULT_NAMES if self._asked is not self._fields else ():
            if (name := getattr(self._fields, role)) and name != getattr(self._asked, role):
                paths.setdefault(name, (name,))
        return paths

    def _lacking(self, names: Iterable[str | None], present: Iterable[str]) -> dict[str, Path]:
        """The fields that would hold those of `names` that nothing present holds."""
        known = set(map(fold, [*present, *self._beside, ROW]))
        absent = (n for n in names if n is not None and known.isdisjoint(map(fold, outer_names(n))))
        fields = (next(outer for outer in outer_names(n) if _ends_a_walk(outer, n)) for n in absent)
        return {field: tuple(field.split(".")) for field in fields}

    def _shape_of(self, paths: Mapping[str, Path]) -> _Shape:
        outer = set(map(fold, self._fields.outer_names())) - set(map(fold, paths))
        available = [*paths, *(name for name in self._beside if name in outer)]
        found, constants = self._fields.find_with(available, self._constants, self._source)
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
        beside: Callable[[str], list[Any]] | None = None,
    ) -> Batch:
        """The batch of these messages; None is a tombstone.

        `rows` gives each message's position, such as its offset; by default that is its index.
        With `lines`, blank messages are passed over. With `unfinished`, the last may be cut off.
        `beside` gives a column that comes with the messages.
        """
        rows = range(len(messages)) if rows is None else rows
        shape = self._shape or self.guess(messages)
        if (alike := shape.decode_alike_messages(messages)) is not None:
            for name in shape.beside:
                alike[name] = beside(name) if beside else [None] * len(messages)
            return shape.cleaner.clean(alike, rows, place, objects=shape.objects)
        records, failed = shape.decode(messages, check_sizes=not lines)
        skipped = Skips()
        ignore = np.zeros(len(messages), np.bool_) if failed else None
        loose: dict[int, dict[str, Any]] = {}
        for i in failed:
            message = messages[i]
            for name in shape.newcomers(message):
                skipped.unread[name] = f"{place} {rows[i]}"
            outcome = shape.salvage(message)
            if isinstance(outcome, dict):
                loose[i] = outcome
                continue
            if not isinstance(outcome, str):
                records[i] = outcome
                continue
            assert ignore is not None
            ignore[i] = True
            if lines and message is not None and not message.strip(b" \t\r\n\x1a"):
                continue
            if unfinished and i == len(messages) - 1 and outcome == "malformed_json":
                outcome = "cut_off"
            if outcome == "malformed_json" and self._beside and wire.looks_framed(message):
                outcome = "needs_registry"
            content = "no value" if message is None else show(values.spell(bytes(message[:200])))
            skipped.add(outcome, 1, f"{place} {rows[i]}", content)
        raw = shape.columns(records)
        objects = shape.objects | shape.fill_in(raw, loose)
        for name in shape.beside:
            raw[name] = beside(name) if beside else [None] * len(messages)
        return shape.cleaner.clean(raw, rows, place, skipped, ignore, objects=objects)

    def decode_lines(self, block: bytes, line: int, place: str) -> tuple[Batch, int]:
        """The batch of a block of JSON Lines that starts on `line`, and its number of lines."""
        rows = range(line, line + count_lines(block))
        if (batch := self.decode_alike_lines(block, rows, place)) is not None:
            return batch, len(rows)
        return self.decode_any_lines(block, rows, place)

    def decode_any_lines(self, block: bytes, rows: range, place: str) -> tuple[Batch, int]:
        """As `decode_lines`, with the full parser. `rows` are the lines that have their end."""
        if (shape := self._shape) and (raw := shape.decode_clean_lines(block, len(rows))):
            return shape.cleaner.clean(raw, rows, place, objects=shape.objects), len(rows)
        lines = block.removesuffix(b"\n").split(b"\n")
        rows, unfinished = range(rows.start, rows.start + len(lines)), not block.endswith(b"\n")
        return self.decode(lines, rows, place, lines=True, unfinished=unfinished), len(rows)

    def decode_alike_lines(self, block: bytes, rows: range, place: str) -> Batch | None:
        """As `decode_lines`, or None unless they are alike. Any thread may call it after that."""
        shape = self._shape if len(block) <= MAX_RECORD_BYTES else None
        if shape and (raw := shape.decode_alike(block, len(rows))):
            return shape.cleaner.clean(raw, rows, place, objects=shape.objects)
        return None

    def guess(self, messages: Sequence[bytes | None]) -> _Shape:
        """Settles the fields if these messages have them, and gives a way to read them anyway."""
        paths = self._survey(messages)

        def assuming(*names: str | None) -> dict[str, Path]:
            return paths | self._lacking(names, paths)

        fields = self._fields
        try:
            # These few messages may just lack a group or a time that later ones have.
            self._shape = self._shape_of(assuming(*fields.other_names))
        except InputError:
            # Read for now the names as given, so that each message is skipped for its own fault.
            everything = assuming(*fields.wanted())
            given = {name: everything[name] for name in fields.outer_names() if name in everything}
            given |= self._lacking(fields.wanted(), given)
            return self._shape_of(given)
        return self._shape


class _Shape:
    """A msgspec decoder for just the wanted fields, which also notices the `absent` ones."""

    def __init__(
        self, cleaner: Cleaner, paths: Mapping[str, Path], source: str, absent: Sequence[str]
    ) -> None:
        self.cleaner = cleaner
        self._source = source
        self._wanted = {name: paths[name] for name in cleaner.names if name in paths}
        self.beside = [name for name in cleaner.names if name not in paths]
        found = cleaner.columns
        # The columns that may hold lists and objects. In the others, msgspec allows one value.
        self.objects = {*found.whole, *(path.column for path in found.paths), *self.beside}
        keys = {path[0] for path in self._wanted.values()}
        self._getters: dict[str, tuple[Callable[[Any], Any], Path]] = {}  # the same in each build
        self._build([name for name in absent if name not in keys])

    def _build(self, absent: list[str]) -> None:
        self._type = self._struct(self._wanted, "", self._source)
        self._decode = msgspec.json.Decoder(self._type).decode
        self._empty = self._type()
        self._look_out_for(absent)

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
                if any(here.values()):  # Both the field and something inside it are wanted.
                    self.objects |= here.keys()
                members.append((f"f{i}", _Scalar if self.objects.isdisjoint(here) else Any, None))
                for name, rest in here.items():
                    self._getters[name] = attrgetter(f"{prefix}f{i}"), rest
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

    def decode_alike_messages(self, messages: Sequence[Any]) -> dict[str, Raw] | None:
        """Their columns, or None unless all are good, of one line, and differ only in values."""
        if len(messages) < alike_lines.FEWEST_LINES or not self.objects.isdisjoint(self._wanted):
            return None
        values = messages if type(messages) is list else list(messages)
        text = native.join_lines(values, MAX_RECORD_BYTES)  # None for a tombstone
        return None if text is None else self.decode_alike(text, len(messages))

    def decode_alike(self, text: bytes, lines: int) -> dict[str, Raw] | None:
        """The same for lines, none of which is too long."""
        if not self.objects.isdisjoint(self._wanted):
            return None
        return alike_lines.columns(text, lines, lambda x: self.columns([self._decoder.decode(x)]))

    def decode_clean_lines(self, block: bytes, lines: int) -> Mapping[str, Raw] | None:
        """Their columns, or None unless all are good."""
        try:
            records: list[Any] = self._decoder.decode_lines(block)
        except _UNREADABLE:
            return None
        return self.columns(records) if block.endswith(b"\n") and len(records) == lines else None

    def salvage(self, message: bytes | None) -> Any:
        """The record of a message that strict JSON refuses, or the reason to skip it.

        If only its nesting is not as expected, that is a dict of its columns.
        """
        if message is None:
            return "tombstone"
        if len(message) > MAX_RECORD_BYTES:
            return "too_large"
        with suppress(*_UNREADABLE):  # Its only fault may be one of the absent fields.
            return self._decode(message)
        try:
            return self._decode(_strict(message))
        except msgspec.ValidationError:
            if (record := parse(message)) is None:
                return "wrong_type"
            return {name: _value(record, keys) for name, keys in self._wanted.items()}
        except RecursionError:
            return "too_large"
        except _UNREADABLE:
            return "malformed_json"

    def columns(self, records: list[Any]) -> dict[str, list[Any]]:
        raw: dict[str, Any] = {}
        for name, (getter, rest) in self._getters.items():
            raw[name] = _column(records, getter)
            for key in rest:
                raw[name] = nested.member(raw[name], key)
        return raw

    def fill_in(self, raw: dict[str, list[Any]], loose: Mapping[int, dict[str, Any]]) -> set[str]:
        """Puts salvaged columns in their rows, and names those that now hold objects."""
        odd: Counter[str] = Counter()
        for row, record in loose.items():
            for name, value in record.items():
                raw[name][row] = value
                odd[name] += type(value) not in PLAIN
        # Where lists of one value are usual, the next messages need not fail first.
        if usual := {name for name in odd if odd[name] > _STRAY_SHARE * len(raw[name])}:
            self.objects |= usual
            self._build(self._absent)
        return set(+odd)


def _ends_a_walk(outer: str, name: str) -> bool:
    """Whether `outer` is the part of `name` that is made of keys alone."""
    return "[" not in outer or outer == list(outer_names(name))[-1]


def _value(record: dict[str, Any], keys: Path) -> Any:
    found = walk.pick(record.get(keys[0]), keys[1:])
    return None if found is walk.ABSENT else found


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


def _paths(messages: Iterable[bytes | None], whole: Collection[str] = ()) -> dict[str, Path]:
    """The dotted name and the keys of every field in these messages. `whole` objects are one."""
    paths: dict[str, Path] = {}

    def visit(record: dict[str, Any], above: Path) -> None:
        for key, value in record.items():
            path = (*above, key)
            inner = isinstance(value, dict) and not walk.is_vector(value)
            if inner and len(path) <= MAX_PATH_STEPS and fold(".".join(path)) not in whole:
                visit(value, path)
            elif len(paths) < MAX_COLUMNS:
                paths.setdefault(".".join(path), path)

    for record in filter(None, map(parse, messages)):
        visit(record, ())
    return paths
