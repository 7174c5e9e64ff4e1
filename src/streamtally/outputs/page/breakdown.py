"""The page's tables of windows, groups, classes, confusions and periods."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import Any

from streamtally.outputs import scope
from streamtally.outputs.page import alerts, words
from streamtally.outputs.page.table import Column, Part, Table, field, table
from streamtally.outputs.text import amount
from streamtally.report import Report
from streamtally.report.charts import Mistake
from streamtally.report.figures import ClassFigures, GroupFigures, has_class_aucs, worst_first

_MATRIX_CLASSES = 20
_GROUP_CELLS = 500_000  # Once this many matrix cells are read, later groups get no confusions.
_GROUP_CONFUSIONS = 10
_PERIODS = 1000


def tables(report: Report, most: int) -> dict[str, Table | None]:
    return {
        "windows": _windows(report),
        "groups": _groups(report, most),
        "classes": _classes(report, most),
        "mistakes": _mistakes(report),
        "periods": None if report.join else _periods(report),
    }


def _rates(report: Report) -> list[Column]:
    main = Column(words.main_name(report), "bar", lambda row: words.main_value(report, row))
    if report.overall.task == "class_scores":
        return [main]
    return [main, field("precision", "rate"), field("recall", "rate")]


def _figures(report: Report, scored: bool = True) -> list[Column | None]:
    overall, (main, *others) = report.overall, _rates(report)
    has_intervals = "f1" in overall.intervals and (report.beta is None or overall.fbeta_interval)
    interval = Column("95% interval", "interval", lambda row: words.main_interval(report, row))
    optional = {
        "roc_auc": field("ROC AUC", "rate", "roc_auc") if others and scored else None,
        "top_k_accuracy": field(f"top-{report.top_k}", "rate", "top_k_accuracy"),
        "coverage": field("labelled", "share", "coverage") if scored else None,
    }
    return [
        main,
        interval if has_intervals else None,
        *others,
        *(column for name, column in optional.items() if name in overall.measured),
        field("support", "amount"),
        None if overall.average == "macro" else field("total", "amount"),
    ]


def _windows(report: Report) -> Table:
    name = Column("last", "name", lambda own: own.window + " (filling)" * own.partial)
    return table("Windows", "", [name, *_figures(report, scored=False)], report.windows)


def key_columns(names: Sequence[str]) -> list[Column]:
    def column(name: str) -> Column:
        return Column(name, "name", lambda row: words.text_of(row.key[name]))

    return list(map(column, names))


def _groups(report: Report, most: int) -> Table:
    firing, cells = [alert.key for alert in alerts.open_ones(report)], _GROUP_CELLS

    def part(group: GroupFigures) -> Part:
        nonlocal cells
        cells -= len(group.labels) ** 2
        key = {name: words.text_of(value) for name, value in group.key.items()}
        return Part(words.key_in_words(key), key, None, _confusions(group) if cells > 0 else None)

    note = f"Worst {words.main_name(report)} first."
    note += " Red ones have an open alert." * any(firing)
    if report.ungrouped:
        note += f" Groups are partial: {amount(report.ungrouped)} came after the limit on groups."
    columns = [*key_columns(report.by), *_figures(report)]
    return table(
        "Groups", note, columns, report.groups, most,
        mark=lambda group: "firing" if group.key in firing else "", part=part,
    )  # fmt: skip


def _confusions(group: GroupFigures) -> list[Mistake] | None:
    """All cells of a small matrix, or else the largest errors."""
    if group.matrix is None:
        return None
    labels = list(map(str, group.labels))
    cells = (
        (truth, guess, weight)
        for truth, row in zip(labels, group.matrix, strict=True)
        for guess, weight in zip(labels, row, strict=True)
        if len(labels) <= 2 or (weight and truth != guess)
    )
    return heapq.nlargest(_GROUP_CONFUSIONS, cells, key=lambda cell: cell[2])


def _classes(report: Report, most: int) -> Table:
    classes, mistakes = report.overall.classes, report._charts and report._charts.mistakes

    def taken_for(row: ClassFigures) -> str:
        own = [cell for cell in part(row).confusions or () if cell[0] == str(row.label)]
        return ", ".join(f"{guess} ({amount(weight)})" for _, guess, weight in own[:2])

    def part(row: ClassFigures) -> Part:
        label = str(row.label)
        return Part(f"class {label}", {}, label, mistakes.by_class.get(label) if mistakes else None)

    areas = report.overall.task != "class_scores" and has_class_aucs(report.overall)
    columns = [
        Column("label", "name", lambda row: str(row.label)),
        *_rates(report),
        field("ROC AUC", "rate", "roc_auc") if areas else None,
        field("support", "amount"),
        Column("most often taken for", "text", taken_for) if mistakes and classes[2:] else None,
    ]
    worst = sorted(classes, key=lambda row: worst_first(words.main_value(report, row), row.support))
    note = f"Worst {words.main_name(report)} first."
    return table("Classes", note, columns, worst, most, part=part)


def matrix(report: Report) -> dict[str, Any] | None:
    overall = report.overall
    if not 0 < len(overall.labels) <= _MATRIX_CLASSES or overall.matrix is None:
        return None
    return {"labels": list(map(str, overall.labels)), "cells": overall.matrix}


def _mistakes(report: Report) -> Table | None:
    """The largest confusions, which the page shows where the matrix is too large."""
    mistakes = report._charts and report._charts.mistakes
    if not mistakes:
        return None
    support = {str(row.label): row.support for row in report.overall.classes}
    columns = [
        Column("true", "name", lambda cell: cell[0]),
        Column("predicted", "name", lambda cell: cell[1]),
        Column("events", "amount", lambda cell: cell[2]),
        Column("of the true class", "share", lambda cell: cell[2] / support[cell[0]]),
    ]
    note = "Largest first."
    if len(mistakes.largest) < mistakes.count:
        note = (
            f"The {len(mistakes.largest)} largest of {mistakes.count:,}. Open a class for its own."
        )
    return table("Confusions", note, columns, mistakes.largest)


def _periods(report: Report) -> Table | None:
    """The periods of a range or a tumbling window. A sliding window's are only in the chart."""
    if not (report.range or report.tumbling):
        return None
    periods = list(report.history[-_PERIODS:])[::-1]
    starts = [period.start for period in periods]
    names = dict(zip(starts, scope.times(starts, report.zone), strict=True))
    name = Column("start", "name", lambda own: names[own.start] + " (part)" * own.partial)
    note = "Newest first."
    if len(periods) < len(report.history):
        note = f"The latest {len(periods):,} of {len(report.history):,}; the JSON has all."
    return table("Periods", note, [name, *_figures(report, scored=False)], periods)
