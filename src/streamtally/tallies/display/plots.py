"""Plotly figures of plain values. plotly is imported when the first one is drawn.

Classes and groups stand at the positions 0, 1, 2... with their names as tick text. Given as
coordinates, plotly would read "007" as a number and "2024-01" as a date.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from html import escape
from typing import Any

import numpy as np

from streamtally._core import Floats, Label
from streamtally._errors import importing_for
from streamtally.metrics import curves
from streamtally.tallies.display.reports import RATES, ranked_by
from streamtally.tallies.display.text_table import (
    auc_text,
    cut,
    largest,
    name_text,
    rate_text,
    share_shown,
    weight_text,
)

MOST_ROWS = 30  # classes or groups along an axis
MOST_CURVES = 10
_MOST_POINTS = 2000  # on a curve
_MOST_NUMBERED = 12  # a larger matrix shows its weights only on hover
# Okabe and Ito's colours, which stay distinct for colour-blind readers, then two of Paul Tol's.
_COLOURS = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#999999"]
_COLOURS += ["#882255", "#999933"]
_SYMBOLS = ("circle", "diamond", "square")
_UNIT = {"range": [-0.03, 1.03], "zeroline": False}

Row = Mapping[str, Any]  # figures by name


def matrix(labels: list[Label], weights: Floats, support: Floats, note: str) -> Any:
    """A heat map, coloured by each cell's share of `support`: its true class's whole weight."""
    names = [_literal(name_text(label)) for label in labels]
    whole = support[:, None]
    shares = np.divide(weights, whole, out=np.zeros_like(weights), where=whole > 0)
    numbers = [[weight_text(weight) for weight in row] for row in weights]
    places = list(range(len(names)))
    hover = [
        [
            f"true {names[i]}<br>predicted {names[j]}<br>{numbers[i][j]} ({shares[i, j]:.1%})"
            for j in places
        ]
        for i in places
    ]
    heat = {
        "type": "heatmap",
        "x": places,
        "y": places,
        "z": shares.tolist(),
        "xgap": 1,
        "ygap": 1,
        "zmin": 0,
        "zmax": 1,
        "colorscale": "Blues",
        "hovertext": hover,
        "hoverinfo": "text",
        "colorbar": {"title": {"text": "share of<br>true class"}, "tickformat": ".0%"},
    }
    if len(names) <= _MOST_NUMBERED:
        heat |= {"text": numbers, "texttemplate": "%{text}"}
    axis = _named_axis(names) | {"showgrid": False}
    return _figure(
        [heat] if names else [],
        "Confusion matrix",
        note,
        xaxis=axis | {"title": "predicted"},
        yaxis=axis | {"title": "true", "autorange": "reversed"},
        height=max(450, 200 + 18 * len(names)),
    )


def classes(rows: list[dict[str, Any]]) -> Any:
    """Precision, recall and F1 of the largest of a report's `classes`."""
    support, f1 = ([row[name] for row in rows] for name in ("support", "f1"))
    shown = [rows[place] for place in largest(support, MOST_ROWS, f1)]
    named = [(name_text(row["label"]), row) for row in shown]
    note = share_shown(len(shown), len(rows), by_quality=True)
    return _ranking("By class", named, RATES, "support", note)


def models(whole: Row) -> Any:
    """Precision, recall and F1 of the two models of a Paired's report."""
    named = [
        (model, {"total": whole["total"], **{name: whole[name][model] for name in RATES}})
        for model in ("champion", "challenger")
    ]
    return _ranking("By model", named if whole["total"] else [], RATES, "total", "")


def groups(whole: Row, by: list[str], metrics: Sequence[str], note: str) -> Any:
    """These metrics for each group of a Grouped's report, beside the overall figure."""
    named = [(", ".join(map(name_text, row["key"].values())), row) for row in whole["groups"]]
    title = _literal(f"By {', '.join(map(name_text, by))}", 80)
    return _ranking(title, named, metrics, "total", note, whole["overall"])


def _axis_for(metrics: Sequence[str]) -> dict[str, Any]:
    """From 0 to 1, but for differences between models, which may be negative."""
    return {"zeroline": True} if metrics[0].endswith("_diff") else _UNIT


def _ranking(
    title: str,
    named: Sequence[tuple[str, Row]],
    metrics: Sequence[str],
    size: str,
    note: str,
    overall: Row | None = None,
) -> Any:
    """A line of dots for each name, worst first by F1 or AUC. `size` names the weight to show."""
    order = ranked_by(metrics)
    named = sorted(named, key=lambda each: np.nan_to_num(each[1][order], nan=math.inf))
    names = [f"{_literal(name)} ({weight_text(row[size])})" for name, row in named]
    traces = [
        {
            "name": metric,
            "x": [row[metric] for _, row in named],
            # Each metric is set off a little, so that equal values do not hide each other.
            "y": [place + 0.15 * (index - (len(metrics) - 1) / 2) for place in range(len(named))],
            "mode": "markers",
            "marker": {"size": 9, "symbol": _SYMBOLS[index % len(_SYMBOLS)]},
            "hovertext": names,
            "hovertemplate": "%{hovertext}<br>%{x:.4f}",
        }
        for index, metric in enumerate(metrics if named else ())
    ]
    ends = [len(names) - 0.5, -0.5]
    if named and overall is not None and not math.isnan(overall[order]):
        traces.append(_guide([overall[order]] * 2, ends, f"overall {order}"))
    return _figure(
        traces,
        title,
        f"{note} Lowest {order} first, with the {size} in brackets.".strip(),
        xaxis=_axis_for(metrics),
        yaxis=_named_axis(names) | {"range": ends},
        height=max(300, 180 + 24 * len(names)),
    )


