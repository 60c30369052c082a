"""Which column of a user's table holds the time. The choice goes by its values, never by the order of the rows."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from crfbench.data.columns.features import as_numbers
from crfbench.data.relation import Relation, find, find_all, listing, require
from crfbench.errors import UserError
from crfbench.problem import Table

_BIRTH = re.compile(
    r"(?i:birth|geburt|naissance|nacimiento|nascita|(^|[^a-z])(dob|d\.o\.b|born|bday)($|[^a-z]))|DOB"
)
_DATE_NAME = re.compile(r"date|date[ _]?time|(.+[ _])?time[ _]?stamp|unix[ _]?time", re.IGNORECASE)
_DATED_NAME = re.compile(
    r"(?i:(.+[ _.-])?(date|datum|day|time|ts|t|dt|ds|at|on|epoch)|date[ _.-].+)|.*[a-z](Date|Time|At)"
)
_STEP_NAME = re.compile(
    r"t|ts|time|when|epoch|period|(time[ _]?)?step|hour|day|week|month|quarter|year", re.IGNORECASE
)
_CALENDAR = ("year", "month", "day", "hour", "minute")
_UNIX_SECONDS = 3e8, 4e9  # from 1979 to 2096
_FEWEST_STEPS = 8
_FEWEST_YEARS = 3
_MOST = 0.7
_WAY_OUT = "Give --time COLUMN, or --time none to shuffle the rows."

_LONGEST_LAG = 200
_PROBES = 24
_SAME = 0.9
_ROWS_TO_JUDGE = 20_000
_COLUMNS_TO_JUDGE = 200
_COMPARISONS = 10**8
_FEWEST_ROWS = 30
_SERIAL_CORRELATION = 0.9


class TimeChoice(NamedTuple):
    """The time's column, or its columns from the year down with commas between. Or else why it is in doubt."""

    column: str | None = None
    doubt: str = ""


def choose_time(relation: Relation, targets: Sequence[str], ignored: Collection[str]) -> TimeChoice:
    """A column that --ignore keeps out of the features is still the time, if no other can be."""
    predicted = set(targets)
    names = [name for name in relation.names if name not in predicted and _may_be_time(relation, name)]
    for found in (_dates(relation, names), _calendar(relation, names), _steps(relation, names, targets)):
        kept = [name for name in found if name not in ignored] or found
        if len(kept) == 1:
            return TimeChoice(kept[0])
        if kept:
            return TimeChoice(
                doubt=f"Any of {listing(kept)} could be the time of {relation.source}. {_WAY_OUT}"
            )
    for name in names:
        if name not in ignored and _holds_unread_dates(relation, name):
            example = next(filter(None, relation.text(name)))[:60]
            doubt = (
                f"'{name}' of {relation.source} seems to be the time, but '{example}' is not read as a date."
            )
            return TimeChoice(
                doubt=f"{doubt} Write dates as 2024-01-31, or give --time none to shuffle the rows."
            )
    return TimeChoice()


def time_columns(relation: Relation, time: str) -> list[str]:
    """The columns that --time or a schema names, all of which the relation must have."""
    parts = [time] if find(time, relation.places) else [part.strip() for part in time.split(",")]
    return [require(part, relation.places, relation.source) for part in parts]


def has_time(relation: Relation, time: str) -> bool:
    return bool(find(time, relation.places)) or all(find_all(time.split(","), relation.places))


def read_times(relation: Relation, time: str) -> np.ndarray:
    """Numbers in the order of time, with NaN for a row that has none."""
    expected = "a number or a date such as 2024-01-31 to serve as the time."
    first, *rest = time_columns(relation, time)
    times = as_numbers(relation, first, expected).copy()
    for name in rest:
        part = as_numbers(relation, name, expected)
        if ((part < 0) | (part >= 100)).any():
            raise UserError(
                f"--time takes one column, or several from the year down, and '{name}' is not under 100."
            )
        times = 100 * times + part
    return times


