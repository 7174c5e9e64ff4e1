"""One rule, tested on the whole and on each group as counts come in."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from streamtally._core import Floats, Ints, Label
from streamtally._errors import FormatError, InputError, show
from streamtally.metrics import sequential
from streamtally.tallies.labels import implies_one
from streamtally.tallies.state import Key
from streamtally.trackers.alerts import trials
from streamtally.trackers.alerts.trials import Increments

DEFAULT_RATE = 1e-5
MAX_GROUPS = 10_000  # and below 2**16, in which series are sorted
MAX_FIRINGS = 1000  # that are remembered, beside those still going on
_MAX_SUMS = 10**7
_CHUNK = 4096  # rows that are tested in one go, which keeps the arrays in the cache
_RULE = re.compile(r"\s*([a-z]\w*)\s*<\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", re.ASCII)


class Firing(msgspec.Struct):
    """One time that an alert fired: for the whole if `key` is None, else for that group."""

    key: Key | None
    event: int  # the number of the event at which it fired
    value: float  # the metric since the fall seems to have begun
    time: float | None = None  # that event's, or that of the check, in epoch seconds
    resolved_event: int | None = None


class SavedAlert(msgspec.Struct):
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


def parse(rule: object) -> tuple[str, float]:
    match = _RULE.fullmatch(rule.lower()) if isinstance(rule, str) else None
    floor = float(match[2] + "e-2" * bool(match[3])) if match else 0.0
    if not match or match[1] not in trials.METRICS or not 0 < floor < 1:
        raise InputError(
            f"The alert {show(rule)} cannot be read. Write one like 'recall<0.75', in quotes: "
            f"{', '.join(trials.METRICS[:-1])} or {trials.METRICS[-1]}, then <, then a floor "
            "between 0 and 1."
        )
    return match[1], floor


class Detector:
    """Labels are known by their text, since a shard may turn 1 into "1" on the way."""

    def __init__(
        self, rule: str, rate: Any, by: Sequence[str] = (), pos_label: Label | None = None
    ) -> None:
        self.metric, self.floor = parse(rule)
        self.rule = f"{self.metric}<{self.floor}"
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
        self._open: dict[int, Firing] = {}
        self._state = sequential.new_state(1)
        self._sums: Floats = np.zeros((1, 2))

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
        """A key past the limit on groups counts only in the whole."""
        series = []
        for key in keys:
            if key is not None and len(self._series) < MAX_GROUPS:
                self._series.setdefault(key, len(self._series) + 1)
            series.append(0 if key is None else self._series.get(key, 0))
        return np.array(series, np.int64)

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
            self._state[:] = self._sums[:] = 0
        if any(more):
            self._sums = np.pad(self._sums, [(0, more[0]), (0, more[1])])
            self._state = np.concatenate([self._state, sequential.new_state(more[0])])

    def add(self, cells: Increments, events: int, time: float | None) -> None:
        """Tests once, on counts that take the stream up to event number `events`."""
        for _, series, value in self._test(cells, lump=True):
            self._turn(series, events, value, time)
        self.events = events

    def add_each(self, cells: Increments, time_of: Callable[[int], float | None]) -> None:
        """Tests after each of the next events, of which `cells` has one a row."""
        rows = np.arange(len(cells.w))
        if (positive := self._positive) is not None:  # Where positives are rare, few rows matter.
            rows = trials.outcomes(self.metric, cells, positive)[1].nonzero()[0]
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            for at, series, value in sorted(self._test(cells.part(chunk), lump=False)):
                row = int(chunk[at])
                self._turn(series, self.events + row + 1, value, time_of(row))
        self.events += len(cells.w)

    def _test(self, cells: Increments, lump: bool) -> list[tuple[int, int, float]]:
        """The row, the series and the metric of each turn."""
        positive = self._positive
        self._make_room(positive is None)
        touched, origin = np.zeros(1, np.int64), np.arange(len(cells.w))
        if self._series:
            cells, origin = cells.with_whole()
            starts = np.diff(cells.series, prepend=-1) > 0
            touched, cells = cells.series[starts], cells._replace(series=starts.cumsum() - 1)
        sums, state = self._sums[touched], self._state[touched]
        if positive is None:
            worth = trials.macro(self.metric, cells, sums[:, 2:])
        else:
            worth = trials.binary(self.metric, cells, positive)
        tried, rows = trials.weigh(cells, worth, sums[:, :2], lump)
        jaccard = self.metric == "f1" and positive is not None
        floor = self.floor / (2 - self.floor) if jaccard else self.floor
        # An event is tried in the whole and in one group, so each side gets half of the rate.
        rate = self.rate / 2 if self.by else self.rate
        if positive is None and self.metric == "specificity":  # A trial for each other class.
            rate /= max(len(self._labels) - 1, 1)
        alarmed = np.zeros(len(self._state), np.bool_)
        alarmed[list(self._open)] = True
        turns = sequential.run(state, alarmed[touched], tried, floor, rate)
        self._sums[touched], self._state[touched] = sums, state
        return [
            (
                int(origin[rows[i]]),
                int(touched[tried.series[i]]),
                2 * value / (1 + value) if jaccard else value,
            )
            for i, value in turns
        ]

    def _turn(self, series: int, event: int, value: float, time: float | None) -> None:
        if (firing := self._open.pop(series, None)) is not None:
            firing.resolved_event = event
            return
        key = list(self._series)[series - 1] if series else None
        self._open[series] = Firing(key, event, value, time)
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
            list(self._series),
            self._state.astype("<f8").tobytes(),
            self._sums.astype("<f8").tobytes(),
        )

    @classmethod
    def restore(cls, saved: SavedAlert) -> Self:
        try:
            self = cls(saved.rule, saved.rate, saved.by, saved.pos_label)
            self.events, self.fired, self.firings = saved.events, saved.fired, saved.firings
            self.label_codes(saved.labels)
            self.series_of(saved.keys)
            self._make_room(self.macro)
            self._state = np.frombuffer(saved.state, "<f8").reshape(self._state.shape).astype(float)
            self._sums = np.frombuffer(saved.sums, "<f8").reshape(self._sums.shape).astype(float)
            if any(f.key is not None and len(f.key) != len(self.by) for f in self.firings):
                raise ValueError("a key does not fit")
            if not all(abs(f.time or 0) <= 2**63 / 1e9 for f in self.firings):
                raise ValueError("a time is out of range")
            shown = [x for f in self.firings for x in (f.value, *(f.key or ())) if type(x) is float]
            if not all(np.isfinite(part).all() for part in (self._state, self._sums, shown)):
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