def history(starts: list[datetime], rows: list[Any], metrics: Sequence[str], note: str) -> Any:
    """A line for each metric, with a point at the start of each period."""
    totals = [f"total {weight_text(row['total'])}" for row in rows]
    traces = [
        {
            "name": metric,
            "x": starts,
            "y": [row[metric] for row in rows],
            "mode": "lines+markers",
            "marker": {"size": 6 if len(rows) <= 100 else 3},
            "hovertext": totals,
            "hovertemplate": "%{x}<br>%{y:.4f}<br>%{hovertext}",
        }
        for metric in (metrics if rows else ())
    ]
    xaxis = {"title": "start of period (UTC)", "type": "date"}
    return _figure(traces, "History", note, xaxis=xaxis, yaxis=_axis_for(metrics))


def roc(histograms: Mapping[Label, curves.Histogram], note: str) -> Any:
    """A ROC curve for each label that has both positives and negatives."""
    traces = []
    for label, bins in histograms.items():
        low, high = curves.roc_auc_bounds(bins)
        if not math.isnan(low):
            traces.append(_curve(label, f"AUC {auc_text(low, high)}", *curves.roc_curve(bins)))
    return _figure(
        traces and [*traces, _guide([0, 1], [0, 1], "chance")],
        "ROC curve",
        note,
        missing="A ROC curve needs both positives and negatives in view.",
        xaxis=_UNIT | {"title": "false positive rate"},
        yaxis=_UNIT | {"title": "true positive rate"},
    )


def precision_recall(histograms: Mapping[Label, curves.Histogram], note: str) -> Any:
    """The steps whose area is the average precision, for each label that has positives."""
    traces = []
    for label, bins in histograms.items():
        area = curves.average_precision(bins)
        if not math.isnan(area):
            precision, recall = bins.precision_recall()
            points = np.r_[0, recall], np.r_[precision[0], precision], np.r_[math.inf, bins.edges]
            traces.append(_curve(label, f"AP {rate_text(area)}", *points) | {"line_shape": "vh"})
    return _figure(
        traces,
        "Precision and recall",
        note,
        missing="A precision-recall curve needs positives in view.",
        xaxis=_UNIT | {"title": "recall"},
        yaxis=_UNIT | {"title": "precision"},
    )


def calibration(points: Mapping[Label, tuple[Floats, Floats]], note: str) -> Any:
    """Each label's `calibration_curve()`."""
    traces = [
        {
            "name": f"label {_literal(name_text(label))}",
            "x": scores.tolist(),
            "y": shares.tolist(),
            "mode": "lines+markers",
        }
        for label, (shares, scores) in points.items()
        if len(scores)
    ]
    return _figure(
        traces and [*traces, _guide([0, 1], [0, 1], "calibrated")],
        "Calibration",
        note,
        xaxis=_UNIT | {"title": "mean score"},
        yaxis=_UNIT | {"title": "share of positives"},
    )


def _curve(label: Label, area: str, x: Floats, y: Floats, thresholds: Floats) -> dict[str, Any]:
    kept = np.arange(len(x))
    if len(x) > _MOST_POINTS:  # Keep points at even distances along the curve, and both ends.
        along = np.r_[0, (np.abs(np.diff(x)) + np.abs(np.diff(y))).cumsum()]
        stops = np.searchsorted(along, np.linspace(0, along[-1], _MOST_POINTS - 1))
        kept = np.unique(np.r_[stops, len(x) - 1])
    return {
        "name": f"{_literal(name_text(label))}: {area}",
        "x": x[kept].tolist(),
        "y": y[kept].tolist(),
        "mode": "lines",
        "hovertext": [f"threshold {threshold:.12g}" for threshold in thresholds[kept]],
    }


def _guide(x: Sequence[float], y: Sequence[float], name: str) -> dict[str, Any]:
    line = {"color": "#888888", "dash": "dash", "width": 1}
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": line, "hoverinfo": "skip"}


def _named_axis(names: list[str]) -> dict[str, Any]:
    ticks = {"tickmode": "array", "tickvals": list(range(len(names))), "ticktext": names}
    return {"type": "linear", "zeroline": False, "automargin": True, **ticks}


def _literal(text: str, most: int = 40) -> str:
    """Text that plotly shows as written. It would otherwise read tags, `$LaTeX$` and `%{x}`."""
    return escape(cut(text, most), quote=False).replace("$", "&#36;").replace("%", "&#37;")


def _figure(
    traces: list[dict[str, Any]],
    title: str,
    note: str,
    missing: str = "No events in view.",
    **layout: Any,
) -> Any:
    """The figure; with no traces, a blank one that says what is `missing`."""
    with importing_for("plot()"):
        from plotly.graph_objects import Figure  # type: ignore[import-untyped, unused-ignore]

    heading = {"text": title, "subtitle": {"text": _literal(note, 200)}}
    figure = Figure(traces, {"template": "plotly_white", "colorway": _COLOURS, "title": heading})
    if traces:
        return figure.update_layout(showlegend=True, **layout)
    figure.add_annotation(text=missing, xref="paper", yref="paper", x=0.5, y=0.5, showarrow=False)
    return figure.update_layout(xaxis_visible=False, yaxis_visible=False, height=300)
