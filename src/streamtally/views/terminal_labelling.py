"""The terminal's tables of coverage and of the estimate."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from streamtally.views.summary import Summary
from streamtally.views.tables import MAX_ROWS, amount, rate, table
from streamtally.views.text import printable

_COUNTS = {
    "pending": "pending",
    "expired": "expired",
    "late": "labels too late",
    "unmatched": "labels with no prediction",
    "duplicates": "repeated labels",
    "conflicts": "conflicting labels",
    "repeated_predictions": "repeated predictions",
}
_RATES = {"precision": "precision", "recall": "recall", "f1": "F1"}


def share(value: float | None) -> str:
    """Never 100% unless it is."""
    return "n/a" if value is None else f"{min(value, 0.999) if value < 1 else 1:.1%}"


def _name(value: object) -> str:
    return "(missing)" if value is None else printable(value)[:40]


def _start(period: Summary) -> str:
    return str(period["start"]).removesuffix("Z").replace("T", " ").removesuffix(":00")


def coverage(join: Summary, width: int) -> Iterator[RenderableType]:
    yield Text.assemble(
        ("\nLabels", "bold cyan"),
        f" ({share(join['coverage'])} of {join['predictions']:,} predictions so far have one)",
    )
    shown = [name for name in _COUNTS if join[name] or name in ("pending", "expired")]
    yield Text("; ".join(f"{_COUNTS[name]} {join[name]:,}" for name in shown))
    classes = sorted(join["classes"], key=lambda row: row["coverage"] or 0)[:MAX_ROWS]
    rows = [
        [
            _name(row["label"]),
            amount(row["predictions"]),
            amount(row["labelled"]),
            share(row["coverage"]),
        ]
        for row in classes
    ]
    if rows:
        yield table(["predicted", "in view", "labelled", "coverage"], rows, width)
    # The table of periods has only those with events, and the newest often have none yet.
    rows = [
        [_start(row), amount(row["predictions"]), "open" if row["open"] else "closed"]
        for row in join["history"]
        if not row["labelled"] + row["assumed"]
    ]
    if rows:
        yield Text("")
        yield table(["no label yet (UTC)", "predictions", "period"], rows[-MAX_ROWS:], width)


def estimate(summary: Summary, width: int) -> Iterator[RenderableType]:
    found = summary["estimate"]
    rest = found["unlabelled"]
    guessed = amount((rest or found)["total"])
    note = f" (from scores, not observed, for {guessed} of {amount(found['total'])} predictions)"
    yield Text.assemble(("\nEstimate", "bold cyan"), (note, "dim"))

    def cell(name: str) -> str:
        band = found["bands"][name]
        return rate(found[name]) + (f" ({band[0]:.3f} to {band[1]:.3f})" if band else "")

    rows = [[title, rate(summary["overall"][name]), cell(name)] for name, title in _RATES.items()]
    yield table(["metric", "realised", "estimated (95% band)"], rows, width)
    groups = sorted(found["groups"], key=lambda row: (row["f1"] is None, row["f1"]))[:MAX_ROWS]
    named = {
        "group": [(", ".join(map(_name, row["key"].values())), row) for row in groups],
        "start (UTC)": [(_start(row), row) for row in found["history"][-MAX_ROWS:]],
    }
    for heading, parts_by_name in named.items():
        rows = [
            [name, amount(row["total"]), *(rate(row[n]) for n in _RATES)]
            for name, row in parts_by_name
        ]
        if rows:
            yield Text("")
            yield table(
                [heading, "predictions", *(f"est. {t}" for t in _RATES.values())], rows, width
            )
