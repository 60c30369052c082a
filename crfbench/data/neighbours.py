"""Graphs built from features, and the `digits` graph that is one."""

import numpy as np

from crfbench.data.columns.features import filled
from crfbench.limits import require_memory
from crfbench.problem import Matrix, dense

_DISTANCES_AT_ONCE = 2**22
_FEW_DIMENSIONS = 8  # Beyond about this many, a tree is slower than comparing every pair.
_GROUPS_PER_NEIGHBOUR = 32
_ROUNDING = 1e-12

_BITS = 25
_HEADROOM = 1.5


def nearest_neighbour_edges(features: Matrix, neighbours: int) -> np.ndarray:
    """(2, rows × neighbours): each row with its nearest others. A tie goes to the earlier row.

    Distances are exact, so that every machine finds the same ties.
    """
    count = features.shape[0]
    require_memory(100 * count * neighbours, f"--knn {neighbours}", "Ask for fewer neighbours.")
    points = on_exact_grid(features.astype(np.float64))
    halves, step = (points * points).sum(axis=1) / 2, max(1, _DISTANCES_AT_ONCE // count)
    others, is_settled = np.empty((count, neighbours), np.int64), np.zeros(count, dtype=bool)
    if isinstance(points, np.ndarray) and count > step and points.shape[1] <= _FEW_DIMENSIONS:
        others, is_settled = _by_tree(points, neighbours)
    unsettled = np.flatnonzero(~is_settled)
    for start in range(0, len(unsettled), step):
        rows = unsettled[start : start + step]
        products = dense(points[rows] @ points.T)
        distances = np.subtract(halves, products, out=products)  # half the square, less the row's own
        distances[np.arange(len(rows)), rows] = np.inf
        others[rows] = _smallest(distances, neighbours)
    return np.stack([np.repeat(np.arange(count), neighbours), np.sort(others).ravel()])


def _by_tree(points: np.ndarray, neighbours: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest others, and whether the next is so much further that no tie can change them."""
    from scipy.spatial import KDTree

    distances, found = KDTree(points).query(points, neighbours + 2)
    is_settled = distances[:, -1] > (1 + _ROUNDING) * distances[:, -2]
    itself_last = np.argsort(found[:, :-1] == np.arange(len(points))[:, None], axis=1, kind="stable")
    return np.take_along_axis(found, itself_last[:, :-1], axis=1), is_settled


def _smallest(distances: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` least values. The minima of groups of columns rule out nearly all."""
    rows, width = distances.shape
    groups = min(width, _GROUPS_PER_NEIGHBOUR * count)
    minima = distances[:, : width - width % groups].reshape(rows, -1, groups).min(axis=1)
    bound = np.partition(minima, count - 1, axis=1)[:, [count - 1]]
    row, column = np.divmod(np.flatnonzero(distances <= bound), width)
    ranked = column[np.lexsort((distances[row, column], row))]
    return ranked[np.searchsorted(row, np.arange(rows))[:, None] + np.arange(count)]


def on_one_scale(features: Matrix) -> Matrix:
    """Features whose distances do not depend on their units. A missing value is an ordinary one.

    Dense columns are standardised. Sparse ones, such as counts of words, are compared by their cosine.
    """
    from sklearn.preprocessing import maxabs_scale, normalize, scale

    values = maxabs_scale(filled(features))
    return scale(values, with_mean=False) if isinstance(values, np.ndarray) else normalize(values)


def on_exact_grid(vectors: Matrix) -> Matrix:
    """The rows of a float64 matrix, rounded to about seven digits of the longest.

    Each value becomes a multiple of one power of two, and no row is longer than 1.5·2²⁵ of those. So every
    partial sum of a dot product of such rows is a whole number of units under 2⁵², which float64 holds.
    """
    longest = np.sqrt((vectors * vectors).sum(axis=1).max())
    _, exponent = np.frexp(longest / _HEADROOM)
    unit = np.ldexp(1.0, exponent - _BITS)
    return np.rint(vectors / unit) * unit
