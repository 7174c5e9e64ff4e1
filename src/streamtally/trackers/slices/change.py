"""Splits a change against a baseline into other traffic and a worse model, and finds where.

Period 0 is the baseline, and period 1 is now. Traffic is alike if it has the same true class,
positive or not, and the same values in the columns whose mix has shifted.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from streamtally._core import Floats
from streamtally.report.explanation import ChangedSlice
from streamtally.trackers import outcomes
from streamtally.trackers.outcomes import FN, FP, RIGHT, TP, WRONG
from streamtally.trackers.sections.figures import defined
from streamtally.trackers.slices.bad import described
from streamtally.trackers.slices.reader import Reader, Scan, Slice
from streamtally.trackers.slices.search import search
from streamtally.trackers.slices.tables import Tables

_SHIFT_LEVEL = 0.01  # the chance of calling any column shifted where none is
_CLASSES = ([TP], [FN]), ([RIGHT], [FP, WRONG])  # right and wrong, for each true class


def explained(now: Tables, then: Tables, metric: str, diff: float | None) -> dict[str, Any]:
    """The further fields of a change. `diff` is None unless it is one of this metric."""
    if not (now.weight and then.weight) or now.positive != then.positive:
        return {}
    reader = Reader(Tables.combined([then.over(now.names, 3).at(0), now.at(1)]), periods=2)
    shifted = [at for at in range(len(reader.columns)) if _has_shifted(reader, at)]
    shifted.sort(key=lambda at: -abs(_mix(reader.counts((), [at]), metric) or 0))
    mix = _mix(reader.counts((), shifted[: min(reader.order, 2)]), metric)
    found, total = [], reader.total[1, :, 0]
    for each in search(reader, _GotWorse(reader, metric, shifted[:1])):
        before, after = each.counts[..., 0].sum(axis=0)
        unchanged = total - after + _as_before(each.counts)
        part = float(outcomes.value(metric, total) - outcomes.value(metric, unchanged))
        baseline = defined(float(outcomes.value(metric, before)))
        if part < 0:
            found.append(
                ChangedSlice(**described(reader, each, metric), baseline=baseline, part=part)
            )
    fields = {"shifted": tuple(reader.columns[at].name for at in shifted), "slices": tuple(found)}
    return fields if diff is None or mix is None else fields | {"mix": mix, "within": diff - mix}


def _has_shifted(reader: Reader, column: int) -> bool:
    """By a chi-square test on the values that are known."""
    w, w2 = reader.counts((), [column])[1:].sum(axis=2).transpose(2, 0, 1)
    used = w.sum(axis=1) > 0
    if used.sum() < 2 or not w.sum(axis=0).all():
        return False
    events = w[used] * w.sum(axis=0) / w2.sum(axis=0)
    expected = np.outer(events.sum(axis=1), events.sum(axis=0)) / events.sum()
    p = special.chdtrc(len(events) - 1, ((events - expected) ** 2 / expected).sum())
    return bool(p * len(reader.columns) <= _SHIFT_LEVEL)


def _as_before(counts: Floats) -> Floats:
    """The outcomes of today's traffic, had it fared as like traffic did, where there was any."""
    then, now = counts[..., 0].transpose(1, 0, 2)
    result = now.copy()
    for right, wrong in _CLASSES:
        kinds = right + wrong
        earlier, later = (own[:, kinds].sum(axis=1, keepdims=True) for own in (then, now))
        scaled = then[:, kinds] * later / np.where(earlier, earlier, 1)
        result[:, kinds] = np.where(earlier > 0, scaled, now[:, kinds])
    totals: Floats = result.sum(axis=0)
    return totals


def _mix(counts: Floats, metric: str) -> float | None:
    before = outcomes.value(metric, counts[:, 0, :, 0].sum(axis=0))
    return defined(float(outcomes.value(metric, _as_before(counts)) - before))


