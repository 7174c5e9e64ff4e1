"""Adds to a summary how far labels have come, and the estimate for those that have not."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from streamtally._errors import show
from streamtally.metrics.rates import Counts
from streamtally.monitor import coverage as covering
from streamtally.monitor.coverage import Coverage, whole
from streamtally.monitor.estimator import Estimate, Estimator
from streamtally.monitor.ledger import Ledger
from streamtally.tallies import Confusion, Grouped
from streamtally.views.text import iso

Summary = dict[str, Any]
_LEVEL = 0.95


def add_labelling(summary: Summary, ledger: Ledger) -> None:
    summary["join"] = None
    coverage = ledger.coverage
    if coverage is not None and coverage.join is not None:
        _add_coverage(summary, coverage, ledger._text)
    summary["estimate"] = estimate(ledger)


def _add_coverage(summary: Summary, coverage: Coverage, text: bool) -> None:
    join = summary["join"] = covering.summarise(coverage, text)
    for period in join["history"]:
        period["start"] = iso(period["start"])
    stages = coverage.tallies["coverage"]
    summary["overall"]["coverage"] = covering.shares(whole(stages))["coverage"]
    by_class = {str(row["label"]): row["coverage"] for row in join["classes"]}
    for row in summary["overall"]["classes"]:
        row["coverage"] = by_class.get(str(row["label"]))
    by_start = {period["start"]: period for period in join["history"]}
    for period in summary["history"]:
        own = by_start.get(period["start"], {})
        period.update(coverage=own.get("coverage"), open=own.get("open", True))
    by_key = {tuple(group["key"].values()): group["coverage"] for group in join["groups"]}
    for group in summary["groups"]:
        group["coverage"] = by_key.get(tuple(group["key"].values()))


def _all_scored(coverage: Coverage) -> bool:
    """Counts that were saved without --reference may be of predictions that had no score."""
    stages, scored = (tally.total for tally in coverage.tallies.values())
    return math.isclose(stages, scored, rel_tol=1e-6, abs_tol=1e-9)


def estimate(ledger: Ledger, *, periods: bool = True) -> Summary | None:
    """Of the whole and of each group and period, if an estimate is wanted and can be made."""
    coverage, estimator = ledger.coverage, ledger.estimator
    if coverage is None or estimator is None or not _all_scored(coverage):
        return None
    return _estimate(ledger, coverage, estimator, periods)


def _estimate(ledger: Ledger, coverage: Coverage, estimator: Estimator, by_period: bool) -> Summary:
    """Of all predictions in view. A join's labels stand as they are; a plain log's are not read."""
    stages, joined = coverage.tallies["coverage_scores"], coverage.join is not None

    def of(scores: Any, labelled: Confusion | None, level: float | None = None) -> Summary:
        cells = covering.unlabelled(whole(scores))[1]
        known = _counts(labelled, estimator._pos_label) if joined and labelled else None
        return _plain(estimator._of(cells, level, known))

    confusion: Any = ledger.tallies["confusion"]
    grouped = ledger.tallies.get("groups")
    periods = dict(confusion.history()) if joined and by_period else {}
    groups = dict(grouped.items()) if joined and isinstance(grouped, Grouped) else {}
    return {
        **of(stages, confusion, _LEVEL),
        "unlabelled": of(stages, None, _LEVEL) if joined else None,
        "groups": [
            {"key": dict(zip(ledger.counting.by, key, strict=True)), **of(own, groups.get(key))}
            for key, own in (stages.items() if isinstance(stages, Grouped) else [])
        ],
        "history": [
            {"start": iso(start), **of(own, periods.get(start))}
            for start, own in (stages.history() if by_period else [])
        ],
    }


def _counts(confusion: Confusion, positive: int | str) -> Counts:
    label = next((label for label in confusion.labels if str(label) == str(positive)), None)
    return Counts(0, 0, 0, confusion.total) if label is None else confusion.counts(label)


def _plain(estimate: Estimate) -> Summary:
    rates = {name: getattr(estimate, name) for name in ("precision", "recall", "f1")}
    return {
        "total": sum(estimate.counts),
        **estimate.counts._asdict(),
        **{name: None if math.isnan(value) else value for name, value in rates.items()},
        "bands": {n: None if math.isnan(b[0]) else list(b) for n, b in estimate.bands.items()},
    }


def no_shared_id(ledger: Ledger, least: int = 1) -> str | None:
    """What to say if both sides have had `least` rows, and none has met its other half."""
    join = ledger.coverage and ledger.coverage.join
    if not join or join.labelled or join.late or min(join.predictions, join.labels) < least:
        return None
    return (
        f"The two sources share no id: a prediction has {show(join.prediction_id)}, and a label "
        f"has {show(join.label_id)}. Check that --id names the same thing in both."
    )


def cautions(ledger: Ledger, summary: Summary) -> Iterator[str]:
    # Two backlogs may not have reached their common ids yet.
    if summary and summary.get("caught_up", True) and (unshared := no_shared_id(ledger, 100)):
        yield unshared
    if summary and ledger.estimator is not None and summary["estimate"] is None:
        yield "There is no estimate, since some of the predictions were counted without a score."
    if summary.get("join"):
        yield from _about_coverage(summary)


def _about_coverage(summary: Summary) -> Iterator[str]:
    classes = summary["join"]["classes"]
    if bare := [g for g in summary["join"]["groups"] if not g["labelled"] + g["assumed"]]:
        key = ", ".join(f"{name}={show(value)}" for name, value in bare[0]["key"].items())
        more = f" and {len(bare) - 1:,} more" * (len(bare) > 1)
        yield f"Groups with predictions but no label yet have no figures: {key}{more}."
    total, labelled, assumed = (
        sum(row[name] for row in classes) for name in ("predictions", "labelled", "assumed")
    )
    if assumed and (waiting := 1 - (labelled + assumed) / total) >= 0.01:
        yield (
            f"The figures lean toward the reported labels: {waiting:.0%} of the predictions in "
            "view wait for a label, and count as --unlabelled-as only once their wait is over. "
            "Go by the closed periods of --tumbling or --sliding."
        )
    known = {
        row["label"]: min((row["labelled"] + row["assumed"]) / row["predictions"], 1.0)
        for row in classes
        if row["predictions"] >= 100
    }
    if known and max(known.values()) - min(known.values()) > 0.2:
        low, high = (pick(known, key=known.__getitem__) for pick in (min, max))
        mend = "the estimate" if summary["estimate"] else "estimate with --reference"
        yield (
            f"Labels have come unevenly, so the realised figures are biased: {known[high]:.0%} of "
            f"the predictions {show(high)} have one, and {known[low]:.0%} of {show(low)}. "
            f"Go by closed periods, or {mend}."
        )
