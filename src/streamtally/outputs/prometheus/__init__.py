"""A report as Prometheus metrics."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric

from streamtally.outputs.prometheus import layout
from streamtally.outputs.prometheus.families import family
from streamtally.outputs.prometheus.labels import (
    Labels,
    group_label_names,
    group_labels,
    label_value,
)
from streamtally.outputs.prometheus.series import Sample, Series, within
from streamtally.report import Report, Status
from streamtally.report.figures import RATES, Figures, interval_ends
from streamtally.report.measures import PartitionCounts

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_WINDOW_FIGURES = ("weight", "accuracy", *RATES)
_JOIN_COUNTS = (
    *("pending", "predictions", "labelled", "expired", "repeated_predictions"),
    *("labels", "duplicates", "conflicts", "late", "matched_labels", "unmatched", "overdue"),
)


def _own_labels(monitor: str) -> Labels:
    return {"monitor": label_value(monitor)} if monitor else {}


def render(report: Report, monitor: str = "") -> bytes:
    """The text format of all that is fixed once the report is made."""
    out = Series(labels=_own_labels(monitor))
    add_report(out, report, with_status=False)
    return _text(out.families())


def render_status(report: Report, now: Status | None = None, monitor: str = "") -> bytes:
    """The text format of what changes between reports. `now` may be newer than the report's own."""
    if (then := report.status) is None:
        return b""
    families = []
    for name, _, value in _status_samples(then, now or then):
        families.append(metric := family("streamtally", name))
        metric.add_sample(metric.name, dict(_own_labels(monitor)), float(value))
    return _text(families)


def render_failed(monitor: str, failed: bool) -> bytes:
    metric = family("streamtally", "monitor_failed")
    metric.add_sample(metric.name, dict(_own_labels(monitor)), float(failed))
    return _text([metric])


def together(texts: Iterable[bytes]) -> bytes:
    """The texts of several monitors as one, in which each metric comes once."""
    families: dict[bytes, list[bytes]] = {}
    for text in texts:
        for own in (b"\n" + text.rstrip(b"\n")).split(b"\n# HELP ")[1:]:
            help_, kind, *samples = own.split(b"\n", 2)
            families.setdefault(b"# HELP %b\n%b" % (help_, kind), []).extend(samples)
    return b"".join(line + b"\n" for head, own in families.items() for line in (head, *own))


def _status_samples(then: Status, now: Status) -> Iterator[Sample]:
    # Figures that were taken while it was behind must not pass for the whole stream's.
    yield "caught_up", {}, then.caught_up and now.caught_up
    yield "source_up", {}, now.source_up
    since = {"checkpoint_age_seconds": now.saved_at, "snapshot_age_seconds": then.taken_at}
    for name, moment in since.items():
        if moment is not None:
            yield name, {}, max(time.time() - moment, 0.0)


def add_report(out: Series, report: Report, with_status: bool = True) -> None:
    """Adds the report's samples, the most important first."""
    report = report._live or report  # A range or a filter would make counters fall.
    status, summands = report.status, None
    if status is not None and with_status:
        out.add(_status_samples(status, status))
    layout.add_alerts(out, report.rules, report.alerts)
    out.add(_overall_labelling(report))
    out.add(_comparison(report))
    if report._many_skipped:
        out.add([("skipped_share", {}, report.skipped_share)])
    for window in report.windows:
        named = {"window": window.window}
        out.add(within([*_of_window(window), ("partial", {}, window.partial)], named, "window_"))
    if report._partitions is None:
        out.add(_row_counts(report, report._skip_reasons))
        in_bytes = status is None or status.lag_unit == "bytes"
        if status is not None and status.lag is not None:
            out.add([("lag_bytes" if in_bytes else "lag_offsets", {}, status.lag)])
        if not in_bytes:
            out.add(_lost_offsets(report))
    else:
        summands = _add_partitions(out, report._partitions, report.skipped)
    if report._measures is not None:
        layout.add_measures(out, report._measures, report.pos_label, report.by, summands)
    for samples in _detailed_labelling(report, out.labels):
        out.add(samples)
    names = group_label_names(report.by, {**out.labels, "window": ""})
    for window in report.windows:
        groups = list(window.groups) if not out.full else []
        out.drop(len(_WINDOW_FIGURES) * (len(window.groups) - len(groups)))
        keys = group_labels(names, [tuple(group.key.values()) for group in groups])
        for group, labels in zip(groups, keys, strict=True):
            out.add(within(_of_window(group), {"window": window.window, **labels}, "window_group_"))


