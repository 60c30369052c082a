"""The two ways in which GCRFBC-fast uses clusters: to share covariances, or to share ξ."""

import numpy as np
from scipy import sparse
from scipy.special import expit

from crfbench.gcrf.batches import Batch
from crfbench.gcrf.bound import Bound
from crfbench.gcrf.clustering import Clusterer, hard_membership, nearest
from crfbench.gcrf.field import Field, Weights, marginals
from crfbench.gcrf.inputs import Problem

GROUPS = ("instance", "cell")


def instance_membership(problem: Problem, weights: Weights, clusterer: Clusterer) -> sparse.csr_array:
    """Cluster the instances by σ(μ), and return their membership (M, C)."""
    probability = expit(marginals(problem, weights)[0])
    return clusterer.of_points(np.where(problem.null, 0.5, probability)).membership


def representative_xi(
    problem: Problem, batches: list[Batch], weights: Weights, clusterer: Clusterer
) -> np.ndarray:
    """Cluster the known cells by their ξ under the coarsest bound, and return the shared ξ (M, N).

    Each cell takes the ξ of the cell nearest its cluster's centre. The slides cluster σ(μ) as a stand-in
    for ξ, but that lumps all confident cells together, and the fit then shrinks their logits to suit.
    """
    bound, xi, known = coarsest_bound(len(problem.null)), np.empty(problem.null.shape), problem.known
    for batch in batches:
        xi[batch.rows] = bound.posterior(Field(batch, weights)).xi
    centres, membership = clusterer.of_values(xi[known])
    ascending = np.sort(xi[known])
    xi[known] = membership @ ascending[nearest(ascending, centres[:, 0])]
    return xi


def coarsest_bound(instances: int) -> Bound:
    """The bound with a single cluster. It is the cheapest, and its maximum lies very near the exact one."""
    return Bound(membership=hard_membership(np.zeros(instances, dtype=int), 1))
