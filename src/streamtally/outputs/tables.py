"""A report's main tables as cells of text, for the terminal and for notebooks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len, set_cell_size

from streamtally.outputs import scope
from streamtally.outputs.text import (
    amount,
    counted,
    interval,
    metric_title,
    percent,
    printable,
    rate,
    signed_interval,
)
from streamtally.report import Report
from streamtally.report.figures import Figures, GroupFigures, PeriodFigures, has_class_aucs

HEADINGS = {"precision": "precision", "recall": "recall", "f1": "F1"}
_NAME_WIDTH = 40


class TextTable(NamedTuple):
    """`columns` has the cells under each heading. The first column names the rows."""

    title: str
    note: str
    columns: dict[str, list[str]]
    partial: bool = False  # whether rows were left out

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns.values(), strict=True))


def heading(report: Report) -> tuple[str, str, str]:
    """One line in three parts: how many events, how many are in view, and what was lost."""
    noun = "labelled event" if report.join or report.estimate else "event"
    total, view, lost = report.overall.total, "", ""
    if report.window is not None:
        view = f"; {amount(total)} in view under {report.window}"
    elif total != report.events:
        view = f" of total weight {amount(total)}"
    if report.too_old:
        view += f"; {report.too_old:,} came too late for the window"
    if report.ignored:
        view += f"; {counted(report.ignored, 'row')} ignored"
    if skipped := sum(report.skipped.values()):
        lost = f"; {counted(skipped, 'row')} skipped"
    if report.gaps:
        lost += f"; {report.gaps:,} offsets were removed unread"
    return counted(report.events, noun), view, lost


def overall(report: Report) -> TextTable:
    figures = report.overall
    if report.pos_label is None:
        noun = "labels" if figures.task == "multilabel" else "classes"
        note = f"macro average of {len(figures.labels):,} {noun}"
    else:
        note = f"positive label {name(report.pos_label)}"
    if report.threshold is not None and figures.task == "single_label":
        note += f", predicted where score >= {report.threshold}"
    values = {title: getattr(figures, field) for field, title in _rates(figures).items()}
    if figures.task != "class_scores":
        if report.beta is not None:
            values[_fbeta(report)] = figures.fbeta
        values["exact match" if figures.task == "multilabel" else "accuracy"] = figures.accuracy
    if "top_k_accuracy" in figures.measured:
        values[f"top-{report.top_k} accuracy"] = figures.top_k_accuracy
    if "hamming_loss" in figures.measured:
        values["Hamming loss"] = figures.hamming_loss
    if "roc_auc" in figures.measured:
        mean = "macro " * (report.pos_label is not None and has_class_aucs(figures))
        values[f"{mean}ROC AUC"] = figures.roc_auc
        values[f"{mean}average precision"] = figures.average_precision
    columns = {"metric": list(values), "value": list(map(rate, values.values()))}
    if ends := {HEADINGS[field]: interval(own) for field, own in figures.intervals.items()}:
        columns["95% interval"] = [ends.get(title, "") for title in values]
    return TextTable("Overall", note, columns)


def classes(report: Report, most: int) -> TextTable:
    figures = report.overall
    shown, note, headings = figures.classes, "", _rates(figures) or {"roc_auc": "ROC AUC"}
    if has_class_aucs(figures):
        headings = headings | {"roc_auc": "ROC AUC"}
    if partial := len(shown) > most:
        note = f"the worst {most} of {len(shown):,} by {headings.get('f1', 'ROC AUC')}"
        shown = figures.worst_classes()[:most]
    columns = {"label": [name(row.label) for row in shown]}
    columns |= {
        title: [rate(getattr(r, field)) for r in shown] for field, title in headings.items()
    }
    columns["support"] = [amount(row.support) for row in shown]
    return TextTable("Classes", note, columns, partial)


def groups(report: Report, shown: Sequence[GroupFigures]) -> TextTable:
    """The table of `shown`, which are the first of the report's groups."""
    metric = "F1" if report.beta is None else _fbeta(report)
    metric = metric if _rates(report.overall) else "ROC AUC"
    count, most = len(report.groups), len(shown)
    note = f"the worst {most} of {count:,} by {metric}" if count > most else f"worst {metric} first"
    names = [", ".join(map(name, group.key.values())) for group in shown]
    columns = _breakdown(report, ", ".join(map(name, shown[0].key)), names, shown)
    return TextTable("Groups", note, columns, count > most)


