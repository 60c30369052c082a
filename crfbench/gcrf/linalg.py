"""Inverses of many symmetric positive-definite matrices that differ only on their diagonals."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from crfbench.errors import FitError
from crfbench.support.jit import kernel

LANES = 32
"""How many matrices the kernel inverts side by side, one in each SIMD lane."""

LARGEST_FOR_LANES = 64
"""Beyond this order the lanes overflow the cache, and LAPACK is faster."""

LARGEST_FOR_FEW_LANES = 16
"""Up to this order the kernel is faster than LAPACK even for one matrix."""

SINGULAR = "The precision matrix is singular: beta is too large beside alpha."


class Inverses(NamedTuple):
    """What the models need of n inverses for each of G matrices. The inverses themselves are never held."""

    diagonals: np.ndarray  # (G, n, N)
    total: np.ndarray  # (G, N, N), the weighted sum over n
    log_determinants: np.ndarray  # (G,), the weighted sum over n, of the matrices before inversion


def invert(
    matrices: np.ndarray, added: np.ndarray | None = None, counts: np.ndarray | None = None
) -> Inverses:
    """Invert `matrices[g] + diag(added[g, i])` for every g and i.

    Args:
        matrices: (G, N, N), symmetric positive definite.
        added: (G, n, N), non-negative. By default each matrix is inverted once, as it is.
        counts: (G, n), the weight of each inverse in the sums. By default 1.
    """
    graphs, order, _ = matrices.shape
    added = np.zeros((graphs, 1, order)) if added is None else np.ascontiguousarray(added)
    if counts is None:
        counts = np.ones(added.shape[:2])
    fills_lanes = counts.size >= LANES // 2
    largest_for_kernel = LARGEST_FOR_LANES if fills_lanes else LARGEST_FOR_FEW_LANES
    method = _invert_in_lanes if order <= largest_for_kernel else _invert_with_lapack

    diagonals = np.empty(added.shape)
    pivots = np.empty(added.shape)
    total = np.zeros(matrices.shape)
    method(np.ascontiguousarray(matrices), added, counts, diagonals, pivots, total)
    if not pivots.min() > 0:
        raise FitError(SINGULAR)
    log_determinants = np.einsum("gn,gni->g", counts, np.log(pivots))
    return Inverses(diagonals, total, log_determinants)


def _invert_with_lapack(
    matrices: np.ndarray,
    added: np.ndarray,
    counts: np.ndarray,
    diagonals: np.ndarray,
    pivots: np.ndarray,
    total: np.ndarray,
) -> None:
    """Fill the last three arrays by LAPACK's Cholesky routines, one matrix at a time."""
    diagonal = slice(None, None, matrices.shape[2] + 1)  # of a flattened matrix
    for graph, matrix in enumerate(matrices):
        upper = total[graph]
        for row, count in enumerate(counts[graph]):
            work = matrix.copy()
            work.ravel()[diagonal] += added[graph, row]
            factor, failed = lapack.dpotrf(work.T, lower=True, overwrite_a=True)
            pivots[graph, row] = 0 if failed else factor.diagonal() ** 2
            inverse, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
            diagonals[graph, row] = inverse.diagonal()
            upper += count * inverse.T
        upper += upper.T
        upper.ravel()[diagonal] /= 2


@kernel
def _invert_in_lanes(
    matrices: np.ndarray,
    added: np.ndarray,
    counts: np.ndarray,
    diagonals: np.ndarray,
    pivots: np.ndarray,
    total: np.ndarray,
) -> None:
    """Fill the last three arrays, with the matrix index innermost so that every step vectorises."""
    graphs, rows, order = added.shape
    lanes = min(LANES, graphs * rows)
    work = np.empty((order, order, lanes))
    column = np.empty((order, lanes))
    lane_pivots = np.empty((order, lanes))
    for first in range(0, graphs * rows, lanes):
        for lane in range(lanes):
            graph, row = divmod(min(first + lane, graphs * rows - 1), rows)  # Spare lanes repeat the last.
            for i in range(order):
                for j in range(i + 1):
                    work[i, j, lane] = matrices[graph, i, j]
                work[i, i, lane] += added[graph, row, i]
        _sweep(work, column, lane_pivots)
        for lane in range(min(lanes, graphs * rows - first)):
            graph, row = divmod(first + lane, rows)
            count = counts[graph, row]
            for i in range(order):
                diagonals[graph, row, i] = -work[i, i, lane]
                pivots[graph, row, i] = lane_pivots[i, lane]
                for j in range(i + 1):
                    total[graph, i, j] -= count * work[i, j, lane]
    for graph in range(graphs):
        for i in range(order):
            for j in range(i):
                total[graph, j, i] = total[graph, i, j]


@kernel
def _sweep(work: np.ndarray, column: np.ndarray, pivots: np.ndarray) -> None:
    """Turn the lower triangles in `work` (N, N, lanes) into those of minus their inverses.

    This is the sweep operator, a symmetric Gauss-Jordan elimination. Its pivots multiply to the determinant.
    """
    order, lanes = column.shape
    scaled = np.empty((order, lanes))
    for k in range(order):
        for lane in range(lanes):
            pivots[k, lane] = work[k, k, lane]
            scaled[k, lane] = -1 / work[k, k, lane]
        for i in range(order):
            if i != k:
                high, low = max(i, k), min(i, k)
                for lane in range(lanes):
                    column[i, lane] = work[high, low, lane]
                    scaled[i, lane] = -work[high, low, lane] * scaled[k, lane]
        for i in range(order):
            for j in range(i + 1):
                if i == k or j == k:
                    other = j if i == k else i
                    for lane in range(lanes):
                        work[i, j, lane] = scaled[other, lane]
                else:
                    for lane in range(lanes):
                        work[i, j, lane] -= scaled[i, lane] * column[j, lane]
