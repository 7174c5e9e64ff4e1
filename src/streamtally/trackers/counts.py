"""The confusion counts and the scores, of the whole and of each group."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from streamtally._core import Label
from streamtally._errors import ClassLimitError, InputError, MergeError, UnorderedError, show
from streamtally.events import labels, values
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
from streamtally.tallies.coded import Coded
from streamtally.tallies.state import Key
from streamtally.trackers.sections import counts, warnings
from streamtally.trackers.sections.parts import Parts
from streamtally.trackers.span import SpanTracker
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker
from streamtally.trackers.units import UnitTracker

NAMES = ("confusion", "scores", "groups", "group_scores")
OF_TOP_K = ("top_k", "group_top_k")  # Their accuracy is the share of truths among the top k.
HIT_OR_MISS: list[Label] = ["miss", "hit"]
OF_SCORES = frozenset({"scores", "group_scores"})
# Under Last each group has a window of its own, so together they hold more classes than the whole.
ANY_CLASSES = 2**20


def name_of(tally: Tally) -> str:
    """Which of NAMES a tally goes by."""
    scored = isinstance(read.pattern(tally), Scores | ClassScores)
    return NAMES[2 * isinstance(tally, Grouped) + scored]


def predictions_for(spec: Spec, max_classes: int = 10_000) -> Tally:
    """The empty tally that counts truth against prediction."""
    if spec.multilabel:
        return MultiLabel(spec.window, max_classes)
    return Confusion(spec.window, spec.pos_label, max_classes)


def in_top_k(events: Events, k: int) -> Coded:
    assert events.class_scores is not None
    return Coded(events.class_scores.among_highest(events.y_true, k).view(np.int8), HIT_OR_MISS)


def narrowed(tallies: Mapping[str, Tally], passes: Callable[[Key], bool]) -> dict[str, Tally]:
    """Copies of the grouped tallies, each with only the groups that pass."""
    return {n: convert.only_groups(t, passes) for n, t in tallies.items() if isinstance(t, Grouped)}


def with_units(parts: Parts, peers: Peers) -> Parts:
    """The parts with their counts by bucket, if their events are not independent."""
    units = peers.get(UnitTracker)
    return parts.with_units(units.under(parts.window, parts.by)) if units else parts


class CountTracker(Tracker):
    """The tallies of predictions, of scores and of `top_k`, each of which covers every event.

    So those of scores are dropped once an event has no usable score, and a merge keeps only the
    tallies that both sides have. Labels are ints until the first text label, and then all strs.
    Those of class scores are made for the first events, which tell the classes.
    """

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        window, pos_label = spec.window, spec.pos_label
        scores = Scores(window, pos_label, spec.scale)
        self.tallies: dict[str, Tally] = {"confusion": predictions_for(spec)}
        self.tallies["scores"] = scores
        if spec.by:
            self.tallies["groups"] = Grouped(predictions_for(spec, ANY_CLASSES), spec.by)
            self.tallies["group_scores"] = Grouped(scores, spec.by)
        if spec.multilabel or spec.class_scores:
            self.tallies = {n: tally for n, tally in self.tallies.items() if n not in OF_SCORES}
        if spec.top_k:
            self.tallies |= self._with_groups(OF_TOP_K, Confusion(window))
        self.text = isinstance(pos_label, str)
        self.capped = False  # whether the groups' scores were dropped for the cap on cells

    def _with_groups(self, names: tuple[str, str], tally: Tally) -> dict[str, Tally]:
        """The empty tally and its twin by group, at the clock of the others."""
        both = [tally, *([Grouped(tally, self.spec.by)] if self.spec.by else [])]
        for each in both:
            read.set_clock(each, read.clock(self.first))
        return dict(zip(names, both, strict=False))

    def _class_scores(self, classes: Iterable[Label]) -> dict[str, Tally]:
        """The tallies to add for these classes: none, if it has them already."""
        given, known = list(classes), self.scored_classes
        if known is None:
            text = self.text or str in set(map(type, given))
            tally = ClassScores(
                map(str, given) if text else given, self.spec.window, self.spec.scale
            )
            return self._with_groups(("scores", "group_scores"), tally)
        if given != known:
            raise MergeError(
                f"Cannot add scores for the classes {show(given)} to those for {show(known)}. "
                "Count every part with the same `classes`."
            )
        return {}

    @property
    def scored_classes(self) -> list[Any] | None:
        """The classes that have a score each, once events have shown them."""
        if not isinstance(scores := self.tallies.get("scores"), ClassScores):
            return None
        return [values.label(label, keep_na=True) for label in scores.labels]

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
        """False for tallies of label sets, and for the library's of a score for each class."""
        return not isinstance(read.pattern(self.first), MultiLabel | ClassScores)

    def update(self, events: Events) -> None:
        table = events.class_scores
        scores = events.score if table is None else table.scores
        kept = {n: t for n, t in self.tallies.items() if scores is not None or n not in OF_SCORES}
        if not kept or not (self.takes_rows or self.spec.multilabel):
            raise InputError(
                f"These rows cannot be added to a saved {type(read.pattern(self.first)).__name__}. "
                "Report them apart."
            )
        if table is not None and self.spec.class_scores:
            kept |= self._class_scores(table.classes)
        text, y_true, y_pred = self._typed(events)
        if text and not self.text:  # Copies, so that nothing has changed if the rows are refused.
            kept = {name: convert.with_text_labels(tally) for name, tally in kept.items()}
        columns: dict[str, Any] = dict.fromkeys(OF_SCORES, (y_true, scores))
        if table is not None:  # Also a row of weight 0 must have a truth that is among them.
            classes = list(map(str, table.classes)) if text else table.classes
            truth = Coded(table.places_of(events.y_true), classes)
            columns = dict.fromkeys(OF_SCORES, (truth, scores))
        if self.spec.top_k:
            hits = Coded(np.ones(len(events), np.int8), HIT_OR_MISS)
            columns |= dict.fromkeys(OF_TOP_K, (hits, in_top_k(events, self.spec.top_k)))
        t = None if self.spec.window is None else events.time
        # The rows have been screened, which leaves only the limit on classes to refuse them.
        # The first tally has the lowest limit, so it refuses before any other has changed.
        for name, tally in kept.items():
            keys = (events.by,) if isinstance(tally, Grouped) else ()
            sides = columns.get(name, (y_true, y_pred))
            try:
                tally.update_many(*keys, *sides, w=events.weight, t=t)
            except ClassLimitError:
                raise ClassLimitError(
                    f"There are over {read.class_limit(tally):,} classes. Check that `true` and "
                    "`pred` name columns of labels, not of ids or scores."
                ) from None
        self.tallies, self.text = kept, text

    def _typed(self, events: Events) -> tuple[bool, Any, Any]:
        """Whether labels are strs from now on, and truth and prediction as a tally takes them."""
        sides, weight = (events.y_true, events.y_pred), events.weight
        if self.spec.multilabel:
            from streamtally.events import label_sets

            text = self.text or any(label_sets.has_text(labels.in_use(s, weight)) for s in sides)
            return text, label_sets.as_dicts(sides[0], text), label_sets.as_dicts(sides[1], text)
        text = self.text or any(labels.has_text(side, weight) for side in sides)
        text |= events.class_scores is not None and str in map(type, events.class_scores.classes)
        return text, labels.typed(sides[0], text), labels.typed(sides[1], text)

    def merge(self, other: Self) -> None:
        if self.spec.class_scores and (classes := other.scored_classes):
            self.tallies = self.tallies | self._class_scores(classes)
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
        if self.spec.class_scores and not other.scored_classes:  # It has no events.
            waiting = {name: t for name, t in self.tallies.items() if name in OF_SCORES}
            mine |= {
                n: convert.with_text_labels(t) if other.text else t for n, t in waiting.items()
            }
        self.tallies, self.text = mine, self.text or other.text
        self.capped |= other.capped

    def only_groups(self, passes: Callable[[Key], bool]) -> Self:
        """A copy with just these groups, whose sum then is its whole."""
        twin = copy.copy(self)
        twin.tallies = narrowed(self.tallies, passes)
        return twin

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self:
        return copy.deepcopy(cls.of(first)).with_counts_of(first, second)

    def with_counts_of(self, first: Peers, second: Peers) -> Self:
        """Adds those of `second` to these, which are those of `first`."""
        theirs = self.of(second)
        predicted = second if self.only_scores else first
        own_predictions = predicted.events and predicted.seen.threshold(predicted.spec) is None
        if self.only_scores != theirs.only_scores and own_predictions:
            raise MergeError("Cannot merge predictions with bare scores. Report them apart.")
        if not (first.seen + second.seen).binary:
            self.tallies = {n: tally for n, tally in self.tallies.items() if n not in OF_SCORES}
        self.merge(theirs)
        return self

    def save(self) -> Saved:
        return Saved(
            dict(self.tallies), {"text": self.text} | ({"capped": True} if self.capped else {})
        )

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self:
        own = cls(spec)
        own.tallies = {n: saved.tallies[n] for n in (*NAMES, *OF_TOP_K) if n in saved.tallies}
        own.text = saved.note("text", bool, False)
        own.capped = saved.note("capped", bool, False)
        return own

    def windowed(self) -> Iterable[Tally]:
        return self.tallies.values()

    def parts(self, peers: Peers) -> Parts:
        """The tallies to report. Where only scores were kept, predictions are made from them."""
        usable, threshold = peers.seen.has_scores, peers.seen.threshold(peers.spec)
        tallies = {n: t for n, t in self.tallies.items() if usable or n not in OF_SCORES}
        if self.only_scores and self.takes_rows:
            if threshold is None:
                raise InputError(NEEDS_THRESHOLD)
            classes = labels.classes_under_threshold(pos_label := peers.spec.pos_label)
            for scores in self.tallies.values():
                made = convert.at_threshold(scores, threshold, classes, pos_label is not None)
                tallies[name_of(made)] = made
        return with_units(Parts.named(tallies, threshold), peers)

    def predictions(self, peers: Peers) -> Tally:
        """The confusion counts, by group if there are groups."""
        parts = self.parts(peers)
        if (tally := parts.group_predictions or parts.predictions) is None or not self.takes_rows:
            kind = type(read.pattern(self.first)).__name__
            raise InputError(f"A saved {kind} cannot be tested. Leave out `alert`.")
        return tally

    def section(self, peers: Peers, report: Report) -> Section:
        if self.capped:
            report = report._replace(warnings=(*report.warnings, warnings.CAPPED))
        span, report = SpanTracker.of(peers), report._replace(top_k=peers.spec.top_k)
        return counts.fields(report, self.parts(peers), span.first if span.whole else None)
