"""What the errors cost in each hour of a history, where the costs are columns."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints
from streamtally.events import costs
from streamtally.events.prepare import Events
from streamtally.report import Report
from streamtally.spec import Spec
from streamtally.tallies.coded import Coded
from streamtally.trackers.comparison.cells import CHAMPION, TRUTH, Cells, Contest
from streamtally.trackers.history.tracker import HistoryTracker
from streamtally.trackers.hourly import Hourly
from streamtally.trackers.tracker import Peers, Section


class CostHours(Hourly[Cells]):
    """Counts truth and prediction as 0 or 1, weighted by what is at stake, and keeps no scores.

    It uses the cells of a comparison, whose contest here names the columns that were counted.
    """

    name, levels, kind = "cost_hours", (10, 11), Cells

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return bool(spec.cost_columns) and HistoryTracker.wanted(spec)

    def count(self, events: Events, starts: Ints, lasting: bool) -> Cells:
        truth, flagged, w = priced(events, self.spec)
        y_true, y_pred = (Coded(side.astype(np.int32), [0, 1]) for side in (truth, flagged))
        events = replace(events, y_true=y_true, y_pred=y_pred, weight=w, unit=None, challenger=None)
        name = _contest(self.spec).challenger
        spec = replace(self.spec, challenger=name, champion=None, challenger_threshold=None)
        return Cells.rows(events, starts, spec).summed()

    def update(self, events: Events) -> None:
        """The window's costs are the CostTracker's. Only the answer for a range has a view."""

    def total(self, peers: Peers, fp: float, fn: float) -> float | None:
        """None unless the hours in view hold just the events of the answer."""
        cells = self.view.whole().of(_contest(peers.spec))
        if not cells.events or cells.events != peers.events:
            return None
        is_one = np.array([label == "1" for label in cells.labels], np.bool_)
        truth, flagged = (is_one[cells.codes[:, side]] for side in (TRUTH, CHAMPION))
        return float((cells.sums[:, 1] * np.where(truth, fn, fp))[truth != flagged].sum())

    def section(self, peers: Peers, report: Report) -> Section:
        return {}


def priced(events: Events, spec: Spec) -> tuple[NDArray[np.bool_], NDArray[np.bool_], Floats]:
    """Whether each event is positive, whether it is flagged, and its weight times its stake."""
    truth, flagged = (costs.are_positive(s, spec.pos_label) for s in (events.y_true, events.y_pred))
    weight = 1.0 if events.weight is None else events.weight
    return truth, flagged, costs.at_stake(events.costs, truth) * weight


def _contest(spec: Spec) -> Contest:
    return Contest(repr(sorted(spec.cost_columns.items())))
