"""A summary as tables that fit a screen or two, however many classes and groups it has."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.cells import cell_len, set_cell_size
from rich.console import Console, ConsoleOptions, RenderableType
from rich.table import Table
from rich.text import Text

from streamtally.views import terminal_labelling as labelling
from streamtally.views.alerts import in_words, is_over
from streamtally.views.summary import Summary, worst_first
from streamtally.views.tables import MAX_ROWS, amount, counted, fits, rate, table
from streamtally.views.text import printable

MAX_MATRIX_CLASSES = 12
_NAME_WIDTH = 40
_HEADINGS = {"precision": "precision", "recall": "recall", "f1": "F1"}
_MAX_ALERTS = 8
_STATES = {
    "ok": ("ok", "green"),
    "firing": ("FIRING", "bold red"),
    "no_data": ("no data", "yellow"),
}
_SEE_ALL = "--format csv lists all"


class Report:
    """Draws a summary on a Rich console. Users' text is never read as markup."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        summary, width = self._summary, options.max_width
        overall = summary["overall"]
        yield from _heading(summary)
        yield from _alerts(summary)
        if overall["labels"]:
            yield from _overall(summary, width)
            yield from _classes(overall["classes"], width)
            yield from _matrix(overall, width)
        elif summary["join"] or summary["estimate"]:
            yield Text("No labelled event is in view.")
        else:
            yield Text("No events are in view: no data.")
        if summary["join"]:
            yield from labelling.coverage(summary["join"], width)
        if summary["estimate"]:
            yield from labelling.estimate(summary, width)
        if summary["groups"]:
            yield from _groups(summary, width)
        if summary["history"]:
            yield from _history(summary, width)


def _heading(summary: Summary) -> Iterator[Text]:
    noun = "labelled event" if summary["join"] or summary["estimate"] else "event"
    line = Text.assemble((counted(summary["events"], noun), "bold"))
    total = summary["overall"]["total"]
    if summary["window"] is not None:
        line.append(f"; {amount(total)} in view under {summary['window']}")
    elif total != summary["events"]:
        line.append(f" of total weight {amount(total)}")
    if summary["too_old"]:
        line.append(f"; {summary['too_old']:,} came too late for the window")
    if skipped := sum(summary["skipped"].values()):
        line.append(f"; {counted(skipped, 'row')} skipped", "yellow")
    if summary.get("gaps"):
        line.append(f"; {summary['gaps']:,} offsets were removed unread", "yellow")
    yield line
    if summary.get("problem"):
        yield Text(printable(summary["problem"]), "red")
    elif "time" in summary:
        behind = "catching up" + (f", lag {summary['lag']:,}" if summary["lag"] else "")
        state = "caught up" if summary["caught_up"] else behind
        yield Text(f"{summary['time'][11:19]} UTC, {state}", "dim")


def _alerts(summary: Summary) -> Iterator[Text]:
    for rule in summary["rules"]:
        words, style = _STATES[rule["state"]]
        yield Text.assemble(f"Alert {rule['rule']}: ", (words, style))
        own = [alert for alert in summary["alerts"] if alert["rule"] == rule["rule"]]
        # Those still firing matter most, and of those the ones for the whole.
        own.sort(key=lambda a: (not is_over(a), a["key"] is None, a["event"]))
        for alert in sorted(own[-_MAX_ALERTS:], key=lambda alert: alert["event"]):
            yield Text(f"  {printable(in_words(alert))}", "dim" if is_over(alert) else "red")
        if rule["fired"] > _MAX_ALERTS:
            yield Text(f"  and {rule['fired'] - _MAX_ALERTS:,} more; see --format json", "dim")


def _overall(summary: Summary, width: int) -> Iterator[RenderableType]:
    overall = summary["overall"]
    if summary["pos_label"] is None:
        note = f"macro average of {len(overall['labels']):,} classes"
    else:
        note = f"positive label {_name(summary['pos_label'])}"
    if summary["threshold"] is not None:
        note += f", predicted where score >= {summary['threshold']}"
    rows = [
        [heading, rate(overall[name]), _range(overall["intervals"][name])]
        for name, heading in _HEADINGS.items()
    ]
    if summary["beta"] is not None:
        rows.append([_fbeta(summary), rate(overall["fbeta"]), ""])
    rows.append(["accuracy", rate(overall["accuracy"]), ""])
    if "roc_auc" in overall:
        rows.append(["ROC AUC", rate(overall["roc_auc"]), ""])
        rows.append(["average precision", rate(overall["average_precision"]), ""])
    yield _title("Overall", note)
    yield table(["metric", "value", "95% interval"], rows, width)
    bounds = overall.get("roc_auc_bounds")
    if bounds and bounds[1] - bounds[0] > 0.001:
        yield Text(f"Tied or close scores put the ROC AUC anywhere from {_range(bounds)}.", "dim")


