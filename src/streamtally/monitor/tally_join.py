"""Join: the library's way to count predictions whose labels come later."""

from __future__ import annotations

import copy
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Generic, Self, TypeAlias

import msgspec
import numpy as np

from streamtally._core.native import Guard
from streamtally._errors import InputError, show
from streamtally._garbage import gc_paused
from streamtally.events.join_counts import JoinCounts
from streamtally.events.prepare import Events
from streamtally.join.pairing import Arrivals, Pairing, Pairs, latest_of
from streamtally.join.rows import Rows, label_values, prediction_columns, prediction_values
from streamtally.join.state import JoinState
from streamtally.join.texts import Texts
from streamtally.join.window_check import check_window
from streamtally.monitor import tally_join_values as values
from streamtally.spec import Spec
from streamtally.store.format1 import LIBRARY_JOIN
from streamtally.tallies import Confusion, Grouped, MultiLabel, Scores, Tally, bundle, read
from streamtally.tallies import state as states
from streamtally.tallies.chunks import UpdateInput
from streamtally.tallies.coded import Coded
from streamtally.tallies.frames import T
from streamtally.tallies.group_keys import distinct_keys, key_columns
from streamtally.tallies.paired import refuse_paired
from streamtally.trackers.coverage import CoverageTracker
from streamtally.trackers.sections import coverage, estimate
from streamtally.trackers.stages import ARRIVED, ASSUMED, LABELLED
from streamtally.trackers.tracker import Saved
from streamtally.windows import AllTime, Sliding, times
from streamtally.windows.times import Duration, Time

Id: TypeAlias = str | int | tuple[str | int, ...]  # A tuple is an id of several columns.

_UNSET: Any = object()
_ANY_TIME = Sliding("1d")  # checks times where the tally has no window to do it


