"""What the errors cost, and the threshold at which they would cost least."""

from __future__ import annotations

import copy
import math
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from streamtally._core import Label
from streamtally._errors import FormatError, show
from streamtally.events.limits import CAP_EVERY, MAX_CELLS
from streamtally.events.prepare import Events
from streamtally.report import Caution, Deferred, Report
from streamtally.spec import Spec
from streamtally.tallies import Confusion, Grouped, Scores, Tally, read
from streamtally.tallies.state import Key
from streamtally.trackers.cost_hours import CostHours, priced
from streamtally.trackers.counts import NAMES, OF_SCORES, CountTracker, name_of, narrowed
from streamtally.trackers.sections import warnings
from streamtally.trackers.sections.parts import Part, Parts
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker


class CostTracker(Tracker):
    """A cost that is a number needs no counts of its own, so any report may name another.

    For a column, each event is counted again as 0 or 1, with its weight times what it would cost
    if it were predicted wrongly. Each of those tallies covers every event, or is dropped.
    """

    def __init__(self, spec: Spec, begun: bool = False) -> None:
        super().__init__(spec)
        self.columns, self._unchecked = spec.cost_columns, 0
        kept: list[Tally] = []
        if self.columns and not begun:
            kept = [Confusion(spec.window), Scores(spec.window, scale=spec.scale)]
            kept += [Grouped(tally, spec.by) for tally in kept] if spec.by else []
        self.tallies = {name_of(tally): tally for tally in kept}

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return spec.cost_fp is not None or spec.cost_fn is not None

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        if peers.events and (own := peers.get(cls)):
            own.spec = peers.spec
            return own
        return cls(peers.spec, begun=peers.events > 0) if cls.wanted(peers.spec) else None

    def only_groups(self, passes: Callable[[Key], bool]) -> Self:
        """A copy with just these groups, whose sum then is its whole."""
        twin = copy.copy(self)
        twin.tallies = narrowed(self.tallies, passes)
        return twin

    def update(self, events: Events) -> None:
        if self.columns != self.spec.cost_columns:
            self.tallies = {}
        if events.score is None:
            self.tallies = {n: tally for n, tally in self.tallies.items() if n not in OF_SCORES}
        if not self.tallies:
            return
        truth, flagged, w = priced(events, self.spec)
        t = None if self.spec.window is None else events.time
        for name, tally in self.tallies.items():
            keys = (events.by,) if isinstance(tally, Grouped) else ()
            said = events.score if name in OF_SCORES else flagged.view(np.int8)
            tally.update_many(*keys, truth.view(np.int8), said, w=w, t=t)
        self._unchecked += len(events)
        if self._unchecked >= CAP_EVERY and (scores := self.tallies.get("group_scores")):
            self._unchecked = 0
            if read.cell_count(scores) > MAX_CELLS:
                del self.tallies["group_scores"]

    def merge(self, other: Self) -> None:
        shared = other.tallies if self.columns == other.columns else {}
        self.tallies = {name: tally for name, tally in self.tallies.items() if name in shared}
        for name, tally in self.tallies.items():
            tally.merge(shared[name])

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self | None:
        if first.events and second.events:
            both = super().merged(first, second)
        else:
            both = copy.deepcopy((second if second.events else first).get(cls))
        if both is None:
            return cls(first.spec, begun=True) if cls.wanted(first.spec) else None
        both.spec = first.spec
        return both

    def save(self) -> Saved:
        tallies = {f"cost_{name}": tally for name, tally in self.tallies.items()}
        return Saved(tallies, {"cost_columns": self.columns} if tallies else {})

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        if not (columns := saved.note("cost_columns", dict[str, str], {})):
            return None
        own = cls(spec, begun=True)
        own.columns = columns
        own.tallies = {n: saved.tallies[f"cost_{n}"] for n in NAMES if f"cost_{n}" in saved.tallies}
        for name, tally in own.tallies.items():
            if name != name_of(tally) or not isinstance(read.pattern(tally), Confusion | Scores):
                raise FormatError("Its costs are damaged. Save it again.")
        return own

    def windowed(self) -> Iterable[Tally]:
        return self.tallies.values()

    def section(self, peers: Peers, report: Report) -> Section:
        from streamtally.report.decisions import Cost

        spec = peers.spec
        if not self.wanted(spec):
            return {}
        given: dict[str, Any] = {"fp": spec.cost_fp, "fn": spec.cost_fn}
        given = {name: 1.0 if cost is None else cost for name, cost in given.items()}
        factors = [1.0 if isinstance(cost, str) else cost for cost in given.values()]
        lacking = spec.cost_columns and not (self.tallies and self.columns == spec.cost_columns)

        def of_hours() -> float | None:
            hours = peers.get(CostHours)
            return hours.total(peers, *factors) if hours else None

        def cost() -> Cost:
            if report.pos_label is None or not report.overall.total:
                return Cost(**given)
            # Errors that cost nothing for want of the positive label mean that it is misspelled.
            if report.overall.f1 is None and report.overall.accuracy != 1:
                return Cost(**given)
            if lacking:
                return Cost(**given, total=of_hours())
            label: Label
            if spec.cost_columns:
                part, label = Parts.named(self.tallies).whole, 1
            else:
                part, label = CountTracker.of(peers).parts(peers).whole, report.pos_label
            return Cost(**given, **_figures(part, label, peers.seen.has_scores, *factors))

        def cautions() -> Iterator[Caution]:
            if lacking and report.overall.total and of_hours() is None:
                yield _not_counted(spec)
            elif report.pos_label is None and report.overall.total:
                text = "There is no cost without a positive label. Name it with `pos_label`."
                yield Caution(text, "cost_label")

        def charts() -> Any:
            from streamtally.trackers.sections.charts import with_cost

            scores = CountTracker.of(peers).parts(peers).whole.scores
            at_stake = Parts.named(self.tallies).whole.scores if self.tallies else scores
            known = found.get().cheapest_total is not None and report._charts
            if not (known and isinstance(scores, Scores) and isinstance(at_stake, Scores)):
                return report._charts
            fp, fn = factors
            return with_cost(known, scores, at_stake, fp, fn, found.get().cheapest_threshold)

        found = Deferred(cost)
        cautioned = warnings.added(report, cautions)
        return {"cost": found, "_charts": Deferred(charts), "warnings": cautioned}


