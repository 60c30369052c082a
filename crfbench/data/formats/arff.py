"""From the text of an ARFF file to a relation, in one pass."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy import sparse

from crfbench.data.formats.opening import read_utf8
from crfbench.data.relation import Column, Relation, as_number
from crfbench.errors import UserError
from crfbench.problem import Matrix

_QUOTED = re.compile(r"""'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*["]""")
_TOKEN = re.compile(
    rf"""
      {_QUOTED.pattern}
    | [^\s,{{}}%'"][^\s,{{}}%]*   # a bare word
    | [{{}}]
    | [%'"].*                     # a comment, or a quote that never closes
    """,
    re.VERBOSE,
)
_SPECIAL = re.compile(r"""[%'"]""")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}

_JAVA_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*")
_STRPTIME = {
    **{"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"},
    **{"EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "SSS": "%f"},
    **{"Z": "%z", "X": "%z", "z": "%Z"},
}

_MISSING = re.compile(r"\?(?<![^,\s]\?)(?=\s*(?:,|$))")
_NAN = "+nAn"  # NumPy reads this as a number, and no file spells a level so.

_MEKA_COUNT = re.compile(r"(?:^|[\s:])-[Cc]\s+(-?\d{1,9})(?![\d.])")


class Malformed(Exception):
    """What is wrong with one line. The reader adds the file and the line number."""


def tokens(line: str) -> list[str]:
    """The words and braces before any comment. Quotes stay on, so that `'?'` differs from `?`."""
    if not _SPECIAL.search(line):
        return line.replace(",", " ").replace("{", " { ").replace("}", " } ").split()
    found = _TOKEN.findall(line)
    if found[-1].startswith("%"):
        return found[:-1]
    if found[-1][0] in "'\"" and not _QUOTED.fullmatch(found[-1]):
        raise Malformed(f"The quote that opens {excerpt(found[-1])} is never closed.")
    return found


def unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), token[1:-1])


def excerpt(text: str) -> str:
    """The start of a user's text, quoted for a message."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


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


def read_arff(path: Path, encoding: str | None = None) -> Relation:
    return parse_arff(read_utf8(path, encoding).decode(), str(path))


def parse_arff(text: str, source: str) -> Relation:
    """The values are sparse if any row is. `source` names the text in messages."""
    lines = _Lines(text)
    try:
        title, attributes = _header(lines)
        values = _plain_rows(lines.remaining(), attributes)
        if values is None:
            values = _rows(lines, attributes)
    except Malformed as error:
        raise UserError(f"{source}, line {lines.number}: {error}") from None
    return Relation(source, tuple(attribute.column() for attribute in attributes), values, title)


class _Lines:
    """Yields the tokens of each line that has any, and knows the number of the last line read."""

    def __init__(self, text: str) -> None:
        self.lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self.number = 0

    def __iter__(self) -> Iterator[list[str]]:
        while self.number < len(self.lines):
            self.number += 1
            if words := tokens(self.lines[self.number - 1]):
                yield words

    def remaining(self) -> list[str]:
        return self.lines[self.number :]


def _header(lines: _Lines) -> tuple[str, list[Attribute]]:
    title = ""
    attributes: dict[str, Attribute] = {}
    for keyword, *words in lines:
        match keyword.lower():
            case "@relation":
                title = " ".join(map(unquoted, words))
            case "@attribute":
                attribute = declare(words)
                if attributes.setdefault(attribute.name, attribute) is not attribute:
                    raise Malformed(f"The attribute {excerpt(attribute.name)} is declared twice.")
            case "@data" if not attributes:
                raise Malformed("No @attribute comes before @data.")
            case "@data" if words:
                raise Malformed("The rows must start on the line after @data.")
            case "@data":
                return title, list(attributes.values())
            case _:
                raise Malformed(f"Expected @relation, @attribute or @data, not {excerpt(keyword)}.")
    raise Malformed("The file ends with no @data line.")


def _plain_rows(lines: list[str], attributes: Sequence[Attribute]) -> np.ndarray | None:
    """Read rows of one value between commas at NumPy's speed. Anything else, right or wrong, gives None."""
    rows = [_MISSING.sub(_NAN, line) for line in lines if line.strip() and not line.lstrip().startswith("%")]
    if not rows:
        return None
    converters: dict[int | str, Callable[[str], float]] = {
        place: cache(partial(_field, attribute))
        for place, attribute in enumerate(attributes)
        if type(attribute) is not Attribute
    }
    try:
        values = np.loadtxt(rows, delimiter=",", comments="%", ndmin=2, converters=converters)
    except ValueError:  # which NumPy makes of any converter's error
        return None
    return values if values.shape[1] == len(attributes) and not np.isinf(values).any() else None


def _field(attribute: Attribute, text: str) -> float:
    (token,) = tokens(text)
    return attribute.read("?" if token == _NAN else token)


def _rows(lines: _Lines, attributes: Sequence[Attribute]) -> Matrix:
    values, columns, ends = array("d"), array("q"), array("q", [0])
    every_column = array("q", range(len(attributes)))
    any_sparse = False
    for words in lines:
        if len(words) > 3 and words[-3] == "{" and words[-1] == "}":
            raise Malformed("This row has a weight, which no model here can use. Remove the weights.")
        places = every_column
        if words[0] == "{":
            places, words = _sparse_entries(words, len(attributes))
            any_sparse = True
        elif len(words) != len(attributes):
            raise Malformed(f"This row has {len(words)} values, and there are {len(attributes)} attributes.")
        values.extend([attributes[place].read(word) for place, word in zip(places, words, strict=True)])
        columns.extend(places)
        ends.append(len(values))
    shape = (len(ends) - 1, len(attributes))
    if not any_sparse:
        return np.asarray(values).reshape(shape)
    matrix = sparse.csr_array((values, columns, ends), shape)
    matrix.sort_indices()
    matrix.eliminate_zeros()
    return matrix


def _sparse_entries(words: list[str], width: int) -> "tuple[array[int], list[str]]":
    """The positions and values of `{position value, ...}`. What it leaves out is 0, or the first level."""
    if words[-1] != "}" or len(words) % 2:
        raise Malformed("A sparse row must have the form {position value, position value}.")
    try:
        places = array("q", map(int, words[1:-1:2]))
    except (ValueError, OverflowError):
        raise Malformed("Each entry of a sparse row must start with a position, counted from 0.") from None
    if outside := [place for place in places if not 0 <= place < width]:
        raise Malformed(f"There is no attribute at position {outside[0]}: they run from 0 to {width - 1}.")
    if len(set(places)) < len(places):
        raise Malformed("This sparse row gives one position twice.")
    return places, words[2:-1:2]


def mulan_labels(path: Path) -> list[str]:
    """The labels' names, at any depth of a hierarchy. Their order need not be that of the attributes."""
    try:
        names = [label.get("name") for label in ElementTree.parse(path).iterfind(".//{*}label")]
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # the last two: a bad encoding
        raise UserError(f"{path} is not valid XML: {error}.") from error
    if not names or not all(names):
        raise UserError(f'{path} must list each label as <label name="...">.')
    return [name for name in names if name]


def meka_labels(relation: Relation) -> list[str]:
    """The first n attributes for `-C n` in the title, the last n for `-C -n`, and else none."""
    found = _MEKA_COUNT.search(relation.title)
    count = int(found[1]) if found else 0
    if abs(count) >= len(relation.columns):
        raise UserError(
            f"{relation.source} says -C {count}, which leaves none of its {len(relation.columns)} "
            "attributes as a feature."
        )
    return relation.names[:count] if count >= 0 else relation.names[count:]
