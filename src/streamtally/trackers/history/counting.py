"""From events to cells, and from cells to tallies."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints, Label, Records, native
from streamtally.events import labels, values
from streamtally.events.calendar import coded_starts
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
from streamtally.tallies.coded import Coded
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

_Part = tuple[Ints, Ints, Floats]  # the starts, numbers and sums of some cells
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


def count(events: Events, starts: Ints | Coded, spec: Spec, most: int = GROUP_SCORES) -> Cells:
    """The cells of these events, each in the period that `starts` gives, up to the kind `most`."""
    if not len(events):
        return Cells()
    periods = starts if isinstance(starts, Coded) else coded_starts(starts)
    names = {str(v): 0 for side in (events.y_true, events.y_pred) for v in side.values}
    table = events.class_scores
    names |= dict.fromkeys(map(str, table.classes if table else ()), 0)
    names = {name: code for code, name in enumerate(names)}
    truth, said = (
        Coded(side.codes, [names[str(value)] for value in side.values])
        for side in (events.y_true, events.y_pred)
    )
    nothing = groups = Coded(np.zeros(len(events), np.int32), [0])
    keys: list[Key] = []
    if spec.by:
        codes, keys = distinct_keys([events.by[name] for name in spec.by], list(spec.by), str)
        groups = Coded(codes, [code + 1 if code < MAX_GROUPS else 0 for code in range(len(keys))])
        keys = keys[:MAX_GROUPS]

    def sums_of(kind: int, *fields: Coded, rows: slice | Ints = slice(None)) -> _Part:
        """The fields are a cell's group, truth and other, and their values are those in the cell.

        Where an event has several entries, `rows` has the event of each.
        """
        fields = periods[rows], *fields
        weight = None if events.weight is None else events.weight[rows]
        found, sums = sums_by([(field.codes, len(field.values)) for field in fields], weight)
        start, *rest = (_values_at(f, at) for f, at in zip(fields, found, strict=True))
        return start, packed(kind, *rest), sums

    if spec.multilabel:
        from streamtally.events import label_sets

        rows, label, outcome, named = label_sets.outcomes(events.y_true, events.y_pred)
        names = dict.fromkeys(named, 0)
        kinds = label_sets.TP, label_sets.FP, label_sets.FN
        tp, fp, fn = (np.bincount(rows[outcome == k], minlength=len(events)) for k in kinds)
        sizes, index = np.unique((tp << SIZE_BITS | fp) << SIZE_BITS | fn, return_inverse=True)
        # The sizes fill the last two fields together.
        parts = [sums_of(SET_SIZES, groups, nothing, Coded(index, sizes.tolist()))]
        if len(rows):
            by_label = Coded(label, range(len(names))), Coded(outcome, range(4))
            parts.append(sums_of(SET_LABELS, groups[rows], *by_label, rows=rows))
    else:
        parts = [sums_of(PAIRS, groups, truth, said)]
    if spec.top_k:
        hits = Coded(in_top_k(events, spec.top_k).codes, range(2))
        parts.append(sums_of(TOP_K, groups, nothing, hits))
    if table is not None and most >= SCORES:
        rows = np.repeat(np.arange(len(events)), len(table.classes))
        label = np.tile([names[str(each)] for each in table.classes], len(events))
        is_true = label == _values_at(truth, truth.codes)[rows]
        coarse, coarse_firsts = group_bins(spec.scale)
        fine = bins.place(spec.scale, table.scores.ravel(), np.zeros_like(rows), is_true, str)[0]
        by_class = Coded(label, range(len(names)))
        by_bin = Coded(2 * fine + is_true, range(2 * len(coarse)))
        parts.append(sums_of(CLASS_SCORES, nothing[rows], by_class, by_bin, rows=rows))
        if spec.by and most >= GROUP_SCORES:
            halves = [2 * first + half for first in coarse_firsts.tolist() for half in (0, 1)]
            by_bin = Coded(2 * coarse[fine] + is_true, halves)
            parts.append(sums_of(GROUP_CLASS_SCORES, groups[rows], by_class, by_bin, rows=rows))
    if events.score is not None and most >= SCORES:
        code = names.get(str(labels.positive(spec.pos_label)), -1)
        positive = (np.array(truth.values) == code).take(truth.codes)
        fine = bins.place(spec.scale, events.score, np.zeros(len(events), np.int64), positive, str)[
            0
        ]
        coarse, coarse_firsts = group_bins(spec.scale)
        by_class = Coded(positive, range(2))
        parts.append(sums_of(SCORES, nothing, by_class, Coded(fine, range(len(coarse)))))
        if spec.by and most >= GROUP_SCORES:
            by_bin = Coded(coarse[fine], coarse_firsts.tolist())
            parts.append(sums_of(GROUP_SCORES, groups, by_class, by_bin))
    start, cell, sums = map(np.concatenate, zip(*parts, strict=True))
    return Cells(start, cell, sums, list(names), keys)


def _values_at(field: Coded, codes: Ints) -> Ints:
    return codes if isinstance(field.values, range) else np.array(field.values, np.int64)[codes]


def sums_by(fields: Sequence[tuple[Any, int]], weight: Floats | None) -> tuple[list[Ints], Floats]:
    """The combinations of the fields that occur, and their sums. Each field comes with its size."""
    shape = [size for _, size in fields]
    varying = [field for field in fields if field[1] > 1] or fields[:1]
    dense = math.prod(shape) <= 4 * len(fields[0][0])
    if dense and weight is None:
        columns = [np.ascontiguousarray(column, np.int32) for column, _ in varying]
        events = native.count_combinations(columns, [size for _, size in varying])
        used = np.flatnonzero(events > 0)
        return _unravelled(used, shape), events[used, None].astype(np.float64)
    index = varying[0][0].astype(np.int64)
    for column, size in varying[1:]:
        index *= size
        index += column
    if (
        weight is None and math.prod(shape) < 2**31
    ):  # Such short numbers sort sooner than they hash.
        used, events = np.unique(index.astype(np.int32), return_counts=True)
        return _unravelled(used, shape), events[:, None].astype(np.float64)
    if dense:
        events = np.bincount(index)
        chosen = used = np.flatnonzero(events)
    else:
        places, firsts = native.factorize_bits(index.view(np.uint64))
        used, index, chosen = index[firsts], places, np.arange(len(firsts))
        events = np.bincount(index)
    weights = () if weight is None else (np.bincount(index, w) for w in (weight, weight * weight))
    sums = np.stack([column[chosen] for column in (events, *weights)], axis=1, dtype=np.float64)
    return _unravelled(used, shape), sums


def _unravelled(index: NDArray[Any], shape: Sequence[int]) -> list[Ints]:
    """As `np.unravel_index`, which divides several times more slowly."""
    fields = []
    for size in reversed(shape):
        rest = index // size
        fields.append((index - rest * size).astype(np.int64))
        index = rest
    return fields[::-1]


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
