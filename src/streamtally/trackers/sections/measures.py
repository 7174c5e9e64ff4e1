"""What Prometheus gets of the tallies."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from streamtally._core import Label
from streamtally.report import Deferred, LazySequence
from streamtally.report.figures import RATES
from streamtally.report.measures import Measure, Measures
from streamtally.tallies import ClassScores, MultiLabel, Scores, read
from streamtally.trackers.sections.parts import Part, Parts
from streamtally.windows import Last


def measures_of(parts: Parts, pos_label: Label | None, *, scores: bool = True) -> Measures:
    """Of the whole, with those of its groups. `scores=False` spares copying the groups' scores."""
    groups = LazySequence(
        lambda key: (key, _of_part(parts.group(key, scores=scores), pos_label)), parts.keys
    )
    return _of_part(parts.whole, pos_label)._replace(groups=groups, ungrouped=parts.ungrouped)


def of_partition(parts: Parts) -> Measures | None:
    """One partition's measures. None under `Last`: its last events are not the topic's."""
    return None if isinstance(parts.window, Last) else measures_of(parts, None, scores=False)


def _of_part(part: Part, pos_label: Label | None) -> Measures:
    costly: dict[str, Any] = {
        "figures": Deferred(lambda: tuple(_figures(part, pos_label))),
        "class_figures": Deferred(lambda: _class_figures(part)),
        "outcomes": Deferred(lambda: _outcomes(part)),
        "labels": Deferred(lambda: part.labels),
    }
    return Measures(weight=part.total, has_predictions=part.predictions is not None, **costly)


def _figures(part: Part, pos_label: Label | None) -> Iterator[Measure]:
    predictions, scores = part.predictions, part.scores
    if predictions is not None:
        averages = ["macro", "weighted", *([] if pos_label is None else ["binary"])]
        if isinstance(predictions, MultiLabel):
            averages += ["micro", "samples"]
            yield Measure("hamming_loss", predictions.hamming_loss())
            yield Measure("exact_match", predictions.exact_match())
        else:
            yield Measure("accuracy", predictions.accuracy())
        for name in RATES:
            for average in averages:
                value = getattr(predictions, name)(average=average, pos_label=pos_label)
                yield Measure(name, value, average)
    if part.top_k is not None:
        yield Measure("top_k_accuracy", part.top_k.accuracy())
    if isinstance(scores, Scores):
        yield Measure("roc_auc", sum(scores.roc_auc_bounds()) / 2)
        yield Measure("average_precision", scores.average_precision())
        if scores.scale == "probability":
            yield Measure("log_loss", scores.log_loss())
            yield Measure("brier", scores.brier())
    elif scores is not None:
        yield Measure("roc_auc", float(read.auc_bounds(scores, "macro").mean()))
        yield Measure("average_precision", scores.average_precision())


def _class_figures(part: Part) -> dict[str, list[float]]:
    figures, scores = {}, part.scores
    if part.predictions is not None:
        figures = {name: getattr(part.predictions, name)(average=None).tolist() for name in RATES}
    if isinstance(scores, ClassScores):
        areas = {
            "roc_auc": read.auc_bounds(scores, None).mean(axis=1),
            "average_precision": scores.average_precision(None),
        }
        for name, column in areas.items():
            by_label = dict(zip(scores.labels, column.tolist(), strict=True))
            figures[name] = [by_label.get(label, math.nan) for label in part.labels]
    return figures


def _outcomes(part: Part) -> dict[str, list[float]]:
    if part.predictions is None:
        return {}
    labels, counts = read.class_counts(part.predictions)
    return dict(zip(map(str, labels), counts.tolist(), strict=True))
