"""A partition's counts by the second of their messages, so that all can be tested in one order."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Annotated, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamtally._core import Ints, native
from streamtally._errors import FormatError
from streamtally.events.prepare import Events
from streamtally.report import Report
from streamtally.spec import Spec
from streamtally.tallies.state import Key
from streamtally.trackers.alerts import increments
from streamtally.trackers.alerts.detector import Detector
from streamtally.trackers.alerts.increments import CellSums, Sums
from streamtally.trackers.alerts.trials import Increments
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker

_KIND = [("group", "<u4"), ("truth", "<u4"), ("guess", "<u4")]
_SUMS = [("n", "<u4"), ("w", "<f8"), ("w2", "<f8")]
# `opens` marks the first cell of each batch.
_CELL = np.dtype([("second", "<i8"), *_KIND, *_SUMS, ("unit", "<u8"), ("opens", "?")])


class _Saved(msgspec.Struct):
    keys: list[Key | None]
    labels: list[str]
    cells: Annotated[bytes, msgspec.Meta(min_length=1)]


class Steps(NamedTuple):
    """Cells, whose groups and labels are places in two lists."""

    keys: list[Key | None]
    labels: list[str]
    cells: NDArray[np.void]

    @classmethod
    def of(cls, events: Events) -> Steps:
        """A message with no timestamp, or one from the future, belongs to the present second."""
        now, (groups, keys) = int(time.time()), increments.groups_of(events)
        seconds = np.full(len(events), now) if events.stamp is None else events.stamp // 1000
        seconds = np.minimum(seconds.view(np.uint64), now).view(np.int64)  # Negative ones are huge.
        labels = [str(value) for side in (events.y_true, events.y_pred) for value in side.values]
        truth, guess = events.y_true.codes, events.y_pred.codes
        if events.unit is None:
            rows, into = _alike([seconds - seconds.min(), groups, truth, guess])
        else:
            rows = into = np.arange(len(events))
        cells, w = np.zeros(len(rows), _CELL), events.weight
        cells["second"], cells["group"], cells["truth"] = seconds[rows], groups[rows], truth[rows]
        cells["guess"] = guess[rows].astype(np.int64) + len(events.y_true.values)
        cells["n"] = np.bincount(into)
        cells["w"] = cells["n"] if w is None else np.bincount(into, w)
        cells["w2"] = cells["w"] if w is None else np.bincount(into, w * w)
        cells["unit"], cells["opens"][0] = 0 if events.unit is None else events.unit, True
        return cls(keys, labels, cells)

    @classmethod
    def joined(cls, parts: Sequence[Steps]) -> Steps:
        keys: dict[Key | None, int] = {}
        labels: dict[str, int] = {}
        cells, start = np.concatenate([part.cells for part in parts]), 0
        for part in parts:
            own, start = cells[start : start + len(part.cells)], start + len(part.cells)
            groups = np.array([keys.setdefault(key, len(keys)) for key in part.keys])
            codes = np.array([labels.setdefault(label, len(labels)) for label in part.labels])
            own["group"] = groups[own["group"]]
            own["truth"], own["guess"] = codes[own["truth"]], codes[own["guess"]]
        return cls(list(keys), list(labels), cells)

    def split(self, second: int) -> tuple[Steps, Steps]:
        """Those before this second, and the others."""
        before = self.cells["second"] < second
        return self._replace(cells=self.cells[before]), self._replace(cells=self.cells[~before])

    @property
    def events(self) -> int:
        return int(self.cells["n"].sum())

    @property
    def earliest(self) -> int:
        return int(self.cells["second"].min())

    def sums(self) -> CellSums:
        rows, into = _alike([self.cells[name] for name, _ in _KIND])
        kinds = self.cells[rows][["group", "truth", "guess"]].tolist()
        totals = zip(*(np.bincount(into, self.cells[n]).tolist() for n, _ in _SUMS), strict=True)
        return {
            (self.keys[group], self.labels[truth], self.labels[guess]): Sums(int(n), w, w2)
            for (group, truth, guess), (n, w, w2) in zip(kinds, totals, strict=True)
        }

    def test(self, detectors: Sequence[Detector], units: bool, late: int | None) -> int:
        """Tests second by second, and gives the last second. Earlier cells than `late` count then.

        If `late` is None, the cells are of a single partition, and keep their order.
        """
        cells, seconds = self.cells, self.cells["second"]
        if late is None:
            opens = cells["opens"] | (np.diff(seconds, prepend=-1) != 0)
        else:
            cells = cells[seconds.argsort(kind="stable")]
            seconds = np.maximum(cells["second"], late)
            opens = np.diff(seconds, prepend=-1) != 0
        last = np.append(opens[1:], True)
        steps, ends = opens.cumsum() - 1, cells["n"].cumsum(dtype=np.int64)[last]
        weighed, times = cells[cells["w"] > 0], seconds[last].astype(float).tolist()
        used = sorted(np.union1d(weighed["truth"], weighed["guess"]), key=self.labels.__getitem__)
        for detector in detectors:
            codes = np.zeros(len(self.labels), np.int64)
            codes[used] = detector.label_codes(self.labels[code] for code in used)
            new = Increments(
                *(cells["group"].astype(np.int64), codes[cells["truth"]], codes[cells["guess"]]),
                *(cells["w"], cells["w2"], cells["unit"] if units else None),
            )
            detector.add_steps(new, self.keys, steps, detector.events + ends, times)
        return int(seconds.max())

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(_Saved(self.keys, self.labels, self.cells.tobytes()))

    @classmethod
    def from_bytes(cls, data: bytes) -> Steps:
        try:
            saved = msgspec.msgpack.decode(data, type=_Saved)
            cells = np.frombuffer(saved.cells, _CELL)
            label = max(cells["truth"].max(), cells["guess"].max())
            if cells["group"].max() >= len(saved.keys) or label >= len(saved.labels):
                raise ValueError("a code is out of range")
        except (msgspec.DecodeError, ValueError) as error:
            raise FormatError(f"An alert's steps are damaged ({error}). Restore a copy.") from None
        return cls(saved.keys, saved.labels, cells)


def _alike(columns: Sequence[NDArray[np.integer]]) -> tuple[Ints, Ints]:
    """One row of each distinct kind, in order, and the kind of every row."""
    kinds, end = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        if end * (size := int(column.max()) + 1) >= 2**62:
            kinds, end = np.unique(kinds, return_inverse=True)[1], len(kinds)
        kinds *= size
        kinds += column
        end *= size
    codes, rows = native.factorize_bits(kinds.view(np.uint64))
    order = kinds[rows].argsort()
    return rows[order].astype(np.int64), order.argsort().take(codes)


class StepTracker(Tracker):
    """Holds the steps since the partition's last checkpoint, which moves them into the store."""

    def __init__(self, spec: Spec, unsaved: Sequence[Steps] = ()) -> None:
        super().__init__(spec)
        self.unsaved = list(unsaved)

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return spec.for_steps

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        return (peers.get(cls) or cls(peers.spec)) if cls.wanted(peers.spec) else None

    def update(self, events: Events) -> None:
        self.unsaved.append(Steps.of(events))

    def merge(self, other: Self) -> None:
        self.unsaved += other.unsaved

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self.spec, self.unsaved)

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self | None:
        found = [own for peers in (first, second) if (own := peers.get(cls))]
        return cls(first.spec, [steps for own in found for steps in own.unsaved]) if found else None

    def save(self) -> Saved:
        return Saved()

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        return None

    def section(self, peers: Peers, report: Report) -> Section:
        return {}
