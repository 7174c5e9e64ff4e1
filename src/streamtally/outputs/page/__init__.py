"""The page: one self-contained HTML file, which also keeps itself up to date when served."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Sequence
from functools import cache
from importlib import resources, util
from pathlib import Path
from typing import Any

import msgspec

from streamtally._errors import Error
from streamtally.outputs import scope, tables
from streamtally.outputs.page.labelling import labelling
from streamtally.outputs.page.over_time import on_axis, over_time
from streamtally.outputs.served import Served
from streamtally.outputs.text import in_words
from streamtally.report import Report
from streamtally.report.charts import Charts
from streamtally.report.figures import Figures
from streamtally.report.record import Record

MAX_ROWS = 200  # of classes, groups and alerts
_SCRIPTS = ("tables.js", "charts.js", "trend.js", "threshold.js", "labelling.js", "main.js")


def to_html(report: Report, note: str = "") -> bytes:
    """The page as one file, which needs no server."""
    return render(data(report, note=note))


def data(report: Report, *, live: bool = False, note: str = "") -> bytes:
    """What the page shows, as JSON that is safe inside it. A `live` page asks for more."""
    # What still fires comes first, the whole before its groups, and then the newest.
    alerts = sorted(report.alerts, key=lambda a: (a.is_over, bool(a.key), -a.event))
    firing = [alert.key for alert in alerts if not alert.is_over]
    counts = {
        "classes": len(report.overall.labels),
        "groups": len(report.groups),
        "alerts": len(alerts),
        "firing": len(firing),
    }
    trend = over_time(report, MAX_ROWS)
    zone = trend.get("zone", "UTC")
    content = {
        "summary": _summary(report if live else report.replace(status=None), firing),
        "charts": (report.charts or Charts()).to_dict() | {"trend": trend},
        "labelling": labelling(report, MAX_ROWS),
        "cautions": list(map(str, report.warnings)),
        "alerts": [
            alert.to_dict() | {"text": in_words(alert), "x": on_axis(alert.time, zone)}
            for alert in alerts[:MAX_ROWS]
        ],
        "counts": counts | ({"predicted": len(report.join.classes)} if report.join else {}),
        "lag_unit": report.status.lag_unit if report.status else "bytes",
        "live": live,
        "note": note,
        "scope": list(scope.sentences(report)),
    }
    for table in tables.comparison(report):
        content["comparison"] = {
            "note": table.note,
            "head": list(table.columns),
            "rows": table.rows,
        }
    if report.overall.task != "single_label":
        content["task"] = report.overall.task
    text = msgspec.json.encode(content).decode().replace("<", "\\u003c")  # NaN becomes null
    return text.encode()


def overview(monitors: Sequence[Served]) -> bytes:
    """What the first screen of several monitors shows."""
    names = ", ".join(monitor.name for monitor in monitors)
    return data(Report(), note=f"Add ?monitor=NAME to the address. The monitors are {names}.")


def _summary(report: Report, firing: list[Any]) -> dict[str, Any]:
    """The report's JSON, cut down to what is shown.

    Labels and group values go as text, since JavaScript would round a large integer.
    """
    emptied = dict.fromkeys(("groups", "history", "alerts", "join", "estimate", "windows"))
    summary = report.replace(**emptied, overall=Figures()).to_dict()
    del summary["history"], summary["alerts"]
    summary["pos_label"] = None if report.pos_label is None else str(report.pos_label)
    worst = [row.replace(label=str(row.label)) for row in report.overall.worst_classes()[:MAX_ROWS]]
    summary["overall"] = _without(report.overall.replace(classes=worst), "labels", "matrix")
    summary["groups"] = [
        _without(group, "labels", "matrix", "classes")
        | {"key": [[name, v if v is None else str(v)] for name, v in group.key.items()]}
        | {"firing": group.key in firing}
        for group in report.groups[:MAX_ROWS]
    ]
    unshown = ("labels", "matrix", "classes", "groups")
    summary["windows"] = [_without(window, *unshown) for window in report.windows]
    if report.join:
        least = sorted(report.join.classes, key=lambda row: row.coverage or 0)[:MAX_ROWS]
        classes = [row.replace(label=str(row.label)) for row in least]
        summary["join"] = _without(report.join.replace(classes=classes), "groups", "history")
    if report.estimate:
        summary["estimate"] = _without(report.estimate, "groups", "history")
    return summary


def _without(record: Record, *names: str) -> dict[str, Any]:
    """The record's JSON but for these fields, which are not worked out."""
    fields = record.replace(**dict.fromkeys(names)).to_dict()
    return {name: value for name, value in fields.items() if name not in names}


def render(content: bytes) -> bytes:
    """The whole page round `data`. Its policy lets it load nothing and run only its own scripts."""
    before, after = _template()
    return before + content + after


@cache
def _template() -> tuple[bytes, bytes]:
    files = resources.files(__name__)
    scripts = [_plotly(), "\n".join((files / name).read_text("utf-8") for name in _SCRIPTS)]
    digests = (base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts)
    before, after = (files / "page.html").read_text("utf-8").split("@data")
    before = before.replace("@hashes", " ".join(f"'sha256-{digest}'" for digest in digests))
    before = before.replace("@style", (files / "page.css").read_text("utf-8"))
    after = after.replace("@scripts", "".join(f"<script>{script}</script>" for script in scripts))
    return before.encode(), after.encode()


def _plotly() -> str:
    """plotly.js, from the files of its Python package, which itself is slow to import."""
    spec = util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise Error("The page needs the plotly package. Install streamtally's dependencies.")
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text("utf-8")
