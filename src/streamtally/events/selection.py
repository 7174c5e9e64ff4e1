"""A question with its times fixed: which events it is about, and how to list them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import msgspec
import numpy as np

from streamtally._errors import InputError, show
from streamtally.events.batch import Batch
from streamtally.events.calendar import MINUTE_NANOS
from streamtally.events.question import Filter, Question
from streamtally.spec import parse
from streamtally.windows import Window
from streamtally.windows.periods import Periods
from streamtally.windows.times import as_datetime

_EARLIEST = -(2**63) + 10**18  # A duration may reach back further than a time can.


class Selection(msgspec.Struct, frozen=True, omit_defaults=True):
    """Times are in nanoseconds, and None is an open end."""

    since: int | None = None
    until: int | None = None
    every: str | None = None
    zone: str = "UTC"
    where: dict[str, tuple[int | str | None, ...]] = {}
    baseline: tuple[int, int] | None = None
    latest: int | None = None  # the time that durations were counted back from, if any were

    @classmethod
    def of(cls, question: Question, latest: int | None, window: Window | None) -> Self:
        """`latest` is the time of the latest event. It is needed if the question counts back."""
        now, baseline = latest or 0, None
        since, until = (
            max(bound.at(now), _EARLIEST) if bound else None
            for bound in (question.since, question.until)
        )
        if since is not None and until is not None and since >= until:
            raise InputError(
                f"`since` ({_text(since)}) is not before `until` ({_text(until)}), so the range is "
                "empty. Give an earlier `since`, or a later `until`."
            )
        if question.baseline and question.baseline.fixed:
            first, end = (max(bound.at(now), _EARLIEST) for bound in question.baseline.fixed)
            if first >= end:
                raise InputError(
                    f"`baseline` goes from {_text(first)} back to {_text(end)}. Give START/END, "
                    "in order."
                )
            baseline = first, end
        elif question.baseline and (back := question.baseline.earlier_by):
            first, end = _compared(question, since, until, now, window)
            if until is None and now - back <= first:  # Only the end's rounding would overlap.
                end = min(end, first + back)
            baseline = max(first - back, _EARLIEST), max(end - back, _EARLIEST + 1)
        zone = question.zone if question.every else "UTC"
        latest = latest if question.counts_back else None
        return cls(since, until, question.every, zone, dict(question.where), baseline, latest)

    def replace(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)

    def is_sound(self) -> bool:
        """Whether its values are valid. Check this after reading one from a file."""
        times = self.since, self.until, self.latest, *(self.baseline or ())
        try:
            step = self.every and parse.step(self.every, "every")
            known = step == self.every != "" and parse.zone(self.zone, "zone") == self.zone
        except InputError:
            return False
        return known and all(_EARLIEST <= (time or 0) < 2**63 for time in times)

    def __hash__(self) -> int:
        return hash(str(self))

    @property
    def is_bounded(self) -> bool:
        return self.since is not None or self.until is not None

    @property
    def has_range(self) -> bool:
        return self.is_bounded or self.every is not None

    def rows_of(self, batch: Batch, by: Sequence[str]) -> Batch:
        """The rows that pass `where`, without the columns that were read only for it."""
        if not self.where and list(batch.by) == list(by):
            return batch
        passing = np.ones(len(batch), np.bool_)
        for name, wanted in self.where.items() if len(batch) else ():
            column = batch.by[name]
            passing &= np.array([value in wanted for value in column.values])[column.codes]
        batch = batch if passing.all() else batch.take(passing, with_skipped=True)
        return replace(batch, by={name: batch.by[name] for name in by if name in batch.by})

    def __str__(self) -> str:
        ends = {"since": self.since, "until": self.until}
        words = [f"{name} {_text(end)}" for name, end in ends.items() if end is not None]
        words += [f"every {self.every} in {self.zone}"] if self.every else []
        words += [f"where {filter_in_words(self.where)}"] if self.where else []
        words += [f"baseline {'/'.join(map(_text, self.baseline))}"] if self.baseline else []
        return f"({', '.join(words)})"


def _compared(
    question: Question, since: int | None, until: int | None, latest: int, window: Window | None
) -> tuple[int, int]:
    """The range that a `baseline` such as 7d shifts back: the one asked for, or the window's."""
    end = (latest // MINUTE_NANOS + 1) * MINUTE_NANOS
    if since is not None:
        return since, max(end, since + 1) if until is None else until
    if isinstance(window, Periods) and not question.has_range:
        return window._in_view(latest)[0], end
    raise InputError(
        "A `baseline` of a duration sets a range against itself that long before. Give the range "
        "with `since`, or use a `sliding` or `tumbling` window."
    )


def filter_in_words(where: Filter) -> str:
    return " and ".join(f"{name} is {any_of(values, 'or')}" for name, values in where.items())


def any_of(values: Iterable[Any], word: str = "") -> str:
    shown = ("missing" if value is None else show(value) for value in values)
    return (f" {word} " if word else ", ").join(shown)


def _text(nanos: int) -> str:
    return as_datetime(nanos).isoformat().replace("+00:00", "Z")
