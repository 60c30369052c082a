"""A file's rows and typed columns, before any column is chosen as a target."""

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
from crfbench.limits import require_memory
from crfbench.problem import Matrix, dense

Kind = Literal["numeric", "nominal", "string", "date"]

MISSING = ("NA", "", "?", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null")
"""The words that stand for no value. The first is a value in a column of codes like it."""

TRUTH_WORDS = (("false", "true"), ("no", "yes"), ("f", "t"), ("n", "y"))
_TRUTH = {word: float(truth) for pair in TRUTH_WORDS for truth, word in enumerate(pair)}

_END = re.compile(r"(first|last):(\d{1,9})")
_SHOWN = 8


class Fault(NamedTuple):
    """The first value that keeps a column from being read, and a clause that says why."""

    row: int
    reason: str


@dataclass(frozen=True)
class Column:
    """A column's name and type. `levels` lists the values of a nominal or string column."""

    name: str
    kind: Kind = "numeric"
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
        written: from a column's name to its text, where the reader can tell how it was spelled.
    """

    source: str
    columns: tuple[Column, ...]
    values: Matrix
    title: str = ""
    index: str | None = None
    notes: tuple[str, ...] = ()
    locate: Callable[[int], str] = row_number
    written: Callable[[str], np.ndarray] | None = None

    def __len__(self) -> int:
        return self.values.shape[0]

    @property
    def names(self) -> list[str]:
        return list(self.places)

    @cached_property
    def places(self) -> dict[str, int]:
        return {column.name: place for place, column in enumerate(self.columns)}

    @cached_property
    def by_column(self) -> np.ndarray | sparse.csc_array:
        """The values in a form that is quick to take columns from."""
        return self.values if isinstance(self.values, np.ndarray) else self.values.tocsc()

    @cached_property
    def empty(self) -> set[str]:
        """The columns that have no value at all."""
        suspects = (self.columns[place].name for place in np.flatnonzero(np.isnan(dense(self.values[:1]))))
        return {name for name in suspects if np.isnan(self.numbers(name)).all()}

    def column(self, name: str) -> Column:
        return self.columns[self.places[name]]

    def numbers(self, name: str) -> np.ndarray:
        place = self.places[name]
        return dense(self.by_column[:, place : place + 1])[:, 0]

    def text(self, name: str) -> np.ndarray:
        """A column as the user wrote it."""
        if self.written:
            return self.written(name)
        column, (distinct, codes) = self.column(name), np.unique(self.numbers(name), return_inverse=True)
        return np.array([_spelling(column, value) for value in distinct.tolist()], dtype=object)[codes]

    def categories(self, name: str) -> tuple[tuple[str, ...], np.ndarray]:
        """The values that any column holds, in order, and each row's position among them or -1."""
        levels, values = self.column(name).levels, self.numbers(name)
        known, codes = np.flatnonzero(~np.isnan(values)), np.full(len(self), -1)
        distinct, first, codes[known] = np.unique(values[known], return_index=True, return_inverse=True)
        if levels:
            return tuple(levels[int(code)] for code in distinct), codes
        return tuple(word.removesuffix(".0") for word in self.text(name)[known[first]]), codes

    def with_nominal(self, names: Iterable[str]) -> Self:
        """The same relation with these columns as categories, whatever they hold."""
        columns, values = list(self.columns), dense(self.values).copy(order="F")
        for name in names:
            levels, codes = self.categories(name)
            columns[self.places[name]] = Column(name, "nominal", levels)
            values[:, self.places[name]] = np.where(codes < 0, np.nan, codes)
        return replace(self, columns=tuple(columns), values=values)

    def refusal(self, name: str, row: int, why: str) -> UserError:
        """The error for one cell. `why` follows a comma."""
        return UserError(
            f"'{name}' is '{self.text(name)[row][:60]}' in {self.locate(row)} of {self.source}, {why}"
        )

    def without(self, missing: Sequence[str]) -> Self:
        """The same relation with these values missing."""
        if not missing:
            return self
        numbers = [number for number in map(as_number, missing) if number is not None]
        gaps = [
            [code for code, level in enumerate(column.levels) if level in missing]
            if column.levels
            else numbers
            for column in self.columns
        ]
        values = self.by_column.copy()
        if sparse.issparse(values) and any(0 in gap for gap in gaps):
            require_memory(16 * math.prod(values.shape), f"Making 0 missing in {self.source}")
            values = dense(values)
        parts = values.T if isinstance(values, np.ndarray) else np.split(values.data, values.indptr[1:-1])
        for part, gap in zip(parts, gaps, strict=True):
            part[np.isin(part, gap)] = np.nan
        return replace(self, values=values if isinstance(values, np.ndarray) else values.tocsr())


def tidy(text: str) -> str:
    """One spelling for texts that look the same."""
    return unicodedata.normalize("NFC", text.strip())


def as_number(text: str) -> float | None:
    """The number that `text` spells, if any. Python alone would read the code `1_0` as ten."""
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def meaning(text: str) -> float | None:
    """The finite number that `text` stands for, if any. True and yes are 1."""
    number = _TRUTH.get(text.lower(), as_number(text))
    return number if number is not None and math.isfinite(number) else None


def are_truths(levels: Iterable[str]) -> bool:
    """Whether these are 0 and 1, true and false, or yes and no. `F`, `N` and `T` together are just codes."""
    words = {level.lower() for level in levels if as_number(level) not in (0, 1)}
    return words <= {"false", "true", "f", "t"} or words <= {"no", "yes", "n", "y"}


def _spelling(column: Column, value: float) -> str:
    if math.isnan(value):
        return ""
    if column.levels:
        return column.levels[int(value)]
    if column.kind == "date":
        return datetime.fromtimestamp(value, UTC).replace(tzinfo=None).isoformat(" ")
    return repr(value).removesuffix(".0")


def find(name: str, names: Collection[str]) -> str | None:
    """The column of this name, or else the only one that differs from it just in letter case."""
    return name if name in names else find_all([name], names)[0]


def find_all(wanted: Iterable[str], names: Collection[str]) -> list[str | None]:
    """`find` for each name that is wanted, with one pass over the columns."""
    by_folded: dict[str, str | None] = {}
    for name in names:
        by_folded[name.casefold()] = None if name.casefold() in by_folded else name
    return [name if name in names else by_folded.get(tidy(name).casefold()) for name in wanted]


def require(name: str, names: Collection[str], source: str) -> str:
    if (found := find(name, names)) is None:
        raise _no_column(name, names, source)
    return found


def select(patterns: Iterable[str], names: Sequence[str], source: str) -> list[str]:
    """The columns that the patterns match, in the order asked for. A pattern that matches none is an error.

    A pattern is tried as a name, `first:N` or `last:N`, a glob, a range `a..b`, and a list with commas.
    """
    chosen: list[str] = []
    known = dict.fromkeys(names)
    for pattern in patterns:
        if (end := _END.fullmatch(pattern)) and not 0 < int(end[2]) <= len(names):
            raise UserError(f"{source} has {len(names):,} columns, so '{pattern}' cannot be taken from it.")
        if found := matches(pattern, known):
            chosen += found
        elif "," in pattern.strip(", "):
            chosen += select(filter(None, map(str.strip, pattern.split(","))), names, source)
        else:
            raise _no_column(pattern, names, source)
    return list(dict.fromkeys(chosen))


def listing(names: Sequence[str]) -> str:
    """Names for a message, the first few in full."""
    shown = ", ".join(repr(name[:60]) for name in names[:_SHOWN])
    return shown + (f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else "")


def matches(pattern: str, names: Collection[str]) -> list[str]:
    if (exact := find(pattern, names)) is not None:
        return [exact]
    ordered = list(names)
    if end := _END.fullmatch(pattern):
        count = int(end[2])
        return ordered[:count] if end[1] == "first" else ordered[-count:]
    for fold in (str, str.casefold):
        if found := [name for name in names if fnmatchcase(fold(name), fold(tidy(pattern)))]:
            return found
    first, last = find_all(pattern.partition("..")[::2], names)
    return ordered[ordered.index(first) : ordered.index(last) + 1] if first and last else []


def _no_column(name: str, names: Collection[str], source: str) -> UserError:
    message = str(unknown("column", name, names)).partition("Choose from")
    choices = f"The columns are {listing(list(names))}." if message[1] else ""
    return UserError(f"{source}: {message[0]}{choices}", about=name)
