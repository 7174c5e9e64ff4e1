"""The challenger against the champion, in a sentence."""

from __future__ import annotations

from collections.abc import Iterator

from streamtally._errors import show
from streamtally.outputs.text import counted, rate, signed_interval
from streamtally.report import Report

_VERDICTS = {
    "better": "is better than the champion",
    "worse": "is worse than the champion",
    "equivalent": "is as good as the champion",
    "undecided": "cannot yet be told from the champion",
}


def sentences(report: Report) -> Iterator[str]:
    if (found := report.comparison) is None:
        return
    own, name = found.figures[found.metric], f"The challenger {show(found.name)}"
    if not found.events:
        yield f"{name} has no event in view in common with the champion."
        return
    text = (
        f"{name} {_VERDICTS[found.verdict]}. {found.metric.capitalize()} is "
        f"{rate(own.challenger)} against {rate(own.champion)} on the same "
        f"{counted(found.events, 'event')}"
    )
    if own.diff is None:
        yield f"{text}."
    elif own.low is None:
        yield f"{text}, and they disagree too seldom for an interval."
    else:
        yield f"{text}: {own.diff:+.4f} (95% interval {signed_interval(own.low, own.high)})."
