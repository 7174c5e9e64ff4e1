"""Tallies as Prometheus series, under a cap. docs/prometheus.md lists the names."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from prometheus_client.metrics_core import Metric

from streamtally._core import Label
from streamtally.metrics import curves, rates
from streamtally.tallies import ClassScores, Confusion, MultiLabel, Scores, Tally

MAX_SERIES = 10_000

Labels = Mapping[str, str]
Sample = tuple[str, Labels, float]

OUTCOMES = ("tp", "fp", "fn", "tn")
OWN_LABELS = ("class", "average", "reason", "rule", "topic", "partition", "le", "quantile")
_RATES = ("precision", "recall", "f1")
_COUNTERS = {
    "events": "Rows accepted, in view or not.",
    "skipped_rows": "Rows that could not be counted.",
    "too_old_events": "Events that came too late for the window.",
    "gap_offsets": "Offsets that were removed before they were read.",
    "alerts_fired": "Times that a rule has fired, for the whole or for a group.",
    "join_predictions": "Predictions that have come, each id once.",
    "join_labelled": "Predictions whose label came in time.",
    "join_expired": "Predictions whose wait ended without a label.",
    "join_repeated_predictions": "Predictions whose id had one already.",
    "join_labels": "Labels that have come, repeats included.",
    "join_late": "First labels whose time was not within the wait.",
    "join_duplicates": "Labels that repeated their id's first one.",
    "join_conflicts": "Labels that differed from their id's first one.",
}
_OF_A_TALLY = {
    "weight": "Weight in view: without weights or decay, the number of events.",
    "accuracy": "Share of the events in view that were predicted right.",
    "precision": "Precision of the events in view.",
    "recall": "Recall of the events in view.",
    "f1": "F1 of the events in view.",
    "roc_auc": "Area under the ROC curve of the events in view.",
    "average_precision": "Average precision of the events in view.",
    "log_loss": "Mean log loss of the events in view.",
    "brier": "Brier score of the events in view.",
    "hamming_loss": "Share of the pairs of event and label in view that are wrong.",
    "exact_match": "Share of the events in view whose labels are all right.",
    "tp": "True positives in view, of one class against the rest.",
    "fp": "False positives in view, of one class against the rest.",
    "fn": "False negatives in view, of one class against the rest.",
    "tn": "True negatives in view, of one class against the rest.",
    "class_precision": "Precision of one class against the rest.",
    "class_recall": "Recall of one class against the rest.",
    "class_f1": "F1 of one class against the rest.",
    "class_roc_auc": "Area under the ROC curve of one class against the rest.",
    "class_average_precision": "Average precision of one class against the rest.",
}
_GAUGES = {
    **_OF_A_TALLY,
    **{f"group_{name}": f"{text} By group." for name, text in _OF_A_TALLY.items()},
    "ungrouped_weight": "Weight in view whose group came after the limit on groups.",
    "join_pending": "Predictions that are still waiting for a label.",
    "join_unmatched": "Labels that have met no prediction.",
    "coverage": "Share of the predictions in view whose label came in time.",
    "class_coverage": "The same share, of the predictions of one class.",
    "group_coverage": "The same share, of the predictions of one group.",
    **{
        f"{scope}estimated_{name}{end}": f"{what} {name} to expect from the scores. Not observed."
        for name in _RATES
        for scope, end, what in (
            ("", "", "The"),
            ("", "_low", "The low end of the 95% band of the"),
            ("", "_high", "The high end of the 95% band of the"),
            ("group_", "", "For one group, the"),
        )
    },
    "lag_offsets": "Offsets not yet read.",
    "lag_bytes": "Bytes of the file not yet read.",
    "caught_up": "1 if all that the source holds has been read, else 0.",
    "source_up": "0 while an outage of the source is waited out, else 1.",
    "checkpoint_age_seconds": "Time since all that had been read was last checkpointed.",
    "snapshot_age_seconds": "Time since these figures were taken.",
    "alert_firing": "1 while a rule fires for the whole or for any group, else 0.",
    "alert_no_data": "1 while a rule has had no event for too long, else 0.",
    "group_alert_firing": "1 for each group for which a rule fires.",
    "dropped_series": "Series left out because of the cap on series.",
}


class Series:
    """Collects samples in order of importance, until the cap is reached."""

    def __init__(
        self, prefix: str = "streamtally", labels: Labels | None = None, most: int = MAX_SERIES
    ) -> None:
        self._prefix, self._labels = prefix, labels or {}
        self._room = most - 1  # One is kept for saying how many were dropped.
        self._dropped = 0
        self._families: dict[str, Metric] = {}

    def add(self, samples: Iterable[Sample]) -> None:
        """Adds all of these samples or none, since half of a class's counts would mislead."""
        samples = list(samples)
        if self.full or len(samples) > self._room:
            self._dropped += len(samples)
            return
        self._room -= len(samples)
        for sample in samples:
            self._put(*sample)

    @property
    def full(self) -> bool:
        return self._dropped > 0

    def drop(self, count: int) -> None:
        """Counts series that were not worked out, because it is `full`."""
        self._dropped += count

    def _put(self, name: str, labels: Labels, value: float) -> None:
        if name not in self._families:
            self._families[name] = family(self._prefix, name)
        metric = self._families[name]
        suffix = "_total" if name in _COUNTERS else ""
        metric.add_sample(metric.name + suffix, {**self._labels, **labels}, float(value))

    def families(self) -> list[Metric]:
        """All that was added, and the number dropped. Call it once."""
        self._put("dropped_series", {}, self._dropped)
        return list(self._families.values())