def history(report: Report, most: int) -> TextTable:
    count, shown = len(report.history), list(report.history[-most:])
    starts = scope.times([period.start for period in shown], report.zone)
    starts = [own + " (part)" * period.partial for own, period in zip(starts, shown, strict=True)]
    note = f"the latest {most} of {count:,}" if count > most else ""
    columns = _breakdown(report, f"start ({report.zone})", starts, shown)
    return TextTable("Periods", note, columns, count > most)


def windows(report: Report) -> TextTable:
    names = [own.window + " (filling)" * own.partial for own in report.windows]
    # Of the optional figures, a window has only this one, since it keeps no scores or coverage.
    kept = ("top_k_accuracy",) if "top_k_accuracy" in report.overall.measured else ()
    plain = report._replace(overall=report.overall._replace(measured=kept))
    return TextTable("Windows", "", _breakdown(plain, "last", names, report.windows))


def _breakdown(
    report: Report, title: str, names: list[str], parts: Sequence[Figures]
) -> dict[str, list[str]]:
    # The space keeps a column of groups that is named "total" apart from the figure.
    columns, rates = {title + " ": names}, _rates(report.overall)
    if report.pos_label is not None:
        columns["total"] = [amount(part.total) for part in parts]
    columns["support"] = [amount(part.support) for part in parts]
    columns |= {own: [rate(getattr(part, field)) for part in parts] for field, own in rates.items()}
    if any("f1" in part.intervals for part in parts):
        columns["F1 95% interval"] = [interval(part.intervals.get("f1"), 3) for part in parts]
    if report.beta is not None and rates:
        columns[_fbeta(report)] = [rate(part.fbeta) for part in parts]
    if "roc_auc" in report.overall.measured:
        columns["ROC AUC"] = [rate(part.roc_auc) for part in parts]
    if "top_k_accuracy" in report.overall.measured:
        columns[f"top-{report.top_k}"] = [rate(part.top_k_accuracy) for part in parts]
    periods = [part for part in parts if isinstance(part, PeriodFigures)]
    if report.join and periods and all(period.coverage is None for period in periods):
        # Calendar periods keep no count of the predictions that have no label.
        columns["period"] = ["open" if period.open else "closed" for period in periods]
    elif "coverage" in report.overall.measured:
        columns["coverage"] = [
            percent(part.coverage) + " open" * (isinstance(part, PeriodFigures) and part.open)
            for part in parts
        ]
    return columns


def _rates(figures: Figures) -> dict[str, str]:
    """The headings of the rates, which exist only where something was predicted."""
    return {} if figures.task == "class_scores" else HEADINGS


def _fbeta(report: Report) -> str:
    return f"F{report.beta:g}"


def name(value: object) -> str:
    """A label or a group's value, short enough for a cell."""
    text = "(missing)" if value is None else printable(value)
    return text if cell_len(text) <= _NAME_WIDTH else set_cell_size(text, _NAME_WIDTH - 3) + "..."


def comparison(report: Report) -> list[TextTable]:
    """The table of the two models, if they have an event in common."""
    if (found := report.comparison) is None or not found.events:
        return []
    rows = found.figures.values()
    columns = {
        "": [metric_title(metric) for metric in found.figures],
        "champion": [rate(row.champion) for row in rows],
        "challenger": [rate(row.challenger) for row in rows],
        "difference": ["n/a" if row.diff is None else f"{row.diff:+.4f}" for row in rows],
        "95% interval": [signed_interval(row.low, row.high) for row in rows],
    }
    note = f"the models disagree on {found.disagreements:,} of {counted(found.events, 'event')}"
    note += "; macro averages" * (report.pos_label is None)
    return [TextTable("Challenger", note, columns)]
