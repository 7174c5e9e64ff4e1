"""The page's rows of coverage and of the estimate, which include parts that have no label yet."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from streamtally.report import Report
from streamtally.report.figures import RATES
from streamtally.report.record import iso

Names = tuple[Any, ...]  # what names a row: a group's values, or a period's start


def labelling(report: Report, most: int) -> dict[str, Any]:
    """At most `most` periods, newest first, and as many groups, worst first."""
    sections = report.join, report.estimate

    covered, estimated = (_by_names(section.history if section else ()) for section in sections)
    newest = list(covered or estimated)[::-1]
    realised = report.history[-most:] if newest else ()
    periods = _table(["start (UTC)"], newest, most, covered, estimated, realised)

    covered, estimated = (_by_names(section.groups if section else ()) for section in sections)

    def rank(names: Names) -> float:
        own = (
            getattr(estimated.get(names), "f1", None)
            if report.estimate
            else covered[names].coverage
        )
        return 2 if own is None else own

    worst = sorted(covered or estimated, key=rank)
    groups = _table(
        list(report.by), worst, most, covered, estimated, report.groups if worst else ()
    )
    return {"periods": periods, "groups": groups}


def _names(part: Any) -> Names:
    if hasattr(part, "key"):
        return tuple(part.key.values())
    return (iso(part.start),)


def _by_names(parts: Iterable[Any]) -> dict[Names, Any]:
    return {_names(part): part for part in parts}


def _table(
    headings: list[str],
    order: list[Names],
    most: int,
    covered: dict[Names, Any],
    estimated: dict[Names, Any],
    realised: Iterable[Any],
) -> dict[str, Any]:
    shown = set(order[:most])
    figures = _by_names(part for part in realised if _names(part) in shown)
    rows = []
    for names in order[:most]:
        own = (covered or estimated)[names]
        # As text, since JavaScript would round a large integer.
        texts = [None if name is None else str(name) for name in names]
        if hasattr(own, "start"):
            texts = [f"{own.start:%Y-%m-%d %H:%M:%S}".removesuffix(":00")]
        row = {
            "names": texts,
            "predictions": own.predictions if covered else own.total,
            "realised": {name: getattr(figures.get(names), name, None) for name in RATES},
            "estimated": {name: getattr(estimated.get(names), name, None) for name in RATES},
        }
        rows.append(row | {n: getattr(own, n) for n in ("coverage", "open") if hasattr(own, n)})
    return {"names": headings, "rows": rows, "left_out": len(order) - len(rows)}
