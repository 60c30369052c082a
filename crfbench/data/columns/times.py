"""The time of a user's table: a column, or else the order of the rows if they look like a time series."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crfbench.data.relation import Relation, find_names, listing
from crfbench.errors import UserError
from crfbench.problem import Table, steps_of

_BIRTH_NAME = re.compile(
    r"(?i:birth|geburt|naissance|nacimiento|nascita|(^|[^a-z])(dob|d\.o\.b|born|bday)($|[^a-z]))|DOB"
)
_DATE_NAME = re.compile(
    r"date|datum|fecha|date[ _]?time|(.+[ _])?time[ _]?stamp|unix[ _]?time", re.IGNORECASE
)
_POSSIBLE_DATE_NAME = re.compile(
    r"(?i:(.+[ _.-])?(date|datum|fecha|data|day|time|ts|t|dt|ds|at|on|epoch)|date[ _.-].+)|.*[a-z](Date|Time|At)"
)
_STEP_NAME = re.compile(
    r"t|ts|time|when|epoch|period|(time[ _]?)?step|hour|day|week|month|quarter|year", re.IGNORECASE
)
_PERIOD_NAME = re.compile(r"date|stamp|^(week|month|period|quarter|day)$", re.IGNORECASE)
_CALENDAR = ("year", "month", "day", "hour", "minute")
_UNIX_SECONDS = 3e8, 4e9  # from 1979 to 2096
_EXCEL_DAYS = 32_874, 51_136  # from 1990 to 2039
_MIN_STEPS = 8
_MIN_YEARS = 3
_LARGE_SHARE = 0.7
_ADVICE = "Give --time COLUMN, or --time none to shuffle the rows."

_MAX_LAG = 200
_PROBE_ROWS = 24
_ALLOWED_MISSES = 2
_MIN_MATCHING_SHARE = 0.9
_ROWS_TO_CHECK = 20_000
_COLUMNS_TO_CHECK = 200
_MAX_COMPARISONS = 10**8
_MIN_ROWS = 30
_MIN_AUTOCORRELATION = 0.9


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
    are_dates = _are_yyyymmdd(values) or _are_unix_times(values) or _are_excel_days(values)
    return are_dates and bool(_POSSIBLE_DATE_NAME.fullmatch(name))


def _are_excel_days(values: np.ndarray) -> bool:
    earliest, latest = _EXCEL_DAYS
    return bool(((values >= earliest) & (values < latest) & (values % 1 == 0)).all())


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
    return any(_is_autocorrelated(relation.numbers(target)[order]) for target in targets)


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


class Lag(NamedTuple):
    """`target` is `feature` of `rows` rows later."""

    rows: int
    target: str
    feature: str


def with_row_order_as_time(table: Table) -> Table:
    """For a table with no column of times: the order of its rows becomes the time, if they look like a series."""
    rows = np.arange(len(table.targets))
    groups = table.groups.together
    mostly_grouped = groups is not None and len(np.unique(groups)) < len(rows) / 2
    if _longest_lag(table, rows):
        times = rows
        reason = "a feature repeats a target some rows later"
    elif _longest_lag(table, rows[::-1]):
        times = rows[::-1]
        reason = "a feature repeats a target some rows higher up, so the newest come first"
    elif not mostly_grouped and _drifts(table):
        times = rows
        reason = "the targets and the features drift from row to row"
    else:
        return table
    note = f"Time: the order of the rows, since {reason}. To shuffle them, give --time none."
    return replace(table, times=times.astype(float), notes=(*table.notes, note))


def with_gap(table: Table) -> Table:
    """The table with the gap that a time split needs where a feature repeats a target later.

    Without it, the last training targets would be measured after a test block starts.
    """
    if table.times is None:
        return table
    timed = np.flatnonzero(~np.isnan(table.times))
    order = timed[np.argsort(table.times[timed], kind="stable")]
    lag = _longest_lag(table, order)
    if lag is None:
        return table
    steps = steps_of(table.times[order])
    gap = math.ceil(np.median(steps[lag.rows :] - steps[: -lag.rows]))
    note = (
        f"'{lag.target}' is '{lag.feature}' of {lag.rows} rows later, so a time split leaves a gap of {gap}."
    )
    return replace(table, gap=gap, notes=(*table.notes, note))


def _longest_lag(table: Table, order: np.ndarray) -> Lag | None:
    """With the rows in this `order`, the longest distance at which a feature repeats a target."""
    lags = [lag for lag in _find_lags(table, order[:_ROWS_TO_CHECK]) if lag.rows > 0]
    return max(lags, key=lambda lag: lag.rows, default=None)


def _find_lags(table: Table, order: np.ndarray) -> Iterator[Lag]:
    """Only rows where the target changes count, as any slow series mostly equals its own shift."""
    features = table.features
    if not isinstance(features, np.ndarray):
        return
    max_lag = min(_MAX_LAG, len(order) // 4)
    comparisons_per_target = (_ALLOWED_MISSES + 1) * _MAX_LAG * features.shape[1]
    max_targets = min(_MAX_COMPARISONS // comparisons_per_target, _COLUMNS_TO_CHECK)
    for column in _evenly_spaced(len(table.target_names), max_targets):
        target = table.targets[order, column]
        changes = np.flatnonzero(np.abs(np.diff(target[: len(target) - max_lag])) > 0) + 1
        if len(changes) < _PROBE_ROWS:
            continue
        probes = changes[_evenly_spaced(len(changes), _PROBE_ROWS)]
        matched = set()
        for lag, feature in _candidate_lags(features, order, target, probes, max_lag):
            if feature in matched:  # A periodic series matches again one period later.
                continue
            matches = features[order[changes + lag], feature] == target[changes]
            if matches.mean() >= _MIN_MATCHING_SHARE:
                matched.add(feature)
                yield Lag(lag, table.target_names[column], table.feature_names[feature])


def _candidate_lags(
    features: np.ndarray, order: np.ndarray, target: np.ndarray, probes: np.ndarray, max_lag: int
) -> Iterator[tuple[int, int]]:
    """Each lag and feature that matches the target at nearly all of the `probes`, and so at one of the first few."""
    first_probes = probes[: _ALLOWED_MISSES + 1]
    first_matches = [features[order[row : row + max_lag + 1]] == target[row] for row in first_probes]
    lags, columns = np.nonzero(np.any(first_matches, axis=0))
    misses = np.zeros(len(lags), dtype=int)
    for row in probes:
        misses += features[order[row + lags], columns] != target[row]
        kept = misses <= _ALLOWED_MISSES
        lags, columns, misses = lags[kept], columns[kept], misses[kept]
    return zip(lags.tolist(), columns.tolist(), strict=True)


def _drifts(table: Table) -> bool:
    """Whether the rows are a series, or the series of several sites that take turns as a nominal column names them."""
    if not isinstance(table.features, np.ndarray):
        return False
    strides = {1, *(len(column.levels) for column in table.schema.inputs if column.levels)}
    return any(_is_series(table.targets, stride) and _is_series(table.features, stride) for stride in strides)


def _is_series(values: np.ndarray, stride: int) -> bool:
    """Whether some column moves slowly over `stride` rows, though none sorts the rows."""
    columns = values[:_ROWS_TO_CHECK, _evenly_spaced(values.shape[1], _COLUMNS_TO_CHECK)].T
    return any(_is_autocorrelated(column, stride) for column in columns) and not any(map(_is_sorted, columns))


def _is_autocorrelated(series: np.ndarray, stride: int = 1) -> bool:
    """Whether each value is close to the one `stride` before, as in a random walk, by Durbin and Watson's statistic."""
    steps = series[stride:] - series[:-stride]
    steps = steps[~np.isnan(steps)]
    if len(steps) < _MIN_ROWS:
        return False
    return bool(0 < np.mean(steps**2) < 2 * (1 - _MIN_AUTOCORRELATION) * np.nanvar(series))


def _is_sorted(series: np.ndarray) -> bool:
    steps = np.diff(series[~np.isnan(series)])
    return bool((steps > 0).any() != (steps < 0).any())


def _evenly_spaced(count: int, limit: int) -> np.ndarray:
    """Evenly spaced positions among `count`: at least one, and up to `limit`."""
    return np.linspace(0, count - 1, min(count, max(1, limit))).astype(int)
