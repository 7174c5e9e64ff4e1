"""How a partition's messages become counts: as JSON, or through the user's own decoder."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol, Self

import msgspec
import numpy as np

from streamtally._errors import InputError, show
from streamtally.monitor.checkpoints import Details
from streamtally.monitor.counting import Counting, Label
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.notes import SkipNotes
from streamtally.sources.batch import Batch, Skips, positions
from streamtally.sources.fields import Fields
from streamtally.sources.messages import JsonDecoder
from streamtally.tallies import Tally, bundle

if TYPE_CHECKING:
    from streamtally.sources.kafka_cluster import Run

Decode = Callable[[Sequence[Any]], Mapping[str, Any]]
_LATEST_MILLISECOND = 9 * 10**12


class Counter(Protocol):
    """Makes, restores and fills counts, which have `merge`, `to_bytes` and `skips`."""

    options: dict[str, Any]

    @property
    def columns(self) -> dict[str, str] | None: ...

    @property
    def blank(self) -> bool:
        """Whether it is certain that no message so far has been counted."""

    def empty(self) -> Any: ...

    def load(self, data: bytes, details: Details) -> Any: ...

    def add(self, counts: Any, run: Run) -> None: ...


def options_of(counting: Counting, fields: Fields) -> dict[str, Any]:
    """What decides a ledger's counts, for a checkpoint to record. Defaults are left out."""
    window = counting.window
    options = {
        **{f"--{name}": getattr(fields, name) for name in ("true", "pred", "score")},
        **{f"--{name}": getattr(fields, name) for name in ("weight", "time", "id")},
        "--by": list(counting.by) or None,
        "--reference": fields.carries == "any" or None,
        "--keep-na": fields.keep_na or None,
        "--date-order": fields.date_order,
        "--pos-label": counting.pos_label,
        "--threshold": counting.threshold,
        "--scale": None if counting.scale == "probability" else counting.scale,
        "window": None if window is None else {window._name: window._shape()},
    }
    return {name: value for name, value in options.items() if value is not None}


class MessageReader:
    """Decodes a topic's JSON. Which default fields it has is settled once, and then recorded."""

    def __init__(self, fields: Fields, stamped: bool) -> None:
        self._fields, self._stamped = fields, stamped and fields.time is None
        self._decoder = JsonDecoder(fields, "The topic")
        self.columns: dict[str, str] | None = None
        self.complaint: str | None = None  # a field that the first messages lacked

    def adopt(self, columns: dict[str, str] | None) -> None:
        if columns is not None and self.columns is None:
            self.columns = columns
            fixed: Any = {name: columns.get(name, "") for name in ("true", "pred", "score")}
            self._decoder = JsonDecoder(
                replace(self._fields, **fixed), "The topic", asked=self._fields
            )

    def take_complaint(self) -> list[str]:
        """The complaint, once."""
        said, self.complaint = self.complaint, self.complaint and ""
        return [said] if said else []

    def read(self, run: Run) -> Batch:
        values = run.values()
        batch = self._decoder.decode(values, run.offsets, run.place)
        if self.columns is None and (found := self._decoder.columns):
            self.columns = {n: getattr(found, n) or "" for n in ("true", "pred", "score")}
            self.complaint = self._lacking(values)  # A group or a time may still be missing.
        elif self.columns is None and self.complaint is None:
            self.complaint = self._lacking(values)
        return self._with_times(batch, run) if self._stamped and len(batch) else batch

    def _lacking(self, values: list[Any]) -> str | None:
        try:
            JsonDecoder(self._fields, "The topic so far").settle(values)
        except InputError as error:
            return str(error)
        return None

    def _with_times(self, batch: Batch, run: Run) -> Batch:
        millis = run.times()[np.searchsorted(run.offsets, positions(batch.rows))]
        usable = (millis >= 0) & (millis < _LATEST_MILLISECOND)
        if not usable.all():
            row, skipped = int(usable.argmin()), batch.skipped
            value, mend = f"its timestamp is {millis[row]}", "Name a field with --time."
            skipped.add("bad_time", int((~usable).sum()), batch.where(row), value, mend)
            batch, millis = replace(batch.take(usable), skipped=skipped), millis[usable]
        return replace(batch, time=(millis * 1_000_000).view("M8[ns]"))


