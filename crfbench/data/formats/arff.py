"""Weka's ARFF format, and the two conventions that say which attributes are labels: Mulan's and MEKA's."""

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
from crfbench.data.relation import Column, Relation, parse_number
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
_QUOTE_OR_COMMENT = re.compile(r"""[%'"]""")
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}

_JAVA_FIELD = re.compile(r"'(?P<quoted>[^']*)'|(?P<letter>[A-Za-z])(?P=letter)*")
_STRPTIME = {
    **{"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j"},
    **{"EEEE": "%A", "E": "%a", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "SSS": "%f"},
    **{"Z": "%z", "X": "%z", "z": "%Z"},
}

_MISSING_FIELD = re.compile(r"\?(?<![^,\s]\?)(?=\s*(?:,|$))")
_NAN = "+nAn"  # NumPy reads this as a number, and no file spells a level so.

_MEKA_COUNT = re.compile(r"(?:^|[\s:])-[Cc]\s+(-?\d{1,9})(?![\d.])")


class _LineError(Exception):
    """What is wrong with one line. The reader adds the file and the line number."""


def _tokenize(line: str) -> list[str]:
    """The words and braces before any comment. Commas and spaces both separate them.

    Quotes stay on, so that `'?'` differs from `?`.
    """
    if not _QUOTE_OR_COMMENT.search(line):
        return line.replace(",", " ").replace("{", " { ").replace("}", " } ").split()
    found = _TOKEN.findall(line)
    if found[-1].startswith("%"):
        return found[:-1]
    if found[-1][0] in "'\"" and not _QUOTED.fullmatch(found[-1]):
        raise _LineError(f"The quote that opens {_excerpt(found[-1])} is never closed.")
    return found


