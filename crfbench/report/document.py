"""What a command prints, before a format is chosen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

ABSENT = "-"


@dataclass(frozen=True)
class TextTable:
    """Text in named columns, for people.

    Attributes:
        lines: one mapping from column to text for each line. A column that no line fills is left out.
        keys: the columns that say what a line is about. They align left, and repeat when a table is folded.
        prose: further columns that align left.
        folds: the columns that start a new panel, if the table is too wide for one.
    """

    title: str
    lines: Sequence[Mapping[str, str]]
    keys: Sequence[str] = ()
    prose: Sequence[str] = ()
    notes: Sequence[str] = ()
    folds: Sequence[str] = ()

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
    """To three digits, or whole if it has more."""
    if value is None:
        return ABSENT
    text = f"{value:#.3g}"
    return f"{value:,.0f}" if 1000 <= abs(float(text)) < 1e9 else text.removesuffix(".")


def score(value: float | None, sign: str = "") -> str:
    """A metric, to four places unless it is far from 1 in size."""
    if value is None:
        return ABSENT
    return f"{value:{sign}z.4f}" if abs(value) < 1000 else f"{value:{sign}.4g}"


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
