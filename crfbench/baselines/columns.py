"""Statistics of each column of a table of outputs, in which NaN is unknown."""

import numpy as np


def averages(targets: np.ndarray, binary: bool = False) -> np.ndarray:
    """The mean of each column's known values, or 0. Labels get half a row each way, to stay inside (0, 1)."""
    totals, counts = np.nansum(targets, axis=0), (~np.isnan(targets)).sum(axis=0)
    return (totals + 0.5) / (counts + 1) if binary else totals / np.maximum(counts, 1)


def varying(values: np.ndarray) -> np.ndarray:
    """Whether each column has two different known values."""
    return np.fmax.reduce(values, initial=-np.inf) > np.fmin.reduce(values, initial=np.inf)


def spreads(values: np.ndarray) -> np.ndarray:
    """The standard deviation of each column's known values, or 1 where they do not vary."""
    return np.where(varying(values), np.sqrt(averages((values - averages(values)) ** 2)), 1.0)
