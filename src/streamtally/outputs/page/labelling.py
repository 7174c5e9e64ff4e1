"""The page's tables of coverage and of the estimate, which include parts that have no label yet."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from streamtally.outputs import scope
from streamtally.outputs.page import words
from streamtally.outputs.page.table import Column, Kind, Table, field, table
from streamtally.outputs.text import JOIN_COUNTS, amount, metric_title, percent
from streamtally.report import Report
from streamtally.report.figures import RATES

Names = tuple[Any, ...]  # what names a row: a group's values, or a period's start

_COUNTS = {"predictions": "predictions", **JOIN_COUNTS}


def counts(report: Report) -> list[dict[str, str]] | None:
    if (join := report.join) is None:
        return None
    texts = {"all-time coverage": percent(join.coverage)}
    texts |= {name: amount(getattr(join, own)) for own, name in _COUNTS.items()}
    return [{"name": name, "value": value} for name, value in texts.items()]


def tables(report: Report, most: int) -> dict[str, Table | None]:
    if not (report.join or report.estimate):
        return {}
    return {
        "estimated": _estimate(report),
        "class-coverage": _classes(report, most),
        "label-periods": _periods(report, most),
        "label-groups": _groups(report, most),
    }


def _estimate(report: Report) -> Table | None:
    if (estimate := report.estimate) is None:
        return None
    of = f"all of {amount(estimate.total)} predictions"
    if estimate.unlabelled:
        of = f"{amount(estimate.unlabelled.total)} of {amount(estimate.total)} predictions have"
        of += " no label; the others count as labelled"
    note = (
        f"Expected from the scores, not observed: {of}. It follows a shift in the inputs, and "
        "cannot see a change in what they mean."
    )
    columns = [
        Column("metric", "name", metric_title),
        Column("realised", "rate", lambda name: getattr(report.overall, name)),
        Column("estimated", "guess", lambda name: getattr(estimate, name)),
        Column("95% band", "interval", estimate.bands.get),
    ]
    return table("Estimate", note, columns, RATES)


def _classes(report: Report, most: int) -> Table | None:
    if report.join is None:
        return None
    columns = [
        Column("predicted", "name", lambda row: str(row.label)),
        *(field(name, "amount") for name in ("predictions", "labelled")),
        field("coverage", "coverage"),
    ]
    least = sorted(report.join.classes, key=lambda row: row.coverage or 0)
    return table("Coverage by class", "Of what is in view, least first.", columns, least, most)


def _by_names(parts: Iterable[Any]) -> dict[Names, Any]:
    return {tuple(p.key.values()) if hasattr(p, "key") else (p.start,): p for p in parts}


def _periods(report: Report, most: int) -> Table:
    covered, estimated = (_by_names(s.history if s else ()) for s in (report.join, report.estimate))
    newest = list(covered or estimated)[::-1]
    starts = dict(zip(newest, scope.times([own for (own,) in newest], report.zone), strict=True))
    realised = _by_names(report.history[-most:] if newest else ())

    def state(names: Names) -> str:
        return "open" if covered and covered[names].open else "closed"

    columns = [Column("start", "name", starts.get), Column("state", "text", state)]
    columns = columns[: 1 + bool(covered)] + _columns(covered, estimated, realised)
    note = " An open period is younger than the wait, and may still get labels." * bool(covered)
    return table(
        "Predictions by period", f"Newest first.{note}", columns, newest, most,
        mark=lambda names: state(names).replace("closed", ""),
    )  # fmt: skip


def _groups(report: Report, most: int) -> Table:
    covered, estimated = (_by_names(s.groups if s else ()) for s in (report.join, report.estimate))

    def rank(names: Names) -> float:
        own = getattr(estimated.get(names), "f1", None) if estimated else covered[names].coverage
        return 2 if own is None else own

    def value_of(at: int) -> Column:
        return Column(report.by[at], "name", lambda names: words.text_of(names[at]))

    worst = sorted(covered or estimated, key=rank)
    columns = list(map(value_of, range(len(report.by))))
    columns += _columns(covered, estimated, _by_names(report.groups if worst else ()))
    note = "Lowest estimated F1 first." if estimated else "Least covered first."
    return table("Predictions by group", note, columns, worst, most)


def _columns(
    covered: dict[Names, Any], estimated: dict[Names, Any], realised: dict[Names, Any]
) -> list[Column]:
    def column(title: str, kind: Kind, parts: dict[Names, Any], name: str) -> Column:
        return Column(title, kind, lambda names: getattr(parts.get(names), name, None))

    columns = [column("predictions", "amount", estimated, "total")]
    if covered:
        columns = [column("predictions", "amount", covered, "predictions")]
        columns.append(column("coverage", "coverage", covered, "coverage"))
    for name in RATES:
        columns.append(column(f"realised {metric_title(name)}", "rate", realised, name))
        if estimated:
            columns.append(column(f"estimated {metric_title(name)}", "guess", estimated, name))
    return columns
