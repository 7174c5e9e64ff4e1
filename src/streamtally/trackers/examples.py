"""A sample of the wrong events: of each kind, those with the lowest hashes, so any split agrees."""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamtally._core import Ints
from streamtally._errors import FormatError
from streamtally.events import arrays, grid, units
from streamtally.events.prepare import Events
from streamtally.events.question import Filter
from streamtally.report import Deferred, Report
from streamtally.spec import Spec
from streamtally.tallies.coded import Coded
from streamtally.trackers import outcomes
from streamtally.trackers.history.rows import inflated
from streamtally.trackers.hourly import Hourly
from streamtally.trackers.span import NO_TIME, nanos_of
from streamtally.trackers.tracker import Peers, Section
from streamtally.windows.times import as_datetime

_SCORE_STEPS = 1e6  # A score is hashed to six places, on which float32 and text agree.


class Row(NamedTuple):
    outcome: int
    rank: int
    id: str | None
    time: int | None
    true: int | str
    pred: int | str
    score: float | None
    key: dict[str, int | float | str | None]


@dataclass(frozen=True)
class Sample:
    most: int = 0  # of each outcome in each period
    rows: Sequence[Row] = ()
    start: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    def take(self, cells: NDArray[Any]) -> Sample:
        rows = [self.rows[at] for at in np.arange(len(self.rows))[cells].tolist()]
        return Sample(self.most, rows, self.start[cells])

    def at(self, start: int | Ints) -> Sample:
        return replace(self, start=np.zeros_like(self.start) + start)

    def where(self, wanted: Filter) -> Sample:
        def passes(row: Row) -> bool:
            return all(name in row.key and row.key[name] in own for name, own in wanted.items())

        return self.take(np.array(list(map(passes, self.rows)), bool))

    @classmethod
    def combined(cls, parts: Sequence[Sample]) -> Sample:
        if not (rows := [row for part in parts for row in part.rows]):
            return cls()
        whole = cls(max(p.most for p in parts), rows, np.concatenate([p.start for p in parts]))
        kinds, ranks = (np.array([row[at] for row in rows], np.uint64) for at in (0, 1))
        return whole.take(_lowest(whole.start, kinds, ranks, whole.most))

    def to_bytes(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode((self.most, self.start.tolist(), self.rows)), 1)

    @classmethod
    def from_bytes(cls, data: bytes) -> Sample:
        try:
            most, start, rows = _decoder.decode(inflated(data))
            if len(start) == len(rows) and all(map(_is_sound, rows)):
                np.array([row.time or 0 for row in rows], np.int64)
                return cls(most, rows, np.array(start, np.int64))
        except (zlib.error, OverflowError, msgspec.DecodeError):
            pass
        raise FormatError("The saved examples are damaged. Restore a copy.")


_decoder = msgspec.msgpack.Decoder(tuple[int, list[int], list[Row]])


def _is_sound(row: Row) -> bool:
    numbers = (x for x in (row.score, *row.key.values()) if type(x) is float)
    return min(row[:2]) >= 0 and all(map(math.isfinite, numbers))


def _lowest(starts: Ints, kinds: NDArray[Any], ranks: NDArray[np.uint64], most: int) -> Ints:
    """The places of the `most` lowest ranks of each kind in each period."""
    order = np.lexsort((ranks, kinds, starts))
    opens = np.append(True, (np.diff(starts[order]) != 0) | (np.diff(kinds[order]) != 0))
    places = np.arange(len(order))
    return order[places - np.maximum.accumulate(places * opens) < most]


class ExampleTracker(Hourly[Sample]):
    name, levels, kind = "wrong_events", (6, 7), Sample

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return bool(spec.examples)

    def count(self, events: Events, starts: Ints, lasting: bool) -> Sample:
        kinds = outcomes.of_events(events, self.spec)
        wrong = (kinds != outcomes.TP) & (kinds != outcomes.RIGHT)
        if not (wrong := wrong if events.weight is None else wrong & (events.weight > 0)).any():
            return Sample()
        events, starts, kinds = events.take(wrong), starts[wrong], kinds[wrong]
        ranks = self._hashes(events)
        chosen = np.zeros(len(events), bool)
        chosen[_lowest(starts, kinds, ranks, self.spec.examples)] = True
        events, nothing = events.take(chosen), [None] * int(chosen.sum())
        keys = {name: _listed(own) for name, own in {**events.details, **events.by}.items()}
        for name in events.details.keys() - events.by.keys():
            keys[name] = list(map(grid.as_number, keys[name]))
        times = nothing if events.time is None else nanos_of(events.time).tolist()
        columns = (
            *(kinds[chosen].tolist(), ranks[chosen].tolist()),
            nothing if events.id is None else [text or None for text in events.id.to_pylist()],
            [None if time == NO_TIME else time for time in times],
            *(_listed(events.y_true), _listed(events.y_pred)),
            nothing if events.any_score is None else list(map(_score, events.any_score)),
            [{name: own[at] for name, own in keys.items()} for at in range(len(events))],
        )
        return Sample(self.spec.examples, list(map(Row, *columns)), starts[chosen])

    def _hashes(self, events: Events) -> NDArray[np.uint64]:
        """A hash of all that each example shows, except a time that is only that of its arrival."""
        parts = [] if events.id is None else [units.hashes(events.id)]
        for _, own in sorted(
            {**events.details, **events.by, " t": events.y_true, " p": events.y_pred}.items()
        ):
            parts.append(units.hashes(arrays.from_strings(list(map(str, own.values))))[own.codes])
        if events.time is not None and self.spec.time:
            parts.append(nanos_of(events.time).view(np.uint64))
        if events.any_score is not None:
            parts.append(
                (np.round(events.any_score * np.float64(_SCORE_STEPS)) + 0.0).view(np.uint64)
            )
        ranks = np.zeros(len(events), np.uint64)
        for part in parts:
            ranks = units.mixed(ranks * np.uint64(31) + part)
        return ranks

    def section(self, peers: Peers, report: Report) -> Section:
        return {"examples": Deferred(lambda: self._examples(peers, report))}

    def _examples(self, peers: Peers, report: Report) -> tuple[Any, ...]:
        """With no positive label, all wrong events are of one kind."""
        from streamtally.report.explanation import Example

        sample = self.in_view(peers)
        if report.pos_label is None:
            sample = replace(sample, rows=[row._replace(outcome=0) for row in sample.rows])
        sample = Sample.combined([replace(sample, most=peers.spec.examples or sample.most)])
        like = type(report.overall.labels[0]) if report.overall.labels else int
        return tuple(
            Example(
                id=row.id,
                time=None if row.time is None else as_datetime(row.time),
                true=str(row.true) if like is str else row.true,
                pred=str(row.pred) if like is str else row.pred,
                score=row.score,
                key=row.key,
            )
            for row in sample.rows
        )


def _score(score: np.floating[Any]) -> float | None:
    """By way of text, so that a float32 shows no digits that it never had."""
    return float(str(score)) if np.isfinite(score) else None


def _listed(column: Coded) -> list[Any]:
    return [column.values[code] for code in column.codes.tolist()]
