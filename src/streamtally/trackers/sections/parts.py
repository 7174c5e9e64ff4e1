"""The sets of events that a report describes: the whole, each group and each period."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self

from streamtally._core import Label
from streamtally.report.lazy import cached
from streamtally.tallies import ClassScores, Confusion, Grouped, MultiLabel, Scores, Tally, read
from streamtally.tallies.labels import implies_one
from streamtally.tallies.state import Key
from streamtally.trackers.sections.buckets import Buckets
from streamtally.windows import Window


class Units(NamedTuple):
    """The counts by bucket of events that are not independent, as far as they are known."""

    whole: Confusion | None = None
    groups: Grouped[Confusion] | None = None


class Part(NamedTuple):
    """The tallies of one set of events. At least one is there."""

    predictions: Confusion | MultiLabel | None
    scores: Scores | ClassScores | None = None
    by_bucket: Callable[[], Confusion | None] | None = None  # None if events are independent
    top_k: Confusion | None = None  # Its accuracy is the top-k accuracy.

    def buckets(self) -> Buckets | None:
        if self.by_bucket is None or not isinstance(self.predictions, Confusion):
            return None
        return Buckets(self.predictions, self.by_bucket())

    @property
    def total(self) -> float:
        tally = self.predictions or self.scores
        return 0.0 if tally is None else float(tally.total)

    @property
    def labels(self) -> list[Label]:
        if self.predictions is not None:
            return self.predictions.labels
        return self.scores.labels if isinstance(self.scores, ClassScores) else []


@dataclass(frozen=True)
class Parts:
    """The tallies of one stream, of which at least one is there, read part by part.

    With only groups, the whole is their sum. With only `Scores`, the predictions are those at
    `threshold`, if there is one.
    """

    predictions: Confusion | MultiLabel | None = None
    scores: Scores | ClassScores | None = None
    group_predictions: Grouped[Any] | None = None
    group_scores: Grouped[Any] | None = None
    threshold: float | None = None
    units: Units | None = None
    top_k: Any = None
    group_top_k: Any = None

    @classmethod
    def of(cls, *tallies: Tally, threshold: float | None = None) -> Self:
        """Puts each tally in the place for its type."""
        places: dict[str, Any] = {}
        for tally in tallies:
            scored = isinstance(read.pattern(tally), Scores | ClassScores)
            name = "scores" if scored else "predictions"
            places[f"group_{name}" if isinstance(tally, Grouped) else name] = tally
        return cls(**places, threshold=threshold)

    @classmethod
    def named(cls, tallies: Mapping[str, Tally], threshold: float | None = None) -> Self:
        """Of tallies under CountTracker's names."""
        ranks: dict[str, Any] = {name: tallies.get(name) for name in ("top_k", "group_top_k")}
        rest = (tally for name, tally in tallies.items() if name not in ranks)
        return replace(cls.of(*rest, threshold=threshold), **ranks)

    def with_units(self, units: Units | None) -> Self:
        return replace(self, units=units)

    @property
    def tallies(self) -> list[Tally]:
        every = (self.predictions, self.scores, self.group_predictions, self.group_scores)
        return [tally for tally in every if tally is not None]

    @property
    def window(self) -> Window | None:
        return self.tallies[0].window

    @property
    def by(self) -> tuple[str, ...]:
        return read.group_columns(self.tallies[-1])

    @property
    def ungrouped(self) -> float | None:
        """The weight in view whose group came after the limit on groups; None with no groups."""
        grouped = self.group_predictions or self.group_scores
        return None if grouped is None else grouped.overflow.total

    @cached
    def whole(self) -> Part:
        return self._part(*self._of_the_whole, lambda: self._whole_buckets, self._ranks)

    @cached
    def keys(self) -> list[Key]:
        """The keys of the groups in view."""
        grouped = self.group_predictions or self.group_scores
        return [] if grouped is None else grouped.keys()

    def group(self, key: Key, *, scores: bool = True) -> Part:
        """A copy of one group. Scores are slow to copy: `scores=False` does without if it can."""
        predictions = None if self.group_predictions is None else self.group_predictions[key]
        buckets = partial(self._group_buckets, key)
        ranks = self.group_top_k[key] if key in self._ranked else None
        if self.group_scores is None or not (scores or predictions is None):
            return self._part(predictions, None, buckets, ranks)
        own_scores = self.group_scores[key] if key in self._scored else None
        return self._part(predictions, own_scores, buckets, ranks)

    @cached
    def periods(self) -> dict[datetime, Part]:
        """By start, oldest first."""
        predictions, scores = (dict(t.history()) if t else {} for t in self._of_the_whole)
        ranks = dict(self._ranks.history()) if self._ranks else {}
        return {
            start: self._part(
                predictions.get(start),
                scores.get(start),
                partial(self._period_buckets, start),
                ranks.get(start),
            )
            for start in predictions or scores
        }

    @cached
    def pos_label(self) -> Label | None:
        """The one positive label of the whole report, so that its parts can be compared."""
        confusion = self.whole.predictions
        if not isinstance(confusion, Confusion):
            return None
        if confusion.pos_label is not None:
            return confusion.pos_label
        labels = set(confusion.labels)
        known = chain.from_iterable(map(read.known_labels, self.tallies))
        # A group or a period may hold labels that have left the whole's window.
        if not labels or (implies_one(labels) and not implies_one(known)):
            labels.update(*(part.labels for part in self._groups_and_periods()))
        return implied_label(labels)

    def _groups_and_periods(self) -> Iterator[Part]:
        yield from (self.group(key, scores=False) for key in self.keys)
        yield from self.periods.values()

    @cached
    def _scored(self) -> set[Key]:
        return set(self.group_scores or ())

    @cached
    def _ranked(self) -> set[Key]:
        return set(self.group_top_k or ())

    @property
    def _ranks(self) -> Any:
        return self.group_top_k if self.predictions is None else self.top_k

    @property
    def _of_the_whole(self) -> tuple[Any, Any]:
        if self.predictions is None and self.scores is None:
            return self.group_predictions, self.group_scores
        return self.predictions, self.scores

    @property
    def _bucketed(self) -> Any:
        return self.units and (self.units.whole or self.units.groups)

    @cached
    def _whole_buckets(self) -> Any:
        return self._bucketed and read.whole(self._bucketed)

    def _group_buckets(self, key: Key) -> Confusion | None:
        try:
            return self.units.groups[key] if self.units and self.units.groups else None
        except KeyError:
            return None

    @cached
    def _bucketed_periods(self) -> dict[datetime, Tally]:
        return dict(self._bucketed.history()) if self._bucketed else {}

    def _period_buckets(self, start: datetime) -> Any:
        return (tally := self._bucketed_periods.get(start)) and read.whole(tally)

    def _part(
        self, predictions: Any, scores: Any, by_bucket: Callable[[], Any], ranks: Any
    ) -> Part:
        predictions, scores = (tally and read.whole(tally) for tally in (predictions, scores))
        if predictions is None and isinstance(scores, Scores) and self.threshold is not None:
            predictions = scores.at(self.threshold)
        buckets = None if self.units is None else by_bucket
        return Part(predictions, scores, buckets, ranks and read.whole(ranks))


def implied_label(labels: set[Label]) -> Label | None:
    """The positive label where none was named: 1, or None for a macro average."""
    return 1 if labels and implies_one(labels) else None
