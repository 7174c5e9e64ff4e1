"""A monitor's counts at one moment: copies that nothing changes, so any thread may read them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from streamtally.monitor.result import MonitorReport
from streamtally.report import Caution, Deferred, Status
from streamtally.report.lazy import cached
from streamtally.trackers.sections import warnings
from streamtally.trackers.shard import Shard

if TYPE_CHECKING:
    from streamtally.report.measures import PartitionCounts


class Home(NamedTuple):
    """A stream in a store."""

    where: Any
    group: str
    topic: str


@dataclass(frozen=True)
class Share:
    """One partition that this process counts, with its window advanced to the stream's clock."""

    topic: str
    partition: int
    shard: Shard
    lag: int | None  # offsets not yet read, if known
    gaps: int  # offsets that were removed before they were read
    compacted: int = 0

    def counts(self) -> PartitionCounts:
        from streamtally.report.measures import PartitionCounts
        from streamtally.trackers.sections.measures import of_partition

        return PartitionCounts(
            topic=self.topic,
            partition=self.partition,
            events=self.shard.events,
            too_old=self.shard.counts.first.too_old,
            skipped=dict(self.shard.skips.counts),
            ignored=self.shard.skips.ignored,
            gaps=self.gaps,
            compacted=self.compacted,
            lag=self.lag,
            measures=of_partition(self.shard.counts.parts(self.shard)),
        )


@dataclass(frozen=True)
class Snapshot:
    """`shard` covers the whole stream, with what other processes have checkpointed."""

    shard: Shard
    gaps: int = 0
    status: Status | None = None  # of a source that is being watched
    shares: list[Share] | None = None  # None unless several processes can share the source
    warnings: tuple[Caution, ...] = ()
    compacted: int = 0

    @cached
    def report(self) -> MonitorReport:
        shares = self.shares
        partitions = None if shares is None else Deferred(lambda: tuple(map(Share.counts, shares)))
        cautions = (*self.warnings, *warnings.about_gaps(self.gaps, self.compacted))
        start = MonitorReport(gaps=self.gaps, status=self.status, warnings=cautions)
        return self.shard.report(start._replace(_partitions=partitions, compacted=self.compacted))
