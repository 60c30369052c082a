"""From the text of an ARFF file to a relation, in one pass."""

import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import sparse

from crfbench.data.arff.attributes import Attribute, declare
from crfbench.data.arff.tokens import Malformed, excerpt, tokens, unquoted
from crfbench.data.relation import Relation
from crfbench.data.text import read_utf8
from crfbench.errors import UserError
from crfbench.problem import Matrix

_MISSING = re.compile(r"\?(?<![^,\s]\?)(?=\s*(?:,|$))")
_NAN = "+nAn"  # NumPy reads this as a number, and no file spells a level so.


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
