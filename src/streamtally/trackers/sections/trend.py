"""The section that follows the figures along the stream, in stretches of events."""

from __future__ import annotations

import itertools
import math
from typing import Any

import numpy as np

from streamtally._core import Floats
from streamtally.metrics import intervals, rates
from streamtally.report import Deferred, Report
from streamtally.report.charts import EVENTS_PER_CLASS, TrendChart, TrendPoint
from streamtally.report.figures import RATES
from streamtally.trackers.sections.parts import implied_label
from streamtally.trackers.stretches import FN, FP, SQUARES, TP, Trend, joined
from streamtally.windows import Tumbling, Window

_POSITIVES = 30  # A point with fewer is mostly noise.
_NUMBERS = {"-1": -1, "0": 0, "1": 1}  # A trend knows its labels only as text.


def fields(report: Report, trend: Trend, window: Window | None, band: bool) -> dict[str, Any]:
    """`trend`, unless it is empty or the window's own periods are to be drawn.

    A `band` takes the events to be independent.
    """
    if not trend.events or isinstance(window, Tumbling):
        return {}
    return {"trend": Deferred(lambda: _chart(report, trend, band))}


def _chart(report: Report, trend: Trend, band: bool) -> TrendChart:
    stretches, rows = trend.stretches, trend.rows
    whole, count = joined(stretches).sums, len(stretches)
    seen = {label for label, row in rows.items() if whole[row].any()}
    positive = report.pos_label
    # A window that has emptied no longer tells which average applies.
    if positive is None and not report.overall.labels:
        positive = implied_label({_NUMBERS.get(label, label) for label in seen})
    wanted: float
    if positive is None:
        row, wanted, fewest_points = None, EVENTS_PER_CLASS * len(seen), 3
    else:
        row, fewest_points = rows.get(str(positive), len(whole)), 12
        positives, total = (float(x[:, [TP, FN]].sum()) for x in (whole[row : row + 1], whole))
        wanted = _POSITIVES * total / positives if positives else math.inf
    each = 1
    while each * trend.size < wanted and count >= 2 * each * fewest_points:
        each *= 2
    size, starts = each * trend.size, list(range(0, count, each))
    if len(starts) > 1 and 0 < trend.events % size < size / 2:
        starts.pop()  # A stub would only add noise, so it joins the stretch before.

    points, so_far = [], stretches[:0]
    for start, stop in itertools.pairwise([*starts, count]):
        sums, time = stretch = joined(stretches[start:stop])
        so_far = [joined([*so_far, stretch])]
        points.append(
            TrendPoint(
                x=trend.first_event + min(stop * trend.size, trend.events),
                time=None if time is None else f"{time.astype('M8[s]')}Z",
                so_far=_figures(so_far[0].sums, row)["f1"],
                **_figures(sums, row),
                **(_interval(sums, row) if band and row is not None else {}),
            )
        )
    thin = row is None and min(size, trend.events) < wanted
    return TrendChart(points=points, size=size, first_event=trend.first_event, thin=thin)


def _figures(sums: Floats, row: int | None) -> dict[str, Any]:
    """Of the class in `row` or, with none, the macro average."""
    own = sums if row is None else sums[row : row + 1]
    own = own[own[:, :SQUARES].any(axis=1)]
    counts = np.zeros((len(own), 5))
    counts[:, [rates.TP, rates.FP, rates.FN]] = own[:, [TP, FP, FN]]
    undefined = 0.0 if row is None else math.nan
    figures: dict[str, Any] = {"support": float(own[:, [TP, FN]].sum())}
    for name in RATES:
        each = rates.BY_NAME[name].over(counts, None, undefined) if len(own) else [math.nan]
        figures[name] = float(np.mean(each))
    return figures


def _interval(sums: Floats, row: int) -> dict[str, Any]:
    """Of the class's F1."""
    if row >= len(sums):
        return {}
    every = sums.reshape(-1, 2, SQUARES)  # by class, weight or square, and outcome
    own, said = every[row], every[:, :, TP] + every[:, :, FP]
    rest = np.delete(said, row, axis=0).sum(axis=0)
    weights = (own[:, TP], own[:, FP] + own[:, FN], said[row], rest)
    ends = intervals.for_weights(rates.F1, [each.tolist() for each in weights], 0.95)
    return {} if math.isnan(ends[0]) else {"interval": ends, "measured": ("interval",)}
