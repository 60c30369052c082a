"""Excel workbooks."""

import warnings
import zipfile
from datetime import datetime
from pathlib import Path
from xml.etree.ElementTree import iterparse

import pyarrow as pa
from openpyxl import Workbook, load_workbook
from openpyxl.utils.datetime import from_excel
from openpyxl.worksheet.cell_range import CellRange

from crfbench.data.formats.header import SAMPLE_ROWS, find_header, table_start
from crfbench.data.formats.numbers import detect_decimal_mark
from crfbench.data.formats.opening import reading
from crfbench.data.formats.sheet import ReadOptions, Sheet, as_column, drop_blanks, saved_index
from crfbench.data.relation import find_name, listing, matching_names
from crfbench.errors import UserError, unknown
from crfbench.support.limits import require_memory, require_room

_Rows = dict[int, list[object]]
"""The rows that are not empty, all of one length, by the number that Excel shows."""

_XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_DATE_SERIALS = 10_000, 80_000  # Excel's numbers for the days from 1927 to 2119


def read_workbook(path: Path, options: ReadOptions) -> Sheet:
    with reading(path, "an Excel workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        require_room(sum(member.file_size for member in zipfile.ZipFile(file).infolist()), path, growth=4)
        book = load_workbook(file, read_only=True, data_only=True)
        title, rows = _choose_sheet(book, path, options)
        merged = _merged_ranges(book, title, path)
    _fill_merged(rows, merged, across=False)  # A title merged across the table must not pass for a row.
    left_margin = min(next(at for at, cell in enumerate(row) if cell is not None) for row in rows.values())
    sample = [row[left_margin:] for row in _sample_as_text(rows)]
    header = find_header(sample, len(sample[0]), str(path), options)

    row_numbers = list(rows)[header.first_data_row :]
    _fill_merged({number: rows[number] for number in row_numbers}, merged, across=True)
    body = [rows[number][left_margin:] for number in row_numbers]
    columns = [_as_column([row[at] for row in body], book.epoch) for at in range(len(header.names))]
    cells, kept = drop_blanks(pa.table(columns, names=header.names), header.is_in_file)
    texts = (cell for row in body[:SAMPLE_ROWS] for cell in row if isinstance(cell, str))
    return Sheet(
        str(path),
        cells,
        index=saved_index(cells),
        has_header=header.is_in_file,
        decimal=detect_decimal_mark(texts),
        notes=(f"Read the sheet '{title}'.", *header.notes) if len(book.worksheets) > 1 else header.notes,
        locate=lambda row: f"row {row_numbers[kept[row]]}",
    )


def _choose_sheet(book: Workbook, path: Path, options: ReadOptions) -> tuple[str, _Rows]:
    """The sheet that --sheet names, or else the only visible one that holds an expected column."""
    titles = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if options.sheet:
        title = find_name(options.sheet, book.sheetnames)
        if title is None:
            raise unknown("sheet", options.sheet, book.sheetnames)
        titles = [title]
    sheets = {title: _read_rows(book, title, path) for title in titles}
    titles = [title for title in titles if sheets[title]]
    if not titles:
        raise UserError(f"{path} is empty.")
    titles = [title for title in titles if _has_expected_column(sheets[title], options)] or titles
    if len(titles) > 1:
        advice = (
            "Save the pairs in a file of their own" if options.is_edge_list else "Choose one with --sheet"
        )
        raise UserError(f"{path} has several sheets that could be meant: {listing(titles)}. {advice}.")
    return titles[0], sheets[titles[0]]


def _has_expected_column(rows: _Rows, options: ReadOptions) -> bool:
    sample = _sample_as_text(rows)
    first_row = sample[table_start(sample, len(sample[0]))]
    names = dict.fromkeys(cell.strip() for cell in first_row)
    return any(matching_names(pattern, names) for pattern in options.expected_patterns)


def _sample_as_text(rows: _Rows) -> list[list[str]]:
    return [["" if cell is None else str(cell) for cell in row] for row in list(rows.values())[:SAMPLE_ROWS]]


def _read_rows(book: Workbook, title: str, path: Path) -> _Rows:
    sheet = book[title]
    sheet.reset_dimensions()  # Some programs record a wrong size.
    rows = {
        number: row
        for number, row in enumerate(sheet.iter_rows(values_only=True), start=1)
        if any(cell is not None and str(cell).strip() for cell in row)
    }
    width = max(map(len, rows.values()), default=0)
    require_memory(16 * width * len(rows), f"Reading {path}")
    return {number: list(row) + [None] * (width - len(row)) for number, row in rows.items()}


def _merged_ranges(book: Workbook, title: str, path: Path) -> list[CellRange]:
    """Also refuses a formula that was saved with no value. openpyxl's streaming reader shows neither."""
    ranges = []
    for _, element in iterparse(book[title]._get_source()):
        if element.tag == f"{_XML}mergeCell":
            ranges.append(CellRange(element.get("ref")))
        elif element.tag == f"{_XML}row":
            for formula in element.iterfind(f"*[{_XML}f]"):
                has_value = (
                    formula.findtext(f"{_XML}v") or formula.get("t") == "str"
                )  # Empty text is a value.
                if not has_value:
                    raise UserError(
                        f"The formula in {formula.get('r')} of {path} was saved with no value. "
                        "Open the workbook in a spreadsheet program, and save it again."
                    )
            element.clear()
    return ranges


def _fill_merged(rows: _Rows, merged: list[CellRange], across: bool) -> None:
    """Copy the value of each merged range down its first column, or `across` all its columns, in place."""
    for left, top, right, bottom in (cells.bounds for cells in merged):
        if top in rows and left <= len(rows[top]):
            value = rows[top][left - 1]
            last = min(right, len(rows[top])) if across else left
            for number in range(top, bottom + 1):
                if number in rows:
                    rows[number][left - 1 : last] = [value] * (last - left + 1)


def _as_column(cells: list[object], epoch: datetime) -> pa.ChunkedArray:
    """Among dates, a number is a date that has lost its format."""

    def is_date_serial(cell: object) -> bool:
        return isinstance(cell, int | float) and _DATE_SERIALS[0] < cell < _DATE_SERIALS[1]

    if any(isinstance(cell, datetime) for cell in cells):
        cells = [from_excel(cell, epoch) if is_date_serial(cell) else cell for cell in cells]
    return as_column(cells)
