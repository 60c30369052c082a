"""Nearest-neighbour graphs, with distances that are exact and so the same on any processor."""

import numpy as np

from crfbench.data.columns.features import impute_zeros
from crfbench.problem import Matrix, dense
from crfbench.support.limits import require_memory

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
    step = max(1, _DISTANCES_AT_ONCE // count)
    if isinstance(points, np.ndarray) and count > step and points.shape[1] <= _FEW_DIMENSIONS:
        nearest, may_have_tie = _search_kd_tree(points, neighbours)
        remaining = np.flatnonzero(may_have_tie)
    else:
        nearest = np.empty((count, neighbours), np.int64)
        remaining = np.arange(count)
    half_squared_norms = (points * points).sum(axis=1) / 2
    for start in range(0, len(remaining), step):
        rows = remaining[start : start + step]
        products = dense(points[rows] @ points.T)
        # For one x, |y|²/2 − x·y ranks the points y as |x − y| does.
        distances = np.subtract(half_squared_norms, products, out=products)
        distances[np.arange(len(rows)), rows] = np.inf
        nearest[rows] = _smallest(distances, neighbours)
    return np.stack([np.repeat(np.arange(count), neighbours), np.sort(nearest).ravel()])


def _search_kd_tree(points: np.ndarray, neighbours: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest others, and whether the next one is so close that it may tie with the last of them."""
    from scipy.spatial import KDTree

    distances, found = KDTree(points).query(points, neighbours + 2)
    may_have_tie = distances[:, -1] <= (1 + _ROUNDING) * distances[:, -2]
    is_itself = found[:, :-1] == np.arange(len(points))[:, None]
    itself_last = np.argsort(is_itself, axis=1, kind="stable")
    return np.take_along_axis(found, itself_last[:, :-1], axis=1), may_have_tie


def _smallest(distances: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's `count` least values.

    The minima of groups of columns give an upper bound on those values, so only a few columns need sorting.
    """
    rows, width = distances.shape
    groups = min(width, _GROUPS_PER_NEIGHBOUR * count)
    minima = distances[:, : width - width % groups].reshape(rows, -1, groups).min(axis=1)
    bound = np.partition(minima, count - 1, axis=1)[:, [count - 1]]
    row, column = np.divmod(np.flatnonzero(distances <= bound), width)
    ranked = column[np.lexsort((distances[row, column], row))]
    return ranked[np.searchsorted(row, np.arange(rows))[:, None] + np.arange(count)]


def scale_for_distances(features: Matrix) -> Matrix:
    """Features whose distances do not depend on their units. A missing value is imputed.

    Dense columns are standardised. Sparse ones, such as counts of words, are compared by their cosine.
    """
    from sklearn.preprocessing import maxabs_scale, normalize, scale

    values = maxabs_scale(impute_zeros(features))
    return scale(values, with_mean=False) if isinstance(values, np.ndarray) else normalize(values)


def on_exact_grid(vectors: Matrix) -> Matrix:
    """The rows of a float64 matrix, rounded to about seven digits of the longest, so that their products are exact.

    Processors and BLAS libraries differ in the order of a sum, which does not matter where no step has to round.
    Each value becomes a multiple of one power of two, and no row is longer than 1.5·2²⁵ of those. So every
    partial sum of a dot product of such rows is a whole number of units under 2⁵², which float64 holds.
    """
    longest = np.sqrt((vectors * vectors).sum(axis=1).max())
    _, exponent = np.frexp(longest / _HEADROOM)
    unit = np.ldexp(1.0, exponent - _BITS)
    return np.rint(vectors / unit) * unit
