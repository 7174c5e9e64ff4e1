"""Decodes JSON messages, from a topic or the lines of a file, to batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from streamtally._errors import InputError, show
from streamtally.events import values
from streamtally.events.batch import Batch, Rows
from streamtally.events.clean import Cleaner
from streamtally.events.fields import DEFAULT_NAMES, Columns, Fields
from streamtally.events.limits import MAX_RECORD_BYTES
from streamtally.events.paths import ROW, fold, outer_names
from streamtally.events.skips import Skips
from streamtally.sources.json_objects import Keys, fields_in
from streamtally.sources.json_shape import Shape
from streamtally.sources.registry import wire
from streamtally.sources.text import count_lines

_SAMPLE = 1000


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
        self._shape: Shape | None = None

    @property
    def columns(self) -> Columns | None:
        """The fields being read, once that is settled."""
        return None if self._shape is None else self._shape.cleaner.columns

    def settle(self, sample: Sequence[bytes | None]) -> None:
        """Reads from now on the fields that `sample` has, or raises InputError listing them."""
        self._shape = self._shape_of(self._survey(sample))

    def _survey(self, sample: Sequence[bytes | None]) -> dict[str, Keys]:
        whole = set(map(fold, self._fields.whole))
        paths = fields_in(sample[:_SAMPLE], whole)
        # A field may be rare, so the rest of the sample is searched for any name not yet seen.
        for keys in self._lacking(self._fields.wanted(), paths).values():
            key = keys[-1].encode(errors="replace")
            holders = [message for message in sample[_SAMPLE:] if message and key in message]
            paths = fields_in(holders[:_SAMPLE], whole) | paths
        # Later messages may have these.
        paths |= self._lacking(self._fields.optional, [*paths, *self._constants])
        # What an earlier run settled is spelled as the stream spells it, whatever these have.
        for role in DEFAULT_NAMES if self._asked is not self._fields else ():
            if (name := getattr(self._fields, role)) and name != getattr(self._asked, role):
                paths.setdefault(name, (name,))
        return paths

    def _lacking(self, names: Iterable[str | None], present: Iterable[str]) -> dict[str, Keys]:
        """The fields that would hold those of `names` that nothing present holds."""
        known = set(map(fold, [*present, *self._beside, ROW]))
        absent = (n for n in names if n is not None and known.isdisjoint(map(fold, outer_names(n))))
        fields = (
            next(outer for outer in outer_names(n) if _is_keys_only(outer, n)) for n in absent
        )
        return {field: tuple(field.split(".")) for field in fields}

    def _shape_of(self, paths: Mapping[str, Keys]) -> Shape:
        outer = set(map(fold, self._fields.outer_names())) - set(map(fold, paths))
        available = [*paths, *(name for name in self._beside if name in outer)]
        found, constants = self._fields.find_with(available, self._constants, self._source)
        cleaner = Cleaner(self._fields, found, constants=constants, learn=self._learn)
        return Shape(cleaner, paths, self._source, self._asked.absent(found))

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
        """As `decode_lines`, or None unless the lines are alike.

        Thread-safe after the first batch.
        """
        shape = self._shape if len(block) <= MAX_RECORD_BYTES else None
        if shape and (raw := shape.decode_alike(block, len(rows))):
            return shape.cleaner.clean(raw, rows, place, objects=shape.objects)
        return None

    def guess(self, messages: Sequence[bytes | None]) -> Shape:
        """Settles the fields if these messages have them, and gives a way to read them anyway."""
        paths = self._survey(messages)

        def assuming(*names: str | None) -> dict[str, Keys]:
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


def _is_keys_only(outer: str, name: str) -> bool:
    """Whether `outer` is the part of `name` that is made of keys alone."""
    return "[" not in outer or outer == list(outer_names(name))[-1]
