"""One rule, tested on the whole and on each group as counts come in."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import Annotated, Any, Self, TypeAlias

import msgspec
import numpy as np

from streamtally._core import Floats, Ints, Label
from streamtally._errors import FormatError, InputError, show
from streamtally.metrics import sequential
from streamtally.tallies.labels import implies_one
from streamtally.tallies.state import Key
from streamtally.trackers.alerts import macro, rules, trials
from streamtally.trackers.alerts.trials import Increments
from streamtally.trackers.alerts.units import RecentUnits

DEFAULT_RATE = 1e-5
MAX_GROUPS = 10_000  # and below 2**16, in which series are sorted
MAX_FIRINGS = 1000  # that are remembered, beside those still going on
_MAX_SUMS = 10**7
_CHUNK = 4096  # rows that are tested in one go, which keeps the arrays in the cache
# The columns of `_levels`.
_SIZES, _DRIFT, _CLASSES = slice(4), slice(4, 6), slice(6, None)

Keys: TypeAlias = Sequence[Key | None]


class Firing(msgspec.Struct):
    """One time that an alert fired: for the whole if `key` is None, else for that group."""

    key: Key | None
    event: int  # the number of the event at which it fired
    value: float  # the metric since the fall seems to have begun
    time: float | None = None  # that event's, or that of the check, in epoch seconds
    resolved_event: int | None = None
    resolved_time: float | None = None


class SavedAlert(msgspec.Struct, omit_defaults=True):
    """Fields may be added, with a default."""

    rule: str
    rate: float
    by: list[str]
    pos_label: int | str | None
    events: Annotated[int, msgspec.Meta(ge=0)]
    fired: Annotated[int, msgspec.Meta(ge=0)]
    firings: list[Firing]
    labels: list[str]
    keys: list[Key]
    state: bytes
    sums: bytes
    levels: bytes = b""
    heard: bytes = b""
    units: bytes = b""
    floors: list[tuple[Key | None, Annotated[float, msgspec.Meta(gt=0, lt=1)]]] = []


class Detector:
    """Labels are known by their text, since a shard may turn 1 into "1" on the way."""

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
        self._series: dict[Key, int] = {}  # from 1; series 0 is the whole
        self._keys: list[Key | None] = [None]  # of each series
        self._open: dict[int, Firing] = {}
        self._state = sequential.new_state(1)
        self._sums: Floats = np.zeros((1, 2))
        self._levels: Floats = np.zeros((1, _CLASSES.start))
        self._heard: Floats = np.zeros(1)  # about the number of each series' latest event
        self._units = RecentUnits()

    @property
    def firing(self) -> list[Firing]:
        return list(self._open.values())

    @property
    def tested(self) -> bool:
        """Whether any event has borne on the metric: under a mistyped label, none ever does."""
        return bool(self._sums[0, 0] > 0 or self.fired)

    @property
    def macro(self) -> bool:
        return self._positive is None

    def label_codes(self, labels: Iterable[Label]) -> Ints:
        codes = [self._labels.setdefault(str(label), len(self._labels)) for label in labels]
        return np.array(codes, np.int64)

    def series_of(self, keys: Iterable[Key | None]) -> Ints:
        """Once all places are taken, a new key takes that of a group that has left.

        Of more keys at once than there are places, the last count only in the whole.
        """
        keys = list(keys)
        new = [key for key in dict.fromkeys(keys) if key is not None and key not in self._series]
        room = MAX_GROUPS - len(self._series)
        for key in new[:room]:
            self._series[key] = len(self._keys)
            self._keys.append(key)
        if new[room:]:
            self._replace(new[room:], [self._series[key] for key in keys if key in self._series])
        return np.array([0 if key is None else self._series.get(key, 0) for key in keys], np.int64)

    def _replace(self, new: list[Key], staying: list[int]) -> None:
        """The longest silent go first. Evidence of a fall buys time, and a firing lasts."""
        self._make_room(self._sums.shape[1] > 2)
        claim = self._heard + MAX_GROUPS * sequential.evidence(self._state)
        claim[list(self._open)] += 2.0**50
        claim[[0, *staying]] = np.inf
        places = claim.argsort(kind="stable")[: min(len(new), int(np.isfinite(claim).sum()))]
        self._state[places] = self._sums[places] = self._levels[places] = 0
        for place, key in zip(places.tolist(), new, strict=False):
            if (firing := self._open.pop(place, None)) is not None:
                firing.resolved_event = max(self.events, firing.event)
            del self._series[self._keys[place] or ()]
            self._series[key], self._keys[place] = place, key

    @property
    def _positive(self) -> int | None:
        """The code of the positive label, -1 if it is yet to come; None for a macro average."""
        if self.pos_label is not None or self.metric == "accuracy":
            return self._labels.get(str(self.pos_label), -1)
        numbers = [{"0": 0, "1": 1, "-1": -1}.get(label, label) for label in list(self._labels)[:3]]
        return self._labels.get("1", -1) if implies_one(numbers) else None

    def _make_room(self, macro: bool) -> None:
        series, columns = len(self._series) + 1, 2 + 2 * len(self._labels) * macro
        more = (series - len(self._sums), columns - self._sums.shape[1])
        if series * columns > _MAX_SUMS:
            raise InputError(
                f"An alert on a macro average cannot follow {len(self._labels):,} classes in "
                f"{series - 1:,} groups. Name a positive label, or watch accuracy."
            )
        if macro and self._sums.shape[1] == 2:  # The evidence so far was for another metric.
            self._state[:] = self._sums[:] = self._levels[:] = 0
        if any(more):
            self._sums = np.pad(self._sums, [(0, more[0]), (0, more[1])])
            self._levels = np.pad(self._levels, [(0, more[0]), (0, more[1])])
            self._heard = np.pad(self._heard, (0, more[0]))
            self._state = np.concatenate([self._state, sequential.new_state(more[0])])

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
        """The rows that matter. Where positives are rare, they are few."""
        if (positive := self._positive) is None:
            return np.arange(len(cells.w))
        return trials.outcomes(self.metric, cells, positive)[1].nonzero()[0]

    def _placed(
        self, cells: Increments, chunks: Iterable[Ints], keys: Keys | None
    ) -> Iterator[tuple[Ints, Increments]]:
        """Each chunk's rows and cells. If places are short, they are given out chunk by chunk."""
        if keys is not None and len(keys) + len(self._series) <= MAX_GROUPS:
            cells, keys = cells._replace(series=self.series_of(keys)[cells.series]), None
        for rows in chunks:
            part = cells.part(rows)
            if keys is not None:
                used, codes = np.unique(part.series, return_inverse=True)
                part = part._replace(series=self.series_of(keys[i] for i in used.tolist())[codes])
            yield rows, part

    def _test(self, cells: Increments, steps: Ints | None) -> list[tuple[int, int, float]]:
        """The row, the series and the metric of each turn."""
        positive = self._positive
        self._make_room(positive is None)
        if cells.unit is not None:
            hit = trials.outcomes(self.metric, cells, positive)[0]
            cells = cells._replace(w2=self._units.squares(cells.unit, hit, cells.w), unit=None)
        touched, origin = np.zeros(1, np.int64), np.arange(len(cells.w))
        if self._series:
            cells, origin = cells.with_whole()
            starts = np.diff(cells.series, prepend=-1) > 0
            touched, cells = cells.series[starts], cells._replace(series=starts.cumsum() - 1)
        sums, levels, state = self._sums[touched], self._levels[touched], self._state[touched]
        if positive is None:
            worth = macro.worth(
                self.metric, cells, sums[:, 2:], levels[:, _CLASSES], levels[:, _DRIFT]
            )
        else:
            worth = trials.binary(self.metric, cells, positive)
        recent = sums[:, :2], levels[:, _SIZES]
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
        alarmed = np.zeros(len(self._state), np.bool_)
        alarmed[list(self._open)] = True
        turns = sequential.run(state, alarmed[touched], tried, terms, rate)
        self._sums[touched], self._levels[touched], self._state[touched] = sums, levels, state
        self._heard[touched] = self.events
        return [
            (
                int(origin[rows[i]]),
                int(touched[tried.series[i]]),
                2 * value / (1 + value) if jaccard else value,
            )
            for i, value in turns
        ]

    def floor_of(self, key: Key | None) -> float | None:
        return self.floor or self.floors.get(key and tuple(map(str, key)))

    def _floors_of(self, series: Ints) -> Floats:
        """0 for a series that has none."""
        if self.floor is not None:
            return np.full(len(series), self.floor)
        return np.array([self.floor_of(self._keys[each]) or 0.0 for each in series.tolist()])

    @property
    def without_floor(self) -> list[Key]:
        """The groups that are not tested, since the baseline says too little of them."""
        return [] if self.floor else [key for key in self._series if not self.floor_of(key)]

    def _turn(self, series: int, event: int, value: float, time: float | None) -> None:
        if (firing := self._open.pop(series, None)) is not None:
            firing.resolved_event, firing.resolved_time = event, time
            return
        self._open[series] = Firing(self._keys[series], event, value, time)
        self.firings.append(self._open[series])
        self.fired += 1
        while len(self.firings) > MAX_FIRINGS + len(self._open):
            self.firings.remove(next(f for f in self.firings if f.resolved_event is not None))

    def follow_with(self, later: Detector) -> None:
        """Goes on from `later`, which watched the events after these: its state, both's firings."""
        firings, fired, events = self.firings, self.fired, self.events
        going = {firing.key: firing for firing in self.firing}
        vars(self).update(vars(later.copy()))
        for firing in self.firings:
            firing.event += events
            if firing.resolved_event is not None:
                firing.resolved_event += events
            if (same := going.pop(firing.key, None)) is None:
                firings.append(firing)
            else:  # Both saw one fall.
                same.resolved_event, fired = firing.resolved_event, fired - 1
        self.firings, self.fired, self.events = firings, self.fired + fired, self.events + events
        self._reopen()
        # What `later` holds for these is evidence of a fall, and must not pass for a recovery.
        self._state[[series for series, f in self._open.items() if f.key in going]] = 0

    def _reopen(self) -> None:
        going = [firing for firing in self.firings if firing.resolved_event is None]
        series = self.series_of(firing.key for firing in going).tolist()
        self._open = {s: f for s, f in zip(series, going, strict=True) if s or f.key is None}
        self._make_room(self._sums.shape[1] > 2)

    def save(self) -> SavedAlert:
        self._make_room(self.macro)
        return SavedAlert(
            *(self.rule, self.rate, self.by, self.pos_label, self.events, self.fired),
            [msgspec.structs.replace(firing) for firing in self.firings],
            list(self._labels),
            [key for key in self._keys if key is not None],
            self._state.astype("<f8").tobytes(),
            self._sums.astype("<f8").tobytes(),
            self._levels.astype("<f8").tobytes(),
            self._heard.astype("<f8").tobytes(),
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
            self._make_room(self.macro)
            arrays = [(self._state, saved.state), (self._sums, saved.sums)]
            if saved.levels:
                arrays += [(self._levels, saved.levels), (self._heard, saved.heard)]
            for array, data in arrays:
                array[:] = np.frombuffer(data, "<f8").reshape(array.shape)
            self._units, self.floors = RecentUnits(saved.units), dict(saved.floors)
            if any(f.key is not None and len(f.key) != len(self.by) for f in self.firings):
                raise ValueError("a key does not fit")
            if not all(
                abs(t or 0) <= 2**63 / 1e9 for f in self.firings for t in (f.time, f.resolved_time)
            ):
                raise ValueError("a time is out of range")
            shown = [x for f in self.firings for x in (f.value, *(f.key or ())) if type(x) is float]
            if not all(
                np.isfinite(part).all() for part in [*(a for a, _ in arrays), np.array(shown)]
            ):
                raise ValueError("a value is not a number")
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
