"""Which column of a user's table holds the time. The choice goes by its values, never by the order of the rows."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from crfbench.data.columns.series import is_autocorrelated
from crfbench.data.relation import Relation, find_names, listing
from crfbench.errors import UserError

_BIRTH_NAME = re.compile(
    r"(?i:birth|geburt|naissance|nacimiento|nascita|(^|[^a-z])(dob|d\.o\.b|born|bday)($|[^a-z]))|DOB"
)
_DATE_NAME = re.compile(r"date|date[ _]?time|(.+[ _])?time[ _]?stamp|unix[ _]?time", re.IGNORECASE)
_POSSIBLE_DATE_NAME = re.compile(
    r"(?i:(.+[ _.-])?(date|datum|day|time|ts|t|dt|ds|at|on|epoch)|date[ _.-].+)|.*[a-z](Date|Time|At)"
)
_STEP_NAME = re.compile(
    r"t|ts|time|when|epoch|period|(time[ _]?)?step|hour|day|week|month|quarter|year", re.IGNORECASE
)
_PERIOD_NAME = re.compile(r"date|stamp|^(week|month|period|quarter|day)$", re.IGNORECASE)
_CALENDAR = ("year", "month", "day", "hour", "minute")
_UNIX_SECONDS = 3e8, 4e9  # from 1979 to 2096
_MIN_STEPS = 8
_MIN_YEARS = 3
_LARGE_SHARE = 0.7
_ADVICE = "Give --time COLUMN, or --time none to shuffle the rows."


class TimeChoice(NamedTuple):
    """Which column is the time.

    Attributes:
        column: its name, or several names from the year down with commas between them.
        doubt: where the table seems to have a time but it is unclear which, the message that asks for it.
    """

    column: str | None = None
    doubt: str = ""


def detect_time(relation: Relation, targets: Sequence[str], ignored: Collection[str]) -> TimeChoice:
    """Dates come first, then columns such as year and month, then steps. An ignored column is the last resort."""
    target_set = set(targets)
    names = [name for name in relation.names if name not in target_set and _may_be_time(relation, name)]
    varying = [name for name in names if holds_numbers(relation, name) and np.ptp(_known(relation, name))]
    candidates = (
        [name for name in varying if _is_date(relation, name)]
        or _calendar_columns(relation, names)
        or [name for name in varying if _is_step(relation, name, targets)]
    )
    candidates = [name for name in candidates if name not in ignored] or candidates
    if len(candidates) == 1:
        return TimeChoice(candidates[0])
    if candidates:
        return TimeChoice(
            doubt=f"Any of {listing(candidates)} could be the time of {relation.source}. {_ADVICE}"
        )
    for name in names:
        if name not in ignored and _holds_unparsed_dates(relation, name):
            example = next(cell for cell in relation.text(name) if cell)[:60]
            return TimeChoice(
                doubt=f"'{name}' of {relation.source} seems to be the time, but '{example}' is not read as a date. "
                "Write dates as 2024-01-31, or give --time none to shuffle the rows."
            )
    return TimeChoice()


def time_columns(relation: Relation, time: str) -> list[str]:
    """The columns that --time or a schema names, all of which the relation must have."""
    names = [time] if relation.find(time) else [name.strip() for name in time.split(",")]
    return [relation.require(name) for name in names]


def has_time(relation: Relation, time: str) -> bool:
    return bool(relation.find(time)) or all(find_names(time.split(","), relation.positions))


def read_times(relation: Relation, time: str) -> np.ndarray:
    """Numbers in the order of time, with NaN for a row that has none. Year, month and day make 20240131."""
    expected = "a number or a date such as 2024-01-31 to serve as the time."
    first, *rest = time_columns(relation, time)
    times = relation.as_numbers(first, expected).copy()
    for name in rest:
        part = relation.as_numbers(name, expected)
        if ((part < 0) | (part >= 100)).any():
            raise UserError(
                f"--time takes one column, or several from the year down, and '{name}' is not under 100."
            )
        times = 100 * times + part
    return times


def holds_numbers(relation: Relation, name: str) -> bool:
    """This is also true where leading zeros, as in 01, 02 and 03, have made the column nominal."""
    return all(level.isdecimal() for level in relation.column(name).levels)


def numbers_or_codes(relation: Relation, name: str) -> np.ndarray:
    """The numbers that a column spells if it `holds_numbers`, and else the codes of its levels."""
    levels = relation.column(name).levels
    values = relation.numbers(name)
    if not (levels and holds_numbers(relation, name)):
        return values
    codes = np.nan_to_num(values, nan=-1).astype(int)
    return np.array([*map(float, levels), np.nan])[codes]


def _known(relation: Relation, name: str) -> np.ndarray:
    values = numbers_or_codes(relation, name)
    return values[~np.isnan(values)]


def _may_be_time(relation: Relation, name: str) -> bool:
    """A date of birth is not the time. Nor is a column that most rows lack, such as the day of a cancellation."""
    patterns = (_DATE_NAME, _POSSIBLE_DATE_NAME, _STEP_NAME)
    is_named_as_time = name.lower() in _CALENDAR or any(pattern.fullmatch(name) for pattern in patterns)
    if not (is_named_as_time or relation.column(name).kind == "date"):
        return False
    return not _BIRTH_NAME.search(name) and len(_known(relation, name)) > len(relation) / 2


def _is_date(relation: Relation, name: str) -> bool:
    """Whether a column holds dates, or under a fitting name numbers such as 20240131 or Unix times."""
    if relation.column(name).kind == "date":
        return True
    values = _known(relation, name)
    if _DATE_NAME.fullmatch(name):
        return not _are_ddmmyyyy(values)
    return bool(_POSSIBLE_DATE_NAME.fullmatch(name)) and (_are_yyyymmdd(values) or _are_unix_times(values))


def _are_yyyymmdd(values: np.ndarray) -> bool:
    year = values // 10_000
    month = values // 100 % 100
    day = values % 100
    return bool(((year >= 1900) & (year < 2100) & (month <= 12) & (day <= 31) & (values % 1 == 0)).all())


def _are_ddmmyyyy(values: np.ndarray) -> bool:
    """Dates such as 31012024 are out of order as numbers."""
    year = values % 10_000
    return bool(((values >= 1e6) & (values < 1e8) & (year >= 1900) & (year < 2100)).all())


def _are_unix_times(values: np.ndarray) -> bool:
    """In seconds, milliseconds, microseconds or nanoseconds."""
    earliest, latest = _UNIX_SECONDS
    return any(earliest * unit < values.min() and values.max() < latest * unit for unit in (1, 1e3, 1e6, 1e9))


def _calendar_columns(relation: Relation, names: Sequence[str]) -> list[str]:
    """One candidate such as `year,month,day`, if a date is spread over such columns, and else none."""
    parts: list[str] = []
    for name in find_names(_CALENDAR, names):
        if name is None or relation.column(name).fault or not holds_numbers(relation, name):
            break
        if parts and _known(relation, name).max() >= 100:
            break
        parts.append(name)
    if len(parts) < 2:
        return []
    time = ",".join(parts)
    times = read_times(relation, time)
    times = times[~np.isnan(times)]
    return [time] if len(times) and np.ptp(times) else []


def _is_step(relation: Relation, name: str, targets: Sequence[str]) -> bool:
    """A column such as `day` or `t` might also be a duration or an age, so its values have to settle it."""
    if not _STEP_NAME.fullmatch(name):
        return False
    values = _known(relation, name)
    if _are_regular(values, _MIN_YEARS if name.lower() == "year" else _MIN_STEPS):
        return True
    if len(np.unique(values)) <= len(relation) / 2:
        return False
    order = np.argsort(numbers_or_codes(relation, name), kind="stable")
    return any(is_autocorrelated(relation.numbers(target)[order]) for target in targets)


def _are_regular(values: np.ndarray, min_steps: int) -> bool:
    """Whether most steps are equally far apart, and most have the same number of rows."""
    steps, counts = np.unique(values, return_counts=True)
    if len(steps) < min_steps:
        return False
    spacings = np.diff(steps)
    evenly_spaced = np.isclose(spacings, np.median(spacings), rtol=0.01).mean() >= _LARGE_SHARE
    equally_common = (counts == np.median(counts)).mean() >= _LARGE_SHARE
    return bool(evenly_spaced and equally_common)


def _holds_unparsed_dates(relation: Relation, name: str) -> bool:
    """Whether a column is named as a date, and holds many values with digits that were not read as dates."""
    if not _PERIOD_NAME.search(name):
        return False
    column = relation.column(name)
    if holds_numbers(relation, name):
        return column.kind != "date" and _are_ddmmyyyy(_known(relation, name))
    with_digits = [level for level in column.levels if re.search(r"\d", level)]
    return len(with_digits) >= max(_MIN_STEPS, _LARGE_SHARE * len(column.levels))