class _GotWorse:
    """Whether the odds of an error rose, and by more than in the rest: a Mantel-Haenszel test."""

    def __init__(self, reader: Reader, metric: str, strata: list[int]) -> None:
        self._reader, self._strata = reader, strata
        self._classes = _CLASSES[: 1 if metric == "recall" else 2]
        self.total = reader.counts((), strata)
        # The right and the wrong of each period, by class.
        self.measures = np.zeros((2, outcomes.KINDS, 2, 4 * len(self._classes)))
        for number, sides in enumerate(self._classes):
            for period, side in np.ndindex(2, 2):
                self.measures[period, sides[side], 0, 4 * number + 2 * period + side] = 1
        self._size = self._usual_weight(self.total)
        self._odds = _odds_ratio(self._tables(self.total) / self._size)[0]
        self._crude = _odds_ratio(self._tables(self.total.sum(0, keepdims=True)) / self._size)[0]

    def _tables(self, counts: Floats) -> Floats:
        """Four rows, with a column for each stratum and class."""
        return np.tensordot(counts, self.measures, 3).reshape(-1, 4).T

    def _usual_weight(self, counts: Floats) -> float:
        """That of the right or of the wrong, whichever is heavier."""
        sums = counts.sum(axis=(0, 1))
        sides = ([k for own in self._classes for k in own[side]] for side in (0, 1))
        pairs = [sums[kinds].sum(axis=0) for kinds in sides]
        return float(max((w2 / w for w, w2 in pairs if w > 0), default=1))

    def screen(self, scan: Scan) -> Floats:
        tables = scan.sums.reshape(len(scan.sums), -1, 4).transpose(2, 1, 0) / self._size
        # A slice that spans the strata has the shift in its figures, as the whole has.
        odds = self._odds if set(self._strata) & set(scan.columns) else self._crude
        expected, variance = (own.sum(axis=0) for own in _expected(tables, odds))
        excess = np.maximum(tables[3].sum(axis=0) - expected, 0)
        return np.where(variance > 0, excess**2 / variance / 2, np.nan)

    def counts(self, slice_: Slice) -> Floats:
        if self._reader.knows(slice_, self._strata):
            return self._reader.counts(slice_, self._strata)
        # No table has the strata too. Its conditions are taken to tell of them independently.
        whole, shares = self.total[..., :1], self.total[..., :1]
        for condition in slice_:
            if self._reader.knows([condition], self._strata):
                own = self._reader.counts([condition], self._strata)[..., :1]
                shares = shares * own / np.where(whole, whole, 1)
        sums = shares.sum(axis=0)
        return self._reader.counts(slice_) * shares / np.where(sums, sums, 1)

    def test(self, counts: Floats, total: Floats) -> tuple[float, float]:
        size = max(self._size, self._usual_weight(counts))
        own, rest = (self._tables(c) / size for c in (counts, np.maximum(total - counts, 0)))
        odds, doubt = _odds_ratio(rest)
        expected, variance = _expected(own, max(odds, 1))
        # A stratum cannot have fewer errors now than this, so only those above it vary.
        least = np.maximum(own[3] - own[0], 0)
        seen, mean, spread = (float(x.sum()) for x in (own[3] - least, expected - least, variance))
        if spread <= 0 or seen <= mean:
            return 0.0, 1.0
        # The tail is that of a binomial with this mean and variance, less sure for the rest's odds.
        widening, chance = 1 + spread * doubt, min(max(1 - spread / mean, 1e-6), 1 - 1e-6)
        errors, trials = seen / widening, mean / widening / chance
        p = special.betainc(errors + 0.5, max(trials - errors, 0) + 0.5, chance)  # a mid-p value
        return (seen - mean) ** 2 / (spread * widening) / 2, float(p)


def _odds_ratio(tables: Floats) -> tuple[float, float]:
    """How the odds of an error have risen over all strata, and the variance of its logarithm."""
    tables = tables[:, tables.sum(axis=0) > 0]
    right, wrong, right_now, wrong_now = tables
    top, bottom = (
        float((x / tables.sum(axis=0)).sum()) for x in (wrong_now * right, right_now * wrong)
    )
    odds = (top + 0.25) / (bottom + 0.25)
    information = float(_expected(tables, odds)[1].sum())
    return odds, 1 / information if information > 0 else 0.0 if tables.size else math.inf


def _expected(tables: Floats, odds: float) -> tuple[Floats, Floats]:
    """The mean and the variance of the errors now, given the margins and this odds ratio."""
    total, now, wrong = tables.sum(axis=0), tables[2] + tables[3], tables[1] + tables[3]
    with np.errstate(all="ignore"):
        linear = total + (odds - 1) * (now + wrong)
        root = np.sqrt(np.maximum(linear**2 - 4 * (odds - 1) * odds * now * wrong, 0))
        mean = np.nan_to_num(2 * odds * now * wrong / (linear + root))
        cells = np.maximum([mean, now - mean, wrong - mean, total - now - wrong + mean], 0)
        variance = 1 / (1 / cells).sum(axis=0) * total / np.maximum(total - 1, 1)
    return mean, np.where(variance > 1e-9, variance, 0)
