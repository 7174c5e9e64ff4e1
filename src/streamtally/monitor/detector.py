"""One rule, tested on the whole and on each group as counts come in."""

from __future__ import annotations

import numbers
import re
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Self

import msgspec
import numpy as np

from streamtally._core import Floats, Ints, Label
from streamtally._errors import FormatError, InputError, show
from streamtally.metrics import sequential
from streamtally.monitor import trials
from streamtally.monitor.labels import implies_one
from streamtally.monitor.trials import Cells
from streamtally.tallies.state import Key

DEFAULT_RATE = 1e-5
MAX_GROUPS = 10_000
MAX_FIRINGS = 1000  # that are remembered, beside those still going on
_MAX_SUMS = 10**7
_RULE = re.compile(r"\s*([a-z]\w*)\s*<\s*(\d+\.?\d*|\.\d+)\s*(%?)\s*", re.ASCII)


class Firing(msgspec.Struct):
    """One time that an alert fired: for the whole if `key` is None, else for that group."""

    key: Key | None
    event: int  # the number of the event at which it fired
    value: float  # the metric since the fall seems to have begun
    time: float | None = None  # that event's, or that of the check, in epoch seconds
    resolved_event: int | None = None


class Saved(msgspec.Struct):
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
    """Labels are known by their text, since a ledger may turn 1 into "1" on the way."""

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
        if macro and self._sums.shape[1] == 2:  # The evidence so far was for another metric.
            self._state[:] = self._sums[:] = 0
        more = (series - len(self._sums), columns - self._sums.shape[1])
        if series * columns > _MAX_SUMS:
            raise InputError(
                f"An alert on a macro average cannot follow {len(self._labels):,} classes in "
                f"{series - 1:,} groups. Name a positive label, or watch accuracy."
            )
        if any(more):
            self._sums = np.pad(self._sums, [(0, more[0]), (0, more[1])])
            self._state = np.concatenate([self._state, sequential.new_state(more[0])])

    def add(self, cells: Cells, events: int, time: float | None) -> list[Firing]:
        """Takes the counts of the next `events` events, and gives what fired or resolved."""
        positive = self._positive
        self._make_room(positive is None)
        self.events += events
        touched = np.zeros(1, np.int64)
        if self._series:
            cells = cells.with_whole()
            touched, series = np.unique(cells.series, return_inverse=True)
            cells = cells._replace(series=series)
        sums, floor = self._sums[touched], self.floor
        if positive is None:
            hits, misses = trials.macro(self.metric, cells, len(touched), sums)
        else:
            hits, misses = trials.binary(self.metric, cells, positive, len(touched), sums)
        jaccard = self.metric == "f1" and positive is not None
        alarmed = np.zeros(len(self._state), np.bool_)
        alarmed[list(self._open)] = True
        # An event is tried in the whole and in one group, so each side gets half of the rate.
        rate = self.rate / 2 if self.by else self.rate
        floor = floor / (2 - floor) if jaccard else floor
        self._sums[touched] = sums
        self._state[touched], turned, recent = sequential.step(
            self._state[touched], alarmed[touched], hits, misses, floor, rate
        )
        recent = 2 * recent / (1 + recent) if jaccard else recent
        return [self._turn(int(touched[i]), float(recent[i]), time) for i in np.flatnonzero(turned)]

    def _turn(self, series: int, value: float, time: float | None) -> Firing:
        if (firing := self._open.pop(series, None)) is not None:
            firing.resolved_event = self.events
            return firing
        key = list(self._series)[series - 1] if series else None
        firing = self._open[series] = Firing(key, self.events, value, time)
        self.fired += 1
        self.firings.append(firing)
        if len(self.firings) > MAX_FIRINGS + len(self._open):
            self.firings.remove(next(f for f in self.firings if f.resolved_event is not None))
        return firing

    def follow_with(self, later: Detector) -> None:
        """Goes on from `later`, which watched the events after these: its state, both's firings."""
        earlier, fired, events = self.firings, self.fired, self.events
        vars(self).update(vars(later.copy()))
        for firing in self.firings:
            firing.event += events
            if firing.resolved_event is not None:
                firing.resolved_event += events
        self.firings[:0] = earlier
        self.fired, self.events = self.fired + fired, self.events + events
        self._reopen()

    def _reopen(self) -> None:
        going = [firing for firing in self.firings if firing.resolved_event is None]
        series = self.series_of(firing.key for firing in going).tolist()
        self._open = {s: f for s, f in zip(series, going, strict=True) if s or f.key is None}
        self._make_room(self._sums.shape[1] > 2)

    def save(self) -> Saved:
        self._make_room(self._positive is None)
        return Saved(
            *(self.rule, self.rate, self.by, self.pos_label, self.events, self.fired),
            [msgspec.structs.replace(firing) for firing in self.firings],
            list(self._labels),
            list(self._series),
            self._state.astype("<f8").tobytes(),
            self._sums.astype("<f8").tobytes(),
        )

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        try:
            self = cls(saved.rule, saved.rate, saved.by, saved.pos_label)
            self.events, self.fired, self.firings = saved.events, saved.fired, saved.firings
            self.label_codes(saved.labels)
            self.series_of(saved.keys)
            self._make_room(self._positive is None)
            self._state = np.frombuffer(saved.state, "<f8").reshape(self._state.shape).astype(float)
            self._sums = np.frombuffer(saved.sums, "<f8").reshape(self._sums.shape).astype(float)
            if any(f.key is not None and len(f.key) != len(self.by) for f in self.firings):
                raise ValueError("a key does not fit")
        except ValueError as error:
            raise FormatError(f"A saved alert is damaged ({error}). Restore a copy.") from None
        self._reopen()
        return self

    def copy(self) -> Self:
        return self.restore(self.save())


def merged_alerts(
    first: list[Detector], events: int, later: list[Detector], later_events: int
) -> list[Detector]:
    """The alerts of two ledgers, as if the second's events had come after the first's."""
    merged = {detector.rule: detector for detector in first}
    for other in later:
        own = merged.setdefault(other.rule, Detector(other.rule, other.rate))
        own.events = events
        own.follow_with(other)
    for detector in merged.values():
        detector.events = events + later_events
    return list(merged.values())
