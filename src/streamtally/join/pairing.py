"""The rules of a join: which prediction meets which label, and when a row is forgotten.

An id has one label, and one prediction for each model. They are remembered after they have met,
until the wait is over, so that repeats can be told.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints, native
from streamtally.events.join_counts import JoinCounts
from streamtally.join.pending import (
    JOINED,
    LATE,
    MATCHED,
    OVERDUE,
    OVERDUE_LABEL,
    UNMATCHED,
    WAITING,
    Held,
    Pending,
    States,
)
from streamtally.join.rows import Rows, prediction_columns
from streamtally.join.texts import Texts

Mask = NDArray[np.bool_]


class Pairs(NamedTuple):
    """Predictions, and the label of each."""

    predictions: Rows
    labels: Texts
    sample_prob: Floats  # of the labels
    label_times: Ints


class Arrivals(NamedTuple):
    """What has become of a batch of predictions."""

    firsts: Mask  # by row: it is no repeat
    joined: Mask  # by first: its label was waiting
    labels: Texts  # of those that have joined
    sample_prob: Floats  # of those labels
    label_times: Ints

    def pairs(self, rows: Rows) -> Pairs:
        """The pairs that this batch of predictions has completed."""
        joined = rows.take(self.firsts).take(self.joined)
        return Pairs(joined, self.labels, self.sample_prob, self.label_times)


class _Known(NamedTuple):
    """What is remembered of a batch's ids, which are numbered from 0 to `size`."""

    codes: NDArray[np.int32]  # by row of the batch
    size: int
    predictions: Held
    prediction_ids: Ints
    labels: Held
    label_ids: Ints
    spent: Held  # labels that went with their prediction, and are only yet to be removed


