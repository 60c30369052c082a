"""Finding where a table starts, under whatever titles and remarks come before it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from crfbench.data.formats.dates import looks_like_a_date
from crfbench.data.formats.sheet import Hints, column_names
from crfbench.data.relation import MISSING, as_number, listing
from crfbench.errors import UserError

SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Header:
    """`body` is the first row of data, among the rows that were looked at."""

    names: list[str]
    body: int
    present: bool
    notes: tuple[str, ...]


def find_header(rows: Sequence[Sequence[str]], width: int, source: str, hints: Hints) -> Header:
    """`rows` are the first that are not empty."""
    start = table_start(rows, width)
    first, below = list(rows[start]), [row for row in rows[start + 1 :] if len(row) == width]
    notes = [f"Skipped what stands above the table, from '{_opening(rows[0])}' on."] if start else []
    numbered = [f"column{place + 1}" for place in range(width)]
    present = is_header(rows, start, width) if hints.header is None else hints.header
    if present is None:  # The columns that are asked for may be named in one of the two ways.
        asked = {name.strip() for pattern in hints.columns for name in pattern.split(",")}
        if asked.isdisjoint([*first, *numbered]):
            raise UserError(
                f"The first row of {source} may name the columns or hold values: {listing(first)}. "
                "Give --header or --no-header."
            )
        present = asked.isdisjoint(numbered)
    if not present:
        if hints.header is None:
            notes.append(f"There is no header, so the columns are named column1 to column{width}.")
        return Header(column_names(numbered, source), start, False, tuple(notes))
    if len(first) == width - 1:  # R leaves out the name of its index; others end each row with a separator
        first.insert(0 if any(row[-1].strip() for row in below) else width, "")
    while len(first) > width and not first[-1].strip():
        first.pop()
    return Header(column_names(first, source), start + 1, True, tuple(notes))


def table_start(rows: Sequence[Sequence[str]], width: int) -> int:
    """The first row that is as full as most."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = min(median_high(filled), width)
    start = next(
        place
        for place, row in enumerate(rows)
        if filled[place] + _lacks_a_corner(row, rows[place + 1 : place + 2], width) >= usual
    )
    # A row that is over half full is one more title if it is above a header, and else belongs to the table.
    is_half_full = [len(row) == width < 2 * count for row, count in zip(rows, filled, strict=True)]
    while start and is_half_full[start - 1] and not is_header(rows, start, width):
        start -= 1
    return start


def _lacks_a_corner(row: Sequence[str], following: Sequence[Sequence[str]], width: int) -> bool:
    """Whether this may be a header that leaves a saved index without a name."""
    indexed = any(len(other) == width and other[0].strip() for other in following)
    return indexed and (len(row) == width - 1 > 1 or not row[0].strip())


def is_header(rows: Sequence[Sequence[str]], start: int, width: int) -> bool | None:
    """None where the row could be either, as whole numbers among their like can."""
    first = [cell.strip() for cell in rows[start]]
    below = [row for row in rows[start + 1 :] if len(row) == width]
    if not first[0] or (below and len(first) != width):
        return True
    numbers, far, has_new_word, has_known_word = [], 0, False, False
    for place, cell in enumerate(first):
        column = [row[place].strip() for row in below]
        if cell in MISSING:
            continue
        if (number := _number(cell)) is not None:
            numbers.append(number)
            far += _is_far(number, _numbers(column))
        elif _form(cell) in map(_form, column):
            has_known_word = True
        elif _numbers(column) or any(map(looks_like_a_date, column)):
            return True
        else:
            has_new_word = True
    if not numbers:
        return has_new_word
    may_be_names = not has_known_word and len(set(numbers)) == len(numbers)
    are_whole, are_far = all(number.is_integer() for number in numbers), 2 * far > len(numbers)
    are_counting = len(numbers) > 2 and numbers == list(range(len(numbers)))  # as pandas names columns
    if may_be_names and (are_counting or (are_whole and are_far and len(below) > 1)):  # such as years or ids
        return True
    is_in_doubt = (are_whole or are_far) if may_be_names else (are_whole and are_far)
    return None if is_in_doubt else False


def _is_far(number: float, column: list[float]) -> bool:
    low, high = min(column, default=number), max(column, default=number)
    return not low - (high - low) <= number <= high + (high - low)


def _number(cell: str) -> float | None:
    return None if cell in MISSING else as_number(cell.replace(",", "."))


def _numbers(cells: Sequence[str]) -> list[float]:
    return [number for number in map(_number, cells) if number is not None]


def _form(cell: str) -> str:
    """What all dates have in common, or all of `s1`, `s2` and `s10`."""
    return "0-0-0" if looks_like_a_date(cell) else re.sub(r"\d+", "0", cell)


def _opening(row: Sequence[str]) -> str:
    return next(cell.strip() for cell in row if cell.strip())[:40]
