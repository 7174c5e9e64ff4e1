"""The section that estimates, from their scores, the figures of predictions with no label."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from streamtally._core import Label
from streamtally.metrics.estimate import Unlabelled
from streamtally.metrics.rates import Counts
from streamtally.report import Deferred, Report
from streamtally.report.estimate import (
    EstimatedFigures,
    GroupEstimate,
    OverallEstimate,
    PeriodEstimate,
)
from streamtally.report.figures import RATES
from streamtally.tallies import Confusion, Grouped, Scores, Tally, bins, read
from streamtally.tallies.state import HIGH, LOW, half
from streamtally.trackers.estimator import Estimator
from streamtally.trackers.sections import warnings
from streamtally.trackers.sections.figures import defined, defined_interval
from streamtally.trackers.sections.parts import Part, Parts
from streamtally.trackers.stages import ARRIVED, FLAGGED_MARK

_LEVEL = 0.95


class Method(NamedTuple):
    """How the estimate is made."""

    estimator: Estimator
    sampled: bool  # The labelled counts stand for all predictions, so they cannot be counted in.
    independent: bool  # Without this there is no band.


def fields(
    report: Report, method: Method, stages: Tally, scores: Tally, labelled: Parts | None
) -> dict[str, Any]:
    """`stages` and `scores` count the predictions at each stage, by class and by score.

    In a join, `labelled` has those whose label has come, which count as they are. In a plain
    log it is None, and no label is read.
    """
    # Counts that were saved without a reference may be of predictions that had no score.
    if not math.isclose(stages.total, scores.total, rel_tol=1e-6, abs_tol=1e-9):
        return {"warnings": warnings.added(report, lambda: [warnings.NO_ESTIMATE])}
    return {"estimate": Deferred(lambda: _estimate(method, scores, labelled))}


def _estimate(method: Method, scores: Tally, labelled: Parts | None) -> OverallEstimate:
    labelled = None if method.sampled else labelled

    def of(own: Tally, known: Part | None, level: float | None = None) -> dict[str, Any]:
        cells = unlabelled(read.whole(own), every=method.sampled)[1]
        counts = _counts(known, method.estimator._pos_label)
        found = method.estimator._of(cells, level, counts)
        bands = {name: defined_interval(band) for name, band in found.bands.items()}
        return {
            "total": sum(found.counts),
            **found.counts._asdict(),
            **{name: defined(getattr(found, name)) for name in RATES},
            "bands": bands if method.independent else dict.fromkeys(bands),
        }

    def groups() -> tuple[GroupEstimate, ...]:
        by, keys = read.group_columns(scores), set(labelled.keys if labelled else ())
        return tuple(
            GroupEstimate(
                key=dict(zip(by, key, strict=True)),
                **of(own, labelled.group(key, scores=False) if labelled and key in keys else None),
            )
            for key, own in (scores.items() if isinstance(scores, Grouped) else ())
        )

    def history() -> tuple[PeriodEstimate, ...]:
        known = labelled.periods if labelled else {}
        return tuple(
            PeriodEstimate(start=start, **of(own, known.get(start)))
            for start, own in scores.history()
        )

    parts: dict[str, Any] = {
        "unlabelled": labelled and Deferred(lambda: EstimatedFigures(**of(scores, None, _LEVEL))),
        "groups": Deferred(groups),
        "history": Deferred(history),
    }
    return OverallEstimate(**of(scores, labelled.whole if labelled else None, _LEVEL), **parts)


def _counts(part: Part | None, positive: Label) -> Counts | None:
    if part is None or not isinstance(part.predictions, Confusion):
        return None
    label = next((label for label in part.labels if str(label) == str(positive)), None)
    return Counts(0, 0, 0, part.total) if label is None else part.predictions.counts(label)


def unlabelled(stages: Scores, every: bool = False) -> tuple[Any, Unlabelled]:
    """The bins and cells of the predictions in view that have no label, or of `every` one."""
    view = read.in_view(stages)
    records, marks = view.main.records, list(map(str, view.labels))
    code = half(records["key"], HIGH)
    later = 0 if every else -1
    sign = np.array([1 if mark.startswith(ARRIVED) else later for mark in marks], int)[code]
    flagged = np.array([mark.endswith(FLAGGED_MARK) for mark in marks], bool)[code]
    keys, place = np.unique(half(records["key"], LOW) * 2 + flagged, return_inverse=True)
    left = np.zeros(len(keys), records.dtype)
    np.add.at(left["n"], place, records["n"] * sign)
    np.add.at(left["sums"], place, records["sums"] * sign[:, None])
    left["key"] = keys >> 1
    # The count of events is exact, where subtracted weights leave residue.
    kept = (left["n"] > 0) & (left["sums"][:, 0] > 0)
    left, flagged = left[kept], (keys[kept] & 1).astype(bool)
    left["sums"] = np.maximum(left["sums"], 0)
    return left, Unlabelled(bins.edges(stages.scale)[left["key"]], flagged, *left["sums"][:, :2].T)
