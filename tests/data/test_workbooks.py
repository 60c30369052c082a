import io
import re
import zipfile
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pytest

from crfbench.errors import UserError

ROWS = [("x", "y"), (1.5, 0), (2.5, 1)]


def workbook(merged=(), **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    book.save(content := io.BytesIO())
    return content.getvalue()


@pytest.fixture
def read_book(read):
    return lambda content, schema=None, **options: read(content, schema, file="book.xlsx", **options)


def test_a_merged_cell_gives_its_value_to_all_that_it_covers(read_book):
    rows = [("Trial",), ("a", "b", "y"), (5.5, 1.5, 0), (None, 2.5, 1), (7.5, None, 1), (None, 3.5, 0)]
    table = read_book(workbook(["A1:C1", "A3:A4", "A5:B5"], data=rows), target="y")
    np.testing.assert_array_equal(table.features, [[5.5, 1.5], [5.5, 2.5], [7.5, 7.5], [np.nan, 3.5]])


def test_a_serial_among_dates_is_a_date(read_book):
    rows = [("day", "x", "y"), (datetime(2024, 1, 18), 0.5, 0), (45310, 1.5, 1), (45310.5, 0.5, 1)]
    moments = [datetime(2024, 1, day, hour, tzinfo=UTC) for day, hour in [(18, 0), (19, 0), (19, 12)]]
    table = read_book(workbook(data=rows), target="y", time="day")
    assert table.times.tolist() == [moment.timestamp() for moment in moments]


def test_a_formula_gives_its_saved_value_or_is_refused(read_book):
    content = workbook(data=[*ROWS, ("=A3*2", 1)])
    with pytest.raises(UserError, match=r"formula in A4 .* no value"):
        read_book(content, target="y")
    with (
        zipfile.ZipFile(io.BytesIO(content)) as bare,
        zipfile.ZipFile(saved := io.BytesIO(), "w") as computed,
    ):
        for name in bare.namelist():
            computed.writestr(name, re.sub(rb"<v ?/>|<v></v>", b"<v>5</v>", bare.read(name)))
    assert read_book(saved.getvalue(), target="y").features[:, 0].tolist() == [1.5, 2.5, 5]


def test_the_sheet_is_the_one_that_holds_the_target_however_small(read_book):
    content = workbook(log=[("a", "b"), *[(1, 2)] * 20], data=ROWS)
    table = read_book(content, target="y")
    assert table.features.tolist() == read_book(content, table.schema).features.tolist() == [[1.5], [2.5]]


def test_several_sheets_that_hold_the_target_need_the_option(read_book):
    content = workbook(clean=ROWS, raw=[*ROWS, (3.5, 1)])
    with pytest.raises(UserError, match=r"'clean', 'raw'. Choose one with --sheet"):
        read_book(content, target="y")
    assert len(read_book(content, target="y", sheet="clean").targets) == 2
    with pytest.raises(UserError, match="Did you mean 'clean'"):
        read_book(content, target="y", sheet="claen")


def test_one_workbook_may_hold_both_nodes_and_edges(read_book):
    content = workbook(edges=[("source", "target"), ("a", "b")], nodes=[("id", "y"), ("a", 0), ("b", 1)])
    assert read_book(content, target="y", edges="book.xlsx").adjacency.nnz == 2
