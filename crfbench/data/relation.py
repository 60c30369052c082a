"""A file's rows and typed columns, before any is chosen as a target, and the ways in which a user names them."""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from scipy import sparse

from crfbench.errors import UserError, unknown
from crfbench.problem import Matrix, dense
from crfbench.support.limits import require_memory

ColumnKind = Literal["numeric", "nominal", "string", "date"]

MISSING = ("NA", "", "?", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null")
"""The words that stand for no value. In a column of codes such as `EU`, `NA` is a value instead."""

BOOLEAN_WORDS = (("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y"))
_BOOLEAN_VALUES = {word: float(value) for pair in BOOLEAN_WORDS for value, word in enumerate(pair)}
_FIRST_OR_LAST = re.compile(r"(?P<end>first|last):(?P<count>\d{1,9})")
_NAMES_SHOWN = 8


class Fault(NamedTuple):
    """The first cell that keeps a column from being read, and a clause that says why."""

    row: int
    reason: str


@dataclass(frozen=True)
class Column:
    """A column's name and type. `levels` lists the values of a nominal or string column."""

    name: str
    kind: ColumnKind = "numeric"
    levels: tuple[str, ...] = ()
    fault: Fault | None = None
    unit: str = ""


def row_number(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True, eq=False)
class Relation:
    """What every reader of tables returns.

    Attributes:
        source: the file, as messages name it.
        values: (rows, columns), float64. Each is a number, a position in its column's `levels`, or a date
            as seconds since 1970 in UTC. NaN is missing.
        title: the name that the file gives itself.
        index: the column that holds a saved row index.
        notes: what reading it skipped or assumed.
        locate: from a row's number to its place in the file, for a message.
        original_text: from a column's name to its text, where the reader can tell how it was spelled.
    """

    source: str
    columns: tuple[Column, ...]
    values: Matrix
    title: str = ""
    index: str | None = None
    notes: tuple[str, ...] = ()
    locate: Callable[[int], str] = row_number
    original_text: Callable[[str], np.ndarray] | None = None

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def names(self) -> list[str]:
        return list(self.positions)

    @cached_property
    def positions(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    @cached_property
    def by_column(self) -> np.ndarray | sparse.csc_array:
        """The values in a form that is quick to take columns from."""
        return self.values if isinstance(self.values, np.ndarray) else self.values.tocsc()

    @cached_property
    def empty_columns(self) -> set[str]:
        missing_in_first_row = np.flatnonzero(np.isnan(dense(self.values[:1])))
        candidates = (self.columns[position].name for position in missing_in_first_row)
        return {name for name in candidates if np.isnan(self.numbers(name)).all()}

    def column(self, name: str) -> Column:
        return self.columns[self.positions[name]]

    def find(self, name: str) -> str | None:
        """The column that a user means by `name`, if there is one."""
        return find_name(name, self.positions)

    def require(self, name: str) -> str:
        return require_name(name, self.positions, self.source)

    def select(self, patterns: Iterable[str]) -> list[str]:
        return select_names(patterns, self.names, self.source)

    def numbers(self, name: str) -> np.ndarray:
        """A column of `values`."""
        position = self.positions[name]
        return dense(self.by_column[:, position : position + 1])[:, 0]

    def text(self, name: str) -> np.ndarray:
        """A column as the user wrote it."""
        if self.original_text:
            return self.original_text(name)
        column = self.column(name)
        distinct, codes = np.unique(self.numbers(name), return_inverse=True)
        return np.array([_format_value(column, value) for value in distinct.tolist()], dtype=object)[codes]

    def categories(self, name: str) -> tuple[tuple[str, ...], np.ndarray]:
        """The distinct values of a column of any kind, in order, and each row's position among them or -1."""
        values = self.numbers(name)
        known = np.flatnonzero(~np.isnan(values))
        codes = np.full(len(self), -1)
        distinct, first, codes[known] = np.unique(values[known], return_index=True, return_inverse=True)
        if levels := self.column(name).levels:
            return tuple(levels[int(code)] for code in distinct), codes
        return tuple(word.removesuffix(".0") for word in self.text(name)[known[first]]), codes

    def with_nominal(self, names: Iterable[str]) -> Self:
        """The same relation with these columns as categories, whatever they hold."""
        columns = list(self.columns)
        values = dense(self.values).copy(order="F")
        for name in names:
            levels, codes = self.categories(name)
            columns[self.positions[name]] = Column(name, "nominal", levels)
            values[:, self.positions[name]] = np.where(codes < 0, np.nan, codes)
        return replace(self, columns=tuple(columns), values=values)

    def with_missing(self, missing: Sequence[str]) -> Self:
        """The same relation with NaN in place of these values."""
        if not missing:
            return self
        numbers = [number for number in map(parse_number, missing) if number is not None]

        def stored_values(column: Column) -> Sequence[float]:
            codes = [code for code, level in enumerate(column.levels) if level in missing]
            return codes if column.levels else numbers

        missing_by_column = [stored_values(column) for column in self.columns]
        values = self.by_column.copy()
        if sparse.issparse(values) and any(0 in stored for stored in missing_by_column):
            require_memory(16 * math.prod(values.shape), f"Making 0 missing in {self.source}")
            values = dense(values)
        views = values.T if isinstance(values, np.ndarray) else np.split(values.data, values.indptr[1:-1])
        for view, stored in zip(views, missing_by_column, strict=True):
            view[np.isin(view, stored)] = np.nan
        return replace(self, values=values if isinstance(values, np.ndarray) else values.tocsr())

    def cell_error(self, name: str, row: int | np.integer, why: str) -> UserError:
        """The error for one cell. `why` follows a comma."""
        value = self.text(name)[row][:60]
        return UserError(f"'{name}' is '{value}' in {self.locate(int(row))} of {self.source}, {why}")

    def require_readable(self, name: str, advice: str = "Mend it, or name it with --missing.") -> None:
        """Raise the column's fault, if it has one."""
        if fault := self.column(name).fault:
            raise self.cell_error(name, fault.row, f"{fault.reason}. {advice}")

    def require_rows(self) -> None:
        if not len(self):
            raise UserError(f"{self.source} has no rows.")

    def as_numbers(self, name: str, expected: str, words: Sequence[str] = ()) -> np.ndarray:
        """A column as the numbers that it spells. A level counts by its text, so `{1,0}` is not reversed.

        Args:
            expected: what a value should have been, for the message.
            words: a further spelling of 0 and 1.
        """
        self.require_readable(name)
        levels = self.column(name).levels
        if not levels:
            return self.numbers(name)
        numbers = [words.index(level) if level in words else numeric_value(level) for level in levels]
        is_invalid = [number is None and level != "NA" for number, level in zip(numbers, levels, strict=True)]
        codes = np.nan_to_num(self.numbers(name), nan=-1).astype(int)  # -1 takes the entry added last.
        invalid_rows = np.array([*is_invalid, False])[codes]
        if invalid_rows.any():
            raise self.cell_error(name, invalid_rows.argmax(), f"and must be {expected}")
        return np.array([*numbers, None], dtype=float)[codes]


def _format_value(column: Column, value: float) -> str:
    if math.isnan(value):
        return ""
    if column.levels:
        return column.levels[int(value)]
    if column.kind == "date":
        return datetime.fromtimestamp(value, UTC).replace(tzinfo=None).isoformat(" ")
    return repr(value).removesuffix(".0")


def normalize_text(text: str) -> str:
    """The text in Unicode's composed form and without outer spaces, so that texts which look equal are equal."""
    return unicodedata.normalize("NFC", text.strip())


def parse_number(text: str) -> float | None:
    """The number that `text` spells, if any. Python alone would read the code `1_0` as ten."""
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def numeric_value(text: str) -> float | None:
    """The finite number or the boolean that `text` spells, if any. True and yes are 1."""
    number = _BOOLEAN_VALUES.get(text.lower(), parse_number(text))
    return number if number is not None and math.isfinite(number) else None


def are_booleans(levels: Iterable[str]) -> bool:
    """Whether these are 0 and 1, true and false, or yes and no. `F`, `N` and `T` together are just codes."""
    words = {level.lower() for level in levels if parse_number(level) not in (0, 1)}
    return words <= {"false", "true", "f", "t"} or words <= {"no", "yes", "n", "y"}


def has_fractions(values: np.ndarray) -> bool:
    """Whether any value is not a whole number. NaN does not count."""
    return bool((np.floor(values) < values).any())


def find_name(name: str, names: Collection[str]) -> str | None:
    """This name if it is among `names`, or else the only one that differs from it just in letter case."""
    return name if name in names else find_names([name], names)[0]


def find_names(wanted: Iterable[str], names: Collection[str]) -> list[str | None]:
    """`find_name` for each name that is wanted, with one pass over `names`."""
    ignoring_case: dict[str, str | None] = {}
    for name in names:
        is_ambiguous = name.casefold() in ignoring_case
        ignoring_case[name.casefold()] = None if is_ambiguous else name
    return [name if name in names else ignoring_case.get(normalize_text(name).casefold()) for name in wanted]


def require_name(name: str, names: Collection[str], source: str) -> str:
    found = find_name(name, names)
    if found is None:
        raise _unknown_column(name, names, source)
    return found


def select_names(patterns: Iterable[str], names: Sequence[str], source: str) -> list[str]:
    """The columns that the patterns match, in the order asked for. A pattern that matches none is an error.

    A pattern may also be a list of patterns with commas between them.
    """
    chosen: list[str] = []
    known = dict.fromkeys(names)
    for pattern in patterns:
        first_or_last = _FIRST_OR_LAST.fullmatch(pattern)
        if first_or_last and not 0 < int(first_or_last["count"]) <= len(names):
            raise UserError(f"{source} has {len(names):,} columns, so '{pattern}' cannot be taken from it.")
        if found := matching_names(pattern, known):
            chosen += found
        elif "," in pattern.strip(", "):
            parts = [part.strip() for part in pattern.split(",") if part.strip()]
            chosen += select_names(parts, names, source)
        else:
            raise _unknown_column(pattern, names, source)
    return list(dict.fromkeys(chosen))


def matching_names(pattern: str, names: Collection[str]) -> list[str]:
    """The pattern is tried as a name, as `first:N` or `last:N`, as a glob, and as a range `a..b`."""
    exact = find_name(pattern, names)
    if exact is not None:
        return [exact]
    ordered = list(names)
    if first_or_last := _FIRST_OR_LAST.fullmatch(pattern):
        count = int(first_or_last["count"])
        return ordered[:count] if first_or_last["end"] == "first" else ordered[-count:]
    glob = normalize_text(pattern)
    found = [name for name in names if fnmatchcase(name, glob)]
    found = found or [name for name in names if fnmatchcase(name.casefold(), glob.casefold())]
    if found:
        return found
    start, _, stop = pattern.partition("..")
    first, last = find_names([start, stop], names)
    return ordered[ordered.index(first) : ordered.index(last) + 1] if first and last else []


def listing(names: Sequence[str]) -> str:
    """Names for a message: the first few, and a count of the rest."""
    shown = ", ".join(repr(name[:60]) for name in names[:_NAMES_SHOWN])
    hidden = len(names) - _NAMES_SHOWN
    return f"{shown} and {hidden:,} more" if hidden > 0 else shown


def _unknown_column(name: str, names: Collection[str], source: str) -> UserError:
    """The usual error for a mistyped name, but with only the first few columns as choices."""
    message, lists_choices, _ = str(unknown("column", name, names)).partition("Choose from")
    choices = f"The columns are {listing(list(names))}." if lists_choices else ""
    return UserError(f"{source}: {message}{choices}", about=name)
