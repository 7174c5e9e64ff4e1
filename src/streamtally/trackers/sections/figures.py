"""The figures of one part, and of every group and period."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any, cast

from streamtally._core import Label
from streamtally.metrics import rates
from streamtally.metrics.intervals import Weight, for_fbeta
from streamtally.report import Deferred, LazySequence
from streamtally.report.figures import (
    RATES,
    ClassFigures,
    Figures,
    GroupFigures,
    PeriodFigures,
    worst_first,
)
from streamtally.report.record import Interval
from streamtally.tallies import ClassScores, Confusion, MultiLabel, Scores, read
from streamtally.tallies.state import Key
from streamtally.trackers.sections.buckets import why_no_interval
from streamtally.trackers.sections.parts import Part, Parts

MAX_MATRIX_CLASSES = 100
# A macro interval costs many times more than all the other figures.
# So only this many of the worst groups get one, for F1 alone, and periods get none.
MAX_MACRO_INTERVALS = 100


def figures_of(
    part: Part, pos_label: Label | None, beta: float | None, intervals: Sequence[str] = RATES
) -> Figures:
    """Binary figures for `pos_label`, or macro ones for None, with `intervals` for those rates."""
    predictions, scores = part.predictions, part.scores
    fields: dict[str, Any] = {"total": part.total, "support": _support(part, pos_label)}
    measured: list[str] = [] if beta is None else ["fbeta"]
    if predictions is not None:
        how = _average(pos_label)
        fields |= {name: defined(getattr(predictions, name)(**how)) for name in RATES}
        fields |= {"average": how["average"], "labels": tuple(predictions.labels)}
        if beta is not None:
            fields["fbeta"] = defined(predictions.fbeta(beta, **how))
    if isinstance(predictions, Confusion):
        fields |= _of_confusion(predictions, len(fields["labels"]))
        fields |= _of_intervals(part, pos_label, {name: fields[name] for name in intervals})
        if beta is not None and pos_label is not None and part.by_bucket is None:
            ends = Deferred(lambda: _fbeta_interval(predictions, pos_label, beta))
            fields["fbeta_interval"] = ends
    elif isinstance(predictions, MultiLabel):
        fields |= _of_label_sets(predictions)
        measured.append("hamming_loss")
    elif isinstance(scores, ClassScores):
        fields |= _of_class_scores(scores)
    if isinstance(predictions, Confusion) and isinstance(scores, ClassScores):
        fields["classes"] = Deferred(lambda: _with_areas(_classes(predictions), scores))
    if part.top_k is not None:
        fields["top_k_accuracy"] = defined(part.top_k.accuracy())
        measured.append("top_k_accuracy")
    if scores is not None:
        fields |= _of_scores(scores)
        measured += ["roc_auc", "roc_auc_bounds", "average_precision"]
    return Figures(**fields, measured=tuple(measured))


def ranked_keys(parts: Parts, pos_label: Label | None, beta: float | None) -> list[Key]:
    """The groups' keys, worst first: by F1 or F-beta, or without predictions by ROC AUC."""
    how, by = _average(pos_label), parts.by

    def rank(key: Key) -> tuple[float, float, str]:
        predictions, scores, *_ = part = parts.group(key, scores=False)
        if predictions is None:
            value = None if scores is None else _middle(_auc_bounds(scores))
        else:
            value = predictions.f1(**how) if beta is None else predictions.fbeta(beta, **how)
        name = repr(dict(zip(by, key, strict=True)))
        return *worst_first(defined(value), _support(part, pos_label)), name

    return sorted(parts.keys, key=rank)


def groups_of(
    parts: Parts,
    ranked: Sequence[Key],
    pos_label: Label | None,
    beta: float | None,
    with_intervals: int = MAX_MACRO_INTERVALS,
) -> Sequence[GroupFigures]:
    def group(rank: int) -> GroupFigures:
        macro_intervals = ("f1",) if rank < with_intervals else ()
        intervals = macro_intervals if pos_label is None else RATES
        figures = figures_of(parts.group(ranked[rank]), pos_label, beta, intervals)
        return GroupFigures(key=dict(zip(parts.by, ranked[rank], strict=True)), **vars(figures))

    return LazySequence(group, range(len(ranked)))


def history_of(
    parts: Parts, pos_label: Label | None, beta: float | None
) -> Sequence[PeriodFigures]:
    def period(start: datetime) -> PeriodFigures:
        intervals = () if pos_label is None else RATES
        figures = figures_of(parts.periods[start], pos_label, beta, intervals)
        return PeriodFigures(start=start, **vars(figures))

    return LazySequence(period, list(parts.periods))


def _average(pos_label: Label | None) -> dict[str, Any]:
    return {"average": "macro" if pos_label is None else "binary", "pos_label": pos_label}


def _support(part: Part, pos_label: Label | None) -> float:
    if pos_label is None or not isinstance(part.predictions, Confusion):
        return part.total
    counts = part.predictions.counts(pos_label)
    return counts.tp + counts.fn


