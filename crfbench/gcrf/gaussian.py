"""Real targets under the field: their likelihood, and the moments of the rest when some are known."""

import numpy as np

from crfbench.gcrf.batches import split
from crfbench.gcrf.field import Field, Score, Weights, marginals
from crfbench.gcrf.inputs import Problem
from crfbench.gcrf.linalg import invert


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


def moments(problem: Problem, weights: Weights, variances: bool) -> tuple[np.ndarray, np.ndarray]:
    """Every output's mean and variance given the known targets, each (M, N), with NaN at null outputs.

    Here the variances come with the means, whether or not they are asked for.
    """
    if not problem.known.any():
        return marginals(problem, weights)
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
