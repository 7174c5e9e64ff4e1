"""Counts of truth and two predictions, by period, group and bucket of units."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints, native
from streamtally._errors import FormatError
from streamtally.events.prepare import Events
from streamtally.events.question import Filter
from streamtally.metrics.clustered import BUCKETS
from streamtally.spec import Spec
from streamtally.trackers.history.rows import inflated

SOURCE, BUCKET, TRUTH, CHAMPION, CHALLENGER = range(5)
NO_BUCKET = BUCKETS  # of events that are independent
MAX_GROUPS = 10_000  # Past these, the cells are no longer kept by group.
MAX_LABELS = 20_000  # Past these, the labels that only the challenger gives count as one.
_STRAY = ""  # that one, which no row can have


class Contest(NamedTuple):
    """What is compared. Counts of different contests are kept apart."""

    challenger: str
    champion: str | None = None  # if both are models
    threshold: float | None = None

    @classmethod
    def of(cls, spec: Spec) -> Contest:
        return cls(spec.challenger or "", spec.champion, spec.challenger_threshold)


class Source(NamedTuple):
    contest: Contest
    key: tuple[tuple[str, int | float | str | None], ...] = ()  # the group, by column


@dataclass(frozen=True)
class Cells:
    """A row of `codes` has places in `sources`, the buckets, and three times in `labels`."""

    sources: Sequence[Source] = ()
    labels: Sequence[str] = ()
    start: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    codes: NDArray[np.int32] = field(default_factory=lambda: np.zeros((0, 5), np.int32))
    sums: Floats = field(default_factory=lambda: np.zeros((0, 3)))  # events, w and w²

    @classmethod
    def rows(cls, events: Events, starts: Ints, spec: Spec) -> Cells:
        """A cell for each event. With no challenger's column, both predictions are the same."""
        by = {name: own for name, own in events.by.items() if not _is_model(name, spec)}
        groups, firsts = _distinct([own.codes for own in by.values()], len(events))
        keys = (tuple((n, own.values[own.codes[at]]) for n, own in by.items()) for at in firsts)
        codes, known = np.empty((len(events), 5), np.int32, order="F"), dict[str, int]()
        codes[:, SOURCE] = groups
        codes[:, BUCKET] = NO_BUCKET if events.unit is None else events.unit % np.uint64(BUCKETS)
        sides = events.y_true, events.y_pred, events.challenger or events.y_pred
        for place, side in enumerate(sides, TRUTH):
            codes[:, place] = _places(map(str, side.values), known)[side.codes]
        sums = np.ones((len(events), 3), order="F")
        if events.weight is not None:
            sums[:, 1], sums[:, 2] = events.weight, events.weight**2
        contest = Contest.of(spec)
        return cls([Source(contest, key) for key in keys], list(known), starts, codes, sums)

    @property
    def events(self) -> int:
        return int(self.sums[:, 0].sum())

    def take(self, cells: NDArray[Any]) -> Cells:
        return replace(
            self, start=self.start[cells], codes=self.codes[cells], sums=self.sums[cells]
        )

    def at(self, start: int | Ints) -> Cells:
        return replace(self, start=np.zeros_like(self.start) + start)

    def of(self, contest: Contest) -> Cells:
        return self._from([source.contest == contest for source in self.sources])

    def where(self, wanted: Filter) -> Cells | None:
        keys = [dict(source.key) for source in self.sources]
        if any(name not in key for key in keys for name in wanted):
            return None
        return self._from([all(key[n] in values for n, values in wanted.items()) for key in keys])

    def _from(self, chosen: list[bool]) -> Cells:
        return self.take(np.array(chosen, np.bool_)[self.codes[:, SOURCE]])

    @classmethod
    def chain(cls, parts: Sequence[Cells]) -> Cells:
        """All the cells in order, with only the sources and labels that they use."""
        if not (parts := [part for part in parts if len(part.start)]):
            return cls()
        sources, labels, recoded = dict[Source, int](), dict[str, int](), []
        for part in parts:
            recoded.append(codes := part.codes.copy())
            _recode(codes[:, SOURCE], part.sources, sources)
            _recode(codes[:, TRUTH:], part.labels, labels)
        starts, sums = [part.start for part in parts], [part.sums for part in parts]
        start, every = np.concatenate(starts), np.concatenate(recoded)
        return cls(list(sources), list(labels), start, every, np.concatenate(sums))

    @classmethod
    def combined(cls, parts: Sequence[Cells]) -> Cells:
        whole = cls.chain(parts)
        if len(whole.sources) > MAX_GROUPS:
            whole = cls.chain([replace(whole, sources=[Source(s.contest) for s in whole.sources])])
        if len(whole.labels) > MAX_LABELS:
            real = set(np.unique(whole.codes[:, TRUTH:CHALLENGER]).tolist())
            labels = [label if at in real else _STRAY for at, label in enumerate(whole.labels)]
            whole = cls.chain([replace(whole, labels=labels)])
        return whole.summed()

    def summed(self) -> Cells:
        if not len(self.start):
            return self
        periods = native.factorize_bits(np.ascontiguousarray(self.start).view(np.uint64))[0]
        cells, firsts = _distinct([periods, *self.codes.T], len(periods))
        sums: Any = np.column_stack([np.bincount(cells, column) for column in self.sums.T])
        return replace(self, start=self.start[firsts], codes=self.codes[firsts], sums=sums)

    def to_bytes(self) -> bytes:
        columns: tuple[Any, ...] = (self.start, self.codes, self.sums)
        data = (own.astype(kind).tobytes() for own, kind in zip(columns, _STORED, strict=True))
        return zlib.compress(msgspec.msgpack.encode((self.sources, self.labels, *data)), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Cells:
        try:
            sources, labels, *raw = _decoder.decode(inflated(data))
            start, codes, sums = (np.frombuffer(raw[at], kind) for at, kind in enumerate(_STORED))
            codes, sums = codes.reshape(len(start), 5), sums.reshape(len(start), 3)
            ends = [len(sources), NO_BUCKET + 1, *[len(labels)] * 3]
            if ((codes >= 0) & (codes < ends)).all() and ((sums >= 0) & (sums < 1e300)).all():
                return cls(sources, labels, start, codes, sums)
        except (zlib.error, ValueError, msgspec.DecodeError):
            pass
        raise FormatError("The saved comparison is damaged. Restore a copy.")


_STORED = ("<i8", "<i4", "<f8")
_decoder = msgspec.msgpack.Decoder(tuple[list[Source], list[str], bytes, bytes, bytes])


def _is_model(column: str, spec: Spec) -> bool:
    """Whether the two rows of a pair differ in it, so that it is no part of the pair's group."""
    return spec.champion is not None and column == spec.model


def _places(values: Iterable[Any], known: dict[Any, int]) -> NDArray[np.int32]:
    return np.array([known.setdefault(value, len(known)) for value in values], np.int32)


def _recode(codes: NDArray[np.int32], values: Sequence[Any], known: dict[Any, int]) -> None:
    """Turns places in `values` into places in `known`, which gains those that are used."""
    used, places = np.zeros(len(values), np.bool_), np.zeros(len(values), np.int32)
    used[codes] = True
    places[used] = _places((values[at] for at in np.flatnonzero(used).tolist()), known)
    codes[...] = places[codes]


def _distinct(columns: Sequence[NDArray[Any]], rows: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """A code for each distinct row of these columns of codes, and the first row that has each."""
    keys, size = np.zeros(rows, np.int64), 1
    for column in columns:
        if (width := int(column.max(initial=0)) + 1) == 1:
            continue
        if size * width >= 2**62:
            keys, size = native.factorize_bits(keys.view(np.uint64))[0].astype(np.int64), rows
        keys *= width
        keys += column.astype(np.int64, copy=False)
        size *= width
    return native.factorize_bits(keys.view(np.uint64))
