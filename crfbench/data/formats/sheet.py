"""Named columns of cells, as the readers of text, workbooks and DataFrames return them."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.relation import normalize_text, row_number
from crfbench.errors import UserError
from crfbench.support.limits import MAX_COLUMNS, require_within

_UNNAMED = "Unnamed: "
"""With its position, the name of a column that has none. It is the one that pandas gives."""

_FEW_WORDS = 100


@dataclass(frozen=True)
class ReadOptions:
    """What is known of a file before it is read. The first three are the options of those names.

    Attributes:
        expected_columns: patterns for columns that it should hold.
        is_edge_list: if so every cell stays text, and a header stays among the rows.
    """

    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    expected_columns: Sequence[str] = ()
    is_edge_list: bool = False

    @property
    def expected_patterns(self) -> set[str]:
        return {part.strip() for pattern in self.expected_columns for part in pattern.split(",")}


@dataclass(frozen=True, eq=False)
class Sheet:
    """A grid of cells whose types have yet to be inferred.

    Attributes:
        source: the file, as messages name it.
        cells: each column is text, or has a type that the file itself settles.
        index: the column that holds a saved row index.
        has_header: whether the names of the columns are the user's.
        decimal: the decimal mark, where the file shows which it uses.
        has_semicolons: whether semicolons separate the cells. Then `1.234` may well be a whole number.
        locate: from a row's number to its place in the file, for a message.
        read_as_text: from a column's name to its text, where reading it as numbers lost the spelling.
    """

    source: str
    cells: pa.Table
    index: str | None = None
    has_header: bool = True
    decimal: str | None = None
    has_semicolons: bool = False
    notes: tuple[str, ...] = ()
    locate: Callable[[int], str] = row_number
    read_as_text: Callable[[str], pa.ChunkedArray] | None = None

    def take(self, rows: np.ndarray) -> "Sheet":
        """These rows of a sheet of text."""
        cells = self.cells.take(rows)
        return replace(self, cells=cells, read_as_text=None, locate=lambda row: self.locate(rows[row]))

    def text(self, name: str) -> pa.ChunkedArray:
        """A column as it was written, without the spaces around each cell."""
        column = self.cells[name]
        return as_text(self.read_as_text(name) if self.read_as_text and not is_text(column) else column)


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def is_ascii(words: pa.Array) -> bool:
    return pc.all(pc.string_is_ascii(words)).as_py()


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowException:  # lists, records and raw bytes
        text = _as_strings(column.to_pylist())
    return pc.utf8_trim_whitespace(text).fill_null("")


def as_column(cells: Collection[object]) -> pa.ChunkedArray:
    """Python's or pandas's values under one type. Values of several types become text."""
    try:
        column = pa.chunked_array(pa.array(cells, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):
        return _as_strings(cells)
    holds_objects = getattr(cells, "dtype", "O") == "O"
    if pa.types.is_temporal(column.type) and holds_objects and {int, float} & set(map(type, cells)):
        return _as_strings(cells)  # Arrow has taken a number among dates for a moment in 1970.
    return column


def _as_strings(cells: Collection[object]) -> pa.ChunkedArray:
    return pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.large_string())


def regex_matches(words: pa.Array, pattern: str) -> np.ndarray:
    """Which words match. Python does a few, since Arrow compiles the pattern anew for each column of a wide table."""
    if len(words) > _FEW_WORDS:
        return np.asarray(pc.match_substring_regex(words, pattern))
    return np.array([bool(re.search(pattern, word, re.ASCII)) for word in words.to_pylist()], dtype=bool)


def regex_groups(words: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """What each named group finds in each word, or null where the word does not match."""
    found = pc.extract_regex(words, pattern)
    return dict(zip((field.name for field in found.type), found.flatten(), strict=True))


def column_names(header: Sequence[str], source: str) -> list[str]:
    require_within(MAX_COLUMNS, len(header), "columns", source, "Keep fewer, or swap its rows and columns.")
    names = [normalize_text(cell) or f"{_UNNAMED}{position}" for position, cell in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{source} has several columns named '{repeated[0]}'. Give each its own name.")
    return names


def saved_index(cells: pa.Table) -> str | None:
    """A first column with no name, which is how pandas and R save the names of rows."""
    return next((name for name in cells.column_names[:1] if name.startswith(_UNNAMED)), None)


def drop_blanks(cells: pa.Table, has_header: bool) -> tuple[pa.Table, np.ndarray]:
    """Drop blank rows, and blank columns that have no name. Also gives the rows that are kept."""
    is_blank_row = np.ones(len(cells), dtype=bool)
    for column in cells.columns:
        is_blank_row &= _is_blank(column)
        if not is_blank_row.any():
            break
    nameless = [name for name in cells.column_names if name.startswith(_UNNAMED) or not has_header]
    cells = cells.drop_columns([name for name in nameless if _is_blank(cells[name]).all()])
    kept = np.flatnonzero(~is_blank_row)
    return (cells.take(kept) if is_blank_row.any() else cells), kept


def _is_blank(column: pa.ChunkedArray) -> np.ndarray:
    if not is_text(column):
        return np.asarray(column.is_null(), dtype=bool)
    return np.asarray(pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)).fill_null(True), dtype=bool)