def family(prefix: str, name: str) -> Metric:
    if name in _COUNTERS:
        return Metric(f"{prefix}_{name}", _COUNTERS[name], "counter")
    return Metric(f"{prefix}_{name}", _GAUGES[name], "gauge")


def every_family(prefix: str) -> list[Metric]:
    return [family(prefix, name) for name in (*_COUNTERS, *_GAUGES)]


@dataclass(frozen=True)
class View:
    """What is exported of one set of events: its predictions, its scores, or both."""

    counted: Confusion | MultiLabel | None = None
    scored: Scores | ClassScores | None = None

    def classes(self, first: Label | None) -> list[Label]:
        """The classes in view, and `first` before them even if it is not in view."""
        tally = self.counted or self.scored
        labels = [] if tally is None or isinstance(tally, Scores) else tally.labels
        return labels if first is None else [first, *(c for c in labels if str(c) != str(first))]

    def weight(self) -> float:
        tally = self.counted or self.scored
        return 0.0 if tally is None else tally.total

    def figures(self, positive: Label | None) -> Iterator[Sample]:
        """The figures of all classes together. None of them can be summed."""
        counted, scored = self.counted, self.scored
        if counted is not None:
            averages = ["macro", "weighted", *([] if positive is None else ["binary"])]
            if isinstance(counted, MultiLabel):
                averages += ["micro", "samples"]
                yield "hamming_loss", {}, counted.hamming_loss()
                yield "exact_match", {}, counted.exact_match()
            else:
                yield "accuracy", {}, counted.accuracy()
            for name in _RATES:
                for average in averages:
                    value = getattr(counted, name)(average=average, pos_label=positive)
                    yield name, {"average": average}, value
        if isinstance(scored, Scores):
            yield "roc_auc", {}, sum(scored.roc_auc_bounds()) / 2
            yield "average_precision", {}, scored.average_precision()
            if scored.scale == "probability":
                yield "log_loss", {}, scored.log_loss()
                yield "brier", {}, scored.brier()
        elif scored is not None:
            yield "roc_auc", {}, scored._averaged(curves.roc_auc_bounds, "macro").mean()
            yield "average_precision", {}, scored.average_precision()

    def counts(self, classes: Sequence[Label]) -> dict[Label, list[Sample]]:
        """The four counts of each class. Every event is a true negative of one not in view."""
        if self.counted is None:
            return {label: [] for label in classes}
        table, absent = _table(self.counted), [0.0, 0.0, 0.0, self.counted.total]
        return {
            label: [
                (name, {"class": label_value(label)}, count)
                for name, count in zip(OUTCOMES, table.get(str(label), absent), strict=True)
            ]
            for label in classes
        }

    def size_by_class(self, positive: Label | None, parts: int) -> int:
        """How many series `class_figures` gives, and `counts` for so many parts."""
        labels = self.classes(None)
        if self.counted is None:
            return 2 * len(labels)
        absent = positive is not None and str(positive) not in map(str, labels)
        return len(_RATES) * len(labels) + len(OUTCOMES) * parts * (len(labels) + absent)

    def class_figures(self) -> Iterator[list[Sample]]:
        columns: dict[str, Any] = {}
        if self.counted is not None:
            columns = {name: getattr(self.counted, name)(average=None) for name in _RATES}
        elif isinstance(self.scored, ClassScores):
            columns["roc_auc"] = self.scored._averaged(curves.roc_auc_bounds, None).mean(axis=1)
            columns["average_precision"] = self.scored.average_precision(None)
        for i, label in enumerate(self.classes(None)):
            named = {"class": label_value(label)}
            yield [(f"class_{name}", named, values[i]) for name, values in columns.items()]


