"""The page's heat map and score curves."""

from __future__ import annotations

from typing import Any

import numpy as np

from streamtally.report.charts import Charts, HeatMap, ScoreCurves
from streamtally.report.figures import Figures
from streamtally.tallies import Confusion, Scores, read
from streamtally.tallies.bins import edges
from streamtally.trackers.sections.parts import Part

MAX_HEAT_CLASSES = 30
_CURVE_POINTS = 500


def charts_of(part: Part, figures: Figures, threshold: float | None) -> Charts:
    predictions, scores = part.predictions, part.scores
    return Charts(
        heat=_heat(predictions, figures) if isinstance(predictions, Confusion) else None,
        scores=_curves(scores, threshold) if isinstance(scores, Scores) and scores.total else None,
    )


def _heat(confusion: Confusion, figures: Figures) -> HeatMap:
    """The whole matrix, or the worst classes with those that they are most often taken for."""
    chosen = classes = figures.classes
    if len(classes) > MAX_HEAT_CLASSES:
        place = {row.label: at for at, row in enumerate(classes)}
        cells, picked = read.pairs(confusion), {}
        for row in figures.worst_classes()[:MAX_HEAT_CLASSES]:
            own = place[row.label]
            errors = cells.w * ((cells.truth == own) & (cells.guess != own))
            rival = int(cells.guess[errors.argmax()]) if errors.any() else own
            picked.update(dict.fromkeys((own, rival)))
        chosen = [classes[at] for at in list(picked)[:MAX_HEAT_CLASSES]]
    labels = [row.label for row in chosen]
    return HeatMap(
        labels=list(map(str, labels)),
        matrix=confusion.matrix(labels).tolist(),
        support=[row.support for row in chosen],
    )


def _curves(scores: Scores, threshold: float | None) -> ScoreCurves:
    bins = read.histogram(scores)
    scale = scores.total / (bins.positive.sum() + bins.negative.sum())
    tp, fp = (np.append(0.0, side) for side in bins.flagged())
    if scores.scale == "probability":
        stops = np.arange(1001) / 1000
    else:
        finite = bins.edges[np.isfinite(bins.edges)][::-1]
        stops = finite[_spread(np.arange(len(finite)), 1000)] if len(finite) else np.zeros(1)
    # The threshold in force is rounded as `Scores.at` rounds it.
    every = edges(scores.scale)
    first = np.searchsorted(every, float(f"{0.0 if threshold is None else threshold:.12g}"))
    thresholds = np.unique([*stops, *every[first : first + 1], *bins.edges[_hull(fp, tp)[1:] - 1]])
    thresholds = thresholds[np.isfinite(thresholds)]
    flagged = np.searchsorted(-bins.edges, -thresholds, side="right")
    curve = _spread(tp / (tp[-1] or 1) + fp / (fp[-1] or 1), _CURVE_POINTS)
    calibration = scores.calibration_curve() if scores.scale == "probability" else None
    return ScoreCurves(
        probability=scores.scale == "probability",
        positives=float(tp[-1] * scale),
        negatives=float(fp[-1] * scale),
        thresholds=thresholds.tolist(),
        tp=(tp[flagged] * scale).tolist(),
        fp=(fp[flagged] * scale).tolist(),
        curve={"tp": (tp[curve] * scale).tolist(), "fp": (fp[curve] * scale).tolist()},
        calibration=calibration and [side.tolist() for side in calibration],
    )


def _hull(fp: Any, tp: Any) -> Any:
    """The places of the ROC curve's outer corners. For any beta, one has the highest F-beta."""
    kept = np.arange(len(fp))
    while True:
        across, up = np.diff(fp[kept]), np.diff(tp[kept])
        corner = up[:-1] * across[1:] > across[:-1] * up[1:]
        if corner.all():
            return kept
        kept = kept[np.r_[True, corner, True]]


def _spread(rising: Any, most: int) -> Any:
    """The places of at most about `most` entries, evenly apart in value, with both ends."""
    places = np.searchsorted(rising, np.linspace(rising[0], rising[-1], most))
    return np.unique([0, *np.minimum(places, len(rising) - 1), len(rising) - 1])