def _of_window(figures: Figures) -> list[Sample]:
    values = (getattr(figures, "total" if name == "weight" else name) for name in _WINDOW_FIGURES)
    return list(map(_sample, _WINDOW_FIGURES, values))


def _add_partitions(
    out: Series, partitions: Iterable[PartitionCounts], reasons: Iterable[str]
) -> list[layout.Summand]:
    """`reasons` are those that have occurred. All, for every partition, would fill the cap."""
    summands: list[layout.Summand] = []
    for own in partitions:
        labels = {"topic": label_value(own.topic), "partition": str(own.partition)}
        samples = [*_row_counts(own, reasons), *_lost_offsets(own)]
        if own.lag is not None:
            samples.append(("lag_offsets", {}, own.lag))
        out.add(within(samples, labels))
        if own.measures is not None:
            summands.append((own.measures, labels))
    return summands


def _lost_offsets(counts: Report | PartitionCounts) -> list[Sample]:
    compacted: list[Sample] = [("compacted_offsets", {}, counts.compacted)]
    return [("gap_offsets", {}, counts.gaps), *(compacted if counts.compacted else [])]


def _row_counts(counts: Report | PartitionCounts, reasons: Iterable[str]) -> list[Sample]:
    skipped = {**dict.fromkeys(reasons, 0), **counts.skipped}
    return [
        ("events", {}, counts.events),
        ("too_old_events", {}, counts.too_old),
        *([("ignored_rows", {}, counts.ignored)] if counts.ignored else []),
        *(("skipped_rows", {"reason": reason}, rows) for reason, rows in skipped.items()),
    ]


def _overall_labelling(report: Report) -> Iterator[Sample]:
    """The join's counts, the coverage and the estimate, of the whole."""
    if report.join:
        yield from (_sample(f"join_{name}", getattr(report.join, name)) for name in _JOIN_COUNTS)
        yield _sample("coverage", report.overall.coverage)
    if found := report.estimate:
        ends = interval_ends(found.bands)
        for name in RATES:
            yield _sample(f"estimated_{name}", getattr(found, name))
            yield from (_sample(f"estimated_{n}", ends[n]) for n in (f"{name}_low", f"{name}_high"))


def _comparison(report: Report) -> Iterator[Sample]:
    if found := report.comparison:
        yield _sample("comparison_events", found.events)
        yield _sample("comparison_verdict", {"better": 1, "worse": -1}.get(found.verdict, 0))
        for metric, figure in found.figures.items():
            for name, value in figure.to_dict().items():
                yield _sample(f"comparison_{metric}_{name}", value)


def _detailed_labelling(report: Report, taken: Labels) -> Iterator[list[Sample]]:
    """The coverage of each class, and then the coverage and the estimate of each group."""
    by_key: dict[tuple[Any, ...], list[Sample]] = defaultdict(list)
    if report.join:
        for row in sorted(report.join.classes, key=lambda row: str(row.label)):
            yield within(
                [_sample("class_coverage", row.coverage)], {"class": label_value(row.label)}
            )
        for group in report.join.groups:
            by_key[tuple(group.key.values())].append(_sample("coverage", group.coverage))
    for found in report.estimate.groups if report.estimate else ():
        samples = [_sample(f"estimated_{name}", getattr(found, name)) for name in RATES]
        by_key[tuple(found.key.values())] += samples
    labels = group_labels(group_label_names(report.by, taken), by_key)
    for samples, own in zip(by_key.values(), labels, strict=True):
        yield within(samples, own, "group_")


def _sample(name: str, value: float | None) -> Sample:
    return name, {}, math.nan if value is None else value


@dataclass(frozen=True)
class _Families:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def _text(families: list[Metric]) -> bytes:
    registry: Any = _Families(families)
    return generate_latest(registry)
