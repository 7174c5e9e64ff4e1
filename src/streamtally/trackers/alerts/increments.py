"""Feeds detectors with what is new: the rows of a batch, or the growth of a tally."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from streamtally._core import Ints, Label
from streamtally.events.labels import in_use
from streamtally.tallies import Tally, read
from streamtally.tallies.group_keys import distinct_keys
from streamtally.tallies.state import HIGH, LOW, Key, half
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.alerts.places import MAX_GROUPS
from streamtally.trackers.alerts.trials import Increments

if TYPE_CHECKING:  # `Alert` works in a slim install, which has no Arrow.
    from streamtally.events.prepare import Events


class Sums(NamedTuple):
    n: int
    w: float
    w2: float


# By group (None for no group), true label and predicted label.
CellSums: TypeAlias = dict[tuple[Key | None, str, str], Sums]
_NOTHING = Sums(0, 0.0, 0.0)


def add_rows(detectors: Sequence[Detector], events: Events) -> None:
    """Tests after every row."""
    y_true, y_pred = events.y_true, events.y_pred
    w = np.ones(len(events)) if events.weight is None else events.weight
    used: set[Label] = in_use(y_true, events.weight) | in_use(y_pred, events.weight)
    groups, keys = groups_of(events)
    for detector in detectors if used else ():
        ordered = sorted(used, key=str)
        code = dict(zip(ordered, detector.label_codes(ordered).tolist(), strict=True))
        truth, guess = (
            np.array([code.get(value, 0) for value in column.values])[column.codes]
            for column in (y_true, y_pred)
        )
        cells = Increments(groups, truth, guess, w, w * w, events.unit)
        detector.add_each(cells, partial(_seconds, events), keys)
    for detector in () if used else detectors:
        detector.events += len(events)


def groups_of(events: Events) -> tuple[Ints, list[Key | None]]:
    """Each row's place in a list of the groups."""
    if not events.by:
        return np.zeros(len(events), np.int64), [None]
    groups, keys = distinct_keys(list(events.by.values()), list(events.by), str)
    return groups.astype(np.int64), list(keys)


def _seconds(events: Events, row: int) -> float | None:
    return None if events.time is None else int(events.time[row].astype(np.int64)) / 1e9


def counts_of(tallies: Sequence[Tally]) -> CellSums:
    """The cells in view of some Confusions, or of some Grouped ones, added up."""
    counts: CellSums = {}
    for tally in tallies:
        view = read.in_view(tally)
        names = np.array([str(label) for label in view.labels], object)
        for key, dump in [(None, view.main), *view.groups.items()]:
            records = dump.records
            labels = (names[half(records["key"], shift)].tolist() for shift in (HIGH, LOW))
            columns = (records["n"].tolist(), records["sums"].tolist())
            for truth, guess, n, (w, w2) in zip(*labels, *columns, strict=True):
                old = counts.get((key, truth, guess), _NOTHING)
                counts[key, truth, guess] = Sums(old.n + n, old.w + w, old.w2 + w2)
    return counts


def add_to(counts: CellSums, more: CellSums, sign: int = 1) -> None:
    """Adds `more` into `counts`. As in a tally, groups past the limit count only in the whole."""
    keys = {cell[0] for cell in counts}
    for (key, *labels), sums in more.items():
        if len(keys) < MAX_GROUPS:
            keys.add(key)
        old = counts.get(cell := (key if key in keys else None, labels[0], labels[1]), _NOTHING)
        counts[cell] = Sums(old.n + sign * sums.n, old.w + sign * sums.w, old.w2 + sign * sums.w2)


def events_in(counts: CellSums) -> int:
    return sum(sums.n for sums in counts.values())


def has_shrunk(before: CellSums, now: CellSums) -> bool:
    """Whether a count has fallen. Groups are summed, as a merge may move one to the overflow."""
    gained: dict[tuple[str, str], int] = {}
    for sign, counts in ((1, now), (-1, before)):
        for cell, sums in counts.items():
            gained[cell[1:]] = gained.get(cell[1:], 0) + sign * sums.n
    return any(n < 0 for n in gained.values())


def add_growth(
    detectors: Sequence[Detector], before: CellSums, now: CellSums, events: int, time: float | None
) -> None:
    """Tests what `now` has gained over `before`, at event number `events`. Updates `before`."""
    grown: list[tuple[Any, ...]] = []
    for cell, sums in now.items():
        if sums.n > (old := before.get(cell, _NOTHING)).n:
            grown.append((*cell, max(sums.w - old.w, 0), max(sums.w2 - old.w2, 0)))
    for detector in detectors:
        if grown:
            keys, truths, guesses, w, w2 = zip(*grown, strict=True)
            codes = detector.label_codes(truths), detector.label_codes(guesses)
            cells = Increments(np.arange(len(w)), *codes, np.array(w, float), np.array(w2, float))
            detector.add_steps(cells, keys, np.zeros(len(w), np.int64), np.array([events]), [time])
        detector.events = events
    before.update((cell[:3], now[cell[:3]]) for cell in grown)
