"""One rule, tested on the whole and on each group as counts come in."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from itertools import islice
from typing import Any, Self, TypeAlias

import msgspec
import numpy as np

from streamtally._core import Floats, Ints, Label
from streamtally._errors import FormatError, InputError, show
from streamtally.metrics import sequential
from streamtally.tallies.labels import from_text, implies_one
from streamtally.tallies.state import Key
from streamtally.trackers.alerts import macro, rules, trials
from streamtally.trackers.alerts.places import CLASSES, DRIFT, MAX_GROUPS, SIZES, Places
from streamtally.trackers.alerts.records import Firing, SavedAlert
from streamtally.trackers.alerts.trials import Increments
from streamtally.trackers.alerts.units import RecentUnits

DEFAULT_RATE = 1e-5
MAX_FIRINGS = 1000  # that are remembered, beside those still going on
_CHUNK = 4096  # rows that are tested in one go, which keeps the arrays in the cache

Keys: TypeAlias = Sequence[Key | None]


class Detector:
    """Tests one rule. Labels are known by their text, since a shard may turn 1 into "1"."""

    def __init__(
        self, rule: str, rate: Any, by: Sequence[str] = (), pos_label: Label | None = None
    ) -> None:
        self.metric, self.floor, self.margin = parsed = rules.parse(rule)
        self.rule = str(parsed)
        self.floors: rules.Floors = {}  # from a baseline. A group without one is not tested.
        if not isinstance(rate, numbers.Real) or not 0 < float(rate) <= 0.1:
            raise InputError(
                f"The false-alarm rate {show(rate)} is out of range. Give one like {DEFAULT_RATE}, "
                "above 0 and at most 0.1."
            )
        self.rate, self.by, self.pos_label = float(rate), list(by), pos_label
        self.events = self.fired = 0
        self.firings: list[Firing] = []
        self._labels: dict[str, int] = {}
        self._places = Places()
        self._open: dict[int, Firing] = {}  # by place
        self._units = RecentUnits()

    @property
    def firing(self) -> list[Firing]:
        return list(self._open.values())

    @property
    def tested(self) -> bool:
        """Whether any event has borne on the metric: under a mistyped label, none ever does."""
        return bool(self._places.sums[0, 0] > 0 or self.fired)

    @property
    def macro(self) -> bool:
        return self._positive is None

    def label_codes(self, labels: Iterable[Label]) -> Ints:
        codes = [self._labels.setdefault(str(label), len(self._labels)) for label in labels]
        return np.array(codes, np.int64)

    def series_of(self, keys: Iterable[Key | None]) -> Ints:
        return self._places.of(keys, self._open, self._evict)

    def _evict(self, place: int) -> None:
        if (firing := self._open.pop(place, None)) is not None:
            firing.resolved_event = max(self.events, firing.event)

    @property
    def _positive(self) -> int | None:
        """The code of the positive label, -1 if it is yet to come; None for a macro average."""
        if self.pos_label is not None or self.metric == "accuracy":
            return self._labels.get(str(self.pos_label), -1)
        return self._labels.get("1", -1) if _are_binary(self._labels) else None

    def _make_room(self) -> None:
        self._places.make_room(len(self._labels) if self.macro else 0)

    def add_each(
        self, cells: Increments, time_of: Callable[[int], float | None], keys: Keys | None = None
    ) -> None:
        """Tests after each of the next events, of which `cells` has one a row.

        With `keys`, the cells' `series` are places in that list.
        """
        before, rows = self.events, self._trials(cells)
        parts = (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))
        for chunk, part in self._placed(cells, parts, keys):
            self.events = before + int(chunk[-1]) + 1
            for at, series, value in sorted(self._test(part, None)):
                row = int(chunk[at])
                self._turn(series, before + row + 1, value, time_of(row))
        self.events = before + len(cells.w)

    def add_steps(
        self, cells: Increments, keys: Keys, steps: Ints, ends: Ints, times: Sequence[float | None]
    ) -> None:
        """Tests after each step. `steps` tells each cell's, and rises from 0.

        A step takes the stream up to the event whose number is in `ends`.
        """
        rows = self._trials(cells)
        cuts = np.unique(np.searchsorted(steps[rows], steps[rows[::_CHUNK]]))[1:]
        for chunk, part in self._placed(cells, np.split(rows, cuts) if len(rows) else [], keys):
            own = steps[chunk]
            self.events = int(ends[own[-1]])
            turns = [(int(own[at]), series, value) for at, series, value in self._test(part, own)]
            for step, series, value in sorted(turns):
                self._turn(series, int(ends[step]), value, times[step])
        self.events = int(ends[-1])

    def _trials(self, cells: Increments) -> Ints:
        """The rows that bear on the metric. Where positives are rare, they are few."""
        if (positive := self._positive) is None:
            return np.arange(len(cells.w))
        return trials.outcomes(self.metric, cells, positive)[1].nonzero()[0]

    def _placed(
        self, cells: Increments, chunks: Iterable[Ints], keys: Keys | None
    ) -> Iterator[tuple[Ints, Increments]]:
        """Each chunk's rows and cells. Near the limit on groups, series are assigned per chunk."""
        if keys is not None and len(keys) + len(self._places.groups) <= MAX_GROUPS:
            cells, keys = cells._replace(series=self.series_of(keys)[cells.series]), None
        for rows in chunks:
            part = cells.part(rows)
            if keys is not None:
                used, codes = np.unique(part.series, return_inverse=True)
                part = part._replace(series=self.series_of(keys[i] for i in used.tolist())[codes])
            yield rows, part

    def _test(self, cells: Increments, steps: Ints | None) -> list[tuple[int, int, float]]:
        """The row, the series and the metric's value, for each firing that starts or ends."""
        positive, places = self._positive, self._places
        self._make_room()
        if cells.unit is not None:
            hit = trials.outcomes(self.metric, cells, positive)[0]
            cells = cells._replace(w2=self._units.squares(cells.unit, hit, cells.w), unit=None)
        touched, origin = np.zeros(1, np.int64), np.arange(len(cells.w))
        if places.groups:
            cells, origin = cells.with_whole()
            starts = np.diff(cells.series, prepend=-1) > 0
            touched, cells = cells.series[starts], cells._replace(series=starts.cumsum() - 1)
        sums, levels, state = places.sums[touched], places.levels[touched], places.state[touched]
        if positive is None:
            worth = macro.worth(
                self.metric, cells, sums[:, 2:], levels[:, CLASSES], levels[:, DRIFT]
            )
        else:
            worth = trials.binary(self.metric, cells, positive)
        recent = sums[:, :2], levels[:, SIZES]
        tried, rows = trials.weigh(cells, worth, *recent, None if steps is None else steps[origin])
        floors = self._floors_of(touched)
        if not floors.all():
            has_floor = floors[tried.series] > 0
            tried, rows = sequential.Trials._make(c[has_floor] for c in tried), rows[has_floor]
        jaccard = self.metric == "f1" and positive is not None
        terms = trials.terms(floors / (2 - floors) if jaccard else floors, *recent)
        # An event is tried in the whole and in one group, so each side gets half of the rate.
        rate = self.rate / 2 if self.by else self.rate
        if positive is None and self.metric == "specificity":  # A trial for each other class.
            rate /= max(len(self._labels) - 1, 1)
        alarmed = np.zeros(len(places.state), np.bool_)
        alarmed[list(self._open)] = True
        turns = sequential.run(state, alarmed[touched], tried, terms, rate)
        places.sums[touched], places.levels[touched], places.state[touched] = sums, levels, state
        places.heard[touched] = self.events
        return [
            (
                int(origin[rows[i]]),
                int(touched[tried.series[i]]),
                2 * value / (1 + value) if jaccard else value,
            )
            for i, value in turns
        ]

    def follow_average_of(self, labels: Sequence[str]) -> None:
        """A baseline's floors are of the average that its labels imply, whatever labels come."""
        self.label_codes(labels)
        self.pos_label = 1 if _are_binary(labels) and not self._places.classes else None

    def floor_of(self, key: Key | None) -> float | None:
        return self.floor or self.floors.get(key and tuple(map(str, key)))

    def _floors_of(self, series: Ints) -> Floats:
        """0 for a series that has none."""
        if self.floor is not None:
            return np.full(len(series), self.floor)
        return np.array([self.floor_of(self._places.keys[each]) or 0.0 for each in series.tolist()])

    @property
    def without_floor(self) -> list[Key]:
        """The groups that are not tested, since the baseline says too little of them."""
        return [] if self.floor else [key for key in self._places.groups if not self.floor_of(key)]

    def _turn(self, series: int, event: int, value: float, time: float | None) -> None:
        if (firing := self._open.pop(series, None)) is not None:
            firing.resolved_event, firing.resolved_time = event, time
            return
        self._open[series] = Firing(self._places.keys[series], event, value, time)
        self.firings.append(self._open[series])
        self.fired += 1
        while len(self.firings) > MAX_FIRINGS + len(self._open):
            self.firings.remove(next(f for f in self.firings if f.resolved_event is not None))

    def follow_with(self, later: Detector) -> None:
        """Takes the state of `later`, which tested the next events, and keeps all firings."""
        firings, fired, events = self.firings, self.fired, self.events
        going = {firing.key: firing for firing in self.firing}
        vars(self).update(vars(later.copy()))
        for firing in self.firings:
            firing.event += events
            if firing.resolved_event is not None:
                firing.resolved_event += events
            if (same := going.pop(firing.key, None)) is None:
                firings.append(firing)
            else:  # Both detectors fired for the same fall.
                same.resolved_event, fired = firing.resolved_event, fired - 1
        self.firings, self.fired, self.events = firings, self.fired + fired, self.events + events
        self._reopen()
        # What `later` holds for these is evidence of a fall, and must not pass for a recovery.
        self._places.state[[series for series, f in self._open.items() if f.key in going]] = 0

    def _reopen(self) -> None:
        going = [firing for firing in self.firings if firing.resolved_event is None]
        series = self.series_of(firing.key for firing in going).tolist()
        self._open = {s: f for s, f in zip(series, going, strict=True) if s or f.key is None}
        self._places.make_room(self._places.classes)

    def save(self) -> SavedAlert:
        self._make_room()
        return SavedAlert(
            *(self.rule, self.rate, self.by, self.pos_label, self.events, self.fired),
            [msgspec.structs.replace(firing) for firing in self.firings],
            list(self._labels),
            [key for key in self._places.keys if key is not None],
            self._places.state.astype("<f8").tobytes(),
            self._places.sums.astype("<f8").tobytes(),
            self._places.levels.astype("<f8").tobytes(),
            self._places.heard.astype("<f8").tobytes(),
            self._units.to_bytes(),
            list(self.floors.items()),
        )

    @classmethod
    def restore(cls, saved: SavedAlert) -> Self:
        try:
            self = cls(saved.rule, saved.rate, saved.by, saved.pos_label)
            self.events, self.fired, self.firings = saved.events, saved.fired, saved.firings
            self.label_codes(saved.labels)
            self.series_of(saved.keys)
            self._make_room()
            saved.fill(self._places)
            self._units, self.floors = RecentUnits(saved.units), dict(saved.floors)
        except ValueError as error:
            raise FormatError(f"A saved alert is damaged ({error}). Restore a copy.") from None
        self._reopen()
        return self

    def copy(self) -> Self:
        return self.restore(self.save())

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def state(self, quiet: bool, dormant: Set[Key] = frozenset()) -> str:
        """Either "ok", "firing" or "no_data". `quiet` tells that events have stopped coming."""
        if quiet or not self.tested:
            return "no_data"
        return "firing" if any(firing.key not in dormant for firing in self.firing) else "ok"


def _are_binary(labels: Iterable[str]) -> bool:
    return implies_one(map(from_text, islice(labels, 3)))