def _may_be_time(relation: Relation, name: str) -> bool:
    """A column that most rows lack, such as the day of a cancellation, is not their time."""
    is_named_so = any(pattern.fullmatch(name) for pattern in (_DATE_NAME, _DATED_NAME, _STEP_NAME))
    if not (relation.column(name).kind == "date" or is_named_so or name.lower() in _CALENDAR):
        return False
    return not _BIRTH.search(name) and 2 * len(_known(relation, name)) > len(relation)


def holds_numbers(relation: Relation, name: str) -> bool:
    """Also where leading zeros, as in 01, 02 and 03, have made the column nominal."""
    return all(level.isdecimal() for level in relation.column(name).levels)


def numbers_of(relation: Relation, name: str) -> np.ndarray:
    """The numbers that a column spells if it `holds_numbers`, and else its codes."""
    levels, values = relation.column(name).levels, relation.numbers(name)
    if not (levels and holds_numbers(relation, name)):
        return values
    return np.array([*map(float, levels), np.nan])[np.nan_to_num(values, nan=-1).astype(int)]


def _known(relation: Relation, name: str) -> np.ndarray:
    values = numbers_of(relation, name)
    return values[~np.isnan(values)]


def _varying_numbers(relation: Relation, names: Sequence[str], test: Callable[[str], object]) -> list[str]:
    numeric = [name for name in names if holds_numbers(relation, name)]
    return [name for name in numeric if np.ptp(_known(relation, name)) and test(name)]


def _dates(relation: Relation, names: Sequence[str]) -> list[str]:
    """Columns of dates, and of numbers such as 20240131 or Unix times under a fitting name."""

    def is_date(name: str) -> bool:
        values = _known(relation, name)
        if relation.column(name).kind == "date":
            return True
        if _DATE_NAME.fullmatch(name):
            return not _end_in_years(values)
        return bool(_DATED_NAME.fullmatch(name)) and (_start_with_years(values) or _are_unix_times(values))

    return _varying_numbers(relation, names, is_date)


def _start_with_years(values: np.ndarray) -> bool:
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    return bool(((year >= 1900) & (year < 2100) & (month <= 12) & (day <= 31) & (values % 1 == 0)).all())


def _end_in_years(values: np.ndarray) -> bool:
    """As 31012024 does, which is out of order as a number."""
    year = values % 10_000
    return bool(((values >= 1e6) & (values < 1e8) & (year >= 1900) & (year < 2100)).all())


def _are_unix_times(values: np.ndarray) -> bool:
    earliest, latest = _UNIX_SECONDS
    return any(earliest * unit < values.min() and values.max() < latest * unit for unit in (1, 1e3, 1e6, 1e9))


def _calendar(relation: Relation, names: Sequence[str]) -> list[str]:
    """A date that is spread over the columns year, month, day and so on."""
    parts: list[str] = []
    for part in find_all(_CALENDAR, names):
        if part is None or relation.column(part).fault or not holds_numbers(relation, part):
            break
        if parts and _known(relation, part).max() >= 100:
            break
        parts.append(part)
    time = ",".join(parts)
    return [time] if len(parts) > 1 and np.ptp(_finite(read_times(relation, time))) else []


def _finite(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)


def _steps(relation: Relation, names: Sequence[str], targets: Sequence[str]) -> list[str]:
    """Columns such as `day` or `t`, which might also be a duration or an age. Their values have to settle it."""

    def is_step(name: str) -> bool:
        if not _STEP_NAME.fullmatch(name):
            return False
        fewest = _FEWEST_YEARS if name.lower() == "year" else _FEWEST_STEPS
        if _are_regular(_known(relation, name), fewest):
            return True
        order = np.argsort(numbers_of(relation, name), kind="stable")
        is_fine = 2 * len(np.unique(_known(relation, name))) > len(relation)
        return is_fine and any(follows_its_neighbours(relation.numbers(target)[order]) for target in targets)

    return _varying_numbers(relation, names, is_step)


def _are_regular(values: np.ndarray, fewest: int) -> bool:
    """Whether most steps are equally far apart, and most have the same number of rows."""
    steps, counts = np.unique(values, return_counts=True)
    if len(steps) < fewest:
        return False
    spacings = np.diff(steps)
    are_even = np.isclose(spacings, np.median(spacings), rtol=0.01).mean() >= _MOST
    return bool(are_even and (counts == np.median(counts)).mean() >= _MOST)


