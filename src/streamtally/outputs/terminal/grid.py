"""Rich tables that fit the screen."""

from __future__ import annotations

from collections.abc import Sequence

from rich import box
from rich.cells import cell_len
from rich.table import Table
from rich.text import Text

MAX_ROWS = 20
_MIN_NAME_WIDTH = 8
_GAP = 2


def table(headings: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> Table:
    """Names, then columns of figures. On a narrow screen names fold and no figure is cut."""
    widths = _widths(headings, rows)
    room = width - sum(widths[1:]) - _GAP * (len(widths) - 1)
    widths[0] = min(widths[0], max(room, _MIN_NAME_WIDTH))
    drawn = Table(
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        padding=(0, _GAP - 1, 0, 0),
        width=sum(widths) + _GAP * (len(widths) - 1),
    )
    for index, (heading, size) in enumerate(zip(headings, widths, strict=True)):
        drawn.add_column(
            Text(heading), justify="right" if index else "left", width=size, overflow="fold"
        )
    for row in rows:
        drawn.add_row(*map(Text, row))
    return drawn


def fits(headings: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> bool:
    widths = _widths(headings, rows)
    return sum(widths) + _GAP * (len(widths) - 1) <= width


def _widths(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(headings, *rows, strict=True)]
