"""Measures and alerts as samples. The most important come first, so the cap drops the others."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from streamtally.outputs.prometheus.labels import (
    Labels,
    group_label_names,
    group_labels,
    label_value,
)
from streamtally.outputs.prometheus.series import Sample, Series, within
from streamtally.report.alerts import FiredAlert, RuleState
from streamtally.report.measures import Measures
from streamtally.report.record import Label

# Counts that add up to the whole's, with the labels that tell them from the other summands.
Summand = tuple[Measures, Labels]

_OUTCOMES = ("tp", "fp", "fn", "tn")
_MOST_FIRING_GROUPS = 200  # for each rule, so that they leave room for the figures


def add_measures(
    out: Series,
    whole: Measures,
    pos_label: Label | None,
    by: Sequence[str],
    summands: Sequence[Summand] | None = None,
) -> None:
    """Adds the figures of `whole`, and the counts of each summand, by default `whole` itself.

    The cap drops light groups first, and then the last classes.
    """
    groups = dict(whole.groups)
    summands = [(whole, {})] if summands is None else summands
    overall = _figures(whole)
    out.add(overall)
    for own, labels in summands:
        ungrouped = [] if own.ungrouped is None else [("ungrouped_weight", labels, own.ungrouped)]
        out.add([("weight", labels, own.weight), *ungrouped])
    for samples in _by_class(whole, summands, pos_label):
        out.add(samples)

    by_key = [(groups if own is whole else dict(own.groups), labels) for own, labels in summands]
    keys = sorted(groups, key=lambda key: -groups[key].weight)
    names = group_label_names(by, out.labels)
    for key, key_labels in zip(keys, group_labels(names, keys), strict=True):
        group = groups[key]
        parts = [(each[key], labels) for each, labels in by_key if key in each]
        if out.full:
            # Thousands of groups' figures would take seconds, only to be counted.
            size = len(whole.class_figures) * len(group.labels) + len(overall) + len(parts)
            out.drop(size + len(_OUTCOMES) * len(parts) * len(_counted_classes(group, pos_label)))
            continue
        samples = _figures(group) + [("weight", labels, own.weight) for own, labels in parts]
        samples += [sample for block in _by_class(group, parts, pos_label) for sample in block]
        out.add(within(samples, key_labels, "group_"))


def _figures(measures: Measures) -> list[Sample]:
    return [
        (name, {} if average is None else {"average": average}, value)
        for name, value, average in measures.figures
    ]


def _counted_classes(measures: Measures, pos_label: Label | None) -> Sequence[Label]:
    """The classes that have counts. The positive one comes first, even if it is not in view."""
    if not measures.has_predictions:
        return ()
    if pos_label is None:
        return measures.labels
    return [pos_label, *(label for label in measures.labels if str(label) != str(pos_label))]


def _by_class(
    whole: Measures, summands: Sequence[Summand], pos_label: Label | None
) -> Iterator[list[Sample]]:
    """Each class's counts in every summand, and then each class's figures."""
    for label in _counted_classes(whole, pos_label):
        samples: list[Sample] = []
        for own, labels in summands:
            # Every event is a true negative of a class that is not in view.
            counts = own.outcomes.get(str(label), (0.0, 0.0, 0.0, own.weight))
            named = {**labels, "class": label_value(label)}
            samples += [(name, named, n) for name, n in zip(_OUTCOMES, counts, strict=True)]
        yield samples
    for place, label in enumerate(whole.labels):
        named = {"class": label_value(label)}
        yield [(f"class_{name}", named, own[place]) for name, own in whole.class_figures.items()]


def add_alerts(out: Series, rules: Iterable[RuleState], alerts: Sequence[FiredAlert]) -> None:
    """Adds the state of each rule, and the groups for which it fires."""
    for rule in rules:
        named = {"rule": rule.rule}
        firing = [alert for alert in alerts if alert.rule == rule.rule and not alert.is_over]
        out.add(
            [
                ("alert_firing", named, bool(firing)),
                ("alert_no_data", named, rule.state == "no_data"),
                ("alerts_fired", named, rule.fired),
            ]
        )
        if keys := [alert.key for alert in firing if alert.key][:_MOST_FIRING_GROUPS]:
            names = group_label_names(list(keys[0]), out.labels)
            for labels in group_labels(names, (tuple(key.values()) for key in keys)):
                out.add([("group_alert_firing", {**named, **labels}, 1)])
