"""Confusion counts under the sliding windows that are kept beside the main one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

from streamtally._errors import FormatError, MergeError
from streamtally.events.prepare import Events
from streamtally.report import Deferred, Report
from streamtally.report.history import WindowFigures
from streamtally.spec import Spec
from streamtally.tallies import read
from streamtally.trackers.counts import (
    ANY_CLASSES,
    OF_SCORES,
    CountTracker,
    predictions_for,
    with_units,
)
from streamtally.trackers.sections import figures
from streamtally.trackers.sections.parts import Parts
from streamtally.trackers.tracker import Peers, Saved, Section, Tracker
from streamtally.windows import Sliding
from streamtally.windows.times import duration_text


def name_of(window: Any) -> str:
    """Such as "5m", or "5m/1m" where the step is not the usual one."""
    steps = "" if window._shape()["steps"] == 60 else f"/{duration_text(window.step)}"
    return duration_text(window.span) + steps


def _counts(spec: Spec, window: Any) -> CountTracker:
    counts = CountTracker(replace(spec.with_window(window), class_scores=None))
    counts.tallies = {name: t for name, t in counts.tallies.items() if name not in OF_SCORES}
    # A longer window may hold more classes than the main one, and only that may refuse rows.
    counts.tallies["confusion"] = predictions_for(counts.spec, ANY_CLASSES)
    return counts


class WindowsTracker(Tracker):
    """A window may be added to counts that have begun. It is partial until it has filled."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.counts = {name_of(window): _counts(spec, window) for window in spec.other_windows}
        self.whole_after: dict[str, int] = {}  # for those that were added: the clock at that time

    @classmethod
    def wanted(cls, spec: Spec) -> bool:
        return bool(spec.other_windows)

    @classmethod
    def resumed(cls, peers: Peers) -> Self | None:
        old = peers.get(cls)
        if not cls.wanted(peers.spec):
            return None if "sliding" in peers.spec.given else old
        own = cls(peers.spec)
        if peers.events:
            own.whole_after = dict.fromkeys(own.counts, read.clock(CountTracker.of(peers).first))
        for name in own.counts.keys() & old.counts.keys() if old else ():
            assert old is not None
            own.counts[name] = old.counts[name]
            own.whole_after.pop(name, None)
            own.whole_after |= {name: old.whole_after[name]} if name in old.whole_after else {}
        return own

    def keep(self, main: CountTracker) -> None:
        """Goes on with the counts of what has been the main window."""
        counts = self.counts[name_of(main.first.window)] = _counts(self.spec, main.first.window)
        counts.merge(main)

    def update(self, events: Events) -> None:
        for counts in self.counts.values():
            counts.update(events)

    def merge(self, other: Self) -> None:
        for name, theirs in other.counts.items():
            self.counts.setdefault(name, _counts(self.spec, theirs.first.window)).merge(theirs)
        for name, clock in other.whole_after.items():
            self._lacks(name, clock)

    def _lacks(self, name: str, clock: int) -> None:
        self.whole_after[name] = max(clock, self.whole_after.get(name, clock))

    @classmethod
    def merged(cls, first: Peers, second: Peers) -> Self | None:
        sides = [(peers, peers.get(cls)) for peers in (first, second)]
        if not any(own for _, own in sides):
            return None
        both = cls(replace(first.spec, other_windows=()))
        for _, own in sides:
            if own is not None:
                both.merge(own)
        for peers, own in sides:
            for name in both.counts.keys() - (own.counts if own else {}) if peers.events else ():
                both._lacks(name, read.clock(CountTracker.of(peers).first))
        return both

    def save(self) -> Saved:
        tallies = {
            f"{part}@{name}": tally
            for name, counts in self.counts.items()
            for part, tally in counts.tallies.items()
        }
        note = {name: (c.text, self.whole_after.get(name)) for name, c in self.counts.items()}
        return Saved(tallies, {"windows": note})

    @classmethod
    def load(cls, spec: Spec, saved: Saved) -> Self | None:
        own = cls(spec)
        for name, (text, clock) in saved.note(
            "windows", dict[str, tuple[bool, int | None]], {}
        ).items():
            try:
                if not isinstance(window := saved.tallies[f"confusion@{name}"].window, Sliding):
                    raise KeyError(name)
                counts = own.counts[name] = _counts(spec, window)
                loaded = CountTracker(counts.spec)
                loaded.tallies = {p: saved.tallies[f"{p}@{name}"] for p in counts.tallies}
                loaded.text = text
                counts.merge(loaded)
            except (KeyError, MergeError):
                raise FormatError("Its windows do not belong together. Save it again.") from None
            own.whole_after |= {} if clock is None else {name: clock}
        return own if own.counts else None

    def windowed(self) -> Iterable[Any]:
        return [tally for counts in self.counts.values() for tally in counts.windowed()]

    def section(self, peers: Peers, report: Report) -> Section:
        def of(name: str, counts: CountTracker) -> WindowFigures:
            tallies = {part: t for part, t in counts.tallies.items() if part not in OF_SCORES}
            parts = with_units(Parts.named(tallies), peers)
            beta, window = report.beta, counts.first.window
            assert isinstance(window, Sliding)
            # One positive label for all, unless this window alone has other classes.
            label = parts.pos_label if parts.whole.labels else report.pos_label
            if report.pos_label is None and report.overall.labels:
                label = None
            start = window._in_view(read.clock(counts.first))[0]
            ranked = Deferred(lambda: figures.ranked_keys(parts, label, beta))
            return WindowFigures(
                **vars(figures.figures_of(parts.whole, label, beta)),
                window=name,
                partial=start <= self.whole_after.get(name, start - 1),
                groups=Deferred(lambda: figures.groups_of(parts, ranked.get(), label, beta)),  # type: ignore[arg-type]
            )

        def every() -> tuple[WindowFigures, ...]:
            main = CountTracker.of(peers)
            named = self.counts | {name_of(main.first.window): main}
            by_span = sorted(named.items(), key=lambda pair: pair[1].first.window.span)  # type: ignore[union-attr]
            return tuple(of(name, counts) for name, counts in by_span)

        return {"windows": Deferred(every)} if isinstance(peers.spec.window, Sliding) else {}
