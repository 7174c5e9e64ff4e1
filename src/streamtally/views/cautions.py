"""Signs that a report's numbers may not mean what its reader takes them to."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from streamtally._errors import show
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.snapshot import Snapshot
from streamtally.sources.ids import scores_as_labels
from streamtally.sources.values import likeness
from streamtally.views import labelling
from streamtally.views.summary import Summary


def about(snapshot: Snapshot, summary: Summary) -> Iterator[str]:
    """Everything that a reader of the summary should know, one sentence or two each."""
    if snapshot.gaps:
        yield f"Gaps: {snapshot.gaps:,} offsets were removed before they were read."
    yield from about_counts(snapshot.ledger)
    yield from about_labels(summary)
    yield from about_alerts(snapshot.ledger, summary)
    yield from labelling.cautions(snapshot.ledger, summary)


def first_time(snapshot: Snapshot, summary: Summary | None, told: set[str]) -> Iterator[str]:
    """The same for a running stream: each kind once, and of labels only once there are enough."""
    settled = summary is not None and summary["overall"]["total"] >= 100
    for caution in (
        *about_counts(snapshot.ledger),
        *labelling.cautions(snapshot.ledger, summary or {}),
        *(about_labels(summary or {}) if settled else ()),
        *(about_alerts(snapshot.ledger, summary or {}) if settled else ()),
    ):
        kind = re.sub(r"[\d,]+ rows?", "", caution).partition(". ")[0][:32]
        if kind not in told and len(told) < 100:
            told.add(kind)
            yield caution


def about_counts(ledger: Ledger) -> Iterator[str]:
    """What was left out of the ledger, one sentence or two each."""
    for reason, rows in ledger.skips.counts.items():
        example = ledger.skips.examples.get(reason, "")
        yield f"Skipped {rows:,} row{'s' * (rows != 1)} ({reason}). {example}"
    for name, where in ledger.skips.unread.items():
        yield (
            f"The field {show(name)} is not read, since the first events lacked it. It turns up at "
            f"{where}. To use it, count the events from there on in a run of their own."
        )
    for label in sorted(ledger.lookalikes, key=str):
        yield f"{show(label)} differs from the positive label only in case, and counts as negative."
    if ledger.had_scores and not ledger.has_scores:
        if ledger.binary:
            yield "Scores are left out, since only some of the inputs have them."
        else:
            yield (
                "Scores are left out, since the labels are not 0 and 1. Say which label they are "
                "for with --pos-label, or pass --score '' to leave the column unread."
            )


def about_labels(summary: Summary) -> Iterator[str]:
    """What looks wrong with the labels in view."""
    labels, classes = summary["overall"]["labels"], summary["overall"]["classes"]
    earlier = (label for period in summary["history"] for label in period.get("labels", ()))
    if alike := _lookalikes(list(dict.fromkeys([*labels, *earlier]))):
        yield f"Labels that differ only in case or form count as different classes: {alike}."
    for name in summary["groups"][0]["key"] if summary["groups"] else ():
        values = dict.fromkeys(group["key"][name] for group in summary["groups"])
        if alike := _lookalikes([value for value in values if value is not None]):
            yield f"Values of {show(name)} that differ only in case or form count apart: {alike}."
    groups = len(summary["groups"])
    if summary["ungrouped"]:
        yield (
            f"The groups are partial: past {groups:,} of them, the rows of new ones count only "
            "overall. Check that --by names no column of ids."
        )
    elif groups >= 100 and groups >= 0.99 * summary["events"]:
        yield "Nearly every row is a group of its own. Check that --by names no column of ids."

    if summary["threshold"] is None:
        true = [row["label"] for row in classes if row["support"]]
        predicted = [row["label"] for row in classes if row["precision"] is not None]
        if message := scores_as_labels(true, predicted):
            yield message
        elif true and set(true).isdisjoint(predicted):
            yield (
                f"Truth ({_some(true)}) and prediction ({_some(predicted)}) share no label, so "
                "every row counts as wrong. Check that both columns name the classes alike."
            )

    pos_label = summary["pos_label"]
    if pos_label is not None and labels:
        if pos_label not in labels:
            yield f"The positive label {show(pos_label)} is not among the labels: {_some(labels)}."
        elif summary["threshold"] is not None and not summary["overall"]["support"]:
            yield f"No row in view has the positive label {show(pos_label)} as its truth."


def about_alerts(ledger: Ledger, summary: Summary) -> Iterator[str]:
    """An alert has no window, so it remembers labels that the report has forgotten."""
    for detector in ledger.alerts:
        if detector.macro and summary["pos_label"] is not None:
            yield (
                f"{detector.rule} is tested on the macro average, not on the binary one shown, "
                "since earlier rows had other labels. To test class 1, count with --pos-label 1."
            )


def _lookalikes(values: Sequence[Any]) -> str:
    spellings = defaultdict(list)
    for value in values:
        spellings[likeness(value)].append(value)
    return _some([value for same in spellings.values() if len(same) > 1 for value in same])


def _some(labels: Sequence[Any], most: int = 8) -> str:
    rest = f" and {len(labels) - most:,} more" if len(labels) > most else ""
    return ", ".join(map(show, labels[:most])) + rest
