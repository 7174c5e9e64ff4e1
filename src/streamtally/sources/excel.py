"""Reads the sheet of an .xlsx workbook that has the wanted columns."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from streamtally._errors import InputError, show
from streamtally.events.batch import Batch
from streamtally.events.clean import Cleaner
from streamtally.events.fields import Fields, fold
from streamtally.events.limits import MAX_LINES_ABOVE_HEADER, MAX_WORKBOOK_PART_BYTES
from streamtally.events.values import spell
from streamtally.sources import header
from streamtally.sources.opening import InputFile

_BATCH_ROWS = 5000
_EXCEL_ROWS = 1 << 20
_MERGE = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})"')


def read(source: InputFile, fields: Fields, constants: Mapping[str, str]) -> Iterator[Batch]:
    """The batches of a workbook. Formulas count by the results that were saved with them."""
    with _reading(source):
        book = _open(source)
        sheet, names, above = _choose(book.worksheets, fields, constants, source.name)
        merged = _merged_down(sheet)
    found, constants = fields.find_with(names, constants, source.name)
    cleaner = Cleaner(fields, found, constants=constants, learn=True)
    indices = {name: names.index(name) for name in cleaner.names}
    place = f"{source.name}, sheet {show(sheet.title)}, row"
    at = above + 1
    rows = _filled(sheet.iter_rows(min_row=at, max_col=len(names), values_only=True), at, merged)
    while True:
        with _reading(source):
            part = list(islice(rows, _BATCH_ROWS))
        if not part:
            return
        if at + len(part) > _EXCEL_ROWS + 1:
            raise source.damaged("Excel", ValueError("more rows than a sheet can hold"))
        raw = {name: [row[i] for row in part] for name, i in indices.items()}
        ignore = np.array([_is_blank(row) or _is_header(row, indices) for row in part])
        yield cleaner.clean(raw, range(at, at + len(part)), place, ignore=ignore)
        at += len(part)


@contextmanager
def _reading(source: InputFile) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # About styles and extensions.
            yield
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in openpyxl with almost any type.
        raise source.damaged("Excel", error) from None


def _open(source: InputFile) -> Any:
    try:
        import openpyxl
    except ImportError:
        raise InputError(
            f"{source.name} is an Excel workbook. Install openpyxl, or save the sheet as CSV."
        ) from None
    file = source.seekable()
    # Sheets are streamed, but the table of texts and the other parts are loaded whole.
    for part in zipfile.ZipFile(file).infolist():
        loaded = part.filename.endswith((".xml", ".rels")) and "worksheets/" not in part.filename
        if loaded and part.file_size > MAX_WORKBOOK_PART_BYTES:
            raise InputError(
                f"{source.name} holds more than {MAX_WORKBOOK_PART_BYTES >> 20} MiB of distinct "
                "text or styles. Save the sheet as CSV."
            )
    return openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)


def _choose(
    sheets: Sequence[Any], fields: Fields, constants: Mapping[str, str], name: str
) -> tuple[Any, list[str], int]:
    """The sheet to read, its column names, and the row number of its header."""
    tables = []
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
        top = islice(sheet.iter_rows(values_only=True), MAX_LINES_ABOVE_HEADER + 1)
        if rows := [[spell(cell) for cell in row] for row in top]:
            fit, index = header.rank(rows, fields)
            tables.append((fit, (sheet, rows[index], index + 1)))
    if not tables:
        raise InputError(f"{name} has no cells in any sheet. Check that this is the right file.")
    usable = [table for _, table in tables if fields.fits(list({*table[1], *constants}))]
    if len(usable) > 1:
        titles = " and ".join(show(table[0].title) for table in usable[:2])
        raise InputError(
            f"{name} has the columns in more than one sheet: {titles}. "
            "Save each sheet that you want counted as a file of its own."
        )
    return usable[0] if usable else max(tables, key=lambda table: table[0])[1]


def _merged_down(sheet: Any) -> dict[int, dict[int, int]]:
    """For each row at which merged cells start, the last row of each by its column's index.

    They are listed after the rows, and openpyxl gives them only if it loads the whole sheet.
    """
    from openpyxl.utils import column_index_from_string

    merged: dict[int, dict[int, int]] = {}
    text, left = b"", _EXCEL_ROWS
    with sheet._get_source() as xml:
        while piece := xml.read(1 << 20):
            text = text[-100:] + piece
            for column, first, last in _MERGE.findall(text) if b"mergeCell" in text else ():
                index = column_index_from_string(column.decode()) - 1
                merged.setdefault(int(first), {})[index] = int(last)
                if (left := left - 1) < 0:
                    raise ValueError("more merged cells than a sheet has rows")
    return merged


def _filled(
    rows: Iterator[Sequence[Any]], first: int, merged: dict[int, dict[int, int]]
) -> Iterator[Sequence[Any]]:
    """The rows with a merged cell's value in each that it covers, as in pandas' MultiIndex."""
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


def _is_header(row: Sequence[Any], indices: Mapping[str, int]) -> bool:
    return all(
        isinstance(row[i], str) and fold(row[i]) == fold(name) for name, i in indices.items()
    )
