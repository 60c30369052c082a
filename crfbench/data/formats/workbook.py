"""Excel workbooks."""

import warnings
import zipfile
from datetime import datetime
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse

import pyarrow as pa

from crfbench.data.formats.header import SAMPLE_ROWS, find_header, table_start
from crfbench.data.formats.numbers import decimal_mark
from crfbench.data.formats.opening import reading
from crfbench.data.formats.sheet import Hints, Sheet, as_column, saved_index, without_padding
from crfbench.data.relation import find, listing, matches
from crfbench.errors import UserError, unknown
from crfbench.limits import require_memory, require_room

_Rows = dict[int, list[Any]]
"""The rows that are not empty, all of one length, by the number that Excel shows."""

_XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_SERIALS = 10_000, 80_000  # Excel's numbers for the days from 1927 to 2119


def read_workbook(path: Path, hints: Hints) -> Sheet:
    from openpyxl import load_workbook

    with reading(path, "an Excel workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        require_room(sum(member.file_size for member in zipfile.ZipFile(file).infolist()), path, growth=4)
        book = load_workbook(file, read_only=True, data_only=True)
        title, numbered = _chosen_sheet(book, path, hints)
        merged = _merged_ranges(book[title], path)
    _fill(numbered, merged, across=False)  # A title that is merged across the table must not pass for a row.
    margin = min(next(at for at, cell in enumerate(row) if cell is not None) for row in numbered.values())
    sample = [row[margin:] for row in _sample(numbered)]
    header = find_header(sample, len(sample[0]), str(path), hints)
    body = dict(list(numbered.items())[header.body :])
    _fill(body, merged, across=True)

    rows, numbers = list(body.values()), list(body)
    columns = [_column([row[margin + at] for row in rows], book.epoch) for at in range(len(header.names))]
    cells, kept = without_padding(pa.table(columns, names=header.names), header.present)
    return Sheet(
        str(path),
        cells,
        index=saved_index(cells),
        headed=header.present,
        decimal=decimal_mark(cell for row in rows[:SAMPLE_ROWS] for cell in row if isinstance(cell, str)),
        notes=(f"Read the sheet '{title}'.", *header.notes) if len(book.worksheets) > 1 else header.notes,
        locate=lambda row: f"row {numbers[kept[row]]}",
    )


def _chosen_sheet(book: Any, path: Path, hints: Hints) -> tuple[str, _Rows]:
    """The sheet that is named, or else the only visible one that holds a wanted column."""
    titles = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if hints.sheet:
        if (title := find(hints.sheet, book.sheetnames)) is None:
            raise unknown("sheet", hints.sheet, book.sheetnames)
        titles = [title]
    sheets = {title: rows for title in titles if (rows := _rows(book[title], path))}
    if not sheets:
        raise UserError(f"{path} is empty.")
    titles = [title for title, rows in sheets.items() if _holds(rows, hints)] or list(sheets)
    if len(titles) > 1:
        mend = "Save the pairs in a file of their own" if hints.pairs else "Choose one with --sheet"
        raise UserError(f"{path} has several sheets that could be meant: {listing(titles)}. {mend}.")
    return titles[0], sheets[titles[0]]


def _holds(rows: _Rows, hints: Hints) -> bool:
    sample = _sample(rows)
    names = dict.fromkeys(cell.strip() for cell in sample[table_start(sample, len(sample[0]))])
    return any(matches(part.strip(), names) for pattern in hints.columns for part in pattern.split(","))


def _sample(rows: _Rows) -> list[list[str]]:
    return [["" if cell is None else str(cell) for cell in row] for row in list(rows.values())[:SAMPLE_ROWS]]


def _rows(sheet: Any, path: Path) -> _Rows:
    sheet.reset_dimensions()  # Some programs record a wrong size.
    rows = {
        number: row
        for number, row in enumerate(sheet.iter_rows(values_only=True), start=1)
        if any(cell is not None and str(cell).strip() for cell in row)
    }
    width = max(map(len, rows.values()), default=0)
    require_memory(16 * width * len(rows), f"Reading {path}")
    return {number: [*row, *[None] * (width - len(row))] for number, row in rows.items()}


def _merged_ranges(sheet: Any, path: Path) -> list[tuple[int, int, int, int]]:
    """Also refuses a formula that was saved with no value. openpyxl's streaming reader shows neither."""
    from openpyxl.utils import range_boundaries

    ranges = []
    for _, element in iterparse(sheet._get_source()):
        if element.tag == f"{_XML}mergeCell":
            ranges.append(range_boundaries(element.get("ref")))
        elif element.tag == f"{_XML}row":
            for cell in element.iterfind(f"*[{_XML}f]"):
                if not cell.findtext(f"{_XML}v") and cell.get("t") != "str":  # Empty text is a value.
                    raise UserError(
                        f"The formula in {cell.get('r')} of {path} was saved with no value. "
                        "Open the workbook in a spreadsheet program, and save it again."
                    )
            element.clear()
    return ranges


def _fill(rows: _Rows, merged: list[tuple[int, int, int, int]], across: bool) -> None:
    """Copy the value of each merged range down its first column, or across all of them."""
    for left, top, right, bottom in merged:
        if top in rows and left <= len(rows[top]):
            end = min(right, len(rows[top])) if across else left
            for number in filter(rows.__contains__, range(top, bottom + 1)):
                rows[number][left - 1 : end] = [rows[top][left - 1]] * (end - left + 1)


def _column(cells: list[Any], epoch: datetime) -> pa.ChunkedArray:
    """Among dates, a number is a date that has lost its format."""
    from openpyxl.utils.datetime import from_excel

    def is_serial(cell: Any) -> bool:
        return isinstance(cell, int | float) and _SERIALS[0] < cell < _SERIALS[1]

    if any(isinstance(cell, datetime) for cell in cells):
        cells = [from_excel(cell, epoch) if is_serial(cell) else cell for cell in cells]
    return as_column(cells)
