"""The dense and the sparse linear algebra behind one interface."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from crfbench.gcrf import batches, field, gaussian, logistic
from crfbench.gcrf.field import Weights
from crfbench.gcrf.inputs import Problem
from crfbench.gcrf.sparse import field as sparse_field
from crfbench.gcrf.sparse import likelihoods as sparse_likelihoods
from crfbench.gcrf.sparse.graphs import SparseGraphs


class Solver(NamedTuple):
    """Each solver has its own kind of batch and of likelihood, which only its own functions look into."""

    split: Callable[..., list[Any]]
    mean_degrees: Callable[[list[Any]], np.ndarray]
    evaluate: Callable[[Any, list[Any], Weights], tuple[float, Weights]]
    gaussian_likelihood: Callable[[Any], Any]
    bernoulli_likelihood: Callable[[Any], Any]
    moments: Callable[[Problem, Weights, bool], tuple[np.ndarray, np.ndarray]]


DENSE = Solver(
    batches.split,
    batches.mean_degrees,
    field.evaluate,
    gaussian.gaussian_likelihood,
    logistic.bernoulli_likelihood,
    gaussian.moments,
)
SPARSE = Solver(
    sparse_field.split,
    sparse_field.mean_degrees,
    sparse_field.evaluate,
    sparse_likelihoods.gaussian_likelihood,
    sparse_likelihoods.bernoulli_likelihood,
    sparse_likelihoods.moments,
)


def solver_for(problem: Problem) -> Solver:
    return SPARSE if isinstance(problem.graphs, SparseGraphs) else DENSE
