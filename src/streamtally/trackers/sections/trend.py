"""The section that follows the figures along the stream, in stretches of time or of events."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamtally._core import Floats
from streamtally.metrics import intervals, rates
from streamtally.report import Deferred, Report
from streamtally.report.charts import EVENTS_PER_CLASS, Series, TrendChart, TrendPoint
from streamtally.report.record import Interval
from streamtally.tallies.labels import from_text
from streamtally.trackers.sections.parts import implied_label
from streamtally.trackers.stretches import FN, FP, SQUARES, TP, Trend, joined

_POSITIVES = 30  # A point with fewer is mostly noise.


def fields(
    report: Report, trend: Trend, band: bool, final_until: float, model: str | None
) -> dict[str, Any]:
    """`trend`, unless it is empty.

    A `band` takes the events to be independent. Past the epoch time `final_until`, labels may
    still come. `model` is the column that names models.
    """
    if not trend.events:
        return {}
    return {"_trend": Deferred(lambda: _chart(report, trend, band, final_until, model))}


@dataclass(frozen=True)
class _Parts:
    """The sums of each point, by series and class, from which any part's figures are read."""

    trend: Trend
    sums: Floats
    row: int | None  # of the positive label
    beta: float | None

    def __call__(
        self, where: Mapping[str, Sequence[str | None]], label: str | None = None
    ) -> Series | None:
        trend, sums = self.trend, self.sums
        if not all(name in trend.columns for name in where):
            return None
        if where:
            wanted = [(trend.columns.index(name), own) for name, own in where.items()]
            keys = trend.series.items()
            sums = sums[:, [at for key, at in keys if all(key[i] in own for i, own in wanted)]]
        row = self.row if label is None else trend.rows.get(label, len(trend.rows))
        if not sums.shape[1]:
            return None
        if row is not None:
            sums, row = sums[:, :, row : row + 1], 0
        return _figures(sums.sum(axis=1), row, self.beta)


def _chart(
    report: Report, trend: Trend, band: bool, final_until: float, model: str | None
) -> TrendChart:
    rows, every = trend.rows, joined(list(trend.stretches.values()))
    whole = every.sum(axis=0)
    seen = {label for label, row in rows.items() if row < len(whole) and whole[row].any()}
    positive = report.pos_label
    # A window that has emptied no longer tells which average applies.
    if positive is None and not report.overall.labels:
        positive = implied_label(set(map(from_text, seen)))
    wanted: float
    if positive is None:
        row, wanted, fewest_points = None, EVENTS_PER_CLASS * len(seen), 3
    else:
        row, fewest_points = rows.get(str(positive), len(whole)), 12
        positives, total = (float(x[:, [TP, FN]].sum()) for x in (whole[row : row + 1], whole))
        wanted = _POSITIVES * total / positives if positives else math.inf
    size, places = _points(trend, wanted, fewest_points)
    numbers = {number: at for at, number in enumerate(sorted(set(places.values())))}
    sums = np.zeros((len(numbers), *every.shape))
    for own, number in places.items():
        part = trend.stretches[own]
        sums[numbers[number], : part.shape[0], : part.shape[1]] += part

    overall, points, models = sums.sum(axis=1), [], dict[str, Any]()
    if model in trend.columns:
        column, totals = trend.columns.index(model), sums.sum(axis=(2, 3))
        for key, series in trend.series.items():
            models[str(key[column])] = models.get(str(key[column]), 0) + totals[:, series]
    figures, so_far = (_figures(x, row, report.beta) for x in (overall, overall.cumsum(axis=0)))
    for number, at in numbers.items():
        start, end = number * size, (number + 1) * size
        last = trend.events if at == len(numbers) - 1 else end
        points.append(
            TrendPoint(
                event=None if trend.by_time else trend.first_event + last,
                start=datetime.fromtimestamp(start, UTC) if trend.by_time else None,
                so_far=so_far["f"][at],
                interval=_interval(overall[at], row, report.beta) if band else None,
                models=[name for name, totals in models.items() if totals[at]],
                open=trend.by_time and end > final_until,
                **{name: values[at] for name, values in figures.items()},
            )
        )
    return TrendChart(
        points=points,
        size=size,
        by_time=trend.by_time,
        first_event=trend.first_event,
        thin=row is None and trend.events < wanted * len(points),
        whole={name: own[0] for name, own in _figures(whole[None], row, report.beta).items()},
        part=_Parts(trend, sums, row, report.beta),
    )


def _points(trend: Trend, wanted: float, fewest: int) -> tuple[int, dict[int, int]]:
    """A size at which a point has about `wanted` events, and the point that each stretch joins."""

    def at(size: int) -> dict[int, int]:
        return {n: n * trend.size // size for n in trend.stretches if n is not None}

    def count(size: int) -> int:
        return len(set(at(size).values()))

    size = trend.size
    while trend.events < wanted * count(size) and count(trend.longer(size)) >= fewest:
        size = trend.longer(size)
    places = at(size)
    if not trend.by_time and trend.events > size and 0 < trend.events % size < size / 2:
        # A stub would only add noise, so it joins the point before.
        places = {own: min(number, trend.events // size - 1) for own, number in places.items()}
    return size, places


def _figures(sums: Floats, row: int | None, beta: float | None) -> dict[str, Any]:
    """For each point: those of the class in `row` or, with none, the macro average."""
    own = sums if row is None else sums[:, row : row + 1]
    tp, fp, fn = own[..., TP], own[..., FP], own[..., FN]
    classes = (tp + fp + fn > 0).sum(axis=1)
    figures: dict[str, Any] = {"support": (tp + fn).sum(axis=1).tolist()}
    f = rates.F1 if beta is None else rates.fbeta(beta)
    with np.errstate(invalid="ignore"):
        for name, rate in {"precision": rates.PRECISION, "recall": rates.RECALL, "f": f}.items():
            each = tp / (tp + rate.per_fp * fp + rate.per_fn * fn)
            each = np.nan_to_num(each) if row is None else each
            figures[name] = (each.sum(axis=1) / classes).tolist()
    return figures


def _interval(sums: Floats, row: int | None, beta: float | None) -> Interval | None:
    """Of the class's F1 or F-beta."""
    if row is None or row >= len(sums):
        return None
    every = sums.reshape(-1, 2, SQUARES)  # by class, weight or square, and outcome
    own, said = every[row], every[:, :, TP] + every[:, :, FP]
    rest = np.delete(said, row, axis=0).sum(axis=0)
    weights = (intervals.Weight(*x.tolist()) for x in (own[:, TP], own[:, FP], own[:, FN], rest))
    ends = intervals.for_fbeta(rates.fbeta(1 if beta is None else beta), *weights, level=0.95)
    return None if math.isnan(ends[0]) else ends
