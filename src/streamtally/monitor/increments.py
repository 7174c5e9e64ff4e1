"""Feeds detectors with what is new: the rows of a batch, or the growth of a tally."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamtally._core import Label
from streamtally.monitor.detector import Detector
from streamtally.monitor.labels import in_use
from streamtally.monitor.trials import Cells
from streamtally.sources.batch import Batch
from streamtally.tallies import Tally
from streamtally.tallies.coded import Coded
from streamtally.tallies.group_keys import distinct_keys
from streamtally.tallies.state import HIGH, LOW, Key, half


class Sums(NamedTuple):
    n: int
    w: float
    w2: float


# By group (None for no group), true label and predicted label.
Counts: TypeAlias = dict[tuple[Key | None, str, str], Sums]
_NOTHING = Sums(0, 0.0, 0.0)


def add_rows(detectors: Sequence[Detector], batch: Batch, y_true: Coded, y_pred: Coded) -> None:
    """Tests after every row."""
    w = np.ones(len(batch)) if batch.weight is None else batch.weight
    used: set[Label] = in_use(y_true, batch.weight) | in_use(y_pred, batch.weight)
    groups, keys = np.zeros(len(batch), np.int32), [None]
    if batch.by:
        groups, keys = distinct_keys(list(batch.by.values()), list(batch.by), str)  # type: ignore[assignment]
    for detector in detectors if used else ():
        ordered = sorted(used, key=str)
        code = dict(zip(ordered, detector.label_codes(ordered).tolist(), strict=True))
        truth, guess = (
            np.array([code.get(value, 0) for value in column.values])[column.codes]
            for column in (y_true, y_pred)
        )
        cells = Cells(detector.series_of(keys)[groups], truth, guess, w, w * w)
        detector.add_each(cells, partial(_seconds, batch))
    for detector in () if used else detectors:
        detector.events += len(batch)


def _seconds(batch: Batch, row: int) -> float | None:
    return None if batch.time is None else int(batch.time[row].astype(np.int64)) / 1e9


def counts_of(tallies: Sequence[Tally]) -> Counts:
    """The cells in view of some Confusions, or of some Grouped ones, added up."""
    counts: Counts = {}
    for tally in tallies:
        view = tally._view()
        names = np.array([str(label) for label in view.labels], object)
        for key, dump in [(None, view.main), *view.groups.items()]:
            records = dump.records
            labels = (names[half(records["key"], shift)].tolist() for shift in (HIGH, LOW))
            columns = (records["n"].tolist(), records["sums"].tolist())
            for truth, guess, n, (w, w2) in zip(*labels, *columns, strict=True):
                old = counts.get((key, truth, guess), _NOTHING)
                counts[key, truth, guess] = Sums(old.n + n, old.w + w, old.w2 + w2)
    return counts


def events_in(counts: Counts) -> int:
    return sum(sums.n for sums in counts.values())


def has_shrunk(before: Counts, now: Counts) -> bool:
    """Groups are added up, since a merge of full tallies may move one into the overflow."""
    gained: dict[tuple[str, str], int] = {}
    for sign, counts in ((1, now), (-1, before)):
        for cell, sums in counts.items():
            gained[cell[1:]] = gained.get(cell[1:], 0) + sign * sums.n
    return any(n < 0 for n in gained.values())


def add_growth(
    detectors: Sequence[Detector], before: Counts, now: Counts, events: int, time: float | None
) -> None:
    """Tests what `now`, at event number `events`, has beyond `before`; raises `before` to it."""
    grown: list[tuple[Any, ...]] = []
    for cell, sums in now.items():
        if sums.n > (old := before.get(cell, _NOTHING)).n:
            grown.append((*cell, max(sums.w - old.w, 0), max(sums.w2 - old.w2, 0)))
    for detector in detectors:
        if grown:
            keys, truths, guesses, w, w2 = zip(*grown, strict=True)
            codes = detector.label_codes(truths), detector.label_codes(guesses)
            cells = Cells(detector.series_of(keys), *codes, np.array(w, float), np.array(w2, float))
            detector.add(cells, events, time)
        detector.events = events
    before.update((cell[:3], now[cell[:3]]) for cell in grown)


def merged_alerts(
    first: list[Detector],
    events: int,
    later: list[Detector],
    later_events: int,
    later_tally: Callable[[], Tally],
) -> list[Detector]:
    """New detectors for two ledgers, as if the second's events had come after the first's.

    Unless it has firings of its own to keep, the second is tested as the first one's growth, so
    that a fall which is too thin to show in any one shard adds up.
    """
    merged = {detector.rule: detector.copy() for detector in first}
    followed = [other for other in later if other.fired or not events or other.rule not in merged]
    grown = [own for rule, own in merged.items() if all(rule != other.rule for other in followed)]
    if grown and later_events:
        add_growth(grown, {}, counts_of([later_tally()]), events + later_events, None)
    for other in followed:
        own = merged.setdefault(other.rule, Detector(other.rule, other.rate))
        own.events = events
        own.follow_with(other)
    for detector in merged.values():
        detector.events = events + later_events
    return list(merged.values())
