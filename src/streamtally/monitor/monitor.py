"""Monitor: all that the command does, for a program."""

from __future__ import annotations

import copy
import inspect
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

from streamtally import codec
from streamtally._errors import InputError, MergeError, show
from streamtally.events.question import Question
from streamtally.monitor import modes, saved_settings, settings
from streamtally.monitor.listener import Listener
from streamtally.monitor.origin import Origin
from streamtally.monitor.own_counts import OwnCounts
from streamtally.monitor.result import MonitorReport
from streamtally.monitor.snapshot import Home, Snapshot
from streamtally.report import Caution
from streamtally.spec import SETTINGS, Spec
from streamtally.spec.parse import location
from streamtally.spec.settings import QUESTION
from streamtally.trackers.alerts.tracker import detectors_of
from streamtally.trackers.costs import CostTracker
from streamtally.trackers.shard import Shard

_STARTING = threading.Lock()


def _floors() -> Any:
    """The module, which a monitor without alerts need not import."""
    from streamtally.monitor import floors

    return floors


class Monitor:
    """Counts predictions as the command does, and reports on them. Threads may share one.

    Its settings are the command's options: `--half-life 10m` is `half_life="10m"`, and an option
    that repeats takes a list. A row that cannot be counted is skipped and counted by reason, unless
    `strict=True`. With `state`, every process that opens the same one adds to the same counts.

    >>> monitor = Monitor(true="label", score="p", by="country")
    >>> monitor.update({"label": 1, "p": 0.93, "country": "DE"})
    >>> monitor.update_many({"label": [1, 0], "p": [0.2, 0.1], "country": ["DE", "FR"]})
    >>> monitor.report().overall.recall
    0.5
    """

    def __init__(self, **given: Any) -> None:
        spec = settings.resolved(Spec.of(given))
        self._start(replace(spec, for_page=True, for_questions=True), Listener())
        if self._spec.truth_from is None and not self._lacks_floors:
            own = self._own()  # so that a store which does not fit is refused now
            if self._spec.notify and own.home is not None:
                from streamtally.monitor.notices.background import has_run

                if has_run(own.home):  # Notices may wait, and it may be that no event comes.
                    self._for_rows()

    def _start(self, spec: Spec, listener: Listener, in_parallel: bool = False) -> Self:
        if spec.alert and (floors := _floors()).needed(spec):
            spec = floors.at_path(spec)
        self._spec, self._listener, self._in_parallel = spec, listener, in_parallel
        self._background: Any = None  # sends the notices of what a program feeds it
        self._origin = Origin()
        self._counts: OwnCounts | None = None
        self._ready: OwnCounts | None = None  # `_counts`, once `update` may skip `_for_rows`
        self._source: Any = None  # the Watch, or the Snapshot of a store, that it shows instead
        self._baseline: tuple[object, Any] = None, None  # the last one that was read from a path
        self._streams = saved_settings.streams(spec)  # the stored streams that its counts include
        Shard(spec)  # Its trackers check their own settings.
        return self

    @classmethod
    def _for_command(cls, spec: Spec, listener: Listener) -> Self:
        """Only the command may start worker processes: they import the main module again."""
        listener = listener._replace(left_out=lambda text: None)  # Its report tells of those.
        origin = Origin()
        listener = listener._replace(warn=origin.recording(listener.warn))
        monitor = object.__new__(cls)._start(settings.resolved(spec), listener, in_parallel=True)
        monitor._origin = origin
        return monitor

    @classmethod
    def _holding(cls, shard: Shard) -> Self:
        """A monitor of these counts that has no store."""
        given = shard.spec.given - {"state", "group", "notify"}
        floors = {d.rule: d.floors for d in detectors_of(shard) if d.floors} or shard.spec.floors
        shard.spec = replace(
            shard.spec, state=None, group=None, notify=(), floors=floors, given=given
        )
        shard.leave_store()
        monitor = object.__new__(cls)._start(shard.spec, Listener())
        monitor._counts = OwnCounts(shard, monitor._listener)
        return monitor

    @property
    def _lacks_floors(self) -> bool:
        """Whether an alert's baseline is a range, which is read once the source is known."""
        return bool(self._spec.alert) and _floors().needed(self._spec)

    def _find_floors(self, home: Home | None, paths: Sequence[str] = ()) -> None:
        if self._lacks_floors:
            self._spec = _floors().in_range(self._spec, home, paths)

    def _own(self) -> OwnCounts:
        if self._source is not None:
            raise InputError(
                "This monitor shows a source that it watched, or a store that it read, and takes "
                "nothing else. Add to a copy of it, or make another."
            )
        if self._counts is None and self._lacks_floors:
            from streamtally.monitor.shared_counts import TOPIC

            state = self._spec.state
            self._find_floors(Home(state, self._spec.checkpoint_group, TOPIC) if state else None)
        if self._counts is None and self._spec.state is None:
            self._counts = OwnCounts(Shard(modes.in_memory(self._spec)), self._listener)
        elif self._counts is None:
            from streamtally.monitor.shared_counts import SharedCounts

            self._counts = SharedCounts(modes.for_store(self._spec, True), self._listener)
        return self._counts

    def _for_rows(self) -> OwnCounts:
        if self._spec.truth_from is not None:
            raise InputError(
                "With `truth_from`, a monitor joins what it reads or watches. For events that your "
                "program has in hand, use streamtally.Join."
            )
        own = self._own()
        if self._spec.notify and getattr(self._background, "pid", None) != os.getpid():
            from streamtally.monitor.notices.background import Background

            with _STARTING:
                if getattr(self._background, "pid", None) != os.getpid():
                    self._background = Background(self._spec, own, self._listener)
        self._ready = None if self._spec.notify else own
        return own

    def _show_only(self, what: str) -> None:
        if self._source is not None or (self._counts and self._counts.has_counted):
            raise InputError(f"{what} needs a monitor that has counted nothing. Make another.")
        background, self._background, self._ready = self._background, None, None
        if background is not None:
            background.close()

    # Counting.

    def update(self, event: Mapping[str, Any]) -> None:
        """Count one event, a dict with the monitor's columns. Dots in a name reach into dicts."""
        if type(event) is not dict and (hasattr(event, "columns") or not hasattr(event, "items")):
            raise InputError(
                f"An event is a dict of its columns, not a {type(event).__name__}. "
                "For a list or a frame of events, use update_many()."
            )
        (self._ready or self._for_rows()).add(event)

    def update_many(self, rows: Any) -> None:
        """Count a pandas, Polars or Arrow frame, a dict of columns, or a list of dicts."""
        if not isinstance(rows, list | tuple):
            self._for_rows().add_frame(rows)
        elif odd := [row for row in rows if not isinstance(row, Mapping)][:1]:
            raise InputError(f"Each event in a list is a dict of its columns, not {show(odd[0])}.")
        elif rows:
            self._for_rows().add_dicts(rows)

    def read(self, *paths: str | os.PathLike[str]) -> Self:
        """Count anything that `streamtally report` reads: all of it or, if this raises, none."""
        from streamtally.monitor import logs, stored

        names = [location(path, "path") for path in paths]
        if not names:
            raise InputError("read() takes the path of a log, a saved tally, a folder or a store.")
        if stored.is_wanted(names, self._spec):
            self._show_only("Reading a store")
            if self._lacks_floors:
                self._find_floors(stored.read(names[0], replace(self._spec, alert=())).home)
            self._source = stored.read(names[0], self._spec)
        else:
            self._find_floors(None, names)
            own = self._own()
            own.add_by(lambda shard: logs.count(shard, names, self._listener, self._in_parallel))
            own.checkpoint()
        self._origin.note(names, self._spec)
        return self

    def watch(
        self, source: str | os.PathLike[str], stop: threading.Event | None = None
    ) -> Iterator[MonitorReport]:
        """Follow a topic, a growing file or "-", and give a report at each `interval`.

        It ends when the source does, when `stop` is set, or when the monitor is closed. `report`
        then gives the final figures.
        """
        from streamtally.monitor.watch import Watch

        self._show_only("Watching")
        address, stop = location(source, "source"), stop or threading.Event()
        self._source = watch = Watch(self._spec, address, self._listener, stop)
        self._origin.note([address], self._spec)
        return watch.reports(self.report)

    # Reading.

    def _snapshot(self, live: bool) -> Snapshot:
        snapshot: Snapshot = (self._source or self._own()).snapshot(live)
        if self._background and (problem := self._background.notifier.problem):
            snapshot = replace(snapshot, warnings=(*snapshot.warnings, Caution(problem, "notify")))
        return snapshot

    def report(self, **question: Any) -> MonitorReport:
        """The figures as they are now. With `state`, those of every process that shares it.

        A time window ends at the latest event, or now if events have no `time` of their own.
        The `question` takes `since`, `until`, `where`, `every`, `zone`, `baseline` and `metric`, in
        place of the monitor's own (docs/history.md has their meaning), and `require`.
        """
        spec = self._spec.asking(question) if question else self._spec
        if is_asked := not spec.given.isdisjoint(QUESTION):
            self.checkpoint()  # A store's history then has this process's latest events too.
        snapshot = self._snapshot(live=True)
        is_asked = bool(is_asked or question or snapshot.shard.spec.selection)
        of_champion = spec.require or (CostTracker.wanted(spec) and snapshot.shard.spec.by)
        report = self._answer(snapshot, spec) if is_asked or of_champion else snapshot.report
        in_store = (self._source or self._own()).home is not None
        report = report._replace(_about=self._origin.about(spec, snapshot.shard.spec, in_store))
        if not spec.require:
            return report
        from streamtally.monitor import gate

        return gate.with_requirements(report, spec, partial(self._answer, snapshot))

    def _answer(self, snapshot: Snapshot, spec: Spec) -> MonitorReport:
        from streamtally.monitor import asking

        spec = spec if "zone" in spec.given else replace(spec, zone=snapshot.shard.spec.zone)
        home = (self._source or self._own()).home
        return asking.answer(snapshot, spec, home, self._read_baseline)

    def _answer_reader(self, **question: Any) -> MonitorReport:
        """For a reader of the page, who may name no file of this machine."""
        baseline = Question.of(self._spec.asking(question)).baseline
        if "baseline" in question and baseline and baseline.path:
            raise InputError("`baseline` is a duration such as 7d, or a range as START/END.")
        if "baseline" in question and self._spec.challenger is not None:
            # A rule on a difference would have two meanings, and the reader cannot leave it out.
            question["require"] = [rule for rule in self._spec.require if "_diff" not in rule]
        return self.report(**question)

    def _read_baseline(self, spec: Spec) -> Any:
        from streamtally.monitor import asking

        if self._baseline[0] != spec:
            self._baseline = spec, asking.baseline_at(spec)
        return self._baseline[1]

    def __repr__(self) -> str:
        shard = self._snapshot(live=True).shard
        window = "" if shard.spec.window is None else f", {shard.spec.window}"
        return f"<Monitor: {shard.events:,} events{window}>"

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()

    # Merging and saving. A copy holds the counts so far, and is detached from `state`.

    def _shard(self) -> Shard:
        return self._snapshot(live=False).shard.leave_store()

    def merge(self, other: Monitor) -> Self:
        """Add the counts of `other`, which is unchanged, into this monitor, which is returned."""
        if not isinstance(other, Monitor):
            raise MergeError(f"Cannot merge: Monitor against {type(other).__name__}. Give two.")
        if self._streams & other._streams:
            raise MergeError(
                "Cannot merge: both monitors cover the events of one `state`, which would count "
                "twice. The report of either has them all."
            )
        theirs = other._shard()
        self._own().change(lambda shard: shard.merge(theirs), on_copy=False)
        self._streams |= other._streams
        return self

    def __iadd__(self, other: Monitor) -> Self:
        return self.merge(other)

    def __add__(self, other: Monitor) -> Self:
        return copy.copy(self).merge(other) if isinstance(other, Monitor) else NotImplemented

    def __radd__(self, other: int) -> Self:
        """Lets `sum` start from 0."""
        return copy.copy(self) if type(other) is int and other == 0 else NotImplemented

    def clone(self) -> Self:
        """An empty monitor with the same settings, but for `state`."""
        spec = self._counts.spec if self._counts else self._spec
        return self._holding(
            Shard(spec if self._counts and not spec.state else modes.in_memory(spec))
        )

    def __copy__(self) -> Self:
        twin = self._holding(self._shard())
        twin._streams = self._streams
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return copy.copy(self)

    def to_bytes(self) -> bytes:
        """The saved format. `streamtally.from_bytes` gives a monitor that goes on as this one."""
        shard = self._shard()
        return shard.to_bytes(monitor=saved_settings.to_note(shard.spec))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the saved format atomically. `streamtally.load` and the command read it."""
        codec.write_atomic(path, self.to_bytes())

    @classmethod
    def _from_bytes(cls, data: bytes, note: Any) -> Self:
        shard = Shard.from_bytes(data)
        return cls._holding(shard.adopt(saved_settings.from_note(note, shard)))

    def __reduce__(self) -> tuple[Any, ...]:
        shard = self._shard()
        return type(self)._from_bytes, (shard.to_bytes(), saved_settings.to_note(shard.spec))

    def checkpoint(self) -> None:
        """Save this process's events to `state` now. That also happens about once a second."""
        if self._counts is not None:
            self._counts.checkpoint()

    def close(self) -> None:
        """Checkpoint, stop watching, and let go of the store. `report` still works."""
        background, self._background = self._background, None
        for part in (self._source, background, self._counts):
            if part is not None:
                part.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


# So that help() and a notebook's completion list the settings.
Monitor.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
    [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in SETTINGS]
)