class Join(Generic[T]):
    """Counts each prediction in a tally like the empty `tally`, once its label has come.

    Either may come first. They join if their times are within `wait`, and the event takes the
    prediction's time. Rows wait on disk: in the SQLite file `state`, from whose last `commit` a
    new Join goes on, or else in a temporary one. A prediction expires once both sides have got
    `wait` and `grace` past it, and then counts as `unlabelled_as` if that is given. `model`
    names the column of a `Grouped` that tells models apart: each gets the label of its id.

    >>> with Join(Confusion(), wait="48h") as join:
    ...     join.add_predictions(["a", "b"], [1, 0], t=0)
    ...     join.add_label("a", 1, t=3600)
    ...     join.tally().precision(), join.coverage()["pending"]
    (1.0, 1)
    """

    def __init__(
        self,
        tally: T,
        wait: Duration,
        *,
        unlabelled_as: Any = None,
        grace: Duration = 0,
        model: str | None = None,
        state: str | os.PathLike[str] | None = None,
    ) -> None:
        if not isinstance(tally, Tally) or tally.total:
            raise InputError("Join takes an empty tally, as a pattern, such as Confusion().")
        refuse_paired(tally, "Join")
        counts = JoinCounts(times.length_of(wait, "wait"))
        check_window(tally.window, counts.wait, unlabelled_as is not None)
        self._grace = times.seconds_in(grace, "grace") * times.SECOND
        if not self._grace >= 0:
            raise InputError("grace cannot be negative. Give math.inf to expire only by advance().")
        self._tally, self._lock = tally.clone(), Guard()
        self._inner, self._by = read.pattern(self._tally), read.group_columns(tally)
        self._text: bool | None = None  # whether the labels are text, once one has come
        if model is not None and model not in self._by:
            raise InputError(
                f"model must be a column of the tally's groups. Give Grouped(..., {show(model)})."
            )
        self._assumed = None if unlabelled_as is None else self._labels([unlabelled_as], 1)
        self._text = self._checked_type(self._assumed) if self._assumed else None
        spec = Spec(scale=getattr(self._inner, "scale", "real"), by=self._by)
        self._coverage = CoverageTracker(spec.with_window(tally.window))
        self._coverage.join = counts
        self._latest: list[int | None] = [None, None]
        self._without_id = 0
        options = {
            "tally": self._inner._kind,
            "wait": counts.wait,
            "unlabelled_as": self._assumed and label_values(self._assumed).data.tobytes().hex(),
            **({} if model is None else {"model": model}),
        }
        self._state = JoinState(state, *LIBRARY_JOIN, options)
        try:
            counts = self._restore(self._state.saved.data) if self._state.saved else counts
        except BaseException:
            self._state.close()
            raise
        place = None if model is None else 1 + self._by.index(model)
        self._pairing, self._closed = Pairing(self._state.pending, counts, place), False

    def _restore(self, data: bytes) -> JoinCounts:
        tallies, notes = bundle.unpack(data)
        self._tally.merge(tallies["tally"])
        self._latest, self._without_id = notes["latest"], notes["skipped"].get("missing_id", 0)
        self._text = notes["text_labels"]
        # The first release kept no coverage by group, and it cannot be made up afterwards.
        spec = replace(self._coverage.spec, by=read.group_columns(tallies["coverage"]))
        restored = CoverageTracker.load(spec, Saved(tallies, notes))
        assert restored is not None and restored.join is not None
        self._coverage = restored
        return restored.join

    # Adding.

    def add_prediction(
        self,
        id: Id,
        y_pred: Any,
        w: float = 1.0,
        t: Time | None = None,
        *,
        key: Any = _UNSET,
    ) -> None:
        """Add one prediction: for `Scores`, its score. `key` is for a `Grouped`."""
        keys = None
        if key is not _UNSET:
            if not isinstance(self._tally, Grouped):
                raise InputError("Only a Join of a Grouped takes a key. Leave it out.")
            keys = {
                name: [part] for name, part in zip(self._by, self._tally._parts(key), strict=True)
            }
        self.add_predictions([id], [y_pred], w, t, keys=keys)

    def add_label(self, id: Id, y_true: Any, t: Time | None = None) -> None:
        """Add one true label. `t` is when it became known, by default now."""
        self.add_labels([id], [y_true], t)

    def add_predictions(
        self, ids: Any, y_pred: Any, w: Any = None, t: Any = None, *, keys: Any = None
    ) -> None:
        """Add a batch of predictions: all of them, or none. A row with no id is skipped."""
        if bool(self._by) != (keys is not None):
            raise InputError(
                "Predictions need their keys if the tally is a Grouped, and only then."
            )
        names, weights, moments = self._rows(ids, w, t)
        truth = values.stand_in(self._inner, y_pred, len(names), for_truth=True)
        self._inner._like(AllTime()).update_many(truth, y_pred)
        said, scores = values.predictions_of(self._inner, y_pred)
        columns = [said]
        if self._by:
            codes, distinct = distinct_keys(
                key_columns(keys, list(self._by)), list(self._by), values.in_row
            )
            columns += [Coded(codes, [key[n] for key in distinct]) for n in range(len(self._by))]
        values.check_lengths(len(names), columns)
        with self._changing():
            text = self._text
            if isinstance(self._inner, Confusion | MultiLabel):
                text = self._checked_type(said)
            rows = _with_ids(names, moments, prediction_values(columns), scores, weights)
            self._pairing.add_predictions(rows, partial(self._count_arrivals, rows))
            self._note_side(0, rows, len(names), text)
        self._expire_by_the_slower()

    def add_labels(self, ids: Any, y_true: Any, t: Any = None) -> None:
        """Add a batch of true labels: all of them, or none. A row with no id is skipped."""
        names, _, moments = self._rows(ids, None, t)
        labels = self._labels(y_true, len(names))
        values.check_lengths(len(names), [labels])
        with self._changing():
            text = self._checked_type(labels)
            rows = _with_ids(names, moments, label_values(labels))
            self._pairing.add_labels(rows, self._count_pairs)
            self._note_side(1, rows, len(names), text)
        self._expire_by_the_slower()

    def _labels(self, y_true: Any, count: int) -> Coded:
        other = values.stand_in(self._inner, y_true, count, for_truth=False)
        self._inner._like(AllTime()).update_many(y_true, other)
        return values.labels_of(self._inner, y_true, "y_true")

    def _checked_type(self, column: Coded) -> bool | None:
        """Whether the labels are text. Refuses one that would fail when its other half comes."""
        labels, text = column.values, self._text
        if isinstance(self._inner, MultiLabel):
            labels = [label for each in labels for label, on in each.items() if on]
        for label in set(labels):
            if text == (not isinstance(label, str)):
                raise InputError(
                    f"The label {show(label)} does not fit the {'text' if text else 'integer'} "
                    "labels so far. Give predictions, labels and unlabelled_as one type."
                )
            text = isinstance(label, str)
        return text

    def _rows(self, ids: Any, w: Any, t: Any) -> tuple[list[str | None], Any, Any]:
        """The ids, and the weights and times: each a column, or one value for all."""
        names = values.ids_of(ids)
        batch = UpdateInput(self._tally.window or _ANY_TIME, {"y_true": names}, w, t)
        if not names:
            return [], 1.0, 0
        rows, _ = batch.slice(0, len(names), self._tally._book)
        return names, 1.0 if rows.w is None else rows.w, rows.now if rows.t is None else rows.t

    def _note_side(self, side: int, rows: Rows, given: int, text: bool | None) -> None:
        self._without_id += given - len(rows)
        self._text, self._latest[side] = text, latest_of(self._latest[side], rows.time)

    def _check_open(self) -> None:
        if self._closed:
            raise InputError("This Join is closed. Open another on its state.")
        if self._state.inherited:
            raise InputError(
                "A forked process can only read its parent's Join. Make one of its own there."
            )

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock, self._state.writing(), gc_paused():
            self._check_open()
            yield

    def _count_arrivals(self, rows: Rows, arrivals: Arrivals) -> None:
        if arrivals.joined.any():
            self._count_pairs(arrivals.pairs(rows))
        if len(rows := rows.take(arrivals.firsts)):
            self._count(rows, None, ARRIVED)

    def _count_pairs(self, pairs: Pairs) -> None:
        self._count(pairs.predictions, pairs.labels.decoded(), LABELLED)

    def _count_expired(self, rows: Rows) -> None:
        if self._assumed is not None:
            self._count(rows, self._assumed[np.zeros(len(rows), np.int32)], ASSUMED)

    def _count(self, rows: Rows, labels: Coded | None, stage: str) -> None:
        said, *keys = prediction_columns(rows.values)
        by, scores = dict(zip(self._by, keys, strict=True)), rows.score
        w, t, zeros = rows.weight, rows.time.astype("M8[ns]"), np.zeros(len(rows), np.int32)
        if labels is None:
            self._tally.advance(t.max())
        else:
            second = values.for_tally(said) if scores is None else scores
            self._tally.update_many(*[by] * bool(by), values.for_tally(labels), second, w=w, t=t)
        classes = said if isinstance(self._inner, Confusion) else Coded(zeros, [""])
        events = Events(classes, classes, scores, w, t, by, any_score=scores)
        self._coverage.note(zeros, [stage], events)

    def _expire_by_the_slower(self) -> None:
        predictions, labels = self._latest
        if predictions is not None and labels is not None and self._grace < math.inf:
            self._expire(max(min(predictions, labels) - int(self._grace), -(2**63)))

    def _expire(self, watermark: int) -> None:
        with self._changing():
            self._pairing.expire(watermark, self._count_expired)

    def advance(self, t: Time | None = None) -> None:
        """Say that both sides are complete up to `t`, by default now, as when one has gone idle."""
        self._expire(time.time_ns() if t is None else times.nanos(t))

    # Reading.

    def tally(self) -> T:
        """A copy of the tally of the joined events."""
        with self._lock:
            return copy.copy(self._tally)

    def coverage(self) -> dict[str, Any]:
        """How many predictions have their label, as the `join` of the command's JSON has it."""
        with self._lock:
            stages, counts = self._coverage.tallies["coverage"], self._coverage.join
            assert counts is not None
            summary = coverage.summarise(stages, counts, bool(self._text))
            result = summary.to_dict()
            result["missing_id"] = self._without_id
        for row, period in zip(result["history"], summary.history, strict=True):
            row["start"] = period.start  # a datetime, where the JSON has text
        if not isinstance(self._inner, Confusion):
            for part in (result, *result["history"], *result["groups"]):
                part["classes"] = []
        return result

    def unlabelled(self) -> Scores:
        """The scores in view that have no label, for an `Estimator`. The tally must be a Scores."""
        if not isinstance(self._inner, Scores):
            raise InputError("Only a Join of Scores keeps scores. Give it one, or a Grouped one.")
        with self._lock:
            records, _ = estimate.unlabelled(read.whole(self._coverage.tallies["coverage_scores"]))
        state = states.State([0], states.unwindowed(records), {})
        return Scores(scale=self._inner.scale)._install(state)

    # Saving.

    def commit(self) -> None:
        """Save the tally and the pending rows as one unit. Until then, a crash undoes changes."""
        with self._lock:
            self._check_open()
            skipped = {"missing_id": self._without_id} if self._without_id else {}
            notes: dict[str, Any] = {
                "join": self._pairing.counts,
                "latest": self._latest,
                "skipped": skipped,
            }
            notes["text_labels"] = self._text
            tallies = {"tally": self._tally, **self._coverage.tallies}
            self._state.commit(bundle.pack(tallies, msgspec.to_builtins(notes)))

    def close(self) -> None:
        """Commit, and let go of the state. The tally and the coverage can still be read."""
        with self._lock:
            if not self._closed and not self._state.inherited:
                try:
                    if self._state.lasting and self._state.pending.whole:
                        self.commit()
                finally:
                    self._closed = True
                    self._state.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _with_ids(
    names: list[str | None], moments: Any, given: Texts, scores: Any = None, weights: Any = None
) -> Rows:
    ids = Texts.of([name.encode() if name else b"" for name in names])
    return Rows.of(ids, moments, given, scores, weights).take(np.diff(ids.offsets) > 0)
