"""How many predictions have got their label, by class, group and period."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from streamtally._errors import FormatError, InputError, MergeError
from streamtally.events import labels
from streamtally.events.join_counts import JoinCounts
from streamtally.events.prepare import Events
from streamtally.report import Caution, Report
from streamtally.spec import Spec
from streamtally.tallies import Confusion, Grouped, Scores, Tally, read
from streamtally.tallies.coded import Coded
from streamtally.trackers.counts import ANY_CLASSES, CountTracker
from streamtally.trackers.sections import warnings
from streamtally.trackers.stages import (
    ARRIVED,
    ASSUMED,
    CLASS_MARK,
    FLAGGED_MARK,
    IGNORED,
    LABELLED,
)
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker
from streamtally.trackers.units import UnitTracker

_ANY_SET = "(any)"
_Count: Any = Annotated[int, msgspec.Meta(ge=0)]


class CoverageTracker(Tracker):
    """Counts predictions at each stage that they reach, under the window of their metrics.

    Nothing is ever taken out, so these merge like any tallies. What still has no label is worked
    out when it is read. `join` is None where labels come in the same rows as their predictions.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.join = None if spec.truth_from is None else JoinCounts(spec.wait_nanos)
        self.arrived = 0
        self.sampled = False  # whether labelled events stand for the others too
        plain = {
            "coverage": Confusion(spec.window, max_classes=ANY_CLASSES),
            "coverage_scores": Scores(spec.window, ARRIVED, spec.scale),
        }
        self.tallies: dict[str, Any] = {
            name: Grouped(tally, spec.by) if spec.by else tally for name, tally in plain.items()
        }

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return spec.truth_from is not None or spec.reference is not None

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        own = super().resumed(peers)
        if own is None and cls.wanted(peers.spec):
            raise InputError(
                "The saved counts hold nothing to estimate from. "
                "Count the log again with `reference`."
            )
        return own

    @property
    def estimating(self) -> bool:
        return self.spec.reference is not None or self.join is None

    def expect(self, predictions: Events) -> None:
        self.note(np.zeros(len(predictions), np.int32), [ARRIVED], predictions)
        self.arrived += len(predictions)

    def update(self, events: Events) -> None:
        self.sampled |= events.sample_prob is not None
        if events.assumed is not None:
            self.note(events.assumed.astype(np.int32), [LABELLED, ASSUMED], events)

    def ignore(self, predictions: Events) -> None:
        """Counts predictions whose label is ignored. For the estimate, they stay unlabelled."""
        stage = np.zeros(len(predictions), np.int32)
        self.note(stage, [IGNORED], replace(predictions, any_score=None))

    def note(self, codes: Any, stages: list[str], events: Events) -> None:
        """Counts each prediction as having reached the stage that its code picks."""
        keys, names = [events.by] if self.spec.by else [], list(map(str, events.y_pred.values))
        if self.spec.multilabel:  # A class for each set would be too many.
            names = [_ANY_SET] * len(names)
        weight = events.weight if events.sample_prob is None else events.row_weight
        rows = {"w": weight, "t": None if self.spec.window is None else events.time}
        classes = Coded(events.y_pred.codes, [(CLASS_MARK + name)[:4096] for name in names])
        self.tallies["coverage"].update_many(*keys, Coded(codes, stages), classes, **rows)
        if events.any_score is not None:
            positive = str(labels.positive(self.spec.pos_label))
            flagged = np.array([name == positive for name in names])[events.y_pred.codes]
            marks = [stage + mark for stage in stages for mark in ("", FLAGGED_MARK)]
            marked = Coded(2 * codes + flagged, marks)
            self.tallies["coverage_scores"].update_many(*keys, marked, events.any_score, **rows)

    def merge(self, other: Self) -> None:
        if (self.join is None) != (other.join is None):
            raise MergeError("Cannot merge a join with counts of a plain log. Report them apart.")
        self.join = self.join and other.join and self.join + other.join
        self.arrived += other.arrived
        self.sampled |= other.sampled
        for name, tally in self.tallies.items():
            tally.merge(other.tallies[name])

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self | None:
        both = super().merged(first, second)
        if both is None and (first.get(cls) or second.get(cls)):
            raise MergeError(
                "Cannot merge: only one side was counted with `truth_from` or `reference`. "
                "Count every part with the same options."
            )
        return both

    def save(self) -> Saved:
        notes = {"join": copy.copy(self.join), "arrived": self.arrived}
        return Saved(dict(self.tallies), notes | ({"sampled": True} if self.sampled else {}))

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        coverage = cls(spec)
        if saved.tallies.keys().isdisjoint(coverage.tallies):
            return None
        joined: Any = JoinCounts | None
        coverage.join = saved.note("join", joined, None)
        coverage.arrived = saved.note("arrived", _Count, 0)
        coverage.sampled = saved.note("sampled", bool, False)
        try:
            for name, tally in coverage.tallies.items():
                tally.merge(saved.tallies[name])
        except (KeyError, MergeError):
            raise FormatError(
                "Its coverage does not belong to its counts. Save it again."
            ) from None
        return coverage

    def windowed(self) -> Iterable[Tally]:
        return self.tallies.values()

    def left_out(self) -> list[Caution]:
        if self.join is None:
            return []
        # A saved join does not keep `unlabelled_as`, but it does keep the stage.
        assuming = ASSUMED in read.known_labels(self.tallies["coverage"])
        return list(warnings.about_join_rows(self.join, assuming))

    def section(self, peers: Peers, report: Report) -> Section:
        from streamtally.trackers.sections import coverage, estimate

        counts, (stages, scores) = CountTracker.of(peers), self.tallies.values()
        fields: Section = {}
        if (reference := peers.spec.reference) is not None:
            labelled = None if self.join is None else counts.parts(peers)
            method = estimate.Method(
                reference.estimator, self.sampled, peers.get(UnitTracker) is None
            )
            fields |= estimate.fields(report, method, stages, scores, labelled)
        if self.join is not None:
            report = report._replace(**fields)
            fields |= coverage.fields(report, stages, self.join, counts.text, self.sampled)
        return fields
