"""Cells: counts by period, group and pair of labels or score bin, as flat arrays.

A cell's number packs four fields, from the highest bits down:

    kind (3 bits) | group (16) | true label (22) | predicted label or score bin (22)

Group 0 has the events that are in no group. In a cell of scores, the true label is 1 for the
positive class and 0 for the rest. The later kinds use the last two fields so:

    CLASS_SCORES, GROUP_CLASS_SCORES   a label | 2 * bin, plus 1 if the label is the truth
    TOP_K                              0 | 1 if the truth has one of the highest scores
    SET_LABELS                         a label | 2 if it is true, plus 1 if it is predicted
    SET_SIZES                          an event's TP, FP and FN, in 14 bits each
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamtally._core import Floats, Ints, native
from streamtally.events import limits
from streamtally.tallies.state import Key

PAIRS, SCORES, GROUP_SCORES = 0, 1, 2  # the kinds
CLASS_SCORES, GROUP_CLASS_SCORES, TOP_K, SET_LABELS, SET_SIZES = range(3, 8)
COUNTS = (PAIRS, TOP_K, SET_LABELS, SET_SIZES)  # the kinds that are never dropped
UNGROUPED = (*COUNTS, SCORES, CLASS_SCORES)  # all but the scores by group
LABELLED = (PAIRS, CLASS_SCORES, GROUP_CLASS_SCORES, SET_LABELS)  # `truth` is a label's code
SIZE_BITS = 14
MAX_GROUPS = 10_000
MAX_CELLS = limits.MAX_CELLS
_KIND, _GROUP, _TRUTH = 60, 44, 22
_SMALL_PILE = 50_000


def packed(kind: Any, group: Any, truth: Any, other: Any) -> Ints:
    return np.asarray(kind << _KIND | group << _GROUP | truth << _TRUTH | other)


@dataclass(frozen=True)
class Cells:
    """Never changed, so copies share the arrays. A cell may come more than once."""

    start: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # minutes since the epoch
    cell: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    # A row for each cell: its events and, unless all weigh 1, their weight and squared weight.
    sums: Floats = field(default_factory=lambda: np.zeros((0, 1)))
    labels: Sequence[str] = ()
    keys: Sequence[Key] = ()  # of the groups from 1 on

    def __len__(self) -> int:
        return len(self.cell)

    def __deepcopy__(self, memo: object) -> Cells:
        return self

    @property
    def kind(self) -> Ints:
        return self.cell >> _KIND

    @property
    def group(self) -> Ints:
        return self.cell >> _GROUP & 0xFFFF

    @property
    def truth(self) -> Ints:
        return self.cell >> _TRUTH & 0x3FFFFF

    @property
    def other(self) -> Ints:
        return self.cell & 0x3FFFFF

    @property
    def weights(self) -> Floats:
        """The weight and the squared weight of each cell."""
        return self.sums[:, 1:] if self.sums.shape[1] == 3 else self.sums.repeat(2, axis=1)

    def events(self, kind: int = PAIRS) -> int:
        """How many the cells of this kind cover. PAIRS stands for sets of labels too."""
        chosen = self.kind == kind
        if kind == PAIRS:
            chosen |= self.kind == SET_SIZES
        elif kind in (CLASS_SCORES, GROUP_CLASS_SCORES):
            chosen &= self.other & 1 == 1
        return int(self.sums[chosen, 0].sum())

    def take(self, rows: slice | NDArray[Any]) -> Cells:
        return Cells(self.start[rows], self.cell[rows], self.sums[rows], self.labels, self.keys)

    def of_kind(self, *kinds: int) -> Cells:
        return self.take(self._is_of(kinds))

    def _is_of(self, kinds: Sequence[int]) -> NDArray[np.bool_]:
        return np.array([kind in kinds for kind in range(SET_SIZES + 1)])[self.kind]

    def at(self, start: int | Ints) -> Cells:
        """The same cells in other periods."""
        return replace(self, start=np.broadcast_to(start, len(self)))

    def with_groups(self, groups: Ints, keys: Sequence[Key]) -> Cells:
        """Group `i` becomes `groups[i]`."""
        old = self.group
        return replace(self, cell=self.cell + (groups[old] - old << _GROUP), keys=keys)

    def by_period(self) -> Iterator[tuple[int, Cells]]:
        """Each period's start and cells, both in order."""
        cells = self.take(np.lexsort((self.cell, self.start)))
        cuts = np.flatnonzero(np.diff(cells.start)) + 1
        for first, end in pairwise([0, *cuts.tolist(), len(cells)] if len(cells) else []):
            yield int(cells.start[first]), cells.take(slice(first, end))

    def trimmed(self) -> Cells:
        """Without the labels and the keys that no cell has."""
        pairs = self.take(self.kind == PAIRS)
        labels, groups = np.zeros(len(self.labels), bool), np.zeros(len(self.keys) + 1, bool)
        labels[self.of_kind(*LABELLED).truth] = labels[pairs.other] = True
        groups[self.group] = groups[0] = True
        keys = [self.keys[place] for place in np.flatnonzero(groups[1:]).tolist()]
        used = [self.labels[place] for place in np.flatnonzero(labels).tolist()]
        return self._with_labels(labels.cumsum() - 1, used).with_groups(groups.cumsum() - 1, keys)

    def _with_labels(self, codes: Ints, labels: Sequence[str]) -> Cells:
        cell = self.cell
        if not np.array_equal(codes, np.arange(len(codes))):
            pairs, cell = self.take(chosen := self.kind == PAIRS), cell.copy()
            cell[chosen] = packed(PAIRS, pairs.group, codes[pairs.truth], codes[pairs.other])
            rest = self.take(chosen := self._is_of(LABELLED) & ~chosen)
            cell[chosen] = packed(rest.kind, rest.group, codes[rest.truth], rest.other)
        return replace(self, cell=cell, labels=labels)

    def within(self, limit: int) -> Cells:
        """At most `limit` cells, if that can be had by dropping scores by group, scores, groups."""
        cells = self
        for kinds in UNGROUPED, COUNTS:
            cells = cells if len(cells) <= limit else cells.of_kind(*kinds)
        if len(cells) <= limit:
            return cells
        return combined([cells.with_groups(np.zeros(len(cells.keys) + 1, np.int64), ())])


