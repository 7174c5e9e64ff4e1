"""Report: all that is known of a stream at one moment."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

from streamtally.report.figures import Figures, GroupFigures, PeriodFigures
from streamtally.report.record import Label, Record, plain

if TYPE_CHECKING:  # Most runs need none of these, and dataclasses are slow to define.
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
MANY_SKIPPED = 0.1  # Above this share of skipped rows, every output says so by its headline.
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
    """How a running source stands. Times are in epoch seconds."""

    taken_at: float
    lag: int | None = None
    lag_unit: str = "bytes"  # or "messages"
    caught_up: bool = False
    problem: str | None = None  # an outage, or a file that cannot be counted, being waited out
    only_notices: bool = False  # the problem is a receiver's, and counting goes on
    saved_at: float | None = None  # when all that had been read was last known to be checkpointed
    silent_since: float | None = None  # when the last event came, if that is too long ago

    @property
    def source_up(self) -> bool:
        return self.problem is None or self.only_notices

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.taken_at, UTC)


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Record):
    """The fields up to `notes` are those of the command's JSON, but for `by`.

    Any field may be given as a `Deferred`. The items of `groups` and `history` may be worked out
    at each read, so keep one that you need twice. A pickle holds everything, worked out.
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
    slices: Sequence[BadSlice] = ()  # worst first
    examples: Sequence[Example] = ()
    explained: Sequence[str] = ()  # the columns that were searched for slices
    notes: tuple[str, ...] = ()  # on how to read the figures
    requirements: Sequence[Requirement] = ()
    cost: Cost | None = None  # None unless a cost of errors was given
    skipped_share: float = field(default=0.0, compare=False)  # of all the rows that were read
    top_k: int | None = None  # the k of `top_k_accuracy`, and in the JSON only with that
    zone: str = "UTC"  # in which people are shown times
    warnings: tuple[Caution, ...] = ()
    left_out: tuple[Caution, ...] = ()  # those of the warnings that tell what was not counted
    status: Status | None = None  # None unless the source is running
    extra: Mapping[str, Any] = field(default_factory=dict)  # further sections of the JSON

    # For a gate, where each model has rows of its own and `overall` has them all.
    of_champion: Report | None = field(default=None, compare=False)

    # For the page.
    made: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)
    about: About | None = field(default=None, compare=False)
    charts: Charts | None = field(default=None, compare=False)
    trend: TrendChart | None = field(default=None, compare=False)
    past: Report | None = field(default=None, compare=False)  # from the history, for the chart
    period_seconds: float | None = None  # the length of each period in `history`
    readings: Sequence[Reading] = ()  # of earlier reports; drawn if there is no trend or history

    # For Prometheus.
    live: Report | None = field(default=None, compare=False)  # where this one answers a question
    measures: Measures | None = field(default=None, compare=False)
    partitions: Sequence[PartitionCounts] | None = field(default=None, compare=False)
    skip_reasons: tuple[str, ...] = ()  # exported even while no row has been skipped for them

    @property
    def many_skipped(self) -> bool:
        """Whether so many rows were skipped that the figures may not stand for the whole."""
        return self.skipped_share > MANY_SKIPPED

    @property
    def passed(self) -> bool:
        """Whether each of the `requirements` is met."""
        return all(each.met for each in self.requirements)

    def json_fields(self) -> Iterator[tuple[str, Any]]:
        """The JSON's names in order, with their values still typed and lazy."""
        yield from ((name, getattr(self, name)) for name in _JSON_FIELDS)
        if self.many_skipped:
            yield "skipped_share", self.skipped_share
        if self.top_k is not None:
            yield "top_k", self.top_k
        yield from self.extra.items()
        if self.status is not None:
            for name in ("time", "lag", "caught_up", "problem"):
                yield name, getattr(self.status, name)

    def to_dict(self) -> dict[str, Any]:
        """The command's JSON as plain data, with None for what is undefined."""
        return {name: plain(value) for name, value in self.json_fields()}

    def metrics(self) -> dict[str, float]:
        """`events` and the overall figures, flat, under the CSV's names. NaN means undefined."""
        numbers = {"events": self.events, **self.overall.numbers()}
        numbers |= {"skipped_share": self.skipped_share} if self.many_skipped else {}
        return {name: math.nan if x is None else float(x) for name, x in numbers.items()}

    def reading(self) -> Reading:
        """The headline figures, to keep for the `readings` of later reports."""
        from streamtally.report.charts import Reading

        overall, time = self.overall, self.status.time if self.status else datetime.now(UTC)
        return Reading(
            start=time, precision=overall.precision, recall=overall.recall, f1=overall.f1
        )

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self.events:,} events, {self.overall.total:,.10g} in view>"
        )
