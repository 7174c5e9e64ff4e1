"""The command's join: batches of predictions and of labels in, a ledger out."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from streamtally._core import Label
from streamtally.monitor.coverage import ARRIVED, ASSUMED, LABELLED, JoinCounts
from streamtally.monitor.join.pairing import CHUNK, Events, Pairing, packed, unpacked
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
        time = self.truth_time or (fields.time if self.wait is not None else None)
        truth = replace(fields, carries="truth", weight=None, by=(), time=time)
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
    """With `live`, events count as they join. Otherwise `finish` counts them, in time order."""

    def __init__(self, ledger: Ledger, joining: Joining, state: JoinState, live: bool) -> None:
        counting = ledger.counting
        check_window(counting.window, joining.wait)
        counts = (ledger.coverage and ledger.coverage.join) or JoinCounts(joining.wait)
        if ledger.coverage is None or ledger.coverage.join is None:
            ledger.cover(counts)
        self.ledger, self._joining, self._state, self._live = ledger, joining, state, live
        self._pairing = Pairing(state.db, counts)
        self._rows = 0
        self._span: Span | None = None
        self.latest: int | None = None  # the time of the latest row of either side

    def _parts(self, batch: Batch) -> Iterator[tuple[Batch, list[str], list[int]]]:
        """The usable rows, some at a time, with their ids and times."""
        if batch.time is None and self._live:
            batch = replace(batch, time=np.full(len(batch), time.time_ns()).view("M8[ns]"))
        batch, self._span = self.ledger.screen(batch, live=self._live), None
        if batch.time is not None and len(batch):
            ticks = batch.time.view(np.int64)
            self._span = Span(int(ticks.min()), int(ticks.max()))
        for start in range(0, len(batch), CHUNK):
            part = batch.take(slice(start, start + CHUNK)) if len(batch) > CHUNK else batch
            assert part.id is not None
            # Rows with no times are in the order of their files.
            times = list(range(self._rows, self._rows + len(part)))
            if part.time is not None:
                times = part.time.view(np.int64).tolist()
                self.latest = max(times) if self.latest is None else max(self.latest, max(times))
            self._rows += len(part)
            yield part, part.id.to_pylist(), times

    def add_predictions(self, batch: Batch) -> Span | None:
        """Gives the times of the rows that were usable, as `add_labels` does."""
        for part, ids, times in self._parts(batch):
            columns = [
                repeat(None) if part.y_pred is None else _values(part.y_pred),
                repeat(None) if part.score is None else decimals(part.score),
                repeat(None) if part.weight is None else part.weight.tolist(),
                *map(_values, part.by.values()),
            ]
            with self._state.writing():
                rows = packed(zip(*columns, strict=False))
                firsts, joined = self._pairing.add_predictions(ids, times, rows)
            if self._live and firsts:
                self.ledger.note(
                    ARRIVED, part if len(firsts) == len(part) else part.take(np.array(firsts))
                )
                self._count(joined, LABELLED)
        return self._span

    def add_labels(self, batch: Batch) -> Span | None:
        for part, ids, times in self._parts(batch):
            assert part.y_true is not None
            labels = np.array(packed(part.y_true.values), object)[part.y_true.codes].tolist()
            with self._state.writing():
                joined = self._pairing.add_labels(ids, times, labels)
            if self._live:
                self._count(joined, LABELLED)
        return self._span

    def expire(self, watermark: int) -> None:
        with self._state.writing():
            for expired in self._pairing.expire(watermark):
                if self._joining.unlabelled_as is not None:
                    labels = packed([self._joining.unlabelled_as]) * len(expired.times)
                    self._count(expired._replace(labels=labels), ASSUMED)

    def finish(self) -> None:
        """Counts all that two whole files have given. With no wait, nothing more can come."""
        counts, assumed = self._pairing.counts, self._joining.unlabelled_as
        before = 2**63 - 1
        if counts.wait is not None and self.latest is not None:
            before = self._pairing.cutoff(self.latest)
        instead = None if assumed is None else packed([assumed])[0]
        with self._state.writing():
            for rows in self._pairing.in_time_order():
                times, predictions, labels = map(list, zip(*rows, strict=True))
                joined = np.array([label is not None for label in labels])
                expired = ~joined & (np.array(times) < before)
                counts.expired += int(expired.sum())
                batch = self._batch(Events(times, predictions, []))
                self.ledger.note(ARRIVED, batch)
                self.ledger.note(LABELLED, batch.take(joined))
                if instead is not None:
                    self.ledger.note(ASSUMED, batch.take(expired))
                    joined |= expired
                truth = unpacked([label or instead or b"" for label in compress(labels, joined)])
                self.ledger.add(replace(batch.take(joined), y_true=factorize(truth)))

    def _count(self, events: Events, stage: str) -> None:
        if events.times:
            batch = self._batch(events)
            self.ledger.add(replace(batch, y_true=factorize(unpacked(events.labels))))
            self.ledger.note(stage, batch)

    def _batch(self, events: Events) -> Batch:
        y_pred, score, weight, *keys = map(list, zip(*unpacked(events.predictions), strict=True))
        timed = self._live or self.latest is not None
        return Batch(
            range(len(events.times)),
            y_pred=None if None in y_pred else factorize(y_pred),
            score=None if None in score else np.array(score),
            weight=None if None in weight else np.array(weight),
            time=np.array(events.times).view("M8[ns]") if timed else None,
            by=dict(zip(self.ledger.counting.by, map(factorize, keys), strict=True)),
            place="joined event",
        )


def _values(column: Any) -> list[Any]:
    values: list[Any] = np.array(column.values, object)[column.codes].tolist()
    return values
