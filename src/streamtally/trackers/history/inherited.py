"""The periods of a window as cells, for a store that was written before it had a history."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from streamtally.events import labels
from streamtally.events.calendar import MINUTE_NANOS
from streamtally.tallies import Tally, read
from streamtally.tallies.state import HIGH, LOW, half, has_labels
from streamtally.trackers.counts import OF_SCORES, CountTracker
from streamtally.trackers.history.cells import (
    GROUP_SCORES,
    MAX_GROUPS,
    PAIRS,
    SCORES,
    Cells,
    combined,
    packed,
)
from streamtally.trackers.history.counting import group_bins
from streamtally.windows.periods import Periods


def step_of(window: Periods) -> int:
    """The fewest minutes that are also whole periods of the window."""
    return math.lcm(window._length, MINUTE_NANOS * window._parts) // (MINUTE_NANOS * window._parts)


def cells_of(counts: CountTracker) -> Cells:
    """All that its tallies still keep, each period at the minute in which it starts."""
    kinds = {"groups" if "groups" in counts.tallies else "confusion": PAIRS}
    kinds |= {"scores": SCORES, "group_scores": GROUP_SCORES}
    if counts.spec.multilabel:
        return Cells()
    if counts.spec.class_scores:
        del kinds["scores"], kinds["group_scores"]
    found = [(name, counts.tallies[name]) for name in kinds if name in counts.tallies]
    if OF_SCORES.issuperset(name for name, _ in found):
        return Cells()
    return combined(part for name, t in found for part in _parts(t, kinds[name], counts))


def _parts(tally: Tally, kind: int, counts: CountTracker) -> Iterator[Cells]:
    window, state = tally.window, read.kept(tally)
    assert isinstance(window, Periods)
    names, keys = list(map(str, state.labels)), list(state.groups)[:MAX_GROUPS]
    dumps = list(state.dumps())
    records = np.concatenate([dump.records for dump in dumps])
    group = np.repeat(np.arange(len(dumps)), [len(dump.records) for dump in dumps])
    group[group > MAX_GROUPS] = 0
    group, records = group[usable := has_labels(records["key"])], records[usable]
    truth, other = half(records["key"], HIGH), half(records["key"], LOW)
    if kind != PAIRS:
        positive = str(labels.positive(counts.spec.pos_label))
        truth = np.array([name == positive for name in names], np.int64)[truth]
    if kind == GROUP_SCORES:
        coarse, firsts = group_bins(counts.spec.scale)
        other = firsts[coarse[other]]
    numbers, places = np.unique(records["tag"], return_inverse=True)
    starts = np.array([window._begins(n) // MINUTE_NANOS for n in numbers.tolist()], np.int64)
    sums = np.c_[records["n"], records["sums"][:, :2]]
    sums = sums[:, :1] if (sums == sums[:, :1]).all() else sums
    yield Cells(starts[places], packed(kind, group, truth, other), sums, names, keys)
