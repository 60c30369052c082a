"""Named columns of cells, as every reader of a grid returns them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.relation import row_number, tidy
from crfbench.errors import UserError
from crfbench.limits import MAX_COLUMNS, require_within

UNNAMED = "Unnamed: "
"""With its position, the name of a column that has none. It is the one that pandas gives."""

_FEW_WORDS = 100


@dataclass(frozen=True)
class Hints:
    """What is known of a file before it is read. The first three are the options of those names.

    Attributes:
        columns: patterns for columns that it should hold.
        pairs: whether it lists pairs. Then every cell stays text, and a header stays among the rows.
    """

    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    columns: Sequence[str] = ()
    pairs: bool = False


@dataclass(frozen=True, eq=False)
class Sheet:
    """
    Attributes:
        source: the file, as messages name it.
        cells: each column is text, or has a type that the file itself settles.
        index: the column that holds a saved row index.
        headed: whether the names of the columns are the user's.
        decimal: the decimal mark, where the file shows which it uses.
        regional: whether `1.234` may well be a whole number, as in a file with semicolons.
        distances: whether pairs may take their weights from a column of distances.
        locate: from a row's number to its place, for a message.
        reread: from a column's name to its text, where reading it as numbers lost the spelling.
    """

    source: str
    cells: pa.Table
    index: str | None = None
    headed: bool = True
    decimal: str | None = None
    regional: bool = False
    distances: bool = True
    notes: tuple[str, ...] = ()
    locate: Callable[[int], str] = row_number
    reread: Callable[[str], pa.ChunkedArray] | None = None

    def taking(self, rows: np.ndarray) -> "Sheet":
        """These rows of a sheet of text."""
        return replace(
            self, cells=self.cells.take(rows), reread=None, locate=lambda row: self.locate(rows[row])
        )

    def text(self, name: str) -> pa.ChunkedArray:
        """A column as it was written, without the spaces around each cell."""
        column = self.cells[name]
        return as_text(self.reread(name) if self.reread and not is_text(column) else column)


def is_text(column: pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type) or pa.types.is_large_string(column.type)


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowException:  # lists, records and raw bytes
        text = _spelled(column.to_pylist())
    return pc.utf8_trim_whitespace(text).fill_null("")


def matching(words: pa.Array, pattern: str) -> np.ndarray:
    """Which words fit a regular expression. Arrow compiles it anew each time, which a wide table would feel."""
    if len(words) > _FEW_WORDS:
        return np.asarray(pc.match_substring_regex(words, pattern))
    return np.array([bool(re.search(pattern, word, re.ASCII)) for word in words.to_pylist()], dtype=bool)


def captured(words: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """What each named group of a regular expression finds in each word, or null where the word does not fit."""
    found = pc.extract_regex(words, pattern)
    return dict(zip((field.name for field in found.type), found.flatten(), strict=True))


def is_ascii(words: pa.Array) -> bool:
    return pc.all(pc.string_is_ascii(words)).as_py()


def as_column(cells: Any) -> pa.ChunkedArray:
    """Python's or pandas's values under one type. Values of several types become text."""
    try:
        column = pa.chunked_array(pa.array(cells, from_pandas=True))
    except (pa.ArrowException, OverflowError, TypeError):
        return _spelled(cells)
    # Arrow takes a number among dates for a moment in 1970.
    is_mixed = (
        pa.types.is_temporal(column.type)
        and getattr(cells, "dtype", "O") == "O"
        and {int, float} & {*map(type, cells)}
    )
    return _spelled(cells) if is_mixed else column


def _spelled(cells: Any) -> pa.ChunkedArray:
    return pa.chunked_array([[None if cell is None else str(cell) for cell in cells]], pa.large_string())


def column_names(header: Sequence[str], source: str) -> list[str]:
    require_within(MAX_COLUMNS, len(header), "columns", source, "Keep fewer, or swap its rows and columns.")
    names = [tidy(cell) or f"{UNNAMED}{place}" for place, cell in enumerate(header)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UserError(f"{source} has several columns named '{repeated[0]}'. Give each its own name.")
    return names


def without_padding(cells: pa.Table, headed: bool) -> tuple[pa.Table, np.ndarray]:
    """Drop empty rows, and columns with neither a name nor a value. Also gives the rows that are kept."""
    nameless = (name for name in cells.column_names if name.startswith(UNNAMED) or not headed)
    padding = [name for name in nameless if _blank(cells[name]).all()]
    empty = np.ones(len(cells), dtype=bool)
    for column in cells.columns:
        empty &= _blank(column)
        if not empty.any():
            break
    kept, cells = np.flatnonzero(~empty), cells.drop_columns(padding)
    return (cells.take(kept) if empty.any() else cells), kept


def saved_index(cells: pa.Table) -> str | None:
    """A first column with no name, which is how pandas and R save the names of rows."""
    return next((name for name in cells.column_names[:1] if name.startswith(UNNAMED)), None)


def _blank(column: pa.ChunkedArray) -> np.ndarray:
    if not is_text(column):
        return np.asarray(column.is_null(), dtype=bool)
    return np.asarray(pc.or_(pc.equal(column, ""), pc.utf8_is_space(column)).fill_null(True), dtype=bool)
