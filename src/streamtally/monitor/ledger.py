"""All that a run has counted."""

from __future__ import annotations

import copy
import time
from dataclasses import replace
from typing import Any, Self

import msgspec

from streamtally._errors import MergeError
from streamtally.monitor import coverage, increments, labels
from streamtally.monitor.coverage import Coverage
from streamtally.monitor.detector import Detector
from streamtally.monitor.intake import OF_SCORES, Intake, as_text, first_few, which_positive
from streamtally.monitor.notes import Notes, check_weights, interpret
from streamtally.monitor.trend import Trend
from streamtally.sources.batch import Skips
from streamtally.sources.ids import IdCheck
from streamtally.tallies import bundle
from streamtally.tallies.state import Key
from streamtally.windows import Last, Tumbling
from streamtally.windows.times import SECOND


class Ledger(Intake):
    """Tallies of one set of events, by name, which merge and save as one.

    A `merge` that raises has changed nothing.
    """

    _dormant: frozenset[Key] | None = None  # settled once `advance` has moved a copy to now

    def merge(self, other: Ledger) -> Self:
        """Adds `other`, which is unchanged. The result has the tallies that both have."""
        mine, theirs = self.settings, other.settings
        if not self.events and self.counting.threshold is None:
            mine = replace(mine, threshold=theirs.threshold)
        if not other.events and other.counting.threshold is None:
            theirs = replace(theirs, threshold=mine.threshold)
        if difference := mine.difference(theirs):
            raise MergeError(
                "Cannot merge: {} {} against {}. Count every part with the same options.".format(
                    *difference
                )
            )
        names = [name for name in self.tallies if name in other.tallies]
        seen = first_few(self._first_labels | other._first_labels)
        if not labels.implies_one(seen):
            if mine.threshold is not None:
                raise MergeError(which_positive(seen))
            names = [name for name in names if name not in OF_SCORES]
        if not names or (self.only_scores != other.only_scores and mine.threshold is None):
            raise MergeError("Cannot merge predictions with bare scores. Report them apart.")

        left, right = ({name: side.tallies[name] for name in names} for side in (self, other))
        if self._text != other._text:
            left, right = as_text(left), as_text(right)
        alerts = increments.merged_alerts(
            self.alerts, self.events, other.alerts, other.events, other.predictions
        )
        covered = _merged_coverage(self, other)
        try:
            self.tallies = {name: left[name] + right[name] for name in names}
        except MergeError as error:
            if not isinstance(mine.window, Last) or "snapshot" not in str(error):
                raise
            raise MergeError(
                "Cannot merge: without times, nothing tells which rows are the last. Count every "
                "part with --time, or give the logs to one report, in order."
            ) from None
        if self.counting.threshold is None:
            self.counting = replace(self.counting, threshold=other.counting.threshold)
        self.alerts, self.coverage = alerts, covered
        if other.events:  # Its events came in no known order, so the stretches start afresh.
            self.trend = self.trend and Trend(self.events + other.events)
        self.events += other.events
        self.skips.merge(other.skips)
        self.had_scores |= other.had_scores
        self.lookalikes = first_few(self.lookalikes | other.lookalikes)
        self._text |= other._text
        self._default_threshold |= other._default_threshold
        self._first_labels = seen
        return self

    def advance(self, t: Any = None) -> None:
        """Moves the clock of a time window forward to `t`, by default now."""
        t = time.time() if t is None else t
        self._dormant = self.dormant()  # A stream that has stopped has retired no group.
        self._first.advance(t)
        self.advance_with(self)

    def dormant(self) -> frozenset[Key]:
        """The groups with an open firing that have fallen silent while the stream went on."""
        if self._dormant is not None:
            return self._dormant
        firing = {f.key for detector in self.alerts for f in detector.firing if f.key is not None}
        groups: Any = self.tallies.get("groups")
        if not firing or groups is None or not self.counting.timed or groups.overflow.total:
            return frozenset()
        heard = set(groups.keys())
        if isinstance(window := self.counting.window, Tumbling):  # Its period may just have begun.
            since = groups._store.clock / SECOND - 2 * window.size
            heard.update(*(p.keys() for start, p in groups.history() if start.timestamp() > since))
        return frozenset(firing - heard if heard else ())

    def advance_with(self, other: Ledger) -> None:
        """Moves the clock of a time window forward to that of `other`."""
        self._set_clock(other._first._store.clock)

    def choose_threshold(self, threshold: float) -> None:
        """For a ledger that has counted no prediction, or has counted them at this threshold."""
        self.counting = replace(self.counting, threshold=threshold)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin.tallies = {name: copy.copy(tally) for name, tally in self.tallies.items()}
        twin.skips, twin._ids = Skips().merge(self.skips), IdCheck()
        twin.alerts = [detector.copy() for detector in self.alerts]
        twin.trend, twin._all_time = copy.copy(self.trend), copy.copy(self._all_time)
        twin.coverage = copy.copy(self.coverage)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return Ledger.from_bytes, (self.to_bytes(),)

    def to_bytes(self) -> bytes:
        """The saved form, from which `from_bytes` goes on exactly as this ledger would."""
        notes = Notes(
            events=self.events,
            skipped=self.skips.counts,
            examples=self.skips.examples,
            unread=self.skips.unread,
            threshold=self.counting.threshold,
            default_threshold=self._default_threshold,
            scale=self.counting.scale,
            text=self._text,
            had_scores=self.had_scores,
            first_labels=sorted(self._first_labels, key=repr),
            lookalikes=sorted(self.lookalikes, key=repr),
            alerts=[detector.save() for detector in self.alerts],
        )
        extra = {} if self._all_time is None else {"all_time": self._all_time}
        if self.coverage is not None:
            notes.join, notes.arrived = self.coverage.join, self.coverage.arrived
            extra |= self.coverage.tallies
        return bundle.pack(self.tallies | extra, msgspec.to_builtins(notes, builtin_types=[bytes]))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """A saved ledger, or a ledger round one saved Confusion, Scores or Grouped."""
        tallies, raw = bundle.unpack(data)
        check_weights(tallies.values())
        all_time = tallies.pop("all_time", None)
        covering = {name: tallies.pop(name) for name in coverage.NAMES if name in tallies}
        counting, tallies, notes = interpret(tallies, raw)
        ledger = cls(counting)
        ledger._all_time = all_time
        if covering:
            ledger.cover(notes.join).restore(covering, notes.arrived)
        ledger.alerts = list(map(Detector.restore, notes.alerts))
        ledger.tallies = tallies
        ledger.events = notes.events
        ledger.skips = Skips(dict(notes.skipped), dict(notes.examples), dict(notes.unread))
        ledger.had_scores = notes.had_scores
        ledger._text = notes.text
        ledger._default_threshold = notes.default_threshold
        ledger._first_labels = set(notes.first_labels)
        ledger.lookalikes = set(notes.lookalikes)
        return ledger


def _merged_coverage(one: Ledger, other: Ledger) -> Coverage | None:
    if one.coverage is not None and other.coverage is not None:
        return one.coverage + other.coverage
    if any(side.coverage is None and side.events for side in (one, other)) and (
        one.coverage or other.coverage
    ):
        raise MergeError(
            "Cannot merge: only one side was counted with --truth-from or --reference. "
            "Count every part with the same options."
        )
    return one.coverage or copy.copy(other.coverage)
