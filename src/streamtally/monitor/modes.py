"""How a monitor keeps what its questions need: by selecting rows, or in a history.

| counts are kept | the question is answered from |
|---|---|
| in a store | the store's history; `where` only on the columns of `by` |
| in memory, of logs or events | the rows that it selects as they come, exactly |
| in memory, counting back from an event not yet seen | a history in memory, after `where` |

A `Monitor` keeps a history in memory beside the rows that it selects, for any other question.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from streamtally._errors import InputError, show
from streamtally.events.question import Question
from streamtally.events.selection import Selection
from streamtally.spec import Spec
from streamtally.spec.settings import WINDOWS
from streamtally.trackers.selection import NEEDS_TIMES


def for_store(spec: Spec, stamped: bool) -> Spec:
    """The spec for counting into a store.

    `stamped` means that events have a time even without `time`: their message's, or their arrival.
    """
    check_grouped(Question.of(spec), spec.by, "A store")
    has_times = stamped or spec.time is not None or spec.timed
    if Question.of(spec).needs_times and not has_times:
        raise InputError(NEEDS_TIMES)
    return replace(spec, history="store" if has_times else "none", selection=None)


def in_memory(spec: Spec, latest: int | None = None) -> Spec:
    """The spec for counting in memory. `latest` is the last event's time, if known ahead."""
    question = Question.of(spec)
    spec = replace(spec, history="memory" if spec.for_questions and spec.time else "none")
    if (question.counts_back and latest is None) or (question.needs_times and not spec.time):
        selection = Selection(where=dict(question.where))
        history: Any = "memory" if spec.time or spec.timed else "none"
        return replace(spec, history=history, selection=selection if question.where else None)
    if not (question.needs_times or question.where):
        return spec
    selection = Selection.of(question, latest, spec.window)
    if selection.has_range:  # It is covered whole, whatever the window.
        given = spec.given - set(WINDOWS.values())
        spec = replace(spec.with_window(None), other_windows=(), given=given)
    return replace(spec, selection=selection)


def check_grouped(question: Question, by: tuple[str, ...], what: str) -> None:
    for name in question.where:
        if name not in by:
            has = f"only on {', '.join(map(show, by))}" if by else "on no column"
            raise InputError(
                f"{what} can be filtered {has}, so `where` cannot name {show(name)}. "
                f"Count with `by={name!r}`, or filter a log.",
                setting="where",
            )
