"""The page's largest confusions and score curves."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from streamtally.report.charts import Charts, Mistake, Mistakes, ScoreCurves
from streamtally.tallies import Confusion, Scores, read
from streamtally.tallies.bins import edges
from streamtally.trackers.sections.parts import Part

_MISTAKES, _MISTAKES_OF_A_CLASS = 100, 5
_CURVE_POINTS = 500


def charts_of(part: Part, threshold: float | None) -> Charts:
    predictions, scores = part.predictions, part.scores
    return Charts(
        mistakes=_mistakes(predictions) if isinstance(predictions, Confusion) else None,
        scores=_curves(scores, threshold) if isinstance(scores, Scores) and scores.total else None,
    )


def with_cost(
    charts: Charts, scores: Scores, at_stake: Scores, fp: float, fn: float, cheapest: float | None
) -> Charts:
    """Adds the cost at each threshold, with `cheapest` as one more threshold.

    `at_stake` has the same events as `scores`, weighted by any column of costs.
    """
    if (curves := charts.scores) is None:
        return charts
    more = [cheapest] if cheapest is not None and abs(cheapest) < sys.float_info.max else []
    thresholds = np.unique([*curves.thresholds, *more])
    hits, false, _ = _flagged(scores, thresholds)
    caught, wasted, positives = _flagged(at_stake, thresholds)
    cost = fp * wasted + fn * np.maximum(positives - caught, 0)
    sides = {"thresholds": thresholds, "tp": hits, "fp": false, "cost": cost}
    return charts._replace(scores=curves._replace(**{n: x.tolist() for n, x in sides.items()}))


def _flagged(scores: Scores, thresholds: Any) -> tuple[Any, Any, float]:
    """The weights of true and of false positives at each threshold, and that of all positives."""
    bins = read.histogram(scores)
    scale = scores.total / ((bins.positive.sum() + bins.negative.sum()) or 1)
    tp, fp = (np.append(0.0, side) * scale for side in bins.flagged())
    places = np.searchsorted(-bins.edges, -thresholds, side="right")
    return tp[places], fp[places], float(tp[-1])


def _mistakes(confusion: Confusion) -> Mistakes:
    cells, labels = read.pairs(confusion), list(map(str, confusion.labels))
    wrong = np.flatnonzero(cells.truth != cells.guess)
    wrong = wrong[np.argsort(-cells.w[wrong], kind="stable")]
    # Under a decay, the cells are weighted against a landmark.
    w = cells.w * (confusion.total / cells.w.sum() if len(wrong) else 1)

    def listed(places: Any) -> list[Mistake]:
        sides = (side[places].tolist() for side in (cells.truth, cells.guess, w))
        return [(labels[y], labels[p], own) for y, p, own in zip(*sides, strict=True)]

    by_class: dict[str, list[Mistake]] = {label: [] for label in labels}
    for at, side in enumerate((cells.truth, cells.guess)):
        places = wrong[
            np.argsort(side[wrong].astype(np.min_scalar_type(len(labels))), kind="stable")
        ]
        owners = side[places]
        rank = np.arange(len(places)) - np.searchsorted(owners, np.arange(len(labels)))[owners]
        for mistake in listed(places[rank < _MISTAKES_OF_A_CLASS]):
            by_class[str(mistake[at])].append(mistake)
    return Mistakes(largest=listed(wrong[:_MISTAKES]), count=len(wrong), by_class=by_class)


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
