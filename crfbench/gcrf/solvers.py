"""The choice between dense and sparse linear algebra, which follows from how the graphs are held."""

from typing import Protocol

import numpy as np

from crfbench.gcrf import likelihoods
from crfbench.gcrf.field import DenseSolver, Weights
from crfbench.gcrf.inputs import FieldData
from crfbench.gcrf.sparse import field as sparse_field
from crfbench.gcrf.sparse.field import SparseSolver
from crfbench.gcrf.sparse.graphs import SparseGraphs


class Solver(Protocol):
    """One likelihood of some data, as a function of the weights."""

    data: FieldData

    def evaluate(self, weights: Weights) -> tuple[float, Weights]:
        """The likelihood summed over all instances, and its gradient with respect to α and β."""

    def mean_degrees(self) -> np.ndarray:
        """Each graph's mean weighted degree, as (L,)."""

    def take(self, rows: np.ndarray) -> "Solver":
        """The same likelihood on these instances alone."""


def gaussian_solver(data: FieldData) -> Solver:
    """The log-likelihood of real targets."""
    if isinstance(data.graphs, SparseGraphs):
        return SparseSolver(data, sparse_field.gaussian_likelihood, by_known=True)
    return DenseSolver(data, likelihoods.gaussian_likelihood, by_known=True)


def bernoulli_solver(data: FieldData) -> Solver:
    """The log-likelihood of labels whose logits are μ."""
    if isinstance(data.graphs, SparseGraphs):
        return SparseSolver(data, sparse_field.bernoulli_likelihood)
    return DenseSolver(data, likelihoods.bernoulli_likelihood)


def moments(data: FieldData, weights: Weights, *, variances: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every output's mean and variance given the known targets, each (M, N), with NaN at null outputs.

    Without `variances`, the sparse solver saves their cost and leaves them NaN.
    """
    if isinstance(data.graphs, SparseGraphs):
        return sparse_field.conditionals(data, weights, variances=variances)
    if data.known.any():
        return likelihoods.conditionals(data, weights)
    return likelihoods.marginals(data, weights)