def _figures(part: Part, label: Label, scored: bool, fp: float, fn: float) -> dict[str, Any]:
    if not isinstance(part.predictions, Confusion):
        return {}
    figures: dict[str, Any] = {"total": _total(part.predictions, label, fp, fn)}
    if scored and isinstance(part.scores, Scores):
        # With no weight in view, nothing is at stake.
        threshold = part.scores.cheapest_threshold(fp, fn) if part.scores.total else math.inf
        figures["cheapest_total"] = _total(part.scores.at(threshold), 1, fp, fn)
        if threshold < math.inf:  # JSON has no infinity, and the lowest edge of real scores is one.
            figures["cheapest_threshold"] = max(threshold, -sys.float_info.max)
    return figures


def _total(confusion: Confusion, label: Label, fp: float, fn: float) -> float:
    rows = zip(*read.class_counts(confusion), strict=True)
    return float(sum(fp * row[1] + fn * row[2] for own, row in rows if str(own) == str(label)))


def _not_counted(spec: Spec) -> Caution:
    asked = " and ".join(f"`{name}` {show(column)}" for name, column in spec.cost_columns.items())
    return Caution(
        f"There is no cost, since not all of these events were counted with {asked}, or the range "
        "cuts an hour, which a history keeps whole for such costs. Give numbers or whole hours, or "
        "report the log.",
        "cost_columns",
    )
