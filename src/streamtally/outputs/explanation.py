"""Why a metric is low or has fallen, in sentences."""

from __future__ import annotations

from collections.abc import Iterator

from streamtally.outputs.text import amount, rate
from streamtally.report import Report
from streamtally.report.history import Change


def sentences(report: Report) -> Iterator[str]:
    if report.change:
        yield from _about_change(report.change)
    for first in report.slices[:1]:  # by evidence, so a smaller slice may be lower still
        yield (
            f"{first.metric.capitalize()} is worse in {first.text}: {rate(first.value, 2)} on "
            f"{amount(first.total)} events, against {rate(first.rest, 2)} in the rest."
        )
    if report._explained and not report.slices:
        yield f"No slice of {', '.join(report._explained)} is worse than the rest beyond doubt."


def _about_change(change: Change) -> Iterator[str]:
    name, diff = change.metric.capitalize(), change.diff
    for worst in change.slices[:1]:
        fall = f"from {rate(worst.baseline, 2)} to {rate(worst.value, 2)}"
        if diff is not None and worst.metric == change.metric and diff <= worst.part:
            yield (
                f"{name} fell {_size(diff)}; {_size(worst.part)} of that is in {worst.text}, "
                f"where it went {fall}."
            )
        else:
            yield (
                f"{worst.metric.capitalize()} fell in {worst.text}, {fall}, which takes "
                f"{_size(worst.part)} off the whole."
            )
    if change.mix is not None and change.within is not None:
        shift = f" (by {', '.join(change.shifted)})" * bool(change.shifted)
        yield (
            f"Of the change, {change.mix:+.4f} comes from a different mix of traffic{shift}, and "
            f"{change.within:+.4f} from how the model does on the same kinds of traffic."
        )


def _size(part: float) -> str:
    return f"{abs(part):.2f}" if abs(part) >= 0.05 else f"{abs(part):.2g}"
