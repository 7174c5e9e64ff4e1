"""Checks a report against the rules of `require`. A rule on an undefined figure fails."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from streamtally._errors import InputError
from streamtally.events.question import Question
from streamtally.outputs.text import rate
from streamtally.report import Report
from streamtally.report.decisions import Requirement
from streamtally.spec import Spec
from streamtally.spec.requirements import Rule, rule_of
from streamtally.trackers.alerts import rules as alert_rules

R = TypeVar("R", bound=Report)
Ask = Callable[[Spec], Report]  # answers another question of the same counts


def with_requirements(report: R, spec: Spec, ask: Ask) -> R:
    """The report with its `requirements` judged. Raises for a rule that no data could meet."""
    check(spec, report)
    rules = map(rule_of, spec.require)
    return report._replace(requirements=tuple(_judged(rule, report, spec, ask) for rule in rules))


def check(spec: Spec, report: Report) -> None:
    for text in spec.require:
        _check(rule_of(text), report, spec)


def _check(rule: Rule, report: Report, spec: Spec) -> None:
    if rule.figure.startswith("group_") and not (spec.by or report.by):
        raise InputError(f"{rule} is about every group, and there are none. Name them with `by`.")
    if rule.figure == "cost" and spec.cost_fp is None and spec.cost_fn is None:
        raise InputError(f"{rule} needs to know what an error costs. Give `cost_fp` and `cost_fn`.")
    if "_diff" not in rule.figure and rule.figure != "compared_share":
        return
    challenged = "challenger" in spec.given or report.comparison is not None
    if rule.figure == "compared_share":
        if not challenged:
            raise InputError(f"{rule} is about a `challenger`, and there is none. Name one.")
        return
    if challenged and spec.baseline is not None:
        raise InputError(
            f"{rule} could be about the challenger or about the `baseline`. Leave out one of them."
        )
    if not challenged and spec.baseline is None:
        raise InputError(f"{rule} needs something to compare with: `challenger` or `baseline`.")


def _judged(rule: Rule, report: Report, spec: Spec, ask: Ask) -> Requirement:
    if not report.overall.total:
        return _undefined(rule, "there is no data")
    if report.range is None and Question.of(spec).has_range:  # The store is out of reach.
        return _undefined(rule, "the range could not be read")
    own, of_groups = report._of_champion or report, rule.figure.startswith("group_")
    if not own.overall.total:
        return _undefined(rule, "there is no data of the champion")
    if report.ungrouped and (of_groups or own is not report):
        return _undefined(rule, "some events came past the limit on groups")
    if of_groups:
        return _of_groups(rule, own)
    if why := _left_out(rule, report, spec):
        return _undefined(rule, why)
    if "_diff" in rule.figure:
        value = _difference(rule.figure, report, spec, ask)
    elif rule.figure == "compared_share":
        value = _compared_share(report)
    elif rule.figure == "cost":
        value = own.cost.total if own.cost else None
    elif rule.figure in ("events", "skipped_share"):
        value = getattr(report, rule.figure)
    else:
        value = own.overall.numbers().get(rule.figure)
    return Requirement(rule=str(rule), value=value, met=rule.holds(value))


def _compared_share(report: Report) -> float | None:
    """Of the champion's events in view, the share that the challenger has predicted too."""
    if (found := report.comparison) is None:
        return None
    events = (
        min(found.in_view, report._of_champion.events) if report._of_champion else found.in_view
    )
    return min(found.events / events, 1.0) if events else None


def _left_out(rule: Rule, report: Report, spec: Spec) -> str | None:
    """Why the rule fails because rows were left out, unless another rule allows for those."""
    bounded = {rule_of(text).figure for text in spec.require}
    share = _compared_share(report) if "_diff" in rule.figure else None
    if share and share < 1 and "compared_share" not in bounded:
        return (
            f"the challenger predicted only {math.floor(share * 1000) / 10:g}% of the events. "
            "To accept that, add a rule on compared_share"
        )
    unpriced = report.skipped.keys() & {"missing_cost", "bad_cost"}
    if rule.figure == "cost" and unpriced and "skipped_share" not in bounded:
        return "rows without a cost were skipped. To accept that, add a rule on skipped_share"
    return None


def _undefined(rule: Rule, why: str) -> Requirement:
    return Requirement(rule=str(rule), value=None, met=False, why_undefined=why)


def _of_groups(rule: Rule, report: Report) -> Requirement:
    if not report.groups:
        return _undefined(rule, "no group is in view")
    name, values = rule.figure.removeprefix("group_"), []
    for group in report.groups:
        if (value := group.numbers().get(name)) is None:
            return Requirement(rule=str(rule), value=None, met=False, group=group.key)
        values.append((value, group.key))
    value, key = (min if rule.is_floor else max)(values, key=lambda pair: pair[0])
    return Requirement(rule=str(rule), value=value, met=rule.holds(value), group=key)


def _difference(figure: str, report: Report, spec: Spec, ask: Ask) -> float | None:
    metric, *_, part = figure.split("_")  # The part is "diff", "low" or "high".
    if report.comparison is not None:
        found: object = report.comparison.figures[metric]
    elif report.change is None or report.change.metric == metric:
        found = report.change
    else:
        found = ask(replace(spec, metric=metric)).change
    return None if found is None else getattr(found, part)


def disagreements(report: Report) -> Iterator[str]:
    """A sentence for each alert whose verdict is not what the overall figure would suggest."""
    figures = report.overall.numbers()
    required = {rule_of(each.rule).figure for each in report.requirements}
    for state in report.rules:
        metric, floor, _ = alert_rules.parse(state.rule)
        floor = getattr(state, "floor", floor)
        if floor is None or metric not in figures or metric in required:
            continue
        gate, value = Rule(metric, ">=", round(floor, 6)), figures[metric]
        of_whole = any(own.rule == state.rule and own.key is None for own in report.alerts)
        if of_whole and gate.holds(value):
            verdict, why = "fired", "An alert tests each stretch of rows, in their order"
        elif not state.fired and not gate.holds(value):
            verdict, why = "did not fire", "An alert waits until a fall is beyond doubt"
        else:
            continue
        yield (
            f"{state.rule} {verdict}, though {metric} is "
            f"{'undefined' if value is None else rate(value)} overall. {why}. To pass or fail on "
            f"the overall figure, use `require={str(gate)!r}`."
        )
