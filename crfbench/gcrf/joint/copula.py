"""A Gaussian copula over labels whose separate probabilities are given."""

from dataclasses import dataclass
from math import ceil
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import ndtri

from crfbench.baselines.columns import varying
from crfbench.gcrf.arrays import as_sample_weight
from crfbench.gcrf.joint.propagation import (
    conditional_probabilities,
    likeliest_signs,
    log_likelihood,
    posteriors,
)

_LEAST_PROBABILITY = 1e-9
_MOST_CELLS = 300_000
"""Correlations are learned on evenly spaced rows that hold no more labels than this."""
_MAX_ITERATIONS = 200
_TOLERANCE = 1e-5
_LEAST_INITIAL_VARIANCE = 0.05
"""Loadings of 0 are a saddle point, so no factor starts there."""


@dataclass(eq=False)
class LabelCopula:
    """A multivariate probit model with a factor structure (Bock and Aitkin, 1981).

        z ~ N(Φ⁻¹(p), C)      y_i = [z_i > 0]      C = W·Wᵀ + I, scaled to a unit diagonal

    So label i keeps its probability p_i, whatever W is. C says how the labels' errors go together, in either
    direction. With as many factors as labels, it can be any correlation matrix.

    Shapes: `probabilities` (M, N) holds p; `labels` and `known` (M, N) hold 0, 1, and NaN for unknown.

    Args:
        factors: The most columns of W.
        shrinkage: The precision of a Gaussian prior on W, which draws C towards independence.

    Attributes:
        loadings_: W, as (N, F).
        converged_: Whether the fit ended before its limit of steps.
    """

    factors: int
    shrinkage: float

    def fit(
        self, probabilities: np.ndarray, labels: np.ndarray, *, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Maximise the posterior of W.

        An unknown label is integrated out. A label that never varies is left independent of the others.
        In `sample_weight` (M,), a weight of 2 counts a row twice, and 0 leaves it out.
        """
        rows, outputs = labels.shape
        weights = np.ones(rows) if sample_weight is None else as_sample_weight(sample_weight, rows)
        weighted_rows = np.flatnonzero(weights)
        stride = ceil(len(weighted_rows) * outputs / _MOST_CELLS)
        used_rows = weighted_rows[::stride]
        used_labels = np.flatnonzero(varying(labels[used_rows]))
        if len(used_labels) < 2:
            self.loadings_ = np.zeros((outputs, 1))
            self.converged_ = True
            return self

        used = np.ix_(used_rows, used_labels)
        factors = min(self.factors, len(used_labels) - 1)
        start = _initial_loadings(probabilities[used], labels[used], weights[used_rows], factors)
        result = minimize(
            self.loss,
            start.ravel(),
            args=(_thresholds(probabilities[used]), _signs(labels[used]), weights[used_rows]),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": _MAX_ITERATIONS, "ftol": _TOLERANCE},
        )
        self.loadings_ = np.zeros((outputs, factors))
        self.loadings_[used_labels] = result.x.reshape(start.shape)
        self.converged_ = result.nit < _MAX_ITERATIONS
        return self

    def loss(
        self, point: np.ndarray, thresholds: np.ndarray, signs: np.ndarray, sample_weight: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The negative log-posterior of W = `point`, and its gradient."""
        loadings = point.reshape(signs.shape[1], -1)
        std = _latent_std(loadings)
        values, grad_offsets, grad_loadings = log_likelihood(thresholds * std, signs, loadings, sample_weight)
        grad_std = (grad_offsets * thresholds).sum(axis=0)
        grad_loadings += (grad_std / std)[:, None] * loadings
        penalty = self.shrinkage * (point @ point) / 2
        return penalty - values.sum(), self.shrinkage * point - grad_loadings.ravel()

    @property
    def correlation(self) -> np.ndarray:
        """C, as (N, N)."""
        std = _latent_std(self.loadings_)
        covariance = self.loadings_ @ self.loadings_.T + np.eye(len(std))
        return covariance / np.outer(std, std)

    def conditional(self, probabilities: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Each label's probability given the known labels of its row."""
        rows = ~np.isnan(known).all(axis=1)
        offsets = self._offsets(probabilities[rows])
        conditional = probabilities.copy()
        conditional[rows] = conditional_probabilities(offsets, _signs(known[rows]), self.loadings_)
        return conditional

    def likeliest(self, probabilities: np.ndarray, known: np.ndarray) -> np.ndarray:
        """For each row, the likeliest whole set that agrees with its known labels, as booleans."""
        return likeliest_signs(self._offsets(probabilities), _signs(known), self.loadings_) > 0

    def sample(
        self, probabilities: np.ndarray, known: np.ndarray, draws: int, generator: np.random.Generator
    ) -> np.ndarray:
        """(draws, M, N) booleans that agree with the known labels."""
        offsets = self._offsets(probabilities)
        signs = _signs(known)
        beliefs = posteriors(offsets, signs, self.loadings_)
        factor_mean = beliefs[:, -1:]
        factor_covariance = beliefs[:, :-1]
        noise = generator.standard_normal((len(offsets), draws, self.loadings_.shape[1]))
        factors = factor_mean + noise @ np.linalg.cholesky(factor_covariance).mT
        latent = offsets + factors.swapaxes(0, 1) @ self.loadings_.T
        latent += generator.standard_normal(latent.shape)
        return np.where(signs == 0, latent, signs) > 0

    def _offsets(self, probabilities: np.ndarray) -> np.ndarray:
        """The means of z before it is scaled to unit variance."""
        return _thresholds(probabilities) * _latent_std(self.loadings_)


def _thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Φ⁻¹(p)."""
    return np.ascontiguousarray(ndtri(probabilities.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)))


def _signs(labels: np.ndarray) -> np.ndarray:
    """+1, −1, and 0 for an unknown label."""
    return np.ascontiguousarray(np.nan_to_num(2 * labels - 1))


def _latent_std(loadings: np.ndarray) -> np.ndarray:
    """The square root of the diagonal of W·Wᵀ + I."""
    return np.sqrt(1 + (loadings**2).sum(axis=1))


def _initial_loadings(
    probabilities: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray, factors: int
) -> np.ndarray:
    """The leading principal components of the errors."""
    errors = np.nan_to_num(labels - probabilities) * np.sqrt(sample_weight)[:, None]
    errors /= np.linalg.norm(errors, axis=0).clip(_LEAST_PROBABILITY)
    eigenvalues, eigenvectors = np.linalg.eigh(errors.T @ errors)
    above_noise = eigenvalues[-factors:] - eigenvalues[-factors - 1]
    return eigenvectors[:, -factors:] * np.sqrt(above_noise.clip(_LEAST_INITIAL_VARIANCE))