def _table(tally: Confusion | MultiLabel) -> dict[str, list[float]]:
    """By the text of each label, since one partition may hold as 1 what the whole holds as "1"."""
    if isinstance(tally, MultiLabel):
        labels, counts, _ = tally._read()
    else:
        labels, _, counts = tally._margins()
    counts = counts[:, : rates.SUPPORT] * 2.0**tally._store.scale
    return dict(zip(map(str, labels), counts.tolist(), strict=True))


def view_of(tally: Tally, threshold: float | None) -> View:
    if isinstance(tally, Confusion | MultiLabel):
        return View(tally)
    assert isinstance(tally, Scores | ClassScores)
    if isinstance(tally, Scores) and threshold is not None:
        return View(tally.at(threshold), tally)
    return View(None, tally)


def within(samples: Iterable[Sample], labels: Labels, prefix: str = "") -> list[Sample]:
    return [(prefix + name, {**labels, **own}, value) for name, own, value in samples]


def label_value(value: object) -> str:
    """A user's value as UTF-8 text. The client library escapes it."""
    return "" if value is None else str(value).encode(errors="backslashreplace").decode()


def group_label_names(columns: Sequence[str], taken: Iterable[str] = ()) -> list[str]:
    """A valid and distinct label name for each column: its own, wherever that can be."""
    used, names = {*OWN_LABELS, "job", "instance", *taken}, []
    for column in columns:
        # promtool takes camelCase for a fault.
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column)
        name = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
        if not name[:1].isalpha() or name in used:
            name = f"by_{name}".rstrip("_")
        stem, number = name, 1
        while name in used:
            number += 1
            name = f"{stem}_{number}"
        used.add(name)
        names.append(name)
    return names


def group_labels(names: Sequence[str], keys: Iterable[tuple[Any, ...]]) -> list[Labels]:
    """Distinct labels for each key. Where two values would read alike, text is quoted."""
    keys = list(keys)
    spellings = []
    for column in zip(*keys, strict=True):
        spelled = {value: label_value(value) for value in column if not isinstance(value, str)}
        used = set(spelled.values())
        for value in sorted({value for value in column if isinstance(value, str)}):
            text = label_value(value)
            while text in used:
                text = f'"{text}"'
            used.add(text)
            spelled[value] = text
        spellings.append(spelled)
    return [
        {name: spelled[value] for name, spelled, value in zip(names, spellings, key, strict=True)}
        for key in keys
    ]
