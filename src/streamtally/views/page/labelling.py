"""The page's rows of coverage and of the estimate, which include parts that have no label yet."""

from __future__ import annotations

from typing import Any

from streamtally.monitor.ledger import Ledger
from streamtally.views.summary import Summary

_RATES = ("precision", "recall", "f1")


def labelling(ledger: Ledger, summary: Summary, most: int) -> Summary:
    """At most `most` periods, newest first, and as many groups, worst first."""
    join, estimate = summary["join"] or {}, summary["estimate"] or {}

    def by_start(part: Summary) -> dict[Any, Summary]:
        return {(period["start"],): period for period in part.get("history", ())}

    def by_key(part: Summary) -> dict[Any, Summary]:
        return {tuple(group["key"].values()): group for group in part.get("groups", ())}

    periods = _rows(by_start(join), by_start(estimate), by_start(summary))[::-1]
    for period in periods:
        period["names"] = [period["names"][0].replace("T", " ")[:19].removesuffix(":00")]
    rows = _rows(by_key(join), by_key(estimate), by_key(summary))
    ranks = [row["estimated"]["f1"] if estimate else row["coverage"] for row in rows]
    order = sorted(range(len(rows)), key=lambda at: 2 if ranks[at] is None else ranks[at])
    return {
        "periods": _table(["start (UTC)"], periods, most),
        "groups": _table(list(ledger.counting.by), [rows[at] for at in order], most),
    }


def _rows(*parts: dict[Any, Summary]) -> list[Summary]:
    covered, estimated, realised = parts
    rows = []
    for key, own in (covered or estimated).items():
        row = {
            # As text, since JavaScript would round a large integer.
            "names": [None if name is None else str(name) for name in key],
            "predictions": own["predictions" if covered else "total"],
            "realised": {name: realised.get(key, {}).get(name) for name in _RATES},
            "estimated": {name: estimated.get(key, {}).get(name) for name in _RATES},
        }
        rows.append(row | {name: own[name] for name in ("coverage", "open") if name in own})
    return rows


def _table(names: list[str], rows: list[Summary], most: int) -> Summary:
    return {"names": names, "rows": rows[:most], "left_out": max(len(rows) - most, 0)}
