"""Picks, among all slices, the few that hold up after so many were tried and restate no other."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from streamtally._core import Floats
from streamtally.trackers.slices.reader import Reader, Scan, Slice

# The chance of naming any slice where none is bad. 5% is promised, and some tails are approximate.
LEVEL = 0.04
MAX_SLICES = 10
_SHARES = (0.15, 0.7, 0.15)  # of that chance, for slices of one, two and three conditions
_SHORTLIST = (MAX_SLICES, 4, 3)  # from each set of columns, likewise
_MARGIN = 1.5  # on an overlap that can only be estimated
_PROMISING = 3.0  # the least evidence, as a log likelihood ratio, that is worth a test


class Criterion(Protocol):
    """What makes a slice bad."""

    measures: Floats  # by period, outcome and power of the weight: what each adds to a scan's sums
    total: Floats

    def screen(self, scan: Scan) -> Floats:
        """Roughly, each slice's evidence. NaN for one that has no trials."""

    def counts(self, slice_: Slice) -> Floats: ...

    def test(self, counts: Floats, total: Floats) -> tuple[float, float]:
        """A slice's evidence against the rest of the total, and its p-value if tried alone."""


class Found(NamedTuple):
    slice: Slice
    counts: Floats
    p: float  # allowing for the number of slices


def search(reader: Reader, criterion: Criterion) -> list[Found]:
    """Strongest evidence first. More conditions need more, since there are more such slices."""
    tried, shortlist = Counter[int](), list[Slice]()
    for scan in reader.scans(criterion.measures):
        with np.errstate(all="ignore"):
            evidence = criterion.screen(scan)
        tried[size := len(scan.columns)] += int(np.isfinite(evidence).sum())
        rows = np.flatnonzero(evidence > _PROMISING)
        best = rows[np.argsort(-evidence[rows], kind="stable")[: _SHORTLIST[size - 1]]]
        shortlist += map(scan.slice_at, best.tolist())
    shares = sum(_SHARES[size - 1] for size in tried)
    factors = {size: count * shares / _SHARES[size - 1] for size, count in tried.items()}
    ranked = []
    for slice_ in shortlist:
        evidence_, p = criterion.test(counts := criterion.counts(slice_), criterion.total)
        if (p := p * (factor := factors[len(slice_)])) <= LEVEL:
            ranked.append((round(evidence_ - math.log(factor), 6), Found(slice_, counts, p)))
    named: list[Found] = []
    for _, found in sorted(ranked, key=lambda pair: -pair[0]):
        shared = sum(_overlaps(reader, criterion, found, named))
        apart = np.maximum(found.counts - shared, 0)
        rest = np.maximum(criterion.total - sum(better.counts for better in named), apart)
        if criterion.test(apart, rest)[1] * factors[len(found.slice)] <= LEVEL:
            named.append(found)
        if len(named) == MAX_SLICES:
            break
    return named


def _overlaps(
    reader: Reader, criterion: Criterion, found: Found, named: list[Found]
) -> Iterator[Floats]:
    """The counts that it shares with each better slice."""
    for better in named:
        if reader.knows(both := [*found.slice, *better.slice]):
            yield criterion.counts(both)
            continue
        # No table has all their columns. Each further condition is taken to pass as often as it
        # does beside the earlier one that it goes with most.
        weight = reader.weight(found.slice)
        for at, condition in enumerate(better.slice, len(found.slice)):
            beside = [[given] if reader.knows([given, condition]) else [] for given in both[:at]]
            shares = [reader.weight([*own, condition]) / reader.weight(own) for own in beside]
            weight *= max(shares) * all(shares)
        yield better.counts * min(_MARGIN * weight / reader.weight(better.slice), 1)
