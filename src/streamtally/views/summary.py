"""A ledger as the plain dict that every output is drawn from."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from typing import Any, Literal

from streamtally.monitor.labels import implies_one
from streamtally.monitor.ledger import Ledger
from streamtally.views.parts import Part, Parts, parts_of

Summary = dict[str, Any]

MAX_MATRIX_CLASSES = 100


def summarise(ledger: Ledger, beta: float | None = None) -> Summary:
    """The object that `--format json` prints: plain data, with None for what is undefined."""
    parts = parts_of(ledger)
    reader = _Reader(_positive_label(parts), beta)
    window = ledger.counting.window
    groups = [
        {"key": dict(zip(ledger.counting.by, key, strict=True)), **reader.describe(part)}
        for key, part in parts.groups
    ]
    ranked_by = "f1" if beta is None else "fbeta"
    groups.sort(key=lambda group: (*worst_first(group, ranked_by), repr(group["key"])))
    return {
        "events": ledger.events,
        "too_old": ledger.too_old,
        "skipped": dict(ledger.skips.counts),
        "window": None if window is None else str(window),
        "pos_label": reader.pos_label,
        "threshold": ledger.threshold,
        "beta": beta,
        "overall": reader.describe(parts.overall),
        "groups": groups,
        "ungrouped": parts.ungrouped,
        "history": [
            {"start": start.isoformat().replace("+00:00", "Z"), **reader.describe(part)}
            for start, part in parts.history
        ],
    }


def worst_first(row: Summary, metric: str) -> tuple[float, float]:
    """A sort key: the lowest figure first, then the larger support; undefined figures last."""
    return (math.inf if row[metric] is None else row[metric], -row["support"])


def _positive_label(parts: Parts) -> int | str | None:
    """One choice for the whole report, so that its groups and periods can be compared."""
    if parts.overall.confusion.pos_label is not None:
        return parts.overall.confusion.pos_label
    labels = set(parts.overall.confusion.labels)
    for _, part in (*parts.groups, *parts.history):
        labels.update(part.confusion.labels)
    return 1 if labels and implies_one(labels) else None


@dataclass(frozen=True)
class _Reader:
    pos_label: int | str | None
    beta: float | None

    def describe(self, part: Part) -> Summary:
        confusion, pos_label = part.confusion, self.pos_label
        average: Literal["binary", "macro"] = "macro" if pos_label is None else "binary"
        how: dict[str, Any] = {"average": average, "pos_label": pos_label}
        labels = confusion.labels
        fields = {
            "total": confusion.total,
            "support": confusion.total,
            "labels": labels,
            "matrix": confusion.matrix().tolist() if len(labels) <= MAX_MATRIX_CLASSES else None,
            "average": average,
            "accuracy": _defined(confusion.accuracy()),
            "precision": _defined(confusion.precision(**how)),
            "recall": _defined(confusion.recall(**how)),
            "f1": _defined(confusion.f1(**how)),
        }
        if pos_label is not None:
            counts = confusion.counts(pos_label)
            fields["support"] = counts.tp + counts.fn
        if self.beta is not None:
            fields["fbeta"] = _defined(confusion.fbeta(self.beta, **how))
        fields["intervals"] = {
            name: _range(confusion.interval(name, **how)) for name in ("precision", "recall", "f1")
        }
        fields["classes"] = [
            {
                "label": row["label"],
                **{name: _defined(row[name]) for name in ("precision", "recall", "f1", "support")},
            }
            for row in confusion.report().to_dict()["classes"]
        ]
        if part.scores is not None:
            # The bounds stand beside the figure, which is all that the library's warning says.
            with warnings.catch_warnings(action="ignore"):
                fields["roc_auc"] = _defined(part.scores.roc_auc())
            fields["roc_auc_bounds"] = _range(part.scores.roc_auc_bounds())
            fields["average_precision"] = _defined(part.scores.average_precision())
        return fields


def _defined(value: Any) -> float | None:
    return None if value is None or math.isnan(value) else float(value)


def _range(ends: tuple[float, float]) -> list[float] | None:
    low, high = ends
    return None if math.isnan(low) or math.isnan(high) else [float(low), float(high)]