class Pairing:
    """Each call hands its result to `count` before it changes anything, so `count` may refuse it.

    `model` is the place of the model in a prediction's value, if there are several. Unless it
    `forgets`, `expire` is not to be called.
    """

    def __init__(
        self, pending: Pending, counts: JoinCounts, model: int | None, forgets: bool = True
    ) -> None:
        self._pending, self.counts, self._model, self._forgets = pending, counts, model, forgets
        self._wait = np.uint64(2**64 - 1 if counts.wait is None else min(counts.wait, 2**64 - 1))

    def _within_wait(self, one: Ints, other: Ints) -> Mask:
        # Unsigned, since two times can be further apart than 63 bits hold.
        apart: NDArray[np.uint64] = (np.maximum(one, other) - np.minimum(one, other)).view("u8")
        return apart <= self._wait

    def _within_reach(self, times: Ints, forgotten: int | None) -> Mask:
        """Whether a row of the other side, forgotten up to that time, could have joined each."""
        if forgotten is None:
            return np.zeros(len(times), np.bool_)
        return times <= min(forgotten + int(self._wait), 2**63 - 1)

    def _look_up(self, ids: Texts) -> _Known:
        codes, distinct = ids.distinct_ids()
        which, held = self._pending.find(distinct)
        is_prediction = held.states < UNMATCHED
        spent = np.zeros(len(which), np.bool_)
        if self._model is None:  # Otherwise another model's prediction may yet want the label.
            predicted = np.zeros(len(distinct), np.bool_)
            predicted[which[is_prediction]] = True
            spent = (held.states >= LATE) & ~predicted[which]
        is_label = ~is_prediction & ~spent
        predictions, labels = held.take(is_prediction), held.take(is_label)
        size, gone = len(distinct), held.take(spent)
        return _Known(codes, size, predictions, which[is_prediction], labels, which[is_label], gone)

    # Predictions.

    def add_predictions(self, rows: Rows, count: Callable[[Arrivals], None]) -> None:
        if not len(rows):
            return
        known, counts = self._look_up(rows.ids), self.counts
        firsts, differing = self._first_predictions(rows, known)
        fresh, labels = rows.take(firsts), known.labels
        label_of = _positions(known.label_ids, known.size)[known.codes[firsts]]
        met = label_of >= 0
        joined = met.copy()
        joined[met] = self._within_wait(fresh.time[met], labels.rows.time[label_of[met]])
        count(Arrivals(firsts, joined, *_labels_at(labels.rows, label_of[joined])))

        overdue = ~met & self._within_reach(fresh.time, counts.unmatched_until)
        after, kept_from = _after_meeting(labels, label_of[met], fresh.time[met], joined[met])
        moved = (kept_from > labels.rows.kept_from) & self._forgets
        with self._pending.changing():
            self._pending.mark(labels.places, after)
            self._pending.remove(known.spent)
            self._pending.remove(stale := labels.take(moved))
            self._pending.add(stale.rows.kept_from_later(kept_from[moved]), after[moved])
            self._pending.add(fresh, np.where(joined, JOINED, np.where(overdue, OVERDUE, WAITING)))
            counts.prediction_id = counts.prediction_id or _first_id(rows)
            counts.predictions += len(fresh)
            counts.repeated_predictions += len(rows) - len(fresh)
            counts.differing_predictions += differing
            counts.overdue += _count(overdue)
            self._account(labels.states, after, _count(joined))

    def _first_predictions(self, rows: Rows, known: _Known) -> tuple[Mask, int]:
        """Which rows are the first of their id and model, and how many others differ from that."""
        held = len(known.prediction_ids)
        if not held and known.size == len(rows):
            return np.ones(len(rows), np.bool_), 0
        both = Rows.chain([known.predictions.rows, rows])
        keys = np.concatenate([known.prediction_ids, known.codes])
        if self._model is not None:
            models = prediction_columns(both.values)[self._model]
            keys = keys * len(models.values) + models.codes
        codes, starts = native.factorize_bits(keys.view(np.uint64))
        first = starts[codes]
        is_first = first == np.arange(len(both))
        repeats = np.flatnonzero(~is_first)
        return is_first[held:], _count(both.differ(repeats, first[repeats]))

    # Labels.

    def add_labels(self, rows: Rows, count: Callable[[Pairs], None]) -> None:
        if not len(rows):
            return
        known, counts = self._look_up(rows.ids), self.counts
        firsts, replaced, duplicates, conflicts = self._first_labels(rows, known)
        fresh, predictions = rows.take(firsts), known.predictions
        label_of = _positions(known.codes[firsts], known.size)[known.prediction_ids]
        met, times = label_of >= 0, predictions.rows.time
        joined = met.copy()
        joined[met] = self._within_wait(times[met], fresh.time[label_of[met]])
        if joined.any():
            count(Pairs(predictions.rows.take(joined), *_labels_at(fresh, label_of[joined])))

        overdue = self._within_reach(fresh.time, counts.expired_until)
        alone = Held(fresh, np.where(overdue, OVERDUE_LABEL, UNMATCHED).astype(np.uint8))
        after, kept_from = _after_meeting(alone, label_of[met], times[met], joined[met])
        with self._pending.changing():
            self._pending.mark(predictions.places[joined], JOINED)
            self._pending.remove(known.spent)
            self._pending.remove(known.labels.take(replaced))
            self._pending.add(fresh.kept_from_later(kept_from) if met.any() else fresh, after)
            counts.label_id = counts.label_id or _first_id(rows)
            counts.labels += len(rows)
            counts.duplicates += duplicates
            counts.conflicts += conflicts
            counts.overdue -= _count(predictions.states[joined] == OVERDUE)
            self._account(known.labels.states[replaced], after, _count(joined))

    def _first_labels(self, rows: Rows, known: _Known) -> tuple[Mask, Mask, int, int]:
        """The rows that become their id's label, the labels they replace, duplicates, conflicts.

        The first label of an id wins: the earliest, among those that come before its prediction.
        """
        held = len(known.label_ids)
        if not held and known.size == len(rows):
            return np.ones(len(rows), np.bool_), np.zeros(0, np.bool_), 0, 0
        both = Rows.chain([known.labels.rows, rows])
        ids = np.concatenate([known.label_ids, known.codes])
        settled = np.zeros(known.size, np.bool_)
        settled[known.prediction_ids] = True
        settled[known.label_ids[known.labels.states >= LATE]] = True
        # Go through the rows id by id. Later ids rank lower, so one running minimum of the ranks
        # gives the row that is its id's label after each row has come.
        by_rank = np.lexsort((np.where(settled[ids], 0, both.time), -ids))
        rank = np.empty(len(both), np.int64)
        rank[by_rank] = np.arange(len(both))
        order = np.argsort(ids, kind="stable")
        holder = by_rank[np.minimum.accumulate(rank[order])]
        repeat = ids[order[1:]] == ids[order[:-1]]
        duplicates = _count(_same_labels(both.values, order[1:][repeat], holder[:-1][repeat]))
        wins = np.zeros(len(both), np.bool_)
        wins[holder[np.append(~repeat, True)]] = True
        return wins[held:], ~wins[:held], duplicates, _count(repeat) - duplicates

    def _account(self, before: States, after: States, pairs: int) -> None:
        """Counts new pairs, and the labels that have left these states and taken those."""
        change = np.bincount(after, minlength=256) - np.bincount(before, minlength=256)
        self.counts.labelled += pairs
        self.counts.shared_labels += pairs - int(change[MATCHED])
        self.counts.late += int(change[LATE])
        self.counts.overdue += int(change[OVERDUE_LABEL])

    def remembered_pairs(self) -> Iterator[Pairs]:
        """The pairs that have joined, and whose wait is not over."""
        for held in self._pending.everything():
            rows = held.rows.take(held.states == JOINED)
            known = self._look_up(rows.ids)
            label_of = _positions(known.label_ids, known.size)[known.codes]
            if (met := label_of >= 0).any():
                yield Pairs(rows.take(met), *_labels_at(known.labels.rows, label_of[met]))

    # Time.

    def expire(self, watermark: int, count: Callable[[Rows], None]) -> None:
        """Forgets every row whose wait is over. `count` gets the predictions that had no label."""
        counts = self.counts
        for held in self._pending.due(counts.cutoff(watermark)):
            times, states = held.rows.time, held.states
            expired = np.flatnonzero(states < JOINED)
            if len(expired):
                count(held.rows.take(expired[np.argsort(times[expired], kind="stable")]))
            unmatched = (states == UNMATCHED) | (states == OVERDUE_LABEL)
            with self._pending.changing():
                self._pending.remove(held)
                counts.expired += len(expired)
                counts.expired_until = latest_of(counts.expired_until, times[expired])
                counts.unmatched_until = latest_of(counts.unmatched_until, times[unmatched])


