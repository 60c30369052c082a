"""Dates as people write them. The day and the time of day are read apart, as a column has few distinct days."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.formats.sheet import captured, matching

_YEAR = r"(?:1[89]|2[01])\d\d"
_MONTH = r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DAYS = (
    rf"\d{{4}}[-/.年](?:\d\d?|{_MONTH})[-/.月]\d\d?日?",
    rf"{_YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|[0-3]\d-[0-3]\d-\d\d",
    r"(?:0[1-9]|[12]\d|3[01])\.(?:0[1-9]|1[0-2])\.\d\d",  # strictly, as version numbers look alike
    rf"{_DAY}[ /-]?{_MONTH},?[ /-]?(?:\d{{4}}|\d\d)|{_MONTH}[ -]{_DAY},?[ -]\d{{4}}",
    rf"{_YEAR}[-/m](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])[-/]{_YEAR}",
    rf"{_MONTH}(?:[ -]\d{{4}}|-\d\d)|{_YEAR}[ -]{_MONTH}",
    rf"{_YEAR}-?w\d\d(?:-[1-7])?|{_YEAR}[ -]?q[1-4]|q[1-4][ /-]?{_YEAR}",
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_TIME = r"(?:,? +|[t_:])\d\d?:\d.*|[ t_]?\d{4}(?:\d\d(?:\.\d+)?)?(?:z|[+-]\d{4})?"
_DATE = rf"(?i)^(?:{_WEEKDAY})?(?P<day>{'|'.join(_DAYS)})(?P<clock>{_TIME}|)$"
_YEAR_LAST = rf"^({_WEEKDAY}{_MONTH}) +(\d\d?)( \d\d:.*) (\d{{4}})$"  # as Unix writes a date
_CLOCK = (
    r"(?i)^[, t_:]*(?:(?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:utc|gmt|z)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?$"
)
_FORMATS = (
    *("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%Y%m%d", "%G w %V %u"),
    *("%Y %m", "%m %Y", "%b %Y", "%b %y", "%Y %b", "%Y m %m"),
)
_ORDERS = ("%d %m %Y", "%d %m %y"), ("%m %d %Y", "%m %d %y"), ("%y %m %d",)


def look_like_dates(words: pa.Array) -> np.ndarray:
    return matching(words, f"{_DATE}|{_YEAR_LAST}")


def looks_like_a_date(word: str) -> bool:
    return re.match(_DATE, word) is not None


def readings(words: pa.Array) -> list[np.ndarray]:
    """Seconds since 1970 under each likely order of day, month and year, or NaN. With no offset they are in UTC."""
    parts = captured(pc.replace_substring_regex(words, f"(?i){_YEAR_LAST}", r"\1 \2 \4\3"), _DATE)
    days, clocks = (parts[name].fill_null("").dictionary_encode() for name in ("day", "clock"))
    spelled, seconds = days.dictionary.to_pylist(), _seconds(clocks.dictionary)[clocks.indices]
    day_first, month_first, year_first = (
        np.array([_midnight(day, order) for day in spelled]) for order in _ORDERS
    )
    midnights = [day_first, month_first]
    if "." in spelled[0] and not np.isnan(day_first).any():  # Dots are written with the day first.
        midnights = [day_first]
    if np.ptp(year_first) < np.ptp(
        day_first
    ):  # Nearly any 31/01/24 could be a day of 2031, but not a run of them.
        midnights.append(year_first)
    return [midnight[days.indices] + seconds for midnight in midnights]


def _midnight(day: str, order: Sequence[str]) -> float:
    """A month, a week or a quarter stands for its first day."""
    day = re.sub(r"(?<=\d)(st|nd|rd|th)", "", day.lower())
    day = re.sub(r"q(\d)", lambda quarter: f" {3 * int(quarter[1]) - 2} ", day)
    day = re.sub(r"(w\d\d)$", r"\1-1", day)
    fields = " ".join(field if field.isdigit() else field[:3] for field in re.findall(r"\d+|[a-z]+", day))
    for form in (*order, *_FORMATS):
        with suppress(ValueError):
            return datetime.strptime(fields, form).replace(tzinfo=UTC).timestamp()
    return np.nan


def _seconds(clocks: pa.Array) -> np.ndarray:
    """Since midnight in UTC. NaN for what is not understood, such as a zone's local name."""
    fields = captured(clocks, _CLOCK)
    half, sign = (np.asarray(pc.utf8_lower(fields.pop(name))) for name in ("half", "sign"))
    fraction = np.asarray(
        pc.replace_substring_regex(fields.pop("fraction"), "^.*", r"0.\0").cast(pa.float64())
    )
    hour, minute, second, hours, minutes = (
        np.asarray(pc.utf8_lpad(field, 1, "0").cast(pa.float64())) for field in fields.values()
    )
    is_valid = (hour <= 24) & (minute < 60) & (second <= 60)
    hour = np.where(half == "", hour, hour % 12 + 12 * (half == "p"))
    offset = np.where(sign == "-", -1, 1) * (3600 * hours + 60 * minutes)
    return np.where(is_valid, 3600 * hour + 60 * minute + second + fraction - offset, np.nan)