def _classes(classes: list[Summary], width: int) -> Iterator[RenderableType]:
    note = ""
    if len(classes) > MAX_ROWS:
        note = f"the worst {MAX_ROWS} of {len(classes):,} by F1; {_SEE_ALL}"
        classes = sorted(classes, key=lambda row: worst_first(row, "f1"))[:MAX_ROWS]
    rows = [
        [_name(row["label"]), *(rate(row[name]) for name in _HEADINGS), amount(row["support"])]
        for row in classes
    ]
    yield _title("Classes", note)
    yield table(["label", *_HEADINGS.values(), "support"], rows, width)


def _matrix(overall: Summary, width: int) -> Iterator[RenderableType]:
    if len(overall["labels"]) > MAX_MATRIX_CLASSES:
        return
    names = [_name(label) for label in overall["labels"]]
    rows = [[name, *map(amount, row)] for name, row in zip(names, overall["matrix"], strict=True)]
    if fits(["", *names], rows, width):
        yield _title("Confusion matrix", "rows are the truth, columns the prediction")
        yield table(["", *names], rows, width)


def _groups(summary: Summary, width: int) -> Iterator[RenderableType]:
    groups = summary["groups"]
    metric = "F1" if summary["beta"] is None else _fbeta(summary)
    note = f"worst {metric} first"
    if len(groups) > MAX_ROWS:
        note = f"the worst {MAX_ROWS} of {len(groups):,} by {metric}; {_SEE_ALL}"
    shown = groups[:MAX_ROWS]
    names = [", ".join(map(_name, group["key"].values())) for group in shown]
    yield _title("Groups", note)
    yield _breakdown(summary, ", ".join(map(_name, groups[0]["key"])), names, shown, width)
    if summary["ungrouped"]:
        yield Text(
            f"The groups are partial: a weight of {amount(summary['ungrouped'])} came after the "
            "limit on groups, and counts only overall.",
            "yellow",
        )


def _history(summary: Summary, width: int) -> Iterator[RenderableType]:
    history = summary["history"]
    note = ""
    if len(history) > MAX_ROWS:
        note = f"the latest {MAX_ROWS} of {len(history):,}; {_SEE_ALL}"
    shown = history[-MAX_ROWS:]
    starts = [period["start"].removesuffix("Z").replace("T", " ") for period in shown]
    for zeros in (":00", " 00:00"):
        if all(start.endswith(zeros) for start in starts):
            starts = [start.removesuffix(zeros) for start in starts]
    yield _title("Periods", note)
    yield _breakdown(summary, "start (UTC)", starts, shown, width)


def _breakdown(
    summary: Summary, heading: str, names: list[str], parts: list[Summary], width: int
) -> Table:
    columns = {heading + " ": names}
    if summary["pos_label"] is not None:
        columns["total"] = [amount(part["total"]) for part in parts]
    columns["support"] = [amount(part["support"]) for part in parts]
    for name, title in _HEADINGS.items():
        columns[title] = [rate(part[name]) for part in parts]
    if "f1" in parts[0]["intervals"]:
        columns["F1 95% interval"] = [_range(part["intervals"]["f1"], 3) for part in parts]
    if summary["beta"] is not None:
        columns[_fbeta(summary)] = [rate(part["fbeta"]) for part in parts]
    if "roc_auc" in summary["overall"]:
        columns["ROC AUC"] = [rate(part.get("roc_auc")) for part in parts]
    if "coverage" in summary["overall"]:
        columns["coverage"] = [
            labelling.share(part["coverage"]) + " open" * part.get("open", False) for part in parts
        ]

    def rows() -> list[tuple[str, ...]]:
        return list(zip(*columns.values(), strict=True))

    for spare in ("total", "ROC AUC", *["F1 95% interval"] * ("coverage" in columns)):
        if not fits(list(columns), rows(), width):
            columns.pop(spare, None)
    return table(list(columns), rows(), width)


def _title(name: str, note: str) -> Text:
    return Text.assemble("\n", (name, "bold cyan"), (f" ({note})" if note else "", "dim"))


def _name(value: object) -> str:
    text = "(missing)" if value is None else printable(value)
    return text if cell_len(text) <= _NAME_WIDTH else set_cell_size(text, _NAME_WIDTH - 3) + "..."


def _range(ends: Sequence[float] | None, digits: int = 4) -> str:
    return "n/a" if ends is None else f"{rate(ends[0], digits)} to {rate(ends[1], digits)}"


def _fbeta(summary: Summary) -> str:
    return f"F{summary['beta']:g}"
