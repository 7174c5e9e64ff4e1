"""Feeds detectors with what is new: the rows of a batch, or the growth of a tally."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from streamtally._core import Label
from streamtally.monitor.detector import Detector, Firing
from streamtally.monitor.labels import in_use
from streamtally.monitor.trials import Cells
from streamtally.sources.batch import Batch
from streamtally.tallies import Tally
from streamtally.tallies.coded import Coded
from streamtally.tallies.group_keys import distinct_keys
from streamtally.tallies.state import HIGH, LOW, Key, half

STEP = 500  # rows between tests, which is how closely a firing is placed


class Sums(NamedTuple):
    n: int
    w: float
    w2: float


# By group (None for no group), true label and predicted label.
Counts: TypeAlias = dict[tuple[Key | None, str, str], Sums]
_NOTHING = Sums(0, 0.0, 0.0)


def add_rows(detectors: Sequence[Detector], batch: Batch, y_true: Coded, y_pred: Coded) -> None:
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
        for start in range(0, len(batch), STEP):
            part = cells.part(slice(start, start + STEP))
            detector.add(part, len(part.w), _seconds(batch, start + len(part.w) - 1))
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


def add_growth(
    detectors: Sequence[Detector], before: Counts, now: Counts, time: float | None
) -> list[Firing]:
    """Tests what `now` has beyond `before`, and raises `before` to it."""
    grown: list[tuple[Any, ...]] = []
    for cell, sums in now.items():
        if sums.n > (old := before.get(cell, _NOTHING)).n:
            grown.append((*cell, sums.n - old.n, max(sums.w - old.w, 0), max(sums.w2 - old.w2, 0)))
    turned = []
    if grown:
        keys, truths, guesses, n, w, w2 = zip(*grown, strict=True)
        for detector in detectors:
            codes = detector.label_codes(truths), detector.label_codes(guesses)
            cells = Cells(detector.series_of(keys), *codes, np.array(w, float), np.array(w2, float))
            turned += detector.add(cells, sum(n), time)
        before.update((cell[:3], now[cell[:3]]) for cell in grown)
    return turned
