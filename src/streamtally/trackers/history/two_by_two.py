"""The figures of unweighted events of two classes, straight from their four counts.

A tally for each of the thousands of groups in a report's periods would take ten times as long.
These are the very numbers that `sections/figures.py` gives.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamtally._core import Floats, Label
from streamtally.metrics import intervals, rates
from streamtally.report import LazySequence
from streamtally.report.figures import ClassFigures, GroupFigures, worst_first
from streamtally.trackers.history.cells import PAIRS, SCORES, Cells


@dataclass(frozen=True)
class TwoByTwo:
    """It reads cells that have the labels and the keys of those that it was made for."""

    labels: tuple[Label, Label]  # sorted
    positive: int  # the place of the positive one
    swapped: bool  # whether the cells have them in the other order
    keys: list[dict[str, Any]]
    names: list[str]  # of the groups, to order those that tie

    @classmethod
    def of(
        cls, cells: Cells, by: Sequence[str], pos_label: Label | None, text: bool
    ) -> Self | None:
        """None unless these are such events, whose groups have no scores."""
        if len(cells.labels) != 2 or cells.sums.shape[1] != 1:
            return None
        labels = [label if text else int(label) for label in cells.labels]
        if pos_label not in labels or len(cells.of_kind(PAIRS, SCORES)) < len(cells):
            return None
        low, high = sorted(labels)
        keys = [dict(zip(by, key, strict=True)) for key in cells.keys]
        return cls(
            (low, high), int(pos_label == high), labels[0] != low, keys, list(map(repr, keys))
        )

    def matrices(self, cells: Cells) -> Floats:
        """A flat matrix for the events in no group, and then one for each group."""
        pairs, size = cells.of_kind(PAIRS), 4 * (len(self.keys) + 1)
        places = 4 * pairs.group + 2 * pairs.truth + pairs.other
        counts: Any = np.bincount(places, pairs.sums[:, 0], size).reshape(-1, 4)
        return counts[:, ::-1] if self.swapped else counts  # type: ignore[no-any-return]

    def groups(self, matrices: Floats) -> Sequence[GroupFigures]:
        """Those that have events, worst first."""
        used = np.flatnonzero(matrices[1:].any(axis=1))
        rows = dict(zip(used.tolist(), matrices[1:][used].tolist(), strict=True))

        def rank(group: int) -> tuple[float, float, str]:
            _, fp, fn, tp = rows[group] if self.positive else rows[group][::-1]
            return *worst_first(_f1(tp, fp, fn), tp + fn), self.names[group]

        def plain(group: int) -> dict[str, Any]:
            return {"key": self.keys[group].copy(), **self._plain(rows[group])}

        order = sorted(rows, key=rank)
        return LazySequence(lambda group: GroupFigures(**_typed(plain(group))), order, plain)

    def fields(self, matrix: list[float]) -> dict[str, Any]:
        """Those of `Figures`, for a flat matrix that holds some events."""
        return _typed(self._plain(matrix))

    def _plain(self, matrix: list[float]) -> dict[str, Any]:
        """In the form and the order of a group's JSON."""
        a, b, c, d = matrix
        _, fp, fn, tp = matrix if self.positive else matrix[::-1]
        classes = [_class(self.labels[0], a, c, b), _class(self.labels[1], d, b, c)]
        own, z = classes[self.positive], intervals.normal_quantile(0.95)
        labels, rows = [*self.labels], [[a, b], [c, d]]
        if not (b or c or (a and d)):  # Only one of the labels occurs.
            only = int(d > 0)
            labels, rows, classes = [labels[only]], [[a + d]], [classes[only]]
        jaccard = _wilson(tp, fp + fn, z)
        return {
            "support": own["support"],
            "f1": own["f1"],
            "total": a + b + c + d,
            "labels": labels,
            "matrix": rows,
            "average": "binary",
            "accuracy": (a + d) / (a + b + c + d),
            "precision": own["precision"],
            "recall": own["recall"],
            "intervals": {
                "precision": _wilson(tp, fp, z),
                "recall": _wilson(tp, fn, z),
                "f1": jaccard and [*intervals.as_rate(rates.F1, (jaccard[0], jaccard[1]))],
            },
            "why_no_interval": None,
            "classes": classes,
        }


def _typed(plain: dict[str, Any]) -> dict[str, Any]:
    return plain | {
        "labels": tuple(plain["labels"]),
        "matrix": tuple(map(tuple, plain["matrix"])),
        "intervals": {name: ends and tuple(ends) for name, ends in plain["intervals"].items()},
        "classes": tuple(ClassFigures(**own) for own in plain["classes"]),
    }


def _class(label: Label, tp: float, fp: float, fn: float) -> dict[str, Any]:
    return {
        "label": label,
        "precision": tp / (tp + fp) if tp + fp else None,
        "recall": tp / (tp + fn) if tp + fn else None,
        "f1": _f1(tp, fp, fn),
        "support": tp + fn,
    }


def _f1(tp: float, fp: float, fn: float) -> float | None:
    return tp / (tp + (fp + fn) / 2) if tp + fp + fn else None


def _wilson(hits: float, misses: float, z: float) -> list[float] | None:
    return [*intervals.wilson(hits / (hits + misses), hits + misses, z)] if hits + misses else None
