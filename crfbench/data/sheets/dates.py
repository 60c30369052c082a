"""Dates as people write them."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.sheets.sheet import matching

_MONTH = r"(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*"
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_DAYS = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}",
    r"\d{4}-(0[1-9]|1[0-2])",
    r"\d{1,2}[-/.]\d{1,2}[-/.]\d{4}",
    r"\d{1,2}/\d{1,2}/\d{2}",
    r"(0[1-9]|[12]\d|3[01])\.(0[1-9]|1[0-2])\.\d{2}",  # strictly, as version numbers look alike
    rf"\d{{1,2}}[ -]{_MONTH}[ -](\d{{4}}|\d{{2}})",
    rf"{_MONTH} \d{{1,2}},? \d{{4}}",
    rf"{_MONTH}[ -]\d{{4}}",
)
_DATE = rf"(?i)^({_WEEKDAY})?({'|'.join(_DAYS)})(,?[ T]\d{{1,2}}:\d.*)?$"
_ISO = r"(?is)\d{4}-\d\d([, T].*)?|\d{4}[-/.\d]+([ T][-+:.\d ]+Z?)?"
_CLOCK = re.compile(
    r"(?i),?[ T](?P<hour>\d+):(?P<minute>\d+)(:(?P<second>\d+)([.,](?P<fraction>\d+))?)?"
    r"\s*(?P<half>[ap]m)?\s*(UTC|GMT)?(?P<offset>Z|[+-][\d:]+)?"
)
_RESPELLINGS = {
    rf"(?i)^{_WEEKDAY}": "",
    rf"(?i)^({_MONTH}[ -]\d{{4}})$": r"1 \1",
    r"(?i)\bsept\b": "sep",
    r"(?i)([ap])\.m\.": r"\1m",
    r"(\d)z$": r"\1Z",
}
_CLOCK_FIELDS = {"minute": "%M", "second": "%S", "fraction": "%f", "half": "%p", "offset": "%z"}


def look_like_dates(words: pa.Array) -> np.ndarray:
    return matching(words, _DATE)


def looks_like_a_date(word: str) -> bool:
    return re.match(_DATE, word) is not None


def readings(words: pa.Array, example: str) -> list[np.ndarray]:
    """Seconds since 1970 under each format that `example` may have, with NaN for a word that breaks it.

    A time without a zone is in UTC.
    """
    import pandas as pd

    for spelling, usual in _RESPELLINGS.items():
        words, example = pc.replace_substring_regex(words, spelling, usual), re.sub(spelling, usual, example)
    moments = (
        pd.to_datetime(words.to_pandas(), format=form, utc=True, errors="coerce")
        for form in _formats(example)
    )
    return [
        (moment - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds().to_numpy() for moment in moments
    ]


def _formats(example: str) -> list[str]:
    """Not pandas's guess, which fails on `1:00 PM` and on two-digit years, and takes `May` for a full name."""
    day, clock = re.findall(r"(?is)^(.*?)(,?[ T]\d+:.*)?$", example)[0]
    if re.fullmatch(_ISO, example) or (time := _clock_format(clock)) is None:
        return ["ISO8601"]
    template = re.sub(r"\w+", "{}", day)
    return [template.format(*fields) + time for fields in _orders(day)]


def _orders(day: str) -> list[tuple[str, str, str]]:
    """What the three parts of a day may be."""
    first, second, last = re.findall(r"\w+", day)
    year = "%Y" if len(last) == 4 else "%y"
    if first.isalpha():
        return [(month, "%d", year) for month in ("%b", "%B")]
    if second.isalpha():
        return [("%d", month, year) for month in ("%b", "%B")]
    if len(first) == 4:
        return [("%Y", "%m", "%d")]
    if "." in day and int(second) <= 12:  # Dots are written with the day first.
        return [("%d", "%m", year)]
    return [("%d", "%m", year), ("%m", "%d", year)]


def _clock_format(clock: str) -> str | None:
    """None for what is not understood, such as a zone's local name."""
    if not (found := _CLOCK.fullmatch(clock)):
        return None if clock else ""
    fields = _CLOCK_FIELDS | {"hour": "%I" if found["half"] else "%H"}
    for name in reversed(found.groupdict()):
        if found[name]:
            clock = clock[: found.start(name)] + fields[name] + clock[found.end(name) :]
    return clock
