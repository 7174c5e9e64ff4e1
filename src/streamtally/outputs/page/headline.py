"""The headline figures, and whether they are final."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from streamtally.outputs.page import over_time, words
from streamtally.outputs.text import amount, interval, metric_title, percent, rate
from streamtally.report import Report
from streamtally.report.figures import RATES, has_class_aucs, wide_auc_bounds

Card = dict[str, Any]


def of(report: Report, live: bool) -> dict[str, Any]:
    overall, incomplete = report.overall, is_incomplete(report)
    final = over_time.last_final(report) if incomplete else None
    cards = list(_rates(report, incomplete, final)) if overall.labels else []
    cards += _unlabelled(report)
    cards += _others(report) if overall.labels else ()
    empty = "Waiting for the first event." if live else "The input holds no events."
    if overall.total:
        empty = "No event in view has a label, true or predicted."
    elif report.events or report.range:
        last = report.last_event
        empty = "No event is in view."
        empty += f" The latest is from {words.moment(last, report.zone)}." if last else ""
    warning = (
        "Incomplete: labels are still coming, and those that come first may be unlike the rest."
    )
    warning += f" {final['when']}" if final else ""
    return {
        "cards": cards,
        "empty": None if cards else empty,
        "incomplete": warning if incomplete and overall.labels else None,
        "has_final": final is not None,
        "note": overall.why_no_interval and f"No interval: {overall.why_no_interval}",
    }


def is_incomplete(report: Report) -> bool:
    """Whether labels may still come for events in view."""
    if (join := report.join) is None or not (join.pending and join.wait):
        return False
    if report.range:
        return any(warning.kind == "range_open" for warning in report.warnings)
    return join.history[-1].open if report.tumbling and join.history else True


def _card(name: str, value: str, *notes: str | None, style: str = "") -> Card:
    return {"name": name, "value": value, "notes": list(filter(None, notes)), "style": style}


def _ends(ends: Sequence[float] | None) -> str | None:
    return f"95%: {interval(ends, 3)}" if ends else None


def _rates(report: Report, incomplete: bool, final: dict[str, str] | None) -> Iterator[Card]:
    overall, main = report.overall, words.main_name(report)
    average = "macro " * (report.pos_label is None)
    rows = {"f": (main, words.main_value(report, overall), words.main_interval(report, overall))}
    if overall.task != "class_scores":
        rows |= {n: (n, getattr(overall, n), overall.intervals.get(n)) for n in RATES[:2]}
    for key, (name, value, ends) in rows.items():
        # An interval says nothing of the labels that have yet to come.
        note = "incomplete" if incomplete else _ends(ends)
        last = final[key] if final else None
        style = f"{key} incomplete" if incomplete else key
        yield _card(average + name, rate(value), note, last, style=style)
    trend, past = report._trend, report._past
    if report.window and not report.range and (past or (trend and not trend.first_event)):
        whole = words.main_value(past, past.overall) if past else None
        whole = trend.whole["f"] if trend and not past else whole
        of_all = f"of all {amount((past or report).events)} events"
        text = rate(None if whole is None or math.isnan(whole) else whole)
        yield _card(f"all-time {average}{main}", text, of_all, style="all-time")


def _unlabelled(report: Report) -> Iterator[Card]:
    if (estimate := report.estimate) and estimate.total:
        # With no label at all, the estimate is all that there is to show.
        for name in ("f1",) if report.overall.labels else RATES:
            title, value = f"estimated {metric_title(name)}", rate(getattr(estimate, name))
            yield _card(
                title, value, _ends(estimate.bands[name]), "not observed", style="estimated"
            )
    if report.join and report.join.predictions:
        yield _card("coverage", percent(report.overall.coverage), "of the predictions in view")


def _others(report: Report) -> Iterator[Card]:
    overall = report.overall
    if overall.task == "class_scores":
        yield _card("macro average precision", rate(overall.average_precision))
    else:
        if report.beta is not None:
            name = "macro " * (report.pos_label is None) + "F1"
            yield _card(name, rate(overall.f1), _ends(overall.intervals.get("f1")))
        name = "exact match" if overall.task == "multilabel" else "accuracy"
        yield _card(name, rate(overall.accuracy), f"of {amount(overall.total)}")
        if has_class_aucs(overall):
            yield _card("macro ROC AUC", rate(overall.roc_auc))
    if "hamming_loss" in overall.measured:
        yield _card("Hamming loss", rate(overall.hamming_loss))
    if "top_k_accuracy" in overall.measured:
        yield _card(f"top-{report.top_k} accuracy", rate(overall.top_k_accuracy))
    count = len(overall.labels)
    of = f"in {count:,} class{'es' * (count != 1)}"
    of = of if report.pos_label is None else f"labelled {report.pos_label}"
    yield _card("support", amount(overall.support), of)


def about_scores(report: Report) -> str:
    overall = report.overall
    text = f"ROC AUC is {rate(overall.roc_auc)}"
    if bounds := wide_auc_bounds(overall):
        text += f" (between {rate(bounds[0])} and {rate(bounds[1])})"
    return f"{text}, and average precision {rate(overall.average_precision)}."