def _labels_at(labels: Rows, rows: Ints) -> tuple[Texts, Floats, Ints]:
    return labels.values.take(rows), labels.sample_prob[rows], labels.time[rows]


def _after_meeting(labels: Held, which: Ints, times: Ints, joined: Mask) -> tuple[States, Ints]:
    """The state and `kept_from` of each label, once `which` have met predictions of these times."""
    states, kept_from = labels.states.copy(), labels.rows.kept_from.copy()
    states[which] = np.maximum(states[which], LATE)
    states[which[joined]] = MATCHED
    np.maximum.at(kept_from, which, times)
    return states, kept_from


def _same_labels(values: Texts, one: Ints, other: Ints) -> Mask:
    labels = values.decoded()
    # Equal sets of labels may have been written in different orders.
    plain = [frozenset(own.items()) if isinstance(own, dict) else own for own in labels.values]
    codes = native.factorize_objects(plain)[0][labels.codes]
    same: Mask = codes[one] == codes[other]
    return same


def _positions(ids: NDArray[Any], size: int) -> Ints:
    """For each id, where it is in `ids`, or -1."""
    positions = np.full(size, -1)
    positions[ids] = np.arange(len(ids))
    return positions


def _count(mask: Mask) -> int:
    return int(np.count_nonzero(mask))


def _first_id(rows: Rows) -> str:
    return rows.ids.data[: rows.ids.offsets[1]].tobytes().decode(errors="replace")


def latest_of(known: int | None, times: Ints) -> int | None:
    """The latest of these times and `known`, or None if there is none."""
    if not len(times):
        return known
    return int(times.max()) if known is None else max(known, int(times.max()))
