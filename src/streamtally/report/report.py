"""Report: everything that is known of a stream at one moment."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

from streamtally.report.figures import Figures, GroupFigures, PeriodFigures
from streamtally.report.record import Label, Record

if TYPE_CHECKING:  # Most runs need none of these.
    from streamtally.report.about import About
    from streamtally.report.alerts import FiredAlert, RuleState
    from streamtally.report.charts import Charts, Reading, TrendChart
    from streamtally.report.comparison import Comparison
    from streamtally.report.coverage import JoinSummary
    from streamtally.report.decisions import Cost, Requirement
    from streamtally.report.estimate import OverallEstimate
    from streamtally.report.explanation import BadSlice, Example
    from streamtally.report.history import Change, LatestPeriod, Range, SettingChange, WindowFigures
    from streamtally.report.measures import Measures, PartitionCounts

_JSON_FIELDS = (
    *("events", "too_old", "skipped", "window", "pos_label", "threshold", "beta", "overall"),
    *("groups", "ungrouped", "history", "gaps", "alerts", "rules", "join", "estimate"),
    "comparison",
    *("range", "where", "first_event", "last_event", "tumbling", "windows", "change", "changes"),
    *("notes", "compacted", "ignored", "slices", "examples"),
    *("requirements", "cost"),
)
MANY_SKIPPED = 0.1  # Above this share of skipped rows, every output says so at its top.
NO_MATCH = "no_match"  # the kind of the warning that a filter matched nothing


class Caution(str):
    """A warning's text. Its `kind` stays the same while the numbers in the text change.

    A `tentative` one may come from having seen only the first few events.
    """

    kind: str
    tentative: bool

    def __new__(cls, text: str, kind: str = "", tentative: bool = False) -> Self:
        caution = super().__new__(cls, text)
        caution.kind, caution.tentative = kind, tentative
        return caution


@dataclass(frozen=True, kw_only=True)
class Status:
    """The state of a running source. Times are in epoch seconds."""

    taken_at: float
    lag: int | None = None
    lag_unit: str = "bytes"  # or "messages"
    caught_up: bool = False
    problem: str | None = None  # what the monitor is waiting out: an outage, or a bad file
    only_notices: bool = False  # the problem only stops notices, and counting goes on
    saved_at: float | None = None  # the last time that everything read was in a checkpoint
    silent_since: float | None = None  # when the last event came, if that is too long ago

    @property
    def source_up(self) -> bool:
        return self.problem is None or self.only_notices

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.taken_at, UTC)


class Report(Record):
    """The fields of the command's JSON, typed, with `by`, `zone`, `warnings` and `status`.

    Any field may be given as a `Deferred`, which is computed when first read. The items of `groups`
    and `history` may be computed again at each read, so keep one that you need twice. Pickling
    computes everything. Fields that start with an underscore only feed the outputs.
    """

    events: int = 0
    too_old: int = 0
    skipped: Mapping[str, int] = field(default_factory=dict)
    ignored: int = 0  # rows left out for their truth; not among `events` or `skipped`
    window: str | None = None
    pos_label: Label | None = None
    threshold: float | None = None
    beta: float | None = None
    by: tuple[str, ...] = ()
    overall: Figures = field(default_factory=Figures)
    groups: Sequence[GroupFigures] = ()  # worst first
    ungrouped: float = 0.0
    history: Sequence[PeriodFigures] = ()  # oldest first
    gaps: int = 0
    compacted: int = 0  # offsets of a compacted topic that held no record when they were read
    alerts: Sequence[FiredAlert] = ()  # oldest first
    rules: Sequence[RuleState] = ()
    join: JoinSummary | None = None
    estimate: OverallEstimate | None = None
    comparison: Comparison | None = None  # None without a challenger
    range: Range | None = None  # None unless a range of time, or `every`, was asked for
    where: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    first_event: datetime | None = None  # of all that were read, whatever the range or the filter
    last_event: datetime | None = None
    tumbling: LatestPeriod | None = None
    windows: Sequence[WindowFigures] = ()  # shortest first; empty unless there are several
    change: Change | None = None
    changes: Sequence[SettingChange] = ()  # oldest first
    slices: Sequence[BadSlice] = ()  # strongest evidence first
    examples: Sequence[Example] = ()
    notes: tuple[str, ...] = ()  # on how to read the figures
    requirements: Sequence[Requirement] = ()
    cost: Cost | None = None  # None unless a cost of errors was given
    skipped_share: float = field(default=0.0, compare=False)  # of all the rows that were read
    top_k: int | None = None  # the k of `top_k_accuracy`, and in the JSON only with that
    zone: str = "UTC"  # the time zone of the times in tables and on the page
    warnings: tuple[Caution, ...] = ()
    status: Status | None = None  # None unless the source is running

    _explained: Sequence[str] = ()  # the columns that were searched for slices
    _left_out: tuple[Caution, ...] = ()  # the warnings that say what was not counted
    _extra: Mapping[str, Any] = field(default_factory=dict)  # further sections of the JSON

    # For `require`: the champion's rows alone, where `overall` covers several models' rows.
    _of_champion: Report | None = field(default=None, compare=False)

    # For the page.
    _made: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)
    _about: About | None = field(default=None, compare=False)
    _charts: Charts | None = field(default=None, compare=False)
    _trend: TrendChart | None = field(default=None, compare=False)
    _past: Report | None = field(default=None, compare=False)  # from the history, for the chart
    _period_seconds: float | None = None  # the length of each period in `history`
    _readings: Sequence[Reading] = ()  # of earlier reports; drawn if there is no trend or history

    # For Prometheus.
    _live: Report | None = field(default=None, compare=False)  # before any range or filter
    _measures: Measures | None = field(default=None, compare=False)
    _partitions: Sequence[PartitionCounts] | None = field(default=None, compare=False)
    _skip_reasons: tuple[str, ...] = ()  # each gets a series, even at a count of 0

    @property
    def _many_skipped(self) -> bool:
        """Whether so many rows were skipped that the figures may not stand for the whole."""
        return self.skipped_share > MANY_SKIPPED

    @property
    def passed(self) -> bool:
        """Whether each of the `requirements` is met."""
        return all(each.met for each in self.requirements)

    def _json_fields(self) -> Iterator[tuple[str, Any]]:
        yield from ((name, getattr(self, name)) for name in _JSON_FIELDS)
        if self._many_skipped:
            yield "skipped_share", self.skipped_share
        if self.top_k is not None:
            yield "top_k", self.top_k
        yield from self._extra.items()
        if self.status is not None:
            for name in ("time", "lag", "caught_up", "problem"):
                yield name, getattr(self.status, name)

    def metrics(self) -> dict[str, float]:
        """`events` and the overall figures, flat, under the CSV's names. NaN means undefined."""
        numbers = {"events": self.events, **self.overall.numbers()}
        numbers |= {"skipped_share": self.skipped_share} if self._many_skipped else {}
        return {name: math.nan if x is None else float(x) for name, x in numbers.items()}

    def _reading(self) -> Reading:
        """The headline figures, to keep for the `_readings` of later reports."""
        from streamtally.report.charts import Reading

        overall, time = self.overall, self.status.time if self.status else datetime.now(UTC)
        return Reading(
            start=time, precision=overall.precision, recall=overall.recall, f1=overall.f1
        )

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self.events:,} events, {self.overall.total:,.10g} in view>"
        )
