"""The Gaussian field that every model shares, and the chain rule from it back to α and β.

With base predictions R and the Laplacians L_l of the graphs, one instance has

    Q = 2·(Σ_k α_k·I + Σ_l β_l·L_l)      b = 2·R·α      Σ = Q⁻¹      μ = Σ·b

A model adds a likelihood, which scores the targets under N(μ, Σ).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from crfbench.gcrf.batches import Batch, split
from crfbench.gcrf.inputs import Problem
from crfbench.gcrf.linalg import invert


class Weights(NamedTuple):
    """α (K,) and β (L,), or derivatives with respect to them."""

    alpha: np.ndarray
    beta: np.ndarray


class Score(NamedTuple):
    """A likelihood's value on a batch, and its derivatives with respect to b and Q."""

    value: float
    by_linear: np.ndarray  # (G, n, N)
    by_precision: np.ndarray  # (G, N, N), summed over n; only its symmetric part matters


class Field:
    """N(μ, Σ) for every instance of a batch."""

    def __init__(self, batch: Batch, weights: Weights) -> None:
        self.batch = batch
        self.precision = batch.precision(weights.alpha.sum(), weights.beta)
        self.variance, self.covariance, self.log_determinant = invert(self.precision)
        linear = batch.predictions.reshape(-1, len(weights.alpha)) @ (2 * weights.alpha)
        self.mean = linear.reshape(batch.targets.shape) @ self.covariance

    def score_posterior(self, value: float, shift: np.ndarray, total_covariance: np.ndarray) -> Score:
        """The derivatives of a log marginal likelihood, from the moments of its posterior N(m, V).

            ∂/∂b = m − μ        ∂/∂Q = ½·Σ_instances (Σ + μμᵀ − V − mmᵀ)

        Args:
            value: The log marginal likelihood, or a lower bound that this posterior maximises.
            shift: m − μ, as (G, n, N).
            total_covariance: V summed over the instances of each graph, as (G, N, N).
        """
        spread = shift.shape[1] * self.covariance - total_covariance
        return Score(value, shift, spread / 2 - shift.mT @ (self.mean + shift / 2))


Likelihood = Callable[[Field], Score]


def evaluate(likelihood: Likelihood, batches: list[Batch], weights: Weights) -> tuple[float, Weights]:
    """A likelihood summed over all instances, and its gradient with respect to α and β."""
    value, by_alpha, by_beta = 0.0, np.zeros(len(weights.alpha)), np.zeros(len(weights.beta))
    for batch in batches:
        score = likelihood(Field(batch, weights))
        by_total, by_graph = batch.by_weights(score.by_precision)
        value += score.value
        by_alpha += 2 * (score.by_linear.ravel() @ batch.predictions.reshape(-1, len(by_alpha))) + by_total
        by_beta += by_graph
    return float(value), Weights(by_alpha, by_beta)


def marginals(problem: Problem, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """μ and the diagonal of Σ, each (M, N), with NaN at null outputs."""
    mean, variance = np.empty(problem.null.shape), np.empty(problem.null.shape)
    for batch in split(problem):
        field = Field(batch, weights)
        mean[batch.rows], variance[batch.rows] = field.mean, field.variance
    mean[problem.null] = variance[problem.null] = np.nan
    return mean, variance
