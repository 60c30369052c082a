"""The clusters of GCRFBC-fast, and its two uses for them: to share covariances, or to share ξ.

The clusterers are scikit-learn's, fitted briefly on a sample of the distinct points. So a repeated row counts
once in forming the clusters, and so does a row of any sample weight.
"""

import warnings
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from crfbench.gcrf.bound import Bound
from crfbench.gcrf.field import DenseSolver, Field, Weights
from crfbench.gcrf.inputs import FieldData
from crfbench.gcrf.likelihoods import marginals

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

GROUPS = ("instance", "cell")
CLUSTERERS = ("kmeans", "minibatch-kmeans", "gmm", "gmm-prob")

SMALLEST_SAMPLE = 1000
SAMPLE_PER_CLUSTER = 2
MAX_ITERATIONS = 10
"""Any partition gives a valid bound, and a better one tightens it little, so the clusterer stops early."""

LEAST_VARIANCE = 1e-10
SMALLEST_MEMBERSHIP = 1e-3
"""A soft membership under this fraction of the point's largest is dropped."""

ASSIGNMENT_ENTRIES = 2**20
"""Points are assigned in pieces that have at most this many distances to the centres."""


class Clusters(NamedTuple):
    """C clusters of P points in D dimensions."""

    centres: np.ndarray  # (C, D)
    membership: sparse.csr_array  # (P, C), each row summing to 1


class Clusterer(NamedTuple):
    """One of `CLUSTERERS`, with the most clusters that it may form and its seed."""

    name: str
    clusters: int
    seed: int

    @property
    def sample_size(self) -> int:
        return max(SMALLEST_SAMPLE, SAMPLE_PER_CLUSTER * self.clusters)

    @property
    def is_mixture(self) -> bool:
        return self.name in ("gmm", "gmm-prob")

    def cluster_points(self, points: np.ndarray) -> Clusters:
        """Cluster `points` (P, D) in the unit cube. If few enough are distinct, each is a cluster."""
        points = np.ascontiguousarray(points)
        keys = points.view(f"V{points[0].nbytes}")[:, 0]
        _, distinct, labels = np.unique(keys, return_index=True, return_inverse=True)
        if len(distinct) <= self.clusters:
            return Clusters(points[distinct], hard_membership(labels, len(distinct)))
        shuffled = np.random.default_rng(self.seed).permutation(np.sort(distinct))
        model = self._fit(points[shuffled[: self.sample_size]])
        pieces = np.array_split(points, ceil(len(points) * self.clusters / ASSIGNMENT_ENTRIES))
        membership = sparse.vstack([self._membership(model, piece) for piece in pieces], format="csr")
        centres = model.means_ if self.is_mixture else model.cluster_centers_
        return Clusters(centres, membership)

    def cluster_values(self, values: np.ndarray) -> Clusters:
        """Cluster positive `values` (P,) through their quantiles. Each joins the quantile nearest to it."""
        distinct = np.unique(values)
        ranks = np.linspace(0, len(distinct) - 1, min(len(distinct), self.sample_size))
        quantiles = distinct[ranks.round().astype(int)]
        largest = quantiles[-1]
        centres, membership = self.cluster_points(quantiles[:, None] / largest)
        return Clusters(centres * largest, membership[_nearest(quantiles, values)])

    def _fit(self, sample: np.ndarray) -> "BaseEstimator":
        from sklearn.cluster import KMeans, MiniBatchKMeans
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        settings = {"n_init": 1, "max_iter": MAX_ITERATIONS, "random_state": self.seed}
        if self.is_mixture:
            model = GaussianMixture(
                self.clusters, covariance_type="diag", reg_covar=LEAST_VARIANCE, **settings
            )
        elif self.name == "kmeans":
            model = KMeans(self.clusters, **settings)
        else:
            model = MiniBatchKMeans(self.clusters, **settings)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            return model.fit(sample)

    def _membership(self, model: "BaseEstimator", points: np.ndarray) -> sparse.csr_array:
        if self.name != "gmm-prob":
            return hard_membership(model.predict(points), self.clusters)
        shares = model.predict_proba(points)
        shares[shares < SMALLEST_MEMBERSHIP * shares.max(axis=1, keepdims=True)] = 0
        return sparse.csr_array(shares / shares.sum(axis=1, keepdims=True))


def hard_membership(labels: np.ndarray, clusters: int) -> sparse.csr_array:
    """The membership matrix in which each point belongs wholly to the cluster that `labels` names."""
    points = len(labels)
    return sparse.csr_array((np.ones(points), labels, np.arange(points + 1)), (points, clusters))


def coarsest_bound(instances: int) -> Bound:
    """The bound with a single cluster. It is the cheapest, and its maximum lies very near the exact one."""
    return Bound(membership=hard_membership(np.zeros(instances, dtype=int), 1))


def instance_membership(data: FieldData, weights: Weights, clusterer: Clusterer) -> sparse.csr_array:
    """Cluster the instances by σ(μ), and return their membership (M, C)."""
    mean, _ = marginals(data, weights)
    probability = np.where(data.null, 0.5, expit(mean))
    return clusterer.cluster_points(probability).membership


def shared_xi(solver: DenseSolver, weights: Weights, clusterer: Clusterer) -> np.ndarray:
    """Cluster the known cells by their ξ under the coarsest bound, and return the shared ξ (M, N).

    Each cell takes the ξ of the cell nearest its cluster's centre. Petrović's slides cluster σ(μ) as a stand-in
    for ξ, but that lumps all confident cells together, and the fit then shrinks their logits to suit.
    """
    known = solver.data.known
    bound = coarsest_bound(len(known))
    xi = np.empty(known.shape)
    for batch in solver.batches:
        xi[batch.rows] = bound.posterior(Field(batch, weights)).xi
    centres, membership = clusterer.cluster_values(xi[known])
    ascending = np.sort(xi[known])
    representatives = ascending[_nearest(ascending, centres[:, 0])]
    xi[known] = membership @ representatives
    return xi


def _nearest(ascending: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each of `values`, the position of the closest entry in `ascending`."""
    midpoints = (ascending[1:] + ascending[:-1]) / 2
    return np.searchsorted(midpoints, values)
