"""Adds a join's counts and warnings to the answer for a range or for some groups."""

from __future__ import annotations

from collections.abc import Iterator

from streamtally.monitor.result import MonitorReport
from streamtally.report import Caution, Deferred
from streamtally.report.record import iso
from streamtally.trackers.coverage import CoverageTracker
from streamtally.trackers.history.reading import Found
from streamtally.trackers.sections import warnings
from streamtally.trackers.shard import Shard
from streamtally.windows.times import as_datetime

_OF_THE_VIEW = ("labels_waiting", "labels_uneven")


def with_join(
    answer: MonitorReport, live: MonitorReport, shard: Shard, found: Found | None
) -> MonitorReport:
    """Coverage is not kept by range or filter, so the answer gets the join's all-time counts."""
    coverage = shard.get(CoverageTracker)
    if coverage is None or (counts := coverage.join) is None:
        return answer
    left_out = coverage.left_out()

    def cautions() -> Iterator[Caution]:
        yield from left_out
        if found is None:
            yield from (each for each in live.warnings if each.kind in _OF_THE_VIEW)
        elif counts.wait is not None:
            final = None if counts.watermark is None else counts.watermark - counts.wait
            if final is None or found.until is None or found.until > final:
                yield _still_open(final)

    return answer._replace(
        join=Deferred(lambda: live.join and live.join._replace(classes=(), groups=(), history=())),
        _left_out=(*answer._left_out, *left_out),
        warnings=warnings.added(answer, cautions),
    )


def _still_open(final: int | None) -> Caution:
    text = "The range is still open: its figures lean toward the labels that come soonest."
    if final is not None and final > 0:
        text += f" They are final up to {iso(as_datetime(final).replace(microsecond=0))}."
    return Caution(text, "range_open")
