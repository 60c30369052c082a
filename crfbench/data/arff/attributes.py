"""ARFF's attribute types: how each is declared, and how its values become numbers."""

import math
import re
from collections import Counter
from datetime import UTC, datetime

from crfbench.data.arff.tokens import Malformed, excerpt, unquoted
from crfbench.data.relation import Column, as_number

_JAVA_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*")
_STRPTIME = {
    **{"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"},
    **{"EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "SSS": "%f"},
    **{"Z": "%z", "X": "%z", "z": "%Z"},
}


class Attribute:
    """A numeric attribute, and the base of the other types."""

    def __init__(self, name: str) -> None:
        self.name = name

    def column(self) -> Column:
        return Column(self.name)

    def read(self, token: str) -> float:
        return math.nan if token == "?" else self._convert(unquoted(token))

    def _convert(self, text: str) -> float:
        if (number := as_number(text)) is None or math.isinf(number):
            raise self._refusal(text, "a finite number")
        return number

    def _refusal(self, text: str, expected: str) -> Malformed:
        return Malformed(
            f"{excerpt(self.name)} must be {expected}, or ? where it is missing, not {excerpt(text)}."
        )


class Nominal(Attribute):
    def __init__(self, name: str, levels: list[str]) -> None:
        super().__init__(name)
        self.codes = {level: code for code, level in enumerate(levels)}
        if len(self.codes) < len(levels):
            repeated = Counter(levels).most_common(1)[0][0]
            raise Malformed(f"{excerpt(name)} lists the value {excerpt(repeated)} twice.")
        # 1.0 may stand for the level 1, unless two levels are spellings of one number.
        numbers = {as_number(level): code for level, code in self.codes.items()}
        self.by_number = numbers if len(numbers) == len(levels) and None not in numbers else {}

    def column(self) -> Column:
        return Column(self.name, "nominal", tuple(self.codes))

    def _convert(self, text: str) -> float:
        code = self.codes[text] if text in self.codes else self.by_number.get(as_number(text))
        if code is None:
            raise self._refusal(text, f"one of {excerpt(', '.join(self.codes))}")
        return code


class String(Attribute):
    """Its first level is the empty text, which is what a sparse row means by leaving it out."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.codes = {"": 0}

    def column(self) -> Column:
        return Column(self.name, "string", tuple(self.codes))

    def _convert(self, text: str) -> float:
        return self.codes.setdefault(text, len(self.codes))


class Date(Attribute):
    """`pattern` is in the notation of Java's SimpleDateFormat. Without one, dates are ISO 8601."""

    def __init__(self, name: str, pattern: str) -> None:
        super().__init__(name)
        self.pattern = pattern
        self.format = _JAVA_FIELD.sub(_directive, pattern.replace("%", "%%"))

    def column(self) -> Column:
        return Column(self.name, "date")

    def _convert(self, text: str) -> float:
        try:
            moment = datetime.strptime(text, self.format) if self.format else datetime.fromisoformat(text)
        except (ValueError, re.error):  # the second is strptime's answer to a field named twice
            raise self._refusal(text, f"a date like {self.pattern or '2001-04-03T12:00:00'}") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def declare(words: list[str]) -> Attribute:
    """The attribute that the words after `@attribute` describe."""
    if len(words) < 2:
        raise Malformed("An @attribute needs a name and a type.")
    name, kind, rest = unquoted(words[0]), words[1].lower(), words[2:]
    if kind == "{":
        if rest[-1:] != ["}"] or len(rest) == 1 or {"{", "}"} & set(rest[:-1]):
            raise Malformed(f"The values of {excerpt(name)} must be listed in one pair of braces.")
        return Nominal(name, [unquoted(word) for word in rest[:-1]])
    if kind == "date":
        return Date(name, " ".join(map(unquoted, rest)))
    if kind == "relational":
        raise Malformed(
            f"{excerpt(name)} is relational: it holds several rows in each cell. Flatten it first."
        )
    if kind == "string" and not rest:
        return String(name)
    if kind in ("numeric", "real", "integer") and (not rest or rest[0][0] in "[("):  # a range may follow
        return Attribute(name)
    raise Malformed(
        f"The type of {excerpt(name)} must be numeric, string, date or {{a, list}}, "
        f"not {excerpt(' '.join(words[1:]))}. A name with spaces needs quotes."
    )


def _directive(field: re.Match[str]) -> str:
    if field[2] is None:
        return field[1] or "'"
    if directive := _STRPTIME.get(field[0], _STRPTIME.get(field[2])):
        return directive
    raise Malformed(f"The date field {excerpt(field[0])} is not supported.")
