"""Takes the wanted fields out of JSON messages as columns, once it is known where they are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Any

import msgspec

from streamtally._core import native
from streamtally._errors import InputError, show
from streamtally.events import nested, walk
from streamtally.events.arrays import Raw
from streamtally.events.clean import Cleaner
from streamtally.events.limits import MAX_RECORD_BYTES
from streamtally.events.objects import PLAIN
from streamtally.sources import alike_lines
from streamtally.sources.json_objects import STRAY_SHARE, UNREADABLE, Keys, parse, strict_json

_Scalar = bool | int | float | str | None
_REFUSED = object()  # stands in for a message that is too long, and fails to decode


class Shape:
    """A msgspec decoder for just the wanted fields, which also notices the `absent` ones."""

    def __init__(
        self, cleaner: Cleaner, paths: Mapping[str, Keys], source: str, absent: Sequence[str]
    ) -> None:
        self.cleaner = cleaner
        self._source = source
        self._wanted = {name: paths[name] for name in cleaner.names if name in paths}
        self.beside = [name for name in cleaner.names if name not in paths]
        found = cleaner.columns
        # The columns that may hold lists and objects. In the others, msgspec allows one value.
        self.objects = {*found.whole, *(path.column for path in found.paths), *self.beside}
        keys = {path[0] for path in self._wanted.values()}
        self._getters: dict[str, tuple[Callable[[Any], Any], Keys]] = {}  # the same in each build
        self._build([name for name in absent if name not in keys])

    def _build(self, absent: list[str]) -> None:
        self._type = self._struct(self._wanted, "", self._source)
        self._decode = msgspec.json.Decoder(self._type).decode
        self._empty = self._type()
        self._look_out_for(absent)

    def _look_out_for(self, absent: list[str]) -> None:
        # Typed as None, an absent field fails any message that has it. Only those are searched.
        self._absent = absent
        members = [(name, None, None) for name in absent]
        wary = msgspec.defstruct("Record", members, bases=(self._type,), rename={}, gc=False)
        self._decoder = msgspec.json.Decoder(wary)

    def newcomers(self, message: bytes | None) -> list[str]:
        """The fields thought absent that a failed message has. Each is named only once."""
        record = parse(message) if self._absent else None
        found = [name for name in self._absent if record and record.get(name) is not None]
        if found:
            self._look_out_for([name for name in self._absent if name not in found])
        return found

    def _struct(self, wanted: Mapping[str, Keys], prefix: str, source: str) -> Any:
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
            except UNREADABLE:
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
        """As `decode_alike_messages`, for a block of lines, none of which is too long."""
        if not self.objects.isdisjoint(self._wanted):
            return None
        return alike_lines.columns(text, lines, lambda x: self.columns([self._decoder.decode(x)]))

    def decode_clean_lines(self, block: bytes, lines: int) -> Mapping[str, Raw] | None:
        """Their columns, or None unless all are good."""
        try:
            records: list[Any] = self._decoder.decode_lines(block)
        except UNREADABLE:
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
        with suppress(*UNREADABLE):  # Its only fault may be one of the absent fields.
            return self._decode(message)
        try:
            return self._decode(strict_json(message))
        except msgspec.ValidationError:
            if (record := parse(message)) is None:
                return "wrong_type"
            return {name: _value(record, keys) for name, keys in self._wanted.items()}
        except RecursionError:
            return "too_large"
        except UNREADABLE:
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
        if usual := {name for name in odd if odd[name] > STRAY_SHARE * len(raw[name])}:
            self.objects |= usual
            self._build(self._absent)
        return set(+odd)


def _value(record: dict[str, Any], keys: Keys) -> Any:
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
