"""The confusion counts and the scores, of the whole and of each group."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from typing import Self

from streamtally._errors import ClassLimitError, InputError, MergeError, UnorderedError
from streamtally.events import labels
from streamtally.events.prepare import NEEDS_THRESHOLD, Events
from streamtally.report import Report
from streamtally.spec import Spec
from streamtally.tallies import (
    ClassScores,
    Confusion,
    Grouped,
    MultiLabel,
    Scores,
    Tally,
    convert,
    read,
)
from streamtally.tallies.state import Key
from streamtally.trackers.sections import counts, warnings
from streamtally.trackers.sections.parts import Parts
from streamtally.trackers.span import SpanTracker
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker
from streamtally.trackers.units import UnitTracker

NAMES = ("confusion", "scores", "groups", "group_scores")
OF_SCORES = frozenset({"scores", "group_scores"})
# Under Last each group has a window of its own, so together they hold more classes than the whole.
ANY_CLASSES = 2**20


def name_of(tally: Tally) -> str:
    """Which of NAMES a tally goes by."""
    scored = isinstance(read.pattern(tally), Scores | ClassScores)
    return NAMES[2 * isinstance(tally, Grouped) + scored]


def with_units(parts: Parts, peers: Peers) -> Parts:
    """The parts with their counts by bucket, if their events are not independent."""
    units = peers.get(UnitTracker)
    return parts.with_units(units.under(parts.window, parts.by)) if units else parts


class CountTracker(Tracker):
    """Up to four tallies, each of which covers every event.

    So those of scores are dropped once an event has no usable score, and a merge keeps only the
    tallies that both sides have. Labels are ints until the first text label, and then all strs.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        window, pos_label = spec.window, spec.pos_label
        scores = Scores(window, pos_label, spec.scale)
        self.tallies: dict[str, Tally] = {"confusion": Confusion(window, pos_label)}
        self.tallies["scores"] = scores
        if spec.by:
            self.tallies["groups"] = Grouped(Confusion(window, pos_label, ANY_CLASSES), spec.by)
            self.tallies["group_scores"] = Grouped(scores, spec.by)
        self.text = isinstance(pos_label, str)
        self.capped = False  # whether the groups' scores were dropped for the cap on cells

    @classmethod
    def of(cls, peers: Peers) -> Self:
        """Every shard has one."""
        own = peers.get(cls)
        assert own is not None
        return own

    @property
    def first(self) -> Tally:
        return next(iter(self.tallies.values()))

    @property
    def only_scores(self) -> bool:
        """Whether no prediction has been counted, so that any threshold can still be chosen."""
        return OF_SCORES.issuperset(self.tallies)

    @property
    def takes_rows(self) -> bool:
        """False for the library's tallies of label sets, or of a score for each class."""
        return not isinstance(read.pattern(self.first), MultiLabel | ClassScores)

    def update(self, events: Events) -> None:
        scored = events.score is not None
        kept = {name: t for name, t in self.tallies.items() if scored or name not in OF_SCORES}
        if not kept or not self.takes_rows:
            raise InputError(
                f"These rows cannot be added to a saved {type(read.pattern(self.first)).__name__}. "
                "Report them apart."
            )
        sides = events.y_true, events.y_pred
        text = self.text or any(labels.has_text(side, events.weight) for side in sides)
        if text and not self.text:  # Copies, so that nothing has changed if the rows are refused.
            kept = {name: convert.with_text_labels(tally) for name, tally in kept.items()}
        y_true, y_pred = (labels.typed(side, text) for side in sides)
        t = None if self.spec.window is None else events.time
        # The rows have been screened, which leaves only the limit on classes to refuse them.
        # The first tally has the lowest limit, so it refuses before any other has changed.
        for name, tally in kept.items():
            keys = (events.by,) if isinstance(tally, Grouped) else ()
            said = events.score if name in OF_SCORES else y_pred
            try:
                tally.update_many(*keys, y_true, said, w=events.weight, t=t)
            except ClassLimitError:
                raise ClassLimitError(
                    f"There are over {read.class_limit(tally):,} classes. Check that `true` and "
                    "`pred` name columns of labels, not of ids or scores."
                ) from None
        self.tallies, self.text = kept, text

    def merge(self, other: Self) -> None:
        mine = {name: tally for name, tally in self.tallies.items() if name in other.tallies}
        if not mine:
            raise MergeError("Cannot merge predictions with bare scores. Report them apart.")
        for name, theirs in other.tallies.items():
            if name in mine and self.text != other.text:
                mine[name], theirs = map(convert.with_text_labels, (mine[name], theirs))
            try:
                if name in mine:
                    mine[name].merge(theirs)
            except UnorderedError:
                raise UnorderedError(
                    "Cannot merge: without times, nothing tells which rows are the last. Count "
                    "every part with `time`, or give the logs to one report, in order."
                ) from None
        self.tallies, self.text = mine, self.text or other.text
        self.capped |= other.capped

    def only_groups(self, passes: Callable[[Key], bool]) -> Self:
        """A copy with just these groups, whose sum then is its whole."""
        twin = copy.copy(self)
        grouped = {name: t for name, t in self.tallies.items() if isinstance(t, Grouped)}
        twin.tallies = {name: convert.only_groups(t, passes) for name, t in grouped.items()}
        return twin

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self:
        both, theirs = copy.deepcopy(cls.of(first)), cls.of(second)
        predicted = second if both.only_scores else first
        own_predictions = predicted.events and predicted.seen.threshold(predicted.spec) is None
        if both.only_scores != theirs.only_scores and own_predictions:
            raise MergeError("Cannot merge predictions with bare scores. Report them apart.")
        if not (first.seen + second.seen).binary:
            both.tallies = {n: tally for n, tally in both.tallies.items() if n not in OF_SCORES}
        both.merge(theirs)
        return both

    def save(self) -> Saved:
        return Saved(
            dict(self.tallies), {"text": self.text} | ({"capped": True} if self.capped else {})
        )

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self:
        own = cls(spec)
        own.tallies = {name: saved.tallies[name] for name in NAMES if name in saved.tallies}
        own.text = saved.note("text", bool, False)
        own.capped = saved.note("capped", bool, False)
        return own

    def windowed(self) -> Iterable[Tally]:
        return self.tallies.values()

    def parts(self, peers: Peers) -> Parts:
        """The tallies to report. Where only scores were kept, predictions are made from them."""
        usable, threshold = peers.seen.has_scores, peers.seen.threshold(peers.spec)
        tallies = [tally for name, tally in self.tallies.items() if usable or name not in OF_SCORES]
        if self.only_scores and self.takes_rows:
            if threshold is None:
                raise InputError(NEEDS_THRESHOLD)
            classes = labels.classes_under_threshold(pos_label := peers.spec.pos_label)
            for scores in self.tallies.values():
                tallies.append(
                    convert.at_threshold(scores, threshold, classes, pos_label is not None)
                )
        return with_units(Parts.of(*tallies, threshold=threshold), peers)

    def predictions(self, peers: Peers) -> Tally:
        """The confusion counts, by group if there are groups."""
        parts = self.parts(peers)
        if (tally := parts.group_predictions or parts.predictions) is None or not self.takes_rows:
            kind = type(read.pattern(self.first)).__name__
            raise InputError(f"A saved {kind} cannot be tested. Leave out `alert`.")
        return tally

    def section(self, peers: Peers, report: Report) -> Section:
        if self.capped:
            report = report.replace(warnings=(*report.warnings, warnings.CAPPED))
        span = SpanTracker.of(peers)
        return counts.fields(report, self.parts(peers), span.first if span.whole else None)
