"""What the page draws beyond the summary: series over time, the heat map, and score curves."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamtally.monitor.labels import implies_one
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.snapshot import Snapshot
from streamtally.monitor.trend import Trend
from streamtally.tallies import Confusion, Scores
from streamtally.views.parts import overall_of
from streamtally.views.summary import Summary, worst_first
from streamtally.views.text import iso
from streamtally.windows import Tumbling

MAX_HEAT_CLASSES = 30
_RATES = ("precision", "recall", "f1")
_CURVE_POINTS = 500


def charts(ledger: Ledger, summary: Summary, readings: list[Summary]) -> dict[str, Any]:
    """`readings` are a running monitor's past headline figures, for want of anything finer."""
    overall = overall_of(ledger)
    return {
        "trend": _trend(ledger, summary, readings),
        "heat": _heat(overall.confusion, summary["overall"]["classes"]),
        "scores": _scores(overall.scores) if overall.scores and overall.scores.total else None,
    }


def reading(snapshot: Snapshot) -> Summary:
    confusion = overall_of(snapshot.ledger).confusion
    time = iso(datetime.fromtimestamp(snapshot.taken_at, UTC))
    binary = confusion.pos_label is not None or implies_one(confusion.labels)
    how: Any = {"average": "binary" if binary else "macro"}
    return {"start": time, **{name: getattr(confusion, name)(**how) for name in _RATES}}


def _trend(ledger: Ledger, summary: Summary, readings: list[Summary]) -> dict[str, Any]:
    if ledger.trend and ledger.trend.events and not isinstance(ledger.counting.window, Tumbling):
        return _stretches(ledger.trend, summary["pos_label"])
    points = [period for period in summary["history"] if "f1" in period] or readings
    series = {name: [point[name] for point in points] for name in _RATES}
    kind = "periods" if summary["history"] else "readings"
    return {"kind": kind, "x": [point["start"] for point in points], **series}


def _stretches(trend: Trend, pos_label: int | str | None) -> dict[str, Any]:
    how: Any = {"average": "macro"} if pos_label is None else {"pos_label": str(pos_label)}
    stretches = trend.stretches[:]
    if len(stretches) > 1 and 0 < trend.events % trend.size < trend.size / 2:
        stretches[-2:] = [stretches[-2] + stretches[-1]]  # A stub would only add noise.
    ends = [trend.size * (at + 1) for at in range(len(stretches) - 1)] + [trend.events]
    so_far, running = [], stretches[0].clone()
    for stretch in stretches:
        so_far.append(running.merge(stretch).f1(**how))
    return {
        "kind": "stretches",
        "size": trend.size,
        "x": [trend.first_event + end for end in ends],
        "so_far": so_far,
        **{name: [getattr(each, name)(**how) for each in stretches] for name in _RATES},
    }


def _heat(confusion: Confusion, classes: list[Summary]) -> dict[str, Any]:
    """The whole matrix, or the worst classes with those that they are most often taken for."""
    chosen = classes
    if len(classes) > MAX_HEAT_CLASSES:
        place = {row["label"]: at for at, row in enumerate(classes)}
        labels, codes, _ = confusion._margins()
        cells, picked = confusion._cells(codes), {}
        for row in sorted(classes, key=lambda row: worst_first(row, "f1"))[:MAX_HEAT_CLASSES]:
            own = place[row["label"]]
            errors = cells.w * ((cells.truth == own) & (cells.guess != own))
            rival = int(cells.guess[errors.argmax()]) if errors.any() else own
            picked.update(dict.fromkeys((own, rival)))
        chosen = [classes[at] for at in list(picked)[:MAX_HEAT_CLASSES]]
    labels = [row["label"] for row in chosen]
    return {
        "labels": labels,
        "matrix": confusion.matrix(labels).tolist(),
        "support": [row["support"] for row in chosen],
    }


def _scores(scores: Scores) -> dict[str, Any]:
    bins = scores._histogram()
    scale = scores.total / (bins.positive.sum() + bins.negative.sum())
    tp, fp = (np.append(0.0, side) for side in bins.flagged())
    if scores.scale == "probability":
        thresholds = np.arange(1001) / 1000
    else:
        finite = bins.edges[np.isfinite(bins.edges)][::-1]
        thresholds = finite[_spread(np.arange(len(finite)), 1000)] if len(finite) else np.zeros(1)
    flagged = np.searchsorted(-bins.edges, -thresholds, side="right")
    curve = _spread(tp / (tp[-1] or 1) + fp / (fp[-1] or 1), _CURVE_POINTS)
    calibration = scores.calibration_curve() if scores.scale == "probability" else None
    return {
        "probability": scores.scale == "probability",
        "positives": float(tp[-1] * scale),
        "negatives": float(fp[-1] * scale),
        "thresholds": thresholds.tolist(),
        "tp": (tp[flagged] * scale).tolist(),
        "fp": (fp[flagged] * scale).tolist(),
        "curve": {"tp": (tp[curve] * scale).tolist(), "fp": (fp[curve] * scale).tolist()},
        "calibration": calibration and [side.tolist() for side in calibration],
    }


def _spread(rising: Any, most: int) -> Any:
    """The places of at most about `most` entries, evenly apart in value, with both ends."""
    places = np.searchsorted(rising, np.linspace(rising[0], rising[-1], most))
    return np.unique([0, *np.minimum(places, len(rising) - 1), len(rising) - 1])