class JsonCounter:
    """Counts JSON messages into ledgers like `pattern`."""

    all_time = False  # whether alerts need counts that no window takes away
    blank = True

    def __init__(self, pattern: Ledger, fields: Fields, options: dict[str, Any]) -> None:
        self._pattern, self.options = pattern.to_bytes(), options
        window = pattern.counting.window
        self.reader = MessageReader(fields, window is not None and window._uses_time)

    @property
    def columns(self) -> dict[str, str] | None:
        return self.reader.columns

    def empty(self) -> Ledger:
        return Ledger.from_bytes(self._pattern)

    def load(self, data: bytes, details: Details) -> Ledger:
        self.reader.adopt(details.columns)
        self.blank = self.blank and details.blank
        return Ledger.from_bytes(data)

    def add(self, counts: Ledger, run: Run) -> None:
        if self.all_time:
            counts.keep_all_time()
        counts.add(self.reader.read(run), running=True)
        self.blank = self.blank and not counts.rows


@dataclass
class Decoded:
    """Any tally, with the messages that it could not take."""

    tally: Tally
    skips: Skips = field(default_factory=Skips)

    def merge(self, other: Decoded) -> Self:
        self.tally.merge(other.tally)
        self.skips.merge(other.skips)
        return self

    def to_bytes(self) -> bytes:
        notes = SkipNotes(self.skips.counts, self.skips.examples)
        return bundle.pack({"tally": self.tally}, msgspec.to_builtins(notes))


class DecodingCounter:
    """Counts what the user's `decode` makes of messages. Its `bad` errors mark a bad message."""

    columns = None
    blank = False

    def __init__(
        self,
        pattern: Tally,
        decode: Decode,
        bad: tuple[type[Exception], ...],
        options: dict[str, Any],
    ) -> None:
        self._pattern, self._decode, self._bad, self.options = pattern, decode, bad, options
        self._label: Label | None = None  # any one that has been counted

    def empty(self) -> Decoded:
        return Decoded(copy.copy(self._pattern))

    def load(self, data: bytes, details: Details) -> Decoded:
        tallies, raw = bundle.unpack(data)
        notes = SkipNotes.read(raw)
        # Merging leaves today's limits in force.
        skips = Skips(notes.skipped, notes.examples)
        return self._share_type(self.empty().merge(Decoded(tallies["tally"], skips)))

    def _share_type(self, counts: Decoded) -> Decoded:
        """Has every partition take labels of one type, text or integer, so that they merge."""
        book = counts.tally._book
        if self._label is None and book.labels:
            self._label = book.labels[0]
        elif self._label is not None and not book.labels:
            book.add(self._label)
        return counts

    def add(self, counts: Decoded, run: Run) -> None:
        empty = [row for row, value in enumerate(run.values()) if value is None]
        if empty:
            where = f"{run.place} {run.offsets[empty[0]]}"
            counts.skips.add("tombstone", len(empty), where, "no value")
            run = run.take(sorted(set(range(len(run.offsets))).difference(empty)))
        if len(run.offsets):
            self._add(self._share_type(counts), run)
            self._share_type(counts)

    def _add(self, counts: Decoded, run: Run) -> None:
        """Halves a batch that fails, until the messages at fault stand alone."""
        failure = self._failure(counts.tally, run)
        size = len(run.offsets)
        if failure and size == 1:
            where = f"{run.place} {run.offsets[0]}"
            counts.skips.add(failure[0], 1, where, show(str(failure[1])))
        elif failure:
            self._add(counts, run.take(range(size // 2)))
            self._add(counts, run.take(range(size // 2, size)))

    def _failure(self, tally: Tally, run: Run) -> tuple[str, Exception] | None:
        try:
            arguments = self._decode(run.messages)
        except self._bad as error:
            return "undecodable", error
        arguments = dict(arguments)
        if tally._window._uses_time and arguments.get("t") is None:
            if len(arguments["y_true"]) != len(run.offsets):
                raise InputError("decode() must give a row for each message, or else the times t.")
            millis = run.times()
            arguments["t"] = np.where(millis < 0, np.nan, millis / 1e3)
        try:
            tally.update_many(**arguments)
        except InputError as error:
            return "refused", error
        return None
