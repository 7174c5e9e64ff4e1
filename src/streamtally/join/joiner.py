"""Batches of predictions and of labels in; batches of arrivals and of joined events out."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from streamtally._garbage import gc_paused
from streamtally.events.batch import Batch
from streamtally.events.join_counts import JoinCounts
from streamtally.join.pairing import CHUNK, Packed, Pairing, columns, packed, unpacked
from streamtally.join.state import JoinState
from streamtally.spec import Spec
from streamtally.tallies.columns import factorize


class Span(NamedTuple):
    earliest: int
    latest: int


def decimals(scores: Any) -> list[Any]:
    """Scores as Python floats, a float32 as the decimal that it stands for, which keeps its bin."""
    narrow = scores.dtype.kind == "f" and scores.itemsize < 8
    values: list[Any] = (scores.astype(str).astype(np.float64) if narrow else scores).tolist()
    return values


class Joiner:
    """Packs the screened rows of both sides into the form in which they wait.

    `emit` gets each prediction once in a batch without `y_true`, and once more with its label.
    """

    def __init__(
        self, spec: Spec, counts: JoinCounts, state: JoinState, emit: Callable[[Batch], None]
    ) -> None:
        self._spec, self._counts, self._state, self._emit = spec, counts, state, emit
        self._rows = 0
        self._latest: int | None = None  # the time of the latest row of either side

    @property
    def _timed(self) -> bool:
        return self._latest is not None

    def _span(self, batch: Batch) -> Span | None:
        if batch.time is None or not len(batch):
            return None
        ticks = batch.time.view(np.int64)
        span = Span(int(ticks.min()), int(ticks.max()))
        self._latest = span.latest if self._latest is None else max(self._latest, span.latest)
        return span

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
        """Gives the span of the rows' times, as `add_labels` does."""
        span = self._span(batch)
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
        span = self._span(batch)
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

    def _batch(self, events: Packed) -> Batch:
        by = self._spec.by
        y_pred, score, weight, *keys = columns(unpacked(events.predictions), 3 + len(by))
        return Batch(
            range(len(events.times)),
            y_pred=None if None in y_pred else factorize(y_pred),
            score=None if None in score else np.array(score),
            weight=None if None in weight else np.array(weight),
            time=np.array(events.times).view("M8[ns]") if self._timed else None,
            by=dict(zip(by, map(factorize, keys), strict=True)),
            place="joined event",
        )


class LiveJoiner(Joiner):
    """Emits each event as it joins. Every row must have a time."""

    _timed = True
    out_of_order = False  # whether a row has come well behind the watermark

    @cached_property
    def _pairing(self) -> Pairing:
        return Pairing(self._state.db, self._counts)

    def _span(self, batch: Batch) -> Span | None:
        span, watermark, wait = super()._span(batch), self._counts.watermark, self._counts.wait or 0
        if span is not None and watermark is not None:
            self.out_of_order |= span.earliest < watermark - wait // 10
        return span

    def _take_predictions(
        self, part: Batch, ids: list[str], times: list[int], rows: list[bytes]
    ) -> None:
        firsts, joined = self._pairing.add_predictions(ids, times, rows)
        self._emit_joined(joined, assumed=False)
        if firsts:
            self._emit(part if len(firsts) == len(part) else part.take(np.array(firsts)))

    def _take_labels(self, ids: list[str], times: list[int], labels: list[bytes]) -> None:
        self._emit_joined(self._pairing.add_labels(ids, times, labels), assumed=False)

    def expire(self, watermark: int) -> None:
        with self._state.writing(), gc_paused():
            for expired in self._pairing.expire(watermark):
                if self._spec.unlabelled_as is not None:
                    labels = packed([self._spec.unlabelled_as]) * len(expired.times)
                    self._emit_joined(expired._replace(labels=labels), assumed=True)

    def _emit_joined(self, events: Packed, assumed: bool) -> None:
        if events.times:
            y_true, marks = factorize(unpacked(events.labels)), np.full(len(events.times), assumed)
            self._emit(replace(self._batch(events), y_true=y_true, assumed=marks))


def _values(column: Any) -> list[Any]:
    values: list[Any] = np.array(column.values, object)[column.codes].tolist()
    return values
