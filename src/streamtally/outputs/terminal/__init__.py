"""A report as tables that fit a screen or two, however many classes and groups it has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from rich.console import Console, ConsoleOptions, RenderableType
from rich.text import Text

from streamtally.outputs import scope, tables
from streamtally.outputs.tables import TextTable
from streamtally.outputs.terminal import labelling, why
from streamtally.outputs.terminal.grid import MAX_ROWS, fits, table
from streamtally.outputs.text import amount, in_words, interval, printable
from streamtally.report import Report, Status
from streamtally.report.figures import Figures, wide_auc_bounds

MAX_MATRIX_CLASSES = 12
_MAX_ALERTS = 8
_AS_CSV, _AS_JSON = "`format='csv'`", "`format='json'`"
_IN_PYTHON = {_AS_CSV: "to_frame()", _AS_JSON: "to_dict()"}
_STATES = {
    "ok": ("ok", "green"),
    "firing": ("FIRING", "bold red"),
    "no_data": ("no data", "yellow"),
}


class TerminalReport:
    """Draws a report on a Rich console. Users' text is never read as markup.

    `spell` rewrites the hints that name a setting, such as "see `format='json'`".
    """

    def __init__(self, report: Report, spell: Callable[[str], str] = str) -> None:
        self._report, self._spell = report, spell

    def __rich_console__(
        self, console: Console, options: ConsoleOptions
    ) -> Iterator[RenderableType]:
        report, width = self._report, options.max_width
        events, in_view, lost = tables.heading(report)
        yield Text.assemble((events, "bold"), in_view, (lost, "yellow"))
        if report.status is not None:
            yield _status(report.status)
        yield from (Text(printable(self._spell(line))) for line in scope.sentences(report))
        yield from self._alerts()
        if report.overall.labels:
            yield from self._table(tables.overall(report), width)
            yield from _why_no_interval([report.overall])
            if bounds := wide_auc_bounds(report.overall):
                anywhere = f"Tied or close scores put the ROC AUC anywhere from {interval(bounds)}."
                yield Text(anywhere, "dim")
            yield from self._table(tables.classes(report, MAX_ROWS), width)
            yield from _matrix(report.overall, width)
        elif report.join or report.estimate:
            yield Text("No labelled event is in view.")
        elif report.overall.total:
            yield Text("No event in view has a label, true or predicted.")
        else:
            yield Text("No events are in view: no data.")
        if report.join:
            yield from labelling.coverage(report.join, report.zone, width)
        if report.estimate:
            yield from labelling.estimate(report.estimate, report.overall, report.zone, width)
        for cells in (*tables.comparison(report), *why.tables(report)):
            yield from self._table(cells, width)
        if report.groups:
            shown = list(report.groups[:MAX_ROWS])  # Each read would compute a group again.
            yield from self._table(_narrowed(tables.groups(report, shown), width), width)
            yield from _why_no_interval(shown)
            if report.ungrouped:
                yield Text(
                    f"The groups are partial: a weight of {amount(report.ungrouped)} came after "
                    "the limit on groups, and counts only overall.",
                    "yellow",
                )
        if report.windows:
            yield from self._table(_narrowed(tables.windows(report), width), width)
            yield from _why_no_interval(report.windows)
        if report.history:
            yield from self._table(_narrowed(tables.history(report, MAX_ROWS), width), width)
            yield from _why_no_interval(report.history[-MAX_ROWS:])

    def _table(self, cells: TextTable, width: int) -> Iterator[RenderableType]:
        hint = f"; {self._spell(_AS_CSV)} lists all" if cells.partial else ""
        yield _title(cells.title, cells.note + hint)
        yield table(list(cells.columns), cells.rows, width)

    def _alerts(self) -> Iterator[Text]:
        for rule in self._report.rules:
            yield Text.assemble(f"Alert {rule.rule}: ", _STATES[rule.state])
            own = [alert for alert in self._report.alerts if alert.rule == rule.rule]
            # Least important first: ended before open, and a group's before the whole's.
            own.sort(key=lambda alert: (not alert.is_over, alert.key is None, alert.event))
            for alert in sorted(own[-_MAX_ALERTS:], key=lambda alert: alert.event):
                yield Text(f"  {printable(in_words(alert))}", "dim" if alert.is_over else "red")
            if (more := rule.fired - _MAX_ALERTS) > 0:
                yield Text(f"  and {more:,} more; see {self._spell(_AS_JSON)}", "dim")


def _why_no_interval(rows: Sequence[Figures]) -> Iterator[Text]:
    """The reason of the first row that has one."""
    if reason := next(filter(None, (row.why_no_interval for row in rows)), None):
        yield Text(reason if len(rows) == 1 else f"In the first row without one: {reason}", "dim")


def _status(status: Status) -> Text:
    if status.problem:
        return Text(printable(status.problem), "red")
    behind = "catching up" + (f", lag {status.lag:,}" if status.lag else "")
    return Text(f"{status.time:%H:%M:%S} UTC, {'caught up' if status.caught_up else behind}", "dim")


def _matrix(overall: Figures, width: int) -> Iterator[RenderableType]:
    if len(overall.labels) > MAX_MATRIX_CLASSES or overall.matrix is None:
        return
    names = list(map(tables.name, overall.labels))
    rows = [[name, *map(amount, row)] for name, row in zip(names, overall.matrix, strict=True)]
    if fits(["", *names], rows, width):
        yield _title("Confusion matrix", "rows are the truth, columns the prediction")
        yield table(["", *names], rows, width)


def _narrowed(cells: TextTable, width: int) -> TextTable:
    """Drops the columns that matter least, until the table fits."""
    columns = cells.columns
    spare = ["total", "ROC AUC"] if "F1" in columns else []
    if "coverage" in columns or "period" in columns:
        spare.append("F1 95% interval")
    for heading in spare:
        if not fits(list(columns), cells.rows, width):
            columns.pop(heading, None)
    return cells


def _title(name: str, note: str) -> Text:
    return Text.assemble("\n", (name, "bold cyan"), (f" ({note})" if note else "", "dim"))


def as_text(report: Report) -> str:
    """The tables with no colour, and the warnings under them."""
    console = Console(width=100, highlight=False, color_system=None, force_jupyter=False)
    with console.capture() as drawn:
        console.print(TerminalReport(report, lambda text: _IN_PYTHON.get(text, text)), crop=False)
    lines = [line.rstrip() for line in drawn.get().splitlines()]
    return "\n".join([*lines, *(f"warning: {printable(text)}" for text in report.warnings)])
