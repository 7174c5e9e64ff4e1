"""The pieces of a ledger that a report describes: the whole, each group and each period."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from streamtally._errors import InputError
from streamtally.monitor.ledger import Ledger
from streamtally.tallies import Confusion, Scores
from streamtally.windows import Sliding, Tumbling


@dataclass(frozen=True)
class Part:
    """The counts of one set of events."""

    confusion: Confusion
    scores: Scores | None


@dataclass(frozen=True)
class Parts:
    """`ungrouped` is the weight in view whose group came after the limit on groups."""

    overall: Part
    groups: list[tuple[tuple[Any, ...], Part]]
    ungrouped: float
    history: list[tuple[datetime, Part]]


def overall_of(ledger: Ledger) -> Part:
    """The whole alone, without the cost of its groups and periods."""
    tallies: dict[str, Any] = ledger.tallies
    if "confusion" not in tallies:
        return parts_of(ledger).overall
    return Part(tallies["confusion"], tallies["scores"] if ledger.has_scores else None)


def parts_of(ledger: Ledger) -> Parts:
    """Every piece has a confusion, also where the ledger holds only scores or only groups."""
    tallies: dict[str, Any] = dict(ledger.tallies)
    if not ledger.has_scores:
        tallies.update(scores=None, group_scores=None)

    def part(confusion: Confusion | None, scores: Scores | None) -> Part:
        if confusion is not None:
            return Part(confusion, scores)
        if scores is None or ledger.threshold is None:
            raise InputError("Real-valued scores have no default threshold. Pass --threshold.")
        return Part(scores.at(ledger.threshold), scores)

    def paired(confusions: dict[Any, Any], scores: dict[Any, Any]) -> list[tuple[Any, Part]]:
        return [(key, part(confusions.get(key), scores.get(key))) for key in confusions or scores]

    by_group = [tallies.get("groups"), tallies.get("group_scores")]
    whole = [tallies.get("confusion"), tallies.get("scores")]
    only_groups = all(tally is None for tally in whole)

    def summed(tally: Any) -> Any:
        return tally.overall() if only_groups and tally is not None else tally

    def periods(tally: Any) -> dict[datetime, Any]:
        if tally is None or not isinstance(tally.window, Sliding | Tumbling):
            return {}
        return {start: summed(period) for start, period in tally.history()}

    if only_groups:
        whole = by_group
    return Parts(
        overall=part(*map(summed, whole)),
        groups=paired(*({} if tally is None else dict(tally.items()) for tally in by_group)),
        ungrouped=next((tally.overflow.total for tally in by_group if tally is not None), 0.0),
        history=paired(*map(periods, whole)),
    )
