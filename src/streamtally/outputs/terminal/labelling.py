"""The terminal's tables of coverage and of the estimate."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from streamtally.outputs.tables import HEADINGS
from streamtally.outputs.terminal.grid import MAX_ROWS, table
from streamtally.outputs.text import JOIN_COUNTS, amount, percent, printable, rate
from streamtally.report.figures import Figures
from streamtally.report.record import iso

if TYPE_CHECKING:
    from streamtally.report.coverage import JoinSummary
    from streamtally.report.estimate import EstimatedFigures, OverallEstimate


def coverage(join: JoinSummary, width: int) -> Iterator[RenderableType]:
    yield Text.assemble(
        ("\nLabels", "bold cyan"),
        f" ({percent(join.coverage)} of {join.predictions:,} predictions so far have one)",
    )
    shown = [name for name in JOIN_COUNTS if getattr(join, name) or name in ("pending", "expired")]
    yield Text("; ".join(f"{JOIN_COUNTS[name]} {getattr(join, name):,}" for name in shown))
    rows = [
        [_name(row.label), amount(row.predictions), amount(row.labelled), percent(row.coverage)]
        for row in sorted(join.classes, key=lambda row: row.coverage or 0)[:MAX_ROWS]
    ]
    if rows:
        yield table(["predicted", "in view", "labelled", "coverage"], rows, width)
    # The table of periods has only those with events, and the newest often have none yet.
    rows = [
        [_start(period.start), amount(period.predictions), "open" if period.open else "closed"]
        for period in join.history
        if not period.counted
    ]
    if rows:
        yield Text("")
        yield table(["no label yet (UTC)", "predictions", "period"], rows[-MAX_ROWS:], width)


def estimate(found: OverallEstimate, realised: Figures, width: int) -> Iterator[RenderableType]:
    guessed = amount((found.unlabelled or found).total)
    note = f" (from scores, not observed, for {guessed} of {amount(found.total)} predictions)"
    yield Text.assemble(("\nEstimate", "bold cyan"), (note, "dim"))

    def cell(name: str) -> str:
        band = found.bands[name]
        return rate(getattr(found, name)) + (f" ({band[0]:.3f} to {band[1]:.3f})" if band else "")

    rows = [[title, rate(getattr(realised, name)), cell(name)] for name, title in HEADINGS.items()]
    yield table(["metric", "realised", "estimated (95% band)"], rows, width)
    groups = sorted(found.groups, key=lambda row: (row.f1 is None, row.f1))[:MAX_ROWS]
    by_heading = {
        "group": [_row(", ".join(map(_name, group.key.values())), group) for group in groups],
        "start (UTC)": [_row(_start(period.start), period) for period in found.history[-MAX_ROWS:]],
    }
    estimated = [f"est. {title}" for title in HEADINGS.values()]
    for heading, rows in by_heading.items():
        if rows:
            yield Text("")
            yield table([heading, "predictions", *estimated], rows, width)


def _row(name: str, figures: EstimatedFigures) -> list[str]:
    return [name, amount(figures.total), *(rate(getattr(figures, field)) for field in HEADINGS)]


def _name(value: object) -> str:
    return "(missing)" if value is None else printable(value)[:40]


def _start(start: datetime) -> str:
    return iso(start).removesuffix("Z").replace("T", " ").removesuffix(":00")
