"""A ledger as the plain dict that every output is drawn from."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from streamtally.monitor.labels import implies_one
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.snapshot import Snapshot
from streamtally.views.alerts import summarise_alerts
from streamtally.views.labelling import add_labelling
from streamtally.views.parts import Part, Parts, parts_of
from streamtally.views.text import iso

Summary = dict[str, Any]

MAX_MATRIX_CLASSES = 100
MAX_MACRO_INTERVALS = 100
_RATES = ("precision", "recall", "f1")


def describe(
    snapshot: Snapshot, beta: float | None = None, most: int | None = None, *, running: bool = False
) -> Summary:
    """The summary of the ledger, with what is known of its source; more if that is `running`."""
    summary = summarise(snapshot.ledger, beta, most) | {"gaps": snapshot.gaps}
    summary |= summarise_alerts(snapshot.ledger, snapshot.quiet)
    add_labelling(summary, snapshot.ledger)
    if running:
        summary["time"] = iso(datetime.fromtimestamp(snapshot.taken_at, UTC))
        summary |= {name: getattr(snapshot, name) for name in ("lag", "caught_up", "problem")}
    return summary


def summarise(ledger: Ledger, beta: float | None = None, most: int | None = None) -> Summary:
    """The object that `--format json` prints: plain data, with None for what is undefined.

    A view that shows only the `most` worst groups and latest periods need not wait for the rest:
    those are then listed with just the figures that rank them.
    """
    parts = parts_of(ledger)
    reader = _Reader(_positive_label(parts), beta)
    window = ledger.counting.window
    # A macro interval is a simulation, which costs many times more than all the other figures.
    macro = reader.pos_label is None

    groups = [
        ({"key": dict(zip(ledger.counting.by, key, strict=True)), **reader.ranking(part)}, part)
        for key, part in parts.groups
    ]
    ranked_by = "f1" if beta is None else "fbeta"
    groups.sort(key=lambda group: (*worst_first(group[0], ranked_by), repr(group[0]["key"])))
    for rank, (group, part) in enumerate(groups[:most]):
        few = ("f1",) if rank < MAX_MACRO_INTERVALS else ()
        group.update(reader.describe(part, few if macro else _RATES))

    history: list[tuple[Summary, Part]] = [
        ({"start": iso(start)}, part) for start, part in parts.history
    ]
    for period, part in history[::-1][:most]:
        period.update(reader.describe(part, () if macro else _RATES))

    return {
        "events": ledger.events,
        "too_old": ledger.too_old,
        "skipped": dict(ledger.skips.counts),
        "window": None if window is None else str(window),
        "pos_label": reader.pos_label,
        "threshold": ledger.threshold,
        "beta": beta,
        "overall": reader.describe(parts.overall, _RATES),
        "groups": [group for group, _ in groups],
        "ungrouped": parts.ungrouped,
        "history": [period for period, _ in history],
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

    @property
    def _how(self) -> dict[str, Any]:
        average = "macro" if self.pos_label is None else "binary"
        return {"average": average, "pos_label": self.pos_label}

    def ranking(self, part: Part) -> Summary:
        confusion = part.confusion
        fields = {"support": confusion.total, "f1": _defined(confusion.f1(**self._how))}
        if self.pos_label is not None:
            counts = confusion.counts(self.pos_label)
            fields["support"] = counts.tp + counts.fn
        if self.beta is not None:
            fields["fbeta"] = _defined(confusion.fbeta(self.beta, **self._how))
        return fields

    def describe(self, part: Part, intervals: tuple[str, ...]) -> Summary:
        confusion, how = part.confusion, self._how
        labels = confusion.labels
        fields = {
            "total": float(confusion.total),
            "labels": labels,
            "matrix": confusion.matrix().tolist() if len(labels) <= MAX_MATRIX_CLASSES else None,
            "average": how["average"],
            "accuracy": _defined(confusion.accuracy()),
            "precision": _defined(confusion.precision(**how)),
            "recall": _defined(confusion.recall(**how)),
            **self.ranking(part),
            "intervals": {name: _range(confusion.interval(name, **how)) for name in intervals},
        }
        fields["classes"] = [
            {
                "label": row["label"],
                **{name: _defined(row[name]) for name in (*_RATES, "support")},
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
