"""Reads messages, or the lines of a file, with the function that `decode` names."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamtally._errors import InputError, show
from streamtally.events.batch import Batch, Rows, positions
from streamtally.events.decisions import Decisions
from streamtally.events.fields import Fields
from streamtally.events.limits import MAX_RECORD_EVENTS
from streamtally.events.paths import fold
from streamtally.events.skips import Skips
from streamtally.sources.frames import DictDecoder
from streamtally.spec.functions import load

# These are no fault of a message. To skip for them would lose every message while they last.
_FATAL = (OSError, ImportError, NameError, MemoryError)


class UserDecoder:
    """A message for which the function raises is skipped alone.

    The function gives an item for each message: a dict, a list of dicts, or None. If it gives
    another number, it gets one message at a time from then on, so each event keeps its own offset.
    """

    def __init__(self, fields: Fields, decisions: Decisions) -> None:
        self._function = load(fields.decode, "decode")
        self.dicts = DictDecoder(fields, decisions)
        self._outer = set(map(fold, fields.outer_names()))
        self._one_by_one = False

    def __call__(
        self,
        messages: Sequence[Any],
        rows: Rows,
        place: str,
        beside: Mapping[str, Callable[[], list[Any]]],
    ) -> Batch:
        """`beside` gives the columns that come with the messages, which a dict's own keys hide."""
        skips, events, origins = Skips(), list[dict[Any, Any]](), list[int]()
        extra = {name: get() for name, get in beside.items() if name in self._outer}
        held = [i for i, message in enumerate(messages) if message.value() is not None]
        if empty := sorted(set(range(len(messages))).difference(held)):
            skips.add("tombstone", len(empty), f"{place} {rows[empty[0]]}", "no value")
        for i, item in zip(held, self._items([messages[i] for i in held]), strict=True):
            own = item if isinstance(item, list | tuple) else () if item is None else (item,)
            if problem := _problem(own):
                skips.add(problem[0], 1, f"{place} {rows[i]}", problem[1])
                continue
            if extra:
                own = [{name: column[i] for name, column in extra.items()} | {**e} for e in own]
            events += map(self.dicts.take, own)
            origins += [i] * len(own)
        return self.dicts.batch(events, positions(rows)[origins], place, skips)

    def _items(self, messages: list[Any]) -> list[Any]:
        """An item for each message, or its error. Halves a list that fails."""
        if len(messages) > 1 and self._one_by_one:
            return [self._items([message])[0] for message in messages]
        if not messages:
            return []
        try:
            items = self._function(list(messages))
            items = list(items) if hasattr(items, "__next__") else items
        except _FATAL as error:
            raise InputError(
                f"`decode` raised {_words(error)}, which is no fault of a message. "
                "Mend that, and start again."
            ) from error
        except Exception as error:
            if half := len(messages) // 2:
                return self._items(messages[:half]) + self._items(messages[half:])
            return [error]
        if not isinstance(items, list):
            raise InputError(f"`decode` gave a {type(items).__name__}. Return a list of dicts.")
        if len(items) == len(messages):
            return items
        self._one_by_one = True
        return [items] if len(messages) == 1 else self._items(messages)


def _words(error: BaseException) -> str:
    return f"{type(error).__name__} {show(str(error))}"


def _problem(events: Sequence[Any]) -> tuple[str, str] | None:
    """The reason to skip the message that gave these, and the words for it."""
    if len(events) > MAX_RECORD_EVENTS:
        return "too_large", f"it holds more than {MAX_RECORD_EVENTS:,} events"
    for event in events:
        if isinstance(event, Exception):
            return "undecodable", f"`decode` raised {_words(event)}"
        if type(event) is not dict and not isinstance(event, Mapping):
            return "undecodable", f"`decode` gave {show(event)}, not a dict"
    return None


@dataclass(frozen=True, slots=True)
class _Line:
    """A record of a file, which answers as a Kafka message does."""

    data: bytes

    def value(self) -> bytes:
        return self.data

    def key(self) -> None:
        return None

    headers = topic = key


class LineDecoder:
    """Stands in for a file's `JsonDecoder`."""

    def __init__(self, fields: Fields, constants: Mapping[str, str]) -> None:
        self._decoder = UserDecoder(fields, Decisions())
        self._constants = constants

    def decode(
        self, records: Sequence[bytes], rows: Rows, place: str, *, unfinished: bool = False
    ) -> Batch:
        """`unfinished` is not used: the function gets a cut-off last record like any other."""
        held = np.flatnonzero([bool(record.strip()) for record in records])
        lines = [_Line(records[i].removesuffix(b"\r")) for i in held.tolist()]
        beside = {fold(k): ([v] * len(lines)).copy for k, v in self._constants.items()}
        batch = self._decoder(lines, positions(rows)[held], place, beside)
        if problem := self._decoder.dicts.absent_group:
            raise InputError(problem)
        return batch

    def decode_lines(self, block: bytes, line: int, place: str) -> tuple[Batch, int]:
        lines = block.removesuffix(b"\n").split(b"\n")
        return self.decode(lines, range(line, line + len(lines)), place), len(lines)
