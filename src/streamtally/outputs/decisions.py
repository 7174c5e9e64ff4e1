"""The requirements and the cost of a report, in sentences."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from streamtally._errors import show
from streamtally.outputs.text import conditions
from streamtally.report import Report

if TYPE_CHECKING:
    from streamtally.report.decisions import Cost, Requirement


def sentences(report: Report) -> Iterator[str]:
    yield from about_cost(report)
    yield from map(requirement, report.requirements)


def about_cost(report: Report) -> Iterator[str]:
    if report.cost and report.cost.total is not None:
        yield _cost(report.cost, report.cost.total)


def requirement(own: Requirement) -> str:
    value = "undefined" if own.value is None else f"{own.value:,.{_digits(own.value)}g}"
    found = f"it is {value}"
    if own.group is not None:
        found = f"{'' if own.value is None else 'at worst '}{found}, for {conditions(own.group)}"
    return (
        f"Requirement {own.rule} {'is met' if own.met else 'FAILS'}: {own.why_undefined or found}."
    )


def _digits(value: float) -> int:
    return 6 if abs(value) < 1000 else 15 if value % 1 == 0 else 10


def _cost(cost: Cost, total: float) -> str:
    fp, fn = (
        f"its {show(each)}" if isinstance(each, str) else f"{each:,.10g}"
        for each in (cost.fp, cost.fn)
    )
    errors = "The champion's errors" if cost.of_champion else "The errors"
    text = f"{errors} cost {_money(total)}, where a false positive costs {fp} and a miss {fn}."
    if cost.cheapest_total is None:
        return text
    cheapest = _money(cost.cheapest_total)
    if cost.cheapest_threshold is None:
        return f"{text} No threshold is cheaper than flagging nothing, which would cost {cheapest}."
    return (
        f"{text} At the cheapest threshold, {cost.cheapest_threshold}, they would cost {cheapest}."
    )


def _money(value: float) -> str:
    if value >= 1e15 or 0 < value < 1:
        return f"{value:.4g}"
    return f"{value:,.2f}".removesuffix(".00")
