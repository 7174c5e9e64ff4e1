"""The join of whole files. Each side is paired in time order, so its rows may be in any."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from streamtally._core import Ints
from streamtally.events.batch import Batch
from streamtally.events.join_counts import JoinCounts
from streamtally.join import batches, pending
from streamtally.join.pairing import Arrivals, Pairing, latest_of
from streamtally.join.rows import Rows
from streamtally.join.state import JoinState
from streamtally.join.texts import Texts
from streamtally.join.untested import Untested
from streamtally.spec import Spec
from streamtally.windows.times import SECOND


class WholeJoiner:
    """Takes all the labels, `pair_labels`, all the predictions, and then `pair_predictions`.

    `emit` gets each prediction once in a batch without `y_true`, and once more with its label.
    `test`, if there are alerts, gets the labelled ones again in the order of the predictions, and
    the times of the tests. Under `unlabelled_as` those are the ends of their waits.
    """

    def __init__(
        self,
        spec: Spec,
        counts: JoinCounts,
        state: JoinState,
        emit: Callable[[Batch], None],
        test: Callable[[Batch, Ints], None] | None,
    ) -> None:
        self._test, self._untested = test, None
        if test and spec.unlabelled_as is not None:
            with state.writing():
                self._untested = Untested(state.db, True, counts.wait)
        self._spec, self._counts, self._state, self._emit = spec, counts, state, emit
        self._pairing = Pairing(state.pending, counts, batches.model_place(spec), forgets=False)
        self._written = 0  # No page is dropped, so places count up from 0.
        # The times of the unpaired rows, in one buffer so that freeing it returns the memory.
        self._times = bytearray()
        self._label_codes: dict[bytes, int] = {}
        self._labels: list[np.ndarray] = []  # the code of each of those rows, if they are labels
        self._latest: int | None = None
        self._latest_real: int | None = None  # One mistyped year must not expire all that waits.
        self._tomorrow = time.time_ns() + 86_400 * SECOND

    def add_labels(self, batch: Batch) -> None:
        rows = batches.of_labels(batch, self._times_of(batch))
        codes, distinct = rows.values.distinct()
        known = self._label_codes
        own = [known.setdefault(label, len(known)) for label in distinct.to_list()]
        self._labels.append(np.array(own, np.min_scalar_type(len(known)))[codes])
        self._write(rows)

    def add_predictions(self, batch: Batch) -> None:
        self._write(batches.of_predictions(batch, self._times_of(batch), self._spec))

    def _times_of(self, batch: Batch) -> Ints:
        if batch.time is None:  # Rows with no times are in the order of their files.
            return np.arange(self._written, self._written + len(batch))
        times = batch.time.view(np.int64)
        self._latest = latest_of(self._latest, times)
        self._latest_real = latest_of(self._latest_real, times[times <= self._tomorrow])
        return times

    def _write(self, rows: Rows) -> None:
        with self._state.writing():
            self._state.pending.pages.append(rows)
        self._times += rows.time.tobytes()
        self._written += len(rows)

    def _in_order(self, *ties: np.ndarray) -> Iterator[Rows]:
        """The rows that are not yet paired, by time, then by `ties`, and then as they came."""
        if not self._times:
            return
        times, self._times = np.frombuffer(self._times, np.int64), bytearray()
        size, steps = len(times), times[1:] > times[:-1] if ties else times[1:] >= times[:-1]
        order = None if steps.all() else np.lexsort((*ties, times)).astype(np.uint32)
        del times, steps
        self._state.pending.reserve(size)
        for start in range(0, size, pending.CHUNK):
            rows = np.arange(start, min(start + pending.CHUNK, size))
            rows = rows if order is None else order[rows].astype(np.int64)
            yield self._state.pending.pages.read(self._written - size + rows)

    def pair_labels(self) -> None:
        """Of two labels at one time the lesser wins, so that their order does not matter."""
        names = list(self._label_codes)
        ranks = np.argsort(sorted(range(len(names)), key=names.__getitem__))
        ranks = ranks.astype(np.min_scalar_type(len(names)))
        ties = [ranks[np.concatenate(self._labels)]] if names else []
        self._labels = []
        with self._state.writing():
            for rows in self._in_order(*ties):
                self._pairing.add_labels(rows, lambda pairs: None)  # No prediction has come.

    def pair_predictions(self) -> None:
        """With no wait nothing more can come, so every prediction without a label expires."""
        before = 2**63 - 1
        if self._counts.wait is not None and self._latest is not None:
            real = self._latest_real
            before = self._counts.cutoff(self._latest if real is None else real)
        with self._state.writing():
            for rows in self._in_order():
                self._pairing.add_predictions(rows, partial(self._count, rows, before))
            if self._untested and self._test:
                timed = self._latest is not None
                for events in self._untested.pop(self._counts.watermark):
                    self._test(batches.of_due(events, self._spec, timed), events.times)

    def _count(self, rows: Rows, before: int, arrivals: Arrivals) -> None:
        if self._untested:
            self._untested.add_pairs(arrivals.pairs(rows))
        rows, joined, labels = rows.take(arrivals.firsts), arrivals.joined, arrivals.labels
        if not len(rows):
            return
        batch = batches.to_batch(rows, self._spec, timed=self._latest is not None)
        expired = ~joined & (rows.time < before)
        assumed = expired & (self._spec.unlabelled_as is not None)
        kept = joined | assumed
        if assumed.any():
            if self._untested:
                self._untested.add_assumed(rows.take(assumed), self._spec.unlabelled_as)
            choices = Texts.chain([labels, Texts.encoding([self._spec.unlabelled_as])])
            labels = choices.take(np.where(joined, np.cumsum(joined) - 1, len(labels))[kept])
        events = batch if kept.all() else batch.take(kept)
        events = batches.with_sample_prob(events, arrivals.sample_prob)
        self._emit(events := replace(events, y_true=labels.decoded(), assumed=assumed[kept]))
        if self._test and not self._untested:
            self._test(events, rows.time)
        # Last, since arrivals move the clock, which would make the first of these events too old.
        self._emit(batch)
        self._counts.expired += int(expired.sum())
        self._counts.expired_until = latest_of(self._counts.expired_until, rows.time[expired])
