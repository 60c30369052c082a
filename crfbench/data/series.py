"""Signs that a table's rows are a series: a feature that repeats a target later, and values that drift."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crfbench.problem import Table

_LONGEST_LAG = 200
_PROBES = 24
_SAME = 0.9
_ROWS_TO_JUDGE = 20_000
_COLUMNS_TO_JUDGE = 200
_COMPARISONS = 10**8
_FEWEST_ROWS = 30
_SERIAL_CORRELATION = 0.9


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
