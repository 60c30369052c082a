"""Signs that a table's rows are a time series: a feature that repeats a target later, and values that drift."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crfbench.problem import Table, steps_of

_MAX_LAG = 200
_PROBE_ROWS = 24
_ALLOWED_MISSES = 2
_MIN_MATCHING_SHARE = 0.9
_ROWS_TO_CHECK = 20_000
_COLUMNS_TO_CHECK = 200
_MAX_COMPARISONS = 10**8
_MIN_ROWS = 30
_MIN_AUTOCORRELATION = 0.9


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
    """Whether a target and a feature both move slowly from row to row, though no column sorts the rows."""
    if not isinstance(table.features, np.ndarray):
        return False
    for values in (table.targets, table.features):
        columns = values[:_ROWS_TO_CHECK, _evenly_spaced(values.shape[1], _COLUMNS_TO_CHECK)].T
        if not any(map(is_autocorrelated, columns)) or any(map(_is_sorted, columns)):
            return False
    return True


def is_autocorrelated(series: np.ndarray) -> bool:
    """Whether each value is close to the one before, as in a random walk. This is the Durbin–Watson statistic."""
    known = series[~np.isnan(series)]
    if len(known) < _MIN_ROWS:
        return False
    return bool(np.mean(np.diff(known) ** 2) < 2 * (1 - _MIN_AUTOCORRELATION) * known.var())


def _is_sorted(series: np.ndarray) -> bool:
    steps = np.diff(series[~np.isnan(series)])
    return bool((steps > 0).any() != (steps < 0).any())


def _evenly_spaced(count: int, limit: int) -> np.ndarray:
    """Evenly spaced positions among `count`: at least one, and up to `limit`."""
    return np.linspace(0, count - 1, min(count, max(1, limit))).astype(int)
