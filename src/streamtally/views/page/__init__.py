"""The page: one self-contained HTML file, which also keeps itself up to date when served."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from importlib import resources, util
from pathlib import Path
from typing import Any

import msgspec

from streamtally._errors import Error
from streamtally.monitor.snapshot import Snapshot
from streamtally.views import alerts, cautions
from streamtally.views.charts import charts
from streamtally.views.page.labelling import labelling
from streamtally.views.page.over_time import over_time
from streamtally.views.summary import Summary, describe, worst_first

MAX_ROWS = 200  # of classes, groups and alerts
_SCRIPTS = ("tables.js", "charts.js", "trend.js", "threshold.js", "labelling.js", "main.js")


def data(
    snapshot: Snapshot, beta: float | None, readings: list[Summary] | None = None, note: str = ""
) -> bytes:
    """What the page shows, as JSON that is safe inside it. With `readings` the page is live."""
    summary = describe(snapshot, beta, MAX_ROWS, running=readings is not None)
    overall, firings = summary["overall"], summary["alerts"]
    # What still fires comes first, the whole before its groups, and then the newest.
    firings.sort(key=lambda a: (alerts.is_over(a), bool(a["key"]), -a["event"]))
    firing = [alert["key"] for alert in firings if not alerts.is_over(alert)]
    trend = over_time(snapshot.ledger, summary, readings or [])
    content: dict[str, Any] = {
        "summary": summary,
        "charts": charts(snapshot.ledger, summary) | {"trend": trend},
        "labelling": labelling(snapshot.ledger, summary, MAX_ROWS),
        "cautions": list(cautions.about(snapshot, summary)),
        "alerts": [alert | {"text": alerts.in_words(alert)} for alert in firings[:MAX_ROWS]],
        "counts": {
            "classes": len(overall["classes"]),
            "groups": len(summary["groups"]),
            "alerts": len(firings),
            "firing": len(firing),
        },
        "lag_unit": snapshot.lag_unit if snapshot.shares is None else "messages",
        "live": readings is not None,
        "note": note,
    }
    if estimate := summary["estimate"]:
        del estimate["history"], estimate["groups"]
    if join := summary["join"]:
        del join["history"], join["groups"]
        content["counts"]["predicted"] = len(join["classes"])
        least = sorted(join["classes"], key=lambda row: row["coverage"] or 0)[:MAX_ROWS]
        join["classes"] = [row | {"label": str(row["label"])} for row in least]
    del summary["history"], summary["alerts"], summary["groups"][MAX_ROWS:]
    for part in (overall, *summary["groups"]):
        del part["labels"], part["matrix"]
    overall["classes"] = sorted(overall["classes"], key=lambda c: worst_first(c, "f1"))[:MAX_ROWS]
    # Labels go as text, since JavaScript would round a large integer.
    for row in overall["classes"]:
        row["label"] = str(row["label"])
    for group in summary["groups"]:
        del group["classes"]
        group["firing"] = group["key"] in firing
        group["key"] = [[name, v if v is None else str(v)] for name, v in group["key"].items()]
    summary["pos_label"] = None if summary["pos_label"] is None else str(summary["pos_label"])
    text = msgspec.json.encode(content).decode().replace("<", "\\u003c")  # NaN becomes null
    return text.encode()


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
