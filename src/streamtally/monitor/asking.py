"""Puts a question to a monitor's counts, wherever its history is kept."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from streamtally._errors import Error, FormatError, InputError
from streamtally.events.question import Question
from streamtally.monitor import answers, logs, modes, stored
from streamtally.monitor.listener import Listener
from streamtally.monitor.result import MonitorReport
from streamtally.monitor.snapshot import Home, Snapshot
from streamtally.report import Caution
from streamtally.spec import Spec
from streamtally.spec.settings import COLUMN_SETTINGS
from streamtally.trackers.sections import warnings
from streamtally.trackers.sections.parts import Parts
from streamtally.trackers.shard import Shard


def answer(
    snapshot: Snapshot, spec: Spec, home: Home | None, read_baseline: Callable[[Spec], Parts]
) -> MonitorReport:
    """`spec` has the question. `home` is the store that has the history, if one does."""
    question, shard = Question.of(spec), snapshot.shard
    if home is None or not question.needs_times:
        counted = answers.count(shard, question, partial(answers.memory_history, shard))
    else:
        try:
            counted = stored.with_history(
                home, shard.spec, partial(answers.count, question=question)
            )
        except Error as error:
            if snapshot.status is None or isinstance(error, InputError | FormatError):
                raise
            # A running monitor waits an outage out.
            outage = Caution(f"{error} Until then, these figures ignore the range.", "history")
            return snapshot.report.replace(
                warnings=warnings.added(snapshot.report, lambda: [outage])
            )
    other = read_baseline(spec) if question.baseline and question.baseline.path else None
    return answers.report(snapshot, counted, spec, other)


def baseline_at(path: str, spec: Spec) -> Parts:
    """All of another log, or what a saved report or a store has in view, under the same filter."""
    columns = {name: getattr(spec, name) for name in COLUMN_SETTINGS if name not in ("time", "id")}
    meaning = {name: getattr(spec, name) for name in ("pos_label", "threshold", "scale")}
    like = Spec(**columns, **meaning, where=spec.where, given=spec.given & {"pos_label"})
    try:
        if stored.is_wanted([path], like):
            shard = stored.read(path, replace(like, threshold=None)).shard
        else:
            blank = Shard(modes.in_memory(like))
            shard = logs.count(blank, [path], Listener(), in_parallel=False)
        view = answers.count(shard, Question.of(like), lambda: None).view or shard
    except (Error, OSError) as error:
        raise InputError(
            f"`baseline`: {getattr(error, 'strerror', None) or str(error).rstrip('.')}. It takes a "
            "duration such as 7d, a range as START/END, or the path of a log or a saved report."
        ) from None
    return view.counts.parts(view)
