"""From events to cells, and from cells to tallies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from streamtally._core import Floats, Ints, Label, Records, native
from streamtally.events import labels, values
from streamtally.events.prepare import Events
from streamtally.spec import Spec
from streamtally.tallies import Confusion, Grouped, Scores, Tally, bins, convert
from streamtally.tallies.group_keys import distinct_keys
from streamtally.tallies.state import HIGH, Key
from streamtally.tallies.tally import records_of
from streamtally.trackers.counts import ANY_CLASSES
from streamtally.trackers.history.cells import (
    GROUP_SCORES,
    MAX_GROUPS,
    PAIRS,
    SCORES,
    Cells,
    packed,
)

_LOGITS = (0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 16, 100)
# The lower edges of the few bins in which a group's scores are kept. Saved rows depend on them.
GROUP_EDGES = {
    "probability": (0, 0.001, 0.01, 0.02, *(k / 20 for k in range(1, 20)), 0.98, 0.99, 0.999),
    "real": (-math.inf, *(-edge for edge in reversed(_LOGITS)), 0, *_LOGITS),
}


@cache
def group_bins(scale: str) -> tuple[Ints, Ints]:
    """For each fine bin, the coarse one that holds it; for each coarse bin, its first fine one."""
    firsts = np.array([bins.first_at(scale, edge) for edge in GROUP_EDGES[scale]])
    return firsts.searchsorted(np.arange(len(bins.edges(scale))), "right") - 1, firsts


def count(events: Events, starts: Ints, spec: Spec, most: int = GROUP_SCORES) -> Cells:
    """The cells of these events, each in the period that `starts` gives, up to the kind `most`."""
    if not len(events):
        return Cells()
    period, firsts = native.factorize_bits(starts.view(np.uint64))
    names = {str(v): 0 for side in (events.y_true, events.y_pred) for v in side.values}
    names = {name: code for code, name in enumerate(names)}
    truth, said = (
        np.array([names[str(value)] for value in side.values])[side.codes]
        for side in (events.y_true, events.y_pred)
    )
    group: Any = 0
    keys: list[Key] = []
    if spec.by:
        codes, keys = distinct_keys([events.by[name] for name in spec.by], list(spec.by), str)
        group = codes + 1 if len(keys) <= MAX_GROUPS else (codes + 1) * (codes < MAX_GROUPS)
        keys = keys[:MAX_GROUPS]

    def sums_of(kind: int, *fields: tuple[Any, int]) -> tuple[Ints, Ints, Floats]:
        (periods, *rest), sums = _sums([(period, len(firsts)), *fields], events.weight)
        if kind == GROUP_SCORES:
            rest[2] = group_bins(spec.scale)[1][rest[2]]
        return starts[firsts][periods], packed(kind, *rest), sums

    groups = group, len(keys) + 1
    parts = [sums_of(PAIRS, groups, (truth, len(names)), (said, len(names)))]
    if events.score is not None and most >= SCORES:
        positive = truth == names.get(str(labels.positive(spec.pos_label)), -1)
        fine = bins.place(spec.scale, events.score, np.zeros_like(truth), positive, str)[0]
        coarse, coarse_firsts = group_bins(spec.scale)
        parts.append(sums_of(SCORES, (0, 1), (positive, 2), (fine, len(coarse))))
        if spec.by and most >= GROUP_SCORES:
            by_bin = coarse[fine], len(coarse_firsts)
            parts.append(sums_of(GROUP_SCORES, groups, (positive, 2), by_bin))
    start, cell, sums = map(np.concatenate, zip(*parts, strict=True))
    return Cells(start, cell, sums, list(names), keys)


def _sums(fields: Sequence[tuple[Any, int]], weight: Floats | None) -> tuple[list[Ints], Floats]:
    """The combinations of the fields that occur, and their sums. Each field comes with its size."""
    index = fields[0][0].astype(np.int64)
    for column, size in fields[1:]:
        index *= size
        index += column
    shape = [size for _, size in fields]
    if math.prod(shape) <= 4 * len(index):
        events = np.bincount(index)
        chosen = used = np.flatnonzero(events)
    else:
        places, firsts = native.factorize_bits(index.view(np.uint64))
        used, index, chosen = index[firsts], places, np.arange(len(firsts))
        events = np.bincount(index)
    weights = () if weight is None else (np.bincount(index, w) for w in (weight, weight * weight))
    sums = np.stack([column[chosen] for column in (events, *weights)], axis=1, dtype=np.float64)
    return list(np.unravel_index(used, shape)), sums


def are_text(cells: Cells, spec: Spec) -> bool:
    """Whether the labels are strs. As in a log, they are ints unless one of them is not."""
    used = cells.take(cells.weights[:, 0] > 0).trimmed().labels
    return isinstance(spec.pos_label, str) or not all(
        isinstance(values.label(label, keep_na=True), int) for label in used
    )


def tallies_of(cells: Cells, spec: Spec, text: bool) -> dict[str, Tally]:
    """Their sum over all periods, under CountTracker's names. Scores cover every event or none.

    The scores have only their bins, so they give no calibration or log loss.
    """
    covered = [kind for kind in (SCORES, GROUP_SCORES) if cells.events(kind) == cells.events() > 0]
    cells = cells.take(cells.weights[:, 0] > 0).trimmed()
    kind: Any = str if text else int
    names: list[Label] = list(map(kind, cells.labels))
    pos_label = None if spec.pos_label is None else kind(spec.pos_label)
    confusion, pairs = Confusion(None, pos_label, ANY_CLASSES), cells.of_kind(PAIRS)
    tallies: dict[str, Tally] = {"confusion": convert.filled(confusion, names, _records(pairs, 2))}
    if spec.by:
        tallies["groups"] = _grouped(confusion, names, pairs, spec, 2)
    classes, width = labels.classes_under_threshold(spec.pos_label), bins.WIDTHS[spec.scale]
    scores = Scores(None, classes[1], spec.scale)
    if SCORES in covered:
        tallies["scores"] = convert.filled(scores, classes, _records(cells.of_kind(SCORES), width))
        if GROUP_SCORES in covered:
            by_group = cells.of_kind(GROUP_SCORES)
            tallies["group_scores"] = _grouped(scores, classes, by_group, spec, width)
    return tallies


def _records(cells: Cells, width: int) -> Records:
    sums = np.zeros((len(cells), width))
    sums[:, :2] = cells.weights
    return records_of(width, cells.truth << HIGH | cells.other, cells.sums[:, 0], sums)


def _grouped(pattern: Tally, names: list[Label], cells: Cells, spec: Spec, width: int) -> Tally:
    cells = cells.take(np.argsort(cells.group, kind="stable"))
    cuts = cells.group.searchsorted(np.arange(1, len(cells.keys) + 1))
    overflow, *rest = np.split(_records(cells, width), cuts)
    groups = {key: records for key, records in zip(cells.keys, rest, strict=True) if len(records)}
    return convert.filled(Grouped(pattern, spec.by), names, overflow, groups)
