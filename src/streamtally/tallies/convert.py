"""The same events with other labels or keys. Windows stay as they are."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np

from streamtally._core import Label, Records
from streamtally.tallies import bins, read
from streamtally.tallies.accumulator import MOST_CLASSES
from streamtally.tallies.confusion import Confusion
from streamtally.tallies.grouped import Grouped
from streamtally.tallies.state import Key, State, unwindowed
from streamtally.tallies.tally import Tally

T = TypeVar("T", bound=Tally)


def with_text_labels(tally: T) -> T:
    twin = copy.copy(tally)
    twin._as_text()
    return twin


def take_type_of(tally: Tally, label: Label) -> None:
    """Has a tally with no labels yet refuse any that is not of this one's type."""
    with tally._guard:
        if not tally._book.labels:
            tally._book.add(label)


def filled(
    pattern: T, labels: list[Label], records: Records, groups: Mapping[Key, Records] = {}
) -> T:
    """A tally like `pattern`, which has no window, with these cells. Equal ones are added up."""
    dumps = {key: unwindowed(cells) for key, cells in groups.items()}
    return pattern.clone()._install(State(labels, unwindowed(records), dumps))


def take_negative(tally: Tally, label: Label) -> None:
    """Has Scores with no `pos_label`, and no negative label yet, refuse any other than this."""
    with tally._guard:
        if set(tally._book.labels) <= {1}:
            tally._book.add(label)


def lift_class_limit(tally: Tally) -> None:
    """Lets a tally that has `max_classes` hold as many as any can."""
    if "max_classes" in read.pattern(tally)._settings():
        tally._max_classes = read.pattern(tally)._max_classes = MOST_CLASSES


def with_keys(grouped: Grouped[Any], change: Callable[[Key], Key]) -> Grouped[Any]:
    """Groups whose keys become equal are added up."""
    with grouped._guard:
        state = grouped._export()
    result = grouped.clone()._install(state._replace(groups={}))
    for key, dump in state.groups.items():
        result._absorb_group(change(key), dump, math.inf)
    return result


def only_groups(grouped: Grouped[Any], passes: Callable[[Key], bool]) -> Grouped[Any]:
    """Without the other groups, and without the overflow."""
    state = read.kept(grouped)
    main = state.main._replace(records=state.main.records[:0])
    groups = {key: dump for key, dump in state.groups.items() if passes(key)}
    return grouped.clone()._install(State(state.labels, main, groups))


def with_first_groups(grouped: Grouped[Any], cells: int) -> Grouped[Any]:
    """With a limit on groups that holds about so many cells. The later ones join the overflow."""
    state = read.kept(grouped)
    sizes = np.cumsum([len(dump.records) for dump in state.groups.values()])
    limit = max(int(sizes.searchsorted(cells, "right")), 1)
    result = Grouped(read.pattern(grouped), grouped.by, limit)._install(state._replace(groups={}))
    for key, dump in state.groups.items():
        result._absorb_group(key, dump, limit)
    return result


def at_threshold(tally: Tally, threshold: float, classes: list[Label], named: bool) -> Tally:
    """The Confusion of a Scores, or of each group of one. `classes` are the rest and the positive.

    If `named`, the positive class is the result's `pos_label`.
    """
    scores: Any = read.pattern(tally)
    first = bins.first_at(scores.scale, threshold)
    with tally._guard:
        state = tally._export()
    as_pairs = partial(bins.as_pairs, labels=state.labels, positive=scores._positive, first=first)
    result: Tally = Confusion(tally.window, classes[1] if named else None)
    if isinstance(tally, Grouped):
        result = Grouped(result, tally.by, tally._max_groups)
    return result._install(state.with_records(as_pairs)._replace(labels=classes))
