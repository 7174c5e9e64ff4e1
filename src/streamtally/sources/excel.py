"""Reads the sheet of an .xlsx workbook that has the wanted columns."""

from __future__ import annotations

import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook

from streamtally._errors import InputError, show
from streamtally.events.batch import Batch
from streamtally.events.clean import Cleaner
from streamtally.events.fields import Fields
from streamtally.events.limits import (
    MAX_LINES_ABOVE_HEADER,
    MAX_SHEET_BYTES,
    MAX_WORKBOOK_PART_BYTES,
)
from streamtally.events.paths import fold
from streamtally.events.skips import Skips
from streamtally.events.values import spell
from streamtally.sources import header
from streamtally.sources.opening import InputFile

_BATCH_ROWS = 5000
_Cell = tuple[int, int]  # its row and column, from 0


def read(source: InputFile, fields: Fields, constants: Mapping[str, str]) -> Iterator[Batch]:
    """The batches of a workbook. Formulas count by the results that were saved with them."""
    with _reading(source):
        book = _open(source)
        sheets = map(book.get_sheet_by_name, book.sheet_names)
        title, written, above = _choose(sheets, fields, constants, source.name)
        sheet = book.get_sheet_by_name(title)
        assert sheet.end is not None
    names = header.numbered(written)
    found, constants = fields.find_with(names, constants, source.name)
    cleaner = Cleaner(fields, found, constants=constants, learn=True)
    twins = header.twins(written, cleaner.names)
    indices = {name: names.index(name) for name in (*cleaner.names, *twins)}
    place = f"{source.name}, sheet {show(title)}, row"
    # As a label or a group, an error such as #N/A counts as its text. Only openpyxl gives that.
    as_text = fields.keep_na or found.by
    cells = _with_errors(source.seekable(), title, sheet.end) if as_text else _rows(sheet)
    at = above + 1
    rows = _filled(islice(cells, above, None), above, sheet.merged_cell_ranges or ())
    while True:
        with _reading(source):
            part = list(islice(rows, _BATCH_ROWS))
        if not part:
            return
        raw, skipped = (
            {name: [_whole(row[i]) for row in part] for name, i in indices.items()},
            Skips(),
        )
        for own, first in twins.items():
            if raw[own] != raw[first]:
                skipped.cautions |= header.about_twin(own, first, source.name)
        ignore = np.array([_is_blank(row) or _is_header(row, written, indices) for row in part])
        yield cleaner.clean(raw, range(at, at + len(part)), place, skipped, ignore)
        at += len(part)


@contextmanager
def _reading(source: InputFile) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions.
            yield
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails with almost any type.
        if "limit exceeded" in str(error):  # Calamine has no type for it.
            raise _too_large(source) from None
        raise source.damaged("Excel", error) from None


def _too_large(source: InputFile) -> InputError:
    return InputError(
        f"{source.name} has a sheet that spans over 100 million cells, or holds over "
        f"{MAX_SHEET_BYTES >> 30} GiB. Delete stray cells far from the table, or save it as CSV."
    )


def _open(source: InputFile) -> CalamineWorkbook:
    file = source.seekable()
    for part in zipfile.ZipFile(file).infolist():
        loaded = part.filename.endswith((".xml", ".rels")) and "worksheets/" not in part.filename
        if loaded and part.file_size > MAX_WORKBOOK_PART_BYTES:
            raise InputError(
                f"{source.name} holds more than {MAX_WORKBOOK_PART_BYTES >> 20} MiB of distinct "
                "text or styles. Save the sheet as CSV."
            )
        if part.file_size > MAX_SHEET_BYTES:
            raise _too_large(source)
    file.seek(0)
    return CalamineWorkbook.from_filelike(file)


def _choose(
    sheets: Iterable[CalamineSheet], fields: Fields, constants: Mapping[str, str], name: str
) -> tuple[str, list[str], int]:
    """The title of the sheet to read, its column names, and the row number of its header."""
    tables = []
    for sheet in sheets:
        top = islice(_rows(sheet), MAX_LINES_ABOVE_HEADER + 1)
        if rows := [[spell(_whole(cell)) for cell in row] for row in top]:
            fit, index = header.rank(rows, fields)
            tables.append((fit, sheet.name, rows[index:], index + 1))
    if not tables:
        raise InputError(f"{name} has no cells in any sheet. Check that this is the right file.")
    usable = [table for table in tables if fields.fits(list({*table[2][0], *constants}))]
    if len(usable) > 1:
        titles = " and ".join(show(table[1]) for table in usable[:2])
        raise InputError(
            f"{name} has the columns in more than one sheet: {titles}. "
            "Save each sheet that you want counted as a file of its own."
        )
    fit, title, rows, above = max(usable or tables, key=lambda table: table[0])
    if not fit[0]:
        header.refuse_data(rows, name)
    return title, rows[0], above


def _rows(sheet: CalamineSheet) -> Iterator[Sequence[Any]]:
    """From the cell A1 on. Calamine itself leaves out the empty columns at the left."""
    if sheet.start is not None:
        margin = [""] * sheet.start[1]
        yield from ([*margin, *row] for row in sheet.iter_rows())


def _with_errors(file: IO[bytes], title: str, end: _Cell) -> Iterator[Sequence[Any]]:
    import openpyxl

    book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    yield from book[title].iter_rows(max_row=end[0] + 1, max_col=end[1] + 1, values_only=True)


def _whole(cell: Any) -> Any:
    """A workbook holds every number as a float, also an id or a date such as 20260131."""
    return (
        int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
    )


def _filled(
    rows: Iterator[Sequence[Any]], first: int, ranges: Iterable[tuple[_Cell, _Cell]]
) -> Iterator[Sequence[Any]]:
    """The rows with a merged cell's value in each that it covers, as in pandas' MultiIndex."""
    merged: dict[int, dict[int, int]] = {}
    for (top, column), (bottom, _) in ranges:
        merged.setdefault(top, {})[column] = bottom
    going: dict[int, tuple[int, Any]] = {}
    for at, row in enumerate(rows, first):
        going = {i: span for i, span in going.items() if span[0] >= at}
        going |= {i: (last, row[i]) for i, last in merged.get(at, {}).items() if i < len(row)}
        if not going or _is_blank(row):  # One record may be merged in all its columns.
            yield row
        else:
            yield [going[i][1] if i in going else cell for i, cell in enumerate(row)]


def _is_blank(row: Sequence[Any]) -> bool:
    return not any(map(spell, row))


def _is_header(row: Sequence[Any], names: Sequence[str], indices: Mapping[str, int]) -> bool:
    return all(isinstance(row[i], str) and fold(row[i]) == fold(names[i]) for i in indices.values())
