"""Puts a question to a monitor's counts, wherever its history is kept."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from streamtally._errors import Error, FormatError, InputError
from streamtally.events.question import Question
from streamtally.monitor import answers, choosing, logs, modes, stored
from streamtally.monitor.listener import Listener
from streamtally.monitor.result import MonitorReport
from streamtally.monitor.snapshot import Home, Snapshot
from streamtally.report import Caution
from streamtally.spec import Spec
from streamtally.spec.settings import COLUMN_SETTINGS
from streamtally.trackers.sections import warnings
from streamtally.trackers.shard import Shard
from streamtally.trackers.slices.tracker import SliceTracker

# A baseline log is counted whole, so it needs no times and no ids.
_NOT_FOR_A_BASELINE = ("time", "date_order", "id")
_BASELINE_COLUMNS = [
    name
    for name in (*COLUMN_SETTINGS, "class_scores", "classes")
    if name not in _NOT_FOR_A_BASELINE
]


def answer(
    snapshot: Snapshot, spec: Spec, home: Home | None, read_baseline: Callable[[Spec], Shard]
) -> MonitorReport:
    """`spec` has the question. `home` is the store that has the history, if one does."""
    question, shard = Question.of(spec), snapshot.shard
    if home is None or not question.needs_times:
        counted = choosing.choose(shard, question, partial(choosing.memory_history, shard))
    else:
        try:
            counted = stored.with_history(
                home, shard.spec, partial(choosing.choose, question=question)
            )
        except Error as error:
            if snapshot.status is None or isinstance(error, InputError | FormatError):
                raise
            # A running monitor waits an outage out.
            outage = Caution(f"{error} Until then, these figures ignore the range.", "history")
            return snapshot.report._replace(
                warnings=warnings.added(snapshot.report, lambda: [outage])
            )
    at_path = None
    if question.baseline and question.baseline.path:
        at_path = read_baseline(_for_baseline(spec, counted.view or shard, shard, home))
    return answers.report(snapshot, counted, spec, at_path)


def _for_baseline(spec: Spec, view: Shard, shard: Shard, home: Home | None) -> Spec:
    """The settings for counting a baseline log in the same way as `view`.

    Settings that the user did not repeat are taken from the store or the saved report.
    """
    columns = {name: getattr(spec, name) for name in _BASELINE_COLUMNS}
    if home is not None and spec.state is None:
        recorded = stored.recorded_settings(home)
        # A store never names code to run.
        for name in (recorded.keys() & columns.keys()) - {"decode"}:
            value = recorded[name]
            columns[name] = tuple(value) if isinstance(value, list) else value
    meaning = {name: getattr(view.spec, name) for name in ("pos_label", "threshold", "scale")}
    wanted = choosing.filter_of(shard, Question.of(spec))
    where = tuple((name, value) for name, values in wanted.items() for value in values)
    given = spec.given & {"pos_label"}
    own = view.get(SliceTracker)
    columns["explain"] = spec.explain or (tuple(own.view.whole().names) if own else ())
    return Spec(**columns, **meaning, where=where, baseline=spec.baseline, given=given)


def baseline_at(spec: Spec) -> Shard:
    """All of the log that `baseline` names, or what a saved report or a store there has in view."""
    path, like = spec.baseline, replace(spec, baseline=None)
    try:
        if stored.is_wanted([path], like):
            shard = stored.read(path, replace(like, threshold=None)).shard
        else:
            shard = _count_baseline_log(path, like)
        return choosing.choose(shard, Question.of(like), lambda: None).view or shard
    except (Error, OSError) as error:
        raise InputError(
            f"`baseline`: {getattr(error, 'strerror', None) or str(error).rstrip('.')}. It takes a "
            "duration such as 7d, a range as START/END, or the path of a log or a saved report."
        ) from None


def _count_baseline_log(path: str, spec: Spec) -> Shard:
    """It is read as the source is or, failing that, as a plain log, such as an export."""

    def count(spec: Spec) -> Shard:
        return logs.count(Shard(modes.in_memory(spec)), [path], Listener(), in_parallel=False)

    try:
        return count(spec)
    except InputError:
        if (spec.decode or spec.encoding or spec.class_scores) and logs.is_no_stream(path):
            without_scores = replace(spec, class_scores=None, classes=(), top_k=None)
            with suppress(InputError):  # The first error says more.
                return count(replace(without_scores, decode=None, encoding=None))
        raise
