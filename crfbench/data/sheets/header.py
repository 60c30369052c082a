"""Finding where a table starts, under whatever titles and remarks come before it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

from crfbench.data.relation import as_number
from crfbench.data.sheets.dates import looks_like_a_date
from crfbench.data.sheets.numbers import MISSING
from crfbench.data.sheets.sheet import column_names

SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Header:
    """`body` is the first row of data, among the rows that were looked at."""

    names: list[str]
    body: int
    present: bool
    notes: tuple[str, ...]


def find_header(rows: Sequence[Sequence[str]], width: int, source: str, raw: bool) -> Header:
    """`rows` are the first that are not empty. The table starts at the first that is as full as most."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = min(median_high(filled), width)
    start = next(
        place
        for place, row in enumerate(rows)
        if filled[place] + _lacks_a_corner(row, rows[place + 1 : place + 2], width) >= usual
    )
    # Above a header such rows are more titles. Above data they are the header, or data with an empty cell.
    while start and len(rows[start - 1]) == width < 2 * filled[start - 1] and _is_data(rows, start, width):
        start -= 1
    notes = [f"Skipped what stands above the table, from '{_opening(rows[0])}' on."] if start else []
    if raw or _is_data(rows, start, width):
        if not raw:
            notes.append(f"There is no header, so the columns are named column1 to column{width}.")
        names = column_names([f"column{place + 1}" for place in range(width)], source)
        return Header(names, start, False, tuple(notes))
    first, below = list(rows[start]), [row for row in rows[start + 1 :] if len(row) == width]
    if len(first) == width - 1:  # R leaves out the name of its index; others end each row with a separator
        first.insert(0 if any(row[-1].strip() for row in below) else width, "")
    while len(first) > width and not first[-1].strip():
        first.pop()
    return Header(column_names(first, source), start + 1, True, tuple(notes))


def _lacks_a_corner(row: Sequence[str], following: Sequence[Sequence[str]], width: int) -> bool:
    """Whether this may be a header that leaves a saved index without a name."""
    indexed = any(len(other) == width and other[0].strip() for other in following)
    return indexed and (len(row) == width - 1 > 1 or not row[0].strip())


def _is_data(rows: Sequence[Sequence[str]], start: int, width: int) -> bool:
    """Each cell is a number, is missing or is like another in its column, and they do not just number the columns.

    Beside other words, numbers must also show that they are not names.
    """
    first, below = rows[start], [row for row in rows[start + 1 :] if len(row) == width]
    numbering = [cell.strip() for cell in first if cell.strip()]
    if (below and len(first) != width) or numbering == [str(place) for place in range(len(numbering))]:
        return False
    has_words = False
    for place, cell in enumerate(first):
        is_gap = place > 0 and cell.strip() in MISSING
        if is_gap or _number(cell) is not None or _form(cell) in (_form(row[place]) for row in below):
            continue
        if not cell.strip() or _numbers(below, place):  # an empty corner, or a word above numbers
            return False
        has_words = True
    return not has_words or _are_values(first, below)


def _are_values(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Numbers that name columns rise from left to right, or are far from their columns, as years or ids are."""
    numbers = {place: number for place, cell in enumerate(first) if (number := _number(cell)) is not None}
    if all(left < right for left, right in pairwise(numbers.values())):
        return False
    near = [_is_near(number, _numbers(below, place)) for place, number in numbers.items()]
    return 2 * sum(near) > len(near)


def _is_near(number: float, column: list[float]) -> bool:
    low, high = min(column, default=math.inf), max(column, default=-math.inf)
    return low - (high - low) <= number <= high + (high - low)


def _number(cell: str) -> float | None:
    return as_number(cell.replace(",", "."))


def _numbers(rows: Sequence[Sequence[str]], place: int) -> list[float]:
    return [number for row in rows if (number := _number(row[place])) is not None]


def _form(cell: str) -> str:
    """What all dates have in common, or all of `s1`, `s2` and `s10`."""
    return "0-0-0" if looks_like_a_date(cell.strip()) else re.sub(r"\d+", "0", cell)


def _opening(row: Sequence[str]) -> str:
    return next(cell.strip() for cell in row if cell.strip())[:40]
