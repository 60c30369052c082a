"""What a command prints, before a format is chosen."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

ABSENT = "-"

Cells = dict[str, str]
"""One line of a table: its text, by column."""


@dataclass(frozen=True)
class TextTable:
    """Text in named columns, for people.

    Attributes:
        lines: one mapping from column to text for each line. A column that no line fills is left out.
        keys: the columns that say what a line is about. They align left, and repeat in each panel of a wide table.
        prose: further columns that align left.
        breaks: the columns that start a new panel, if the table is too wide for one.
    """

    title: str
    lines: Sequence[Mapping[str, str]]
    keys: Sequence[str] = ()
    prose: Sequence[str] = ()
    notes: Sequence[str] = ()
    breaks: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        names = dict.fromkeys([*self.keys, *(name for line in self.lines for name in line)])
        return [name for name in names if any(line.get(name) for line in self.lines)]

    def is_text(self, column: str) -> bool:
        return column in self.keys or column in self.prose


@dataclass(frozen=True)
class Document:
    """The same result twice: rounded in `tables` for people, and whole in `data` for programs."""

    tables: Sequence[TextTable]
    data: Sequence[Mapping[str, Any]]


def significant(value: float | None) -> str:
    """A number to three significant digits, or to the unit if it is in the thousands or millions."""
    if value is None:
        return ABSENT
    three_digits = f"{value:#.3g}"
    if 1000 <= abs(float(three_digits)) < 1e9:
        return f"{value:,.0f}"
    return three_digits.removesuffix(".")


def score(value: float | None, sign: str = "") -> str:
    """A metric to four places, or to four digits if it is large. A `sign` of "+" marks positive values too."""
    if value is None:
        return ABSENT
    return f"{value:{sign}z.4f}" if abs(value) < 1000 else f"{value:{sign}.4g}"


def join_parts(parts: Iterable[str], separator: str = " ") -> str:
    """Join the parts that are not empty."""
    return separator.join(part for part in parts if part)


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
