"""The join of two growing sources. It emits each event as it joins."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from streamtally._core import Floats, Ints
from streamtally.events.batch import Batch
from streamtally.events.join_counts import JoinCounts
from streamtally.join import batches
from streamtally.join.pairing import Arrivals, Pairing, Pairs
from streamtally.join.rows import Rows
from streamtally.join.state import JoinState
from streamtally.join.untested import Untested
from streamtally.spec import Spec
from streamtally.tallies.coded import Coded


class LiveJoiner:
    """Takes screened rows that have times.

    `emit` gets each prediction once in a batch without `y_true`, and once more with its label.
    `test`, if there are alerts, gets each labelled one again when it is due, and those times.
    """

    def __init__(
        self,
        spec: Spec,
        counts: JoinCounts,
        state: JoinState,
        emit: Callable[[Batch], None],
        test: Callable[[Batch, Ints], None] | None,
    ) -> None:
        self._spec, self._state, self._emit, self._test = spec, state, emit, test
        self._pairing = Pairing(state.pending, counts, batches.model_place(spec))
        assuming = spec.unlabelled_as is not None
        with state.writing():
            self._untested = Untested(state.db, assuming, counts.wait) if test else None
            if self._untested is None:
                Untested.drop(state.db)
            elif assuming and self._untested.is_new:
                # Otherwise, for one wait, alerts would see only predictions that got no label.
                for pairs in self._pairing.remembered_pairs():
                    self._untested.add_pairs(pairs)

    def add_predictions(self, batch: Batch) -> None:
        assert batch.time is not None
        rows = batches.of_predictions(batch, batch.time.view(np.int64), self._spec)

        def count(arrivals: Arrivals) -> None:
            if arrivals.joined.any():
                self._emit_pairs(arrivals.pairs(rows))
            if arrivals.firsts.any():
                self._emit(batch if arrivals.firsts.all() else batch.take(arrivals.firsts))

        with self._state.writing():
            self._pairing.add_predictions(rows, count)

    def add_labels(self, batch: Batch) -> None:
        assert batch.time is not None
        rows = batches.of_labels(batch, batch.time.view(np.int64))
        with self._state.writing():
            self._pairing.add_labels(rows, self._emit_pairs)

    def expire(self, watermark: int) -> None:
        with self._state.writing():
            self._pairing.expire(watermark, self._emit_expired)
            if self._untested and self._test:
                for events in self._untested.pop(self._pairing.counts.watermark):
                    self._test(batches.of_due(events, self._spec), events.times)

    def _emit_pairs(self, pairs: Pairs) -> None:
        self._emit_events(pairs.predictions, pairs.labels.decoded(), False, pairs.sample_prob)
        if self._untested:
            self._untested.add_pairs(pairs)

    def _emit_expired(self, predictions: Rows) -> None:
        if self._spec.unlabelled_as is not None:
            y_true = Coded(np.zeros(len(predictions), np.int32), [self._spec.unlabelled_as])
            self._emit_events(predictions, y_true, assumed=True)
            if self._untested:
                self._untested.add_assumed(predictions, self._spec.unlabelled_as)

    def _emit_events(
        self, predictions: Rows, y_true: Coded, assumed: bool, chances: Floats | None = None
    ) -> None:
        batch = batches.with_sample_prob(batches.to_batch(predictions, self._spec), chances)
        self._emit(replace(batch, y_true=y_true, assumed=np.full(len(batch), assumed)))
