"""Finds the slices in which a metric is worse than in the rest."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from streamtally._core import Floats
from streamtally.report.explanation import BadSlice
from streamtally.trackers import outcomes
from streamtally.trackers.sections.figures import defined
from streamtally.trackers.slices.reader import Reader, Scan, Slice
from streamtally.trackers.slices.search import Found, search
from streamtally.trackers.slices.tables import Tables


def slices(tables: Tables, metric: str) -> tuple[BadSlice, ...]:
    if not len(tables.cell):
        return ()
    reader = Reader(tables)
    found = search(reader, _IsBad(reader, metric))
    return tuple(BadSlice(**described(reader, each, metric)) for each in found)


def described(reader: Reader, found: Found, metric: str) -> dict[str, Any]:
    """The fields of a slice in the report, which are of the last period."""
    own = found.counts.sum(axis=0)[-1, :, 0]
    conditions = sorted(found.slice, key=lambda condition: condition.column)
    return {
        "key": {reader.columns[each.column].name: each.value for each in conditions},
        "text": " and ".join(each.text for each in conditions),
        "metric": metric,
        "total": float(own.sum()),
        "outcomes": tuple(own.tolist()),
        "value": defined(float(outcomes.value(metric, own))),
        "rest": defined(float(outcomes.value(metric, np.maximum(reader.total[-1, :, 0] - own, 0)))),
        "p": found.p,
    }


class _IsBad:
    """Ranks by likelihood ratio, and tests by Fisher's exact test."""

    def __init__(self, reader: Reader, metric: str) -> None:
        self._reader, self.total = reader, reader.counts(())
        self.measures = np.zeros((1, outcomes.KINDS, 2, 4))  # hits, misses, and their squares
        for side, kinds in enumerate(outcomes.TRIALS[metric]):
            self.measures[0, kinds, 0, side] = self.measures[0, kinds, 1, 2 + side] = 1

    def counts(self, slice_: Slice) -> Floats:
        return self._reader.counts(slice_)

    def _sums(self, counts: Floats) -> Floats:
        return np.tensordot(counts[0], self.measures, 3)

    def screen(self, scan: Scan) -> Floats:
        table = _in_trials(scan.sums.T, self._sums(self.total)[:, None])
        return np.where(table[0] + table[1] > 0, _evidence(*table), np.nan)

    def test(self, counts: Floats, total: Floats) -> tuple[float, float]:
        with np.errstate(all="ignore"):
            table = _in_trials(self._sums(counts), self._sums(total))
            evidence = float(_evidence(*table))
        return evidence, _tail(*(round(float(x)) for x in table)) if evidence > 0 else 1.0


def _in_trials(own: Floats, total: Floats) -> Any:
    """Hits and misses inside and outside, in units of the heaviest usual weight among them."""
    sizes = [np.nan_to_num(sums[2 + side] / sums[side]) for sums in (own, total) for side in (0, 1)]
    size = np.maximum(np.maximum(*sizes[:2]), np.maximum(*sizes[2:]))
    return np.concatenate([own[:2], np.maximum(total[:2] - own[:2], 0)]) / size


def _evidence(hits: Any, misses: Any, other_hits: Any, other_misses: Any) -> Any:
    def fit(good: Any, bad: Any) -> Any:
        return sum(x * np.log(np.where(x > 0, x / (good + bad), 1)) for x in (good, bad))

    gain = fit(hits, misses) + fit(other_hits, other_misses)
    gain -= fit(hits + other_hits, misses + other_misses)
    return np.where(misses * other_hits > hits * other_misses, gain, 0)


def _tail(hits: int, misses: int, other_hits: int, other_misses: int) -> float:
    """The chance of so many misses inside, or more, were they spread at random."""
    cells = hits, misses, other_hits, other_misses
    margins = hits + misses, other_hits + other_misses, hits + other_hits, misses + other_misses
    first = sum(math.lgamma(n + 1) for n in margins)
    first -= sum(math.lgamma(n + 1) for n in (*cells, sum(cells)))
    # The terms fall off like a bell's, so those past twenty of its widths add nothing.
    more = np.arange(float(min(hits, other_misses, 100 + 20 * math.isqrt(misses))))
    ratios = (hits - more) * (other_misses - more) / ((misses + more + 1) * (other_hits + more + 1))
    return min(math.exp(first) * (1 + float(ratios.cumprod().sum())), 1.0)
