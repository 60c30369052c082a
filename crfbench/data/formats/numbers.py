"""Numbers as people write them: with either decimal mark, perhaps with marks between thousands, and with a unit."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.formats.sheet import is_ascii, regex_groups, regex_matches

_THOUSANDS_MARKS = {".": "[, '’]", ",": "[. '’]"}  # by the decimal mark
_DIGITS_TO_ONE = str.maketrans("23456789", "11111111")
_CURRENCY = (
    r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR|kr\.?|Fr\.)"
)
_AMOUNT = (
    rf"^(?P<sign>[+-]?)(?P<before>{_CURRENCY}?) ?(?P<number>[+-]?[.,]?\d(?:[\d.,'’ ]*\d)?(?:[eE][+-]?\d+)?)"
    r" ?(?P<after>(?:[^\d\s.,:+_-][^\d\s]{0,11}[23]?|-)?)$"
)


def _number_pattern(decimal: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}({_THOUSANDS_MARKS[decimal]}\d{{3}})+"
    return rf"^[+-]?(((\d+|{grouped})([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?|(?i:inf|infinity))$"


_NUMBER = {decimal: re.compile(_number_pattern(decimal)) for decimal in _THOUSANDS_MARKS}


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these cells prove, if they prove just one. `1,5` proves the comma, and `1,500` nothing."""
    shapes = set("\0".join(cells).translate(_DIGITS_TO_ONE).split("\0"))  # far fewer than the cells
    proven = set()
    for shape in shapes:
        marks = [decimal for decimal, number in _NUMBER.items() if number.match(shape.strip())]
        if len(marks) == 1:
            proven.add(marks[0])
    return proven.pop() if len(proven) == 1 else None


def assumed_decimal_mark(detected: str | None, has_semicolons: bool) -> str | None:
    """Where no mark was detected it is the point, except that a file with semicolons leaves it open."""
    return detected or (None if has_semicolons else ".")


def split_units(words: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Each word's number, and its unit or currency. Either is empty where the word has none."""
    signed = pc.replace_substring_regex(_normalize(words), r"^\((.+)\)$", r"-\1")  # as accountants write -5
    groups = regex_groups(signed, _AMOUNT)
    parts = {name: group.fill_null("").cast(pa.string()) for name, group in groups.items()}
    numbers = pc.binary_join_element_wise(parts["sign"], parts["number"], "")
    units = pc.binary_join_element_wise(parts["before"], parts["after"], "")
    return numbers, np.asarray(units)


def number_readings(words: pa.Array) -> dict[str, np.ndarray]:
    """The words' values with a decimal point, and with a decimal comma. NaN where one is then no number."""
    words = _normalize(words)
    if pc.all(pc.ascii_is_decimal(words)).as_py():
        return dict.fromkeys(_NUMBER, np.asarray(words.cast(pa.float64())))
    return {decimal: _parse(words, decimal) for decimal in _NUMBER}


def _normalize(words: pa.Array) -> pa.Array:
    """With plain spaces, digits and minus signs in place of their typographic forms."""
    return words if is_ascii(words) else pc.replace_substring(pc.utf8_normalize(words, "NFKC"), "−", "-")


def _parse(words: pa.Array, decimal: str) -> np.ndarray:
    is_number = regex_matches(words, _NUMBER[decimal].pattern)
    if not is_number.any():
        return np.full(len(words), np.nan)
    ungrouped = pc.replace_substring_regex(pc.if_else(is_number, words, "nan"), _THOUSANDS_MARKS[decimal], "")
    return np.asarray(pc.replace_substring(ungrouped, decimal, ".").cast(pa.float64()))
