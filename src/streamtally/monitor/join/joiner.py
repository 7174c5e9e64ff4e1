"""The command's join: batches of predictions and of labels in, a ledger out."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from streamtally._core import Label
from streamtally.monitor.coverage import ARRIVED, ASSUMED, LABELLED, JoinCounts
from streamtally.monitor.garbage import gc_paused
from streamtally.monitor.join.pairing import (
    CHUNK,
    Events,
    Pairing,
    columns,
    packed,
    unpacked,
)
from streamtally.monitor.join.state import JoinState, check_window
from streamtally.monitor.ledger import Ledger
from streamtally.sources.batch import Batch
from streamtally.sources.fields import Fields
from streamtally.tallies.columns import factorize


@dataclass(frozen=True)
class Joining:
    """The options of a join. `wait` is in nanoseconds."""

    source: str
    wait: int | None
    unlabelled_as: Label | None
    truth_time: str | None

    def sides(self, fields: Fields) -> tuple[Fields, Fields]:
        """The columns to read of the predictions, and of the labels."""
        truth = replace(fields, carries="truth", weight=None, by=())
        if self.truth_time:
            truth = replace(truth, time=self.truth_time)
        elif self.wait is None:  # Their times then only tell which of an id's labels is first.
            truth = replace(truth, time_optional=True)
        return replace(fields, carries="predictions"), truth


class Span(NamedTuple):
    earliest: int
    latest: int


def decimals(scores: Any) -> list[Any]:
    """Scores as Python floats, a float32 as the decimal that it stands for, which keeps its bin."""
    narrow = scores.dtype.kind == "f" and scores.itemsize < 8
    values: list[Any] = (scores.astype(str).astype(np.float64) if narrow else scores).tolist()
    return values


class Joiner:
    """Screens the rows of both sides, and hands them on in the form in which they wait."""

    _live: bool

    def __init__(self, ledger: Ledger, joining: Joining, state: JoinState) -> None:
        check_window(ledger.counting.window, joining.wait, joining.unlabelled_as is not None)
        self._counts = (ledger.coverage and ledger.coverage.join) or JoinCounts(joining.wait)
        if ledger.coverage is None or ledger.coverage.join is None:
            ledger.cover(self._counts)
        self.ledger, self._joining, self._state = ledger, joining, state
        self._rows = 0
        self._latest: int | None = None  # the time of the latest row of either side

    def _screen(self, batch: Batch) -> tuple[Batch, Span | None]:
        if batch.time is None and self._live:
            batch = replace(batch, time=np.full(len(batch), time.time_ns()).view("M8[ns]"))
        batch = self.ledger.screen(batch, live=self._live)
        if batch.time is None or not len(batch):
            return batch, None
        ticks = batch.time.view(np.int64)
        span = Span(int(ticks.min()), int(ticks.max()))
        self._latest = span.latest if self._latest is None else max(self._latest, span.latest)
        return batch, span

    def _parts(self, batch: Batch) -> Iterator[tuple[Batch, list[str], list[int]]]:
        """The rows, some at a time, with their ids and times."""
        for start in range(0, len(batch), CHUNK):
            part = batch.take(slice(start, start + CHUNK)) if len(batch) > CHUNK else batch
            assert part.id is not None
            if part.time is None:  # Rows with no times are in the order of their files.
                times = list(range(self._rows, self._rows + len(part)))
            else:
                times = part.time.view(np.int64).tolist()
            self._rows += len(part)
            yield part, part.id.to_pylist(), times

    def add_predictions(self, batch: Batch) -> Span | None:
        """Gives the times of the rows that were usable, as `add_labels` does."""
        batch, span = self._screen(batch)
        with self._state.writing(), gc_paused():
            for part, ids, times in self._parts(batch):
                values = [
                    repeat(None) if part.y_pred is None else _values(part.y_pred),
                    repeat(None) if part.score is None else decimals(part.score),
                    repeat(None) if part.weight is None else part.weight.tolist(),
                    *map(_values, part.by.values()),
                ]
                self._take_predictions(part, ids, times, packed(zip(*values, strict=False)))
        return span

    def add_labels(self, batch: Batch) -> Span | None:
        batch, span = self._screen(batch)
        with self._state.writing(), gc_paused():
            for part, ids, times in self._parts(batch):
                assert part.y_true is not None
                labels = np.array(packed(part.y_true.values), object)[part.y_true.codes].tolist()
                self._take_labels(ids, times, labels)
        return span

    def _take_predictions(
        self, part: Batch, ids: list[str], times: list[int], rows: list[bytes]
    ) -> None:
        raise NotImplementedError

    def _take_labels(self, ids: list[str], times: list[int], labels: list[bytes]) -> None:
        raise NotImplementedError

    def _batch(self, events: Events) -> Batch:
        by = self.ledger.counting.by
        y_pred, score, weight, *keys = columns(unpacked(events.predictions), 3 + len(by))
        return Batch(
            range(len(events.times)),
            y_pred=None if None in y_pred else factorize(y_pred),
            score=None if None in score else np.array(score),
            weight=None if None in weight else np.array(weight),
            time=None
            if self._latest is None and not self._live
            else np.array(events.times).view("M8[ns]"),
            by=dict(zip(by, map(factorize, keys), strict=True)),
            place="joined event",
        )


class LiveJoiner(Joiner):
    """Counts each event as it joins."""

    _live = True

    def __init__(self, ledger: Ledger, joining: Joining, state: JoinState) -> None:
        super().__init__(ledger, joining, state)
        self._pairing = Pairing(state.db, self._counts)
        self.out_of_order = False

    def _screen(self, batch: Batch) -> tuple[Batch, Span | None]:
        batch, span = super()._screen(batch)
        watermark, wait = self._counts.watermark, self._counts.wait or 0
        if span is not None and watermark is not None:
            self.out_of_order |= span.earliest < watermark - wait // 10
        return batch, span

    def _take_predictions(
        self, part: Batch, ids: list[str], times: list[int], rows: list[bytes]
    ) -> None:
        firsts, joined = self._pairing.add_predictions(ids, times, rows)
        self._count(joined, LABELLED)
        if firsts:
            fresh = part if len(firsts) == len(part) else part.take(np.array(firsts))
            self.ledger.note(ARRIVED, fresh)

    def _take_labels(self, ids: list[str], times: list[int], labels: list[bytes]) -> None:
        self._count(self._pairing.add_labels(ids, times, labels), LABELLED)

    def expire(self, watermark: int) -> None:
        with self._state.writing(), gc_paused():
            for expired in self._pairing.expire(watermark):
                if self._joining.unlabelled_as is not None:
                    labels = packed([self._joining.unlabelled_as]) * len(expired.times)
                    self._count(expired._replace(labels=labels), ASSUMED)

    def _count(self, events: Events, stage: str) -> None:
        if events.times:
            batch = self._batch(events)
            y_true = factorize(unpacked(events.labels))
            self.ledger.add(replace(batch, y_true=y_true), running=True)
            self.ledger.note(stage, batch)


def _values(column: Any) -> list[Any]:
    values: list[Any] = np.array(column.values, object)[column.codes].tolist()
    return values
