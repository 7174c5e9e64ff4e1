"""A snapshot as a Report."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from streamtally.monitor.ledger import Ledger
from streamtally.monitor.snapshot import Share, Snapshot
from streamtally.report import Caution, Deferred, Report, Status
from streamtally.sources.batch import REASONS
from streamtally.trackers.sections import counts, warnings
from streamtally.trackers.sections.parts import Parts


def describe(snapshot: Snapshot, beta: float | None = None, running: bool = False) -> Report:
    """The report reads the snapshot's ledger when its fields are read, so leave that unchanged."""
    ledger, shares, parts = snapshot.ledger, snapshot.shares, _parts(snapshot.ledger)
    fields: dict[str, Any] = {
        "events": ledger.events,
        "skipped": dict(ledger.skips.counts),
        "skip_reasons": tuple(REASONS),
        "beta": beta,
        "gaps": snapshot.gaps,
        "status": _status(snapshot) if running else None,
        "partitions": None if shares is None else Deferred(lambda: tuple(map(_partition, shares))),
        "warnings": (*warnings.about_gaps(snapshot.gaps), *left_out(ledger)),
    }
    fields |= counts.fields(Report(**fields), parts)
    fields |= _alerts(Report(**fields), ledger, snapshot.quiet)
    fields |= _coverage(Report(**fields), ledger, parts)
    fields |= _trend(Report(**fields), ledger)
    return Report(**fields)


def left_out(ledger: Ledger) -> Iterator[Caution]:
    """The warnings about what was not counted, which cost nothing to work out."""
    yield from warnings.about_skips(ledger.skips)
    yield from warnings.about_lookalikes(ledger.lookalikes)
    if ledger.had_scores and not ledger.has_scores:
        yield warnings.scores_left_out(ledger.binary)


def _parts(ledger: Ledger) -> Parts:
    unused = () if ledger.has_scores else ("scores", "group_scores")
    tallies = (tally for name, tally in ledger.tallies.items() if name not in unused)
    return Parts.of(*tallies, threshold=ledger.threshold)


def _alerts(report: Report, ledger: Ledger, quiet: bool) -> dict[str, Any]:
    if not ledger.alerts:
        return {}
    from streamtally.trackers.sections import alerts

    return alerts.fields(report, ledger.alerts, quiet, ledger.dormant())


def _coverage(report: Report, ledger: Ledger, parts: Parts) -> dict[str, Any]:
    if ledger.coverage is None:
        return {}
    from streamtally.trackers.sections import coverage, estimate

    join, (stages, scores) = ledger.coverage.join, ledger.coverage.tallies.values()
    fields: dict[str, Any] = {}
    if ledger.estimator is not None:
        fields |= estimate.fields(report, ledger.estimator, stages, scores, parts if join else None)
    if join is not None:
        fields |= coverage.fields(report.replace(**fields), stages, join, ledger._text)
    return fields


def _trend(report: Report, ledger: Ledger) -> dict[str, Any]:
    if ledger.trend is None:
        return {}
    from streamtally.trackers.sections import trend

    return trend.fields(report, ledger.trend, ledger.counting.window)


def _status(snapshot: Snapshot) -> Status:
    return Status(
        taken_at=snapshot.taken_at,
        lag=snapshot.lag,
        lag_unit=snapshot.lag_unit if snapshot.shares is None else "messages",
        caught_up=snapshot.caught_up,
        problem=snapshot.problem,
        saved_at=snapshot.saved_at,
    )


def _partition(share: Share) -> object:
    from streamtally.report.measures import PartitionCounts
    from streamtally.trackers.sections import measures

    return PartitionCounts(
        topic=share.topic,
        partition=share.partition,
        events=share.ledger.events,
        too_old=share.ledger.too_old,
        skipped=dict(share.ledger.skips.counts),
        gaps=share.gaps,
        lag=share.lag,
        measures=measures.of_partition(_parts(share.ledger)),
    )
