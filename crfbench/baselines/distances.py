"""Manhattan distances. For dense rows, scikit-learn's take several times as long as a loop that vectorises."""

import numpy as np
from sklearn.metrics.pairwise import manhattan_distances

from crfbench.jit import kernel
from crfbench.problem import Matrix


def manhattan(rows: Matrix, others: Matrix) -> np.ndarray:
    """(rows, others), in float64."""
    if isinstance(rows, np.ndarray) and isinstance(others, np.ndarray):
        if rows.shape[1] != others.shape[1]:
            raise ValueError(f"Rows of {rows.shape[1]} and of {others.shape[1]} values have no distance.")
        return _between_dense(np.ascontiguousarray(rows), np.ascontiguousarray(others))
    return manhattan_distances(rows, others)


@kernel
def _between_dense(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    distances = np.empty((len(rows), len(others)))
    for i in range(len(rows)):
        for j in range(len(others)):
            total = 0.0
            for column in range(rows.shape[1]):
                total += abs(np.float64(rows[i, column]) - np.float64(others[j, column]))
            distances[i, j] = total
    return distances
