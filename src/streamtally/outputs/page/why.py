"""The page's tables of slices, of examples, and of two models side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING

from streamtally.outputs.page import words
from streamtally.outputs.page.table import Column, Part, Table, field, table
from streamtally.outputs.text import metric_title, signed_interval
from streamtally.report import Report

if TYPE_CHECKING:
    from streamtally.report.explanation import BadSlice, Example


def tables(report: Report) -> dict[str, Table | None]:
    def slices(title: str, rows: list[BadSlice], *more: Column) -> Table | None:
        if not rows:
            return None
        metric = field(metric_title(rows[0].metric), "bar", "value")
        columns = [field("slice", "name", "text"), metric, *more, field("total", "amount")]
        columns.append(field("p", "p"))
        note = "Strongest evidence first."
        return table(title, note, columns, rows, part=lambda row: _slice(report, row))

    worse: list[BadSlice] = list(report.change.slices) if report.change else []
    since = field("baseline", "rate"), field("part of the change", "signed", "part")
    return {
        "worse": slices("Slices that got worse", worse, *since),
        "slices": slices("Bad slices", list(report.slices), field("the rest", "rate", "rest")),
        "examples": _examples(report),
        "comparison": _comparison(report),
    }


def _slice(report: Report, row: BadSlice) -> Part:
    tp, fn, fp, right, wrong = row.outcomes
    cells = [("(any)", "(the same)", tp + right), ("(any)", "(another)", fn + fp + wrong)]
    if report.pos_label is not None:
        own = str(report.pos_label)
        others = [str(label) for label in report.overall.labels if str(label) != own]
        other = others[0] if len(others) == 1 else "(another)"
        cells = [(own, own, tp), (own, other, fn), (other, own, fp), (other, other, right + wrong)]
    key = {name: words.text_of(value) for name, value in row.key.items()}
    return Part(f"slice {row.text}", key, None, cells)


def _comparison(report: Report) -> Table | None:
    if (found := report.comparison) is None or not found.events:
        return None
    columns = [
        Column("metric", "name", lambda row: metric_title(row[0])),
        Column("champion", "rate", lambda row: row[1].champion),
        Column("challenger", "rate", lambda row: row[1].challenger),
        Column("difference", "signed", lambda row: row[1].diff),
        Column("95% interval", "text", lambda row: signed_interval(row[1].low, row[1].high)),
    ]
    note = f"They disagree on {found.disagreements:,} of {found.events:,} events."
    note += " These are macro averages." * (report.pos_label is None)
    return table("", note, columns, list(found.figures.items()))


def _examples(report: Report) -> Table:
    rows = report.examples

    def value_of(name: str) -> Column:
        return Column(name, "text", lambda row: words.text_of(row.key.get(name)))

    def time(row: Example) -> str:
        return words.moment(row.time, report.zone) if row.time else ""

    def has(name: str) -> bool:
        return any(getattr(row, name) is not None for row in rows)

    # The scripts rely on this order of columns: the truth, the prediction, and then the key's.
    columns = [
        Column("true", "text", lambda row: str(row.true)),
        Column("predicted", "text", lambda row: str(row.pred)),
        *map(value_of, dict.fromkeys(name for row in rows for name in row.key)),
        field("id", "text") if has("id") else None,
        Column("time", "text", time) if has("time") else None,
        field("score", "rate") if has("score") else None,
    ]
    return table("Wrong events", "A sample of each kind of error.", columns, rows)
