"""Landmarks for a kernel that lie among the training rows and give none of them away.

This is microaggregation: like rows are put in disjoint clusters, and only the clusters' centres are used.
"""

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import manhattan_distances

from crfbench.baselines.scaling import FEWEST_ROWS
from crfbench.problem import Dependence, Matrix
from crfbench.support.jit import kernel

_LEAST_POOL = 50
_NEAR_COPY = 0.25
"""Rows of one group count as copies within this share of the mean distance between rows."""
_TRIED_IN_A_ROUND = 0.25
_MOST_PER_CENTRE = 10
_NEAR_CENTRES = 5
_STEP = (0.15, 0.6)
"""A landmark's distance from its centre, as a share of that between two neighbouring centres."""


def make_landmarks(
    features: Matrix, dependence: Dependence, most: int, generator: np.random.Generator
) -> Matrix:
    """At most `most` points, from as many rows. With too few distinct rows for a cluster, only the origin."""
    pool = generator.permutation(features.shape[0])[: max(most, _LEAST_POOL)]
    features = features[pool]
    distances = manhattan(features, features)
    clusters = _clusters(distances, _distinct(distances, dependence.take(pool).groups))
    if not len(clusters):
        return np.zeros((1, features.shape[1]), np.float32)
    return _scattered(_centres(features, clusters), most, generator)


def _distinct(distances: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The rows that are no copy of an earlier one. The centre of copies would be the row itself."""
    are_copies = distances == 0
    if groups is not None:
        are_copies |= (groups[:, None] == groups) & (distances < _NEAR_COPY * distances.mean())
    return np.flatnonzero(~np.tril(are_copies, -1).any(axis=1))


def _clusters(distances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(clusters, FEWEST_ROWS): disjoint sets of a row and its nearest, with the tightest taken first.

    At least as many rows stay out, since the columns' means less the centres would show a single one.
    """
    most = len(rows) // FEWEST_ROWS - 1
    clusters: list[np.ndarray] = []
    while len(clusters) < most:
        remaining = distances[np.ix_(rows, rows)]
        nearest = np.argpartition(remaining, FEWEST_ROWS - 1, axis=1)[:, :FEWEST_ROWS]
        widths = np.take_along_axis(remaining, nearest, axis=1).sum(axis=1)
        tightest = np.argsort(widths, kind="stable")[: int(_TRIED_IN_A_ROUND * len(rows))]
        is_free = np.ones(len(rows), dtype=bool)
        for members in nearest[tightest]:
            if is_free[members].all():
                is_free[members] = False
                clusters.append(rows[members])
        rows = rows[is_free]
    return np.array(clusters[: max(most, 0)])


def _centres(features: Matrix, clusters: np.ndarray) -> Matrix:
    """Each cluster's mean, but 0 in a column that only one of its rows fills, whose value the mean would show."""
    totals = _combinations(features, clusters, np.ones(clusters.shape))
    filled = _combinations(features != 0, clusters, np.ones(clusters.shape))
    return totals * (filled > 1) / FEWEST_ROWS


def _scattered(centres: Matrix, most: int, generator: np.random.Generator) -> Matrix:
    """Several points around each centre, each displaced along the line from some centre to one near it.

    They are made of the centres alone, and let the kernel tell apart the rows around one.
    """
    count = centres.shape[0]
    centre_of_point = np.tile(np.arange(count), _MOST_PER_CENTRE)[:most]
    by_distance = np.argsort(manhattan(centres, centres), axis=1, kind="stable")
    start = generator.integers(count, size=len(centre_of_point))
    rank = generator.integers(1, _NEAR_CENTRES + 1, size=len(centre_of_point))
    end = by_distance[start, np.minimum(rank, count - 1)]
    step = generator.uniform(*_STEP, size=len(centre_of_point))
    weights = np.column_stack([np.ones(len(centre_of_point)), step, -step])
    return _combinations(centres, np.column_stack([centre_of_point, start, end]), weights)


def _combinations(points: Matrix, rows: np.ndarray, weights: np.ndarray) -> Matrix:
    """Σ_k weights[i, k]·points[rows[i, k]] for each i, in float32, and sparse if `points` is."""
    places = np.indices(rows.shape, np.int32)[0].ravel(), rows.astype(np.int32).ravel()
    mixing = sparse.csr_array((weights.ravel(), places), (len(rows), points.shape[0]), np.float32)
    return mixing @ points.astype(np.float32)


def manhattan(rows: Matrix, others: Matrix) -> np.ndarray:
    """(rows, others), in float64. For dense rows, scikit-learn takes several times as long as this loop."""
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