def _of_intervals(
    part: Part, pos_label: Label | None, figures: dict[str, float | None]
) -> dict[str, Any]:
    confusion, buckets = cast(Confusion, part.predictions), Deferred(part.buckets)

    def ends() -> dict[str, Interval | None]:
        counts, how = buckets.get() or confusion, _average(pos_label)
        if counts is confusion and pos_label is not None and set(RATES).issuperset(figures):
            own = read.class_intervals(confusion, pos_label, figures)
            return dict(zip(figures, map(defined_interval, own), strict=True))
        return {name: defined_interval(counts.interval(name, **how)) for name in figures}

    def why_none() -> str | None:
        if all(own or figures[name] is None for name, own in intervals.get().items()):
            return None
        return why_no_interval(confusion, buckets.get(), macro=pos_label is None)

    intervals = Deferred(ends)
    return {"intervals": intervals, "why_no_interval": Deferred(why_none)}


def _fbeta_interval(confusion: Confusion, pos_label: Label, beta: float) -> Interval | None:
    cells, labels = read.pairs(confusion), confusion.labels
    at = labels.index(pos_label) if pos_label in labels else -1
    true, said = cells.truth == at, cells.guess == at
    weights = (
        Weight(float(cells.w[own].sum()), float(cells.w2[own].sum()))
        for own in (true & said, ~true & said, true & ~said, ~said)
    )
    return defined_interval(for_fbeta(rates.fbeta(beta), *weights, level=0.95))


def _of_confusion(confusion: Confusion, classes: int) -> dict[str, Any]:
    def matrix() -> tuple[tuple[float, ...], ...]:
        return tuple(map(tuple, confusion.matrix().tolist()))

    return {
        "accuracy": defined(confusion.accuracy()),
        "matrix": Deferred(matrix) if classes <= MAX_MATRIX_CLASSES else None,
        "classes": Deferred(lambda: _classes(confusion)),
    }


def _of_label_sets(tally: MultiLabel) -> dict[str, Any]:
    return {
        "task": "multilabel",
        "accuracy": defined(tally.exact_match()),
        "hamming_loss": defined(tally.hamming_loss()),
        "matrix": None,
        "classes": Deferred(lambda: _classes(tally)),
    }


def _classes(tally: Confusion | MultiLabel) -> tuple[ClassFigures, ...]:
    labels, each, supports = read.class_rates(tally, RATES)
    rows = zip(
        labels, *(map(defined, own.tolist()) for own in each), supports.tolist(), strict=True
    )
    return tuple(
        ClassFigures(label=label, precision=precision, recall=recall, f1=f1, support=support)
        for label, precision, recall, f1, support in rows
    )


def _with_areas(classes: Sequence[ClassFigures], scores: ClassScores) -> tuple[ClassFigures, ...]:
    bounds = map(defined_interval, read.auc_bounds(scores, None))
    areas = dict(zip(scores.labels, map(_middle, bounds), strict=True))
    return tuple(
        row._replace(roc_auc=areas.get(row.label), measured=("roc_auc",)) for row in classes
    )


def _of_class_scores(scores: ClassScores) -> dict[str, Any]:
    labels = tuple(sorted(scores.labels)) if scores.total else ()

    def classes() -> tuple[ClassFigures, ...]:
        supports = dict(zip(scores.labels, read.supports(scores).tolist(), strict=True))
        bounds = dict(zip(scores.labels, read.auc_bounds(scores, None), strict=True))
        return tuple(
            ClassFigures(
                label=label,
                support=supports[label],
                roc_auc=_middle(defined_interval(bounds[label])),
                measured=("roc_auc",),
            )
            for label in labels
        )

    return {"task": "class_scores", "labels": labels, "matrix": None, "classes": Deferred(classes)}


def _of_scores(scores: Scores | ClassScores) -> dict[str, Any]:
    # `roc_auc()` would warn of wide bounds, which here stand beside the figure.
    bounds = Deferred(lambda: _auc_bounds(scores))
    return {
        "roc_auc": Deferred(lambda: _middle(bounds.get())),
        "roc_auc_bounds": bounds,
        "average_precision": Deferred(lambda: defined(scores.average_precision())),
    }


def _auc_bounds(scores: Scores | ClassScores) -> Interval | None:
    if isinstance(scores, Scores):
        return defined_interval(scores.roc_auc_bounds())
    return defined_interval(read.auc_bounds(scores, "macro"))


def _middle(ends: Interval | None) -> float | None:
    return None if ends is None else (ends[0] + ends[1]) / 2


def defined(value: Any) -> float | None:
    return None if value is None or math.isnan(value) else float(value)


def defined_interval(ends: Any) -> Interval | None:
    low, high = ends
    return None if math.isnan(low) or math.isnan(high) else (float(low), float(high))
