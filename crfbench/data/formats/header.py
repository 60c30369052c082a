"""Finding where a table starts, under any titles and remarks, and whether its first row names the columns."""

import re
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from crfbench.data.formats.dates import looks_like_a_date
from crfbench.data.formats.sheet import ReadOptions, column_names
from crfbench.data.relation import MISSING, listing, parse_number
from crfbench.errors import UserError

SAMPLE_ROWS = 200

_Rows = Sequence[Sequence[str]]
"""The first rows of a file that are not empty."""


class Header(NamedTuple):
    """The names of the columns, whether they come from the file, and the first row of data among the sample."""

    names: list[str]
    is_in_file: bool
    first_data_row: int
    notes: tuple[str, ...] = ()


def find_header(rows: _Rows, width: int, source: str, options: ReadOptions) -> Header:
    start = table_start(rows, width)
    notes = []
    if start:
        first_words = next(cell.strip() for cell in rows[0] if cell.strip())[:40]
        notes.append(f"Skipped what stands above the table, from '{first_words}' on.")
    first = list(rows[start])
    numbered = [f"column{position + 1}" for position in range(width)]
    has_header = is_header(rows, start, width) if options.header is None else options.header
    if has_header is None:  # The names that the user asked for may settle it.
        if options.expected_patterns.isdisjoint([*first, *numbered]):
            raise UserError(
                f"The first row of {source} may name the columns or hold values: {listing(first)}. "
                "Give --header or --no-header."
            )
        has_header = options.expected_patterns.isdisjoint(numbered)
    if not has_header:
        if options.header is None:
            notes.append(f"There is no header, so the columns are named column1 to column{width}.")
        return Header(column_names(numbered, source), False, start, tuple(notes))
    if len(first) == width - 1:  # R leaves out the name of its index. Others end each row with a separator.
        last_column_has_values = any(row[-1].strip() for row in rows[start + 1 :] if len(row) == width)
        first.insert(0 if last_column_has_values else width, "")
    while len(first) > width and not first[-1].strip():
        first.pop()
    return Header(column_names(first, source), True, start + 1, tuple(notes))


def table_start(rows: _Rows, width: int) -> int:
    """The first row that has as many values as most rows have."""
    counts = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = min(median_high(counts), width)
    start = next(
        row for row, count in enumerate(counts) if count + _omits_index_name(rows, row, width) >= usual
    )
    # A row that is over half full is one more title if it is above a header, and else belongs to the table.
    is_half_full = [len(row) == width and count > width / 2 for row, count in zip(rows, counts, strict=True)]
    while start and is_half_full[start - 1] and not is_header(rows, start, width):
        start -= 1
    return start


def _omits_index_name(rows: _Rows, position: int, width: int) -> bool:
    """Whether a row may be a header that leaves a saved index without a name."""
    row = rows[position]
    index_follows = any(
        len(below) == width and below[0].strip() for below in rows[position + 1 : position + 2]
    )
    is_one_short = width > 2 and len(row) == width - 1
    return index_follows and (is_one_short or not row[0].strip())


def is_header(rows: _Rows, start: int, width: int) -> bool | None:
    """Whether the row at `start` names the columns. None where it could be either. docs/your-data.md has the rules."""
    first = [cell.strip() for cell in rows[start]]
    below = [row for row in rows[start + 1 :] if len(row) == width]
    if not first[0] or (below and len(first) != width):
        return True
    numbers = []
    outliers = 0
    has_new_word = has_recurring_word = False
    for position, cell in enumerate(first):
        if cell in MISSING:
            continue
        column = [row[position].strip() for row in below]
        number = _number(cell)
        if number is not None:
            numbers.append(number)
            outliers += _is_outlier(number, _numbers(column))
        elif _shape(cell) in map(_shape, column):
            has_recurring_word = True
        elif _numbers(column) or any(map(looks_like_a_date, column)):
            return True
        else:
            has_new_word = True
    if not numbers:
        return has_new_word

    are_whole = all(number.is_integer() for number in numbers)
    are_outliers = outliers > len(numbers) / 2
    may_be_names = not has_recurring_word and len(set(numbers)) == len(numbers)
    if not may_be_names:
        return None if are_whole and are_outliers else False
    count_from_zero = len(numbers) > 2 and numbers == list(range(len(numbers)))  # as pandas names columns
    are_years_or_ids = are_whole and are_outliers and len(below) > 1
    if count_from_zero or are_years_or_ids:
        return True
    return None if are_whole or are_outliers else False


def _is_outlier(number: float, column: list[float]) -> bool:
    """Whether it lies further outside the column's range than that range is long."""
    low, high = min(column, default=number), max(column, default=number)
    return not low - (high - low) <= number <= high + (high - low)


def _number(cell: str) -> float | None:
    return None if cell in MISSING else parse_number(cell.replace(",", "."))


def _numbers(cells: Sequence[str]) -> list[float]:
    return [number for number in map(_number, cells) if number is not None]


def _shape(cell: str) -> str:
    """A text without its particular digits. All dates have one shape, and so do `s1`, `s2` and `s10`."""
    return "0-0-0" if looks_like_a_date(cell) else re.sub(r"\d+", "0", cell)