def chained(parts: Iterable[Cells]) -> Cells:
    """All their cells, under one list of labels and keys. Keys past MAX_GROUPS count in group 0."""
    labels: dict[str, int] = {}
    groups: dict[Key, int] = {}

    def group_of(key: Key) -> int:
        if key not in groups and len(groups) < MAX_GROUPS:
            groups[key] = len(groups) + 1
        return groups.get(key, 0)

    recoded = []
    for part in filter(len, parts):
        part = part.trimmed() if len(groups) + len(part.keys) > MAX_GROUPS else part
        codes = [labels.setdefault(label, len(labels)) for label in part.labels]
        part = part._with_labels(np.array(codes, np.int64), ())
        recoded.append(part.with_groups(np.array([0, *map(group_of, part.keys)]), ()))
    if not recoded:
        return Cells()
    start, cell = (np.concatenate([getattr(p, n) for p in recoded]) for n in ("start", "cell"))
    weighted = any(part.sums.shape[1] == 3 for part in recoded)
    sums = np.concatenate([np.c_[p.sums[:, 0], p.weights] if weighted else p.sums for p in recoded])
    return Cells(start, cell, sums, list(labels), list(groups))


def combined(parts: Iterable[Cells]) -> Cells:
    """Their sum, with each cell once."""
    if not len(whole := chained(parts)):
        return whole
    start, cell, sums = whole.start, whole.cell, whole.sums
    places, firsts = native.factorize_bits(cell.view(np.uint64))
    if (earliest := start.min()) != start.max():
        both = (start - earliest) * len(firsts) + places
        places, firsts = native.factorize_bits(both.view(np.uint64))
    totals: Any = np.stack([np.bincount(places, column) for column in sums.T], axis=1)
    return Cells(start[firsts], cell[firsts], totals, whole.labels, whole.keys)


class Pile:
    """Cells that are added often and read seldom. They are summed whenever they have doubled."""

    def __init__(self, parts: Iterable[Cells] = ()) -> None:
        self.parts = list(filter(len, parts))
        self.size = self._summed = sum(map(len, self.parts))
        self._latest = -(2**63)

    def add(self, cells: Cells) -> None:
        if len(cells):
            self.parts.append(cells)
            self.size += len(cells)
            # Those of a later period than any before repeat none, so they count as summed.
            self._summed += int(np.count_nonzero(cells.start > self._latest))
            self._latest = max(self._latest, int(cells.start.max()))
        if self.size > 2 * self._summed + _SMALL_PILE or len(self.parts) > 500 + self.size // 500:
            self.cells()

    def cells(self) -> Cells:
        whole = combined(self.parts)
        self.parts, self.size, self._summed = [whole], len(whole), len(whole)
        return whole