def _holds_unread_dates(relation: Relation, name: str) -> bool:
    """Whether a column is named as a date, and holds many values with digits that were not read as dates."""
    column = relation.column(name)
    if not re.search(r"date|stamp|^(week|month|period|quarter|day)$", name, re.IGNORECASE):
        return False
    if holds_numbers(relation, name):
        return column.kind != "date" and _end_in_years(_known(relation, name))
    with_digits = [level for level in column.levels if re.search(r"\d", level)]
    return len(with_digits) >= max(_FEWEST_STEPS, _MOST * len(column.levels))


class Lag(NamedTuple):
    """`target` is `feature` of `rows` rows later."""

    rows: int
    target: str
    feature: str


def longest_lag(table: Table, order: np.ndarray) -> Lag | None:
    """With the rows in this `order`, the longest distance at which a feature repeats a target.

    The last training targets are then measured after a test block starts, unless a gap leaves them out.
    """
    later = [lag for lag in _lags(table, order[:_ROWS_TO_JUDGE]) if lag.rows > 0]
    return max(later, key=lambda lag: lag.rows, default=None)


def _lags(table: Table, order: np.ndarray) -> Iterator[Lag]:
    """Only rows where the target changes count, as any slow series mostly equals its own shift."""
    features = table.features
    if not isinstance(features, np.ndarray):
        return
    reach = min(_LONGEST_LAG, len(order) // 4)
    affordable = _COMPARISONS // (3 * _LONGEST_LAG * features.shape[1])
    for column in _some(len(table.target_names), min(affordable, _COLUMNS_TO_JUDGE)):
        target = table.targets[order, column]
        changes = np.flatnonzero(np.abs(np.diff(target[: len(target) - reach])) > 0) + 1
        if len(changes) < _PROBES:
            continue
        found = set()
        for lag, feature in _likely_lags(
            features, order, target, changes[_some(len(changes), _PROBES)], reach
        ):
            if (
                feature not in found
                and (features[order[changes + lag], feature] == target[changes]).mean() >= _SAME
            ):
                found.add(feature)  # A series that repeats matches again a period later.
                yield Lag(lag, table.target_names[column], table.feature_names[feature])


def _likely_lags(
    features: np.ndarray, order: np.ndarray, target: np.ndarray, probes: np.ndarray, reach: int
) -> Iterator[tuple[int, int]]:
    """Each lag and feature that matches the target at all but two of the `probes`, and so at one of the first three."""
    matches_early = [features[order[row : row + reach + 1]] == target[row] for row in probes[:3]]
    lags, columns = np.nonzero(np.any(matches_early, axis=0))
    misses = np.zeros(len(lags), dtype=int)
    for row in probes:
        misses += features[order[row + lags], columns] != target[row]
        is_possible = misses <= 2
        lags, columns, misses = lags[is_possible], columns[is_possible], misses[is_possible]
    return zip(lags.tolist(), columns.tolist(), strict=True)


def drifts_with_its_rows(table: Table) -> bool:
    """Whether a target and a feature both move slowly from row to row, though no column sorts the rows."""
    if not isinstance(table.features, np.ndarray):
        return False
    for values in (table.targets, table.features):
        columns = values[:_ROWS_TO_JUDGE, _some(values.shape[1], _COLUMNS_TO_JUDGE)].T
        if not any(map(follows_its_neighbours, columns)) or any(map(_is_sorted, columns)):
            return False
    return True


def follows_its_neighbours(series: np.ndarray) -> bool:
    """Whether each value is close to the one before, as in a random walk."""
    known = series[~np.isnan(series)]
    if len(known) < _FEWEST_ROWS:
        return False
    return bool(np.mean(np.diff(known) ** 2) < 2 * (1 - _SERIAL_CORRELATION) * known.var())


def _is_sorted(series: np.ndarray) -> bool:
    steps = np.diff(series[~np.isnan(series)])
    return bool((steps > 0).any() != (steps < 0).any())


def _some(count: int, most: int) -> np.ndarray:
    """Evenly spaced positions among `count`: at least one, and up to `most`."""
    return np.linspace(0, count - 1, min(count, max(1, most))).astype(int)
