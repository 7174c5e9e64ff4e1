"""The terminal's tables of coverage and of the estimate."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.text import Text

from streamtally.outputs import scope, tables
from streamtally.outputs.tables import HEADINGS
from streamtally.outputs.terminal.grid import MAX_ROWS, table
from streamtally.outputs.text import JOIN_COUNTS, amount, percent, rate
from streamtally.report.figures import Figures

if TYPE_CHECKING:
    from streamtally.report.coverage import JoinSummary
    from streamtally.report.estimate import EstimatedFigures, OverallEstimate


def coverage(join: JoinSummary, zone: str, width: int) -> Iterator[RenderableType]:
    yield Text.assemble(
        ("\nLabels", "bold cyan"),
        f" ({percent(join.coverage)} of {join.predictions:,} predictions so far have a label)",
    )
    shown = [name for name in JOIN_COUNTS if getattr(join, name) or name in ("pending", "expired")]
    yield Text("; ".join(f"{JOIN_COUNTS[name]} {getattr(join, name):,}" for name in shown))
    rows = [
        [
            tables.name(row.label),
            amount(row.predictions),
            amount(row.labelled),
            percent(row.coverage),
        ]
        for row in sorted(join.classes, key=lambda row: row.coverage or 0)[:MAX_ROWS]
    ]
    if rows:
        yield table(["predicted", "in view", "labelled", "coverage"], rows, width)
    # The main table of periods leaves out those with no labelled event, as the newest often are.
    bare = [period for period in join.history if not period.counted][-MAX_ROWS:]
    starts = scope.times([period.start for period in bare], zone)
    rows = [
        [start, amount(period.predictions), "open" if period.open else "closed"]
        for start, period in zip(starts, bare, strict=True)
    ]
    if rows:
        yield Text("")
        yield table([f"no label yet ({zone})", "predictions", "period"], rows, width)


def estimate(
    found: OverallEstimate, realised: Figures, zone: str, width: int
) -> Iterator[RenderableType]:
    guessed = amount((found.unlabelled or found).total)
    note = f" (from scores, not observed, for {guessed} of {amount(found.total)} predictions)"
    yield Text.assemble(("\nEstimate", "bold cyan"), (note, "dim"))

    def cell(name: str) -> str:
        band = found.bands[name]
        return rate(getattr(found, name)) + (f" ({band[0]:.3f} to {band[1]:.3f})" if band else "")

    rows = [[title, rate(getattr(realised, name)), cell(name)] for name, title in HEADINGS.items()]
    yield table(["metric", "realised", "estimated (95% band)"], rows, width)
    groups = sorted(found.groups, key=lambda row: (row.f1 is None, row.f1))[:MAX_ROWS]
    periods = found.history[-MAX_ROWS:]
    starts = scope.times([period.start for period in periods], zone)
    by_heading = {
        "group": [_row(", ".join(map(tables.name, group.key.values())), group) for group in groups],
        f"start ({zone})": list(map(_row, starts, periods)),
    }
    estimated = [f"est. {title}" for title in HEADINGS.values()]
    for heading, rows in by_heading.items():
        if rows:
            yield Text("")
            yield table([heading, "predictions", *estimated], rows, width)


def _row(name: str, figures: EstimatedFigures) -> list[str]:
    return [name, amount(figures.total), *(rate(getattr(figures, field)) for field in HEADINGS)]
