"""A report as JSON or CSV, with every row and every digit. Only one group is in memory at once."""

from __future__ import annotations

import csv
import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, TextIO

import msgspec

from streamtally.outputs.text import spreadsheet_safe
from streamtally.report import LazySequence, Report
from streamtally.report.figures import Figures, GroupFigures, PeriodFigures, interval_ends
from streamtally.report.record import GroupKey, iso, plain

Row = dict[str, Any]
_WRITE_SIZE = 1 << 20  # characters


def write_json(report: Report, out: TextIO) -> None:
    """Writes one line of strict JSON, in ASCII, so that no label can steer a terminal."""
    # An ordinary line goes in one write, so that a reader of unbuffered output never sees half.
    pending = ""
    for piece in _json_pieces(report):
        pending += piece
        if len(pending) > _WRITE_SIZE:
            out.write(pending)
            pending = ""
    out.write(pending)


def _json_pieces(report: Report) -> Iterator[str]:
    for place, (name, value) in enumerate(report._json_fields()):
        yield f"{', ' if place else '{'}{_json(name)}: "
        if isinstance(value, LazySequence):
            yield "["
            yield from (", " * (at > 0) + _json(item) for at, item in enumerate(value))
            yield "]"
        else:
            yield _json(value)
    yield "}\n"


def _json(value: Any) -> str:
    """msgspec writes numbers ten times as fast, but escapes no text beyond ASCII."""
    data = plain(value)
    with suppress(TypeError, UnicodeEncodeError):  # a subclass of str or float, or half a character
        text = msgspec.json.format(msgspec.json.encode(data), indent=0)
        if text.isascii() and b"\x7f" not in text:
            return text.decode()
    return json.dumps(data, allow_nan=False)


def write_csv(report: Report, out: TextIO) -> None:
    """Writes one table: a row for the whole, then for each class, group and period."""
    keys = key_columns(report) if report.groups or (report.windows and report.by) else []
    columns = ["scope", "label", *keys, "start", "average", *report.overall.numbers()]
    columns += ["open"] if report.join else []
    columns += ["end"] if report.range or report.tumbling else []
    columns += ["partial"] if report.range or report.windows else []
    columns += ["window"] if report.windows else []
    columns += list(_change_cells(report))
    columns += list(_cost_cells(report))
    columns += ["skipped_share"] if report._many_skipped else []
    columns += ["ignored"] if report.ignored else []
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    for scope, row in _rows(report):
        row = {"scope": scope, "label": report.pos_label} | row
        writer.writerow([_cell(row.get(name)) for name in columns])


def key_columns(report: Report) -> list[str]:
    return [f"key.{name}" for name in report.by]


def row_of(figures: Figures) -> Row:
    """The figures of the whole, a group or a period, under the CSV's names."""
    row: Row = {"average": figures.average, **figures.numbers()}
    if isinstance(figures, GroupFigures):
        row |= _key_cells(figures.key)
    if isinstance(figures, PeriodFigures):
        row |= {"start": figures.start, "open": figures.open}
    if isinstance(figures, PeriodFigures) and figures.end is not None:
        row |= {"end": figures.end, "partial": figures.partial}
    return row


def _rows(report: Report) -> Iterator[tuple[str, Row]]:
    covered: Row = {}
    if report.range:
        covered = {"start": report.range.since, "end": report.range.until}
        covered["partial"] = not report.range.exact
    elif report.tumbling:  # Its end alone tells it from the rows of periods, which have a start.
        covered = {"end": report.tumbling.end}
    covered |= _cost_cells(report)
    covered |= {"skipped_share": report.skipped_share, "ignored": report.ignored}
    yield "overall", row_of(report.overall) | covered | _change_cells(report)
    yield from (("class", row.to_dict()) for row in report.overall.classes)
    yield from (("group", row_of(group)) for group in report.groups)
    unlabelled = {period.start: period for period in report.join.history} if report.join else {}
    for period in report.history:
        unlabelled.pop(period.start, None)
        yield "period", (row := row_of(period))
        when = {name: row.get(name) for name in ("start", "end", "partial", "open")}
        yield from (("period_group", row_of(group) | when) for group in period.groups)
    for window in report.windows:
        which = {"window": window.window, "partial": window.partial}
        yield "window", row_of(window) | which
        yield from (("window_group", row_of(group) | which) for group in window.groups)
    yield from (("period", own.to_dict() | {"total": 0.0}) for own in unlabelled.values())
    if found := report.estimate:
        yield (
            "estimate",
            found._replace(groups=(), history=()).to_dict() | interval_ends(found.bands),
        )
        yield from (("group_estimate", g.to_dict() | _key_cells(g.key)) for g in found.groups)
        yield from (("period_estimate", period.to_dict()) for period in found.history)


def _change_cells(report: Report) -> Row:
    if (change := report.change) is None:
        return {}
    cells = {"baseline": change.baseline, "diff": change.diff}
    cells |= {"diff_low": change.low, "diff_high": change.high}
    return {f"{change.metric}_{name}": value for name, value in cells.items()}


def _cost_cells(report: Report) -> Row:
    if (cost := report.cost) is None:
        return {}
    cheapest = {"cheapest_threshold": cost.cheapest_threshold, "cheapest_cost": cost.cheapest_total}
    return {"cost": cost.total} | cheapest


def _key_cells(key: GroupKey) -> Row:
    return {f"key.{name}": value for name, value in key.items()}


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return iso(value)
    return spreadsheet_safe(value) if isinstance(value, str) else value
