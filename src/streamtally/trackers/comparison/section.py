"""The report's `comparison`, and the warnings about it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from streamtally._errors import show
from streamtally.metrics import paired
from streamtally.report import Caution, Deferred, Report
from streamtally.report.lazy import cached
from streamtally.tallies import read
from streamtally.trackers.comparison.cells import (
    BUCKET,
    CHALLENGER,
    CHAMPION,
    NO_BUCKET,
    TRUTH,
    Cells,
    Contest,
)
from streamtally.trackers.comparison.waiting import Waiting
from streamtally.trackers.counts import CountTracker
from streamtally.trackers.tracker import Peers

if TYPE_CHECKING:
    from streamtally.report.comparison import Comparison


@dataclass(frozen=True)
class Found:
    contest: Contest
    in_view: Deferred[Cells]  # of every contest
    waiting: Waiting
    report: Report
    peers: Peers

    @cached
    def _cells(self) -> Cells:
        return self.in_view.get().of(self.contest)

    @cached
    def _events(self) -> int:
        return self._cells.events

    @cached
    def _shown(self) -> int:
        return read.events_in_view(CountTracker.of(self.peers).first)

    @cached
    def _stray(self) -> str | None:
        """A prediction of the challenger, if most of them are no label that anyone else uses."""
        codes, events = self._cells.codes, self._cells.sums[:, 0]
        stray = ~np.isin(codes[:, CHALLENGER], codes[:, TRUTH:CHALLENGER])
        if events[stray].sum() <= max(self._events / 2, paired.LEAST_DISAGREEMENTS - 1):
            return None
        return max(self._cells.labels[int(code)] for code in np.unique(codes[stray, CHALLENGER]))

    def comparison(self) -> Comparison | None:
        from streamtally.report.comparison import Comparison, PairedFigure

        if self._stray is not None:
            return None
        cells, label, metric = self._cells, self.report.pos_label, self.peers.spec.metric or "f1"
        positive = None if label is None else [*cells.labels, str(label)].index(str(label))
        weighty = cells.take(cells.sums[:, 1] > 0)
        codes, sums = weighty.codes, weighty.sums
        truth, one, other = codes[:, TRUTH:].T.astype(np.int64)
        buckets = codes[:, BUCKET].astype(np.int64)
        triples = paired.Triples(truth, one, other, sums[:, 1], sums[:, 2])
        if (buckets != NO_BUCKET).any():
            triples = triples._replace(bucket=buckets)
        compared = {name: paired.compare(triples, name, positive) for name in paired.METRICS}
        names, figures = ("champion", "challenger", "diff", "low", "high"), {}
        for name, (first, second, found) in compared.items():
            numbers = (None if math.isnan(x) else x for x in (first, second, *found))
            figures[name] = PairedFigure(**dict(zip(names, numbers, strict=True)))
        differ = cells.codes[:, CHAMPION] != cells.codes[:, CHALLENGER]
        return Comparison(
            events=self._events,
            disagreements=int(cells.sums[differ, 0].sum()),
            metric=metric,
            verdict=paired.verdict(compared[metric][2]),
            name=self.contest.challenger,
            in_view=self._shown,
            **figures,
        )

    def cautions(self) -> Iterator[Caution]:
        name = show(self.contest.challenger)
        if self._stray is not None:
            yield Caution(
                f"The challenger {name} mostly predicts values such as {show(self._stray)}, which "
                "are not among the labels, so there is no comparison. Spell them as the truth is "
                "spelled or, if they are scores, pass `threshold`.",
                "challenger_labels",
            )
        if others := {source.contest for source in self.in_view.get().sources} - {self.contest}:
            yield Caution(
                "The comparison leaves out the events that were counted with another challenger: "
                f"{', '.join(sorted(map(_in_words, others)))}.",
                "challenger_changed",
            )
        elif self.contest.champion is None and self._events < self._shown:
            yield Caution(
                f"The comparison covers {self._events:,} of {self._shown:,} events. The others "
                f"were counted without a usable value in {name}.",
                "challenger_covers",
            )
        if self.contest.champion is not None:
            yield from self._about_pairs(show(self.contest.champion), name)

    def _about_pairs(self, champion: str, challenger: str) -> Iterator[Caution]:
        if self.peers.events and not self._events:
            yield Caution(
                f"No id in view has a row of both {champion} and {challenger} with one truth, so "
                "nothing is compared. Check `champion`, `challenger` and `id`.",
                "challenger_no_pairs",
                tentative=True,
            )
        if self.waiting.dropped:
            yield Caution(
                f"{self.waiting.dropped:,} rows of {champion} or {challenger} waited too long for "
                "the other model's, and are in no pair. Keep the rows of one id close together.",
                "challenger_dropped",
            )


def _in_words(contest: Contest) -> str:
    text = show(contest.challenger)
    text += "" if contest.threshold is None else f" at the threshold {contest.threshold}"
    return text + ("" if contest.champion is None else f" against {show(contest.champion)}")
