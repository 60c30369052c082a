"""The Gaussian CRF for real outputs."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from crfbench.gcrf.base import FieldModel
from crfbench.gcrf.batches import split
from crfbench.gcrf.coordinates import Scale
from crfbench.gcrf.field import Field, Score, Weights, evaluate, marginals
from crfbench.gcrf.inputs import Graphs, Problem, labelled_problem, unlabelled_problem, with_targets
from crfbench.gcrf.linalg import invert
from crfbench.gcrf.search import Search

SCALE_RANGE = 1e16
"""How far Σα may move from its first estimate. This binds only where the targets are fitted exactly."""


@dataclass(eq=False)
class GCRF(FieldModel):
    """Gaussian conditional random field for multi-target regression, fitted by maximum likelihood.

        y ~ N(μ, Σ)      Σ⁻¹ = 2·(Σ_k α_k·I + Σ_l β_l·L_l)      μ = Σ·2·R·α

    Shapes, for M instances, N outputs, K base predictors and L graphs:
        R: (M, N, K), the base predictions.
        Y: (M, N), the targets. NaN marks an unknown one, which is integrated out.
        S: (L, N, N), (M, L, N, N) or a list of sparse matrices, symmetric and non-negative; or None.
        null: (M, N), true where an output is removed from its instance's graph. It is predicted as NaN.
    """

    def fit(self, R: ArrayLike, Y: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None) -> Self:
        """Learn α and β."""
        problem = labelled_problem(R, Y, S, null, binary=False)
        search = Search(problem, _scale(problem), by_known=True)
        search.approach(gaussian_likelihood)
        search.maximise(gaussian_likelihood)
        self._keep(search)
        return self

    def predict(
        self,
        R: ArrayLike,
        S: Graphs = None,
        *,
        null: ArrayLike | None = None,
        known: ArrayLike | None = None,
        return_std: bool = False,
    ) -> Any:
        """The mean of every output as (M, N), or with `return_std` the means and standard deviations.

        `known` (M, N) holds the targets that have been observed, and NaN elsewhere. The others are then
        predicted given those. A known target comes back as it is, with a standard deviation of 0.
        """
        problem = unlabelled_problem(R, S, null)
        if known is not None:
            problem = with_targets(problem, "known", known, binary=False)
        moments = marginals if known is None else conditionals
        mean, variance = moments(problem, self._weights_for(problem))
        return (mean, np.sqrt(variance)) if return_std else mean

    def predict_std(
        self, R: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None, known: ArrayLike | None = None
    ) -> np.ndarray:
        """The standard deviation of every output, as (M, N)."""
        return self.predict(R, S, null=null, known=known, return_std=True)[1]

    def objective(
        self, R: ArrayLike, Y: ArrayLike, S: Graphs = None, *, null: ArrayLike | None = None
    ) -> float:
        """The log-likelihood of the known targets at this model's weights, summed over instances."""
        problem = labelled_problem(R, Y, S, null, binary=False)
        return evaluate(gaussian_likelihood, split(problem, by_known=True), self._weights_for(problem))[0]


def condition(field: Field) -> tuple[np.ndarray, np.ndarray, float]:
    """The field given its known targets, where the instances of one graph all know the same outputs.

    With u the unknown outputs and o the others, V_uu = Q_uu⁻¹ and (m − μ)_u = −V_uu·Q_uo·(y − μ)_o.

    Returns:
        m − μ as (G, n, N); V as (G, N, N), zero outside u; and log|Q_uu| summed over G.
    """
    known = field.batch.known[:, :1]
    residual = (field.batch.targets - field.mean) * known
    if known.all():
        return residual, np.zeros(field.precision.shape), 0.0
    block = (1 - known).mT * (1 - known)
    padded = invert(field.precision * block, added=known)
    covariance = padded.total * block
    return residual - residual @ field.precision @ covariance, covariance, padded.log_determinant


def conditionals(problem: Problem, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of every output given the known targets, each (M, N), with NaN at null outputs."""
    mean, variance = np.empty(problem.null.shape), np.empty(problem.null.shape)
    for batch in split(problem, by_known=True):
        field = Field(batch, weights)
        shift, covariance, _ = condition(field)
        mean[batch.rows] = np.where(batch.known, batch.targets, field.mean + shift)
        variance[batch.rows] = np.einsum("gii->gi", covariance)[:, None]
    mean[problem.null] = variance[problem.null] = np.nan
    return mean, variance


def gaussian_likelihood(field: Field) -> Score:
    """log N(y_o; μ_o, Σ_oo) = ½·(log|Q| − log|Q_uu| − (m − μ)ᵀQ(m − μ) − |o|·log 2π)."""
    shift, covariance, log_determinant = condition(field)
    instances = shift.shape[1]
    value = (
        instances * (field.log_determinant - log_determinant)
        - np.vdot(shift @ field.precision, shift)
        - field.batch.known.sum() * np.log(2 * np.pi)
    )
    return field.score_posterior(value / 2, shift, instances * covariance)


def _scale(problem: Problem) -> Scale:
    """Start Σα where the variance matches the error of the averaged base predictors, in any units."""
    error = np.nanmean((problem.targets - problem.predictions.mean(axis=2)) ** 2)
    start = 1 / (2 * (error or np.nanmean(problem.targets**2) or 1.0))
    return Scale(start, start / SCALE_RANGE, start * SCALE_RANGE)
