"""One posterior covariance for the instances of a batch that have the same graph and the same cluster.

Under soft membership an instance takes the blend Σ_c p_c·V_c. Its entropy is at least the blend of the
entropies, so the bound of `crfbench.gcrf.bound` is still a lower bound.

The kernels take the membership (M, C) in its CSR parts, and `rows` (G, n), the batch's places in it.
"""

import numpy as np
from scipy import sparse

from crfbench.gcrf.linalg import Inverses, invert
from crfbench.jit import kernel


def invert_shared(
    precision: np.ndarray, curvature: np.ndarray, rows: np.ndarray, membership: sparse.csr_array
) -> Inverses:
    """Like `invert`, with each instance's `curvature` (G, n, N) replaced by its cluster's mean."""
    members = rows, membership.indptr, membership.indices, membership.data
    counts = np.zeros((len(rows), membership.shape[1]))
    sums, diagonals = np.zeros((*counts.shape, curvature.shape[2])), np.zeros(curvature.shape)
    _collect(*members, curvature, sums, counts)
    shared = invert(precision, sums / np.where(counts > 0, counts, 1)[:, :, None], counts)
    _blend(*members, shared.diagonals, diagonals)
    return Inverses(diagonals, shared.total, shared.log_determinant)


@kernel
def _collect(
    rows: np.ndarray,
    starts: np.ndarray,
    clusters: np.ndarray,
    shares: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add each instance's `values` (G, n, N) to its clusters' `sums` (G, C, N) and `counts` (G, C)."""
    for graph in range(len(rows)):
        for instance, row in enumerate(rows[graph]):
            for entry in range(starts[row], starts[row + 1]):
                cluster, share = clusters[entry], shares[entry]
                counts[graph, cluster] += share
                for output in range(values.shape[2]):
                    sums[graph, cluster, output] += share * values[graph, instance, output]


@kernel
def _blend(
    rows: np.ndarray,
    starts: np.ndarray,
    clusters: np.ndarray,
    shares: np.ndarray,
    values: np.ndarray,
    blends: np.ndarray,
) -> None:
    """Add to each instance's row of `blends` (G, n, N) its shares of its clusters' `values` (G, C, N)."""
    for graph in range(len(rows)):
        for instance, row in enumerate(rows[graph]):
            for entry in range(starts[row], starts[row + 1]):
                cluster, share = clusters[entry], shares[entry]
                for output in range(values.shape[2]):
                    blends[graph, instance, output] += share * values[graph, cluster, output]
