"""Numbers as people write them: with either decimal mark, and perhaps with marks between thousands."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.formats.sheet import captured, is_ascii, matching

_ONE_DIGIT = str.maketrans("23456789", "11111111")
_GROUPING = {".": "[, '’]", ",": "[. '’]"}


def _pattern(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}({_GROUPING[decimal]}\d{{3}})+"
    return rf"^[+-]?(((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"


_NUMBER = {decimal: re.compile(_pattern(decimal)) for decimal in _GROUPING}
_CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|kr\.?|Fr\.)"
)
_AMOUNT = (
    rf"^(?P<sign>[+-]?)(?P<before>{_CURRENCY}?) ?(?P<number>[+-]?[.,]?\d(?:[\d.,'’ ]*\d)?(?:[eE][+-]?\d+)?)"
    r" ?(?P<after>(?:[^\d\s.,:+_-][^\d\s]{0,11}[23]?|-)?)$"
)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these cells prove, if they prove just one. `1,5` proves the comma; `1,500` nothing."""
    proven = set()
    shapes = "\0".join(cells).translate(_ONE_DIGIT).split("\0")  # far fewer than the cells
    for cell in {shape for shape in set(shapes) if "." in shape or "," in shape}:
        fitting = [decimal for decimal, number in _NUMBER.items() if number.match(cell.strip())]
        proven.update(fitting if len(fitting) == 1 else [])
    return proven.pop() if len(proven) == 1 else None


def usual_mark(proven: str | None, regional: bool) -> str | None:
    """The decimal mark to read a file by. Without proof it is the point, unless the file is `regional`."""
    return proven or (None if regional else ".")


def without_units(words: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Each word's number and its unit or currency, which are empty if it has none."""
    signed = pc.replace_substring_regex(_plain(words), r"^\((.+)\)$", r"-\1")  # as accountants write a debit
    parts = {name: part.fill_null("").cast(pa.string()) for name, part in captured(signed, _AMOUNT).items()}
    units = pc.binary_join_element_wise(parts["before"], parts["after"], "")
    return pc.binary_join_element_wise(parts["sign"], parts["number"], ""), np.asarray(units)


def _plain(words: pa.Array) -> pa.Array:
    return words if is_ascii(words) else pc.replace_substring(pc.utf8_normalize(words, "NFKC"), "−", "-")


def readings(words: pa.Array) -> dict[str, np.ndarray]:
    """What the words mean under each decimal mark, with NaN for one that is then no number."""
    words = _plain(words)
    if pc.all(pc.ascii_is_decimal(words)).as_py():
        return dict.fromkeys(_GROUPING, np.asarray(words.cast(pa.float64())))
    return {decimal: _read(words, decimal) for decimal in _GROUPING}


def _read(words: pa.Array, decimal: str) -> np.ndarray:
    if not (fitting := matching(words, _NUMBER[decimal].pattern)).any():
        return np.full(len(words), np.nan)
    numbers = pc.if_else(fitting, words, "nan")
    plain = pc.replace_substring(pc.replace_substring_regex(numbers, _GROUPING[decimal], ""), decimal, ".")
    return np.asarray(plain.cast(pa.float64()))
