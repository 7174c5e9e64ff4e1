"""Lays out a tally, or a monitor's snapshot, as Prometheus metrics."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric

from streamtally._core import Label
from streamtally.monitor import coverage
from streamtally.monitor.alert import state_of
from streamtally.monitor.detector import Detector
from streamtally.monitor.labels import implies_one
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.snapshot import Snapshot
from streamtally.sources.batch import REASONS
from streamtally.tallies import Confusion, Grouped
from streamtally.tallies.state import Key
from streamtally.views import labelling, series
from streamtally.views.series import Labels, Sample, Series, View, within
from streamtally.windows import Last

_MOST_FIRING_GROUPS = 200  # for each rule, so that they leave room for the figures
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


@dataclass(frozen=True)
class Counted:
    """A set of events as a whole and by group. `labels` tell it from other such sets."""

    whole: View
    groups: dict[tuple[Any, ...], View] = field(default_factory=dict)
    ungrouped: float | None = None
    labels: Labels = field(default_factory=dict)


def lay_out(
    out: Series, everything: Counted, shares: Sequence[Counted], group_names: Sequence[str]
) -> None:
    """Adds the rates of `everything`, and all that can be summed of each of `shares`.

    The most important comes first, so the cap drops light groups, and then late classes.
    """
    positive = _positive(everything)
    overall = list(everything.whole.figures(positive))
    out.add(overall)
    for share in shares:
        totals: list[Sample] = [("weight", {}, share.whole.weight())]
        if share.ungrouped is not None:
            totals.append(("ungrouped_weight", {}, share.ungrouped))
        out.add(within(totals, share.labels))
    whole = everything.whole
    for counts in _counts(whole, [(s.whole, s.labels) for s in shares], positive):
        out.add(counts)
    for figures in whole.class_figures():
        out.add(figures)

    keys = sorted(everything.groups, key=lambda key: -everything.groups[key].weight())
    for key, labels in zip(keys, series.group_labels(group_names, keys), strict=True):
        group = everything.groups[key]
        parts = [(s.groups[key], s.labels) for s in shares if key in s.groups]
        if out.full:
            # Thousands of groups' figures would take seconds, only to be counted.
            out.drop(len(overall) + len(parts) + group.size_by_class(positive, len(parts)))
            continue
        samples = list(group.figures(positive))
        samples += [("weight", own, view.weight()) for view, own in parts]
        for block in (*_counts(group, parts, positive), *group.class_figures()):
            samples += block
        out.add(within(samples, labels, "group_"))


def _counts(
    whole: View, parts: Sequence[tuple[View, Labels]], positive: Label | None
) -> Iterable[list[Sample]]:
    """For each class of the whole, its counts in every part."""
    classes = whole.classes(positive)
    tables = [(view.counts(classes), labels) for view, labels in parts]
    for label in classes:
        yield [sample for table, labels in tables for sample in within(table[label], labels)]


def _positive(counted: Counted) -> Label | None:
    """One choice for all groups, as in the report."""
    whole = counted.whole.counted
    if not isinstance(whole, Confusion):
        return None
    if whole.pos_label is not None:
        return whole.pos_label
    # Only a window over events lets a group hold a label that the whole does not.
    apart = counted.groups.values() if whole._window._ordered else ()
    labels = {label for view in (counted.whole, *apart) for label in view.classes(None)}
    return 1 if labels and implies_one(labels) else None


def render(snapshot: Snapshot) -> bytes:
    """The text format of all that is fixed once the snapshot is taken."""
    out, ledger = Series(), snapshot.ledger
    out.add([("caught_up", {}, snapshot.caught_up), ("source_up", {}, snapshot.problem is None)])
    add_alerts(
        out, [(detector, snapshot.quiet) for detector in ledger.alerts], dormant=ledger.dormant()
    )
    overall, by_class, by_group = _labelling(ledger)
    out.add(overall)
    everything = _counted(ledger, {})
    if snapshot.shares is None:
        shares = [everything]
        out.add(_accounts(ledger, REASONS))
        if snapshot.lag is not None:
            out.add(
                [("lag_bytes" if snapshot.lag_unit == "bytes" else "lag_offsets", {}, snapshot.lag)]
            )
        if snapshot.lag_unit != "bytes":
            out.add([("gap_offsets", {}, snapshot.gaps)])
    else:
        shares = []
        for share in snapshot.shares:
            labels = {"topic": series.label_value(share.topic), "partition": str(share.partition)}
            # Each partition's own last events do not add up to the topic's.
            if not isinstance(ledger.counting.window, Last):
                shares.append(_counted(share.ledger, labels))
            # Every reason for every partition would use up much of the cap on zeros.
            samples = _accounts(share.ledger, ledger.skips.counts)
            samples.append(("gap_offsets", {}, share.gaps))
            if share.lag is not None:
                samples.append(("lag_offsets", {}, share.lag))
            out.add(within(samples, labels))
    lay_out(out, everything, shares, series.group_label_names(ledger.counting.by))
    for samples in (*by_class, *by_group):
        out.add(samples)
    return _text(out.families())


def _labelling(ledger: Ledger) -> tuple[list[Sample], list[list[Sample]], list[list[Sample]]]:
    """The join and the estimate: of the whole, of each class, and of each group."""
    overall: list[Sample] = []
    by_class: list[list[Sample]] = []
    by_key: dict[tuple[Any, ...], list[Sample]] = defaultdict(list)

    def sample(name: str, value: float | None, labels: Labels | None = None) -> Sample:
        return name, labels or {}, math.nan if value is None else value

    if ledger.coverage is not None and ledger.coverage.join is not None:
        counts, stages = ledger.coverage.join.to_dict(), ledger.coverage.tallies["coverage"]
        del counts["coverage"], counts["wait"]
        in_view = coverage.shares(coverage.whole(stages))
        overall += [sample(f"join_{name}", count) for name, count in counts.items()]
        overall.append(sample("coverage", in_view["coverage"]))
        for row in in_view["classes"]:
            named = {"class": series.label_value(row["label"])}
            by_class.append([sample("class_coverage", row["coverage"], named)])
        for key, own in stages.items() if isinstance(stages, Grouped) else ():
            by_key[key].append(sample("coverage", coverage.shares(own)["coverage"]))
    if found := labelling.estimate(ledger, periods=False):
        for name, band in found["bands"].items():
            ends = zip(("", "_low", "_high"), (found[name], *(band or (None, None))), strict=True)
            overall += [sample(f"estimated_{name}{end}", value) for end, value in ends]
            for group in found["groups"]:
                by_key[tuple(group["key"].values())].append(
                    sample(f"estimated_{name}", group[name])
                )
    labels = series.group_labels(series.group_label_names(ledger.counting.by), by_key)
    return overall, by_class, list(map(within, by_key.values(), labels, repeat("group_")))


def add_alerts(
    out: Series,
    alerts: Sequence[tuple[Detector, bool]],
    taken: Iterable[str] = (),
    dormant: Set[Key] = frozenset(),
) -> None:
    """Adds the state of each detector, given whether its stream has gone quiet."""
    for detector, quiet in alerts:
        rule, no_data = {"rule": detector.rule}, state_of(detector, quiet) == "no_data"
        firings = [firing for firing in detector.firing if firing.key not in dormant]
        out.add(
            [
                ("alert_firing", rule, bool(firings)),
                ("alert_no_data", rule, no_data),
                ("alerts_fired", rule, detector.fired),
            ]
        )
        keys = [firing.key for firing in firings if firing.key is not None]
        names = series.group_label_names(detector.by, taken)
        for labels in series.group_labels(names, keys[:_MOST_FIRING_GROUPS]):
            out.add([("group_alert_firing", {**rule, **labels}, 1)])


def render_ages(snapshot: Snapshot) -> bytes:
    """The text format of what changes between snapshots."""
    since = {"checkpoint_age_seconds": snapshot.saved_at, "snapshot_age_seconds": snapshot.taken_at}
    families = []
    for name, moment in since.items():
        if moment is not None:
            families.append(metric := series.family("streamtally", name))
            metric.add_sample(metric.name, {}, max(time.time() - moment, 0.0))
    return _text(families)


def _accounts(ledger: Ledger, reasons: Iterable[str]) -> list[Sample]:
    skipped = dict.fromkeys(reasons, 0) | ledger.skips.counts
    return [
        ("events", {}, ledger.events),
        ("too_old_events", {}, ledger.too_old),
        *(("skipped_rows", {"reason": reason}, rows) for reason, rows in skipped.items()),
    ]


def _counted(ledger: Ledger, labels: Labels) -> Counted:
    tallies: dict[str, Any] = dict(ledger.tallies)
    if not ledger.has_scores:
        tallies.update(scores=None, group_scores=None)
    whole = View(tallies["confusion"], tallies.get("scores"))
    groups: Grouped[Confusion] | None = tallies.get("groups")
    if groups is None:
        return Counted(whole, labels=labels)
    # A share's scores are never exported, and copying them group by group is costly.
    scored = None if labels else tallies.get("group_scores")
    scores = {} if scored is None else dict(scored.items())
    views = {key: View(tally, scores.get(key)) for key, tally in groups.items()}
    return Counted(whole, views, groups.overflow.total, labels)


@dataclass(frozen=True)
class _Families:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


def _text(families: list[Metric]) -> bytes:
    registry: Any = _Families(families)
    return generate_latest(registry)