def _unquote(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return _ESCAPE.sub(lambda match: _ESCAPED.get(match[1], match[1]), token[1:-1])


def _excerpt(text: str) -> str:
    """The start of a user's text, quoted for a message."""
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


class _Attribute:
    """A numeric attribute, and the base of the other types."""

    def __init__(self, name: str) -> None:
        self.name = name

    def column(self) -> Column:
        return Column(self.name)

    def read(self, token: str) -> float:
        return math.nan if token == "?" else self._convert(_unquote(token))

    def _convert(self, text: str) -> float:
        number = parse_number(text)
        if number is None or math.isinf(number):
            raise self._invalid(text, "a finite number")
        return number

    def _invalid(self, text: str, expected: str) -> _LineError:
        return _LineError(
            f"{_excerpt(self.name)} must be {expected}, or ? where it is missing, not {_excerpt(text)}."
        )


class _NominalAttribute(_Attribute):
    def __init__(self, name: str, levels: list[str]) -> None:
        super().__init__(name)
        self.codes = {level: code for code, level in enumerate(levels)}
        if len(self.codes) < len(levels):
            repeated = Counter(levels).most_common(1)[0][0]
            raise _LineError(f"{_excerpt(name)} lists the value {_excerpt(repeated)} twice.")
        # 1.0 may stand for the level 1, unless two levels are spellings of one number.
        numbers = {parse_number(level): code for level, code in self.codes.items()}
        self.by_number = numbers if len(numbers) == len(levels) and None not in numbers else {}

    def column(self) -> Column:
        return Column(self.name, "nominal", tuple(self.codes))

    def _convert(self, text: str) -> float:
        code = self.codes[text] if text in self.codes else self.by_number.get(parse_number(text))
        if code is None:
            raise self._invalid(text, f"one of {_excerpt(', '.join(self.codes))}")
        return code


class _StringAttribute(_Attribute):
    """Its first level is the empty text, which is what a sparse row means by leaving it out."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.codes = {"": 0}

    def column(self) -> Column:
        return Column(self.name, "string", tuple(self.codes))

    def _convert(self, text: str) -> float:
        return self.codes.setdefault(text, len(self.codes))


class _DateAttribute(_Attribute):
    """`pattern` is in the notation of Java's SimpleDateFormat. Without one, dates are ISO 8601."""

    def __init__(self, name: str, pattern: str) -> None:
        super().__init__(name)
        self.pattern = pattern
        self.format = _JAVA_FIELD.sub(_strptime_directive, pattern.replace("%", "%%"))

    def column(self) -> Column:
        return Column(self.name, "date")

    def _convert(self, text: str) -> float:
        try:
            moment = datetime.strptime(text, self.format) if self.format else datetime.fromisoformat(text)
        except (ValueError, re.error):  # the second is strptime's answer to a field named twice
            raise self._invalid(text, f"a date like {self.pattern or '2001-04-03T12:00:00'}") from None
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _parse_attribute(words: list[str]) -> _Attribute:
    """The attribute that the words after `@attribute` describe."""
    if len(words) < 2:
        raise _LineError("An @attribute needs a name and a type.")
    name = _unquote(words[0])
    kind = words[1].lower()
    rest = words[2:]
    if kind == "{":
        levels = rest[:-1]
        if not levels or rest[-1] != "}" or "{" in levels or "}" in levels:
            raise _LineError(f"The values of {_excerpt(name)} must be listed in one pair of braces.")
        return _NominalAttribute(name, [_unquote(word) for word in levels])
    if kind == "date":
        return _DateAttribute(name, " ".join(map(_unquote, rest)))
    if kind == "relational":
        raise _LineError(
            f"{_excerpt(name)} is relational: it holds several rows in each cell. Flatten it first."
        )
    if kind == "string" and not rest:
        return _StringAttribute(name)
    if kind in ("numeric", "real", "integer") and (not rest or rest[0][0] in "[("):  # a range may follow
        return _Attribute(name)
    raise _LineError(
        f"The type of {_excerpt(name)} must be numeric, string, date or {{a, list}}, "
        f"not {_excerpt(' '.join(words[1:]))}. A name with spaces needs quotes."
    )


def _strptime_directive(field: re.Match[str]) -> str:
    """What `strptime` takes for one field or quoted text of Java's notation."""
    if field["letter"] is None:
        return field["quoted"] or "'"
    if directive := _STRPTIME.get(field[0], _STRPTIME.get(field["letter"])):
        return directive
    raise _LineError(f"The date field {_excerpt(field[0])} is not supported.")


def read_arff(path: Path, encoding: str | None = None) -> Relation:
    return parse_arff(read_utf8(path, encoding).decode(), str(path))


def parse_arff(text: str, source: str) -> Relation:
    """The values are sparse if any row is. `source` names the text in messages."""
    lines = _Lines(text)
    try:
        title, attributes = _read_header(lines)
        values = _read_plain_rows(lines.remaining(), attributes)
        if values is None:
            values = _read_rows(lines, attributes)
    except _LineError as error:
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
            if words := _tokenize(self.lines[self.number - 1]):
                yield words

    def remaining(self) -> list[str]:
        return self.lines[self.number :]


def _read_header(lines: _Lines) -> tuple[str, list[_Attribute]]:
    title = ""
    attributes: dict[str, _Attribute] = {}
    for keyword, *words in lines:
        match keyword.lower():
            case "@relation":
                title = " ".join(map(_unquote, words))
            case "@attribute":
                attribute = _parse_attribute(words)
                if attribute.name in attributes:
                    raise _LineError(f"The attribute {_excerpt(attribute.name)} is declared twice.")
                attributes[attribute.name] = attribute
            case "@data" if not attributes:
                raise _LineError("No @attribute comes before @data.")
            case "@data" if words:
                raise _LineError("The rows must start on the line after @data.")
            case "@data":
                return title, list(attributes.values())
            case _:
                raise _LineError(f"Expected @relation, @attribute or @data, not {_excerpt(keyword)}.")
    raise _LineError("The file ends with no @data line.")


def _read_plain_rows(lines: list[str], attributes: Sequence[_Attribute]) -> np.ndarray | None:
    """A fast path through NumPy, for dense rows with commas. It gives None for anything else, valid or not."""
    rows = [
        _MISSING_FIELD.sub(_NAN, line) for line in lines if line.strip() and not line.lstrip().startswith("%")
    ]
    if not rows:
        return None
    converters: dict[int | str, Callable[[str], float]] = {
        position: cache(partial(_read_field, attribute))
        for position, attribute in enumerate(attributes)
        if type(attribute) is not _Attribute
    }
    try:
        values = np.loadtxt(rows, delimiter=",", comments="%", ndmin=2, converters=converters)
    except ValueError:  # which NumPy makes of any converter's error
        return None
    return values if values.shape[1] == len(attributes) and not np.isinf(values).any() else None


def _read_field(attribute: _Attribute, text: str) -> float:
    (token,) = _tokenize(text)
    return attribute.read("?" if token == _NAN else token)


def _read_rows(lines: _Lines, attributes: Sequence[_Attribute]) -> Matrix:
    """Dense and sparse rows alike are gathered as the three arrays of a CSR matrix."""
    values = array("d")
    columns = array("q")
    row_ends = array("q", [0])
    every_column = array("q", range(len(attributes)))
    any_sparse = False
    for words in lines:
        if len(words) > 3 and words[-3] == "{" and words[-1] == "}":
            raise _LineError("This row has a weight, which no model here can use. Remove the weights.")
        positions = every_column
        if words[0] == "{":
            positions, words = _sparse_entries(words, len(attributes))
            any_sparse = True
        elif len(words) != len(attributes):
            raise _LineError(f"This row has {len(words)} values, and there are {len(attributes)} attributes.")
        values.extend(
            [attributes[position].read(word) for position, word in zip(positions, words, strict=True)]
        )
        columns.extend(positions)
        row_ends.append(len(values))
    shape = (len(row_ends) - 1, len(attributes))
    if not any_sparse:
        return np.asarray(values).reshape(shape)
    matrix = sparse.csr_array((values, columns, row_ends), shape)
    matrix.sort_indices()
    matrix.eliminate_zeros()
    return matrix


def _sparse_entries(words: list[str], width: int) -> "tuple[array[int], list[str]]":
    """The positions and values of `{position value, ...}`. What it leaves out is 0, or the first level."""
    if words[-1] != "}" or len(words) % 2:
        raise _LineError("A sparse row must have the form {position value, position value}.")
    try:
        positions = array("q", map(int, words[1:-1:2]))
    except (ValueError, OverflowError):
        raise _LineError("Each entry of a sparse row must start with a position, counted from 0.") from None
    if outside := [position for position in positions if not 0 <= position < width]:
        raise _LineError(f"There is no attribute at position {outside[0]}: they run from 0 to {width - 1}.")
    if len(set(positions)) < len(positions):
        raise _LineError("This sparse row gives one position twice.")
    return positions, words[2:-1:2]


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
