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
from streamtally.tallies import (
    ClassScores,
    Confusion,
    Grouped,
    MultiLabel,
    Scores,
    Tally,
    bins,
    convert,
)
from streamtally.tallies.group_keys import distinct_keys
from streamtally.tallies.multilabel import event_keys
from streamtally.tallies.state import HIGH, Key
from streamtally.tallies.tally import records_of
from streamtally.trackers.counts import ANY_CLASSES, HIT_OR_MISS, in_top_k
from streamtally.trackers.history.cells import (
    CLASS_SCORES,
    GROUP_CLASS_SCORES,
    GROUP_SCORES,
    MAX_GROUPS,
    PAIRS,
    SCORES,
    SET_LABELS,
    SET_SIZES,
    SIZE_BITS,
    TOP_K,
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
    table = events.class_scores
    names |= dict.fromkeys(map(str, table.classes if table else ()), 0)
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

    def sums_of(
        kind: int, *fields: tuple[Any, int], rows: slice | Ints = slice(None)
    ) -> tuple[Ints, Ints, Floats]:
        """`rows` has the event of each entry, where an event has several."""
        weight = None if events.weight is None else events.weight[rows]
        (periods, *rest), sums = sums_by([(period[rows], len(firsts)), *fields], weight)
        if kind == GROUP_CLASS_SCORES:
            rest[2] = 2 * group_bins(spec.scale)[1][rest[2] >> 1] + (rest[2] & 1)
        if kind == GROUP_SCORES:
            rest[2] = group_bins(spec.scale)[1][rest[2]]
        return starts[firsts][periods], packed(kind, *rest), sums

    groups = group, len(keys) + 1

    def groups_of(rows: Ints) -> tuple[Any, int]:
        return group[rows] if spec.by else 0, len(keys) + 1

    if spec.multilabel:
        from streamtally.events import label_sets

        rows, label, outcome, named = label_sets.outcomes(events.y_true, events.y_pred)
        names = dict.fromkeys(named, 0)
        kinds = label_sets.TP, label_sets.FP, label_sets.FN
        tp, fp, fn = (np.bincount(rows[outcome == k], minlength=len(events)) for k in kinds)
        sizes, index = np.unique((tp << SIZE_BITS | fp) << SIZE_BITS | fn, return_inverse=True)
        start, cell, sums = sums_of(SET_SIZES, groups, (0, 1), (index, len(sizes)))
        place = Cells(start, cell).other
        parts = [(start, cell - place + sizes[place], sums)]
        if len(rows):
            by_label = (label, len(names)), (outcome, 4)
            parts.append(sums_of(SET_LABELS, groups_of(rows), *by_label, rows=rows))
    else:
        parts = [sums_of(PAIRS, groups, (truth, len(names)), (said, len(names)))]
    if spec.top_k:
        parts.append(sums_of(TOP_K, groups, (0, 1), (in_top_k(events, spec.top_k).codes, 2)))
    if table is not None and most >= SCORES:
        rows = np.repeat(np.arange(len(events)), len(table.classes))
        label = np.tile([names[str(each)] for each in table.classes], len(events))
        is_true, (coarse, coarse_firsts) = label == truth[rows], group_bins(spec.scale)
        fine = bins.place(spec.scale, table.scores.ravel(), np.zeros_like(rows), is_true, str)[0]
        by_class, by_bin = (label, len(names)), (2 * fine + is_true, 2 * len(coarse))
        parts.append(sums_of(CLASS_SCORES, (0, 1), by_class, by_bin, rows=rows))
        if spec.by and most >= GROUP_SCORES:
            by_bin = 2 * coarse[fine] + is_true, 2 * len(coarse_firsts)
            parts.append(sums_of(GROUP_CLASS_SCORES, groups_of(rows), by_class, by_bin, rows=rows))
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


def sums_by(fields: Sequence[tuple[Any, int]], weight: Floats | None) -> tuple[list[Ints], Floats]:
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
    optional = SCORES, GROUP_SCORES, CLASS_SCORES, GROUP_CLASS_SCORES, TOP_K
    covered = [kind for kind in optional if cells.events(kind) == cells.events() > 0]
    cells = cells.take(cells.weights[:, 0] > 0).trimmed()
    kind: Any = str if text else int
    names: list[Label] = list(map(kind, cells.labels))
    if spec.multilabel:
        return _of_label_sets(cells, names, spec)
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
    if CLASS_SCORES in covered and names:
        tallies |= _of_class_scores(cells, names, spec, GROUP_CLASS_SCORES in covered)
    if spec.top_k and (TOP_K in covered or not len(cells)):
        ranks = cells.of_kind(TOP_K)
        keys = 1 << HIGH | ranks.other
        tallies["top_k"] = convert.filled(Confusion(), HIT_OR_MISS, _records(ranks, 2, keys))
        if spec.by:
            tallies["group_top_k"] = _grouped(Confusion(), HIT_OR_MISS, ranks, spec, 2, keys)
    return tallies


def _of_label_sets(cells: Cells, names: list[Label], spec: Spec) -> dict[str, Tally]:
    cells, pattern = cells.of_kind(SET_LABELS, SET_SIZES), MultiLabel(None, ANY_CLASSES)
    sizes = (cells.cell >> SIZE_BITS * place & 2**SIZE_BITS - 1 for place in (2, 1, 0))
    keys = np.where(cells.kind == SET_SIZES, event_keys(*sizes), cells.truth << HIGH | cells.other)
    tallies: dict[str, Tally] = {
        "confusion": convert.filled(pattern, names, _records(cells, 2, keys))
    }
    return tallies | ({"groups": _grouped(pattern, names, cells, spec, 2, keys)} if spec.by else {})


def _of_class_scores(
    cells: Cells, names: list[Label], spec: Spec, by_group: bool
) -> dict[str, Tally]:
    whole, width = cells.of_kind(CLASS_SCORES), bins.WIDTHS[spec.scale]
    codes = np.unique(whole.truth)
    classes = [names[code] for code in codes.tolist()]
    pattern = ClassScores(classes, None, spec.scale)

    def keys(own: Cells) -> Ints:
        return (2 * codes.searchsorted(own.truth) + (own.other & 1)) << HIGH | own.other >> 1

    scores = convert.filled(pattern, classes, _records(whole, width, keys(whole)))
    if not by_group:
        return {"scores": scores}
    parts = cells.of_kind(GROUP_CLASS_SCORES)
    grouped = _grouped(pattern, classes, parts, spec, width, keys(parts))
    return {"scores": scores, "group_scores": grouped}


def _records(cells: Cells, width: int, keys: Ints | None = None) -> Records:
    sums = np.zeros((len(cells), width))
    sums[:, :2] = cells.weights
    keys = cells.truth << HIGH | cells.other if keys is None else keys
    return records_of(width, keys, cells.sums[:, 0], sums)


def _grouped(
    pattern: Tally,
    names: list[Label],
    cells: Cells,
    spec: Spec,
    width: int,
    keys: Ints | None = None,
) -> Tally:
    order = np.argsort(cells.group, kind="stable")
    cuts = cells.group[order].searchsorted(np.arange(1, len(cells.keys) + 1))
    overflow, *rest = np.split(_records(cells, width, keys)[order], cuts)
    groups = {key: records for key, records in zip(cells.keys, rest, strict=True) if len(records)}
    return convert.filled(Grouped(pattern, spec.by), names, overflow, groups)
