"""The sections on a range of time: its periods, and its change against a baseline."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

from streamtally._core import Label
from streamtally._errors import InputError
from streamtally.events.calendar import as_time
from streamtally.report import Deferred, LazySequence, Report
from streamtally.report.charts import Charts
from streamtally.report.figures import RATES, PeriodFigures
from streamtally.report.history import Change, Range
from streamtally.spec import Spec
from streamtally.tallies import Confusion
from streamtally.trackers.history import counting
from streamtally.trackers.history.cells import Cells
from streamtally.trackers.history.reading import Found, Period
from streamtally.trackers.history.two_by_two import TwoByTwo
from streamtally.trackers.sections import figures
from streamtally.trackers.sections.parts import Part, Parts, Units
from streamtally.windows.times import as_datetime


def range_of(found: Found) -> Range:
    since, until = (None if end is None else as_datetime(end) for end in (found.since, found.until))
    return Range(since=since, until=until, exact=not found.inexact)


def periods_of(
    found: Found,
    report: Report,
    spec: Spec,
    text: bool,
    is_open: Callable[[int], bool] | None,
    units: Units | None = None,
) -> Sequence[PeriodFigures]:
    """Every period, also an empty one. `is_open` tells by its end if labels may still come."""
    label, beta, every = report.pos_label, report.beta, found.by_period.trimmed()
    cells, shown = dict(every.by_period()), ("end", "partial", "groups", *["open"] * bool(is_open))
    plain = TwoByTwo.of(every, spec.by, label, text) if units is None and beta is None else None

    def of(own: Cells) -> dict[str, Any]:
        parts = Deferred(
            lambda: Parts.named(counting.tallies_of(own, spec, text)).with_units(units)
        )

        def groups() -> Any:
            if plain:
                return plain.groups(plain.matrices(own))
            ranked = figures.ranked_keys(parts.get(), label, beta)
            return figures.groups_of(parts.get(), ranked, label, beta, 0)

        if plain and len(own) and not own.kind.any():  # It has only pairs of labels.
            whole = plain.fields(plain.matrices(own).sum(axis=0).tolist())
        else:
            rates = () if label is None else RATES
            whole = vars(figures.figures_of(parts.get().whole, label, beta, rates))
        more = {"groups": Deferred(groups), "keys": Deferred(lambda: parts.get().keys)}
        return whole | more | {"measured": (*whole.get("measured", ()), *shown)}

    empty = Deferred(lambda: of(Cells()))

    def figures_of(period: Period) -> PeriodFigures:
        return PeriodFigures(
            **(of(cells[period.start]) if period.start in cells else empty.get()),
            start=as_time(period.start),
            end=as_time(period.end),
            partial=period.partial,
            open=bool(is_open and is_open(period.end)),
        )

    return LazySequence(figures_of, found.periods)


def charts_of(report: Report, scale: str, coarse: bool) -> Charts | None:
    """The report's charts, without what a history cannot tell.

    It keeps no sums of scores, for calibration. In `coarse` bins, it knows what a threshold flags
    only at their edges.
    """
    if (charts := report._charts) is None or (curves := charts.scores) is None:
        return charts
    known: dict[str, Any] = {}
    if coarse:
        edges = set(counting.GROUP_EDGES[scale])
        kept = [threshold in edges for threshold in curves.thresholds]
        names = ("thresholds", "tp", "fp", "cost")
        known = {name: list(compress(getattr(curves, name), kept)) for name in names}
    if coarse and not known["thresholds"]:
        return charts._replace(scores=None)
    return charts._replace(scores=curves._replace(calibration=None, **known))


def change_of(now: Parts, then: Parts, metric: str | None, baseline_range: Range | None) -> Change:
    """The interval puts the two sides' own intervals together (Newcombe's method)."""
    sides = now.whole.predictions, then.whole.predictions
    if not all(isinstance(side, Confusion) for side in sides):
        raise InputError("`baseline` compares predictions of one label each. Leave it out.")
    # Both sides are scored alike, even if one of them has seen only some of the classes.
    labels = [parts.pos_label for parts in (now, then) if parts.whole.labels]
    label = None if None in labels else next(iter(labels), now.pos_label)
    metric = metric or ("accuracy" if label is None else "f1")
    (value, low, high), (baseline, base_low, base_high) = (
        _of(parts.whole, metric, label) for parts in (now, then)
    )
    diff = value - baseline
    return Change(
        metric=metric,
        baseline=figures.defined(baseline),
        value=figures.defined(value),
        diff=figures.defined(diff),
        low=figures.defined(diff - math.hypot(value - low, base_high - baseline)),
        high=figures.defined(diff + math.hypot(high - value, baseline - base_low)),
        baseline_total=then.whole.total,
        baseline_range=baseline_range,
    )


def _of(part: Part, metric: str, label: Label | None) -> tuple[float, float, float]:
    confusion: Any = part.predictions
    interval = (part.buckets() or confusion).interval
    if not confusion.labels:
        return math.nan, math.nan, math.nan
    if metric == "accuracy":
        return confusion.accuracy(), *interval(metric)
    how: dict[str, Any] = {"average": "macro"}
    if label is not None:  # One side may hold as "1" what the other holds as 1.
        like = type(confusion.labels[0])
        how = {"average": "binary", "pos_label": str(label) if like is str else label}
    return getattr(confusion, metric)(**how), *interval(metric, **how)
