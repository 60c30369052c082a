"""Dates as people write them. The day and the time of day are read apart, as a column has few distinct days."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crfbench.data.formats.sheet import regex_groups, regex_matches

_YEAR = r"(?:1[89]|2[01])\d\d"
_MONTH = r"(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th|\.)?"
_DAY_PATTERNS = (
    rf"\d{{4}}[-/.年](?:\d\d?|{_MONTH})[-/.月]\d\d?日?",  # 2024-01-31
    rf"{_YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])",  # 20240131
    r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|[0-3]\d-[0-3]\d-\d\d",  # 31/01/2024
    r"(?:0[1-9]|[12]\d|3[01])\.(?:0[1-9]|1[0-2])\.\d\d",  # 31.01.24, but not the version 1.2.10
    rf"{_DAY}[ /-]?{_MONTH},?[ /-]?(?:\d{{4}}|\d\d)|{_MONTH}[ -]{_DAY},?[ -]\d{{4}}",  # 31 Jan 2024
    rf"{_YEAR}[-/m](?:0[1-9]|1[0-2])|(?:0?[1-9]|1[0-2])[-/]{_YEAR}",  # 2024-01
    rf"{_MONTH}(?:[ -]\d{{4}}|-\d\d)|{_YEAR}[ -]{_MONTH}",  # Jan 2024
    rf"{_YEAR}-?w\d\d(?:-[1-7])?|{_YEAR}[ -]?q[1-4]|q[1-4][ /-]?{_YEAR}",  # 2024-W05, 2024Q1
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? "
_TIME = r"(?:,? +|[t_:])\d\d?:\d.*|[ t_]?\d{4}(?:\d\d(?:\.\d+)?)?(?:z|[+-]\d{4})?"
_DATE = rf"(?i)^(?:{_WEEKDAY})?(?P<day>{'|'.join(_DAY_PATTERNS)})(?P<clock>{_TIME}|)$"
_UNIX_DATE = rf"^({_WEEKDAY}{_MONTH}) +(\d\d?)( \d\d:.*) (\d{{4}})$"  # Wed Jan  3 12:00:00 UTC 2024
_CLOCK = (
    r"(?i)^[, t_:]*(?:(?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?)?"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?:utc|gmt|z)?(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?)?$"
)
_UNAMBIGUOUS_FORMATS = (
    *("%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %b %y", "%b %d %Y", "%Y%m%d", "%G w %V %u"),
    *("%Y %m", "%m %Y", "%b %Y", "%b %y", "%Y %b", "%Y m %m"),
)
_DAY_FIRST = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST = ("%m %d %Y", "%m %d %y")
_YEAR_FIRST = ("%y %m %d",)


def look_like_dates(words: pa.Array) -> np.ndarray:
    return regex_matches(words, f"{_DATE}|{_UNIX_DATE}")


def looks_like_a_date(word: str) -> bool:
    return re.match(_DATE, word) is not None


def date_readings(words: pa.Array) -> list[np.ndarray]:
    """Seconds since 1970 under each likely order of day, month and year, or NaN. With no offset they are in UTC."""
    year_before_clock = pc.replace_substring_regex(words, f"(?i){_UNIX_DATE}", r"\1 \2 \4\3")
    parts = regex_groups(year_before_clock, _DATE)
    days = parts["day"].fill_null("").dictionary_encode()
    clocks = parts["clock"].fill_null("").dictionary_encode()
    distinct_days = days.dictionary.to_pylist()
    day_first = np.array([_parse_day(day, _DAY_FIRST) for day in distinct_days])
    month_first = np.array([_parse_day(day, _MONTH_FIRST) for day in distinct_days])
    year_first = np.array([_parse_day(day, _YEAR_FIRST) for day in distinct_days])

    is_day_first = "." in distinct_days[0] and not np.isnan(day_first).any()  # as dates with dots are
    midnights = [day_first] if is_day_first else [day_first, month_first]
    # Nearly any 31/01/24 could be a day of 2031. That reading counts only if it brings the dates closer together.
    if np.ptp(year_first) < np.ptp(day_first):
        midnights.append(year_first)
    seconds = _parse_clocks(clocks.dictionary)[clocks.indices]
    return [midnight[days.indices] + seconds for midnight in midnights]


def _parse_day(day: str, formats: Sequence[str]) -> float:
    """The time of its midnight, or NaN. A month, a week or a quarter stands for its first day."""
    day = re.sub(r"(?<=\d)(st|nd|rd|th)", "", day.lower())
    day = re.sub(r"q(\d)", lambda quarter: f" {3 * int(quarter[1]) - 2} ", day)
    day = re.sub(r"(w\d\d)$", r"\1-1", day)
    fields = " ".join(field if field.isdigit() else field[:3] for field in re.findall(r"\d+|[a-z]+", day))
    for day_format in (*formats, *_UNAMBIGUOUS_FORMATS):
        with suppress(ValueError):
            return datetime.strptime(fields, day_format).replace(tzinfo=UTC).timestamp()
    return np.nan


def _parse_clocks(clocks: pa.Array) -> np.ndarray:
    """Seconds since midnight in UTC. NaN for what is not understood, such as a zone's local name."""
    fields = regex_groups(clocks, _CLOCK)

    def number(field: str) -> np.ndarray:
        return np.asarray(pc.utf8_lpad(fields[field], 1, "0").cast(pa.float64()))

    hour, minute, second = number("hour"), number("minute"), number("second")
    is_valid = (hour <= 24) & (minute < 60) & (second <= 60)
    am_or_pm = np.asarray(pc.utf8_lower(fields["half"]))
    hour = np.where(am_or_pm == "", hour, hour % 12 + 12 * (am_or_pm == "p"))
    fraction = np.asarray(pc.replace_substring_regex(fields["fraction"], "^.*", r"0.\0").cast(pa.float64()))
    offset_sign = np.where(np.asarray(fields["sign"]) == "-", -1, 1)
    offset = offset_sign * (3600 * number("hours") + 60 * number("minutes"))
    return np.where(is_valid, 3600 * hour + 60 * minute + second + fraction - offset, np.nan)
