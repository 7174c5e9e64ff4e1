"""The series of the page's chart over time: stretches of events, periods, or past readings."""

from __future__ import annotations

import itertools
import math
from datetime import UTC, datetime
from typing import Any

import numpy as np

from streamtally._core import Floats
from streamtally.metrics import intervals, rates
from streamtally.monitor.ledger import Ledger
from streamtally.monitor.trend import FN, FP, SQUARES, TP, Trend, joined
from streamtally.views.summary import Summary
from streamtally.views.text import iso
from streamtally.windows import Sliding, Tumbling

RATES = ("precision", "recall", "f1")
_POSITIVES = 30  # A point with fewer is mostly noise.
_EACH_CLASS = 10  # With fewer events to a class, a macro average reads low.


def over_time(ledger: Ledger, summary: Summary, readings: list[Summary]) -> dict[str, Any]:
    """`points` are oldest first. `thin` tells that they are too small for a macro average."""
    window = ledger.counting.window
    if ledger.trend and ledger.trend.events and not isinstance(window, Tumbling):
        return _stretches(ledger.trend, summary)
    if summary["history"] and isinstance(window, Sliding | Tumbling):
        return _periods(
            summary["history"], window.step if isinstance(window, Sliding) else window.size
        )
    return {"kind": "readings", "points": [each | {"x": each["start"]} for each in readings]}


def _periods(history: list[Summary], seconds: float) -> dict[str, Any]:
    periods = [period for period in history if "f1" in period]
    points: list[Summary] = []
    end = math.inf
    for period in periods:
        start = datetime.fromisoformat(period["start"]).timestamp()
        if start > end + seconds / 2:  # A point without figures breaks the lines.
            points.append({"x": iso(datetime.fromtimestamp(end, UTC))})
        figures = {name: period[name] for name in (*RATES, "support")}
        figures |= {name: period[name] for name in ("coverage", "open") if name in period}
        points.append({"x": period["start"], "interval": period["intervals"].get("f1"), **figures})
        end = start + seconds
    classes = sum(len(period["labels"]) for period in periods if period["average"] == "macro")
    return {
        "kind": "periods",
        "points": points,
        "left_out": len(history) - len(periods),
        "thin": sum(period["total"] for period in periods) < _EACH_CLASS * classes,
    }


def _stretches(trend: Trend, summary: Summary) -> dict[str, Any]:
    stretches, rows = trend.stretches, trend.rows
    whole, count = joined(stretches).sums, len(stretches)
    seen = {label for label, row in rows.items() if whole[row].any()}
    positive = summary["pos_label"]
    # A window that has emptied no longer tells which average applies.
    if positive is None and not summary["overall"]["labels"]:
        positive = 1 if seen <= {"0", "1"} or seen <= {"-1", "1"} else None
    wanted: float
    if positive is None:
        row, wanted, fewest_points = None, _EACH_CLASS * len(seen), 3
    else:
        row, fewest_points = rows.get(str(positive), len(whole)), 12
        positives, total = (float(x[:, [TP, FN]].sum()) for x in (whole[row : row + 1], whole))
        wanted = _POSITIVES * total / positives if positives else math.inf
    each = 1
    while each * trend.size < wanted and count >= 2 * each * fewest_points:
        each *= 2
    size, starts = each * trend.size, list(range(0, count, each))
    if len(starts) > 1 and 0 < trend.events % size < size / 2:
        starts.pop()  # A stub would only add noise, so it joins the stretch before.

    points, so_far = [], stretches[:0]
    for start, stop in itertools.pairwise([*starts, count]):
        sums, time = stretch = joined(stretches[start:stop])
        so_far = [joined([*so_far, stretch])]
        points.append(
            {
                "x": trend.first_event + min(stop * trend.size, trend.events),
                "time": None if time is None else f"{time.astype('M8[s]')}Z",
                "so_far": _figures(so_far[0].sums, row)["f1"],
                **_figures(sums, row),
            }
        )
    return {
        "kind": "stretches",
        "points": points,
        "size": size,
        "first_event": trend.first_event,
        "thin": row is None and min(size, trend.events) < wanted,
    }


def _figures(sums: Floats, row: int | None) -> Summary:
    """Of the class in `row` or, with none, the macro average."""
    own = sums if row is None else sums[row : row + 1]
    own = own[own[:, :SQUARES].any(axis=1)]
    counts = np.zeros((len(own), 5))
    counts[:, [rates.TP, rates.FP, rates.FN]] = own[:, [TP, FP, FN]]
    undefined = 0.0 if row is None else math.nan
    figures: Summary = {"support": float(own[:, [TP, FN]].sum())}
    for name in RATES:
        each = rates.BY_NAME[name].over(counts, None, undefined) if len(own) else [math.nan]
        figures[name] = float(np.mean(each))
    if row is not None and len(own) and 0 < own[0, SQUARES] < math.inf:
        weight, squares = float(own[0, :SQUARES].sum()), float(own[0, SQUARES])
        jaccard = intervals.wilson(float(own[0, TP]) / weight, weight / squares * weight, 0.95)
        figures["interval"] = [2 * end / (1 + end) for end in jaccard]
    return figures
