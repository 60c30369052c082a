"""Statistics of each column of a table of outputs, in which NaN is unknown."""

import numpy as np


def weigh_rows(values: np.ndarray, sample_weight: np.ndarray | None) -> np.ndarray:
    """Each row of `values` (rows, columns) times its weight."""
    return values if sample_weight is None else values * sample_weight[:, None]


def take_weights(sample_weight: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    """The weights of some rows, if there are weights."""
    return None if sample_weight is None else sample_weight[rows]


def averages(
    targets: np.ndarray, binary: bool = False, sample_weight: np.ndarray | None = None
) -> np.ndarray:
    """The mean of each column's known values, or 0. Labels get half a row each way, to stay inside (0, 1)."""
    totals = np.nansum(weigh_rows(targets, sample_weight), axis=0)
    counts = weigh_rows(~np.isnan(targets), sample_weight).sum(axis=0)
    if binary:
        return (totals + 0.5) / (counts + 1)
    return totals / np.where(counts > 0, counts, 1)


def varying(values: np.ndarray) -> np.ndarray:
    """Whether each column has two different known values."""
    return np.fmax.reduce(values, initial=-np.inf) > np.fmin.reduce(values, initial=np.inf)


def spreads(values: np.ndarray, sample_weight: np.ndarray | None = None) -> np.ndarray:
    """The standard deviation of each column's known values, or 1 where they do not vary."""
    deviations = values - averages(values, sample_weight=sample_weight)
    variances = averages(deviations**2, sample_weight=sample_weight)
    return np.where(varying(values), np.sqrt(variances), 1.0)
