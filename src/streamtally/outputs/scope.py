"""The sentences above a report's tables: what its figures cover, and what they show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, tzinfo

from streamtally._errors import show
from streamtally.outputs import comparison, decisions, explanation
from streamtally.outputs.text import amount, percent, rate, signed_interval
from streamtally.report import Report
from streamtally.report.history import Change, Range


def sentences(report: Report) -> Iterator[str]:
    if report._many_skipped:
        yield (
            f"{percent(report.skipped_share)} of the rows were skipped, so these figures may not "
            "stand for the whole."
        )
    if report.range:
        yield f"Range: {_range(report.range, report.zone)}."
    if report.where:
        wanted = (
            f"{name} is {' or '.join('missing' if v is None else show(v) for v in values)}"
            for name, values in report.where.items()
        )
        yield f"Only rows where {' and '.join(wanted)}."
    yield from about_tumbling(report)
    if report.change:
        yield _change(report.change, report.zone)
    yield from explanation.sentences(report)
    yield from comparison.sentences(report)
    yield from decisions.sentences(report)
    yield from report.notes


def about_tumbling(report: Report) -> Iterator[str]:
    if latest := report.tumbling:
        period = _range(Range(since=latest.start, until=latest.end), report.zone)
        yield f"The headline figures are those of the latest period only: {period}."
        if latest.older_dropped:
            yield "Older periods have been dropped. To list them all, use `every`."


def times(moments: Sequence[datetime], zone: str) -> list[str]:
    """The times in this zone, without the seconds or the time of day if those are zero in all.

    If one falls in the hour that repeats when the clocks go back, each gets its UTC offset.
    """
    local = [moment.astimezone(zone_of(zone)) for moment in moments]
    texts = [own.replace(tzinfo=None).isoformat(" ") for own in local]
    for zeros in (":00", " 00:00"):
        if not all(text.endswith(zeros) for text in texts):
            break
        texts = [text.removesuffix(zeros) for text in texts]
    if any(own.fold for own in local):
        return [f"{text} {own:%z}" for text, own in zip(texts, local, strict=True)]
    return texts


def zone_of(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo

    return ZoneInfo(name)


def _range(covered: Range, zone: str) -> str:
    ends = {"from": covered.since, "up to": covered.until}
    known = {word: end for word, end in ends.items() if end is not None}
    shown = zip(known, times(list(known.values()), zone), strict=True)
    text = " ".join(f"{word} {time}" for word, time in shown)
    return (f"{text} ({zone})" if text else "all time") + ", not exact" * (not covered.exact)


def _change(change: Change, zone: str) -> str:
    name = change.metric.capitalize()
    against = f"{amount(change.baseline_total)} events"
    against += f" {_range(change.baseline_range, zone)}" if change.baseline_range else ""
    text = f"{name} is {rate(change.value)}, against {rate(change.baseline)} in the baseline"
    text += f" of {against}."
    if change.diff is not None:
        text += f" Change: {change.diff:+.4f}"
        if change.low is not None and change.high is not None:
            text += f" (95% interval {signed_interval(change.low, change.high)})"
        text += "."
    return text
