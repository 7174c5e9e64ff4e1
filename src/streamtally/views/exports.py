"""A summary as JSON or CSV, with every row and every digit."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator
from typing import TextIO

from streamtally.views.summary import Summary
from streamtally.views.text import spreadsheet_safe

_RATES = ("precision", "recall", "f1")
_FIGURES = (
    *("average", "total", "support", "accuracy", *_RATES),
    *(f"{name}_{end}" for name in _RATES for end in ("low", "high")),
)
_OPTIONAL = ("fbeta", "roc_auc", "average_precision", "coverage")


def write_json(summary: Summary, out: TextIO) -> None:
    """Writes one line of strict JSON, in ASCII, so that no label can steer a terminal."""
    out.write(json.dumps(summary, allow_nan=False) + "\n")


def write_csv(summary: Summary, out: TextIO) -> None:
    """Writes one table: a row for the whole, then for each class, group and period."""
    keys = [f"key.{name}" for group in summary["groups"][:1] for name in group["key"]]
    optional = [name for name in _OPTIONAL if name in summary["overall"]]
    optional += ["open"] if summary["join"] else []
    columns = ["scope", "label", *keys, "start", *_FIGURES, *optional]
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(name)) for name in columns] for row in _rows(summary))


def _rows(summary: Summary) -> Iterator[Summary]:
    def flat(scope: str, part: Summary) -> Summary:
        row = {"scope": scope, "label": summary["pos_label"], **part}
        row.update((f"key.{name}", value) for name, value in part.get("key", {}).items())
        for name, ends in part["intervals"].items():
            row[f"{name}_low"], row[f"{name}_high"] = ends or (None, None)
        return row

    yield flat("overall", summary["overall"])
    yield from ({"scope": "class", **row} for row in summary["overall"]["classes"])
    yield from (flat("group", group) for group in summary["groups"])
    yield from (flat("period", period) for period in summary["history"])
    counted = {period["start"] for period in summary["history"]}
    for period in summary["join"]["history"] if summary["join"] else ():
        if period["start"] not in counted:
            yield flat("period", {**period, "total": 0.0, "intervals": {}})
    if found := summary["estimate"]:
        parts = {"estimate": [found], "group_estimate": found["groups"]}
        for scope, each in (parts | {"period_estimate": found["history"]}).items():
            yield from (flat(scope, {**part, "intervals": part["bands"]}) for part in each)


def _cell(value: object) -> object:
    return spreadsheet_safe(value) if isinstance(value, str) else value
